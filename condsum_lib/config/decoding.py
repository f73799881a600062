"""Every setting that shapes generated text. None comes from a checkpoint's own configuration.

Notebook 05, its `systems`, `summarize` and `--decoding` all take the fields of `DecodingSettings`.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from condsum_lib.config.base import AUTO, Auto, Checked, FromYaml, NameOrPlugin, OneIsAList, OwnPlugin
from condsum_lib.config.training import Truncation
from condsum_lib.errors import suggest
from condsum_lib.support.plugins import Plugin

Backend = Literal["torch", "ctranslate2", "ctranslate2-int8"]
DEFAULT_MAX_NEW_TOKENS = 142  # as in the MTFT authors' code; it holds where no reference can be measured
_RERANKERS = ("consensus", "faithfulness")


class DecodingSettings(Checked):
    """As the user gives them. What they leave at auto is the model's own."""

    max_new_tokens: int | None = Field(None, ge=1, description="None follows the dataset's references")
    min_new_tokens: Auto[NonNegativeInt] = Field(AUTO, description="the end token is barred until then")
    usual_source: Auto[NonNegativeInt] = Field(
        AUTO, description="tokens; a shorter source gets a lower minimum, in proportion"
    )
    num_beams: Auto[PositiveInt] = Field(AUTO, description="1 is greedy; auto is 3 for a trained model")
    length_penalty: float = Field(1.0, description="for beam search; higher favours longer output")
    no_repeat_ngram_size: Auto[NonNegativeInt] = Field(AUTO, description="0 allows any repeat")
    source_contrast: Auto[NonNegativeFloat] = Field(AUTO, description="α of context-aware decoding; 0 is off")
    repetition_penalty: PositiveFloat = Field(1.0, description="above 1, a token is less likely once written")
    do_sample: bool = Field(False, description="draw each token; an item always gets the same draws")
    top_p: float = Field(1.0, gt=0, le=1, description="draw from the likeliest tokens that add up to this")
    sampling_temperature: PositiveFloat = Field(
        1.0, description="below 1, likely tokens are drawn more often"
    )
    logits_processors: Annotated[tuple[OwnPlugin, ...], OneIsAList, FromYaml] = Field(
        (), description="your own, each as file.py:Class or {class: ..., its arguments}"
    )
    candidates: PositiveInt = Field(1, description="so many samples or beams, of which rerank keeps one")
    rerank: NameOrPlugin = Field("consensus", description="consensus, faithfulness or file.py:Class")
    quote: bool = Field(False, description="the model may write only whole sentences of its input")
    recall_weight: PositiveFloat = Field(1.0, description="for extractive runs; higher keeps more sentences")
    backend: Backend = Field("torch", description="for MTFT: torch, ctranslate2 or ctranslate2-int8")

    def over(self, default: "Decoding") -> "Decoding":
        """These settings, with the default's for those left open. A default yields to a value that it defies.

        >>> DecodingSettings(max_new_tokens=20).over(Decoding(min_new_tokens=60, num_beams=3)).min_new_tokens
        20
        """
        given = {name: getattr(self, name, None) for name in Decoding.model_fields}
        given = {name: value for name, value in given.items() if value not in (AUTO, None)}
        values = default.model_dump()
        has_no_beams = self.do_sample or self.is_plainly_greedy
        values["num_beams"] = 1 if has_no_beams else max(default.num_beams, self.candidates)
        if self.is_plainly_greedy:
            values["source_contrast"] = 0
        if self.quote:
            values["no_repeat_ngram_size"] = 0
        if "min_new_tokens" in given:
            values |= {"max_new_tokens": max(default.max_new_tokens, self.min_new_tokens), "usual_source": 0}
        elif self.max_new_tokens:
            values["min_new_tokens"] = min(default.min_new_tokens, self.max_new_tokens)
        chosen = Decoding.check(values | given)  # what has no effect must not tell two decodings apart
        return Decoding.check({name: value for name, value in chosen if name not in chosen.unread})

    @property
    def goes_item_by_item(self) -> bool:
        return self.do_sample or bool(self.logits_processors) or self.candidates > 1

    @property
    def is_plainly_greedy(self) -> bool:
        """Quoting and CTranslate2 take the likeliest token that is allowed, and nothing else."""
        return self.quote or self.backend != "torch"

    @field_validator("rerank")
    @classmethod
    def _is_a_reranker(cls, rerank: str | Plugin) -> str | Plugin:
        if isinstance(rerank, str) and rerank not in _RERANKERS:
            raise ValueError(f"it is neither built in nor file.py:Class. {suggest(rerank, _RERANKERS)}")
        return rerank

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.max_new_tokens and self.min_new_tokens != AUTO and self.min_new_tokens > self.max_new_tokens:
            raise ValueError("min_new_tokens cannot exceed max_new_tokens.")
        has_beams, bans_repeats = self.num_beams not in (AUTO, 1), self.no_repeat_ngram_size not in (AUTO, 0)
        if has_beams and self.backend != "torch":
            raise ValueError("Only the torch backend does beam search. Use it, or set num_beams to 1.")
        if self.quote and (has_beams or bans_repeats or self.backend != "torch"):
            raise ValueError(
                "quote is greedy and repeats nothing. Remove num_beams, no_repeat_ngram_size and backend."
            )
        changes_scores = self.repetition_penalty != 1 or self.source_contrast not in (AUTO, 0)
        if self.is_plainly_greedy and (self.goes_item_by_item or changes_scores):
            raise ValueError(
                "With quote or CTranslate2, remove do_sample, repetition_penalty, source_contrast, "
                "logits_processors and candidates."
            )
        is_drawn = self.do_sample and not has_beams
        if self.num_beams != AUTO and self.candidates > self.num_beams and not is_drawn:
            raise ValueError(
                "Each candidate is a beam or a sample. Raise num_beams, or sample without beams."
            )
        return self


class SummarySettings(DecodingSettings):
    """What `summarize` takes. For what it leaves at None, the model has its own."""

    truncation: Truncation | None = None
    max_source_tokens: int | None = Field(None, ge=16)
    seed: NonNegativeInt = 0
    faithfulness_model: str | None = Field(None, min_length=1)


class Decoding(DecodingSettings):
    """As a model takes them, with nothing left open. Unless it is told otherwise, it is greedy.

    >>> Decoding().max_new_tokens, Decoding(min_new_tokens=200).max_new_tokens
    (142, 200)
    """

    max_new_tokens: int = Field(DEFAULT_MAX_NEW_TOKENS, ge=1)
    min_new_tokens: int = Field(0, ge=0)
    num_beams: int = Field(1, ge=1)
    no_repeat_ngram_size: int = Field(0, ge=0)
    source_contrast: float = Field(0.0, ge=0)
    usual_source: int = Field(0, ge=0)
    seed: NonNegativeInt = 0  # with an item's source, it fixes the draws
    faithfulness_model: str | None = None  # for `rerank`

    @property
    def unread(self) -> set[str]:
        """The settings that have no effect beside the others."""
        is_read = {
            "length_penalty": self.num_beams > 1,
            **dict.fromkeys(["top_p", "sampling_temperature", "seed"], self.do_sample),
            "rerank": self.candidates > 1,
            "faithfulness_model": self.candidates > 1 and self.rerank == "faithfulness",
        }
        return {name for name in is_read if not is_read[name]}

    @property
    def description(self) -> str:
        beam_search = f"{self.num_beams} beams, length penalty {self.length_penalty:g}"
        sampling = (
            f"sampled at temperature {self.sampling_temperature:g}, top-p {self.top_p:g}, seed {self.seed}"
        )
        shrinks = " (fewer for a short source)" if self.min_new_tokens and self.usual_source else ""
        pieces = [
            beam_search if self.num_beams > 1 else "" if self.do_sample else "greedy",
            sampling if self.do_sample else "",
            f"{self.min_new_tokens}{shrinks} to {self.max_new_tokens} new tokens",
            f"no repeated {self.no_repeat_ngram_size}-gram" if self.no_repeat_ngram_size else "",
            f"repetition penalty {self.repetition_penalty:g}" if self.repetition_penalty != 1 else "",
            *(f"with {processor}" for processor in self.logits_processors),
            f"the best of {self.candidates} by {self.rerank}" if self.candidates > 1 else "",
            f"context-aware (α = {self.source_contrast:g})" if self.source_contrast else "",
            "only sentences of the input" if self.quote else "",
            f"decoded by {self.backend}" if self.backend != "torch" else "",
        ]
        return ", ".join(filter(None, pieces))

    def minimum_for(self, source_tokens: int) -> int:
        """A model that must go on after its source has run out can only invent.

        >>> Decoding(min_new_tokens=60, usual_source=400).minimum_for(100)
        15
        """
        if source_tokens >= self.usual_source:
            return self.min_new_tokens
        return self.min_new_tokens * source_tokens // self.usual_source

    @model_validator(mode="before")
    @classmethod
    def _has_a_length(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("max_new_tokens") is None:
            return values | {"max_new_tokens": max(DEFAULT_MAX_NEW_TOKENS, values.get("min_new_tokens", 0))}
        return values
