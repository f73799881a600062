"""Where files go, and how they get there whole."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from condsum_lib.errors import CondsumError

__all__: list[str] = []


def project_root() -> Path:
    """The nearest folder, from the current one upwards, that holds `params/` and `notebooks/`."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / "params").is_dir() and (folder / "notebooks").is_dir():
            return folder
    return here


def resolve(path: str | Path) -> Path:
    """An absolute path. Relative ones start at the project root, wherever the notebook was started."""
    return (project_root() / Path(path).expanduser()).resolve()


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a temporary path to fill (a file or a folder), then rename it to `target`.

    A reader never sees half of `target`. What a killed writer leaves behind, the next one removes, so
    two processes that may write the same target at once must hold a lock.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.partial")
    remove(draft)
    try:
        yield draft
        if draft.is_dir():
            remove(target)
        else:
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
        draft.replace(target)
    finally:
        remove(draft)


@contextmanager
def claimed(lock_file: Path, refusal: str) -> Iterator[None]:
    """Hold a lock, or refuse at once. The operating system frees it if the process dies."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise CondsumError(refusal) from None
    with lock:
        yield


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_json(target: Path, value: object) -> None:
    with replacing(target) as draft:
        draft.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folder_digest(folder: Path) -> str:
    """A hash of the names and contents of the files directly in a folder."""
    return digest({file.name: file_hash(file) for file in folder.glob("[!.]*") if file.is_file()})


def digest(value: object) -> str:
    """A hash of a JSON value that does not depend on the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
