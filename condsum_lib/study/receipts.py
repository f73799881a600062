"""Whether a stage must run: its receipt says what it last ran on, and what it left behind."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from condsum_lib.config import (
    CompareParameters,
    DataParameters,
    EvaluateParameters,
    ExploreParameters,
    PlannerParameters,
    SearchParameters,
)
from condsum_lib.config.training import TrainingParameters
from condsum_lib.errors import CondsumError
from condsum_lib.runs import Run, find_runs
from condsum_lib.runs.folder import is_model_card
from condsum_lib.study.project import PACKAGE, notebook_digest, read_notebook
from condsum_lib.study.stage import Stage
from condsum_lib.support.files import digest, matching, remove, write_json
from condsum_lib.support.formats import FORMAT_VERSION, read_json


class _Links(NamedTuple):
    """A notebook's place in the data flow. The globs start at out_dir."""

    after: Sequence[str] = ()
    reads: Sequence[str] = ()  # what bare papermill, a colleague or a rater may add to
    writes: Sequence[str] = ()


_BUILT = ["01_build_data"]
_TRAINED = [*_BUILT, "03_train_mtft", "04_train_modabs"]
_MANIFESTS, _SCORES = ["runs/*/manifest.json"], ["runs/*/eval", "eval"]
_LINKS = {
    "01_build_data": _Links(writes=["data"]),
    "02_explore_mixing": _Links(
        [*_BUILT, "03_train_mtft", "plan_mixture"], ["runs/mtft-*/manifest.json", "planner/*.csv"]
    ),
    "03_train_mtft": _Links(_BUILT),
    "04_train_modabs": _Links(_BUILT),
    "plan_mixture": _Links(_BUILT, writes=["planner/*.csv", "mixing-planner.csv"]),
    "choose_winner": _Links(_TRAINED),
    "05_evaluate": _Links([*_TRAINED, "choose_winner"], _MANIFESTS, _SCORES),
    "06_compare_runs": _Links(
        [*_TRAINED, "choose_winner", "05_evaluate"],
        [*_MANIFESTS, *_SCORES, "ratings"],
        ["scores.csv", "tables"],
    ),
}


class Receipt(BaseModel):
    """Written beside the executed notebook once a stage has ended."""

    format_version: int = FORMAT_VERSION
    inputs: dict[str, str]  # a hash per kind of input
    outputs: dict[str, str]  # a stamp per file
    error: str | None


def upstream(stage: Stage, stages: Sequence[Stage]) -> list[Stage]:
    linked = [other for other in stages if other.notebook in _LINKS[stage.notebook].after]
    if isinstance(stage.given, SearchParameters):  # of the trainings, only its candidates
        return [s for s in linked if getattr(s.given, "search", stage.given.search) == stage.given.search]
    if stage.winner_of:
        return [*linked, *(other for other in stages if other.given == stage.winner_of)]
    # Stages that share a run take turns, so that the later ones find it finished.
    earlier = takewhile(lambda other: other is not stage, stages)
    return [*linked, *(other for other in earlier if stage.run_key and other.run_key == stage.run_key)]


def runs_of(stage: Stage) -> Iterator[Run]:
    if isinstance(params := stage.params, TrainingParameters):
        for run in find_runs(params.out_path):
            with suppress(CondsumError):  # a damaged run is not the one that this stage trains
                if run.manifest.has_parameters(params):
                    yield run


def why_run(stage: Stage, stages: Sequence[Stage]) -> str | None:
    """The reason to run a stage, or None if it is up to date."""
    receipt = read_receipt(stage)
    if receipt is None:
        return "unfinished" if stage.executed.exists() else "new"
    if receipt.error:
        return "failed last time"
    for kind, value in _inputs(stage, stages).items():
        if receipt.inputs.get(kind) != value:
            return f"{kind} changed"
    siblings = cache(lambda: _sibling_receipts(stage, stages))
    for name, stamp in receipt.outputs.items():
        file = stage.params.out_path / name
        if (now := _stamp(file)) is None:
            return f"{name} is missing"
        if now != stamp and not any(other.outputs.get(name) == now for other in siblings()):
            return f"{name} changed"
    return None


def _sibling_receipts(stage: Stage, stages: Sequence[Stage]) -> list[Receipt]:
    """A grid's stages of one notebook write some of the same files, such as the baselines' scores."""
    receipts = (read_receipt(other) for other in stages if other.notebook == stage.notebook)
    return [receipt for receipt in receipts if receipt]


def read_receipt(stage: Stage) -> Receipt | None:
    try:
        return read_json(_receipt_file(stage), "", Receipt.model_validate)
    except CondsumError:  # without a usable receipt, the stage runs again
        return None


def begin(stage: Stage, stages: Sequence[Stage]) -> Callable[[str | None], None]:
    """Void the stage's receipt. Call the result, with the error if there was one, to write the new one."""
    remove(_receipt_file(stage))
    inputs, files_before = _inputs(stage, stages), _input_stamps(stage)

    def end(error: str | None) -> None:
        # A file that the stage downloaded is no change. One that was edited meanwhile is.
        inputs["input files"] = digest(_input_stamps(stage) | files_before)
        written = [stage.executed, *_matches(stage, _LINKS[stage.notebook].writes), *_run_files(stage)]
        if isinstance(stage.params, SearchParameters):
            written.append(stage.params.winner_file)
        receipt = Receipt(inputs=inputs, outputs=_stamps(written, stage.params.out_path), error=error)
        write_json(_receipt_file(stage), receipt.model_dump())

    return end


def _inputs(stage: Stage, stages: Sequence[Stage]) -> dict[str, str]:
    earlier = [*map(_receipt_file, upstream(stage, stages)), *_matches(stage, _LINKS[stage.notebook].reads)]
    if isinstance(params := stage.params, EvaluateParameters | CompareParameters) and params.runs:
        for run in find_runs(params.out_path, params.runs):  # they may be another study's
            earlier.append(run.manifest_file)
            if isinstance(params, CompareParameters):
                earlier.append(run.path / "eval")
    inputs = {
        "parameters": digest(stage.params.model_dump(mode="json", exclude={"out_dir"})),
        "notebook": notebook_digest(read_notebook(stage.source)),
        "library": _library_digest(),
        "input files": digest(_input_stamps(stage)),
        "upstream results": digest(_stamps(earlier, stage.params.out_path)),
    }
    if isinstance(params, CompareParameters | ExploreParameters):
        # They leave out a result whose file has been edited, even before its own stage has run again.
        makers = [other for other in upstream(stage, stages) if not isinstance(other.given, DataParameters)]
        inputs["upstream input files"] = digest([_input_stamps(other) for other in makers])
    return inputs


def _input_stamps(stage: Stage) -> dict[str, str]:
    """The files and folders that a stage's parameters name. A Hub id names none, and so has no stamp."""
    params, plugins = stage.params, list(stage.plugins)
    named: list[object] = []  # names, perhaps in nested lists and dicts
    if isinstance(params, DataParameters):
        own = params.own.values()
        named = [params.data_dir, *(dataset.path for dataset in own)]
        plugins += [dataset.reader for dataset in own if dataset.reader]
    elif isinstance(params, TrainingParameters):
        named = [params.model, params.result_parameters().get("sentence_encoder")]
        if plugins:  # only a run knows which other modules of the user's they call
            named += [file for run in runs_of(stage) for file in run.manifest.plugin_files]
    elif isinstance(params, PlannerParameters):
        named = [params.run_parameters().model]
    elif isinstance(params, EvaluateParameters):
        named = [params.system_models, params.predictions, params.vectors]
        named += [params.bertscore_model, params.faithfulness_model]
    named += [spec.rpartition(":")[0] for spec in plugins if ":" in spec]
    paths = [path for name in _nested_strings(named) for path in matching(name)]
    return _stamps(paths, params.out_path)


def _nested_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _nested_strings(item)


def _receipt_file(stage: Stage) -> Path:
    return stage.executed.with_suffix(".json")


def _matches(stage: Stage, globs: Sequence[str]) -> list[Path]:
    return [path for pattern in globs for path in stage.params.out_path.glob(pattern)]


def _run_files(stage: Stage) -> list[Path]:
    """What later stages need of a training's run. Its checkpoint is the user's to delete."""
    return [file for run in runs_of(stage) for file in (run.manifest_file, run.history_file, run.model_dir)]


def _stamps(paths: Iterable[Path], out: Path) -> dict[str, str]:
    """A stamp for each file at or under `paths`, except hidden ones, such as locks and drafts."""
    files = []
    for path in paths:
        files.append(path)
        for folder, subfolders, names in os.walk(path, followlinks=True):
            # out_dir may lie inside data_dir.
            subfolders[:] = [name for name in subfolders if name[0] != "." and Path(folder, name) != out]
            files += [Path(folder, name) for name in names if name[0] != "."]
    files = [file for file in files if not is_model_card(file)]
    stamps = {file.relative_to(out) if file.is_relative_to(out) else file: _stamp(file) for file in files}
    return {name.as_posix(): stamp for name, stamp in stamps.items() if stamp}


def _stamp(file: Path) -> str | None:
    """Size and time of change, as make would see it: hashing gigabytes on every call is too slow."""
    if not file.is_file():
        return None
    status = file.stat()
    return f"{status.st_size}:{status.st_mtime_ns}"


@cache
def _library_digest() -> str:
    return digest([file.read_text(encoding="utf-8") for file in sorted(PACKAGE.rglob("[!.]*.py"))])
