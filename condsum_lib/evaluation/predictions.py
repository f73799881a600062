"""Every prediction in one table, a row for each system, seed and item; and scores by groups of items."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from condsum_lib.data.readers.rows import column_key
from condsum_lib.data.readers.summary_files import parts
from condsum_lib.data.records import source_text
from condsum_lib.data.sentences import language_of, split_words
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.evaluation.bounds import matched_name
from condsum_lib.evaluation.comparison import Comparison
from condsum_lib.evaluation.export import ScoreLine, Table
from condsum_lib.evaluation.results import Dataset, Result
from condsum_lib.evaluation.scoreboard import Scoreboard, SystemResult, metrics_of
from condsum_lib.evaluation.tables import mean_cell

ITEM_COLUMNS = ["dataset", "split", "id", "system", "seed", "condition", "documents", "references"]
_OF_SOME_ROWS = ["language", "sentences", "sentence_aspects", "unsupported"]  # they say how to read a row
_SYSTEMS_SHOWN = 4
_MOST_GROUPS = 8


def prediction_table(board: Scoreboard) -> pd.DataFrame:
    """The test items, then the validation items. In each set, the winner's rows come first.

    Lead is matched to the winner's length only, as in the table of results.
    """
    splits = [(test, test) for test in board.datasets]
    splits += [(items, test) for test in board.datasets for items in board.validation_sets(test)]
    systems: dict[tuple[str, str], tuple[Dataset, dict[str, SystemResult]]] = {}
    for items, test in splits:  # test sets may share their validation items
        ranking = [system.label for system, _ in board.ranking(test)]
        found = {
            system.label: system
            for system in board.system_results(items, test)
            if system.results and (system.role != "matched" or system.label in map(matched_name, ranking[:1]))
        }
        ranked = {label: found[label] for label in ranking if label in found}
        systems.setdefault((items.name, items.split), (items, {}))[1].update(ranked | found)
    tables = [
        predictions_on(board, items, list(found.values())) for items, found in systems.values() if found
    ]
    return board.with_parameters(pd.concat(tables, ignore_index=True))


def first_answer(rows: pd.DataFrame) -> str:
    """The first of `prediction_table`'s rows as a few short lines."""
    row = rows.iloc[0].dropna()
    headings = {
        "documents": "Text",
        "condition": "Question",
        "prediction": "Answer",
        "references": "Reference",
    }
    texts = {heading: " / ".join(parts(row.get(name, ""))) for name, heading in headings.items()}
    lines = [f"{f'{name}:':<11}{textwrap.shorten(text, 300)}" for name, text in texts.items() if text]
    return "\n".join([f"{row.system} on the first test item of {row.dataset}", *lines])


def predictions_on(board: Scoreboard, dataset: Dataset, systems: Sequence[SystemResult]) -> pd.DataFrame:
    """These systems' rows on one set of items."""
    rows = pd.concat(
        _scored_predictions(result).assign(system=system.label, seed=seed)
        for system in systems
        for seed, result in zip(system.seeds, system.results, strict=True)
    )
    rows = rows.assign(dataset=dataset.name, split=dataset.split).astype({"seed": "Int64"})
    rows = rows.join(_item_table(board, dataset), on="id")
    if task := board.task(dataset):
        renamed = {name: f"{name}_column" for name in [*rows, *_OF_SOME_ROWS]}
        rows = rows.join(pd.DataFrame(task.categories()).rename(columns=renamed), on="id")
    return rows[[*ITEM_COLUMNS, *rows.columns.drop(ITEM_COLUMNS)]].reset_index(drop=True)


def _scored_predictions(result: Result) -> pd.DataFrame:
    """An item outside a metric's sample has NaN."""
    ids, names = result.dataset.ids, [*metrics_of([result]), "condition_gain", "words", "copied"]
    with np.errstate(invalid="ignore"):
        scores = {
            name: result.metric(name).pool(np.array(result.rows[name]))
            for name in names
            if name in result.rows
        }
    verdicts = {"unsupported": list(map(result.unsupported.get, ids))} if "faithfulness" in scores else {}
    return pd.DataFrame({"id": ids, "prediction": result.predictions, **scores, **verdicts})


def _item_table(board: Scoreboard, dataset: Dataset) -> pd.DataFrame:
    """The records, by id. Deleted data leaves blanks."""
    if (task := board.task(dataset)) is None:
        return pd.DataFrame(index=dataset.ids, columns=["condition", "documents", "references"])
    split, ids = task.split(dataset.split), set(dataset.ids)
    records = split.select([row for row, name in enumerate(split["id"]) if name in ids]).to_list()
    if dataset.aspects:
        records = [record | {"condition": "", "documents": [source_text(record)]} for record in records]
    return pd.DataFrame(records).set_index("id").drop(columns=["choices", "topic"], errors="ignore")


def side_by_side(board: Scoreboard, dataset: Dataset) -> list[SystemResult]:
    """At most four systems: the winner, the user's own, the runner-up, the untuned model and lead."""
    systems, ranked = board.system_results(dataset), [system for system, _ in board.ranking(dataset)]
    external = [system for system in systems if system.role == "external"]
    untuned = [system for system in systems if system.role == "untuned"]
    main_baseline = [system for system in systems if system.system_class.is_main_baseline]
    baselines = [*untuned[:1], *main_baseline[:1]]
    rivals = {system.label: system for system in [*ranked[:1], *external, *ranked[1:2]]}
    return [*list(rivals.values())[: _SYSTEMS_SHOWN - len(baselines)], *baselines]


def group_tables(
    comparisons: Sequence[Comparison], group_by: Sequence[str], include_text: bool = True
) -> list[Table]:
    """For each test set that a grouping divides, the headline score of each system in each group."""
    tables, known = [], {"condition", "source length"}
    for comparison in comparisons:
        dataset = comparison.dataset
        if not group_by or (task := comparison.board.task(dataset)) is None:
            continue
        items = _item_table(comparison.board, dataset).loc[dataset.ids]
        own = task.categories()
        known.update(own)
        for name in dict.fromkeys(map(column_key, group_by)):
            if name == "source length":
                tables.append(_group_table(comparison, name, _length_quartiles(items)))
            elif name == "condition" or name in own:
                values = items.index.to_series().map(own[name]) if name in own else items.condition
                tables.append(_group_table(comparison, name, _commonest(values, include_text)))
    for name in (name for name in group_by if column_key(name) not in known):
        raise CondsumError(
            f"group_by cannot be {name!r}. {suggest(name, known)} A column of your own needs a few values "
            "that repeat. If it has them, run notebook 01_build_data with `rebuild: true`."
        )
    return [table for table in tables if table]


def _length_quartiles(items: pd.DataFrame) -> pd.Series:
    """Each item's group, named by its shortest and longest source."""
    records = items.to_dict("records")
    words = pd.Series([len(split_words(source_text(record), language_of(record))) for record in records])
    quartiles = np.searchsorted(words.quantile([0.25, 0.5, 0.75]), words)
    names = words.groupby(quartiles).transform(lambda own: f"{own.min():,} to {own.max():,} words")
    return names.astype(pd.CategoricalDtype(names[words.sort_values().index].unique()))


def _commonest(values: pd.Series, include_text: bool) -> pd.Series:
    """Each item's group: its value, if that is among the commonest that repeat. Without text, a number.

    >>> _commonest(pd.Series(["Why?", "How?", "Why?", "Who?"]), include_text=False).tolist()
    ['group 1', 'all others', 'group 1', 'all others']
    """
    counts = values[values != ""].value_counts()
    kept = sorted(counts[counts > 1].index[:_MOST_GROUPS])
    names = {value: value if include_text else f"group {place}" for place, value in enumerate(kept, 1)}
    groups = pd.CategoricalDtype(list(dict.fromkeys([*names.values(), "all others"])))
    return values.map(lambda value: names.get(value, "all others")).astype(groups)


def _group_table(comparison: Comparison, name: str, groups: pd.Series) -> Table | None:
    """Rows are pooled as in the table of results, so BLEU is each group's corpus score."""
    dataset, metric = comparison.dataset, comparison.metric
    members = groups.groupby(groups, observed=True).indices
    if len(members) < 2:
        return None
    lines, scores = [], []
    for system in comparison.shown:
        if system.has(metric.name) and system.role != "matched":
            lines.append(line := {"System": system.label})
            for group in filter(members.__contains__, groups.cat.categories):
                results = [result.on_items(members[group]) for result in system.results]
                if count := results[0].count(metric.name):  # a metric's sample may miss a group
                    line[f"{group} (n = {count:,})"] = mean_cell(replace(system, results=results), metric)
                    for seed, result in zip(system.seeds, results, strict=True):
                        column, value = f"{metric.name}[{name}={group}]", result.value(metric.name)
                        scores.append(ScoreLine(dataset.name, system.label, seed, column, value, count))
    stem = re.sub(r"\W+", "_", f"by {name} ") + dataset.name
    table = Table.of(stem, f"{dataset.label}: {metric.label} by {name}", lines)
    return replace(table, scores=scores) if lines else None
