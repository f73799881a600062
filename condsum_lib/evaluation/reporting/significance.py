"""Each system's interval, and its paired test against the winner."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from condsum_lib.errors import CondsumError, suggest
from condsum_lib.evaluation.metrics import Metric
from condsum_lib.evaluation.reporting.layout import chosen_places
from condsum_lib.evaluation.reporting.system_results import Scoreboard, SystemResult
from condsum_lib.evaluation.reporting.verdict import verdict
from condsum_lib.evaluation.scoring.results import Dataset
from condsum_lib.evaluation.statistics import (
    Resampling,
    group_sums,
    holm,
    item_noise,
    p_value_against,
    smallest_p_value,
    training_noise,
)
from condsum_lib.systems import matched_name


class PairedTest(NamedTuple):
    p_items: float  # against the noise of the test items alone
    p_value: float  # against that of training too, where there are seeds to measure it
    covers_training: bool


@dataclass(frozen=True)
class Comparison:
    """The systems of one test set. Each is tested against the winner, which validation data chose."""

    board: Scoreboard
    dataset: Dataset
    resampling: Resampling
    metric: Metric  # chooses the winner, and is what the verdict is about
    _tests: dict[str, dict[str, PairedTest]] = field(default_factory=dict, repr=False)  # by metric

    @cached_property
    def ranking(self) -> list[tuple[SystemResult, float]]:
        return self.board.ranking(self.dataset, self.metric)

    @cached_property
    def common_score(self) -> float | None:
        """The one score of all systems and bounds, if the metric cannot tell them apart."""
        name, systems = self.metric.name, self.board.system_results(self.dataset)
        scored = [system for system in systems if system.has(name)]
        if {system.role == "bound" for system in scored} != {True, False}:  # like systems may tie by chance
            return None
        score, *others = {round(system.mean(name), self.metric.digits) for system in scored}
        return None if others else score

    @property
    def winner(self) -> SystemResult | None:
        return self.ranking[0][0] if self.ranking and self.common_score is None else None

    @property
    def tested_against(self) -> SystemResult | None:
        """The winner. Where no run has a score, the first of the user's own systems takes its place."""
        own = [system for system in self.systems if system.is_users_own and system.has(self.metric.name)]
        return self.winner or next(iter(own), None)

    @cached_property
    def systems(self) -> list[SystemResult]:
        """Trained systems by validation rank, then the rest. Lead is matched to the winner's length only."""
        ranks = {system.label: rank for rank, (system, _) in enumerate(self.ranking)}
        shown = []
        for system in self.board.system_results(self.dataset):
            if system.role != "matched":
                shown.append(system)
            elif self.winner and system.label == matched_name(self.winner.label):
                # In a grid, the winner's own name is long.
                label = "lead at the winner's length" if len(ranks) > 1 else system.label
                shown.append(replace(system, label=self.board.layout.name(label), default_name=label))
        return sorted(shown, key=lambda system: ranks.get(system.label, len(ranks)))

    @property
    def shown(self) -> list[SystemResult]:
        """The systems that the user chose as `rows`. The others still count in the winner and the tests."""
        if not (rows := self.board.layout.rows):
            return self.systems
        aliases = [(system.label, system.default_name) for system in self.systems]
        return [self.systems[place] for place in chosen_places(rows, aliases)]

    def verdict(self) -> list[str]:
        return verdict(self)

    def interval(self, system: SystemResult, metric: str) -> tuple[float, float]:
        if not system.has(metric):
            return np.nan, np.nan
        return self.resampling.interval(metric, system.rows(metric), self.dataset.groups)

    def tests(self, metric: str) -> dict[str, PairedTest]:
        """Each other system's test, by label, with Holm's correction over the systems."""
        winner = self.tested_against
        if winner is None or not winner.has(metric):
            return {}
        if metric not in self._tests:
            rivals = [
                system for system in self.systems if system.has(metric) and system.label != winner.label
            ]
            tests = [self._uncorrected_test(winner, rival, metric) for rival in rivals]
            p_items, p_values = holm([test.p_items for test in tests]), holm([test.p_value for test in tests])
            self._tests[metric] = {
                rival.label: PairedTest(p_items[place], p_values[place], tests[place].covers_training)
                for place, rival in enumerate(rivals)
            }
        return self._tests[metric]

    def p_values(self, metric: str) -> dict[str, float]:
        return {label: test.p_value for label, test in self.tests(metric).items()}

    @property
    def has_too_few_documents(self) -> bool:
        """Whether no gap in the metric, however large, could pass the corrected test."""
        name, winner = self.metric.name, self.tested_against
        if winner is None or not (tests := self.tests(name)):
            return False
        documents = len(group_sums(winner.rows(name), self.dataset.groups))
        return len(tests) * smallest_p_value(documents) >= self.resampling.alpha

    def _uncorrected_test(self, winner: SystemResult, rival: SystemResult, metric: str) -> PairedTest:
        paired = metric, winner.rows(metric), rival.rows(metric), self.dataset.groups
        p_items = self.resampling.p_value(*paired)
        by_seed = [system.values(metric) for system in (winner, rival) if system.depends_on_seed]
        training = training_noise(by_seed, candidates=len(self.ranking))
        if not training:  # there is one seed, or the seeds' scores are identical and so show no spread
            return PairedTest(p_items, p_items, covers_training=False)
        p_both = p_value_against([*item_noise(*paired), *training], winner.mean(metric) - rival.mean(metric))
        return PairedTest(p_items, max(p_items, p_both), covers_training=True)


def compare(
    board: Scoreboard, seed: int = 0, resamples: int = 5000, alpha: float = 0.05, metric: str | None = None
) -> list[Comparison]:
    """A comparison per test set. `metric` chooses the winners; a set that lacks it keeps its usual one."""
    comparisons = []
    scored: set[str] = set()
    for dataset in board.datasets:
        metrics = board.metrics(dataset)
        scored.update(metrics)
        chosen = metrics[metric] if metric in metrics else board.headline(dataset)
        comparisons.append(Comparison(board, dataset, Resampling(seed, resamples, alpha), chosen))
    if metric and metric not in scored:
        advice = " ".join([suggest(metric, scored), *board.remarks])  # its scores may be out of date
        raise CondsumError(f"Notebook 05_evaluate has scored no metric {metric!r}. {advice}")
    return comparisons
