"""Mixers: the rules that set the rates at the start, and move them after each epoch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from difflib import get_close_matches
from statistics import fmean
from typing import ClassVar

from condsum_lib.config import MtftParameters
from condsum_lib.config.base import AUTO
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.mixing import rates as formulas
from condsum_lib.support.plugins import Plugin, is_built_in

ByTask = Mapping[str, float]
_HOOKS = ("first_rates", "next_rates")


@dataclass(frozen=True)
class Feedback:
    """What is known of each task at the end of an epoch."""

    rates: ByTask  # during the epoch
    exploration: ByTask  # the share of the task's examples seen, at most 1
    training_losses: ByTask  # the mean of the last epoch that drew the task; absent until one does
    validation_losses: ByTask
    # These two cost extra passes, so they are empty unless the mixer `needs` them.
    source_gains: ByTask = field(default_factory=dict)  # 1 − loss ÷ loss given a wrong source
    alignments: ByTask = field(default_factory=dict)  # gradient cosine with the target task
    earlier: Sequence["Feedback"] = ()  # of every epoch before, oldest first


class Mixer:
    """Uniform mixing, and the base of every other rule.

    Both methods return a weight per task, which need not sum to 1. A rule may keep any state in `self`:
    on resume, a fresh copy of it is given the same feedback again.
    """

    needs: ClassVar[Sequence[str]] = ()

    def first_rates(self, sizes: Mapping[str, int]) -> ByTask:
        return dict.fromkeys(sizes, 1)

    def next_rates(self, feedback: Feedback) -> ByTask:
        return feedback.rates

    def terms(self, feedback: Feedback) -> Mapping[str, ByTask]:
        """The quantities behind an update, by name. They are logged, and notebook 02 shows them."""
        return {}


@dataclass
class Fixed(Mixer):
    weights: ByTask

    def first_rates(self, sizes: Mapping[str, int]) -> ByTask:
        if unknown := self.weights.keys() - sizes.keys():
            raise CondsumError(f"weights names no task {min(unknown)!r}. {suggest(min(unknown), sizes)}")
        if missing := sizes.keys() - self.weights.keys():
            raise CondsumError(f"weights lacks {', '.join(sorted(missing))}. Give 0 to leave a task out.")
        return self.weights


@dataclass
class Proportional(Mixer):
    cap: int

    def first_rates(self, sizes: Mapping[str, int]) -> ByTask:
        return formulas.proportional_rates(sizes, self.cap)


@dataclass
class Temperature(Mixer):
    temperature: float
    cap: int

    def first_rates(self, sizes: Mapping[str, int]) -> ByTask:
        return formulas.temperature_rates(sizes, self.temperature, self.cap)


@dataclass
class UniMax(Mixer):
    """Its budget is the examples of the whole training, warm-up included."""

    max_passes: float
    batch_size: int
    steps_per_epoch: int | None  # None is one pass over the data
    warmup_epochs: int
    epochs: int

    def first_rates(self, sizes: Mapping[str, int]) -> ByTask:
        if AUTO in vars(self).values():
            raise CondsumError("UniMax needs the training's length. Set `params = resolved(params)` first.")
        epoch_steps = self.steps_per_epoch or math.ceil(sum(sizes.values()) / self.batch_size)
        budget = (self.warmup_epochs + self.epochs) * epoch_steps * self.batch_size
        return formulas.unimax_rates(sizes, budget, self.max_passes)


@dataclass
class Adaptive(Temperature):
    gamma: float

    def next_rates(self, feedback: Feedback) -> ByTask:
        return formulas.adaptive_rates(feedback.validation_losses, self.gamma)

    def terms(self, feedback: Feedback) -> Mapping[str, ByTask]:
        return {"validation loss": feedback.validation_losses}


@dataclass
class SelfAdaptive(Temperature):
    gamma: float

    def next_rates(self, feedback: Feedback) -> ByTask:
        return formulas.self_adaptive_rates(feedback.training_losses, feedback.exploration, self.gamma)

    def terms(self, feedback: Feedback) -> Mapping[str, ByTask]:
        losses, exploration = feedback.training_losses, feedback.exploration
        return {
            "training loss": losses,
            "exploration": exploration,
            "mean loss": dict.fromkeys(exploration, fmean(losses.values())),
            "blend": formulas.blended_losses(losses, exploration),
        }


class Progress(Mixer):
    """Favours the tasks whose validation loss is falling, unless their targets ignore their sources."""

    needs = ("source_gains",)

    def next_rates(self, feedback: Feedback) -> ByTask:
        terms = self.terms(feedback)
        return formulas.progress_rates(terms["fall in loss"], terms["source gain"])

    def terms(self, feedback: Feedback) -> Mapping[str, ByTask]:
        losses = feedback.validation_losses
        before = _moving_average([epoch.validation_losses for epoch in feedback.earlier] or [losses])
        return {
            "fall in loss": {task: before[task] - loss for task, loss in losses.items()},
            "source gain": _moving_average([epoch.source_gains for epoch in (*feedback.earlier, feedback)]),
        }


class Aligned(Mixer):
    """Favours the tasks whose gradients point the way that a target task's do."""

    needs = ("alignments",)

    def next_rates(self, feedback: Feedback) -> ByTask:
        return formulas.aligned_rates(self.terms(feedback)["alignment"])

    def terms(self, feedback: Feedback) -> Mapping[str, ByTask]:
        epochs = [epoch.alignments for epoch in (*feedback.earlier, feedback)]
        return {"alignment": {task: fmean(epoch[task] for epoch in epochs) for task in feedback.rates}}


def _moving_average(epochs: Sequence[ByTask]) -> ByTask:
    """An exponential moving average per task: each epoch counts half as much as the next."""
    newest_first = list(reversed(epochs[-8:]))  # older ones would weigh under 1% together
    weights = [0.5**age for age in range(len(newest_first))]
    return {task: fmean([epoch[task] for epoch in newest_first], weights) for task in epochs[-1]}


MIXERS: dict[str, type[Mixer]] = {
    "uniform": Mixer,
    "fixed": Fixed,
    "proportional": Proportional,
    "temperature": Temperature,
    "unimax": UniMax,
    "adaptive": Adaptive,
    "self-adaptive": SelfAdaptive,
    "progress": Progress,
    "aligned": Aligned,
}


def _checked_rule(mixer: Mixer) -> Mixer:
    """A rule whose method is never called would train as another rule, under its own name."""
    rule = type(mixer)
    own = {name for cls in rule.__mro__ if not is_built_in(cls) for name in vars(cls)} - set(dir(Mixer))
    inherited = [name for name in _HOOKS if getattr(rule, name).__module__ == __name__]
    for name in inherited:
        for misspelt in get_close_matches(name, own, cutoff=0.8):
            raise CondsumError(f"{rule.__name__} has {misspelt}, which is never called. Name it {name}.")
    if all(getattr(rule, name) is getattr(Mixer, name) for name in _HOOKS):
        raise CondsumError(
            f"{rule.__name__} has neither first_rates nor next_rates, so it would mix uniformly. Give it one."
        )
    return mixer


def mixer_for(params: MtftParameters) -> Mixer:
    """The mixer that `params.mixing` names: a built-in rule, or the user's own."""
    if isinstance(params.mixing, Plugin):
        return _checked_rule(params.mixing.build(Mixer))
    rule = MIXERS[params.mixing]
    settings: list[str] = [setting.name for setting in fields(rule)] if is_dataclass(rule) else []
    return rule(**{name: getattr(params, name) for name in settings})
