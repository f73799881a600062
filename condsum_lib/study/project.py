"""Notebook files, and the notebooks and studies that come with the package."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from condsum_lib.errors import CondsumError
from condsum_lib.support import PACKAGE
from condsum_lib.support.files import creating, digest, project_root
from condsum_lib.support.migrate import was_shipped

INIT_RECORD = ".condsum-init"  # a line for each file that `init` wrote: its hash, then its name

# Papermill tags the cells that it adds.
INJECTED = "injected-parameters"
ERROR_MARKER = "papermill-error-cell-tag"


def shipped() -> Path:
    """The folder that holds the files that `init` copies: in the wheel, or the checkout around us."""
    bundled = PACKAGE / "starter"
    return bundled if bundled.is_dir() else PACKAGE.parent


def notebooks_for(study: Path) -> Path:
    """The notebooks of the project that holds the study, else of the current project, else our own."""
    for root in (study.parent.parent, project_root()):
        if (root / "notebooks").is_dir() and (root / "params").is_dir():
            return root / "notebooks"
    return shipped() / "notebooks"


def init_project(target: Path, update: bool = False) -> dict[str, list[str]]:
    """Copy the missing files into `target`, and with `update` the outdated ones too.

    Returns the files' names by the state they were found in: missing, current, outdated or edited.
    """
    root, record = shipped(), target / INIT_RECORD
    lines = record.read_text(encoding="utf-8", errors="replace").splitlines() if record.exists() else []
    recorded = {name: written for written, _, name in (line.partition(" ") for line in lines)}
    files: dict[str, list[str]] = {"missing": [], "current": [], "outdated": [], "edited": []}
    for name in _shipped_names():
        copy, latest = target / name, authored_hash(root / name)
        found = authored_hash(copy) if copy.is_file() else ""
        if not os.path.lexists(copy):
            state = "missing"
        elif found == latest:
            state = "current"
        else:
            as_written = found == recorded[name] if name in recorded else was_shipped(name, found)
            state = "outdated" if as_written and not copy.is_symlink() else "edited"
        files[state].append(name)
        if state == "missing" or (update and state == "outdated"):
            with creating(copy) as draft:
                shutil.copyfile(root / name, draft)
                copy.unlink(missing_ok=True)
                with record.open("a", encoding="utf-8") as log:
                    log.write(f"{latest} {name}\n")
    return files


def _shipped_names() -> list[str]:
    root = shipped()
    found = [*root.glob("benchmarks/*.py"), *root.glob("notebooks/*.ipynb"), *root.glob("params/**/*")]
    names = sorted(file.relative_to(root).as_posix() for file in found if file.is_file())
    return [name for name in names if "/." not in name and "/__pycache__/" not in name]


def authored_hash(file: Path) -> str:
    """A hash that an edit changes, but not other line endings, nor running and saving a notebook."""
    if file.suffix == ".ipynb":
        with suppress(CondsumError):  # a damaged notebook is hashed as text
            return notebook_digest(read_notebook(file))
    return digest(file.read_text(encoding="utf-8", errors="replace"))


def read_notebook(path: Path) -> NotebookNode:
    try:
        return nbformat.reads(path.read_text(encoding="utf-8"), as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise CondsumError(
            f"{path} is not a Jupyter notebook, or is damaged. Restore it, or run it again."
        ) from None


def tags(cell: NotebookNode) -> set[str]:
    return set(cell.metadata.get("tags", []))


def notebook_digest(notebook: NotebookNode) -> str:
    """A hash of what the author wrote. Projects store these hashes, so the recipe must stay as it is."""
    # Shift+Enter in the last cell adds an empty one.
    cells = [cell for cell in notebook.cells if cell.source and not tags(cell) & {INJECTED, ERROR_MARKER}]
    return digest([(cell.cell_type, cell.source.splitlines()) for cell in cells])


def is_off(value: object) -> bool:
    """Whether a parameter, before it is validated, says false. `papermill -p` passes "false" as text."""
    return str(value).lower() in ("false", "f", "no", "n", "off", "0")
