"""One executed notebook, and how its execution went."""

import re
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from nbformat import NotebookNode
from nbformat.v4 import new_notebook, new_output

from condsum_lib.study.project import is_off, read_notebook, tags
from condsum_lib.support.files import resolve

_HIDDEN_ERROR = new_output("error", ename="Error", evalue="include_text is off, so the message is left out.")
_WITHHELD = new_output(
    "display_data",
    data={
        "text/html": '<p class="condsum-note">This notebook last ran with include_text on, so its outputs '
        "are left out of this report. To see them, run it again with include_text off.</p>"
    },
)


@dataclass(frozen=True, eq=False)
class Execution:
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
    def out_path(self) -> Path | None:
        """Its output folder. `condsum run` keeps a notebook inside that folder, so a copy finds the copy."""
        folder = self.folder.resolve()
        if folder.name == "executed" and "condsum" in self.notebook.metadata:
            return folder.parent
        return resolve(str(self.parameters["out_dir"])) if "out_dir" in self.parameters else None

    @property
    def has_traceback(self) -> bool:
        return _first_error(self.notebook) is not None

    @property
    def cause(self) -> str:
        """The error, without the pointer to a notebook that the report's reader does not have."""
        return re.sub(r"\nSee .*\.ipynb\Z", "", self.error or "")

    @property
    def paths(self) -> list[object]:
        """Whatever may name a folder of the machine that it ran on."""
        code = "\n".join(cell.source for cell in self.notebook.cells if "parameters" in tags(cell))
        literals = re.findall(r"""["']([^"'\n]*)["']""", code)
        return [self.parameters, literals, self._papermill.get("output_path"), self.out_path]

    @property
    def include_text(self) -> bool | None:
        """Whether this execution could show dataset text. None, if its notebook has no such setting."""
        code = "\n".join(cell.source for cell in self.notebook.cells if cell.cell_type == "code")
        assigned = re.findall(r"""^include_text *= *['"]?(\w+)""", code, re.MULTILINE)
        value = self.parameters.get("include_text", assigned[-1] if assigned else None)
        return None if value is None else not is_off(value)

    def without_text(self) -> Self:
        """This execution, less whatever may quote a dataset.

        Errors and warnings always may. So may any output of an execution that had `include_text` on, such
        as one from before the setting was turned off.
        """
        notebook, ran_with_text = deepcopy(self.notebook), self.include_text
        cells = [cell for cell in notebook.cells if cell.get("outputs")]
        for cell in cells:
            cell.execution_count = cell.get("execution_count") or 1  # `status` must still see that it ran
            errors = [_HIDDEN_ERROR for output in cell.outputs if output.output_type == "error"]
            shown = [o for o in cell.outputs if o.output_type != "error" and o.get("name") != "stderr"]
            cell.outputs = errors if ran_with_text else shown + errors
        if ran_with_text and cells:
            cells[0].outputs.insert(0, _WITHHELD)
        return replace(self, notebook=notebook, error=self.error and _HIDDEN_ERROR.evalue)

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
