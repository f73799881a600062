"""Paired intervals for one system's lead over the others: `python scripts/paired_gaps.py OUT_DIR [SYSTEM]`.

SYSTEM is a glob of labels, such as "semantic*". Without it, each test set's winner is taken.
The report stars a gap. This gives its size, for the headline metric and for condition gain.
"""

import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from condsum_lib.evaluation.comparison import Comparison, compare
from condsum_lib.evaluation.scoreboard import Scoreboard, SystemResult


def gaps(comparison: Comparison, system: SystemResult) -> Iterator[tuple[str, str, float, float, float]]:
    for metric in (comparison.metric.name, "condition_gain"):
        for rival in comparison.board.system_results(comparison.dataset):
            if rival.label != system.label and system.has(metric) and rival.has(metric):
                # Both metrics are means, whose rows hold a score and a count.
                ours, theirs = system.rows(metric), rival.rows(metric)
                rows = np.column_stack([ours[:, 0] - theirs[:, 0], ours[:, 1]])
                low, high = comparison.resampling.interval(metric, rows, comparison.dataset.groups)
                yield metric, rival.label, system.mean(metric) - rival.mean(metric), low, high


def chosen_systems(comparison: Comparison, pattern: str | None) -> list[SystemResult]:
    if pattern:
        return [system for system in comparison.systems if fnmatchcase(system.label, pattern)]
    return [comparison.winner] if comparison.winner else []


def main(out_dir: str, pattern: str | None = None) -> None:
    for comparison in compare(Scoreboard(Path(out_dir).resolve())):
        for system in chosen_systems(comparison, pattern):
            table = pd.DataFrame(
                gaps(comparison, system), columns=["metric", "against", "gap", "low", "high"]
            )
            print(f"{comparison.dataset.name}: {system.label}", table.round(1).to_string(), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
