"""A mixture holds the mixing rates and feeds its mixer. A sampler draws batches by those rates."""

import zlib
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from condsum_lib.config.training import MtftParameters, TrainingParameters
from condsum_lib.data.tasks import Task
from condsum_lib.errors import CondsumError
from condsum_lib.mixing.mixers import ByTask, Feedback, Mixer, mixer_for
from condsum_lib.mixing.rates import fixed_rates
from condsum_lib.support.plugins import blaming, is_built_in


@dataclass
class _State:
    """Checkpoints store these fields, under these names."""

    seen: dict[str, int]
    training_losses: dict[str, float] = field(default_factory=dict)
    epoch_losses: dict[str, list[float]] = field(default_factory=dict)
    epochs: list[dict[str, ByTask]] = field(default_factory=list)  # each epoch's `Feedback`, as a dict


class Mixture:
    """Rates that a mixer moves after each epoch, once warm-up is over. Training and simulation share it."""

    def __init__(self, sizes: Mapping[str, int], mixer: Mixer | None = None, warmup_epochs: int = 0) -> None:
        if empty := [task for task, size in sizes.items() if size < 1]:
            raise CondsumError(f"Task {empty[0]!r} has no training examples. Fill it or leave it out.")
        self.sizes = dict(sorted(sizes.items()))
        self.mixer, self.warmup_epochs = mixer or Mixer(), warmup_epochs
        self.restart()

    def restart(self) -> None:
        self._state = _State(dict.fromkeys(self.sizes, 0))
        self._feedback: list[Feedback] = []
        self._working_mixer = deepcopy(self.mixer)  # a rule may keep state, and must start afresh
        with self._blaming():
            self.rates = self._checked_rates(self._working_mixer.first_rates(dict(self.sizes)))

    def take(self, task: str, examples: int) -> range:
        """Count a task's next examples as seen, and return their numbers."""
        self._state.seen[task] += examples
        return range(self._state.seen[task] - examples, self._state.seen[task])

    def observe(self, task: str, loss: float) -> None:
        self._state.epoch_losses.setdefault(task, []).append(loss)

    def end_epoch(self, validation_losses: ByTask, **probes: ByTask) -> dict[str, Any]:
        """Let the mixer move the rates, and return the update as the history records it."""
        state = self._state
        state.training_losses |= {task: fmean(losses) for task, losses in state.epoch_losses.items()}
        state.epoch_losses = {}
        measured = {
            "exploration": {task: min(1.0, state.seen[task] / size) for task, size in self.sizes.items()},
            "training_losses": dict(state.training_losses),
            **probes,
        }
        state.epochs.append({"rates": self.rates, "validation_losses": dict(validation_losses), **measured})
        terms = self._update_rates(state.epochs[-1])
        return {"rates": self.rates, "seen": dict(state.seen), **measured, "terms": terms}

    def state_dict(self) -> dict[str, Any]:
        return asdict(self._state)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.restart()
        self._state = _State(**deepcopy(state))
        for epoch in self._state.epochs:  # replaying the feedback restores the mixer's own state
            self._update_rates(epoch)

    def _update_rates(self, epoch: Mapping[str, Any]) -> dict[str, dict[str, float]]:
        """Give the mixer one epoch's feedback, and return the terms behind its new rates."""
        copies = {name: dict(values) for name, values in epoch.items()}  # a user's rule may write to them
        feedback = Feedback(**copies, earlier=tuple(self._feedback))
        self._feedback.append(feedback)
        if len(self._feedback) < self.warmup_epochs:
            return {}
        with self._blaming():
            self.rates = self._checked_rates(self._working_mixer.next_rates(feedback))
            terms = self._working_mixer.terms(feedback)
            return {name: {task: float(term[task]) for task in term} for name, term in terms.items()}

    def _blaming(self) -> AbstractContextManager[None]:
        rule = type(self.mixer)
        return nullcontext() if is_built_in(rule) else blaming(f"The rule {rule.__name__} failed")

    def _checked_rates(self, weights: ByTask) -> dict[str, float]:
        if not isinstance(weights, Mapping) or weights.keys() != self.sizes.keys():
            raise CondsumError(f"It must return a weight for each of {list(self.sizes)}, not {weights}.")
        return fixed_rates({task: float(weights[task]) for task in self.sizes})


class TaskSampler(Mixture):
    """Draws one task per batch, then that task's next rows. Each task cycles and reshuffles on its own.

    Every choice is a function of the seed and a counter. So no random state is stored, and a resumed run
    draws exactly what an uninterrupted one does.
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
        super().__init__(sizes, mixer, warmup_epochs)
        self.batch_size, self.seed = batch_size, seed
        self._orders: dict[str, tuple[int, np.ndarray]] = {}  # per task: its current pass and row order

    def draw(self, step: int) -> tuple[str, list[int]]:
        rng = np.random.default_rng([self.seed, step])
        task = str(rng.choice(list(self.rates), p=list(self.rates.values())))
        return task, [self._row(task, nth) for nth in self.take(task, self.batch_size)]

    def _row(self, task: str, nth: int) -> int:
        """The row of a task's nth example, counted over all passes."""
        cycle, place = divmod(nth, self.sizes[task])
        if task not in self._orders or self._orders[task][0] != cycle:
            rng = np.random.default_rng([self.seed, cycle, zlib.crc32(task.encode())])
            self._orders[task] = cycle, rng.permutation(self.sizes[task])
        return int(self._orders[task][1][place])


def sampler_for(params: TrainingParameters, tasks: Mapping[str, Task]) -> TaskSampler:
    params.require_resolved()
    sizes = {name: task.sizes["train"] for name, task in tasks.items()}
    mixer, warmup = None, 0
    if isinstance(params, MtftParameters):
        mixer, warmup = mixer_for(params), params.warmup_epochs
    return TaskSampler(sizes, mixer, batch_size=params.batch_size, seed=params.seed, warmup_epochs=warmup)
