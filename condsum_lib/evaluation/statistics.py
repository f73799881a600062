"""Intervals and paired tests. Items that share a document are not independent, so they move together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from condsum_lib.evaluation.metrics import pool


def _group_sums(rows: np.ndarray, groups: Sequence[int]) -> np.ndarray:
    _, index = np.unique(groups, return_inverse=True)
    sums = np.zeros((index.max() + 1, rows.shape[1]))
    np.add.at(sums, index, rows)
    return sums


@dataclass(frozen=True)
class Resampling:
    """Seeded resampling of a metric's rows. The same arguments always give the same answer."""

    seed: int = 0
    resamples: int = 5000
    alpha: float = 0.05

    def interval(self, metric: str, rows: np.ndarray, groups: Sequence[int]) -> tuple[float, float]:
        """The percentile bootstrap over groups. With a single group there is none: (nan, nan)."""
        sums = _group_sums(rows, groups)
        sums = sums[sums.any(axis=1)]  # condition gain leaves some items out
        if len(sums) < 2:
            return np.nan, np.nan
        rng = np.random.default_rng(self.seed)
        totals = [
            rng.multinomial(len(sums), np.full(len(sums), 1 / len(sums)), size) @ sums
            for size in self._batches()
        ]
        low, high = np.quantile(pool(metric, np.vstack(totals)), [self.alpha / 2, 1 - self.alpha / 2])
        return float(low), float(high)

    def p_value(self, metric: str, first: np.ndarray, second: np.ndarray, groups: Sequence[int]) -> float:
        """A two-sided paired randomization test: each group's two outputs change places at random."""
        ours, theirs = _group_sums(first, groups), _group_sums(second, groups)

        def gap(moved: np.ndarray) -> np.ndarray:
            return np.abs(pool(metric, ours.sum(axis=0) + moved) - pool(metric, theirs.sum(axis=0) - moved))

        rng = np.random.default_rng(self.seed)
        moved = [(rng.random((size, len(ours))) < 0.5) @ (theirs - ours) for size in self._batches()]
        as_large = gap(np.vstack(moved)) >= gap(np.zeros(ours.shape[1])) - 1e-9
        return float(as_large.sum() + 1) / (self.resamples + 1)

    def _batches(self) -> list[int]:
        return [min(500, self.resamples - done) for done in range(0, self.resamples, 500)]


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for testing all of these at once.

    >>> holm([0.04, 0.01, 0.03])
    [0.06, 0.03, 0.06]
    """
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1).tolist()
