"""Each system's interval and its paired test against the winner, and that comparison in sentences."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from condsum_lib.errors import CondsumError, suggest
from condsum_lib.evaluation.bounds import matched_name
from condsum_lib.evaluation.export import chosen_places
from condsum_lib.evaluation.metrics.base import Metric
from condsum_lib.evaluation.results import Dataset
from condsum_lib.evaluation.scoreboard import Scoreboard, SystemResult, shortfall
from condsum_lib.evaluation.statistics import (
    Resampling,
    group_sums,
    holm,
    item_noise,
    p_value_against,
    smallest_p_value,
    training_noise,
)

_TIE = 1e-9  # scores this close differ only by rounding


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

    @cached_property
    def systems(self) -> list[SystemResult]:
        """The candidates by validation rank, then the rest. Lead is matched to the winner's length only."""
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

    def interval(self, system: SystemResult, metric: str) -> tuple[float, float]:
        if not system.has(metric):
            return np.nan, np.nan
        return self.resampling.interval(metric, system.rows(metric), self.dataset.groups)

    def tests(self, metric: str) -> dict[str, PairedTest]:
        """Each other system's test, by label, with Holm's correction over the systems."""
        winner = self.winner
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
        name, winner = self.metric.name, self.winner
        if winner is None or not (tests := self.tests(name)):
            return False
        documents = len(group_sums(winner.rows(name), self.dataset.groups))
        return len(tests) * smallest_p_value(documents) >= self.resampling.alpha

    def verdict(self) -> list[str]:
        """The winner, then how it fares on test data against the runner-up and the strongest baseline."""
        winner, systems = self.winner, self.systems
        if winner is None:
            return _without_a_winner(self)
        sentences = [f"{self.dataset.label}: {winner.label} {_how_chosen(self)}."]
        if not winner.freshness.is_current:
            sentences.append(f"No current system has a score, and this one is {winner.freshness.state}.")
            sentences.append(winner.freshness.reason)
        supervision = f", as a {winner.supervision} system" if winner.supervision else ""
        sentences.append(f"It scores {_score(self, winner)}{supervision}.")
        sentences += _what_was_cut(winner)
        if len(self.ranking) > 1:
            runner_up, _ = self.ranking[1]
            title = "the next in the list" if _tied_with_winner(self) else "the runner-up"
            sentences.append(_margin(self, winner, runner_up, title))
        sentences += _margins_over_baselines(self, winner)
        if winner.depends_on_seed and len(winner.results) == 1:
            sentences.append("It has one seed. Train it with more to learn how much of its score is luck.")
        if absent := sum(len(system.absent) for system in systems):
            sentences.append(f"Runs without a score: {absent}. The last table says why.")
        return sentences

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


def star_note(comparison: Comparison) -> str:
    """What a star in a table means: above all, which noise it has been tested against."""
    if comparison.winner is None:
        return ""
    covered = [test.covers_training for test in comparison.tests(comparison.metric.name).values()]
    if not any(system.depends_on_seed for system, _ in comparison.ranking):
        noise = "the test items."
    elif all(covered):
        noise = "the test items and of training."
    elif any(covered):
        noise = "the test items, and of training only in rows with several seeds."
    else:
        noise = "the test items. The noise of training is not measured."
    level = f"corrected p < {comparison.resampling.alpha:g}"
    return f"* differs ({level}) from {comparison.winner.label}, beyond the noise of {noise}"


def _without_a_winner(comparison: Comparison) -> list[str]:
    cause = "no trained system has a score"
    if (score := comparison.common_score) is not None:
        cause = f"{comparison.metric.label} gives every system {score:g} and cannot tell them apart"
    sentences = [f"{comparison.dataset.label}: {cause}, so there is no winner."]
    for system in comparison.systems:
        if system.freshness.reason:
            sentences.append(f"{system.label}: {system.freshness.reason}")
    if score is not None:
        sentences.append("Choose another `metric`.")
    return list(dict.fromkeys(sentences))


def _score(comparison: Comparison, system: SystemResult) -> str:
    metric, items = comparison.metric, system.results[0].count(comparison.metric.name)
    direction = " (lower is better)" if metric.lower_is_better else ""
    return f"{system.mean(metric.name):.{metric.digits}f} {metric.label}{direction} on {items:,} test items"


def _what_was_cut(system: SystemResult) -> list[str]:
    shares = system.mean("source_cut"), system.mean("unfinished")
    cut, unfinished = (f"{max(share, 0.01):.0%}" if share > 0 else "" for share in shares)
    sentences = [
        cut and f"It read only part of {cut} of the sources.",
        unfinished and f"{unfinished} of its summaries reached max_new_tokens before they had ended.",
    ]
    return list(filter(None, sentences))


def _tied_with_winner(comparison: Comparison) -> list[str]:
    (_, best), *others = comparison.ranking
    return [system.label for system, score in others if abs(score - best) < _TIE]


def _how_chosen(comparison: Comparison) -> str:
    ranking = comparison.ranking
    kind = "trained system" if all(system.role == "trained" for system, _ in ranking) else "candidate"
    if len(ranking) == 1:
        others = [system for system in comparison.systems[1:] if system.role == "trained" and system.results]
        if not others:
            return f"is the only {kind}"
        if not all(system.has(comparison.metric.name) for system in others):
            return f"is the only eligible system with a score for {comparison.metric.label}"
        if comparison.systems[0].freshness.is_current:
            return f"is the only current {kind}"
        return "is the only trained system that is up to date"
    _, best_score = ranking[0]
    if math.isnan(best_score):
        advice = " (run 05_evaluate again)" if comparison.systems[0].role == "trained" else ""
        return f"is listed first, but no validation scores could choose a winner{advice}"
    data = _validation_data(comparison)
    if tied := _tied_with_winner(comparison):
        rivals = tied[0] if len(tied) == 1 else f"{len(tied)} others"
        return f"ties with {rivals} on {data}, so there is no winner. It is listed first only by name"
    return f"wins among {len(ranking)} {kind}s, chosen on {data}"


def _validation_data(comparison: Comparison) -> str:
    dataset = comparison.dataset
    names = [items.name for items in comparison.board.validation_sets(dataset)]
    if names == [dataset.name]:
        return "its validation split"
    if dataset.validation_sets:
        return f"the validation items of {' and '.join(names)}"
    return "the training tasks' validation splits"


def _margins_over_baselines(comparison: Comparison, winner: SystemResult) -> list[str]:
    """A sentence for each further system of the user's own, and one for the strongest baseline."""
    metric = comparison.metric
    rivals = comparison.tests(metric.name).keys() - {system.label for system, _ in comparison.ranking[:2]}
    tested = [system for system in comparison.systems if system.label in rivals]
    sentences = [_margin(comparison, winner, rival, "your system") for rival in tested if rival.is_users_own]
    baselines = [
        rival for rival in tested if rival.role not in ("trained", "bound") and not rival.is_users_own
    ]
    if baselines:
        strongest = min(baselines, key=lambda rival: shortfall(rival.mean(metric.name), metric))
        sentences.append(_margin(comparison, winner, strongest, "the strongest baseline"))
    return sentences


def _margin(comparison: Comparison, winner: SystemResult, rival: SystemResult, title: str) -> str:
    metric = comparison.metric
    lead = shortfall(rival.mean(metric.name), metric) - shortfall(winner.mean(metric.name), metric)
    if abs(lead) < _TIE:
        return f"It ties with {title} ({rival.label})."
    size = f"{abs(lead):.{metric.digits}f}"
    if float(size) == 0:
        size = f"less than {10**-metric.digits:g}"
    verb = "leads" if lead > 0 else "trails"
    significance = _significance(comparison, winner, rival)
    p_value = comparison.p_values(metric.name)[rival.label]
    return (
        f"It {verb} {title} ({rival.label}) by {size}, which is {significance} (corrected p = {p_value:.2g})."
    )


def _significance(comparison: Comparison, winner: SystemResult, rival: SystemResult) -> str:
    test, alpha = comparison.tests(comparison.metric.name)[rival.label], comparison.resampling.alpha
    trained = [system for system in (winner, rival) if system.depends_on_seed]
    if test.p_items >= alpha and comparison.has_too_few_documents:
        return "undecided: the test items come from too few documents for any gap to pass the test"
    if test.p_items >= alpha:
        return "within noise"
    if not trained:
        return "beyond the noise of the test items"
    if not test.covers_training:
        return "beyond the noise of the test items; the noise of training is not measured"
    if test.p_value >= alpha:
        return "beyond the noise of the test items, but not yet of training: run more seeds"
    if any(len(system.results) == 1 for system in trained):
        return "beyond noise, if the system with one seed varies no more than the other"
    return "beyond noise, both of the test items and of training"
