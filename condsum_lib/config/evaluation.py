"""Parameters of the notebooks that use trained models: 05, 06, choose_winner and the playground."""

import re
from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    field_validator,
    model_validator,
)

from condsum_lib.config.base import PLUGIN, FromYaml, Name, NameOrPlugin, OneIsAList, Parameters
from condsum_lib.config.decoding import Decoding, DecodingSettings
from condsum_lib.config.training import Precision, Truncation
from condsum_lib.errors import CondsumError
from condsum_lib.support.plugins import Plugin, is_plugin_data
from condsum_lib.support.pretrained import model_folder

BERTSCORE_MODEL = "FacebookAI/roberta-large"
FAITHFULNESS_MODEL = "google/flan-t5-base"


class _EntrySettings(DecodingSettings):
    """What an entry of notebook 05's `systems` leaves out is the notebook's, or its run's."""

    template: str | None = Field(None, min_length=1)
    truncation: Truncation | None = None
    max_source_tokens: int | None = Field(None, ge=16)
    precision: Precision = "auto"

    @model_validator(mode="before")
    @classmethod
    def _none_is_left_out(cls, values: Any) -> Any:
        return {name: value for name, value in values.items() if value is not None}

    @property
    def decoding_settings(self) -> dict[str, Any]:
        """Those that it gives, and that so replace the notebook's."""
        return self.model_dump(include={*DecodingSettings.model_fields, "precision"}, exclude_unset=True)


class ChatEntry(_EntrySettings):
    """A model at the endpoint that OPENAI_BASE_URL names."""

    chat_model: str = Field(min_length=1)


class ModelEntry(_EntrySettings):
    """A model that runs here."""

    model: str = Field(min_length=1)

    @field_validator("model", mode="before")
    @classmethod
    def _a_run_means_its_model(cls, model: Any) -> Any:
        return model_folder(fspath(model)) if isinstance(model, str | PathLike) else model


def _check_system(entry: Any) -> Any:
    if isinstance(entry, _EntrySettings):
        return entry
    if isinstance(entry, Mapping) and not is_plugin_data(entry):
        if entry.keys() & {"endpoint", "url", "base_url"}:
            raise ValueError("write {chat_model: its name}, and set OPENAI_BASE_URL and OPENAI_API_KEY")
        return (ChatEntry if "chat_model" in entry else ModelEntry).check(entry)
    if not isinstance(entry, str) or re.fullmatch(PLUGIN, entry):
        return Plugin.of(entry)
    if "/" in entry and ".py" not in entry:
        return ModelEntry.check({"model": entry})
    raise ValueError(
        "a system is a class, file.py:Class, {model: a Hub id, a folder or a run} or {chat_model: a name}"
    )


def _system_as_data(entry: Plugin | _EntrySettings) -> str | dict[str, Any]:
    return entry.data if isinstance(entry, Plugin) else entry.model_dump(mode="json", exclude_unset=True)


SystemEntry = Annotated[
    Plugin | ModelEntry | ChatEntry,
    PlainValidator(_check_system, str | dict),
    PlainSerializer(_system_as_data, when_used="json"),
]


class EvaluateParameters(DecodingSettings, Parameters):
    """Notebook 05."""

    runs: str | None = Field(
        "*", description="a name, or a glob of folders under OUT/runs; None scores no run"
    )
    systems: Annotated[dict[Name, SystemEntry], FromYaml] = Field(
        {}, description="by name: file.py:Class, {model: a Hub id, ...} or {chat_model: a name, ...}"
    )
    predictions: Annotated[dict[Name, dict[Name, str]], FromYaml] = Field(
        {}, description="other systems' output, as {system: {dataset: file}}"
    )
    test_sets: Annotated[list[Name] | None, FromYaml] = Field(
        None, min_length=1, description="None is every built dataset that has a test split"
    )
    test_items: int | None = Field(None, ge=1, description="at most this many per dataset; None is all")
    validation_items: int = Field(200, ge=1, description="at most this many; they choose the winner")
    validation_sets: Annotated[list[Name] | None, FromYaml] = Field(
        None, min_length=1, description="for a test set with no validation split; None is the training tasks"
    )
    swapped_items: int = Field(200, ge=0, description="at most this many extra decodings for condition gain")
    source_budget: int | None = Field(None, ge=16, description="cut inputs further, to this many tokens")
    precision: Precision = Field("auto", description="auto is bf16 where the hardware has it, else fp32")
    num_processes: int = Field(1, ge=1, description="workers that share the decoding, one per GPU")
    lead_words: int | None = Field(None, ge=1, description="None is the median training reference, or 150")
    semantic_baseline: bool | None = Field(
        None, description="also extract by a sentence encoder; None is wherever it can be downloaded"
    )
    untuned_baseline: bool = Field(True, description="also decode each run's pretrained model")
    metric: str | None = Field(
        None,
        min_length=1,
        description="the headline; None is rougeL, rouge1 for aspects, coco_rougeL on the MTFT paper's sets",
    )
    extra_metrics: Annotated[list[NameOrPlugin], FromYaml] = Field(
        [],
        description="beside ROUGE and BLEU: faithfulness, meteor, bertscore, eacs, vecs, gms, file.py:Class",
    )
    bertscore_model: str = Field(BERTSCORE_MODEL, min_length=1, description="a Hub id or a folder")
    faithfulness_model: str = Field(FAITHFULNESS_MODEL, min_length=1, description="the checker, or chat:NAME")
    faithfulness_items: int | None = Field(None, ge=1, description="a seeded sample per dataset; None is all")
    vectors: str | None = Field(None, description="a word-vector text file, for eacs, vecs and gms")
    examples: int = Field(3, ge=0, le=20, description="how many worst, best and most different items to show")
    raters: int = Field(0, ge=0, description="write this many blind rating sheets per dataset")
    rated_items: int = Field(30, ge=1, description="items on a rating sheet")
    include_text: bool = Field(True, description="False quotes no dataset in notebooks or the report")

    @property
    def system_models(self) -> list[str]:
        return [entry.model for entry in self.systems.values() if isinstance(entry, ModelEntry)]

    def system_entry(self, name: str) -> str | dict[str, Any] | None:
        """An entry of `systems` as its scores record it, or None if there is no such entry."""
        return _system_as_data(self.systems[name]) if name in self.systems else None

    def for_entry(self, entry: _EntrySettings) -> Self:
        """The settings that one model decodes with. Workers get these, so they hold no user's class."""
        return self.model_copy(update={**entry.decoding_settings, "systems": {}, "extra_metrics": []})

    def changed(self, names: Iterable[str]) -> dict[str, Any]:
        """Those of the named parameters that are not at their defaults."""
        return self.model_dump(mode="json", include=set(names), exclude_defaults=True)

    @model_validator(mode="after")
    def _evaluation_is_possible(self) -> Self:
        for name, entry in self.systems.items():
            try:
                if isinstance(entry, _EntrySettings):
                    self.for_entry(entry).over(Decoding())
            except CondsumError as error:
                raise ValueError(f"The system {name}: {error}") from None
        if {"eacs", "vecs", "gms"} & set(self.extra_metrics) and not self.vectors:
            raise ValueError("eacs, vecs and gms need `vectors`: a file such as GloVe's glove.6B.300d.txt.")
        return self


class SearchParameters(Parameters):
    """The notebook choose_winner."""

    search: Name = Field("search", description="the runs with this `search` are the candidates")
    axes: Annotated[list[str], FromYaml] = Field(
        [], description="hand these over, even if no candidate differs"
    )
    metric: NameOrPlugin = Field("rouge1", description="a built-in metric, or file.py:Class")
    validation_sets: Annotated[list[Name] | None, FromYaml] = Field(
        None, min_length=1, description="None is the tasks that the candidates trained on"
    )
    validation_items: int = Field(200, ge=1, description="at most this many per dataset")
    precision: Precision = Field("auto", description="auto is bf16 where the hardware has it, else fp32")

    @property
    def evaluation(self) -> EvaluateParameters:
        """How its candidates are decoded and scored."""
        shared = self.model_dump(include=self.model_fields_set & EvaluateParameters.model_fields.keys())
        fixed = {"metric": None, "extra_metrics": [self.metric], "semantic_baseline": False}
        return EvaluateParameters.check(shared | fixed)

    @property
    def winner_file(self) -> Path:
        return self.out_path / "searches" / f"{self.search}.json"


class CompareParameters(Parameters):
    """Notebook 06."""

    runs: str = Field("*", description="a name, or a glob of folders under OUT/runs, or an absolute one")
    metric: str | None = Field(
        None, min_length=1, description="chooses the winner; None is the headline that notebook 05 recorded"
    )
    resamples: int = Field(5000, ge=100, description="for each interval and each paired test")
    alpha: float = Field(0.05, gt=0, lt=1, description="the tests' level; intervals cover 1 - alpha")
    rows: Annotated[list[str] | None, FromYaml] = Field(
        None, min_length=1, description="names or globs of systems, in order; None hides weaker baselines"
    )
    columns: Annotated[list[str] | None, FromYaml] = Field(
        None, min_length=1, description="the columns to show, in order, such as [rouge1, interval, words]"
    )
    names: Annotated[dict[str, Annotated[str, Field(pattern=r"\S")]], FromYaml] = Field(
        {}, description="your names for systems and columns, such as {lead: Lead, rouge1: R-1}"
    )
    group_by: Annotated[list[str], OneIsAList, FromYaml] = Field(
        ["condition"], description="any of condition, source_length and the columns of your own data"
    )
    include_text: bool = Field(True, description="False quotes no dataset in notebooks or the report")


class PlaygroundParameters(Parameters):
    runs: str = Field("*", description="a name, or a glob of folders under OUT/runs, to choose from")
    text: str = Field(
        "Lunch is nearly always bean stew. Winters bring thick fog.", description="to summarize"
    )
    question: str = Field("", description="for an MTFT run")
    task: str | None = Field(None, description="for an MTFT run: the task whose prompt to use")
    count: int | None = Field(None, ge=1, description="for a MODABS run; None lets it count the aspects")
    faithfulness_model: str | None = Field(
        None, min_length=1, description="marks unsupported sentences; None is the default, once downloaded"
    )
