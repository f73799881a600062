"""A user's rule, tried on made-up feedback, so that a slip in it costs no epoch."""

import random
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy

import numpy as np
import torch

from condsum_lib.errors import CondsumError
from condsum_lib.samplers import Mixture
from condsum_lib.support.code_hashes import describe
from condsum_lib.support.plugins import is_built_in

# A training loss, and the validation loss as a multiple of it. A sound rule may not suit every case.
_CASES = ((2.0, 1.2), (0.3, 0.8), (8.0, 1.0))


def rehearse(mixture: Mixture) -> None:
    """Refuse a rule whose first update fails in every case."""
    if is_built_in(type(mixture.mixer)):
        return
    errors = []
    for loss, ratio in _CASES:
        try:
            with _leaving_no_trace(mixture.mixer):
                return _first_update(mixture, loss, ratio)
        except CondsumError as error:
            errors.append(error)
    raise CondsumError(f"{errors[0]}\nThis was a trial on made-up feedback, before training.") from None


def _first_update(real: Mixture, loss: float, ratio: float) -> None:
    mixture = Mixture(real.sizes, real.mixer, real.warmup_epochs)
    for epoch in range(max(1, real.warmup_epochs)):
        losses = {task: loss * (1 + place / 10) * 0.9**epoch for place, task in enumerate(mixture.sizes)}
        for task, size in mixture.sizes.items():
            mixture.take(task, 1 + size // 10)
            mixture.observe(task, losses[task])
        probes = {
            name: {task: 0.5 / place for place, task in enumerate(losses, 1)}
            for name in ("source_gains", "alignments")  # a target task gives alignments to any rule
            if name in real.mixer.needs or name == "alignments"
        }
        mixture.end_epoch({task: ratio * value for task, value in losses.items()}, **probes)


@contextmanager
def _leaving_no_trace(rule: object) -> Iterator[None]:
    """A mixture copies the rule itself. This restores what copies share: random streams and collections."""
    with ExitStack() as restore, torch.random.fork_rng(devices=[]):
        for value in [random, np.random, *describe(rule).visited.values()]:
            if value is random or type(value) is random.Random:
                restore.callback(value.setstate, value.getstate())
            elif value is np.random or isinstance(value, np.random.RandomState):
                restore.callback(value.set_state, value.get_state())
            elif isinstance(value, np.random.Generator):
                restore.callback(setattr, value.bit_generator, "state", value.bit_generator.state)
            elif isinstance(value, list | deque | dict | set):
                restore.callback(value.update if isinstance(value, dict | set) else value.extend, copy(value))
                restore.callback(value.clear)  # callbacks run in reverse
        yield
