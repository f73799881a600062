"""How far a study has come, as `plan.json` and as the report."""

from collections.abc import Container
from pathlib import Path
from typing import Literal

from filelock import FileLock

from condsum_lib.files import write_json
from condsum_lib.workflow import receipts
from condsum_lib.workflow.report import write_report
from condsum_lib.workflow.report.chapters import Chapter
from condsum_lib.workflow.stage import Stage
from condsum_lib.workflow.study import SEARCH, Study

FORMAT_VERSION = 1
Status = Literal["pending", "running", "finished", "failed"]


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
            "status": "running" if stage in running else status,
            "error": error,
        }
        for stage, (status, error) in states(study).items()
    ]
    plan = {"format_version": FORMAT_VERSION, "study": study.name, "stages": stages}
    with _turn_to_write(study):
        write_json(study.out_path / "plan.json", plan)


def write_study_report(study: Study) -> Path:
    report, chapters = study.out_path / "report.html", []
    for stage, (status, error) in states(study).items():
        if receipts.read_receipt(stage) and stage.executed.exists():
            chapters.append(Chapter.read(stage.executed, error=error, outdated=status == "pending"))
        else:
            chapters.append(Chapter(stage.notebook, stage.label))
    with _turn_to_write(study):
        write_report(sorted(chapters, key=_place), report, title=f"Study: {study.name}")
    return report


def _place(chapter: Chapter) -> str:
    """A search's table follows the trainings."""
    return "04_z" if chapter.name == SEARCH else chapter.name


def _turn_to_write(study: Study) -> FileLock:
    """On a cluster, several jobs write these files."""
    return FileLock(study.out_path / ".plan.lock")
