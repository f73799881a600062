"""Running a study: each stage that is due, in order, and then the report."""

import sys
import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Literal

from condsum_lib.config.training import TrainingParameters
from condsum_lib.files import claimed, write_json
from condsum_lib.workflow import receipts
from condsum_lib.workflow.kernel import Failure, execute
from condsum_lib.workflow.report import write_report
from condsum_lib.workflow.report.chapters import Chapter
from condsum_lib.workflow.study import Stage, Study

FORMAT_VERSION = 1
Status = Literal["pending", "running", "finished", "failed"]


def preview(study: Study, selected: Sequence[Stage]) -> dict[Stage, str | None]:
    """Why each selected stage would run; None for those that would be skipped. Writes nothing."""
    reasons: dict[Stage, str | None] = {}
    for stage in selected:
        follows = any(reasons.get(other) for other in receipts.upstream(stage, study.stages))
        reasons[stage] = receipts.why_run(stage, study.stages) or ("follows a rerun" if follows else None)
    return reasons


def run_study(study: Study, selected: Sequence[Stage]) -> tuple[Path, dict[Stage, Failure]]:
    """Run the selected stages that are due. Returns the report, which is written after failures too."""
    failures: dict[Stage, Failure] = {}
    refusal = f"Another `condsum run` is using {study.out_path}. Wait for it, or choose another with --out."
    with claimed(study.out_path / ".study.lock", refusal):
        try:
            for number, stage in enumerate(selected, 1):
                heading = f"[{number}/{len(selected)}] {stage.label}"
                if blocker := _blocker(stage, study, failures):
                    _say(f"{heading}: not run, because {blocker.label} failed")
                elif failure := _run_if_due(stage, study, heading):
                    failures[stage] = failure
        finally:
            _write_plan(study)
        report = study.out_path / "report.html"
        write_report(_chapters(study), report, title=f"Study: {study.name}")
    return report, failures


def _blocker(stage: Stage, study: Study, failures: dict[Stage, Failure]) -> Stage | None:
    """A failed stage that this one cannot do without. The other runs are scored without a failed training."""
    failed = (other for other in receipts.upstream(stage, study.stages) if other in failures)
    return next((other for other in failed if not isinstance(other.params, TrainingParameters)), None)


def _run_if_due(stage: Stage, study: Study, heading: str) -> Failure | None:
    reason = receipts.why_run(stage, study.stages)
    if reason is None:
        _say(f"{heading}: skipped, up to date")
        return None
    _say(f"{heading}: running ({reason})")
    write_receipt = receipts.begin(stage, study.stages)
    _write_plan(study, running=stage)
    started = time.monotonic()
    failure = execute(stage)
    write_receipt(failure.message if failure else None)
    took = timedelta(seconds=round(time.monotonic() - started))
    _say(f"{heading}: failed. {failure.message}" if failure else f"{heading}: finished in {took}")
    return failure


def _states(study: Study) -> dict[Stage, tuple[Status, str | None]]:
    """Each stage's status and error, as the receipts have them."""
    states: dict[Stage, tuple[Status, str | None]] = {}
    for stage in study.stages:
        receipt = receipts.read_receipt(stage)
        if receipt and receipt.error:
            states[stage] = ("failed", receipt.error)
        else:
            states[stage] = ("pending" if receipts.why_run(stage, study.stages) else "finished", None)
    return states


def _write_plan(study: Study, running: Stage | None = None) -> None:
    stages = [
        {
            "notebook": stage.notebook,
            "label": stage.label,
            "parameters": stage.parameters,
            "status": "running" if stage is running else status,
            "error": error,
        }
        for stage, (status, error) in _states(study).items()
    ]
    plan = {"format_version": FORMAT_VERSION, "study": study.name, "stages": stages}
    write_json(study.out_path / "plan.json", plan)


def _chapters(study: Study) -> list[Chapter]:
    chapters = []
    for stage, (status, error) in _states(study).items():
        if receipts.read_receipt(stage) and stage.executed.exists():
            chapters.append(Chapter.read(stage.executed, error=error, outdated=status == "pending"))
        else:
            chapters.append(Chapter(stage.notebook, stage.label))
    return sorted(chapters, key=lambda chapter: chapter.name)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)  # stdout is kept for the report's path
