"""Parameters of notebook 04."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, field_validator

from condsum_lib.config.base import Checked, FromYaml, Name
from condsum_lib.config.training import PLUGIN, TrainingParameters

AspectSystemName = Literal["modabs", "cluster", "keywords", "classifier", "prompting", "lead"]
LayoutName = Literal["slots", "split"]

_CHAT_MODEL = "gpt-5.4-mini"


class ClusterGrid(Checked):
    """The paper searches UMAP's three settings. BERTopic's own topic size, 10, is for whole corpora."""

    n_neighbors: list[Annotated[int, Field(ge=2)]] = Field([2, 3, 5, 10], min_length=1)
    n_components: list[Annotated[int, Field(ge=1)]] = Field([2, 5], min_length=1)
    min_dist: list[Annotated[float, Field(ge=0, le=1)]] = Field([0.0, 0.1], min_length=1)
    min_topic_size: list[Annotated[int, Field(ge=2)]] = Field([2, 3], min_length=1)


class ModabsParameters(TrainingParameters):
    """Notebook 04."""

    system: AspectSystemName = Field(
        "modabs", description="or cluster, keywords, classifier, prompting or lead"
    )
    dataset: Name | None = Field(None, description="None is the one aspect dataset that notebook 01 built")
    as_led: bool = Field(False, description="turn a BART model into LED, which reads 16,384 tokens")
    max_source_tokens: int | None = Field(None, ge=16, description="None is the dataset's own limit")
    max_summary_tokens: int | None = Field(None, ge=2, description="per aspect; None is the dataset's limit")
    layout: LayoutName = Field("slots", description="slots: summaries in turn; split: at once, a slice each")
    summary_weight: float = Field(1.0, ge=0, description="λ1, on the summaries' cross-entropy")
    divergence_weight: float = Field(0.1, ge=0, description="λ2, on the divergence between summaries")
    count_weight: float = Field(0.5, ge=0, description="λ3, on the count; 0 leaves it to the end token")
    divergence_limit: Literal["sigmoid", "tanh"] = Field("tanh", description="sigmoid or tanh")
    divergence_scale: PositiveFloat = Field(10.0, description="nats; the divergence is divided by this first")
    learn_weights: bool = Field(False, description="let training rescale the three λ")
    extra_terms: Annotated[dict[str, float], FromYaml] = Field(
        {}, description="your own loss terms, as {file.py:Class: weight}"
    )
    head_rate_factor: PositiveFloat = Field(10.0, description="the new count head learns this much faster")
    sentence_encoder: str = Field(
        "sentence-transformers/all-MiniLM-L6-v2", min_length=1, description="for cluster and keywords"
    )
    cluster_grid: Annotated[ClusterGrid | None, FromYaml] = Field(
        None, description="BERTopic's settings to search; None is the grid of docs/modabs.md"
    )
    chat_model: str | None = Field(
        None, min_length=1, description=f"at OPENAI_BASE_URL; None is {_CHAT_MODEL}, or a stored run's own"
    )
    shots: int = Field(0, ge=0, description="for prompting: worked examples before each text")
    export_examples: int = Field(0, ge=0, description="for prompting: write a fine-tuning file of this size")

    @property
    def kind(self) -> str:
        return self.system

    @property
    def chat_model_name(self) -> str:
        return self.chat_model or _CHAT_MODEL

    def result_parameters(self) -> dict[str, Any]:
        """Only those that the system reads, so that a grid over λ does not train a baseline again."""
        values = super().result_parameters()
        if "chat_model" in values:
            values["chat_model"] = self.chat_model_name
        return values

    @field_validator("extra_terms")
    @classmethod
    def _terms_are_classes(cls, terms: dict[str, float]) -> dict[str, float]:
        # A capital keeps a term's name apart from the history's own fields.
        names = [spec.rpartition(":")[2] for spec in terms if re.fullmatch(PLUGIN, spec)]
        if len({name for name in names if name[0].isupper()}) < len(terms):
            raise ValueError(
                "each key is file.py:Class or Class, with a capital letter and a name of its own"
            )
        return terms
