"""Built datasets, and those that a training asks for.

`OUT/data/<name>/` holds `task.json` and an Arrow file per split.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from pydantic import BaseModel, ConfigDict, Field

from condsum_lib.config import ModabsParameters, MtftParameters
from condsum_lib.config.base import AUTO, Auto
from condsum_lib.config.data import TaskRole
from condsum_lib.config.training import PromptStyle, TrainingParameters
from condsum_lib.data.catalog import entry_hashes
from condsum_lib.data.prompts import Prompt
from condsum_lib.data.records import Kind, Record, Skipped, open_records
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.support import migrate
from condsum_lib.support.files import digest, file_states
from condsum_lib.support.stamp import Stamp, read_json, versioned_json

if TYPE_CHECKING:
    from datasets import Dataset


INDEX = "_index.json"  # the latest build's tasks; no task's name starts with an underscore
CATEGORIES = "categories.json"
_REBUILD = "Run notebook 01_build_data again."


class Overlap(BaseModel):
    """The rows of a training task that share a text with one evaluation set."""

    rows: dict[str, list[int]]  # by split
    matched: dict[str, int]  # how many of the evaluation set's distinct texts they hold, by field


def overlapping_rows(overlaps: Iterable[Overlap]) -> dict[str, list[int]]:
    """By split, the rows that are in any of these overlaps."""
    rows: dict[str, set[int]] = {}
    for overlap in overlaps:
        for split, found in overlap.rows.items():
            rows.setdefault(split, set()).update(found)
    return {split: sorted(found) for split, found in rows.items() if found}


class Task(BaseModel):
    """One built dataset. The role "train" has train and validation splits; any test split gets evaluated."""

    model_config = ConfigDict(frozen=True)

    path: Path = Field(exclude=True)
    name: str
    kind: Kind
    role: TaskRole
    prompt: Prompt
    instruction: str = ""  # the template that replaces it for a model that follows instructions
    prompt_style: Auto[PromptStyle] = AUTO  # if the build chose one for every model
    language: str = "en"
    origin: str = ""
    licence: str = ""
    synthetic: bool = False
    shuffled_from: str = ""  # of a deliberately bad task: the task that it copies
    note: str = ""  # a footnote for tables
    max_source_tokens: int | None = None
    max_summary_tokens: int | None = None
    max_aspects: int | None = None
    stored: dict[str, tuple[int, str]]  # by split: the Arrow file's row count and content hash
    skipped: dict[str, Skipped] = {}  # by reason
    overlaps: dict[str, Overlap] = {}  # by evaluation set
    dropped: dict[str, list[int]] = {}  # by split: stored rows that are hidden because they overlap
    compared: list[str] = ["condition", "documents", "references"]  # the test fields that overlap counts
    stamp: Stamp = Stamp(kind="task")
    checked_against: str = ""  # a hash of the test sets that were searched for overlaps
    train_share: float = Field(1.0, exclude=True)  # a training's view of the task; it is never stored

    @property
    def sizes(self) -> dict[str, int]:
        sizes = {name: rows - len(self.dropped.get(name, ())) for name, (rows, _) in self.stored.items()}
        if "train" in sizes:
            sizes["train"] = ceil(sizes["train"] * self.train_share)
        return sizes

    @property
    def fingerprint(self) -> str:
        """A hash of the records, prompt, limits and language. It is the same on any machine."""
        limits = [self.max_source_tokens, self.max_summary_tokens, self.max_aspects]
        language = [] if self.language == "en" else [self.language]
        return digest([self.stored, self.dropped, self.prompt.model_dump(), limits, *language])

    @property
    def out_dir(self) -> Path:
        return self.path.parent.parent

    def prompt_in(self, style: PromptStyle) -> Prompt:
        is_instructed = style == "instruction" and self.instruction and self.prompt_style == AUTO
        if not is_instructed:
            return self.prompt
        # A copy with shuffled targets keeps its name, so that a model can tell it from its original.
        return Prompt(name=self.name if self.shuffled_from else "", template=self.instruction)

    def staleness(self) -> str:
        """A sentence, if a file or a catalog entry that it was built from has been edited since."""
        entries = entry_hashes(self.name, self.stamp.parameters.get("catalog"))
        for change in self.stamp.changes(self.stamp.now(self.out_dir, entries)):
            return f"{change} has changed since {self.name} was built. {_REBUILD}"
        return ""

    def split(self, name: str) -> "Dataset":
        """The records of "train", "validation" or "test", memory-mapped."""
        if name not in self.stored:
            raise CondsumError(f"{self.name} has no {name!r} split. {suggest(name, self.stored)}")
        try:
            records = open_records(self.path / f"{name}.arrow")
        except (OSError, ValueError) as error:
            raise CondsumError(f"{self.path} is missing or damaged. {_REBUILD}") from error
        if self.language != "en":
            records = records.add_column("language", [self.language] * len(records))
        if hidden := set(self.dropped.get(name, ())):
            records = records.select([row for row in range(len(records)) if row not in hidden])
        if self.sizes[name] < len(records):  # the same sample for every seed, within any larger share's
            records = records.shuffle(seed=0, keep_in_memory=True).select(range(self.sizes[name]))
        return records

    def spread(self, split: str, most: int) -> list[Record]:
        """Records spread evenly over a split, since files are often sorted. Every seed gets the same ones."""
        records = self.split(split)
        count = min(len(records), most)
        return [records[i * len(records) // count] for i in range(count)]

    def categories(self) -> dict[str, dict[str, str]]:
        """For each column of the user's file that has few values: that of each held-out item, by its id."""
        file = self.path / CATEGORIES
        return read_json(file, _REBUILD, lambda stored: stored["columns"]) if file.exists() else {}

    def as_json(self) -> str:
        return versioned_json(self.model_dump(mode="json"))

    @classmethod
    def load(cls, path: Path) -> Self:
        return read_json(
            path / "task.json", _REBUILD, lambda task: cls.model_validate(task | {"path": path}), migrate.task
        )


def open_tasks(
    out_dir: Path,
    names: Sequence[str] | None = None,
    *,
    kind: Kind | None = None,
    role: TaskRole | None = None,
) -> dict[str, Task]:
    """The named tasks, or all those of the latest build, that are of this kind and role."""
    folder, index = Path(out_dir) / "data", _index(out_dir)
    built, tasks = index["tasks"], {}
    for name in built if names is None else names:
        if name not in built:
            advice = index["left_out"].get(name) or suggest(name, built)
            raise CondsumError(f"Notebook 01_build_data did not build {name!r} in {out_dir}. {advice}")
        task = Task.load(folder / name)
        if kind in (None, task.kind) and role in (None, task.role):
            tasks[name] = task
        elif names is not None:
            wanted = " and ".join(f"{k} {v!r}" for k, v in {"kind": kind, "role": role}.items() if v)
            raise CondsumError(
                f"{name} has kind {task.kind!r} and role {task.role!r}. Name a task with {wanted} here."
            )
    return tasks


def built_tasks(out_dir: Path) -> Mapping[str, Task]:
    """The tasks of the latest build. A folder that holds only runs or scores has none."""
    index = out_dir / "data" / INDEX
    if not index.exists():
        return {}
    return _remembered_tasks(out_dir, file_states([index, *out_dir.glob("data/[!.]*/task.json")]))


@lru_cache(maxsize=4)  # a table asks about every run on every test set
def _remembered_tasks(out_dir: Path, file_states: object) -> dict[str, Task]:
    return open_tasks(out_dir)


def built_names(out_dir: Path) -> list[str]:
    try:
        return _index(out_dir)["tasks"]
    except CondsumError:
        return []


def left_out(out_dir: Path) -> dict[str, str]:
    """The datasets that the latest build was asked for and skipped, each with what it lacks."""
    return _index(out_dir)["left_out"]


def substitutions(out_dir: Path) -> list[str]:
    """Footnotes on where the latest build, if there is one, differs from what its study asked for."""
    if not (Path(out_dir) / "data" / INDEX).exists():
        return []
    index = _index(out_dir)
    stand_ins = [f"{name} for {' and '.join(titles)}" for name, titles in index["stand_ins"].items()]
    listed = {"Stand-ins for missing datasets": stand_ins, "Missing, and left out": index["left_out"]}
    return [f"{heading}: {'; '.join(names)}." for heading, names in listed.items() if names]


def _index(out_dir: Path) -> dict[str, Any]:
    if not (file := Path(out_dir) / "data" / INDEX).exists():
        raise CondsumError(
            f"No data is built in {out_dir}. Run notebook 01_build_data first, or `build`, with this out_dir."
        )
    return read_json(file, _REBUILD, lambda index: index | {"tasks": list(index["tasks"])})


def training_tasks(params: TrainingParameters) -> dict[str, Task]:
    """The built tasks that a training's parameters ask for."""
    if isinstance(params, ModabsParameters):
        task = modabs_task(params)
        return {task.name: task}
    return mtft_tasks(cast(MtftParameters, params))


def mtft_tasks(params: MtftParameters) -> dict[str, Task]:
    built = open_tasks(params.out_path, params.tasks, kind="conditional", role="train")
    tasks = {name: _subsampled(task, params) for name, task in built.items() if name != params.target_task}
    target_task(params)  # a wrong name should fail before a model loads
    if not tasks:
        raise CondsumError(f"{params.out_path} has no training task. Add one to 01_build_data and run it.")
    if len({params.prompt_style, *(task.prompt_style for task in tasks.values())} - {AUTO}) > 1:
        raise CondsumError(
            f"prompt_style is {params.prompt_style}, but the data was built with the other style. Remove it "
            "from 01_build_data, and build again."
        )
    return tasks


def target_task(params: TrainingParameters) -> Task | None:
    if not (isinstance(params, MtftParameters) and params.target_task):
        return None
    (task,) = open_tasks(params.out_path, [params.target_task], kind="conditional").values()
    if not task.sizes.keys() & {"train", "validation"}:
        raise CondsumError(f"{task.name} has only test examples. Choose a target_task that has others.")
    return task


def modabs_task(params: ModabsParameters) -> Task:
    names = [params.dataset] if params.dataset else None
    tasks = open_tasks(params.out_path, names, kind="aspects", role="train")
    if not tasks:
        raise CondsumError(f"{params.out_path} has no aspect dataset. Add one to 01_build_data and run it.")
    if len(tasks) > 1:
        raise CondsumError(f"Several aspect datasets are built. Set dataset to one of: {', '.join(tasks)}.")
    return _subsampled(next(iter(tasks.values())), params)


def _subsampled(task: Task, params: TrainingParameters) -> Task:
    return task.model_copy(update={"train_share": params.train_share})
