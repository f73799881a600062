"""Notebook files, and the notebooks and studies that come with the package."""

import shutil
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from condsum_lib.errors import CondsumError
from condsum_lib.support.files import creating, digest, project_root

PACKAGE = Path(__file__).parent.parent

# Papermill tags the cells that it adds.
INJECTED = "injected-parameters"
ERROR_MARKER = "papermill-error-cell-tag"


def shipped() -> Path:
    """The folder that holds our `notebooks/` and `params/`: in the wheel, or the checkout around us."""
    bundled = PACKAGE / "starter"
    return bundled if bundled.is_dir() else PACKAGE.parent


def notebooks_for(study: Path) -> Path:
    """The notebooks of the project that holds the study, else of the current project, else our own."""
    for root in (study.parent.parent, project_root()):
        if (root / "notebooks").is_dir() and (root / "params").is_dir():
            return root / "notebooks"
    return shipped() / "notebooks"


def init_project(target: Path) -> tuple[list[Path], list[Path]]:
    """Copy the notebooks and studies into `target`. Returns the files written, and those already there."""
    root = shipped()
    written, kept = [], []
    for source in sorted([*root.glob("notebooks/*.ipynb"), *root.glob("params/**/*")]):
        relative = source.relative_to(root)
        if source.is_dir() or any(part.startswith(".") for part in relative.parts):
            continue
        copy = target / relative
        if copy.exists() or copy.is_symlink():
            kept.append(copy)
            continue
        with creating(copy) as draft:
            shutil.copyfile(source, draft)
        written.append(copy)
    return written, kept


# Reading notebook files.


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
    """A hash of what the author wrote. Outputs, and the cells that papermill adds, do not count."""
    return digest([cell.source for cell in notebook.cells if not tags(cell) & {INJECTED, ERROR_MARKER}])


def is_off(value: object) -> bool:
    """Whether a parameter, before it is validated, says false. `papermill -p` passes "false" as text."""
    return str(value).lower() in ("false", "f", "no", "n", "off", "0")
