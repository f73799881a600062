"""Intervals and paired tests. Items that share a document are not independent, so they move together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import variance

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, stdtrit

from condsum_lib.evaluation.metrics import metric_named

_SMALLEST_P = 1e-12


@dataclass(frozen=True)
class Noise:
    """One source of chance in the gap between two systems' scores."""

    variance: float
    degrees_of_freedom: float
    tries: float = 1  # how many chances it had to produce a large gap

    def margin(self, alpha: float) -> float:
        """The gap that this noise alone exceeds with probability `alpha`."""
        return -stdtrit(self.degrees_of_freedom, alpha / 2 / self.tries) * math.sqrt(self.variance)


def group_sums(rows: np.ndarray, groups: Sequence[int]) -> np.ndarray:
    """A row per group that has a score. Condition gain and a sampled metric leave some items out."""
    _, index = np.unique(groups, return_inverse=True)
    sums = np.zeros((index.max() + 1, rows.shape[1]))
    np.add.at(sums, index, rows)
    return sums[sums.any(axis=1)]


def smallest_p_value(group_count: int) -> float:
    """The chance that all groups fall on one side, which is the strongest evidence that they can give.

    >>> smallest_p_value(3)
    0.25
    """
    return 2 * 0.5**group_count


@dataclass(frozen=True)
class Resampling:
    """Seeded resampling of a metric's rows. The same arguments always give the same answer."""

    seed: int = 0
    resamples: int = 5000
    alpha: float = 0.05

    def interval(self, metric: str, rows: np.ndarray, groups: Sequence[int]) -> tuple[float, float]:
        """The percentile bootstrap over groups, expanded for small samples (Hesterberg, 2015).

        It cannot reach past the lowest and the highest group. Where these are so few that they would all
        fall on one side of the truth more often than `alpha`, there is no interval: (nan, nan).
        """
        sums = group_sums(rows, groups)
        count = len(sums)
        if smallest_p_value(count) > self.alpha:
            return np.nan, np.nan
        rng, pool = np.random.default_rng(self.seed), metric_named(metric).pool
        totals = [rng.multinomial(count, np.full(count, 1 / count), size) @ sums for size in self._batches()]
        tail = ndtr(math.sqrt(count / (count - 1)) * stdtrit(count - 1, self.alpha / 2))
        low, high = np.quantile(pool(np.vstack(totals)), [tail, 1 - tail])
        return float(low), float(high)

    def p_value(self, metric: str, first: np.ndarray, second: np.ndarray, groups: Sequence[int]) -> float:
        """A two-sided paired randomization test: each group's two outputs change places at random."""
        ours, theirs = group_sums(first, groups), group_sums(second, groups)
        pool = metric_named(metric).pool

        def gap(moved: np.ndarray) -> np.ndarray:
            return np.abs(pool(ours.sum(axis=0) + moved) - pool(theirs.sum(axis=0) - moved))

        rng = np.random.default_rng(self.seed)
        moved = [(rng.random((size, len(ours))) < 0.5) @ (theirs - ours) for size in self._batches()]
        as_large = gap(np.vstack(moved)) >= gap(np.zeros(ours.shape[1])) - 1e-9
        return float(as_large.sum() + 1) / (self.resamples + 1)

    def _batches(self) -> list[int]:
        return [min(500, self.resamples - done) for done in range(0, self.resamples, 500)]


def item_noise(metric: str, first: np.ndarray, second: np.ndarray, groups: Sequence[int]) -> list[Noise]:
    """How the gap would vary with other test items, by the jackknife over groups."""
    ours, theirs = group_sums(first, groups), group_sums(second, groups)
    if len(ours) < 2:
        return []
    pool = metric_named(metric).pool
    gaps = pool(ours.sum(axis=0) - ours) - pool(theirs.sum(axis=0) - theirs)
    return [Noise(float((len(gaps) - 1) * gaps.var()), len(gaps) - 1)]


def training_noise(trained: Sequence[Sequence[float]], candidates: int = 1) -> list[Noise] | None:
    """How the gap would vary with other seeds, or None if the seeds cannot tell.

    `trained` holds the scores, by seed, of whichever of the two systems were trained. A system with one seed
    is taken to vary as much as the other. The winner is the best of `candidates`, and a seed that is lucky
    on validation data is lucky on test data too. So the upper tail gets a try for each candidate.

    >>> training_noise([[40.0, 41.0, 42.0], [38.0]])
    [Noise(variance=1.3333333333333333, degrees_of_freedom=2, tries=1)]
    """
    tries = max(1, candidates / 2)
    varying = [scores for scores in trained if len(set(scores)) > 1]
    noises = [Noise(variance(scores) / len(scores), len(scores) - 1, tries) for scores in varying]
    if any(len(scores) == 1 for scores in trained):
        if not varying:
            return None
        return [Noise(noises[0].variance + variance(varying[0]), noises[0].degrees_of_freedom, tries)]
    if len(varying) == 2 and len(varying[0]) == len(varying[1]):
        # Welch's t-test has more power than two margins, but errs too often if the numbers of seeds differ.
        total = sum(noise.variance for noise in noises)
        welch = total**2 / sum(noise.variance**2 / noise.degrees_of_freedom for noise in noises)
        return [Noise(total, welch, tries)]
    return noises


def p_value_against(noises: Sequence[Noise], gap: float) -> float:
    """The level at which the noises' margins, added in squares, equal the gap (Banerjee, 1961).

    Passing a test against each noise in turn is not enough, since a gap holds them all at once.

    >>> round(p_value_against([Noise(variance=1, degrees_of_freedom=1000)], gap=1.96), 2)
    0.05
    """

    def excess(log_p: float) -> float:
        return abs(gap) - math.hypot(*(noise.margin(math.exp(log_p)) for noise in noises))

    if excess(0) <= 0:
        return 1.0
    if excess(math.log(_SMALLEST_P)) >= 0:
        return _SMALLEST_P
    return math.exp(brentq(excess, math.log(_SMALLEST_P), 0))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for testing all of these at once.

    >>> holm([0.04, 0.01, 0.03])
    [0.06, 0.03, 0.06]
    """
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1).tolist()
