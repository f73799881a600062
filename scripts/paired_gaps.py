"""Paired intervals for each winner's lead over the others: `python scripts/paired_gaps.py OUT_DIR`.

The report stars a gap. This gives its size, for the headline metric and for condition gain.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from condsum_lib.evaluation.reporting import Scoreboard, compare
from condsum_lib.evaluation.reporting.significance import Comparison


def gaps(comparison: Comparison) -> Iterator[tuple[str, str, float, float, float]]:
    winner, groups = comparison.winner, comparison.dataset.groups
    for metric in (comparison.metric.name, "condition_gain"):
        for rival in comparison.systems:
            if winner and rival.label != winner.label and winner.has(metric) and rival.has(metric):
                # Both metrics are means, whose rows hold a score and a count.
                ours, theirs = winner.rows(metric), rival.rows(metric)
                rows = np.column_stack([ours[:, 0] - theirs[:, 0], ours[:, 1]])
                low, high = comparison.resampling.interval(metric, rows, groups)
                yield metric, rival.label, winner.mean(metric) - rival.mean(metric), low, high


if __name__ == "__main__":
    for comparison in compare(Scoreboard(Path(sys.argv[1]).resolve())):
        if comparison.winner:
            table = pd.DataFrame(gaps(comparison), columns=["metric", "against", "gap", "low", "high"])
            print(
                f"{comparison.dataset.name}: {comparison.winner.label}", table.round(1).to_string(), sep="\n"
            )
