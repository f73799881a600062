"""What the catalog says about a dataset."""

from pathlib import Path

from pydantic import Field

from condsum_lib.config.base import Checked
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
    own_reader: str | None = None  # a user's function, which turns a file into rows
    columns: Columns = Columns()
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
