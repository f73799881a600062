"""How far each stage of a study has come, and writing that to `plan.json` and the report."""

from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock

from condsum_lib.errors import CondsumError
from condsum_lib.runs.plans import PLAN, save_plan
from condsum_lib.support.files import require_replaceable
from condsum_lib.workflow import receipts
from condsum_lib.workflow.grid import SEARCH
from condsum_lib.workflow.report import write_report
from condsum_lib.workflow.report.chapters import RESULTS
from condsum_lib.workflow.report.executions import Execution
from condsum_lib.workflow.stage import Stage
from condsum_lib.workflow.study import Study

Status = Literal["pending", "running", "finished", "failed"]


def require_replaceable_outputs(study: Study) -> None:
    """Refuse now, rather than after the trainings, if the output would replace a file of the user's."""
    names = [PLAN, "report.html"]
    if any(stage.notebook == RESULTS for stage in study.stages):
        names.append("scores.csv")
    for name in names:
        require_replaceable(study.out_path / name)


def states(study: Study) -> dict[Stage, tuple[Status, str | None]]:
    """Each stage's status and error, as the receipts have them."""
    found: dict[Stage, tuple[Status, str | None]] = {}
    for stage in study.stages:
        receipt = receipts.read_receipt(stage)
        if receipt and receipt.error:
            found[stage] = ("failed", receipt.error)
        else:
            found[stage] = ("pending" if receipts.why_run(stage, study.stages) else "finished", None)
    return found


def write_plan(study: Study, running: Container[Stage] = ()) -> None:
    stages = [
        {
            "notebook": stage.notebook,
            "label": stage.label,
            "parameters": stage.parameters,
            "set": sorted(study.overridden),
            "status": "running" if stage in running else status,
            "error": error,
        }
        for stage, (status, error) in states(study).items()
    ]
    as_written = [{"notebook": stage.notebook, "parameters": stage.parameters} for stage in study.as_written]
    with _write_lock(study):
        save_plan(study.out_path, study.name, stages, as_written)


def write_study_report(study: Study) -> Path:
    report = study.out_path / "report.html"
    executions = [_execution(stage, status, error) for stage, (status, error) in states(study).items()]
    # A stage that turns the text off counts even if it has not run, or has failed.
    include_text = all(getattr(stage.given, "include_text", True) for stage in study.stages)
    with _write_lock(study):
        write_report(sorted(executions, key=_report_order), report, f"Study: {study.name}", include_text)
    return report


def _execution(stage: Stage, status: Status, error: str | None) -> Execution:
    if receipts.read_receipt(stage) and stage.executed.exists():
        with suppress(CondsumError):  # a notebook that was cut short must not cost the whole report
            return Execution.read(stage.executed, error=error, outdated=status == "pending")
    return Execution(stage.notebook, stage.label, error=error)


def _report_order(execution: Execution) -> str:
    """By name. A search sorts between the trainings (03, 04) and the evaluation (05)."""
    return "04_z" if execution.name == SEARCH else execution.name


def _write_lock(study: Study) -> FileLock:
    """On a cluster, several jobs write these files."""
    return FileLock(study.out_path / ".plan.lock")
