"""What MODABS and its baselines share: their limits, and the way that a trained one is used."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import BaseModel

from condsum_lib.config import ModabsParameters
from condsum_lib.config.training import AspectSystemName, LayoutName
from condsum_lib.data import Task
from condsum_lib.data.aspects import supporting_sentences
from condsum_lib.data.records import Record, check_record
from condsum_lib.data.truncation import text_start
from condsum_lib.errors import CondsumError
from condsum_lib.methods import ASPECT_SETTINGS
from condsum_lib.support.stamp import read_json, write_versioned


class AspectSettings(BaseModel):
    """What decoding must know of how a system was made."""

    system: AspectSystemName = "modabs"
    layout: LayoutName = "slots"
    max_aspects: int
    max_source_tokens: int
    max_summary_tokens: int
    counts_aspects: bool = True  # false if λ3 was 0, which leaves MODABS's count head untrained

    @classmethod
    def of(cls, params: ModabsParameters, task: Task) -> Self:
        return cls.model_validate({
            "system": params.system,
            "layout": params.layout,
            "max_aspects": task.max_aspects,
            "max_source_tokens": params.max_source_tokens or task.max_source_tokens,
            "max_summary_tokens": params.max_summary_tokens or task.max_summary_tokens,
            "counts_aspects": params.result_parameters().get("count_weight") != 0,
        })  # fmt: skip

    @classmethod
    def load(cls, folder: Path) -> Self:
        return read_json(
            folder / ASPECT_SETTINGS, "Restore it, or train the model again.", cls.model_validate
        )

    def save(self, folder: Path) -> None:
        write_versioned(folder / ASPECT_SETTINGS, self.model_dump())


class Aspect(NamedTuple):
    summary: str
    sentences: list[int]  # the source sentences that it rests on, counted from 0


class AspectSummarizer(ABC):
    """Finds a text's aspects and summarizes each. `load_summarizer` gives the one that a run holds."""

    takes_count: ClassVar[bool] = False  # whether it can be told how many summaries to write
    picks_sentences: ClassVar[bool] = False  # from the whole text, and not only from its first tokens

    def __init__(self, settings: AspectSettings, tokenizer: Any) -> None:
        self.settings, self.tokenizer = settings, tokenizer

    @abstractmethod
    def _summarize(self, texts: Sequence[Sequence[str]], count: int | None) -> list[list[str]]: ...

    def summarize(self, records: Iterable[Record], count: int | None = None) -> list[list[str]]:
        """Each record's summaries, from its `sentences`. Many records at once decode faster.

        With `count`, a MODABS model writes that many, instead of as many as it finds aspects.
        """
        system, most = self.settings.system, self.settings.max_aspects
        if count is not None and not self.takes_count:
            raise CondsumError(f"Only MODABS takes a count. A {system} system finds its own.")
        if count is not None and count not in range(1, most + 1):
            raise CondsumError(f"This model writes 1 to {most} summaries, so the count cannot be {count!r}.")
        texts = []
        for record in records:
            check_record(record, "aspects")
            texts.append(record["sentences"])
        if not all(any(map(str.strip, sentences)) for sentences in texts):
            raise CondsumError("A text is empty, so there is nothing to summarize.")
        return self._summarize(texts, count)

    def aspects(self, sentences: Sequence[str], count: int | None = None) -> list[Aspect]:
        """One text's summaries, each with the sentences that it rests on."""
        (summaries,) = self.summarize([{"sentences": sentences}], count)
        return list(map(Aspect, summaries, supporting_sentences(self._read(sentences), summaries)))

    @property
    def reading_limit(self) -> int | None:
        """How many of a text's tokens can reach a summary. None is all."""
        return None if self.picks_sentences else self.settings.max_source_tokens

    def _read(self, sentences: Sequence[str]) -> Sequence[str]:
        if not self.reading_limit:
            return sentences
        characters = len(cut(self.tokenizer, " ".join(sentences), self.reading_limit))
        starts = accumulate((len(sentence) + 1 for sentence in sentences[:-1]), initial=0)
        return sentences[: sum(start <= characters for start in starts)]

    def _within_limits(self, summaries: Iterable[str]) -> list[str]:
        """A baseline's summaries, held to MODABS's rules: its length and count, no blank and no repeat."""
        distinct: dict[tuple[str, ...], str] = {}
        for summary in summaries:
            summary = cut(self.tokenizer, summary, self.settings.max_summary_tokens)
            distinct.setdefault(wording(summary), summary)
        return [summary for words, summary in distinct.items() if words][: self.settings.max_aspects]


def wording(text: str) -> tuple[str, ...]:
    """What makes two summaries the same. A blank one has none."""
    return tuple(re.findall(r"\w+", text.casefold()))


def cut(tokenizer: Any, text: str, tokens: int) -> str:
    """The start of a text, as it was written: decoding its tokens would lose unknown characters."""
    spans = tokenizer(
        text_start(text, tokens + 1), add_special_tokens=False, return_offsets_mapping=True, verbose=False
    ).offset_mapping
    return (text[: spans[tokens - 1][1]] if len(spans) > tokens else text).strip()
