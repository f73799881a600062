"""A study: a folder of parameter files, read into validated stages."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from papermill.iorw import NoDatesSafeLoader

from condsum_lib.config import NOTEBOOKS, Parameters
from condsum_lib.config.training import TrainingParameters
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.files import digest, project_root, resolve
from condsum_lib.workflow.project import notebooks_for
from condsum_lib.workflow.values import expand, parse_setting

GRID = "grid.yaml"


@dataclass(frozen=True, eq=False)
class Stage:
    """One execution of one notebook."""

    source: Path
    params: Parameters
    varied: tuple[str, ...] = ()  # the names that the grid set

    @property
    def notebook(self) -> str:
        return self.source.stem

    @property
    def parameters(self) -> dict[str, Any]:
        """What papermill injects: the values that were given, each as its proper type."""
        return self.params.model_dump(mode="json", exclude_unset=True)

    @property
    def label(self) -> str:
        values = self.params.model_dump(mode="json")
        settings = (f"{name}={_brief(values[name])}" for name in self.varied)
        return " ".join([self.notebook, *settings])

    @property
    def executed(self) -> Path:
        """Where the executed notebook goes."""
        name = self.notebook
        if self.varied:  # the hash tells apart labels that clean up to the same text
            name = re.sub(r"[^\w.=+]+", "-", self.label, flags=re.ASCII)[:100] + f"-{digest(self.label)[:6]}"
        return self.params.out_path / "executed" / f"{name}.ipynb"


@dataclass(frozen=True)
class Study:
    name: str
    out_path: Path
    stages: list[Stage]

    def select(self, names: Sequence[str]) -> list[Stage]:
        """The stages of the named notebooks; all of them, if none is named."""
        known = {stage.notebook for stage in self.stages}
        wanted = {Path(name).stem for name in names}
        for name in sorted(wanted - known):
            raise CondsumError(f"Study {self.name} has no notebook {name!r}. {suggest(name, known)}")
        return [stage for stage in self.stages if not names or stage.notebook in wanted]


def load_study(path: Path, settings: Mapping[str, str], out: Path | None = None) -> Study:
    """Read and validate every stage. `settings` override the grid, and the grid overrides the files."""
    folder = _find_folder(path)
    notebooks = notebooks_for(folder)
    files = _read_parameter_files(folder, notebooks)
    grid = _read_grid(folder / GRID, list(files))
    _check_settings(settings, list(files))
    out_dir = _portable(out.expanduser().resolve()) if out else _out_dir(folder, files, settings)
    stages: list[Stage] = []
    for notebook, values in files.items():
        try:
            stages += _stages(notebooks / f"{notebook}.ipynb", values, grid, {**settings, "out_dir": out_dir})
        except CondsumError as error:
            raise CondsumError(f"{notebook}: {error}") from None
    return Study(folder.name, resolve(out_dir), stages)


def _stages(
    source: Path, values: Mapping[str, Any], grid: Mapping[str, Any], settings: Mapping[str, str]
) -> list[Stage]:
    if not source.is_file():
        raise CondsumError(f"{source} is missing. `condsum init` restores it.")
    model = NOTEBOOKS[source.stem]
    forced = {key: parse_setting(model, key, settings[key]) for key in settings if key in model.model_fields}
    distinct: dict[str, Stage] = {}  # a setting can make two points of the grid the same
    for overrides in _grid_points(source.stem, grid):
        params = model.check({**values, **overrides, **forced})
        distinct.setdefault(params.model_dump_json(), Stage(source, params, tuple(overrides)))
    return list(distinct.values())


def _grid_points(notebook: str, grid: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    model = NOTEBOOKS[notebook]
    for entry in grid.get(notebook, [{}]):
        if issubclass(model, TrainingParameters) and "seeds" in grid:
            entry = {**entry, "seed": entry.get("seed", grid["seeds"])}
        yield from expand(model, entry)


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
    return {file.stem: read_mapping(file) for file in present}


def _read_grid(file: Path, notebooks: Sequence[str]) -> dict[str, Any]:
    grid = read_mapping(file) if file.exists() else {}
    for key, entries in grid.items():
        if key not in ("seeds", *notebooks):
            advice = (
                f"Add {key}.yaml to the study." if key in NOTEBOOKS else suggest(key, ["seeds", *notebooks])
            )
            raise CondsumError(f"{file} names {key!r}, which is not a stage of this study. {advice}")
        if key == "seeds":
            continue
        if not (isinstance(entries, list) and entries and all(isinstance(entry, dict) for entry in entries)):
            raise CondsumError(
                f"In {file}, {key} must be a list of overrides, such as `- {{gamma: [1, 4]}}`."
            )
        if any("out_dir" in entry for entry in entries):
            raise CondsumError(f"{file} sets out_dir, but a study has only one. Use --out.")
    return grid


def read_mapping(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            content = yaml.load(stream, NoDatesSafeLoader)  # as bare papermill reads it
    except yaml.YAMLError as error:
        raise CondsumError(f"{file} is not valid YAML: {error}") from None
    if not isinstance(content, dict | None):
        raise CondsumError(f"{file} must hold `name: value` lines.")
    return {str(key): value for key, value in (content or {}).items()}


def _check_settings(settings: Mapping[str, str], notebooks: Sequence[str]) -> None:
    declared = {name for notebook in notebooks for name in NOTEBOOKS[notebook].model_fields}
    for name in sorted(settings.keys() - declared):
        raise CondsumError(f"No notebook of this study has a parameter {name!r}. {suggest(name, declared)}")


def _out_dir(folder: Path, files: Mapping[str, Mapping[str, Any]], settings: Mapping[str, str]) -> str:
    if "out_dir" in settings:
        return settings["out_dir"]
    given = [Parameters.check({"out_dir": file["out_dir"]}) for file in files.values() if "out_dir" in file]
    places = sorted({_portable(params.out_path) for params in given})
    if len(places) > 1:
        raise CondsumError(f"The files in {folder} disagree on out_dir: {', '.join(places)}. Pass --out.")
    return places[0] if places else f"reports/{folder.name}"


def _portable(path: Path) -> str:
    """Relative to the project where possible, so that a report does not show its author's home folder."""
    root = project_root()
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def _brief(value: Any) -> str:
    """A value as a label shows it.

    >>> _brief(4.0), _brief(["a", "b"])
    ('4', '[a,b]')
    """
    if isinstance(value, list):
        return f"[{','.join(map(_brief, value))}]"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
