"""A study: a folder of parameter files, read into validated stages on the data that can be had."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from condsum_lib.config import NOTEBOOKS, DataParameters, SearchParameters
from condsum_lib.config.base import Parameters
from condsum_lib.config.training import TrainingParameters
from condsum_lib.data.sources import missing_datasets
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.study.project import is_off, notebooks_for
from condsum_lib.study.stage import GRID, SEARCH, Stage, grid_points, parse_setting, read_grid, read_mapping
from condsum_lib.support.files import project_root, resolve
from condsum_lib.support.plugins import beside_study, from_root
from condsum_lib.support.progress import say


@dataclass(frozen=True)
class Study:
    name: str
    out_path: Path
    stages: list[Stage]
    overridden: frozenset[str]  # the names that `--set` gave
    as_written: list[Stage]  # the stages that the files would give without `--set`

    def select(self, names: Sequence[str]) -> list[Stage]:
        """The stages of the named notebooks; all of them, if none is named."""
        known = {stage.notebook for stage in self.stages}
        wanted = {Path(name).stem for name in names}
        for name in sorted(wanted - known):
            raise CondsumError(f"Study {self.name} has no notebook {name!r}. {suggest(name, known)}")
        chosen = [stage for stage in self.stages if not names or stage.notebook in wanted]
        searches = [stage.winner_of for stage in chosen]
        return [stage for stage in self.stages if stage in chosen or stage.given in searches]


def load_study(path: Path, settings: Mapping[str, str], out: Path | None = None) -> Study:
    """Read and validate every stage. `settings` override the grid, and the grid overrides the files."""
    folder = _find_folder(path)
    notebooks = notebooks_for(folder)
    files = _read_parameter_files(folder, notebooks)
    grid = read_grid(folder / GRID, list(files))
    models = [NOTEBOOKS[name] for name in files]
    if any("search" in entry for name in grid.keys() & files for entry in grid[name]):
        models.append(SearchParameters)
    declared = {name for model in models for name in model.model_fields}
    for name in sorted(settings.keys() - declared):
        raise CondsumError(f"No notebook of this study has a parameter {name!r}. {suggest(name, declared)}")
    out_dir = from_root(out.expanduser().resolve()) if out else _out_dir(folder, files, settings)
    stages: list[Stage] = []
    as_written: list[Stage] = []
    for notebook, values in files.items():
        stages_with = partial(_stages, notebooks / f"{notebook}.ipynb", folder, values, grid)
        try:
            planned = stages_with({**settings, "out_dir": out_dir})
        except CondsumError as error:
            raise CondsumError(f"{notebook}: {error}") from None
        stages += planned
        # The data stays as `--set` has it, since it decides which stand-ins the runs use.
        if settings and NOTEBOOKS[notebook] is not DataParameters:
            with suppress(CondsumError):  # the file may be valid only together with `--set`
                planned = stages_with({"out_dir": out_dir})
        as_written += planned
    _check_metrics(stages)
    choosers = [stage.label for stage in stages if stage.notebook == SEARCH]
    if len(set(choosers)) < len(choosers):
        raise CondsumError("Notebooks 03 and 04 have a search of the same name. Give each its own.")
    stages, as_written = _on_available_data(stages), _on_available_data(as_written, announce=False)
    return Study(folder.name, resolve(out_dir), stages, frozenset(settings), as_written)


def _find_folder(path: Path) -> Path:
    for folder in (path.resolve(), resolve(path)):
        if folder.is_dir():
            return folder
    studies = [f"params/{study.name}" for study in project_root().glob("params/*/")]
    advice = suggest(f"params/{path.name}", studies) if studies else "`condsum init DIR` creates some."
    raise CondsumError(f"{path} is not a folder of parameter files. {advice}")


def _read_parameter_files(folder: Path, notebooks: Path) -> dict[str, dict[str, Any]]:
    expected = [f"{notebook}.yaml" for notebook in NOTEBOOKS]
    # A file for a notebook that is not a stage, such as the benchmark, is there for bare papermill.
    allowed = {GRID, *expected, *(f"{source.stem}.yaml" for source in notebooks.glob("*.ipynb"))}
    for file in sorted(folder.glob("[!.]*")):
        meant_as_parameters = file.suffix.lower() in (".yaml", ".yml") or file.stem in NOTEBOOKS
        if meant_as_parameters and file.name not in allowed:
            raise CondsumError(f"{file} is named after no notebook. {suggest(file.name, [GRID, *expected])}")
    present = [folder / name for name in expected if (folder / name).is_file()]
    if not present:
        raise CondsumError(
            f"{folder} holds no parameter files. A study has at least one, such as {expected[0]}."
        )
    files = {file.stem: read_mapping(file) for file in present}
    # If one file turns `include_text` off, that becomes the default of every notebook that has it.
    if any(is_off(values.get("include_text")) for values in files.values()):
        for notebook, values in files.items():
            if "include_text" in NOTEBOOKS[notebook].model_fields:
                values.setdefault("include_text", False)
    return files


def _out_dir(folder: Path, files: Mapping[str, Mapping[str, Any]], settings: Mapping[str, str]) -> str:
    if "out_dir" in settings:
        return settings["out_dir"]
    given = [Parameters.check({"out_dir": file["out_dir"]}) for file in files.values() if "out_dir" in file]
    places = sorted({from_root(params.out_path) for params in given})
    if len(places) > 1:
        raise CondsumError(f"The files in {folder} disagree on out_dir: {', '.join(places)}. Pass --out.")
    return places[0] if places else f"reports/{folder.name}"


def _stages(
    source: Path,
    folder: Path,
    values: Mapping[str, Any],
    grid: Mapping[str, Any],
    settings: Mapping[str, str],
) -> list[Stage]:
    """A notebook's stages. Those that take a search's winner come last, after the stage that chooses it."""
    model = NOTEBOOKS[_existing(source).stem]
    forced = _settings_for(model, settings)
    distinct: dict[tuple[str, object], Stage] = {}  # a setting can make two points of the grid the same
    for overrides in grid_points(source.stem, grid):
        name = overrides.pop("winner_of", None)
        params = model.check(beside_study({**values, **overrides, **forced}, folder))
        search = None if name is None else _search(name, folder, grid, settings)
        stage = Stage(source, params, tuple(overrides), search, frozenset({*overrides, *forced}))
        distinct.setdefault((params.model_dump_json(), name), stage)
    first = [stage for stage in distinct.values() if not stage.winner_of]
    later = [stage for stage in distinct.values() if stage.winner_of]
    searches = dict.fromkeys(getattr(stage.given, "search", None) for stage in first)
    for stage in later:
        if (name := stage.winner_of and stage.winner_of.search) not in searches:
            raise CondsumError(f"winner_of names {name!r}, but none of its other runs has `search: {name}`.")
        if getattr(stage.given, "search", None):
            raise CondsumError("A run with winner_of cannot be in a search too.")
    choosers = [
        Stage(_existing(source.with_stem(SEARCH)), _search(name, folder, grid, settings), ("search",))
        for name in filter(None, searches)
    ]
    return [*first, *choosers, *later]


def _existing(source: Path) -> Path:
    if not source.is_file():
        raise CondsumError(f"{source} is missing. `condsum init` restores it.")
    return source


def _settings_for(model: type[Parameters], settings: Mapping[str, str]) -> dict[str, Any]:
    return {key: parse_setting(model, key, settings[key]) for key in settings if key in model.model_fields}


def _search(
    name: object, folder: Path, grid: Mapping[str, Any], settings: Mapping[str, str]
) -> SearchParameters:
    entries = [entry for key in grid.keys() & NOTEBOOKS for entry in grid[key] if entry.get("search") == name]
    lists = {key for entry in entries for key, value in entry.items() if isinstance(value, list)}
    given = beside_study({**grid.get(SEARCH, {}), **_settings_for(SearchParameters, settings)}, folder)
    return SearchParameters.check({**given, "search": name, "axes": sorted(lists - {"seed"})})


def _check_metrics(stages: Sequence[Stage]) -> None:
    """Refuse a misspelt metric now, rather than after the trainings."""
    if named := [metric for stage in stages for metric in stage.metrics]:
        from condsum_lib.evaluation.metrics import check_names  # slow to import

        check_names(named)


def _on_available_data(stages: Sequence[Stage], announce: bool = True) -> list[Stage]:
    """The stages, with each dataset that cannot be had replaced as notebook 01's `missing` says.

    A run is dropped if it has nothing left to train on, or has become the same as another.
    """
    builds = [stage.given for stage in stages if isinstance(stage.given, DataParameters)]
    missing = missing_datasets(builds[0]) if builds else {}
    if not missing:
        return list(stages)
    distinct: dict[object, Stage] = {}
    for stage in stages:
        if params := _with_stand_ins(stage.given, missing):
            adapted = stage if params is stage.given else replace(stage, given=params)
            distinct.setdefault((stage.notebook, params.model_dump_json(), repr(stage.winner_of)), adapted)
    runs = [stage.given for stage in distinct.values() if isinstance(stage.given, TrainingParameters)]
    if not runs:  # each then fails with its own message, which says how to get its data
        return list(stages)
    planned = sum(isinstance(stage.given, TrainingParameters) for stage in stages)
    if announce and len(runs) < planned:
        say(f"The study has {len(runs)} of its {planned} runs, since data_dir lacks {', '.join(missing)}.")
    searches = {run.search for run in runs}
    return [
        stage
        for stage in distinct.values()
        if not isinstance(stage.given, SearchParameters) or stage.given.search in searches
    ]


def _with_stand_ins(params: Parameters, missing: Mapping[str, str | None]) -> Parameters | None:
    changes: dict[str, object] = {}
    for setting in ("dataset", "target_task"):
        if (name := getattr(params, setting, "")) in missing:
            changes[setting] = missing[name]
    tasks = getattr(params, "tasks", None) or []
    if missing.keys() & tasks:
        replaced = [missing.get(name, name) for name in tasks]
        # A shared stand-in takes its last place, so that an ablation's equal rows become equal lists.
        changes["tasks"] = [
            name for at, name in enumerate(replaced) if name and name not in replaced[at + 1 :]
        ]
    if not all(changes.values()):
        return None
    return params.model_copy(update=changes) if changes else params
