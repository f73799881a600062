"""Running a study on this machine and its GPUs: each stage that is due, then the plan and the report."""

import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from concurrent.futures import Future, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock

from condsum_lib.config import CompareParameters, EvaluateParameters, SearchParameters
from condsum_lib.config.training import TrainingParameters
from condsum_lib.errors import CondsumError
from condsum_lib.runs.plan import PLAN, keep_requests, save_plan
from condsum_lib.study import due
from condsum_lib.study.kernel import Failure, execute
from condsum_lib.study.project import tags
from condsum_lib.study.report import RESULTS, write_report
from condsum_lib.study.report.executions import Execution
from condsum_lib.study.stage import SEARCH, Stage
from condsum_lib.study.study import Study
from condsum_lib.support.files import claimed, require_replaceable
from condsum_lib.support.plugins import blaming
from condsum_lib.support.workers import Workers, results

Status = Literal["pending", "running", "finished", "failed"]


def preview(study: Study, selected: Sequence[Stage]) -> dict[Stage, str | None]:
    """Why each selected stage would run; None for those that would be skipped. Writes nothing."""
    reasons: dict[Stage, str | None] = {}
    for stage in selected:
        follows = any(reasons.get(other) for other in due.upstream(stage, study.stages))
        reasons[stage] = due.why_run(stage, study.stages) or ("follows a rerun" if follows else None)
    return reasons


def run_study(
    study: Study, selected: Sequence[Stage], gpus: Sequence[str] = (), runs_per_gpu: int = 1
) -> tuple[Path, dict[Stage, Failure]]:
    """Run the selected stages that are due. Returns the report, which is written after failures too."""
    for stage in selected:
        if gpus and _gpus_needed(stage) > len(gpus):
            raise CondsumError(
                f"{stage.label} needs {_gpus_needed(stage)} GPUs, but --gpus names {len(gpus)}."
            )
    slots = usable_gpus(gpus) * runs_per_gpu
    with lock_study(study):
        failures = run_stages(study, selected, slots)
        report = write_study_report(study)
        if not failures:
            _show_example(study)
        return report, failures


def lock_study(study: Study) -> AbstractContextManager[None]:
    refusal = f"Another `condsum run` is using {study.out_path}. Wait for it, or choose another with --out."
    return claimed(study.out_path / ".study.lock", refusal)


def run_stages(
    study: Study, stages: Sequence[Stage], gpus: Sequence[str] = (), failed: Mapping[Stage, Failure] = {}
) -> dict[Stage, Failure]:
    """One at a time; or, given GPUs, as many at once as they and the data flow allow.

    A GPU that is named n times takes n stages.
    """
    try:
        with Workers() as workers:
            return _Runner(study, stages, gpus, workers, dict(failed)).complete()
    finally:
        write_plan(study)


class _Started(NamedTuple):
    outcome: Future[Failure | None]
    gpus: list[str]
    write_stamp: Callable[[str | None], None]
    time: float


@dataclass
class _Runner:
    study: Study
    stages: Sequence[Stage]
    gpus: Sequence[str]
    workers: Workers
    failures: dict[Stage, Failure]

    def complete(self) -> dict[Stage, Failure]:
        self.waiting, self.running = list(self.stages), dict[Stage, _Started]()
        while self.waiting or self.running:
            if stage := next(filter(self._can_start, self.waiting), None):
                self.waiting.remove(stage)
                self._start_if_due(stage)
            else:
                done, _ = wait([s.outcome for s in self.running.values()], return_when="FIRST_COMPLETED")
                self._finish(next(stage for stage, s in self.running.items() if s.outcome in done))
        return self.failures

    @property
    def _free_gpus(self) -> list[str]:
        """Those with room for another stage, the least busy first."""
        room = Counter(self.gpus) - Counter(gpu for s in self.running.values() for gpu in s.gpus)
        return [gpu for gpu, _ in room.most_common()]

    def _can_start(self, stage: Stage) -> bool:
        has_room = len(self._free_gpus) >= _gpus_needed(stage) if self.gpus else not self.running
        earlier = due.upstream(stage, self.study.stages)
        return has_room and {*self.waiting, *self.running}.isdisjoint(earlier)

    def _start_if_due(self, stage: Stage) -> None:
        if failed := blocker(stage, self.study, self.failures):
            return self._say(stage, f"not run, because {failed.label} failed")
        _drop_other_requests(stage, self.study)
        if not (reason := due.why_run(stage, self.study.stages)):
            return self._say(stage, "skipped, up to date")
        gpus = self._free_gpus[: _gpus_needed(stage)]
        where = f" on GPU {','.join(gpus)}" if gpus else ""
        self._say(stage, f"running ({reason}){where}")
        write_stamp, started = due.begin(stage, self.study.stages), time.monotonic()
        write_plan(self.study, running={stage, *self.running})
        if gpus:
            worker = self.workers.start({"CUDA_VISIBLE_DEVICES": ",".join(gpus)})
            outcome = worker.submit(execute, stage)
            worker.shutdown(wait=False)
        else:
            outcome = Future()
            outcome.set_result(execute(stage))
        self.running[stage] = _Started(outcome, gpus, write_stamp, started)

    def _finish(self, stage: Stage) -> None:
        started = self.running.pop(stage)
        try:
            failure = started.outcome.result()
        except BrokenProcessPool:
            failure = Failure("Its process was killed. Repeat the command.")
        started.write_stamp(failure.message if failure else None)
        if failure:
            self.failures[stage] = failure
        took = timedelta(seconds=round(time.monotonic() - started.time))
        self._say(stage, f"failed. {failure.message}" if failure else f"finished in {took}")

    def _say(self, stage: Stage, message: str) -> None:
        heading = f"[{self.stages.index(stage) + 1}/{len(self.stages)}] {stage.label}"
        print(f"{heading}: {message}", file=sys.stderr, flush=True)  # stdout is kept for the report's path


def blocker(stage: Stage, study: Study, failures: Container[Stage]) -> Stage | None:
    """A failed stage that this one cannot do without. A failed training only goes unscored."""
    for other in due.upstream(stage, study.stages):
        if other.given == stage.winner_of and due.why_run(other, study.stages):
            return other  # a job that Slurm killed has recorded no failure
        if other in failures and not isinstance(other.given, TrainingParameters | SearchParameters):
            return other
    return None


def _drop_other_requests(stage: Stage, study: Study) -> None:
    """Make the tables follow the evaluations that the study has now.

    A comparison does so too, since Slurm and `--only` pass over evaluations. But if none is up to date, it
    shows what was last evaluated, perhaps by hand.
    """
    evaluations = [other for other in study.stages if isinstance(other.given, EvaluateParameters)]
    is_evaluated = (not due.why_run(other, study.stages) for other in evaluations)
    if stage in evaluations or (isinstance(stage.given, CompareParameters) and any(is_evaluated)):
        with _write_lock(study):
            keep_requests(study.out_path, [other.executed.stem for other in evaluations])


# The plan and the report


def require_replaceable_outputs(study: Study) -> None:
    """Refuse now, rather than after the trainings, if the output would replace a file of the user's."""
    compares = any(stage.notebook == RESULTS for stage in study.stages)
    for name in [PLAN, "report.html", *(["scores.csv"] if compares else [])]:
        require_replaceable(study.out_path / name)


def states(study: Study) -> dict[Stage, tuple[Status, str | None]]:
    """Each stage's status and error, as the stamps have them."""
    found: dict[Stage, tuple[Status, str | None]] = {}
    for stage in study.stages:
        stamp = due.read_stamp(stage)
        if stamp and stamp.error:
            found[stage] = ("failed", stamp.error)
        else:
            found[stage] = ("pending" if due.why_run(stage, study.stages) else "finished", None)
    return found


def write_plan(study: Study, running: Container[Stage] = ()) -> None:
    stages = [
        {
            "notebook": stage.notebook,
            "label": stage.label,
            "parameters": stage.params.model_dump(mode="json"),
            "set": sorted(study.overridden),
            "status": "running" if stage in running else status,
            "error": error,
        }
        for stage, (status, error) in states(study).items()
    ]
    as_written = [
        {"notebook": stage.notebook, "parameters": stage.params.model_dump(mode="json")}
        for stage in study.as_written
    ]
    with _write_lock(study):
        save_plan(study.out_path, study.name, stages, as_written)


def write_study_report(study: Study) -> Path:
    report = study.out_path / "report.html"
    executions = [_execution(stage, status, error) for stage, (status, error) in states(study).items()]
    executions.sort(key=lambda each: "04_z" if each.name == SEARCH else each.name)  # between 04 and 05
    with _write_lock(study):
        write_report(executions, report, f"Study: {study.name}", _includes_text(study))
    return report


def _show_example(study: Study) -> None:
    """Repeat what notebook 06 printed in the cell that is tagged so."""
    for stage, (status, error) in states(study).items():
        if stage.notebook == RESULTS and status == "finished" and _includes_text(study):
            for cell in _execution(stage, status, error).notebook.cells:
                if "example" in tags(cell):
                    printed = (output.text for output in cell.outputs if output.get("name") == "stdout")
                    print("\n", *printed, sep="", file=sys.stderr, flush=True)


def _includes_text(study: Study) -> bool:
    """A stage that turns the text off counts even if it has not run, or has failed."""
    return all(getattr(stage.given, "include_text", True) for stage in study.stages)


def _execution(stage: Stage, status: Status, error: str | None) -> Execution:
    if due.read_stamp(stage) and stage.executed.exists():
        with suppress(CondsumError):  # a notebook that was cut short must not cost the whole report
            return Execution.read(stage.executed, error=error, outdated=status == "pending")
    return Execution(stage.notebook, stage.label, error=error)


def _write_lock(study: Study) -> FileLock:
    """On a cluster, several jobs write these files."""
    return FileLock(study.out_path / ".plan.lock")


# GPUs


def usable_gpus(names: Sequence[str]) -> list[str]:
    """What to set CUDA_VISIBLE_DEVICES to for each. Without this check, torch would fall back to the CPU."""
    gpus = [_among_the_visible(name) for name in names]
    with Workers() as workers:
        started = [workers.start({"CUDA_VISIBLE_DEVICES": gpu}) for gpu in gpus]
        results([worker.submit(_require_gpu, name) for worker, name in zip(started, names, strict=True)])
    return gpus


def _gpus_needed(stage: Stage) -> int:
    return getattr(stage.params, "num_processes", 1) // getattr(stage.params, "num_nodes", 1)


def _among_the_visible(name: str) -> str:
    """A scheduler assigns GPUs through CUDA_VISIBLE_DEVICES. Numbers then count within it, as torch's do."""
    inherited = os.environ.get("CUDA_VISIBLE_DEVICES")
    if inherited is None:
        return name
    visible = [gpu.strip() for gpu in inherited.split(",") if gpu.strip()]
    if name.isdecimal() and int(name) < len(visible):
        return visible[int(name)]
    if not name.isdecimal() and name in visible:
        return name
    raise CondsumError(
        f"GPU {name} is not among the {len(visible)} that CUDA_VISIBLE_DEVICES={inherited!r} leaves visible. "
        "--gpus counts those from 0."
    )


def _require_gpu(name: str) -> None:
    from condsum_lib.support.devices import default_device  # imports torch

    with blaming(f"GPU {name} cannot be used"):
        if default_device().type != "cuda":
            raise CondsumError("torch finds none. Check that nvidia-smi shows it, or leave out --gpus.")
