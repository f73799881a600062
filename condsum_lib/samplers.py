"""Mixers decide the rates. The sampler draws batches by them, and gathers what mixers need to know."""

import zlib
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from condsum_lib import mixing
from condsum_lib.config import MtftParameters
from condsum_lib.errors import CondsumError, suggest

__all__ = ["TaskSampler", "mixer_for"]

Rates = dict[str, float]


@dataclass(frozen=True)
class Feedback:
    """What is known of each task at the end of an epoch."""

    rates: Rates
    exploration: dict[str, float]  # the share of its examples seen
    training_losses: dict[str, float]  # its mean batch loss in the last epoch that drew it; else absent
    validation_losses: dict[str, float]


class Mixer:
    """Uniform mixing. Other rules change how the rates start, how they move, or both."""

    def first_rates(self, sizes: Mapping[str, int]) -> Rates:
        return mixing.fixed_rates(dict.fromkeys(sizes, 1))

    def next_rates(self, feedback: Feedback) -> Rates:
        return feedback.rates


@dataclass
class Fixed(Mixer):
    weights: Mapping[str, float]

    def first_rates(self, sizes: Mapping[str, int]) -> Rates:
        if unknown := self.weights.keys() - sizes.keys():
            raise CondsumError(f"weights names no task {min(unknown)!r}. {suggest(min(unknown), sizes)}")
        if missing := sizes.keys() - self.weights.keys():
            raise CondsumError(f"weights lacks {', '.join(sorted(missing))}. Give 0 to leave a task out.")
        return mixing.fixed_rates({task: self.weights[task] for task in sizes})


@dataclass
class Temperature(Mixer):
    temperature: float
    cap: int

    def first_rates(self, sizes: Mapping[str, int]) -> Rates:
        return mixing.temperature_rates(sizes, self.temperature, self.cap)


@dataclass
class Adaptive(Temperature):
    gamma: float

    def next_rates(self, feedback: Feedback) -> Rates:
        return mixing.adaptive_rates(feedback.validation_losses, self.gamma)


@dataclass
class SelfAdaptive(Temperature):
    gamma: float

    def next_rates(self, feedback: Feedback) -> Rates:
        return mixing.self_adaptive_rates(feedback.training_losses, feedback.exploration, self.gamma)


def mixer_for(params: MtftParameters) -> Mixer:
    """The mixer that `params.mixing` names."""
    return {
        "uniform": Mixer(),
        "fixed": Fixed(params.weights or {}),
        "proportional": Temperature(1, params.cap),
        "temperature": Temperature(params.temperature, params.cap),
        "adaptive": Adaptive(params.temperature, params.cap, params.gamma),
        "self-adaptive": SelfAdaptive(params.temperature, params.cap, params.gamma),
    }[params.mixing]


@dataclass
class _SamplerState:
    rates: Rates
    seen: dict[str, int]
    training_losses: dict[str, float] = field(default_factory=dict)
    epoch_losses: dict[str, list[float]] = field(default_factory=dict)


class TaskSampler:
    """Draws one task per batch, then that task's next rows. Each task cycles and reshuffles on its own.

    Every choice is a function of the seed and a counter. So the state is a little JSON, and a resumed run
    draws exactly what an unbroken one does.
    """

    def __init__(
        self,
        sizes: Mapping[str, int],
        mixer: Mixer | None = None,
        *,
        batch_size: int,
        seed: int,
        warmup_epochs: int = 0,
    ) -> None:
        if empty := [task for task, size in sizes.items() if size < 1]:
            raise CondsumError(f"Task {empty[0]!r} has no training examples. Fill it or leave it out.")
        self.sizes = dict(sorted(sizes.items()))
        self.mixer = mixer or Mixer()
        self.batch_size, self.seed, self.warmup_epochs = batch_size, seed, warmup_epochs
        self._state = _SamplerState(self.mixer.first_rates(self.sizes), dict.fromkeys(self.sizes, 0))
        self._orders: dict[str, tuple[int, np.ndarray]] = {}  # per task: a pass, and its order of rows

    @property
    def rates(self) -> Rates:
        return dict(self._state.rates)

    def draw(self, step: int) -> tuple[str, list[int]]:
        chances = [self._state.rates[task] for task in self.sizes]
        task = str(np.random.default_rng([self.seed, step]).choice(list(self.sizes), p=chances))
        first = self._state.seen[task]
        self._state.seen[task] += self.batch_size
        return task, [self._row(task, nth) for nth in range(first, first + self.batch_size)]

    def observe(self, task: str, loss: float) -> None:
        self._state.epoch_losses.setdefault(task, []).append(loss)

    def end_epoch(self, epoch: int, validation_losses: Mapping[str, float]) -> Feedback:
        """Once warm-up is over, let the mixer move the rates. Epochs count from 1."""
        state = self._state
        state.training_losses |= {task: fmean(losses) for task, losses in state.epoch_losses.items()}
        state.epoch_losses = {}
        exploration = {task: min(1.0, state.seen[task] / size) for task, size in self.sizes.items()}
        feedback = Feedback(self.rates, exploration, dict(state.training_losses), dict(validation_losses))
        if epoch >= self.warmup_epochs:
            state.rates = self.mixer.next_rates(feedback)
        return feedback

    def state_dict(self) -> dict[str, Any]:
        return asdict(self._state)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._state = _SamplerState(**deepcopy(state))

    def _row(self, task: str, nth: int) -> int:
        cycle, place = divmod(nth, self.sizes[task])
        if task not in self._orders or self._orders[task][0] != cycle:
            rng = np.random.default_rng([self.seed, cycle, zlib.crc32(task.encode())])
            self._orders[task] = cycle, rng.permutation(self.sizes[task])
        return int(self._orders[task][1][place])
