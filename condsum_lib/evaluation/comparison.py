"""Which system won, and whether its lead is more than noise."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.stats import ttest_1samp, ttest_ind

from condsum_lib.evaluation.evaluator import matched_name
from condsum_lib.evaluation.metrics import LABELS
from condsum_lib.evaluation.results import Dataset
from condsum_lib.evaluation.scoreboard import Scoreboard, Standing
from condsum_lib.evaluation.statistics import Resampling, holm
from condsum_lib.evaluation.summary_files import parts


@dataclass(frozen=True)
class Comparison:
    """The systems of one test set. Each is tested against the winner, which validation data chose."""

    board: Scoreboard
    dataset: Dataset
    resampling: Resampling
    _tested: dict[str, dict[str, tuple[float, float]]] = field(default_factory=dict, repr=False)

    @cached_property
    def ranking(self) -> list[tuple[Standing, float]]:
        return self.board.ranking(self.dataset)

    @property
    def winner(self) -> Standing | None:
        return self.ranking[0][0] if self.ranking else None

    @cached_property
    def standings(self) -> list[Standing]:
        """Trained systems by validation rank, then the rest. Lead is matched to the winner's length only."""
        place = {standing.system: place for place, (standing, _) in enumerate(self.ranking)}
        matched = matched_name(self.winner.system) if self.winner else None
        shown = [s for s in self.board.standings(self.dataset) if s.role != "matched" or s.system == matched]
        if len(place) > 1:  # a grid's names are long
            shown = [
                replace(s, system="lead at the winner's length") if s.system == matched else s for s in shown
            ]
        return sorted(shown, key=lambda standing: place.get(standing.system, len(place)))

    def interval(self, standing: Standing, metric: str) -> tuple[float, float]:
        if not standing.has(metric):
            return np.nan, np.nan
        return self.resampling.interval(metric, standing.rows(metric), self.dataset.groups)

    def p_values(self, metric: str) -> dict[str, float]:
        """Each system against the winner, with Holm's correction over the systems.

        A difference must survive both other items and, where there are several, other seeds.
        """
        return _corrected({system: max(both) for system, both in self._tests(metric).items()})

    def _tests(self, metric: str) -> dict[str, tuple[float, float]]:
        """Each system's uncorrected p-values: over items, and over seeds."""
        winner, groups = self.winner, self.dataset.groups
        if winner is None or not winner.has(metric):
            return {}
        if metric not in self._tested:
            self._tested[metric] = {
                rival.system: (
                    self.resampling.p_value(metric, winner.rows(metric), rival.rows(metric), groups),
                    _seed_p_value(winner.values(metric), rival.values(metric)),
                )
                for rival in self.standings
                if rival.has(metric) and rival.system != winner.system
            }
        return self._tested[metric]

    def verdict(self) -> list[str]:
        """The winner, then how it fares on test data against the runner-up and the strongest baseline."""
        metric, winner = self.dataset.headline, self.winner
        if winner is None:
            return [f"{self.dataset.label}: no trained system has a score, so there is no winner."]
        others = [s for s in self.standings if s.role in ("external", "untuned", "baseline", "matched")]
        strongest = sorted(others, key=lambda standing: -standing.mean(metric))[:1]
        exposure, absent = winner.exposure(self.dataset), sum(len(s.absent) for s in self.standings)
        sentences = [
            f"{self.dataset.label}: {winner.system} {self._how_chosen()}.",
            f"It scores {winner.mean(metric):.1f} {LABELS[metric]} on {len(self.dataset.ids):,} test items"
            + f", as a {exposure} system" * bool(exposure)
            + ".",
            *(self._margin(winner, rival, "the runner-up") for rival, _ in self.ranking[1:2]),
            *(self._margin(winner, rival, "the strongest baseline") for rival in strongest),
            "It has one seed, so the noise of training is not measured." * (len(winner.results) == 1),
            f"Runs without a score: {absent}. The last table says why." * bool(absent),
        ]
        return list(filter(None, sentences))

    def _how_chosen(self) -> str:
        if len(self.ranking) == 1:
            return "is the only trained system"
        if np.isnan(self.ranking[0][1]):
            return "is listed first, but no validation scores could choose a winner (run 05_evaluate again)"
        own = [other.name for other in self.board.validation_sets(self.dataset)] == [self.dataset.name]
        data = "its validation split" if own else "the training tasks' validation splits"
        return f"wins among {len(self.ranking)} trained systems, chosen on {data}"

    def _margin(self, winner: Standing, rival: Standing, title: str) -> str:
        metric = self.dataset.headline
        gap, p = winner.mean(metric) - rival.mean(metric), self.p_values(metric)[rival.system]
        by_items = _corrected({system: both[0] for system, both in self._tests(metric).items()})
        if p < self.resampling.alpha:
            judgement = "beyond noise"
        elif by_items[rival.system] < self.resampling.alpha:
            judgement = "beyond the noise of the test items, but not yet of training: run more seeds"
        else:
            judgement = "within noise"
        return (
            f"It {'leads' if gap >= 0 else 'trails'} {title} ({rival.system}) by {abs(gap):.1f}, which is "
            f"{judgement} (corrected p = {p:.2g})."
        )

    def estimates(self, metric: str) -> pd.DataFrame:
        """A line per system, for figures: role, value, and the interval's low and high ends."""
        lines = [
            (standing.system, standing.role, standing.mean(metric), *self.interval(standing, metric))
            for standing in self.standings
            if standing.has(metric)
        ]
        return pd.DataFrame(lines, columns=["system", "role", "value", "low", "high"])

    def counts(self) -> dict[str, pd.DataFrame]:
        """Per system, each item's `predicted` and `reference` number of aspects, over all seeds.

        Of a grid's trained systems: the best three on validation data, and the best of each kind.
        """
        best = {s.manifest.kind: s.system for s, _ in reversed(self.ranking) if s.manifest}
        hidden = {"copy", *(standing.system for standing, _ in self.ranking[3:])} - set(best.values())
        shown = [s for s in self.standings if s.role != "bound" and s.system not in hidden]
        return {standing.system: _counts(standing) for standing in shown if standing.has("aspect_diff")}

    def count_errors(self) -> pd.DataFrame:
        """MODABS's Figure 4: per system, the share of items (%) at each predicted minus reference count."""
        differences = {
            system: counts.predicted - counts.reference for system, counts in self.counts().items()
        }
        shares = {system: values.value_counts(normalize=True) for system, values in differences.items()}
        frame = 100 * pd.DataFrame(shares).fillna(0)
        return frame.reindex(range(frame.index.min(), frame.index.max() + 1), fill_value=0)


def _counts(standing: Standing) -> pd.DataFrame:
    predicted = np.array([len(parts(summary)) for r in standing.results for summary in r.predictions])
    surplus = np.array([int(row[0]) for result in standing.results for row in result.rows["aspect_diff"]])
    return pd.DataFrame({"predicted": predicted, "reference": predicted - surplus})


def _corrected(p_values: dict[str, float]) -> dict[str, float]:
    return dict(zip(p_values, holm(list(p_values.values())), strict=True))


def _seed_p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """Welch's t-test over seeds. A system with one score counts as exact; with no spread there is no test."""
    if not np.ptp(first) and not np.ptp(second):
        return 0.0
    varying, fixed = sorted([first, second], key=np.ptp, reverse=True)
    test = ttest_ind(varying, fixed, equal_var=False) if np.ptp(fixed) else ttest_1samp(varying, fixed[0])
    return float(test.pvalue)


def compare(board: Scoreboard, seed: int = 0, resamples: int = 5000, alpha: float = 0.05) -> list[Comparison]:
    return [Comparison(board, dataset, Resampling(seed, resamples, alpha)) for dataset in board.datasets]
