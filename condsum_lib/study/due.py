"""Whether a stage must run: its stamp says what it last ran on, and what it left behind."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from condsum_lib.config import (
    CompareParameters,
    DataParameters,
    EvaluateParameters,
    ExploreParameters,
    PlannerParameters,
    SearchParameters,
)
from condsum_lib.config.training import TrainingParameters
from condsum_lib.data.retrieval import MULTILINGUAL_ENCODER, SENTENCE_ENCODER, downloaded_weights
from condsum_lib.errors import CondsumError
from condsum_lib.runs import Run, find_runs
from condsum_lib.runs.plan import REQUESTS, request_file
from condsum_lib.study.project import notebook_digest, read_notebook
from condsum_lib.study.stage import Stage
from condsum_lib.support import PACKAGE, migrate
from condsum_lib.support.files import digest, matching, remove
from condsum_lib.support.stamp import Stamp, is_model_card, read_json, write_versioned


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
        [*_MANIFESTS, *_SCORES, REQUESTS, "ratings"],
        ["scores.csv", "tables"],
    ),
}


class StageStamp(Stamp):
    """Written beside the executed notebook once a stage has ended."""

    outputs: dict[str, str] = {}  # the state of each file that it left
    error: str | None = None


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
    stamp = read_stamp(stage)
    if stamp is None:
        return "unfinished" if stage.executed.exists() else "new"
    if stamp.error:
        return "failed last time"
    for change in stamp.changes(_present(stage, stages)):
        return f"{change.part if change.part == 'parameters' else change} changed"
    # A grid's stages of one notebook write some of the same files, such as the baselines' scores.
    siblings = cache(lambda: [read_stamp(other) for other in stages if other.notebook == stage.notebook])
    for name, state in stamp.outputs.items():
        file = stage.params.out_path / name
        if (now := _state(file)) is None:
            return f"{name} is missing"
        if now != state and not any(other and other.outputs.get(name) == now for other in siblings()):
            return f"{name} changed"
    return None


def read_stamp(stage: Stage) -> StageStamp | None:
    try:
        return read_json(_stamp_file(stage), "", StageStamp.model_validate, migrate.stage)
    except CondsumError:  # without a usable stamp, the stage runs again
        return None


def begin(stage: Stage, stages: Sequence[Stage]) -> Callable[[str | None], None]:
    """Void the stage's stamp. Call the result, with the error if there was one, to write the new one."""
    migrate.adopt_outputs(read_stamp(stage), stage.params.out_path)
    remove(_stamp_file(stage))
    present, files_before = _present(stage, stages), _input_states(stage)

    def end(error: str | None) -> None:
        # A file that the stage downloaded is no change. One that was edited meanwhile is.
        present.inputs["input files"] = digest(_input_states(stage) | files_before)
        written = [stage.executed, *_matches(stage, _LINKS[stage.notebook].writes)]
        for run in runs_of(stage):  # its checkpoint is the user's to delete
            written += [run.manifest_file, run.history_file, run.model_dir]
        if isinstance(stage.params, SearchParameters):
            written.append(stage.params.winner_file)
        elif isinstance(stage.params, EvaluateParameters):
            written.append(request_file(stage.params.out_path, stage.executed.stem))
        present.outputs, present.error = _states(written, stage.params.out_path), error
        write_versioned(_stamp_file(stage), present.model_dump())

    return end


def _present(stage: Stage, stages: Sequence[Stage]) -> StageStamp:
    """Any change to the library counts. A rerun is quick, since each result has a stamp of its own."""
    earlier = [*map(_stamp_file, upstream(stage, stages)), *_matches(stage, _LINKS[stage.notebook].reads)]
    if isinstance(params := stage.params, EvaluateParameters | CompareParameters) and params.runs:
        for run in find_runs(params.out_path, params.runs):  # they may be another study's
            earlier.append(run.manifest_file)
            if isinstance(params, CompareParameters):
                earlier.append(run.path / "eval")
    inputs = {
        "notebook": notebook_digest(read_notebook(stage.source)),
        "library": _library_digest(),
        "input files": digest(_input_states(stage)),
        "upstream results": digest(_states(earlier, stage.params.out_path)),
    }
    if isinstance(params, CompareParameters | ExploreParameters):
        # They leave out a result whose file has been edited, even before its own stage has run again.
        makers = [other for other in upstream(stage, stages) if not isinstance(other.given, DataParameters)]
        inputs["upstream input files"] = digest([_input_states(other) for other in makers])
    parameters = params.model_dump(mode="json", exclude={"out_dir"})
    return StageStamp(kind="stage", parameters=parameters, inputs=inputs)


def _input_states(stage: Stage) -> dict[str, str]:
    """The files and folders that a stage's parameters name. A Hub id names none, and so has no state."""
    params, plugins = stage.params, [plugin for plugin, _ in stage.plugins]
    named: list[str | None] = []
    if isinstance(params, DataParameters):
        named = [params.data_dir]
        for dataset in params.own.values():
            named += dataset.path.values() if isinstance(dataset.path, dict) else [dataset.path]
    elif isinstance(params, TrainingParameters):
        named = [params.model, params.result_parameters().get("sentence_encoder")]
        if plugins:  # only a run knows which other modules of the user's they call
            named += [str(run.out_dir / file) for run in runs_of(stage) for file in run.manifest.files]
    elif isinstance(params, PlannerParameters):
        named = [params.run_parameters().model]
        plugins += params.run_parameters().plugins()
    elif isinstance(params, EvaluateParameters):
        named = [*params.system_models, params.vectors, params.bertscore_model, params.faithfulness_model]
        named += [str(plugin.arguments.get("model", "")) for plugin in plugins]  # a system's starting point
        named += [file for files in params.predictions.values() for file in files.values()]
        if params.semantic_baseline is None:  # once the encoder is here, there is another baseline
            named += map(downloaded_weights, (SENTENCE_ENCODER, MULTILINGUAL_ENCODER))
    named += [plugin.file for plugin in plugins]
    paths = [path for name in filter(None, named) for path in matching(name)]
    return _states(paths, params.out_path)


def _stamp_file(stage: Stage) -> Path:
    return stage.executed.with_suffix(".json")


def _matches(stage: Stage, globs: Sequence[str]) -> list[Path]:
    return [path for pattern in globs for path in stage.params.out_path.glob(pattern)]


def _states(paths: Iterable[Path], out: Path) -> dict[str, str]:
    """The state of each file at or under `paths`, except hidden ones, such as locks and drafts."""
    files = []
    for path in paths:
        files.append(path)
        for folder, subfolders, names in os.walk(path, followlinks=True):
            # out_dir may lie inside data_dir.
            subfolders[:] = [name for name in subfolders if name[0] != "." and Path(folder, name) != out]
            files += [Path(folder, name) for name in names if name[0] != "."]
    files = [file for file in files if not is_model_card(file)]
    states = {file.relative_to(out) if file.is_relative_to(out) else file: _state(file) for file in files}
    return {name.as_posix(): state for name, state in states.items() if state}


def _state(file: Path) -> str | None:
    """Size and time of change, as make would see it: hashing gigabytes on every call is too slow."""
    if not file.is_file():
        return None
    status = file.stat()
    return f"{status.st_size}:{status.st_mtime_ns}"


@cache
def _library_digest() -> str:
    """Of the code, the catalog and the published scores."""
    files = sorted([*PACKAGE.rglob("[!.]*.py"), *PACKAGE.glob("*/*/[!.]*.yaml")])
    return digest([file.read_text(encoding="utf-8") for file in files])
