"""The training loop. It knows no method: the sampler says what to read, and the objective what to learn."""

import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from statistics import fmean
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, gather_object

from condsum_lib.config.training import TrainingParameters
from condsum_lib.data import Task
from condsum_lib.data.tasks import target_task
from condsum_lib.errors import CondsumError
from condsum_lib.runs import Run
from condsum_lib.runs.folder import device_name
from condsum_lib.samplers import TaskSampler
from condsum_lib.support.progress import ProgressLog, say
from condsum_lib.training.checkpoints import Checkpoints
from condsum_lib.training.probes import gradient_cosines, source_gains
from condsum_lib.training.steps import Learner
from condsum_lib.training.tuning import CheckpointScorer

_GPU_STEPS_PER_SYNC = 20

_Log = Callable[..., None]  # takes an event's name, and its fields as keywords


class Training:
    """Each worker of a run has one of these. All compute alike, and only the first saves and logs."""

    def __init__(
        self,
        run: Run,
        learner: Learner,
        tasks: Mapping[str, Task],
        sampler: TaskSampler,
        scorer: CheckpointScorer | None = None,
    ) -> None:
        self.name, self.learner, self.tasks, self.sampler = run.path.name, learner, tasks, sampler
        self.params, self.scorer = learner.params, scorer
        self.is_main_process = learner.accelerator.is_main_process
        self.records = {name: task.split("train") for name, task in tasks.items()}
        self.validation = {name: self._validation_examples(task) for name, task in tasks.items()}
        self.checkpoints = Checkpoints(run, learner, sampler)
        self.position = self.checkpoints.restore()
        self._logs: list[_Log] = [self.checkpoints.log] if self.is_main_process else []

    def complete(self, watch: Callable[[], object]) -> None:
        position = self.position
        with ExitStack() as opened:
            if self.is_main_process and self.params.log_with:
                self._logs.append(opened.enter_context(_tracking(self.checkpoints.run, self.params)))
            start = f"resuming after step {position.step:,}" if position.step else "starting"
            self._say(f"{start}, on {device_name()}")
            self._train(watch)
        best = f"loss {position.best_loss:.3f}"
        if self.scorer:
            best = f"{self.scorer.metric.name} {position.best_score:.1f}, with {best},"
        self._say(f"finished, best validation {best} at step {position.best_step:,}")

    def _train(self, watch: Callable[[], object]) -> None:
        params, position = self.params, self.position
        progress = ProgressLog(self.name, params.total_steps, position.step)
        if position.step == 0:
            self._log("rates", step=0, rates=self.sampler.rates, sizes=self.sampler.sizes)
        while position.step < params.total_steps and not self._out_of_patience():
            loss = self._train_until_sync()
            ends_epoch = position.step % params.epoch_steps == 0
            if ends_epoch:
                self._end_epoch()
            if broadcast_object_list([ends_epoch or self.checkpoints.is_due])[0]:
                self._save()
            if self.is_main_process:
                progress.update(position.step, f"loss {loss:.3f}")
                watch()

    def _save(self) -> None:
        state = self.learner.state_dict()  # every worker takes part, since each may hold a shard
        own = self.learner.room, self.learner.micro_batch_size
        self.position.micro_batch_sizes = dict(gather_object([own]))
        if self.is_main_process:
            self._require_finite("a weight", float(sum(w.sum() for w in state["objective"].values())))
            self.checkpoints.save(self.position, state)

    def _train_until_sync(self) -> float:
        """Take some steps without reading anything back, so that a GPU never idles. Then log them."""
        first, per_epoch = self.position.step + 1, self.params.epoch_steps
        length = _GPU_STEPS_PER_SYNC if self.learner.accelerator.device.type == "cuda" else 1
        steps = range(first, first + min(length, per_epoch - self.position.step % per_epoch))
        # The first worker's draws count, in case a user's rule draws unseeded random numbers.
        draws = broadcast_object_list([self.sampler.draw(step) for step in steps])
        stream = 1 + self.learner.accelerator.process_index
        measured = []
        with ThreadPoolExecutor(1) as prefetcher:
            for step, examples in zip(steps, prefetcher.map(self._examples, draws), strict=True):
                # Dropout depends on the step and the worker alone, so no random state has to be saved.
                rng = np.random.default_rng([self.params.seed, step, stream])
                torch.manual_seed(int(rng.integers(2**32)))
                measured.append(self.learner.step(examples))
        for step, (task, _), tensors in zip(steps, draws, measured, strict=True):
            self.position.step = step
            values = {name: tensor.item() for name, tensor in tensors.items()}
            self._require_finite(f"the loss on {task}", values["loss"])
            self._require_finite(f"the gradient on {task}", values["gradient_norm"])
            self.sampler.observe(task, values["loss"])
            self._log("step", step=step, task=task, **values)
        return values["loss"]

    def _end_epoch(self) -> None:
        position, epoch = self.position, self.position.step // self.params.epoch_steps
        losses, scores = {}, self.scorer.scores() if self.scorer else {}
        for task, examples in self.validation.items():
            values = self.learner.validate(examples) | ({"score": scores[task]} if scores else {})
            self._require_finite(f"the validation loss on {task}", values["loss"])
            self._log("validation", step=position.step, epoch=epoch, task=task, **values)
            losses[task] = values["loss"]
        loss, score = fmean(losses.values()), fmean(scores.values()) if scores else None
        if not position.best_step or self._rank(loss, score) < self._rank(
            position.best_loss, position.best_score
        ):
            position.best_step, position.best_loss, position.best_score = position.step, loss, score
        self._log("rates", step=position.step, **self.sampler.end_epoch(losses, **self._probes(epoch)))

    def _rank(self, loss: float, score: float | None) -> tuple[float, float]:
        """Lower is better. The loss decides between equal scores, such as an untrained model's zeros."""
        sign = 1 if self.scorer and self.scorer.metric.lower_is_better else -1
        return sign * (score or 0), loss

    def _probes(self, epoch: int) -> dict[str, dict[str, float]]:
        probes = {}
        if "source_gains" in self.sampler.mixer.needs:
            probes["source_gains"] = source_gains(self.learner, self.tasks, epoch)
        if target := target_task(self.params):
            cosines = gradient_cosines(self.learner, self.tasks, target, epoch)
            self._log("alignment", step=self.position.step, cosines=cosines)
            probes["alignments"] = {task: cosines[target.name][task] for task in self.tasks}
        return probes

    def _out_of_patience(self) -> bool:
        if self.params.patience is None or self.position.best_step == 0:
            return False
        epochs_since_best = (self.position.step - self.position.best_step) // self.params.epoch_steps
        return epochs_since_best >= self.params.patience

    def _examples(self, draw: tuple[str, list[int]]) -> list[Any]:
        task, rows = draw
        return [self.learner.objective.encode(self.tasks[task], self.records[task][row]) for row in rows]

    def _validation_examples(self, task: Task) -> list[Any]:
        records = task.spread("validation", self.params.validation_examples)
        return [self.learner.objective.encode(task, record) for record in records]

    def _log(self, event: str, **fields: Any) -> None:
        for log in self._logs:
            log(event, **fields)

    def _say(self, message: str) -> None:
        if self.is_main_process:
            say(f"{self.name}: {message}")

    def _require_finite(self, what: str, value: float) -> None:
        if not math.isfinite(value):
            raise CondsumError(
                f"At step {self.position.step:,}, {what} is {value}. The last good checkpoint is untouched. "
                "Lower learning_rate, or set precision to fp32."
            )


@contextmanager
def _tracking(run: Run, params: TrainingParameters) -> Iterator[_Log]:
    """Copies the history's numbers to TensorBoard, W&B or MLflow, through Accelerate."""
    accelerator = Accelerator(log_with=list(params.log_with), project_dir=str(run.path / "trackers"))
    # Accelerate silently skips a tracker that is not installed.
    if missing := set(params.log_with) - set(map(str, accelerator.log_with)):
        raise CondsumError(f"log_with needs a package that is missing: pip install {' '.join(missing)}")
    named = {"wandb": {"name": run.path.name}, "mlflow": {"run_name": run.path.name}}
    settings = {name: str(value) for name, value in params.result_parameters().items()}
    accelerator.init_trackers("condsum", settings, named)
    try:
        yield lambda event, **fields: accelerator.log(_scalars(event, fields), fields["step"])
    finally:
        for tracker in accelerator.trackers:
            tracker.finish()


def _scalars(event: str, fields: Mapping[str, Any]) -> dict[str, float]:
    """A history line's numbers, under the names that a tracker shows.

    >>> _scalars("validation", {"step": 8, "task": "squad", "loss": 1.5})
    {'validation/squad/loss': 1.5}
    """
    if event == "rates":
        return {f"rates/{task}": rate for task, rate in fields["rates"].items()}
    group = f"validation/{fields['task']}" if event == "validation" else "training"
    return {f"{group}/{name}": value for name, value in fields.items() if isinstance(value, float)}
