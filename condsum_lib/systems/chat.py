"""A chat model at an OpenAI-compatible endpoint, as an entry of notebook 05's `systems`."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from condsum_lib.config.evaluation import DEFAULT_MAX_NEW_TOKENS
from condsum_lib.data.records import Record, Summary
from condsum_lib.data.truncation import shortened_prompt
from condsum_lib.runs.origins import Origin
from condsum_lib.systems.base import as_aspects, as_conditional
from condsum_lib.systems.cache import cached
from condsum_lib.systems.pretrained import Pretrained

if TYPE_CHECKING:
    from condsum_lib.baselines.chat import Endpoint

_SUMMARIZE = (
    "Summarize the text below in at most {words} words, and answer its question if it has one. "
    "Reply with the summary alone."
)
_LIST_ASPECTS = (
    "The text below covers at most {aspects} aspects. Summarize each in at most {words} words. "
    'Reply with one line per aspect, each starting with "- ", and nothing else.'
)


class ChatModel(Pretrained):
    """It gets the whole text unless its entry sets a limit, and an instruction unless it has a template."""

    def summarize(self, records: Sequence[Record]) -> list[Summary]:
        """Each reply may cost money, so it is saved as it comes, and as it was written."""
        from condsum_lib.baselines.chat import without_thoughts

        ask = cached(self.decode, self.folder, self.cache_key, self.progress_label, 1, retry_blank=True)
        replies = ask([*map(as_conditional, records)] if self._is_on_aspects else records)
        answers = [without_thoughts(str(reply)).strip() for reply in replies]
        if self._is_on_aspects:
            return [as_aspects(text, self.task.language) for text in answers]
        return list(answers)

    def decode(self, records: Sequence[Record]) -> list[Summary]:
        return [self._endpoint.reply([self._message(record)], self._reply_tokens) for record in records]

    @property
    def reads(self) -> set[str]:
        read = {"chat_model", "template", "truncation", "max_source_tokens"}
        if not self._is_on_aspects or self.entry.max_new_tokens:
            read.add("max_new_tokens")
        return read

    @property
    def cache_key(self) -> list[Any]:
        request = [self.entry.model, self._instruction, self.prompt.model_dump(), self._reply_tokens]
        return [*request, self._source_limit, self.truncation]

    def describe(self) -> str:
        limit = self._source_limit
        pieces = [
            "at an endpoint, temperature 0 where the model allows it",
            f"up to {self._reply_tokens} new tokens",
            f"documents cut to about {limit} tokens ({self.truncation})" if limit else "the whole input",
            f"prompt {self.entry.template!r}" if self.entry.template else f"told {self._instruction!r}",
        ]
        return ", ".join(pieces)

    def _origin(self, weights: Origin) -> Origin:
        """Nothing is decoded here, so neither our decoder nor its precision counts."""
        return super()._origin(weights).model_copy(update={"precision": None, "decoder": None})

    def _message(self, record: Record) -> dict[str, str]:
        """One user's turn, since some chat templates refuse a system message."""
        prompt, limit = self.prompt.model_copy(update={"name": ""}), self._source_limit
        text = shortened_prompt(prompt, record, limit, self.truncation) if limit else prompt.render(record)
        return {"role": "user", "content": f"{self._instruction}\n\n{text}".strip()}

    @property
    def _source_limit(self) -> int | None:
        return self.source_tokens if self.entry.max_source_tokens or self.entry.truncation else None

    @property
    def _reply_tokens(self) -> int:
        if self._is_on_aspects and not self.entry.max_new_tokens:
            return (self.task.max_aspects or 1) * (self._aspect_tokens + 2)  # a dash and a line break
        return self.decoding.max_new_tokens

    @property
    def _aspect_tokens(self) -> int:
        return self.task.max_summary_tokens or DEFAULT_MAX_NEW_TOKENS

    @property
    def _instruction(self) -> str:
        if self.entry.template:
            return ""
        if self._is_on_aspects:
            return _LIST_ASPECTS.format(aspects=self.task.max_aspects, words=self._aspect_tokens * 3 // 4)
        return _SUMMARIZE.format(words=self._reply_tokens * 3 // 4)

    @cached_property
    def _endpoint(self) -> "Endpoint":
        """Made on first use, so that stored replies are scored without a key."""
        from condsum_lib.baselines.chat import Endpoint

        return Endpoint(self.entry.model, keeps_cut_replies=True)
