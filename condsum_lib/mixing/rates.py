"""Mixing rates: the probability that a batch comes from each task (MTFT, section 4.3)."""

import math
from collections.abc import Mapping
from statistics import fmean

from condsum_lib.errors import CondsumError

_UNIFORM_SHARE = 0.1  # of the batches, which the progress and aligned rules spread evenly
_FULL_SOURCE_GAIN = 0.1  # a task with this source gain counts in full


def proportional_rates(sizes: Mapping[str, int], cap: float = 2**14) -> dict[str, float]:
    """Each task's share of the examples, counting at most `cap` for any task (equation 1).

    >>> proportional_rates({"news": 900, "qa": 100}, cap=300)
    {'news': 0.75, 'qa': 0.25}
    """
    return temperature_rates(sizes, 1, cap)


def temperature_rates(sizes: Mapping[str, int], temperature: float, cap: float = 2**14) -> dict[str, float]:
    """The T-th root of the proportional rates, normalised (equation 2).

    >>> temperature_rates({"news": 900, "qa": 100}, temperature=2)
    {'news': 0.75, 'qa': 0.25}
    """
    if not temperature > 0:
        raise CondsumError(f"temperature must be above 0 (1 is proportional), got {temperature}.")
    if not cap > 0:
        raise CondsumError(f"cap must be above 0, got {cap}.")
    _require_non_negative("size", sizes)
    if empty := [task for task, size in sizes.items() if size == 0]:
        raise CondsumError(f"Task {empty[0]!r} has no examples. Fill it or leave it out.")
    return _normalised({task: min(size, cap) for task, size in sizes.items()}, 1 / temperature)


def unimax_rates(sizes: Mapping[str, int], budget: float, max_passes: float) -> dict[str, float]:
    """As uniform as can be, with at most `max_passes` over any task in `budget` examples (Chung et al. 2023).

    If the budget is more than all tasks can give, the rates are proportional, which exceeds the limit least.

    >>> unimax_rates({"news": 900, "qa": 100}, budget=800, max_passes=2)
    {'news': 0.75, 'qa': 0.25}
    """
    if not (budget > 0 and max_passes > 0):
        raise CondsumError(f"The budget and max_passes must be above 0, got {budget} and {max_passes}.")
    _require_non_negative("size", sizes)
    examples: dict[str, float] = {}
    for task in sorted(sizes, key=sizes.__getitem__):  # what a small task cannot take goes to the larger ones
        even_share = (budget - sum(examples.values())) / (len(sizes) - len(examples))
        examples[task] = min(even_share, max_passes * sizes[task])
    return _normalised({task: examples[task] for task in sizes})


def fixed_rates(weights: Mapping[str, float]) -> dict[str, float]:
    """The given weights, normalised.

    >>> fixed_rates({"news": 3, "qa": 1})
    {'news': 0.75, 'qa': 0.25}
    """
    _require_non_negative("weight", weights)
    if not any(weights.values()):
        raise CondsumError("At least one task needs a weight above 0.")
    return _normalised(weights)


def adaptive_rates(losses: Mapping[str, float], gamma: float) -> dict[str, float]:
    """Each task's validation loss to the power γ, normalised (equation 3).

    >>> adaptive_rates({"easy": 1.0, "hard": 2.0}, gamma=2)
    {'easy': 0.2, 'hard': 0.8}
    """
    if not 0 <= gamma < math.inf:
        raise CondsumError(f"gamma must be 0 (uniform) or more, got {gamma}.")
    _require_non_negative("loss", losses)
    return _normalised(losses, gamma)


def self_adaptive_rates(
    losses: Mapping[str, float], exploration: Mapping[str, float], gamma: float
) -> dict[str, float]:
    """Adaptive rates on a blend of each task's training loss and the mean loss (equation 4).

    The equation has no γ, though the paper's Table 2 varies it. Like the authors' code, we raise the blend
    to the power γ.

    >>> self_adaptive_rates({"easy": 1.0, "hard": 5.0}, {"easy": 1.0, "hard": 0.5}, gamma=1)
    {'easy': 0.2, 'hard': 0.8}
    """
    return adaptive_rates(blended_losses(losses, exploration), gamma)


def blended_losses(losses: Mapping[str, float], exploration: Mapping[str, float]) -> dict[str, float]:
    """e × loss + (1 − e) × mean loss, where e is the share of a task's examples seen, at most 1.

    A task that has no loss yet gets the mean loss.
    """
    _require_non_negative("loss", losses)
    _require_non_negative("exploration ratio", exploration)
    if unknown := losses.keys() - exploration.keys():
        raise CondsumError(f"Task {min(unknown)!r} has a loss but no exploration ratio.")
    mean = fmean(losses.values())
    ratios = {task: min(ratio, 1) for task, ratio in exploration.items()}
    return {task: e * losses.get(task, mean) + (1 - e) * mean for task, e in ratios.items()}


def progress_rates(drops: Mapping[str, float], source_gains: Mapping[str, float]) -> dict[str, float]:
    """Rates that follow each task's recent drop in validation loss, gated by its source gain.

    Drops are noisy, so half of the weight is uniform. A model also improves on wrong targets, by learning
    their style. So a task counts in full only if reading the right source lowers its loss by a tenth.

    >>> rates = progress_rates({"new": 0.3, "done": 0.0, "wrong": 0.3}, {"new": 0.4, "done": 0.9, "wrong": 0})
    >>> [round(rate, 2) for rate in rates.values()]
    [0.68, 0.29, 0.03]
    """
    shares = _normalised({task: max(drop, 0) for task, drop in drops.items()})
    gates = {task: min(max(gain / _FULL_SOURCE_GAIN, 0), 1) for task, gain in source_gains.items()}
    return _smoothed_rates({task: gates[task] * (share + 1 / len(drops)) for task, share in shares.items()})


def aligned_rates(alignments: Mapping[str, float]) -> dict[str, float]:
    """Rates in proportion to how well each task's gradient agrees with a target task's.

    >>> [round(rate, 2) for rate in aligned_rates({"near": 0.3, "far": 0.1, "opposed": -0.2}).values()]
    [0.71, 0.26, 0.03]
    """
    return _smoothed_rates({task: max(cosine, 0) for task, cosine in alignments.items()})


def _smoothed_rates(weights: Mapping[str, float]) -> dict[str, float]:
    """Normalise, and mix in the uniform rates, so that a task with no weight can still prove useful."""
    rates = _normalised(weights)
    return {task: (1 - _UNIFORM_SHARE) * rate + _UNIFORM_SHARE / len(rates) for task, rate in rates.items()}


def _normalised(values: Mapping[str, float], power: float = 1) -> dict[str, float]:
    # Dividing by the largest first keeps a high power from overflowing. All zeros mean no preference.
    largest = max(values.values())
    weights = {task: (value / largest) ** power if largest else 1.0 for task, value in values.items()}
    total = math.fsum(weights.values())
    return {task: weight / total for task, weight in weights.items()}


def _require_non_negative(what: str, values: Mapping[str, float]) -> None:
    if not values:
        raise CondsumError("Mixing needs at least one task.")
    for task, value in values.items():
        if not 0 <= value < math.inf:
            raise CondsumError(f"The {what} of task {task!r} must be finite and not negative, got {value}.")
