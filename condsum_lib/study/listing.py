"""`condsum runs`: each run of an output folder, with what sets it apart, its state and its size."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from condsum_lib.errors import CondsumError
from condsum_lib.runs import Manifest, Run, find_runs
from condsum_lib.runs.freshness import freshness
from condsum_lib.runs.names import system_names


class _Row(NamedTuple):
    folder: str
    system: str
    state: str
    size: str
    reason: str = ""


def run_lines(out: Path) -> Iterator[str]:
    if not any((out / name).exists() for name in ("runs", "data", "plan.json")):
        raise CondsumError(f"{out} is not an output folder. Give one such as reports/demo.")
    runs = find_runs(out.resolve())
    if not runs:
        yield f"{out} holds no runs."
        return
    manifests, damage = dict[Run, Manifest](), dict[Run, str]()
    for run in runs:
        try:
            manifests[run] = run.manifest
        except CondsumError as error:
            damage[run] = str(error)
    names = dict(zip(manifests, system_names(list(manifests.values())), strict=True))
    sizes = {run: _bytes_in(run.path) for run in runs}

    rows = [_Row("Run", "System", "State", "Size")]
    for run in runs:
        state, reason = ("unreadable", damage[run]) if run in damage else _state(run, manifests[run])
        rows.append(_Row(run.path.name, names.get(run, ""), state, size_text(sizes[run]), reason))
    folder, system, status, size, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    for row in rows:
        yield f"{row.folder:<{folder}}  {row.system:<{system}}  {row.state:<{status}}  {row.size:>{size}}"
        if row.reason:
            yield f"    {row.reason}"
    yield f"In all: {size_text(sum(sizes.values()))}."


def size_text(count: float) -> str:
    """A number of bytes, in decimal units.

    >>> size_text(950), size_text(242_000_000), size_text(999_990_000)
    ('950 B', '242 MB', '1 GB')
    """
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def _state(run: Run, manifest: Manifest) -> tuple[str, str]:
    """How far the run got and whether it is current, and the reasons for whatever is amiss."""
    states, reasons = [str(manifest.status)], []
    if manifest.status == "failed" and manifest.error:
        reasons.append(manifest.error.strip().partition("\n")[0])
    if manifest.status == "finished" and not run.model_dir.is_dir():
        states.append("no model")
        reasons.append("Its model/ folder is gone.")
    try:
        found = freshness(run)
    except CondsumError as error:  # the build or the plan is damaged
        return ", ".join([*states, "unchecked"]), " ".join([*reasons, str(error)])
    return ", ".join([*states, found.label]), " ".join([*reasons, found.reason]).strip()


def _bytes_in(folder: Path) -> int:
    total = 0
    for file in folder.rglob("*"):
        try:
            total += file.lstat().st_size if file.is_file() else 0
        except FileNotFoundError:  # a running training has replaced its checkpoint
            continue
    return total
