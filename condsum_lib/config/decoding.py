"""Every setting that shapes generated text. None comes from a checkpoint's own configuration.

Notebook 05, its `systems`, `summarize` and `--decoding` all take the fields of `DecodingSettings`.
"""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from condsum_lib.config.base import AUTO, Auto, Checked

Backend = Literal["torch", "ctranslate2", "ctranslate2-int8"]
DEFAULT_MAX_NEW_TOKENS = 142  # as in the MTFT authors' code; it holds where no reference can be measured


class DecodingSettings(Checked):
    """As the user gives them. What they leave at auto is what won on the model's validation data."""

    max_new_tokens: int | None = Field(None, ge=1, description="None follows the dataset's references")
    min_new_tokens: Auto[NonNegativeInt] = Field(AUTO, description="the end token is barred until then")
    num_beams: Auto[PositiveInt] = Field(AUTO, description="1 is greedy; auto is what won after training")
    length_penalty: float = Field(1.0, description="for beam search; higher favours longer output")
    no_repeat_ngram_size: Auto[NonNegativeInt] = Field(AUTO, description="0 allows any repeat")
    quote: bool = Field(False, description="the model may write only whole sentences of its input")
    recall_weight: PositiveFloat = Field(1.0, description="for extractive runs; higher keeps more sentences")
    backend: Backend = Field("torch", description="for MTFT: torch, ctranslate2 or ctranslate2-int8")

    def over(self, default: "Decoding") -> "Decoding":
        """These settings, with the default's for those left open. A default yields to a value that it defies.

        >>> DecodingSettings(max_new_tokens=20).over(Decoding(min_new_tokens=60, num_beams=3)).min_new_tokens
        20
        """
        given = {name: getattr(self, name) for name in DecodingSettings.model_fields}
        given = {name: value for name, value in given.items() if value not in (AUTO, None)}
        values = default.model_dump()
        if self.quote or self.backend != "torch":
            values["num_beams"] = 1
        if self.quote:
            values["no_repeat_ngram_size"] = 0
        if "min_new_tokens" in given:
            values |= {"max_new_tokens": max(default.max_new_tokens, self.min_new_tokens), "usual_source": 0}
        elif self.max_new_tokens:
            values["min_new_tokens"] = min(default.min_new_tokens, self.max_new_tokens)
        return Decoding.check(values | given)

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
        return self


class Decoding(DecodingSettings):
    """As a model takes them, with nothing left open. Unless it is told otherwise, it is greedy.

    >>> Decoding().max_new_tokens, Decoding(min_new_tokens=200).max_new_tokens
    (142, 200)
    """

    max_new_tokens: int = Field(DEFAULT_MAX_NEW_TOKENS, ge=1)
    min_new_tokens: int = Field(0, ge=0)
    num_beams: int = Field(1, ge=1)
    no_repeat_ngram_size: int = Field(0, ge=0)
    usual_source: int = Field(0, ge=0)  # tokens of documents; with fewer, the minimum shrinks in proportion

    @property
    def description(self) -> str:
        beam_search = f"{self.num_beams} beams, length penalty {self.length_penalty:g}"
        shrinks = " (fewer for a short source)" if self.min_new_tokens and self.usual_source else ""
        pieces = [
            beam_search if self.num_beams > 1 else "greedy",
            f"{self.min_new_tokens}{shrinks} to {self.max_new_tokens} new tokens",
            f"no repeated {self.no_repeat_ngram_size}-gram" if self.no_repeat_ngram_size else "",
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
