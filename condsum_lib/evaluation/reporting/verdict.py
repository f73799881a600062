"""A comparison in sentences: which system won, and whether its lead is more than noise."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from condsum_lib.evaluation.reporting.system_results import SystemResult, shortfall

if TYPE_CHECKING:
    from condsum_lib.evaluation.reporting.significance import Comparison

_TIE = 1e-9  # scores this close differ only by rounding


def verdict(comparison: Comparison) -> list[str]:
    """The winner, then how it fares on test data against the runner-up and the strongest baseline."""
    winner, systems = comparison.winner, comparison.systems
    if winner is None:
        return _without_a_winner(comparison)
    sentences = [f"{comparison.dataset.label}: {winner.label} {_how_chosen(comparison)}."]
    if not winner.freshness.is_current:
        sentences.append(f"No current system has a score, and this one is {winner.freshness.state}.")
        sentences.append(winner.freshness.reason)
    supervision = f", as a {winner.supervision} system" if winner.supervision else ""
    sentences.append(f"It scores {_score(comparison, winner)}{supervision}.")
    if len(comparison.ranking) > 1:
        runner_up, _ = comparison.ranking[1]
        title = "the next in the list" if _tied_with_winner(comparison) else "the runner-up"
        sentences.append(_margin(comparison, winner, runner_up, title))
    sentences += _margins_over_baselines(comparison, winner)
    if len(winner.results) == 1:
        sentences.append("It has one seed. Train it with more to learn how much of its score is luck.")
    if absent := sum(len(system.absent) for system in systems):
        sentences.append(f"Runs without a score: {absent}. The last table says why.")
    return sentences


def star_note(comparison: Comparison) -> str:
    """What a star in a table means: above all, which noise it has been tested against."""
    if comparison.tested_against is None:
        return ""
    covered = [test.covers_training for test in comparison.tests(comparison.metric.name).values()]
    if comparison.winner is None:
        noise = "the test items."
    elif all(covered):
        noise = "the test items and of training."
    elif any(covered):
        noise = "the test items, and of training only in rows with several seeds."
    else:
        noise = "the test items. The noise of training is not measured."
    level = f"corrected p < {comparison.resampling.alpha:g}"
    return f"* differs ({level}) from {comparison.tested_against.label}, beyond the noise of {noise}"


def _without_a_winner(comparison: Comparison) -> list[str]:
    cause = "no trained system has a score"
    if (score := comparison.common_score) is not None:
        cause = f"{comparison.metric.label} gives every system {score:g} and cannot tell them apart"
    sentences = [f"{comparison.dataset.label}: {cause}, so there is no winner."]
    for system in comparison.systems:
        if system.freshness.reason:
            sentences.append(f"{system.label}: {system.freshness.reason}")
    if score is not None:
        sentences.append("Choose another `metric`, or set the dataset's `language`.")
    elif own := comparison.tested_against:
        sentences.append(f"Your system {own.label} scores {_score(comparison, own)}.")
        sentences += _margins_over_baselines(comparison, own)
    return list(dict.fromkeys(sentences))


def _score(comparison: Comparison, system: SystemResult) -> str:
    metric, items = comparison.metric, system.results[0].count(comparison.metric.name)
    direction = " (lower is better)" if metric.lower_is_better else ""
    return f"{system.mean(metric.name):.{metric.digits}f} {metric.label}{direction} on {items:,} test items"


def _tied_with_winner(comparison: Comparison) -> list[str]:
    (_, best), *others = comparison.ranking
    return [system.label for system, score in others if abs(score - best) < _TIE]


def _how_chosen(comparison: Comparison) -> str:
    ranking = comparison.ranking
    if len(ranking) == 1:
        others = [system for system in comparison.systems[1:] if system.role == "trained" and system.results]
        if not others:
            return "is the only trained system"
        if not all(system.has(comparison.metric.name) for system in others):
            return f"is the only eligible system with a score for {comparison.metric.label}"
        if comparison.systems[0].freshness.is_current:
            return "is the only current trained system"
        return "is the only trained system that is up to date"
    _, best_score = ranking[0]
    if math.isnan(best_score):
        return "is listed first, but no validation scores could choose a winner (run 05_evaluate again)"
    data = _validation_data(comparison)
    if tied := _tied_with_winner(comparison):
        rivals = tied[0] if len(tied) == 1 else f"{len(tied)} others"
        return f"ties with {rivals} on {data}, so there is no winner. It is listed first only by name"
    return f"wins among {len(ranking)} trained systems, chosen on {data}"


def _validation_data(comparison: Comparison) -> str:
    dataset = comparison.dataset
    names = [items.name for items in comparison.board.validation_sets(dataset)]
    if names == [dataset.name]:
        return "its validation split"
    if dataset.validation_sets:
        return f"the validation items of {' and '.join(names)}"
    return "the training tasks' validation splits"


def _margins_over_baselines(comparison: Comparison, winner: SystemResult) -> list[str]:
    """A sentence for each of the user's own systems, and one for the strongest of the other baselines."""
    metric = comparison.metric
    tested = [system for system in comparison.systems if system.label in comparison.tests(metric.name)]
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
