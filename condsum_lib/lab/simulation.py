"""What-if runs: the real mixers, driven by a made-up learning curve per task. No model is trained.

A task's loss here depends only on how many of its own examples were seen. Real tasks also help and harm
each other, so a simulation shows how a rule behaves, and not which rule would win.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from condsum_lib.errors import CondsumError
from condsum_lib.mixing.mixers import Mixer
from condsum_lib.mixing.trace import Trace, by_step
from condsum_lib.samplers import Mixture

# MTFT, section 4.1. The paper repeats CNN/DailyMail's size for Cosmos QA, so that one is the dataset's own.
PAPER_SIZES = {
    "cnn_dailymail": 287_100, "arxiv": 203_000, "pubmed": 119_900, "squad": 87_600, "bioasq_single": 27_100,
    "cosmos_qa": 25_262, "mc_taco": 13_000, "cochrane": 5_000, "ibm_evidence": 4_300, "bioasq_multi": 3_200,
    "ebm_justifications": 2_800, "movie_rationales": 1_600, "ebm_answers": 1_200, "medlineplus": 969,
    "copa": 400, "qa4mre_2013": 284, "cqad_s": 272, "pubsum": 240, "qa4mre_2012": 160, "qa4mre_2011": 120,
    "qa4mre_2012_alzheimers": 40, "qa4mre_2013_alzheimers": 40,
}  # fmt: skip


@dataclass(frozen=True)
class Curve:
    """A task whose loss falls from `start` towards `floor`, and is halfway after `half_life` examples."""

    size: int
    start: float
    floor: float
    half_life: float
    overfitting: float = 0.0  # how fast validation and training loss part, after the first pass
    noise: float = 0.01  # the standard deviation of a measured loss, as a share of it
    source_gain: float = 0.5

    def losses(self, seen: int) -> tuple[float, float]:
        """The training and the validation loss, after this many examples."""
        loss = self.floor + (self.start - self.floor) / (1 + seen / self.half_life)
        gap = 1 + self.overfitting * math.log(max(1, seen / self.size))
        return loss / gap**2, loss * gap


PRESETS = {
    "easy": Curve(20_000, start=2.0, floor=0.2, half_life=400),
    "hard": Curve(100_000, start=4.0, floor=1.8, half_life=15_000),
    "tiny, overfitting": Curve(200, start=3.0, floor=1.6, half_life=300, overfitting=0.12),
    "noisy": Curve(10_000, start=5.0, floor=4.2, half_life=1_500, noise=0.03, source_gain=0.0),
}


def preset_curves(sizes: Mapping[str, int]) -> dict[str, Curve]:
    """A preset per task: the median task is noisy, small ones overfit, and the rest are easy or hard."""
    curves, ordered = {}, sorted(sizes, key=sizes.__getitem__)
    for rank, task in enumerate(ordered):
        if rank == len(ordered) // 2:
            preset = "noisy"
        elif sizes[task] < 500:
            preset = "tiny, overfitting"
        else:
            preset = "hard" if rank % 2 else "easy"
        curves[task] = replace(PRESETS[preset], size=sizes[task])
    return curves


def fitted_curves(trace: Trace) -> dict[str, Curve]:
    """Least-squares fits to a run's validation losses. Past the examples that it saw, they are guesses."""
    if len(trace.updates) < 2:
        raise CondsumError(f"{trace.name} has not finished an epoch, so there is nothing to fit yet.")
    gains = pd.DataFrame([update.get("source_gains", {}) for update in trace.updates[1:]]).mean()
    return {
        task: replace(_fit_curve(trace, task, size), source_gain=gains.get(task, Curve.source_gain))
        for task, size in trace.updates[0]["sizes"].items()
    }


def _fit_curve(trace: Trace, task: str, size: int) -> Curve:
    seen_by_step = {update["step"]: update["seen"][task] for update in trace.updates[1:]}
    measured = trace.validation[task].reindex(seen_by_step).dropna()
    seen, losses = [seen_by_step[step] for step in measured.index], measured.to_numpy()

    def residuals(values: np.ndarray) -> np.ndarray:
        curve = _curve(size, *values)
        return np.array([curve.losses(examples)[1] for examples in seen]) - losses

    guess = [losses.min(), np.ptp(losses), math.log(1 + np.median(seen)), 0]
    best = least_squares(residuals, guess, bounds=(0, [np.inf, np.inf, 25, 1]))
    return replace(_curve(size, *best.x), noise=float(best.fun.std() / max(losses.mean(), 1e-9)))


def _curve(size: int, floor: float, drop: float, log_half_life: float, overfitting: float) -> Curve:
    return Curve(size, floor + drop, floor, math.exp(log_half_life), overfitting)


def simulate(
    mixer: Mixer,
    curves: Mapping[str, Curve],
    *,
    steps: int = 13_000,
    warmup_steps: int = 3_000,
    interval: int = 1_000,
    batch_size: int = 8,
    seed: int = 0,
) -> Trace:
    """Draw batches by the mixer's rates, and update them every `interval` steps. Defaults are the paper's."""
    if "alignments" in mixer.needs:
        raise CondsumError(f"{type(mixer).__name__} reads gradients, which only real training has.")
    sizes = {task: curve.size for task, curve in curves.items()}
    mixture = Mixture(sizes, mixer, warmup_epochs=math.ceil(warmup_steps / interval))
    rng = np.random.default_rng(seed)
    updates: list[dict[str, Any]] = [{"step": 0, "rates": mixture.rates, "sizes": mixture.sizes}]
    gains = {task: curve.source_gain for task, curve in curves.items()}
    validation: dict[int, dict[str, float]] = {}
    for start in range(0, steps, interval):
        end = min(start + interval, steps)
        drawn = rng.multinomial(end - start, list(mixture.rates.values())).tolist()
        validation[end] = {}
        for task, batches, error in zip(mixture.sizes, drawn, rng.normal(size=len(drawn)), strict=True):
            seen = mixture.take(task, batches * batch_size).stop
            training_loss, validation_loss = curves[task].losses(seen)
            noise = math.exp(error * curves[task].noise)
            validation[end][task] = validation_loss * noise
            if batches:
                mixture.observe(task, training_loss * noise)
        updates.append({"step": end, **mixture.end_epoch(validation[end], source_gains=gains)})
    training = by_step({update["step"]: update["training_losses"] for update in updates[1:]})
    batches_by_task = pd.Series(updates[-1]["seen"]) // batch_size
    return Trace("simulation", steps, updates, batches_by_task, batch_size, training, by_step(validation))
