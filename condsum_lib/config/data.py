"""Parameters of notebook 01."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, field_validator, model_validator

from condsum_lib.config.base import AUTO, Auto, Checked, FromYaml, Name, OneIsAList, OwnPlugin, Parameters
from condsum_lib.config.training import PromptStyle, Truncation
from condsum_lib.errors import CondsumError, suggest

Split = Literal["train", "validation", "test"]
TaskRole = Literal["train", "evaluate"]
Disorder = Literal["merge", "shuffle"]
TextField = Literal["condition", "documents", "references"]
Missing = Literal["fail", "skip", "stand-in"]
OneOrMore = Annotated[list[str], OneIsAList]
Share = Annotated[float, Field(ge=0, lt=1)]

SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(["train", "training", "trainset"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev", "development", "devset", "eval"], "validation"),
    **dict.fromkeys(["test", "testing", "testset"], "test"),
}


def with_split_names(by_split: Any) -> Any:
    """A mapping whose keys are splits, under our names for them.

    >>> with_split_names({"Train": "a.csv", "dev": "b.csv"})
    {'train': 'a.csv', 'validation': 'b.csv'}
    """
    if not isinstance(by_split, Mapping):
        return by_split
    named = {}
    for given, value in by_split.items():
        if not (split := SPLIT_NAMES.get(str(given).lower())):
            raise CondsumError(f"There is no split {given!r}. {suggest(str(given), get_args(Split))}")
        if split in named:
            raise CondsumError(f"{given!r} names the {split} split a second time. Give it once.")
        named[split] = value
    return named


def language_code(given: str) -> str:
    """The ISO 639 code, from that code with or without a region, or from the language's English name.

    >>> [language_code(given) for given in ("de", "zh-Hans", "pt_BR", "German")]
    ['de', 'zh', 'pt', 'de']
    """
    from babel import Locale

    names = {code: name for code, name in Locale("en").languages.items() if code.isalpha()}
    codes = {name.casefold(): code for code, name in names.items()} | {code: code for code in names}
    language, *_ = re.split("[-_]", str(given).casefold())
    if language not in codes:
        raise CondsumError(
            f"There is no language {given!r}. Give its shortest ISO 639 code, such as en, de or zh."
        )
    return codes[language]


class Nested(Checked):
    """A mapping inside a parameter. A misspelt key gets the nearest name, as a parameter does."""

    @model_validator(mode="before")
    @classmethod
    def _keys_are_known(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"it has no key {key!r}. {suggest(str(key), cls.model_fields)}")
        return values


class Columns(Nested):
    """Which column of a file holds each field of a record."""

    id: str | None = None
    condition: str | None = None
    documents: OneOrMore = Field(default=[])
    references: OneOrMore = Field(default=[])
    choices: OneOrMore = Field(default=[])
    group: str | None = None  # rows with one value stay in one split; for aspects, they are one sample
    split: str | None = None


class FileOptions(Nested):
    """What cannot be read from a file itself."""

    encoding: str = "utf-8"
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    quoted: bool = True
    sheet: str | None = None
    language: Annotated[str, AfterValidator(language_code)] = Field("en", validate_default=False)
    each: OneOrMore = Field(default=[])  # lists whose elements are the rows

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError("name an encoding, such as utf-8, cp1252 or utf-16") from None
        return name


class Limits(Nested):
    """For aspect tasks, a limit that is left out becomes the training split's mean plus two s.d."""

    max_source_tokens: int | None = Field(None, ge=16)
    max_summary_tokens: int | None = Field(None, ge=2)
    max_aspects: int | None = Field(None, ge=2)


class OwnData(FileOptions, Limits):
    """One of the user's datasets. docs/own-data.md explains each key."""

    path: Annotated[str | dict[Split, str] | None, BeforeValidator(with_split_names)] = None
    hub: str | None = Field(None, pattern=r"^\w[\w.-]*(/\w[\w.-]*)?$")
    hub_config: Name | None = None
    hub_splits: Annotated[dict[Split, Name] | None, BeforeValidator(with_split_names)] = (
        None  # None is its own
    )
    catalog: Name | None = None
    reader: OwnPlugin | None = None
    columns: Columns = Columns()  # if none is named, the rows use the fields' own names
    question: str | None = None  # for every row that has no condition of its own
    task: Literal["summarize", "answer", "aspects"] = "summarize"
    disorder: Disorder | None = None
    role: TaskRole = "train"
    prompt_name: str | None = None
    template: str | None = None
    note: str = ""
    compared: list[TextField] | None = Field(None, min_length=1)
    validation_share: Share = 0.1
    test_share: Share = 0.1

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        columns = self.columns
        origins = sum(map(bool, [self.path, self.hub, self.catalog]))
        is_mapped = columns != Columns()
        rules = {
            "give exactly one of path, hub and catalog": origins == 1,
            "a catalog dataset has its own columns, so remove yours": not (self.catalog and is_mapped),
            "a catalog dataset takes no reader, each or question": not (
                self.catalog and (self.reader or self.each or self.question)
            ),
            "columns must name the references": not is_mapped or columns.references,
            "columns must name the documents (or set task: answer, and name the condition)": (
                not is_mapped or columns.documents or (self.task == "answer" and columns.condition)
            ),
            "only task: answer takes choices": self.task == "answer" or self.template or not columns.choices,
            "disorder needs task: aspects": self.task == "aspects" or not self.disorder,
            "only task: aspects takes max_aspects and max_source_tokens (training sets the others' limit)": (
                self.task == "aspects" or not (self.max_aspects or self.max_source_tokens)
            ),
            "an aspect task has no condition": self.task != "aspects"
            or not (columns.condition or self.question),
            "an aspect task has role: train": self.task != "aspects" or self.role == "train",
            "validation_share must be above 0, and the two shares must add up to less than 1": (
                0 < self.validation_share < 1 - self.test_share
            ),
        }
        for rule, holds in rules.items():
            if not holds:
                raise ValueError(rule)
        return self


class DataParameters(Parameters):
    """Notebook 01. `seed` picks the examples shown; the data depends on `data_seed` alone."""

    datasets: Annotated[list[Name] | None, FromYaml] = Field(
        None, description="datasets or collections from the catalog; None is the demo, unless own is set"
    )
    own: Annotated[dict[Name, OwnData], FromYaml] = Field(
        {}, description="your datasets; see docs/own-data.md"
    )
    shuffled_targets: Annotated[dict[Name, Name], FromYaml] = Field(
        {}, description="deliberately bad tasks: {new name: the task to copy}"
    )
    prompt_style: Auto[PromptStyle] = Field(
        AUTO, description="name or instruction, for every model; auto leaves it to each training"
    )
    missing: Missing = Field("fail", description="if a dataset cannot be had: fail, skip or stand-in")
    download: bool = Field(True, description="fetch open datasets that data_dir lacks")
    rebuild: bool = Field(False, description="build anew what another condsum built, even under runs")
    data_seed: int = Field(0, ge=0, description="fixes hold-outs and shuffles, whatever the training seed")
    max_train_examples: Annotated[PositiveInt | dict[Name, PositiveInt] | None, FromYaml] = Field(
        None, description="a random sample of each task, or {task: size}; None is all"
    )
    overlap: Literal["drop", "keep"] = Field(
        "drop", description="training rows that overlap an evaluation set: drop or keep"
    )
    tokenizer: str = Field("google-t5/t5-small", min_length=1, description="measures lengths")
    max_source_tokens: int = Field(512, ge=16, description="the limit to preview; training sets its own")
    truncation: Auto[Truncation] = Field(
        AUTO, description="the cut to preview: right, fair, nearest, semantic or hybrid"
    )
    include_text: bool = Field(True, description="False quotes no dataset in notebooks or the report")

    @property
    def from_catalog(self) -> list[str]:
        if self.datasets is None:
            return [] if self.own else ["demo"]
        return self.datasets

    def sample_size(self, task: str) -> int | None:
        sizes = self.max_train_examples
        return sizes.get(task) if isinstance(sizes, dict) else sizes

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not self.from_catalog and not self.own:
            raise ValueError(
                "There is nothing to build. Name a dataset in `datasets`, or add yours to `own`."
            )
        return self
