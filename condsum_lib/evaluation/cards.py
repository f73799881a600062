"""Putting each run's test scores in its model card."""

from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from condsum_lib.evaluation.results import Result, run_folder
from condsum_lib.evaluation.scoreboard import Scoreboard, metrics_of
from condsum_lib.models.card import CardScores, write_card


def add_scores_to_cards(board: Scoreboard, out_dir: Path) -> None:
    """A card holds what the tables show of its run. Another study's run is only read."""
    scores = list(_scores(board))
    for expected in board.runs:
        run = expected.run
        if run and (run.path / "eval").is_dir() and run_folder(out_dir, run) == run.path / "eval":
            with FileLock(run.path / "eval" / ".lock"):  # a grid's evaluations may end together
                write_card(run, [row for owner, row in scores if owner == (expected.system, expected.seed)])


def _scores(board: Scoreboard) -> Iterator[tuple[tuple[str, int | None], CardScores]]:
    """Each result, after the name and seed of its system."""
    for dataset in board.datasets:
        for system in board.system_results(dataset):
            mark = "" if system.freshness.is_current else system.freshness.label
            for seed, result in zip(system.seeds, system.results, strict=True):
                values = {result.metric(name).label: _value(result, name) for name in metrics_of([result])}
                notes = "; ".join(dict.fromkeys(filter(None, [mark, system.supervision, result.setting])))
                yield (system.name, seed), CardScores(dataset.label, len(dataset.ids), values, notes)


def _value(result: Result, metric: str) -> str:
    value, count = f"{result.value(metric):.{result.metric(metric).digits}f}", result.count(metric)
    return value if count == len(result.dataset.ids) else f"{value} on {count} items"
