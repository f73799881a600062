"""Where files go, and how they get there whole, without harm to any file of the user's."""

import glob
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from condsum_lib.errors import FULL_DISK, CondsumError, tells_of_a_full_disk
from condsum_lib.support.ownership import LEDGER, holds_nothing, is_ours, mark_as_ours

_DISPLACED = "condsum-displaced"  # marks the old folder while a new one takes its place


def project_holding(path: Path) -> Path | None:
    """The nearest folder, from `path` upwards, that holds `params/` and `notebooks/`."""
    for folder in (path, *path.parents):
        if (folder / "params").is_dir() and (folder / "notebooks").is_dir():
            return folder
    return None


def project_root() -> Path:
    return project_holding(Path.cwd()) or Path.cwd()


def resolve(path: str | Path, out_dir: Path | None = None) -> Path:
    """An absolute path. Relative ones start at the project root, wherever the notebook was started.

    A path that was recorded under `out_dir` starts at the project that holds that folder, if one does.
    """
    root = (out_dir and project_holding(out_dir.resolve())) or project_root()
    return (root / Path(path).expanduser()).resolve()


def matching(pattern: str) -> list[Path]:
    """The paths that a glob matches, by name. Any other path stands for itself, even if it is absent."""
    if resolve(pattern).exists():
        return [resolve(pattern)]
    # Path.glob takes no absolute pattern, and matches hidden files.
    found = glob.glob(str(Path(pattern).expanduser()), root_dir=project_root(), recursive=True)  # noqa: PTH207
    names = sorted(name for name in found if not Path(name).name.startswith("~$"))  # Excel's lock files
    return list(map(resolve, names or [pattern]))


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a temporary path to fill (a file or a folder), then rename it to `target`.

    A reader never sees half of `target`. What a killed writer leaves behind, the next one removes, so
    two processes that may write the same target at once must hold a lock. A target that condsum did not
    write is refused, and the files that a user has added to a folder of ours are kept.
    """
    displaced = _hidden_beside(target, _DISPLACED)
    if displaced.is_dir() and not target.exists():  # a swap was cut short
        displaced.rename(target)
    require_replaceable(target)
    with _drafting(target) as draft:
        yield draft
        if draft.is_dir():
            _follow_the_umask(draft)
            _swap_folder(draft, target)
        else:
            _flush(draft)
            mark_as_ours(target, draft)
            draft.replace(target)


@contextmanager
def creating(target: Path) -> Iterator[Path]:
    """Like `replacing`, for a new file that is the user's from then on, such as a download."""
    with _drafting(target) as draft:
        yield draft
        _flush(draft)
        if os.path.lexists(target):
            raise _not_ours(target)
        draft.replace(target)


def require_replaceable(target: Path) -> None:
    if os.path.lexists(target) and not (is_ours(target) or holds_nothing(target)):
        raise _not_ours(target)


def remove(path: Path) -> None:
    """Delete what condsum wrote at or under `path`. Anything else stays, and so do the folders around it."""
    if not path.is_dir() or path.is_symlink():
        if is_ours(path):
            path.unlink()
        return
    found = sorted(path.rglob("*"), reverse=True)  # a folder comes after its contents
    # All are judged before any is deleted, since one file can be the proof that another is ours.
    ours = [file for file in found if not file.is_dir() and is_ours(file)]
    for file in ours:
        file.unlink()
    for folder in [*found, path]:
        if folder.is_dir() and not folder.is_symlink() and holds_nothing(folder):
            (folder / LEDGER).unlink(missing_ok=True)
            folder.rmdir()


@contextmanager
def explaining_a_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # safetensors and tokenizers raise errors of their own
        if isinstance(error, CondsumError) or not tells_of_a_full_disk(str(error)):
            raise
        raise CondsumError(f"Cannot write {path}. {FULL_DISK}") from error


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


def write_text(target: Path, text: str) -> None:
    with replacing(target) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(target: Path, value: object) -> None:
    write_text(target, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_stamps(paths: Iterable[Path]) -> frozenset[tuple[Path, int, int, int]]:
    """A cache key that changes when any of these files is written, replaced or removed."""
    statuses = {path: path.stat() for path in paths if path.is_file()}
    return frozenset((path, s.st_ino, s.st_size, s.st_ctime_ns) for path, s in statuses.items())


def digest(value: object) -> str:
    """A hash of a JSON value that does not depend on the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _hidden_beside(target: Path, state: str) -> Path:
    return target.with_name(f".{target.name}.{state}")


@contextmanager
def _drafting(target: Path) -> Iterator[Path]:
    draft = _hidden_beside(target, "partial")
    with explaining_a_full_disk(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        _discard(draft)
        try:
            yield draft
        finally:
            _discard(draft)


def _discard(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft)
    else:
        draft.unlink(missing_ok=True)


def _flush(file: Path) -> None:
    with file.open("r+b") as written:
        os.fsync(written.fileno())


def _follow_the_umask(folder: Path) -> None:
    """safetensors 0.8 writes files that only their owner can read, so no colleague could load the model."""
    for file in folder.rglob("*.safetensors"):
        with suppress(OSError):  # some network mounts have no modes to set
            file.chmod(file.parent.stat().st_mode & 0o666)


def _swap_folder(draft: Path, target: Path) -> None:
    """The user's files are copied before anything is renamed, so that a kill at any moment loses none."""
    displaced = _hidden_beside(target, _DISPLACED)
    _discard(displaced)
    if target.exists():
        for entry in target.iterdir():
            if (draft / entry.name).exists() or (entry.is_file() and is_ours(entry)):
                continue
            if entry.is_dir() and not entry.is_symlink():
                shutil.copytree(entry, draft / entry.name, symlinks=True)
            else:
                shutil.copy2(entry, draft / entry.name, follow_symlinks=False)
        target.rename(displaced)
    draft.rename(target)
    _discard(displaced)


def _not_ours(path: Path) -> CondsumError:
    return CondsumError(
        f"condsum would replace {path}, but did not write it, or it has been changed since. Move it away, "
        "or send the output elsewhere. It is untouched."
    )
