"""One executed notebook, and how its execution went."""

from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from nbformat import NotebookNode
from nbformat.v4 import new_notebook

from condsum_lib.workflow.notebooks import read_notebook


@dataclass(frozen=True, eq=False)
class Chapter:
    name: str  # of the source notebook, such as "03_train_mtft"
    label: str  # the name, and what sets this execution apart in a grid
    notebook: NotebookNode = field(default_factory=new_notebook)  # empty, for a stage that has not run
    folder: Path = Path()
    error: str | None = None
    outdated: bool = False

    @classmethod
    def read(cls, path: Path, error: str | None = None, outdated: bool = False) -> Self:
        notebook = read_notebook(path)
        stage = notebook.metadata.get("condsum", {})
        source = notebook.metadata.get("papermill", {}).get("input_path") or path
        name = stage.get("notebook") or Path(source).stem
        label = stage.get("label", path.stem)
        return cls(name, label, notebook, path.parent, error or _first_error(notebook), outdated)

    @property
    def status(self) -> str:
        code = [cell for cell in self.notebook.cells if cell.cell_type == "code" and cell.source.strip()]
        ran = [bool(cell.get("execution_count") or cell.get("outputs")) for cell in code]
        if self.error:
            return "failed"
        if not self.notebook.cells or (ran and not any(ran)):
            return "not run"
        if not all(ran):
            return "unfinished"
        return "out of date" if self.outdated else "finished"

    @property
    def parameters(self) -> dict[str, Any]:
        return self._papermill.get("parameters") or {}

    @property
    def includes_text(self) -> bool:
        """Whether this execution was allowed to show dataset text. `papermill -p` passes "false" as text."""
        return str(self.parameters.get("include_text", True)).lower() not in ("false", "no", "off", "0")

    @property
    def started(self) -> str:
        return (self._papermill.get("start_time") or "")[:16].replace("T", " ")

    @property
    def duration(self) -> str:
        seconds = self._papermill.get("duration")
        return "" if seconds is None else str(timedelta(seconds=round(seconds)))

    @property
    def provenance(self) -> dict[str, Any] | None:
        """Versions and hardware at the time of execution. Only `condsum run` records them."""
        return self.notebook.metadata.get("condsum", {}).get("provenance")

    @property
    def _papermill(self) -> dict[str, Any]:
        return self.notebook.metadata.get("papermill", {})


def _first_error(notebook: NotebookNode) -> str | None:
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return next((f"{out.ename}: {out.evalue}" for out in outputs if out.output_type == "error"), None)
