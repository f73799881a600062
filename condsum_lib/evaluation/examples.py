"""Items worth reading: a system's worst and best, and those on which systems differ most."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from condsum_lib.data.aspects import aspect_labels, sentence_aspects
from condsum_lib.data.readers.summary_files import parts
from condsum_lib.data.records import Record, Summary, source_text
from condsum_lib.data.sentences import language_of, split_sentences
from condsum_lib.evaluation.items import Items
from condsum_lib.evaluation.metrics.alignment import align_in_order
from condsum_lib.evaluation.metrics.base import Metric
from condsum_lib.evaluation.metrics.faithfulness import Faithfulness, copied_pieces
from condsum_lib.evaluation.results import Result
from condsum_lib.evaluation.scoreboard import Scoreboard

_SOURCE_CHARACTERS = 4000
_SYSTEMS_SHOWN = 4

Marked = list[tuple[str, bool]]  # a text in pieces, each with whether it is highlighted
Checked = list[tuple[Marked, bool]]  # a summary in runs of sentences, each with whether it is unsupported


@dataclass(frozen=True)
class Column:
    """The references, or one system's summaries. Pieces that the source also holds are marked."""

    title: str
    score: float | None
    texts: list[Checked]
    unsupported: list[str] | None = None  # its sentences; None if it was not checked for faithfulness
    labels: Sequence[str] = ()  # keywords for each predicted aspect


@dataclass(frozen=True)
class ShownItem:
    id: str
    condition: str
    source: Marked  # what the first system copied is marked
    columns: list[Column]
    sentences: list[tuple[str, list[int]]]  # an aspect text's, each with its reference, if it has one


def side_by_side(board: Scoreboard, items: Items) -> dict[str, Result]:
    """At most four systems: the winner, the user's own, the runner-up, the untuned model and lead."""
    dataset = next(dataset for dataset in board.datasets if dataset.name == items.task.name)
    systems = board.system_results(dataset)
    trained = [system for system, _ in board.ranking(dataset)]
    external = [system for system in systems if system.role == "external"]
    untuned = [system for system in systems if system.role == "untuned"]
    main_baseline = [system for system in systems if system.system_class.is_main_baseline]
    baselines = [*untuned[:1], *main_baseline[:1]]
    rivals = [*trained[:1], *external, *trained[1:2]][: _SYSTEMS_SHOWN - len(baselines)]
    return {system.label: system.results[0] for system in [*rivals, *baselines]}


def pick_examples(items: Items, results: dict[str, Result], count: int) -> dict[str, list[ShownItem]]:
    """Up to `count` items under each heading. The first system's headline score ranks them."""
    first, *others = results
    headline = results[first].metric(results[first].dataset.headline)
    scores = {name: _item_scores(result, headline) for name, result in results.items()}
    rows = _worst_and_best(first, -scores[first] if headline.lower_is_better else scores[first], count)
    if others:
        gaps = np.abs(scores[first] - scores[others[0]])
        rows[f"Most different from {others[0]}"] = [row for row in _lowest(-gaps, count) if gaps[row] > 0]
    if Faithfulness.name in results[first].rows:
        shares = _item_scores(results[first], Faithfulness())
        rows[f"Least faithful for {first}"] = [row for row in _lowest(shares, count) if shares[row] < 100]

    def example(row: int) -> ShownItem:
        record = items.records[row]
        source, references, language = source_text(record), parts(record["references"]), language_of(record)
        summaries = {
            name: _lined_up(result.predictions[row], references, record.get("language", ""))
            for name, result in results.items()
        }
        columns = [Column("Reference", None, [checked(text, [], source, language) for text in references])]
        for name, texts in summaries.items():
            result = results[name]
            unsupported = result.unsupported.get(record["id"]) if Faithfulness.name in result.rows else None
            marked = [checked(text, unsupported or [], source, language) for text in texts]
            labels = aspect_labels(texts, record["sentences"], language) if items.aspects else ()
            columns.append(Column(name, scores[name][row], marked, unsupported, labels))
        if len(source) > _SOURCE_CHARACTERS:
            source = f"{source[:_SOURCE_CHARACTERS]} […]"
        marked_source = copied_pieces(source, " ".join(summaries[first]))
        sentences = _sentences_with_aspects(record) if items.aspects else []
        return ShownItem(record["id"], record.get("condition", ""), marked_source, columns, sentences)

    return {heading: list(map(example, chosen)) for heading, chosen in rows.items() if chosen}


def checked(summary: str, unsupported: Sequence[str], source: str = "", language: str = "en") -> Checked:
    """Consecutive sentences, grouped by whether they are unsupported. Pieces of the source are marked.

    >>> checked("It rained. We left.", ["We left."], source="it rained")
    [([('It rained', True), ('.', False)], False), ([('We left.', False)], True)]
    """
    runs = groupby(split_sentences(summary, language), key=lambda sentence: sentence in unsupported)
    return [(copied_pieces(" ".join(run), source), is_unsupported) for is_unsupported, run in runs]


def _item_scores(result: Result, metric: Metric) -> np.ndarray:
    """An item outside the metric's sample has NaN, which sorts last and passes no comparison."""
    with np.errstate(invalid="ignore"):
        return metric.pool(np.array(result.rows[metric.name]))


def _worst_and_best(system: str, scores: np.ndarray, count: int) -> dict[str, list[int]]:
    """Rows by heading. Each of the best scores higher than each of the worst.

    >>> _worst_and_best("a", np.array([0, 5, 0, 0]), 2)
    {'Worst for a': [0, 2], 'Best for a': [1]}
    >>> _worst_and_best("a", np.array([5, 5, 5]), 2)
    {'Every item scores the same for a': [0, 1]}
    """
    if np.nanmin(scores) == np.nanmax(scores):
        return {f"Every item scores the same for {system}": _lowest(scores, count)}
    worst = [row for row in _lowest(scores, count) if scores[row] < np.nanmax(scores)]
    best = [row for row in _lowest(-scores, count) if scores[row] > scores[worst].max()]
    return {f"Worst for {system}": worst, f"Best for {system}": best}


def _lowest(sort_keys: np.ndarray, count: int) -> list[int]:
    return np.argsort(sort_keys, kind="stable")[:count].tolist()


def _sentences_with_aspects(record: Record) -> list[tuple[str, list[int]]]:
    shown: list[tuple[str, list[int]]] = []
    length = 0
    for sentence, aspect in zip(record["sentences"], sentence_aspects(record), strict=True):
        if length >= _SOURCE_CHARACTERS:
            return [*shown, ("[…]", [])]
        shown.append((sentence, [aspect] if aspect >= 0 else []))
        length += len(sentence)
    return shown


def _lined_up(summary: Summary, references: list[str], language: str) -> list[str]:
    """Aspects in the order of the references that they were aligned with. Those left over come last."""
    if isinstance(summary, str):
        return [summary]
    return [prediction for prediction, _ in align_in_order(summary, references, language)]
