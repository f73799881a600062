"""The datasets that condsum knows by name. The YAML files beside this one declare them."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field

from condsum_lib.config.base import Checked, OwnPlugin
from condsum_lib.config.data import (
    Columns,
    Disorder,
    FileOptions,
    Limits,
    OneOrMore,
    Split,
    TaskRole,
    TextField,
)
from condsum_lib.data.prompts import Prompt
from condsum_lib.data.records import Kind
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.support.files import digest, file_states

_FOLDER = Path(__file__).parent
# These say where a dataset is and what it is like. They do not shape its records.
DESCRIPTIVE = {
    "title", "origin", "licence", "sources", "downloads", "obtain", "stand_ins", "tried", "note", "compared",
}  # fmt: skip


class Url(Checked):
    url: str
    sha256: str | None = None  # without it, only the commit in the address pins the content


class HubSplit(Checked):
    hub: str
    config: str | None = None
    split: str
    revision: str | None = None


class Source(FileOptions):
    """One form in which a dataset comes: its files by split, and how to read them."""

    reader: str = "columns"
    variant: str = ""  # for a reader that makes several tasks from the same files
    files: dict[Split, OneOrMore]  # under data_dir
    own_reader: OwnPlugin | None = None  # a user's function, which turns a file into rows
    columns: Columns = Columns()
    question: str | None = None  # the condition of a row that has none
    own_names: list[str] = Field(default=[])  # in place of columns: the fields that a row may have as keys
    optional: list[TextField] = Field(default=[])  # fields that a row may leave empty
    tried: bool = False  # has the reader run on the real files?
    note: str = ""

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(path for paths in self.files.values() for path in paths))

    def absent_paths(self, data_dir: Path) -> list[str]:
        return [path for path in self.paths if not (data_dir / path).exists()]


class Entry(Limits):
    """A dataset. Its first source whose files are all there is read; failing that, one is downloaded."""

    title: str
    origin: str
    licence: str
    kind: Kind = "conditional"
    role: TaskRole = "train"
    prompt: Prompt = Prompt(name="")
    instruction: str = ""  # the template that replaces the prompt under `prompt_style: instruction`
    sources: list[Source]
    downloads: dict[str, Url | HubSplit] = Field(default={})  # by path under data_dir
    obtain: str = ""  # how to get what does not download
    stand_ins: list[str] = Field(default=[])
    validation_share: float = 0.1  # held out of train, where the files have no such split
    test_share: float = 0.0
    disorder: Disorder | None = None
    min_aspects: int = 2
    max_merged: int | None = None  # articles in a merged sample; None is max_aspects
    compared: list[TextField] = Field(default=["condition", "documents", "references"])  # for overlap
    training_split_of: str = ""  # an evaluation set of the same corpus, whose questions it may share
    synthetic: bool = False
    note: str = ""


def _declared(section: str) -> dict[str, Any]:
    return _sections(file_states(_FOLDER.glob("*.yaml")))[section]


@lru_cache(maxsize=1)
def _sections(file_states: object) -> dict[str, dict[str, Any]]:
    """The files are read again once one is edited, so that a running notebook sees the edit."""
    sections: dict[str, dict[str, Any]] = {"datasets": {}, "downloads": {}, "collections": {}, "entries": {}}
    for file in sorted(_FOLDER.glob("*.yaml")):
        for section, values in yaml.safe_load(file.read_bytes()).items():
            sections.setdefault(section, {}).update(values)
    for name, values in sections["datasets"].items():
        paths = [path for source in Entry.check(values).sources for path in source.paths]
        fetchable = {path: sections["downloads"][path] for path in paths if path in sections["downloads"]}
        sections["entries"][name] = Entry.check(values | {"downloads": fetchable})
    return sections


def catalog() -> dict[str, Entry]:
    return _declared("entries")


def entry_hashes(*names: str | None) -> dict[str, str]:
    """A task's `library`: a hash of what the catalog says about the records of these datasets."""

    def shaping(values: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if key not in DESCRIPTIVE}

    declared = {name: values for name, values in _declared("datasets").items() if name in names}
    return {
        f"catalog:{name}": digest([shaping(v), *map(shaping, v["sources"])]) for name, v in declared.items()
    }


def is_training_split(name: str, evaluation_set: str) -> bool:
    """Whether a dataset is the training split of an evaluation set, as qmsum_train is of qmsum."""
    return name in catalog() and catalog()[name].training_split_of == evaluation_set


def expand(names: Iterable[str]) -> list[str]:
    """Dataset names, with each collection replaced by its members."""
    datasets, collections = _declared("datasets"), _declared("collections")
    expanded = [member for name in names for member in collections.get(name, [name])]
    for name in expanded:
        if name not in datasets:
            raise CondsumError(
                f"The catalog has no dataset {name!r}. {suggest(name, [*datasets, *collections])}"
            )
    return list(dict.fromkeys(expanded))
