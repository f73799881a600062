"""The prompting baseline: a chat model is asked for a list of summaries."""

import json
import random
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from condsum_lib.baselines.chat import Endpoint, Message
from condsum_lib.config import ModabsParameters
from condsum_lib.config.training import Precision
from condsum_lib.data import Task
from condsum_lib.data.records import Record, one_line
from condsum_lib.data.sentences import list_items
from condsum_lib.errors import CondsumError
from condsum_lib.models.aspects import AspectSettings, AspectSummarizer, cut
from condsum_lib.models.chat import without_thoughts
from condsum_lib.support.files import write_json, write_text
from condsum_lib.support.pretrained import load_tokenizer
from condsum_lib.support.progress import say

_CHAT_FILE = "chat.json"
_INSTRUCTION = (
    "The user's text covers several aspects, and its sentences are shuffled. Find the aspects, at most "
    "{aspects}, and summarize each in at most {words} words. Reply with one line per aspect, each starting "
    'with "- ", and nothing else.'
)


class Chat(BaseModel):
    model: str
    opening: list[Message]  # the instruction, then any worked examples


class PromptingSummarizer(AspectSummarizer):
    def __init__(self, settings: AspectSettings, tokenizer: Any, chat: Chat) -> None:
        super().__init__(settings, tokenizer)
        self.chat = chat

    @classmethod
    def prepared(cls, params: ModabsParameters, task: Task) -> Self:
        settings = AspectSettings.of(params, task)
        text = _INSTRUCTION.format(aspects=settings.max_aspects, words=settings.max_summary_tokens * 3 // 4)
        chat = Chat(model=params.chat_model_name, opening=[{"role": "system", "content": text}])
        system = cls(settings, load_tokenizer(params.model), chat)
        for record in _drawn(task, params.shots, params.seed, "shots"):
            chat.opening += system._exchange(record)
        if params.export_examples:
            system._export(params, task)
        return system

    @classmethod
    def load(cls, folder: Path, precision: Precision) -> Self:
        chat = Chat.model_validate_json((folder / _CHAT_FILE).read_bytes())
        return cls(AspectSettings.load(folder), load_tokenizer(folder), chat)

    def save(self, folder: Path) -> None:
        self.tokenizer.save_pretrained(folder)
        self.settings.save(folder)
        write_json(folder / _CHAT_FILE, self.chat.model_dump())

    def reply(self, sentences: Sequence[str]) -> str:
        """The model's whole reply to a text, or "" if it gave none."""
        per_summary = self.settings.max_summary_tokens + 2  # a dash and a line break
        return self._endpoint.reply_within(
            lambda tokens: [*self.chat.opening, self._question(sentences, tokens)],
            self.settings.max_source_tokens,
            self.settings.max_aspects * per_summary,
        )

    def parse(self, reply: str) -> list[str]:
        """A reply that holds no list is malformed."""
        return self._within_limits(list_items(without_thoughts(reply)))

    def _summarize(self, texts: Sequence[Sequence[str]], count: int | None) -> list[list[str]]:
        summaries = []
        for sentences in texts:
            if not (reply := self.reply(sentences)):
                raise CondsumError(
                    f"{self.chat.model}'s reply was cut off, blank or filtered, even when asked again. "
                    "Try once more, or choose another chat_model."
                )
            summaries.append(self.parse(reply))
        return summaries

    def _export(self, params: ModabsParameters, task: Task) -> None:
        """Training texts in OpenAI's chat fine-tuning format. A larger export starts with a smaller one."""
        records = _drawn(task, params.export_examples, params.seed, "export_examples")
        chats = ({"messages": [self.chat.opening[0], *self._exchange(record)]} for record in records)
        file = Path("fine-tuning", f"{task.name}-{len(records)}-seed{params.seed}.jsonl")
        write_text(params.out_path / file, "".join(json.dumps(chat) + "\n" for chat in chats))
        say(f"The fine-tuning file is {file}.")

    @cached_property
    def _endpoint(self) -> Endpoint:
        """Made on first use, so that a run can be saved, and stored replies scored, without a key."""
        return Endpoint(self.chat.model)

    def _question(self, sentences: Sequence[str], tokens: int) -> Message:
        return {"role": "user", "content": cut(self.tokenizer, " ".join(sentences), tokens)}

    def _exchange(self, record: Record) -> list[Message]:
        """A training text, and the reply that its references make."""
        summaries = self._within_limits(map(one_line, record["references"]))
        answer = {"role": "assistant", "content": "\n".join(f"- {summary}" for summary in summaries)}
        return [self._question(record["sentences"], self.settings.max_source_tokens), answer]


def _drawn(task: Task, count: int, seed: int, setting: str) -> list[Record]:
    records = task.split("train")
    if count > len(records):
        raise CondsumError(f"{setting} is {count:,}, but {task.name} has {len(records):,} training texts.")
    return [records[row] for row in random.Random(seed).sample(range(len(records)), len(records))[:count]]
