"""The training loop. It knows no method: the sampler says what to read, and the objective what to learn."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean
from typing import Any

import numpy as np
import torch

from condsum_lib.config.training import TrainingParameters
from condsum_lib.data import Task
from condsum_lib.errors import CondsumError
from condsum_lib.files import claimed, replacing
from condsum_lib.models.objective import Objective, Ready
from condsum_lib.progress import Progress, say
from condsum_lib.runs import Run
from condsum_lib.samplers import TaskSampler
from condsum_lib.training.checkpoints import Checkpoints
from condsum_lib.training.identity import identify
from condsum_lib.training.inputs import target_task
from condsum_lib.training.probes import gradient_cosines, source_gains
from condsum_lib.training.steps import Learner

_GPU_STEPS_PER_SYNC = 20


def fit(
    objective: Objective[Any] | Ready,
    tasks: Mapping[str, Task],
    sampler: TaskSampler,
    params: TrainingParameters,
    watch: Callable[[Run], object] | None = None,
) -> Run:
    """Train, resume or just return the run that these parameters and tasks name.

    The run's `model/` ends up with the weights that had the lowest validation loss, averaged over tasks.
    A system with nothing to train is only saved there. `watch` is called whenever the history has grown.
    """
    run, manifest = identify(
        params, tasks, sampler, objective.plugins if isinstance(objective, Objective) else {}
    )
    refusal = f"Another process is training {run.path}. Wait for it or stop it, then run this again."
    with claimed(run.path / ".lock", refusal):
        if run.finished:
            say(f"{run.path.name} is already finished.")
            return run
        with run.recording(manifest):
            if isinstance(objective, Objective):
                training = _Training(run, Learner(objective, params), tasks, sampler)
                manifest.result = training.complete(lambda: watch and watch(run))
            else:
                with replacing(run.model_dir) as draft:
                    objective.save(draft)
    return run


class _Training:
    def __init__(self, run: Run, learner: Learner, tasks: Mapping[str, Task], sampler: TaskSampler) -> None:
        self.name, self.learner, self.tasks, self.sampler = run.path.name, learner, tasks, sampler
        self.params = learner.params
        self.records = {name: task.split("train") for name, task in tasks.items()}
        self.validation = {name: self._validation_examples(task) for name, task in tasks.items()}
        self.checkpoints = Checkpoints(run, learner, sampler)
        self.at = self.checkpoints.restore()

    def complete(self, watch: Callable[[], object]) -> dict[str, float]:
        params, at = self.params, self.at
        say(f"{self.name}: {f'resuming after step {at.step:,}' if at.step else 'starting'}")
        progress = Progress(self.name, params.total_steps, at.step)
        if at.step == 0:
            self.checkpoints.log("rates", step=0, rates=self.sampler.rates, sizes=self.sampler.sizes)
        while at.step < params.total_steps and not self._out_of_patience():
            loss = self._train_a_stretch()
            ends_epoch = at.step % params.steps_per_epoch == 0
            if ends_epoch:
                self._end_epoch()
            if ends_epoch or self.checkpoints.seconds_unsaved >= params.checkpoint_seconds:
                self._require_finite(
                    "a weight", float(sum(w.data.sum() for w in self.learner.objective.parameters()))
                )
                self.checkpoints.save(at)
            progress.update(at.step, f"loss {loss:.3f}")
            watch()
        self.checkpoints.export_best(at)
        say(f"{self.name}: finished, best validation loss {at.best_loss:.3f} at step {at.best_step:,}")
        return {
            "steps": at.step,
            "best_step": at.best_step,
            "validation_loss": at.best_loss,
            "seconds": at.seconds,
        }

    def _train_a_stretch(self) -> float:
        """Take some steps without reading anything back, so that a GPU never idles. Then log them."""
        first, per_epoch = self.at.step + 1, self.params.steps_per_epoch
        length = _GPU_STEPS_PER_SYNC if self.learner.accelerator.device.type == "cuda" else 1
        steps = range(first, first + min(length, per_epoch - self.at.step % per_epoch))
        draws = [self.sampler.draw(step) for step in steps]
        measured = []
        with ThreadPoolExecutor(1) as prefetcher:
            for step, examples in zip(steps, prefetcher.map(self._examples, draws), strict=True):
                # Dropout depends on the step alone, so no random state has to be saved.
                torch.manual_seed(int(np.random.default_rng([self.params.seed, step, 1]).integers(2**32)))
                measured.append(self.learner.step(examples))
        for step, (task, _), tensors in zip(steps, draws, measured, strict=True):
            self.at.step = step
            values = {name: tensor.item() for name, tensor in tensors.items()}
            self._require_finite(f"the loss on {task}", values["loss"])
            self._require_finite(f"the gradient on {task}", values["gradient_norm"])
            self.sampler.observe(task, values["loss"])
            self.checkpoints.log("step", step=step, task=task, **values)
        return values["loss"]

    def _end_epoch(self) -> None:
        at, epoch = self.at, self.at.step // self.params.steps_per_epoch
        losses = {}
        for task, examples in self.validation.items():
            values = self.learner.validate(examples)
            self._require_finite(f"the validation loss on {task}", values["loss"])
            self.checkpoints.log("validation", step=at.step, epoch=epoch, task=task, **values)
            losses[task] = values["loss"]
        if (mean := fmean(losses.values())) < at.best_loss:
            at.best_step, at.best_loss = at.step, mean
        self.checkpoints.log("rates", step=at.step, **self.sampler.end_epoch(losses, **self._probes(epoch)))

    def _probes(self, epoch: int) -> dict[str, dict[str, float]]:
        probes = {}
        if "source_gains" in self.sampler.mixer.needs:
            probes["source_gains"] = source_gains(self.learner, self.tasks, epoch)
        if target := target_task(self.params):
            cosines = gradient_cosines(self.learner, self.tasks, target, epoch)
            self.checkpoints.log("alignment", step=self.at.step, cosines=cosines)
            probes["alignments"] = {task: cosines[target.name][task] for task in self.tasks}
        return probes

    def _out_of_patience(self) -> bool:
        epochs_since_best = (self.at.step - self.at.best_step) // self.params.steps_per_epoch
        return (
            self.params.patience is not None
            and self.at.best_step > 0
            and epochs_since_best >= self.params.patience
        )

    def _examples(self, draw: tuple[str, list[int]]) -> list[Any]:
        task, rows = draw
        return [self.learner.objective.encode(self.tasks[task], self.records[task][row]) for row in rows]

    def _validation_examples(self, task: Task) -> list[Any]:
        records = task.spread("validation", self.params.validation_examples)
        return [self.learner.objective.encode(task, record) for record in records]

    def _require_finite(self, what: str, value: float) -> None:
        if not math.isfinite(value):
            raise CondsumError(
                f"At step {self.at.step:,}, {what} is {value}. The last good checkpoint is untouched. "
                "Lower learning_rate, or set precision to fp32."
            )
