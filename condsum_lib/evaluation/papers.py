"""The two papers' tables, filled from a study's runs. A table that the runs cannot fill is left out."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.resources import files
from itertools import pairwise
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import yaml

from condsum_lib.config.training import MIXING_PARAMETERS
from condsum_lib.data.readers.summary_files import parts
from condsum_lib.evaluation.comparison import Comparison
from condsum_lib.evaluation.export import BLANK, ScoreLine, Table
from condsum_lib.evaluation.external import given_name
from condsum_lib.evaluation.metrics import BUILT_IN, metric_named
from condsum_lib.evaluation.scoreboard import SystemResult, metrics_of
from condsum_lib.evaluation.tables import best_cells, footnotes, number, starred_cell
from condsum_lib.support.files import digest
from condsum_lib.support.plugins import brief

Figures = dict[str, dict[str, float]]  # by row, then by column
PaperRow = tuple[str, SystemResult | None]  # the paper's name for a row, and our system for it
RowName = Callable[[SystemResult], str]


def _read_published() -> dict[str, Figures]:
    published = {}
    for name, table in yaml.safe_load((files(__package__) / "published.yaml").read_bytes()).items():
        columns, rows = table["columns"], table["rows"]
        published[name] = {row: dict(zip(columns, rows[row], strict=True)) for row in rows}
    return published


PUBLISHED = _read_published()  # by table
_SETUPS = {"MTFT": "T5-base, BART-large, 22 tasks", "MODABS": "LED, on the authors' own build of the data"}


def credit(paper: str) -> str:
    return f"Published columns quote the {paper} paper ({_SETUPS[paper]}). They were not measured here."


def published_column(table: str, column: str) -> dict[str, float]:
    return {row: figures[column] for row, figures in PUBLISHED[table].items() if column in figures}


def title_of(table: str, subject: str, comparison: Comparison) -> str:
    """A table has the paper's number only on a dataset that the paper has that table for."""
    paper, _, place = table.partition("_table")
    dataset = name_in_paper(comparison)
    if f"{table}_{dataset}" in PUBLISHED or (table in PUBLISHED and published_column(table, dataset)):
        return f"{paper.upper()} Table {place}, {subject}"
    return subject.capitalize()


def name_in_paper(comparison: Comparison) -> str:
    """The files that the authors released get the same figures as our build of the dataset."""
    return comparison.dataset.name.removesuffix("_released")


def published_figures(table: str, comparison: Comparison) -> Figures:
    return PUBLISHED.get(f"{table}_{name_in_paper(comparison)}", {})


def row_title(row: str, system: SystemResult | None, comparison: Comparison) -> str:
    """The user's name for a system takes the place of the paper's."""
    return system.label if system and system.default_name in comparison.board.layout.names else row


def quotable(comparison: Comparison) -> list[SystemResult]:
    """These tables give a system the paper's name, which hides its mark. So none may be in doubt."""
    return [
        system
        for system in comparison.systems
        if system.freshness.scorable
        and not system.freshness.is_out_of_date
        and system.freshness.state != "unchecked"
    ]


def trained_by(method: str, comparison: Comparison) -> list[SystemResult]:
    """The systems that one paper's method trained, best on validation data first."""
    systems = quotable(comparison)
    return [system for system in systems if system.manifest and system.manifest.method.paper == method]


def parameters_of(system: SystemResult) -> dict[str, Any]:
    return system.manifest.parameters if system.manifest else {}


def best_per_row(row_name: RowName, systems: Sequence[SystemResult]) -> dict[str, SystemResult]:
    """The first system for each row, which is the best on validation data."""
    best: dict[str, SystemResult] = {}
    for system in systems:
        best.setdefault(row_name(system), system)
    return best


def controlled_group(
    row_name: RowName, systems: Sequence[SystemResult], varied: Sequence[str]
) -> list[SystemResult]:
    """The systems that fill the most rows while differing in nothing but the `varied` parameters."""
    groups, free = defaultdict(list), {*varied, "seed", "run_name"}
    for system in systems:
        given = system.manifest.given if system.manifest else {}
        fixed = {name: value for name, value in given.items() if name not in free}
        groups[digest([fixed, system.setting])].append(system)
    return max(groups.values(), key=lambda group: len(best_per_row(row_name, group)), default=[])


def controlled_rows(
    row_name: RowName, systems: Sequence[SystemResult], varied: Sequence[str]
) -> tuple[dict[str, SystemResult], list[str]]:
    """A system per row, alike in all else where possible; and a note on each row where it was not."""
    group = controlled_group(row_name, systems, varied)
    best, controlled = best_per_row(row_name, [*group, *systems]), best_per_row(row_name, group)
    others = [row for row in best if row not in controlled]
    return best, [f"The row {row} also differs in other settings: {best[row].label}." for row in others]


def notes_naming_systems(rows: Sequence[PaperRow], comparison: Comparison) -> list[str]:
    return [
        f"The {row} row is {system.label}."
        for row, system in rows
        if system and system.role in ("trained", "untuned")
        if row_title(row, system, comparison) != system.label
    ]


def beside_published(
    comparison: Comparison,
    name: str,
    subject: str,
    rows: Sequence[PaperRow],
    columns: Sequence[str],
    notes: Sequence[str],
    digits: int = 2,
) -> Table:
    """Our score beside the paper's figure, which has the paper's `digits`. Users' metrics come last."""
    dataset, systems = comparison.dataset, [system for _, system in rows if system]
    figures, layout = published_figures(name, comparison), comparison.board.layout
    scored = metrics_of(result for system in systems for result in system.results)
    metrics = [scored[column] for column in columns if column in scored] or [metric_named(columns[0])]
    metrics += [metric for metric in scored.values() if metric.name not in BUILT_IN]
    lines, headed = [], {layout.name(metric.name, metric.label): metric for metric in metrics}
    for row, system in rows:
        line = {"System": row_title(row, system, comparison)}
        for heading, metric in headed.items():
            line[heading] = starred_cell(comparison, system, metric, min(digits, 2)) if system else "not run"
            line[f"{heading} (published)"] = number(figures.get(row, {}).get(metric.name), digits)
        lines.append(line)
    paper = name.partition("_")[0].upper()
    notes = [*notes, *footnotes(comparison, systems, metrics), credit(paper) if figures else ""]
    caption = f"{title_of(name, subject, comparison)}: {dataset.label}, {len(dataset.ids):,} test items"
    bold = best_cells([system for _, system in rows], headed, min(digits, 2))
    return Table.of(f"{name}_{dataset.name}", caption, lines, notes, bold)


# MTFT

_MTFT_COLUMNS = ("bleu1", "bleu2", "bleu3", "bleu4", "coco_rougeL", "meteor", "eacs", "vecs", "gms")
_ROUGE_L = metric_named("coco_rougeL")
_IN_A_RULES_ROW = {"temperature": ("T", "temperature"), "unimax": ("max_passes", "max_passes")}
_IN_A_RULES_ROW |= dict.fromkeys(["adaptive", "self-adaptive"], ("γ", "gamma"))


def mtft_tables(comparisons: Sequence[Comparison]) -> list[Table]:
    """Tables 1 (fine-tuning), 2 (mixing), 3 (seeds) and 4 (ablation). 1 and 3 need the paper's data."""
    ours = [comparison for comparison in comparisons if trained_by("MTFT", comparison)]
    in_paper = [comparison for comparison in ours if published_figures("mtft_table1", comparison)]
    tables = [
        *map(_fine_tuning_table, in_paper),
        *map(_mixing_table, ours),
        _seed_table(in_paper),
        *map(_ablation_table, ours),
    ]
    return [table for table in tables if table]


def _fine_tuning_table(comparison: Comparison) -> Table:
    rows: list[PaperRow] = []
    trained = trained_by("MTFT", comparison)
    for model, best in sorted(best_per_row(_base_model, trained).items()):
        rows.append((_model_family(best), _untuned(comparison, best)))
        tuned = [system for system in trained if _base_model(system) == model]
        rows += sorted(best_per_row(_fine_tuning_row, tuned).items())
    rows += _baseline_rows(comparison)
    notes = notes_naming_systems(rows, comparison)
    return beside_published(comparison, "mtft_table1", "multi-task fine-tuning", rows, _MTFT_COLUMNS, notes)


def _mixing_table(comparison: Comparison) -> Table | None:
    best, notes = controlled_rows(_mixing_row, trained_by("MTFT", comparison), MIXING_PARAMETERS)
    if len(best) < 2:
        return None
    in_paper = [row for row in PUBLISHED["mtft_table2_mediqa_ans"] if row in best]
    rules = [(row, best[row]) for row in [*in_paper, *sorted(best.keys() - in_paper)]]
    rows, columns = [*rules, *_baseline_rows(comparison)], ("bleu4", "coco_rougeL")
    return beside_published(comparison, "mtft_table2", "mixing rules", rows, columns, notes, digits=3)


def _seed_table(comparisons: Sequence[Comparison]) -> Table | None:
    lines: dict[str, dict[str, str]] = {}
    for comparison in comparisons:
        dataset = comparison.dataset
        published = published_column("mtft_table3", dataset.name)
        for system in trained_by("MTFT", comparison):
            if len(system.results) > 1:
                line = lines.setdefault(system.label, {"System": system.label})
                line[dataset.label] = f"{system.deviation(_ROUGE_L.name):.2f} ({len(system.results)} seeds)"
                row = _model_family(system) + _departures(system)
                line[f"{dataset.name} (published)"] = number(published.get(row), 2)
    title = "MTFT Table 3, standard deviation of COCO ROUGE-L over seeds"
    return Table.of("mtft_table3", title, list(lines.values()), [credit("MTFT")]) if lines else None


def _ablation_table(comparison: Comparison) -> Table | None:
    """The largest group of systems that differ only in their tasks, from the most tasks to none."""
    trained = [system for system in trained_by("MTFT", comparison) if _tasks(system)]
    best = best_per_row(_task_list, controlled_group(_task_list, trained, varied=["tasks"]))
    systems = sorted(best.values(), key=lambda system: (-len(_tasks(system)), system.label))
    if len(systems) < 2:
        return None
    dataset, full = comparison.dataset, systems[0]
    if untuned := _untuned(comparison, full):
        systems.append(untuned)
    is_zero_shot = not any(system.supervision for system in systems)
    published = published_column("mtft_table4", dataset.name) if is_zero_shot else {}
    published_steps = {task: published[task] - published[above] for above, task in pairwise(published)}
    is_cumulative = all(_tasks(below) < _tasks(above) for above, below in pairwise(systems))

    heading = comparison.board.layout.name(_ROUGE_L.name, _ROUGE_L.label)
    differences = []

    def difference(kind: str, system: SystemResult, other: SystemResult) -> str:
        value, name = system.mean(_ROUGE_L.name) - other.mean(_ROUGE_L.name), f"{_ROUGE_L.name}_{kind}"
        differences.append(ScoreLine(dataset.name, system.label, None, name, value, len(dataset.ids)))
        return number(value, 2, "+")

    def line(
        title: str, system: SystemResult, above: SystemResult | None, published_row: str
    ) -> dict[str, str]:
        return {
            "Ablation": title,
            "Tasks": str(len(_tasks(system))),
            heading: starred_cell(comparison, system, _ROUGE_L, 2),
            "Δ": difference("step", system, above) if above else BLANK,
            "Δ from all tasks": difference("from_all_tasks", system, full) if above else BLANK,
            f"{heading} (published)": number(published.get(published_row), 2),
            "Δ (published)": number(published_steps.get(published_row), 2, "+"),
        }

    lines = [line("All tasks", full, None, "all_tasks")]
    for above, system in pairwise(systems):
        removed = ", ".join(sorted(_tasks(above if is_cumulative else full) - _tasks(system)))
        lines.append(line(f"− {removed}" if _tasks(system) else "No task (untuned)", system, above, removed))
    notes = [f"The first row is {full.label}.", "Δ is from the row above."]
    if is_cumulative:
        notes.append("Removals add up from row to row.")
    else:
        notes.append("Each row names what it lacks of the first row's tasks.")
    notes += footnotes(comparison, systems)
    if published:
        notes.append(f"{credit('MTFT')} There, removals add up in the paper's order.")
    caption = f"{title_of('mtft_table4', 'task ablation', comparison)}: {dataset.label}"
    return replace(Table.of(f"mtft_table4_{dataset.name}", caption, lines, notes), scores=differences)


def _fine_tuning_row(system: SystemResult) -> str:
    training = "one task" if len(_tasks(system)) == 1 else "MTFT"
    return f"{_model_family(system)} +{training}{_departures(system)}"


def _mixing_row(system: SystemResult) -> str:
    parameters = parameters_of(system)
    if (row := brief(parameters["mixing"])) in _IN_A_RULES_ROW:
        symbol, setting = _IN_A_RULES_ROW[row]
        row += f", {symbol} = {parameters[setting]:g}"
    return row + _departures(system)


def _departures(system: SystemResult) -> str:
    """The paper's systems are zero-shot, abstractive and trained once. Any other gets a row of its own."""
    marks = [system.supervision]
    if manifest := system.manifest:
        marks += [manifest.method.variant, "continued" if manifest.parent else ""]
    return "".join(f" ({mark})" for mark in marks if mark)


def _baseline_rows(comparison: Comparison) -> list[PaperRow]:
    rows: list[PaperRow] = []
    for system in comparison.systems:
        if system.is_users_own:
            rows.append((system.label, system))
        elif system.system_class.in_paper_tables:
            rows.append((system.default_name.capitalize(), system))
    return rows


def _untuned(comparison: Comparison, trained: SystemResult) -> SystemResult | None:
    """A system's pretrained model, decoded in the same way if it has been."""
    by_setting = {system.setting: system for system in comparison.systems if system.name == trained.untuned}
    return by_setting.get(trained.setting) or next(iter(by_setting.values()), None)


def _base_model(system: SystemResult) -> str:
    return system.manifest.base_model if system.manifest else ""


def _model_family(system: SystemResult) -> str:
    """The paper's name for its two models, at any size. Others, such as Flan-T5, keep their own."""
    name = PurePath(_base_model(system)).name
    original = re.fullmatch(r"(t5|bart)-(small|base|large|3b|11b)", name)
    return original[1].upper() if original else name


def _tasks(system: SystemResult) -> set[str]:
    return set(system.manifest.data) if system.manifest else set()


def _task_list(system: SystemResult) -> str:
    return ", ".join(sorted(_tasks(system)))


# MODABS. Its Table 3 comes from `ratings`.

_MODABS_COLUMNS = ("abs_aspect_diff", "bertscore", "rouge1", "rouge2", "rougeL")
_COUNT_ERROR = metric_named("abs_aspect_diff")
# By whether the count loss and the divergence loss are on.
_LOSS_ROWS = {
    (False, False): "Summaries only",
    (True, False): "+Asp",
    (False, True): "+KLD",
    (True, True): "All",
}


def modabs_tables(comparisons: Sequence[Comparison]) -> list[Table]:
    """Tables 1 (systems), 2 (aspect counts) and 4 (loss terms). 1 and 2 need the paper's data."""
    ours = [comparison for comparison in comparisons if trained_by("MODABS", comparison)]
    in_paper = [comparison for comparison in ours if published_figures("modabs_table1", comparison)]
    tables = [*map(_system_table, in_paper), _count_table(in_paper), *map(_loss_table, ours)]
    return [table for table in tables if table]


def aspect_counts(comparison: Comparison) -> dict[str, pd.DataFrame]:
    """Per system, each item's `predicted` and `reference` number of aspects, over all seeds.

    Of a grid's trained systems, only the best three on validation data and the best of each kind.
    """
    ranked = [system for system, _ in comparison.ranking]
    best_of_kind = best_per_row(_system_row, ranked).values()
    hidden = {system.label for system in ranked[3:]} - {system.label for system in best_of_kind}
    counts = {}
    for system in comparison.systems:
        if system.system_class.predicts_count and system.has("aspect_diff") and system.label not in hidden:
            predicted = [len(parts(summary)) for result in system.results for summary in result.predictions]
            surplus = [int(row[0]) for result in system.results for row in result.rows["aspect_diff"]]
            counts[system.label] = pd.DataFrame(
                {"predicted": predicted, "reference": np.subtract(predicted, surplus)}
            )
    return counts


def count_errors(comparison: Comparison) -> pd.DataFrame:
    """Figure 4: per system, the share of items (%) at each predicted minus reference count."""
    shares = {
        label: (counts.predicted - counts.reference).value_counts(normalize=True)
        for label, counts in aspect_counts(comparison).items()
    }
    frame = 100 * pd.DataFrame(shares).fillna(0)
    return frame.reindex(range(frame.index.min(), frame.index.max() + 1), fill_value=0)


def _system_table(comparison: Comparison) -> Table:
    figures = published_figures("modabs_table1", comparison)
    best = best_per_row(_system_row, quotable(comparison))
    rows = [(row, best.get(row)) for row in dict.fromkeys([*figures, *best])]
    notes = notes_naming_systems(rows, comparison)
    return beside_published(comparison, "modabs_table1", "systems", rows, _MODABS_COLUMNS, notes, digits=1)


def _count_table(comparisons: Sequence[Comparison]) -> Table | None:
    lines: dict[str, dict[str, str]] = {}
    notes = []
    for comparison in comparisons:
        dataset = comparison.dataset
        counting = [system for system in quotable(comparison) if system.system_class.predicts_count]
        best = best_per_row(_system_row, counting)
        published = published_column("modabs_table2", name_in_paper(comparison))
        for row in dict.fromkeys([*published, *best]):
            line = lines.setdefault(row, {"System": row_title(row, best.get(row), comparison)})
            line[dataset.label] = (
                starred_cell(comparison, best[row], _COUNT_ERROR) if row in best else "not run"
            )
            line[f"{dataset.name} (published)"] = number(published.get(row), 2)
        notes += [*footnotes(comparison, list(best.values())), credit("MODABS")]
    title = "MODABS Table 2, error in the number of aspects"
    return Table.of("modabs_table2", title, list(lines.values()), notes) if lines else None


def _loss_table(comparison: Comparison) -> Table | None:
    trained = trained_by("MODABS", comparison)
    best, notes = controlled_rows(_loss_row, trained, varied=["count_weight", "divergence_weight"])
    if len(best) < 2:
        return None
    rows = [(row, best[row]) for row in _LOSS_ROWS.values() if row in best]
    return beside_published(comparison, "modabs_table4", "loss terms", rows, _MODABS_COLUMNS, notes)


def _system_row(system: SystemResult) -> str:
    """A row per kind of run, one for the untuned models, and one for each other system."""
    if system.manifest:
        return system.manifest.kind
    return "untuned" if system.role == "untuned" else given_name(system.name)


def _loss_row(system: SystemResult) -> str:
    parameters = parameters_of(system)
    return _LOSS_ROWS[parameters["count_weight"] > 0, parameters["divergence_weight"] > 0]
