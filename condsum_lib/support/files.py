"""Where files go, how they get there whole, which of them are condsum's, and their hashes.

condsum replaces or deletes only what it wrote, and what the user has not changed since. It knows its stored
formats, which no one edits, by their names and first bytes. Any other file that it writes is listed, with a
hash, in a hidden ledger beside it. Once such a file is edited it is the user's, and `replacing` keeps it.
"""

import filecmp
import glob
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from condsum_lib.errors import FULL_DISK, CondsumError, tells_of_a_full_disk
from condsum_lib.support.progress import say

_DISPLACED = "condsum-displaced"  # marks the old folder while a new one takes its place
_SLOW_TO_HASH = 2**23  # bytes
LEDGER = ".condsum-files"

_VERSIONED = rb'\A\{\s*"format_version"'
# The end of a path, and what the first bytes of such a file hold if it is ours.
_FORMATS = {
    r"(manifest|task|categories|_index|plan|key|jobs|gpu)\.json": _VERSIONED,
    r"(executed|searches|requests|test|test/lead|validation|decoded/[\w-]+)/[^/]+\.json": _VERSIONED,
    r"\.[^/]+\.inputs\.json": _VERSIONED,
    r"benchmark\.json": rb'\A\{\s*"\w+": \{\s*"ours"',
}
# The same for files that people edit. Without a ledger, this tells that we wrote one, but not who did last.
_EDITABLE = {
    r"scores\.csv": rb"\Adataset,system,seed,metric,value,n\b",
    r"mixing-robustness\.csv": rb"\Amixer,seed,bad_task_share,",
    r"fine-tuning/[^/]+-seed\d+\.jsonl": rb'\A\{"messages": ',
    r"[^/]+\.html?": rb'<meta name="generator" content="condsum">',
    r"(executed|slurm)/[^/]+\.ipynb": rb'(?s)\n  "condsum": \{|\A\{\n "cells"(?!.*\n\})',  # or is cut short
}
TABLE_SUFFIXES = (".csv", ".md", ".tex")
# The end of a binary file's path, and the file that describes it. It is ours if that one is.
_DESCRIBED_BY = {
    r"(train|validation|test|history)\.arrow": "task.json",
    r"checkpoint/(state|spare|best-\d+)\.pt": "../manifest.json",
}
_INSIDE_A_DRAFT = r"\.[^/]+\.partial/.+"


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
    found = []
    if not resolve(pattern).exists():  # Path.glob takes no absolute pattern, and matches hidden files
        found = glob.glob(str(Path(pattern).expanduser()), root_dir=project_root(), recursive=True)  # noqa: PTH207
    names = sorted(name for name in found if not Path(name).name.startswith("~$"))  # Excel's lock files
    # A link to a file keeps its own name, which says the format: in the Hub's cache, the file's is a hash.
    paths = map(Path, names or [pattern])
    return [resolve(path.parent) / path.name if resolve(path).is_file() else resolve(path) for path in paths]


def visible(folder: Path, pattern: str = "*") -> list[Path]:
    """A folder's entries in a fixed order, without those that operating systems leave about."""
    found = folder.glob(pattern)
    return sorted((path for path in found if not path.name.startswith(".")), key=Path.as_posix)


# Writing


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a temporary path to fill (a file or a folder), then rename it to `target`.

    A reader never sees half of `target`. What a killed writer leaves behind, the next one removes, so
    two processes that may write the same target at once must hold a lock. A target that condsum never
    wrote is refused. The user's edit of a file of ours is kept, as are files added to a folder of ours.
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
            if _may_be_edited(target) and not filecmp.cmp(target, draft, shallow=False):
                set_aside(target)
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
    if os.path.lexists(target) and not (is_ours(target) or _holds_nothing(target) or _may_be_edited(target)):
        raise _not_ours(target)


def set_aside(file: Path) -> None:
    """Move a file into `earlier/` beside it, under a name that is free there, and say so."""
    kept, number = file.parent / "earlier" / file.name, 1
    while os.path.lexists(kept):
        number += 1
        kept = kept.with_stem(f"{file.stem}-{number}")
    kept.parent.mkdir(exist_ok=True)
    file.rename(kept)
    say(f"{file.name} may hold your edits, so it is kept as {kept}.")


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
        if folder.is_dir() and not folder.is_symlink() and _holds_nothing(folder):
            (folder / LEDGER).unlink(missing_ok=True)
            folder.rmdir()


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


def _hidden_beside(target: Path, state: str) -> Path:
    return target.with_name(f".{target.name}.{state}")


@contextmanager
def _drafting(target: Path) -> Iterator[Path]:
    draft = _hidden_beside(target, "partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _discard(draft)
        yield draft
    except Exception as error:  # safetensors and tokenizers raise errors of their own
        if isinstance(error, CondsumError) or not tells_of_a_full_disk(str(error)):
            raise
        raise CondsumError(f"Cannot write {target}. {FULL_DISK}") from error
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
        f"condsum would replace {path}, but did not write it. Move it away, or send the output elsewhere. "
        "It is untouched."
    )


# Which files are ours


def is_ours(path: Path) -> bool:
    """Whether condsum wrote this file, or this folder of a dataset or a model."""
    if path.is_symlink():
        return False
    if path.is_dir():
        is_model = path.name == "model" and is_ours(path.parent / "manifest.json")
        return is_model or _describes_our_files(path / "task.json")
    if not path.is_file():
        return False
    if _has_our_format(path, content=path):
        return True
    lines = _ledger(path)
    return bool(lines) and _ledger_line(path, content=path) in lines


def _may_be_edited(path: Path) -> bool:
    """Whether condsum once wrote this file, and nothing shows that it is still as it was written."""
    if path.is_symlink() or not path.is_file() or is_ours(path) or _holds_nothing(path):
        return False
    is_table = path.parent.name == "tables" and all(path.with_suffix(s).is_file() for s in TABLE_SUFFIXES)
    return bool(_ledger(path)) or is_table or _is_among(_EDITABLE, path, content=path)


def mark_as_ours(target: Path, draft: Path) -> None:
    """Make sure that `is_ours(target)` holds once the draft has been renamed to it.

    Lines are only ever appended to a ledger, so a kill or a second writer cannot disown a file.
    """
    if _has_our_format(target, content=draft):
        return
    if (line := _ledger_line(target, content=draft)) not in _ledger(target):
        with target.with_name(LEDGER).open("a", encoding="utf-8") as ledger:
            ledger.write(f"{line}\n")


def _holds_nothing(path: Path) -> bool:
    """Whether this is an empty folder or file, or our JSON cut short before its first value."""
    if path.is_symlink():
        return False
    if path.is_dir():
        return all(entry.name == LEDGER for entry in path.iterdir())
    if not path.is_file() or path.stat().st_size >= 64:
        return False
    without_spaces = b"".join(path.read_bytes().split())
    opening = b'{"format_version"' if path.suffix == ".json" else b""
    return opening.startswith(without_spaces)


def _has_our_format(path: Path, content: Path) -> bool:
    """Whether a file with this content, at this path, is ours without any ledger."""
    if _ends_with(path, _INSIDE_A_DRAFT) or _is_among(_FORMATS, path, content):
        return True
    described = (other for name, other in _DESCRIBED_BY.items() if _ends_with(path, name))
    return any(_describes_our_files(path.parent / other) for other in described)


def _is_among(formats: Mapping[str, bytes], path: Path, content: Path) -> bool:
    with content.open("rb") as file:
        head = file.read(None if path.suffix == ".ipynb" else 4096)  # a notebook's metadata comes last
    return any(_ends_with(path, name) and re.search(opening, head) for name, opening in formats.items())


def _ends_with(path: Path, pattern: str) -> bool:
    return re.search(rf"(^|/)({pattern})$", path.absolute().as_posix()) is not None


def _describes_our_files(file: Path) -> bool:
    """A crash can empty a dataset's `task.json`. The index beside its folder then says whose that is."""
    index = file.parent.parent / "_index.json"
    if file.name == "task.json" and _holds_nothing(file) and is_ours(index):
        return json.dumps(file.parent.name) in index.read_text(encoding="utf-8", errors="replace")
    return is_ours(file)


def _ledger(path: Path) -> list[str]:
    """The ledger's lines about one file: a line for each content that condsum has written there."""
    ledger = path.with_name(LEDGER)
    lines = ledger.read_text(encoding="utf-8", errors="replace").splitlines() if ledger.exists() else []
    return [line for line in lines if line.partition(" ")[2] == path.name]


def _ledger_line(path: Path, content: Path) -> str:
    return f"{_sha256(content)[:16]} {path.name}"


# Hashes


def file_hash(path: Path) -> str:
    """A large file's hash is kept in the user's cache, for as long as the file stays untouched."""
    if path.stat().st_size < _SLOW_TO_HASH:
        return _sha256(path)
    note = user_cache_path("condsum") / digest(str(file_states([path.resolve()])))
    with suppress(OSError):
        if len(noted := note.read_text(encoding="ascii")) == 64:
            return noted
    found = _sha256(path)
    with suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(found, encoding="ascii")
    return found


def tree_hash(path: Path) -> object:
    """A file's hash, or for a folder those of its entries, by name."""
    return {entry.name: tree_hash(entry) for entry in visible(path)} if path.is_dir() else file_hash(path)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_states(paths: Iterable[Path]) -> frozenset[tuple[Path, int, int, int]]:
    """A cache key that changes when any of these files is written, replaced or removed."""
    statuses = {path: path.stat() for path in paths if path.is_file()}
    return frozenset((path, s.st_ino, s.st_size, s.st_ctime_ns) for path, s in statuses.items())


def digest(value: object) -> str:
    """A hash of a JSON value that does not depend on the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
