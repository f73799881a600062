"""`condsum runs`: each run of an output folder, with what sets it apart, its state and its size."""

from contextlib import suppress
from pathlib import Path

from tabulate import tabulate

from condsum_lib.errors import CondsumError
from condsum_lib.runs import Run, find_runs
from condsum_lib.runs.names import run_labels
from condsum_lib.runs.status import shown_freshness
from condsum_lib.support.stamp import files_at_rest


@files_at_rest()
def run_lines(out: Path) -> list[str]:
    if not any((out / name).exists() for name in ("runs", "data", "plan.json")):
        raise CondsumError(f"{out} is not an output folder. Give one such as reports/demo.")
    runs = find_runs(out.resolve())
    if not runs:
        return [f"{out} holds no runs."]
    names, sizes = run_labels(out.resolve()), {run: _bytes_in(run.path) for run in runs}
    states, reasons = zip(*map(_state, runs), strict=True)
    columns = {
        "Folder": [run.path.name for run in runs],
        "Run": [names.get(run, "") for run in runs],
        "State": states,
        "Size": map(size_text, sizes.values()),
    }
    table = tabulate(columns, "keys", "plain", disable_numparse=True, colalign=["left"] * 3 + ["right"])
    lines = []
    for line, reason in zip(table.splitlines(), ["", *reasons], strict=True):
        lines += [line, f"    {reason}"] if reason else [line]
    return [*lines, f"In all: {size_text(sum(sizes.values()))}."]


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


def _state(run: Run) -> tuple[str, str]:
    """How far the run got and whether it is current, and the reasons for whatever is amiss."""
    try:
        manifest = run.manifest
    except CondsumError as error:
        return "unreadable", str(error)
    states = [str(manifest.status)]
    reasons = [f"condsum {manifest.other_release} trained it."] if manifest.other_release else []
    if manifest.status == "failed" and manifest.error:
        reasons.append(manifest.error.strip().partition("\n")[0])
    if manifest.status == "finished" and not run.model_dir.is_dir():
        states.append("no model")
        reasons.append("Its model/ folder is gone.")
    found = shown_freshness(run)
    return ", ".join([*states, found.label]), " ".join([*reasons, found.reason]).strip()


def _bytes_in(folder: Path) -> int:
    total = 0
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):  # a running training has replaced its checkpoint
            total += file.lstat().st_size if file.is_file() else 0
    return total
