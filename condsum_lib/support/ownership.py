"""Which files condsum wrote. It replaces or deletes no others.

It knows its stored formats by their names and first bytes, so they stay its own when they are copied, and
when an earlier release wrote them. Any other file that it writes is listed, with a hash, in a hidden ledger
beside it. Once such a file is edited, it is the user's.
"""

import hashlib
import re
from pathlib import Path

LEDGER = ".condsum-files"

_VERSIONED = rb'\A\{\s*"format_version"'
# The end of a path, and what the first bytes of such a file hold if it is ours.
_FORMATS = {
    r"(manifest|task|_index|plan|key|jobs|gpu)\.json": _VERSIONED,
    r"(executed|searches|test|test/lead|validation|decoded/\w+)/[^/]+\.json": _VERSIONED,
    r"\.[^/]+\.inputs\.json": _VERSIONED,
    r"scores\.csv": rb"\Adataset,system,seed,metric,value,n\r?\n",
    r"mixing-robustness\.csv": rb"\Amixer,seed,bad_task_share,",
    r"fine-tuning/[^/]+-seed\d+\.jsonl": rb'\A\{"messages": ',
    r"benchmark\.json": rb'\A\{\s*"\w+": \{\s*"ours"',
    r"[^/]+\.html?": rb'<meta name="generator" content="condsum">',
    # Papermill writes in place, so a kill or a full disk can leave a notebook without its end.
    r"(executed|slurm)/[^/]+\.ipynb": rb'(?s)\n  "condsum": \{|\A\{\n "cells"(?!.*\n\})',
}
# The end of a binary file's path, and the file that describes it. It is ours if that one is.
_DESCRIBED_BY = {
    r"(train|validation|test)\.arrow": "task.json",
    r"checkpoint/(state|spare|best-\d+)\.pt": "../manifest.json",
}
_INSIDE_A_DRAFT = r"\.[^/]+\.partial/.+"


def is_ours(path: Path) -> bool:
    """Whether condsum wrote this file, or this folder of a dataset or a model."""
    if path.is_symlink():
        return False
    if path.is_dir():
        is_model = path.name == "model" and is_ours(path.parent / "manifest.json")
        return is_model or is_ours(path / "task.json")
    if not path.is_file():
        return False
    if _has_our_format(path, content=path):
        return True
    return is_listed(path) and _ledger_line(path, content=path) in _ledger(path)


def is_listed(path: Path) -> bool:
    """Whether a ledger says that condsum once wrote a file at this path, whatever that holds now."""
    return bool(_ledger(path))


def mark_as_ours(target: Path, draft: Path) -> None:
    """Make sure that `is_ours(target)` holds once the draft has been renamed to it.

    Lines are only ever appended to a ledger, so a kill or a second writer cannot disown a file.
    """
    if _has_our_format(target, content=draft):
        return
    if (line := _ledger_line(target, content=draft)) not in _ledger(target):
        with target.with_name(LEDGER).open("a", encoding="utf-8") as ledger:
            ledger.write(f"{line}\n")


def holds_nothing(path: Path) -> bool:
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

    def ends_with(pattern: str) -> bool:
        return re.search(rf"(^|/)({pattern})$", path.absolute().as_posix()) is not None

    if ends_with(_INSIDE_A_DRAFT):
        return True
    with content.open("rb") as file:
        head = file.read(None if path.suffix == ".ipynb" else 4096)  # a notebook's metadata comes last
    if any(ends_with(name) and re.search(opening, head) for name, opening in _FORMATS.items()):
        return True
    return any(ends_with(name) and is_ours(path.parent / other) for name, other in _DESCRIBED_BY.items())


def _ledger(path: Path) -> list[str]:
    """The ledger's lines about one file: a line for each content that condsum has written there."""
    ledger = path.with_name(LEDGER)
    lines = ledger.read_text(encoding="utf-8", errors="replace").splitlines() if ledger.exists() else []
    return [line for line in lines if line.partition(" ")[2] == path.name]


def _ledger_line(path: Path, content: Path) -> str:
    with content.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()[:16]} {path.name}"
