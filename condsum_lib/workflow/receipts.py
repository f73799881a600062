"""Whether a stage must run: its receipt says what it last ran on, and what it left behind."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from condsum_lib.config.training import TrainingParameters
from condsum_lib.errors import CondsumError
from condsum_lib.files import digest, resolve, write_json
from condsum_lib.runs import find_runs
from condsum_lib.workflow.notebooks import read_notebook, source_digest
from condsum_lib.workflow.project import PACKAGE
from condsum_lib.workflow.study import Stage

FORMAT_VERSION = 1
BUILD, EXPLORE, MTFT, MODABS, EVALUATE, COMPARE = (
    "01_build_data", "02_explore_mixing", "03_train_mtft", "04_train_modabs", "05_evaluate", "06_compare_runs"
)  # fmt: skip

_UPSTREAM = {
    EXPLORE: {BUILD},
    MTFT: {BUILD},
    MODABS: {BUILD},
    EVALUATE: {BUILD, MTFT, MODABS},
    COMPARE: {BUILD, MTFT, MODABS, EVALUATE},
}
# Globs under out_dir. Runs and scores count as inputs too, since bare papermill or a colleague can add some.
_READS = {EVALUATE: ["runs/*/manifest.json"], COMPARE: ["runs/*/manifest.json", "runs/*/eval", "baselines"]}
_WRITES = {BUILD: ["data"], EVALUATE: ["runs/*/eval", "baselines"], COMPARE: ["*.csv"]}


class Receipt(BaseModel):
    """Written beside the executed notebook once a stage has ended."""

    format_version: int = FORMAT_VERSION
    inputs: dict[str, str]  # a hash per kind of input
    outputs: dict[str, str]  # a stamp per file
    error: str | None


def upstream(stage: Stage, stages: Sequence[Stage]) -> list[Stage]:
    return [other for other in stages if other.notebook in _UPSTREAM.get(stage.notebook, ())]


def inputs_of(stage: Stage, stages: Sequence[Stage]) -> dict[str, str]:
    out = stage.params.out_path
    earlier = [_receipt_file(other) for other in upstream(stage, stages)]
    return {
        "parameters": digest(stage.params.model_dump(mode="json", exclude={"out_dir"})),
        "notebook": source_digest(read_notebook(stage.source)),
        "library": _library_digest(),
        "input files": digest(_stamps(_input_files(stage), out, skip=out)),
        "upstream results": digest(_stamps([*earlier, *_matches(stage, _READS)], out)),
    }


def why_run(stage: Stage, stages: Sequence[Stage]) -> str | None:
    """The reason to run a stage, or None if it is up to date."""
    receipt = read_receipt(stage)
    if receipt is None:
        return "unfinished" if stage.executed.exists() else "new"
    if receipt.error:
        return "failed last time"
    changed = [kind for kind, value in inputs_of(stage, stages).items() if receipt.inputs.get(kind) != value]
    if changed:
        return f"{changed[0]} changed"
    for name, stamp in receipt.outputs.items():
        file = stage.params.out_path / name
        if _stamp(file) != stamp:
            return f"{name} {'changed' if file.exists() else 'is missing'}"
    return None


def read_receipt(stage: Stage) -> Receipt | None:
    try:
        receipt = Receipt.model_validate_json(_receipt_file(stage).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return receipt if receipt.format_version == FORMAT_VERSION else None


def write_receipt(stage: Stage, inputs: dict[str, str], error: str | None) -> None:
    outputs = _stamps([stage.executed, *_matches(stage, _WRITES), *_run_files(stage)], stage.params.out_path)
    write_json(_receipt_file(stage), Receipt(inputs=inputs, outputs=outputs, error=error).model_dump())


def discard_receipt(stage: Stage) -> None:
    _receipt_file(stage).unlink(missing_ok=True)


def _receipt_file(stage: Stage) -> Path:
    return stage.executed.with_suffix(".json")


def _matches(stage: Stage, globs: dict[str, list[str]]) -> list[Path]:
    return [path for pattern in globs.get(stage.notebook, []) for path in stage.params.out_path.glob(pattern)]


def _input_files(stage: Stage) -> list[Path]:
    """What a stage reads from outside out_dir: data_dir, a local model, any file that a parameter names."""
    values = stage.params.model_dump(mode="json")
    # os.path.isfile, since Path.is_file raises on a long text that is no path at all.
    paths = [resolve(text) for text in _texts(values) if os.path.isfile(resolve(text))]  # noqa: PTH113
    if stage.notebook == BUILD:
        paths.append(stage.params.data_path)
    if isinstance(stage.params, TrainingParameters):
        paths.append(resolve(stage.params.model))
    return paths


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _run_files(stage: Stage) -> list[Path]:
    """What later stages need of a training's run. Its checkpoint is the user's to delete."""
    if not isinstance(stage.params, TrainingParameters):
        return []
    files = []
    for run in find_runs(stage.params.out_path):
        with suppress(CondsumError):  # a damaged run is not the one that this stage has just finished
            if run.manifest.parameters == stage.params.result_parameters():
                files += [run.manifest_file, run.history_file, run.model_dir]
    return files


def _stamps(paths: Iterable[Path], start: Path, skip: Path | None = None) -> dict[str, str]:
    """A stamp for each file at or under `paths`. Hidden files, such as locks and drafts, do not count."""
    files = []
    for path in paths:
        files.append(path)
        for folder, subfolders, names in os.walk(path, followlinks=True):
            subfolders[:] = [name for name in subfolders if name[0] != "." and Path(folder, name) != skip]
            files += [Path(folder, name) for name in names if name[0] != "."]
    names_of = {file: file.relative_to(start) if file.is_relative_to(start) else file for file in files}
    return {name.as_posix(): stamp for file, name in names_of.items() if (stamp := _stamp(file))}


def _stamp(file: Path) -> str | None:
    """Size and time of change, as make would see it: hashing gigabytes on every call is too slow."""
    if not file.is_file():
        return None
    status = file.stat()
    return f"{status.st_size}:{status.st_mtime_ns}"


@cache
def _library_digest() -> str:
    return digest([file.read_text(encoding="utf-8") for file in sorted(PACKAGE.rglob("[!.]*.py"))])
