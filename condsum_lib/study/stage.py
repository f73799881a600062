"""One execution of one notebook, and what makes several of it: `grid.yaml`, and values given with `--set`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from papermill.iorw import NoDatesSafeLoader

from condsum_lib.config import NOTEBOOKS, EvaluateParameters, SearchParameters
from condsum_lib.config.base import MAX_CHARACTERS, Parameters, load_yaml
from condsum_lib.config.training import BY_LOSS, TrainingParameters
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.support.files import digest
from condsum_lib.support.plugins import CLASS, Plugin, is_plugin_data, plugins_in
from condsum_lib.support.stamp import read_json

GRID, SEARCH = "grid.yaml", "choose_winner"
MAX_STAGES = 2000


@dataclass(frozen=True, eq=False)
class Stage:
    source: Path
    given: Parameters
    varied: tuple[str, ...] = ()  # the names that the grid set
    winner_of: SearchParameters | None = None
    pinned: frozenset[str] = frozenset()  # the names that a winner cannot change

    @property
    def notebook(self) -> str:
        return self.source.stem

    @property
    def params(self) -> Parameters:
        """As given; and once its search has a winner, with that one's settings."""
        try:
            return self.final_params()
        except CondsumError:  # the search has yet to choose, perhaps anew
            return self.given

    def final_params(self) -> Parameters:
        if not self.winner_of:
            return self.given
        try:
            advice = "Its search must finish first."
            winner = read_json(self.winner_of.winner_file, advice, lambda file: dict(file["parameters"]))
            inherited = {name: value for name, value in winner.items() if name not in self.pinned}
            return self.given.check(self.given.model_dump(exclude_unset=True) | inherited)
        except CondsumError as error:
            raise CondsumError(f"The winner of {self.winner_of.search} cannot be used. {error}") from None

    @property
    def parameters(self) -> dict[str, Any]:
        """What papermill injects: the values that were given, each as its proper type."""
        return self.params.model_dump(mode="json", exclude_unset=True)

    @property
    def metrics(self) -> list[str | Plugin]:
        """The metrics that the stage names."""
        if isinstance(self.given, SearchParameters):
            return [self.given.metric]
        if isinstance(self.given, TrainingParameters) and self.given.select_by != BY_LOSS:
            return [self.given.select_by]
        return self.given.extra_metrics if isinstance(self.given, EvaluateParameters) else []

    @property
    def plugins(self) -> list[tuple[Plugin, str]]:
        """The user's own code that the stage reads, each with the parameter that names it."""
        params = self.params
        read = params.result_parameters() if isinstance(params, TrainingParameters) else None
        return [(plugin, name) for plugin, name in plugins_in(params) if read is None or name in read]

    @cached_property
    def run_key(self) -> str | None:
        """The same for two trainings that differ only in settings which their one run does not read."""
        if isinstance(self.given, TrainingParameters) and not self.winner_of:
            return digest([self.given.kind, self.given.result_parameters()])
        return None

    @property
    def label(self) -> str:
        values = self.given.model_dump(mode="json")
        settings = [f"{name}={_brief(values[name])}" for name in self.varied]
        if self.winner_of:
            settings.append(f"winner_of={self.winner_of.search}")
        return " ".join([self.notebook, *settings])

    @property
    def executed(self) -> Path:
        """Where the executed notebook goes."""
        name = self.notebook
        if self.label != name:  # the hash tells apart labels that clean up to the same text
            label = re.sub(r"(?<=[=,\[])/[^=,]*/", "", self.label)  # errors name this file in the report
            name = re.sub(r"[^\w.=+]+", "-", label, flags=re.ASCII)[:100] + f"-{digest(self.label)[:6]}"
        return self.given.out_path / "executed" / f"{name}.ipynb"


def _brief(value: Any) -> str:
    """A value as a label shows it.

    >>> _brief(4.0), _brief(["a", "b"]), _brief({"class": "rules.py:Soft", "tau": 0.5})
    ('4', '[a,b]', 'rules.py:Soft tau=0.5')
    """
    if is_plugin_data(value):
        return " ".join([value[CLASS], *(f"{key}={_brief(value[key])}" for key in value if key != CLASS)])
    if isinstance(value, list):
        return f"[{','.join(map(_brief, value))}]"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


# The grid, and `--set`


def read_mapping(file: Path) -> dict[str, Any]:
    with file.open("rb") as stream:
        text = stream.read(MAX_CHARACTERS + 1)  # enough to tell that it is too long
    content = load_yaml(text, str(file), NoDatesSafeLoader)  # as bare papermill reads it
    if not isinstance(content, dict | None):
        raise CondsumError(f"{file} must hold `name: value` lines.")
    return {str(key): value for key, value in (content or {}).items()}


def read_grid(file: Path, notebooks: Sequence[str]) -> dict[str, Any]:
    grid = read_mapping(file) if file.exists() else {}
    for key, entries in grid.items():
        if key not in ("seeds", SEARCH, *notebooks):
            advice = (
                f"Add {key}.yaml to the study." if key in NOTEBOOKS else suggest(key, ["seeds", *notebooks])
            )
            raise CondsumError(f"{file} names {key!r}, which is not a stage of this study. {advice}")
        if key == SEARCH and not isinstance(entries, dict):
            raise CondsumError(f"In {file}, {key} must be a mapping, such as `{{metric: rouge2}}`.")
        if key in ("seeds", SEARCH):
            continue
        if not (isinstance(entries, list) and entries and all(isinstance(entry, dict) for entry in entries)):
            raise CondsumError(
                f"In {file}, {key} must be a list of overrides, such as `- {{gamma: [1, 4]}}`."
            )
        if any("out_dir" in entry for entry in entries):
            raise CondsumError(f"{file} sets out_dir, but a study has only one. Use --out.")
    # Counted before any stage is made, since a few short lists can cross to millions.
    count = sum(prod(map(len, axes.values())) for name in notebooks for axes in _entries(name, grid))
    if count > MAX_STAGES:
        amount = f"{count:,}" if count < 10**15 else "more than 10^15"
        raise CondsumError(
            f"{file} makes {amount} stages, and the limit is {MAX_STAGES:,}. The lists in an entry "
            "multiply, and so do the seeds. Shorten them, or split the study."
        )
    return grid


def grid_points(notebook: str, grid: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The overrides of each stage of a notebook: every combination that each entry stands for.

    >>> list(grid_points("03_train_mtft", {"03_train_mtft": [{"gamma": [1, 4], "tasks": ["a", "b"]}]}))
    [{'gamma': 1, 'tasks': ['a', 'b']}, {'gamma': 4, 'tasks': ['a', 'b']}]
    """
    for axes in _entries(notebook, grid):
        for combination in product(*axes.values()):
            yield dict(zip(axes, combination, strict=True))


def _entries(notebook: str, grid: Mapping[str, Any]) -> Iterator[dict[str, list[Any]]]:
    """For each entry, the values of each of its parameters."""
    for entry in grid.get(notebook, [{}]):
        if issubclass(NOTEBOOKS[notebook], TrainingParameters) and "seeds" in grid:
            entry = {**entry, "seed": entry.get("seed", grid["seeds"])}
        yield {name: _choices(notebook, name, value) for name, value in entry.items()}


def _choices(notebook: str, name: str, value: Any) -> list[Any]:
    is_one_list = isinstance(value, list) and not any(isinstance(item, list) for item in value)
    takes_a_list = "array" in _json_types(NOTEBOOKS[notebook], name)
    options = [value] if is_one_list and takes_a_list else _axis(name, value)
    return [variant for option in options for variant in _variants(name, option)]


def _axis(name: str, value: Any) -> list[Any]:
    if value == []:
        raise CondsumError(f"grid.yaml gives {name} an empty list, so nothing would run. Give it a value.")
    return value if isinstance(value, list) else [value]


def _variants(name: str, value: Any) -> list[Any]:
    """A value once for each combination of the lists among its plug-ins' arguments.

    >>> _variants("rules", ["uniform", {"class": "Soft", "tau": [1, 2]}])
    [['uniform', {'class': 'Soft', 'tau': 1}], ['uniform', {'class': 'Soft', 'tau': 2}]]
    """
    if not isinstance(value, dict | list):
        return [value]
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    has_axes = is_plugin_data(value) or (name == "extra_terms" and isinstance(value, dict))  # {term: weight}
    axes = [_axis(str(key), part) if has_axes else _variants(name, part) for key, part in parts]
    if prod(map(len, axes)) > MAX_STAGES:
        raise CondsumError(f"In grid.yaml, the lists in {name} multiply past {MAX_STAGES:,} stages.")
    return [
        dict(zip(value, each, strict=True)) if isinstance(value, dict) else [*each] for each in product(*axes)
    ]


def parse_setting(model: type[Parameters], name: str, text: str) -> Any:
    """What `--set name=text` means to this model.

    Scalars stay text, and the model converts them. Only it knows whether 007 is a number or a name.
    """
    types = _json_types(model, name)
    if text in ("null", "None") and "null" in types:
        return None
    if not (text.startswith(("[", "{")) and types & {"array", "object"}):
        return text
    try:
        return load_yaml(text, f"--set {name}")
    except CondsumError as error:
        raise CondsumError(f"{error}\nWrite it as [a, b] or {{a: 1}}.") from None


@cache
def _json_types(model: type[Parameters], name: str) -> set[str]:
    """The JSON types that a field accepts: none, if the model has no such field."""
    schema = model.model_json_schema()["properties"].get(name, {"anyOf": []})
    return {option.get("type", "object") for option in schema.get("anyOf", [schema])}  # else a nested model
