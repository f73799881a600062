"""Checkpoints, from which a run resumes after being killed at any moment.

`checkpoint/state.pt` is replaced in one rename, and says which history lines and which best weights belong
to it. Whatever was written after it is discarded on resume, and then computed again. The previous
checkpoint stays as `spare.pt`, in case the latest is damaged.
"""

import json
import os
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from time import monotonic
from typing import Any

import torch

from condsum_lib.errors import CondsumError
from condsum_lib.models.objective import Objective
from condsum_lib.runs import Run
from condsum_lib.samplers import TaskSampler
from condsum_lib.support.files import remove, replacing
from condsum_lib.support.progress import say
from condsum_lib.training.steps import Learner

_STATE_FILE, _SPARE_FILE = "state.pt", "spare.pt"


@dataclass
class Position:
    """How far a run has come. Checkpoints store these fields, under these names."""

    step: int = 0
    best_step: int = 0
    best_loss: float = float("inf")  # at that step
    best_score: float | None = None  # likewise, under `select_by`
    seconds: float = 0.0
    history_bytes: int = 0
    micro_batch_sizes: dict[str, int] = field(default_factory=dict)  # by each worker's `Learner.room`

    @property
    def result(self) -> dict[str, float]:
        return {
            "steps": self.step,
            "best_step": self.best_step,
            "validation_loss": self.best_loss,
            **({} if self.best_score is None else {"validation_score": self.best_score}),
            "seconds": self.seconds,
        }


class Checkpoints:
    def __init__(self, run: Run, learner: Learner, sampler: TaskSampler) -> None:
        self.run, self.learner, self.sampler = run, learner, sampler
        self._state_file = run.checkpoint_dir / _STATE_FILE
        self._spare_file = run.checkpoint_dir / _SPARE_FILE
        self._saved_at = monotonic()
        self._last_best: Path | None = None  # of the checkpoint that was last saved or restored
        self._state_file_is_valid = False  # only then may it replace the spare

    @property
    def seconds_unsaved(self) -> float:
        return monotonic() - self._saved_at

    @property
    def is_due(self) -> bool:
        is_old = self.seconds_unsaved >= self.learner.params.checkpoint_seconds
        return is_old or self.run.save_request.exists()

    def restore(self) -> Position:
        """Return to the last checkpoint, or to the start if there is none."""
        position = Position()
        if state := self._latest_valid_state():
            self.learner.load_state_dict(state["learner"])
            self.sampler.load_state_dict(state["sampler"])
            position, learner = Position(**state["position"]), self.learner
            learner.micro_batch_size = position.micro_batch_sizes.get(learner.room, learner.micro_batch_size)
        elif self.learner.objective.is_fresh:
            self.sampler.restart()
        else:
            raise CondsumError("This objective has been trained already. Make a new one for a new run.")
        if self.learner.accelerator.is_main_process:
            self._truncate_history(position.history_bytes)
        return position

    def _latest_valid_state(self) -> dict[str, Any] | None:
        damage = None
        for file in filter(Path.exists, (self._state_file, self._spare_file)):
            try:
                state = _load(_verified(file), mmap=self.learner.is_sharded)  # it copies only its share
                position = Position(**state["position"])
                if position.best_step:
                    _verified(_best_file(self.run, position))
            except CondsumError as error:
                damage = damage or error
                continue
            if damage and self.learner.accelerator.is_main_process:
                say(
                    f"The latest checkpoint is damaged, so the steps after {position.step:,} are taken again."
                )
            self._last_best = _best_file(self.run, position)
            self._state_file_is_valid = file == self._state_file
            return state
        if damage:
            raise damage
        return None

    def _truncate_history(self, length: int) -> None:
        with self.run.history_file.open("a+b") as history:
            history.seek(0)
            complete_length = history.read(length).rfind(b"\n") + 1
            history.truncate(complete_length)
        if complete_length < length:
            say(f"{self.run.history_file} was cut short, so its curves have a gap. The weights are whole.")

    def log(self, event: str, **fields: Any) -> None:
        with _writing(self.run.history_file), self.run.history_file.open("a", encoding="utf-8") as history:
            history.write(json.dumps({"event": event, **fields}) + "\n")

    def save(self, position: Position, learner_state: dict[str, Any]) -> None:
        with self.run.history_file.open("ab") as history:
            os.fsync(history.fileno())
            position.history_bytes = history.tell()
        self._restart_clock(position)
        best = _best_file(self.run, position)
        if position.best_step == position.step:
            _save(learner_state["objective"], best)
        if self._state_file_is_valid:
            self._state_file.replace(self._spare_file)
        state = {"learner": learner_state, "sampler": self.sampler.state_dict(), "position": asdict(position)}
        _save(state, self._state_file)
        still_needed = {best, self._last_best}  # by the new checkpoint, and by the spare
        for superseded in set(self.run.checkpoint_dir.glob("best-*.pt")) - still_needed:
            remove(superseded)
        self._last_best, self._state_file_is_valid = best, True
        self.run.save_request.unlink(missing_ok=True)
        self._restart_clock(position)  # or on a slow disk, the next checkpoint would be due at once

    def _restart_clock(self, position: Position) -> None:
        position.seconds += self.seconds_unsaved
        self._saved_at = monotonic()


def load_best(run: Run, objective: Objective[Any]) -> Position:
    """Give the objective the run's best weights, and return how far the run has come."""
    position = Position(**_load(run.checkpoint_dir / _STATE_FILE, mmap=True)["position"])
    objective.load_state_dict(_load(_best_file(run, position)))
    objective.is_fresh = False
    return position


def has_checkpoint(run: Run) -> bool:
    return (run.checkpoint_dir / _STATE_FILE).is_file()


def drop_checkpoint(run: Run) -> None:
    """A finished run's best weights are in `model/`, and nothing reads its optimizer's state again."""
    remove(run.checkpoint_dir)


def _best_file(run: Run, position: Position) -> Path:
    return run.checkpoint_dir / f"best-{position.best_step}.pt"


def _save(state: dict[str, Any], path: Path) -> None:
    with _writing(path), replacing(path) as draft:
        torch.save(state, draft)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:  # torch reports a failed write as a RuntimeError
        raise CondsumError(
            f"Cannot write {path}. If the disk is full, free some space and run this again: it goes on from "
            f"the last checkpoint. The cause: {error}"
        ) from error


def _load(path: Path, mmap: bool = False) -> dict[str, Any]:
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise _damaged(path) from error


def _verified(path: Path) -> Path:
    """`torch.load` does not compare the checksums that `torch.save` writes."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if archive.testzip() is None:
            return path
    raise _damaged(path)


def _damaged(path: Path) -> CondsumError:
    return CondsumError(f"{path} is damaged. Restore it, or delete {path.parent} to start over.")
