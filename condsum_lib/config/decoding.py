"""Every setting that shapes generated text. None comes from a checkpoint's own configuration.

Notebook 05, its `systems`, `summarize` and `--decoding` all take the fields of `DecodingSettings`.
"""

from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from condsum_lib.config.base import Checked

Backend = Literal["torch", "ctranslate2", "ctranslate2-int8"]
DEFAULT_MAX_NEW_TOKENS = 142


class DecodingSettings(Checked):
    """As the user gives them."""

    max_new_tokens: int | None = Field(None, ge=1, description="None is the dataset's own limit, or 142")
    min_new_tokens: int = Field(0, ge=0, description="the end token is barred until then")
    num_beams: int = Field(1, ge=1, description="1 is greedy")
    length_penalty: float = Field(1.0, description="for beam search; higher favours longer output")
    no_repeat_ngram_size: int = Field(0, ge=0, description="0 allows any repeat")
    quote: bool = Field(False, description="the model may write only whole sentences of its input")
    recall_weight: PositiveFloat = Field(1.0, description="for extractive runs; higher keeps more sentences")
    backend: Backend = Field("torch", description="for MTFT: torch, ctranslate2 or ctranslate2-int8")

    def decoding(self, task_limit: int | None = None) -> "Decoding":
        """The settings resolved for a task. A maximum that the user did not set yields to their minimum."""
        limit = self.max_new_tokens or max(task_limit or DEFAULT_MAX_NEW_TOKENS, self.min_new_tokens)
        return Decoding.check(self.model_dump(include=set(Decoding.model_fields)) | {"max_new_tokens": limit})

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.max_new_tokens and self.min_new_tokens > self.max_new_tokens:
            raise ValueError("min_new_tokens cannot exceed max_new_tokens.")
        if self.num_beams > 1 and self.backend != "torch":
            raise ValueError("Only the torch backend does beam search. Use it, or set num_beams to 1.")
        if self.quote and (self.num_beams > 1 or self.no_repeat_ngram_size or self.backend != "torch"):
            raise ValueError(
                "quote is greedy and repeats nothing. Remove num_beams, no_repeat_ngram_size and backend."
            )
        return self


class Decoding(DecodingSettings):
    """As a model takes them, with a definite length.

    >>> Decoding().max_new_tokens, Decoding(min_new_tokens=200).max_new_tokens
    (142, 200)
    """

    max_new_tokens: int = Field(DEFAULT_MAX_NEW_TOKENS, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _has_a_length(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("max_new_tokens") is None:
            return DecodingSettings.check(values).decoding().model_dump()
        return values
