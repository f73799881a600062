"""Each system's interval and its paired test against the winner, and that comparison in sentences."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath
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
_LEAST_GAIN = 1  # ROUGE-L; a system that the right question earns less hardly reads it
_ALARMING_SHARE = 0.2  # of the sources cut, the summaries unfinished or the sentences unsupported
_TRAINING = {"MTFT": "after multi-task fine-tuning", "MODABS": "trained to find aspects and summarize each"}


class Verdict(NamedTuple):
    """A comparison in plain words. A part with nothing to say is empty."""

    result: str
    tried: str = ""
    trust: str = ""
    caution: str = ""  # what should stop a reader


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
                label = self.board.layout.name(system.label)
                shown.append(replace(system, label=label, default_name=system.label))
        return sorted(shown, key=lambda system: ranks.get(system.label, len(ranks)))

    @property
    def shown(self) -> list[SystemResult]:
        """The user's `rows`, or else all but the weaker baselines. The hidden still count in the tests."""
        if rows := self.board.layout.rows:
            aliases = [(system.label, system.default_name) for system in self.systems]
            return [self.systems[place] for place in chosen_places(rows, aliases)]
        rules = [system for system in self.systems if system.is_rule and system.role != "bound"]
        weaker = {rule.label for rule in self.best_first(rules)[1:] if not rule.system_class.is_main_baseline}
        return [system for system in self.systems if not self.winner or system.label not in weaker]

    def best_first(self, systems: list[SystemResult]) -> list[SystemResult]:
        return sorted(systems, key=lambda system: shortfall(system.mean(self.metric.name), self.metric))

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

    def verdict(self) -> Verdict:
        """How the winner fares on test data against the strongest baseline, and how far to trust that."""
        if (winner := self.winner) is None:
            return _without_a_winner(self)
        tested = [system for system in self.systems if system.label in self.tests(self.metric.name)]
        strongest = self.best_first([system for system in tested if _is_baseline(system)])[:1]
        rivals = {system.label: "the runner-up" for system, _ in self.ranking[1:2]}
        rivals = {system.label: "your system" for system in tested if system.is_users_own} | rivals

        tried = [_what_it_is(winner), _how_chosen(self), *map(_what_the_baseline_is, strongest)]
        trust = [f"The gap to the baseline {_significance(self, winner, each)}." for each in strongest]
        others = [each for each in tested if each.label in rivals.keys() - {s.label for s in strongest}]
        trust += [_margin(self, winner, each, rivals[each.label]) for each in others]
        if winner.depends_on_seed and len(set(winner.values(self.metric.name))) == 1:
            trust.append("The model's luck in training is not measured: that takes several seeds.")
        caution = list(_cautions(self, winner))
        for share, sentence in _shortcomings(winner):
            if share > 0:
                (caution if share >= _ALARMING_SHARE else trust).append(sentence.format(max(share, 0.01)))
        parts = (" ".join(filter(None, sentences)) for sentences in (tried, trust, caution))
        return Verdict(_result(self, winner, *strongest), *parts)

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
    level = f"paired test with Holm's correction, p < {comparison.resampling.alpha:g}"
    return f"* differs from {comparison.winner.label} ({level}), beyond the noise of {noise}"


def printed_lead(first: SystemResult, second: SystemResult, metric: Metric, digits: int = 0) -> float:
    """How much better the first system's score is than the second's, as the two are printed."""
    ours, theirs = (round(system.mean(metric.name), max(digits, metric.digits)) for system in (first, second))
    return theirs - ours if metric.lower_is_better else ours - theirs


def _without_a_winner(comparison: Comparison) -> Verdict:
    cause, advice = "no trained system has a score", []
    if (score := comparison.common_score) is not None:
        cause = f"{comparison.metric.label} gives every system {score:g} and cannot tell them apart"
        advice.append("Choose another `metric`.")
    advice += [
        f"{each.label}: {each.freshness.reason}" for each in comparison.systems if each.freshness.reason
    ]
    result = f"{comparison.dataset.label}: {cause}, so there is no winner."
    return Verdict(result, caution=" ".join(dict.fromkeys(advice)))


def _result(comparison: Comparison, winner: SystemResult, baseline: SystemResult | None = None) -> str:
    metric, figure = comparison.metric, f"{{:.{comparison.metric.digits}f}}".format
    direction = " (lower is better)" if metric.lower_is_better else ""
    result = (
        f"{comparison.dataset.label}: {winner.label} scores {figure(winner.mean(metric.name))} "
        f"{metric.label}{direction} on {winner.results[0].count(metric.name):,} test items"
    )
    if baseline is None:
        return f"{result}."
    if not (lead := printed_lead(winner, baseline, metric)):
        return f"{result}, the same as the strongest baseline, {baseline.label}."
    is_clear = comparison.p_values(metric.name)[baseline.label] < comparison.resampling.alpha
    doubt = "" if is_clear else ", which may be chance"
    return (
        f"{result}, {figure(abs(lead))} {'better' if lead > 0 else 'worse'} than the strongest baseline, "
        f"{baseline.label} ({figure(baseline.mean(metric.name))}){doubt}."
    )


def _what_it_is(winner: SystemResult) -> str:
    if not (manifest := winner.manifest):
        return "It is your own system."
    if not (paper := manifest.method.paper):
        return f"It is a baseline of the MODABS paper: {manifest.method.description}."
    data = " and ".join(manifest.data) if len(manifest.data) < 3 else f"{len(manifest.data)} tasks"
    training = f"It is {PurePath(manifest.base_model).name} {_TRAINING[paper]} ({paper}) on {data}"
    if winner.supervision:
        return f"{training}, and is scored here as a {winner.supervision} system."
    return f"{training}. It never trained on this dataset." if winner.supervision_label else f"{training}."


def _is_baseline(system: SystemResult) -> bool:
    """Some are trained, such as Cluster."""
    if system.role == "trained":
        return bool(system.manifest and not system.manifest.method.paper)
    return system.role != "bound" and not system.is_users_own


def _what_the_baseline_is(system: SystemResult) -> str:
    if system.role == "untuned":
        return "The baseline is a pretrained model with no further training."
    return f"The baseline is {system.results[0].setting}."


def _how_chosen(comparison: Comparison) -> str:
    (winner, best), *others = comparison.ranking
    if not others:
        return ""
    if np.isnan(best):
        advice = " (run 05_evaluate again)" if winner.role == "trained" else ""
        return f"It is listed first, but no validation scores could choose a winner{advice}."
    dataset = comparison.dataset
    names = " and ".join(items.name for items in comparison.board.validation_sets(dataset))
    is_named = dataset.validation_sets or names == dataset.name
    data = f"the validation items of {names if is_named else 'the training tasks'}"
    if tied := sum(abs(score - best) < _TIE for _, score in others):
        return f"Of {len(others) + 1} candidates, {tied + 1} tie on {data}, so it is first only by name."
    return f"Of {len(others) + 1} candidates, it did best on {data}."


def _margin(comparison: Comparison, winner: SystemResult, rival: SystemResult, title: str) -> str:
    metric = comparison.metric
    if not (lead := printed_lead(winner, rival, metric)):
        return f"It ties with {title} ({rival.label})."
    return (
        f"It {'leads' if lead > 0 else 'trails'} {title} ({rival.label}) by {abs(lead):.{metric.digits}f}, "
        f"which {_significance(comparison, winner, rival)}."
    )


def _significance(comparison: Comparison, winner: SystemResult, rival: SystemResult) -> str:
    test, alpha = comparison.tests(comparison.metric.name)[rival.label], comparison.resampling.alpha
    if test.p_items >= alpha and comparison.has_too_few_documents:
        return "is undecided: the test items come from too few documents for any gap to pass the test"
    if test.p_items >= alpha:
        judgement = "may be chance"
    elif not test.covers_training:
        judgement = "should hold on other test items like these"
    elif test.p_value >= alpha:
        judgement = "should hold on other test items, but may be luck in training: run more seeds"
    else:
        judgement = "should hold on other test items and with other seeds"
        if any(system.depends_on_seed and len(system.results) == 1 for system in (winner, rival)):
            judgement += ", if the system with one seed varies no more than the other"
    return f"{judgement} (p = {test.p_value:.2g})"


def _cautions(comparison: Comparison, winner: SystemResult) -> Iterator[str]:
    if not winner.freshness.is_current:
        yield f"No current system has a score, and this one is {winner.freshness.state}."
        yield winner.freshness.reason
    gain, (low, _) = winner.mean("condition_gain"), comparison.interval(winner, "condition_gain")
    if gain < _LEAST_GAIN or low <= 0:
        yield (
            f"It may be ignoring the question: the right one earns it {gain:z.1f} ROUGE-L more than a wrong "
            f"one{', which may be chance' if gain >= _LEAST_GAIN else ''}."
        )
    if absent := sum(len(system.absent) for system in comparison.systems):
        yield f"Runs without a score: {absent}. The table of runs says why."


def _shortcomings(system: SystemResult) -> list[tuple[float, str]]:
    """Each share, or NaN if it was not measured, with its sentence."""
    return [
        (
            system.mean("source_cut"),
            "It read only part of {:.0%} of the sources, which were too long for it.",
        ),
        (system.mean("unfinished"), "{:.0%} of its summaries reached max_new_tokens before they had ended."),
        (system.mean("empty"), "{:.0%} of its summaries are empty."),
        (1 - system.mean("faithfulness") / 100, "A checker model finds {:.0%} of its sentences unsupported."),
    ]
