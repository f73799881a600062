"""Items worth reading: a system's worst and best, and those on which systems differ most."""

from dataclasses import dataclass

import numpy as np

from condsum_lib.data.attribution import sentence_aspects
from condsum_lib.data.records import Record, Summary, source_text
from condsum_lib.data.summary_files import parts
from condsum_lib.evaluation.metrics.alignment import align
from condsum_lib.evaluation.metrics.copying import copied_pieces
from condsum_lib.evaluation.reporting.system_results import Scoreboard
from condsum_lib.evaluation.scoring.items import Items
from condsum_lib.evaluation.scoring.results import Result

_SOURCE_CHARACTERS = 4000
_SYSTEMS_SHOWN = 4

Marked = list[tuple[str, bool]]  # a text in pieces, each with whether it is highlighted


@dataclass(frozen=True)
class Column:
    """The references, or one system's summaries. Pieces that the source also holds are marked."""

    title: str
    score: float | None
    texts: list[Marked]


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
    scores = {name: np.array(result.rows[result.dataset.headline])[:, 0] for name, result in results.items()}
    first, *others = results
    rows = _worst_and_best(first, scores[first], count)
    if others:
        gaps = np.abs(scores[first] - scores[others[0]])
        rows[f"Most different from {others[0]}"] = [row for row in _first(-gaps, count) if gaps[row] > 0]

    def example(row: int) -> ShownItem:
        record = items.records[row]
        source, references = source_text(record), parts(record["references"])
        summaries = {name: _lined_up(result.predictions[row], references) for name, result in results.items()}
        columns = [Column("Reference", None, [copied_pieces(text, source) for text in references])]
        for name, texts in summaries.items():
            columns.append(Column(name, scores[name][row], [copied_pieces(text, source) for text in texts]))
        if len(source) > _SOURCE_CHARACTERS:
            source = f"{source[:_SOURCE_CHARACTERS]} […]"
        marked_source = copied_pieces(source, " ".join(summaries[first]))
        sentences = _sentences_with_aspects(record) if items.aspects else []
        return ShownItem(record["id"], record.get("condition", ""), marked_source, columns, sentences)

    return {heading: list(map(example, chosen)) for heading, chosen in rows.items() if chosen}


def _worst_and_best(system: str, scores: np.ndarray, count: int) -> dict[str, list[int]]:
    """Rows by heading. Each of the best scores higher than each of the worst.

    >>> _worst_and_best("a", np.array([0, 5, 0, 0]), 2)
    {'Worst for a': [0, 2], 'Best for a': [1]}
    >>> _worst_and_best("a", np.array([5, 5, 5]), 2)
    {'Every item scores the same for a': [0, 1]}
    """
    if scores.min() == scores.max():
        return {f"Every item scores the same for {system}": _first(scores, count)}
    worst = [row for row in _first(scores, count) if scores[row] < scores.max()]
    best = [row for row in _first(-scores, count) if scores[row] > scores[worst].max()]
    return {f"Worst for {system}": worst, f"Best for {system}": best}


def _first(sort_keys: np.ndarray, count: int) -> list[int]:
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


def _lined_up(summary: Summary, references: list[str]) -> list[str]:
    """Aspects in the order of the references that they were aligned with. Those left over come last."""
    if isinstance(summary, str):
        return [summary]
    order = [*references, ""]  # a prediction that is left over is paired with a blank
    pairs = sorted(align(summary, references), key=lambda pair: order.index(pair[1]))
    return [prediction for prediction, _ in pairs]
