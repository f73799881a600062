"""Asking a chat model, at any OpenAI-compatible endpoint.

The endpoint and its key come from the environment alone. So no notebook, run or report holds the key, and
a run from someone else cannot send it anywhere.
"""

import json
import os
import random
import re
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from condsum_lib.config import ModabsParameters
from condsum_lib.config.training import Precision
from condsum_lib.data import Task
from condsum_lib.errors import CondsumError
from condsum_lib.files import replacing, write_json
from condsum_lib.models.aspects import AspectSettings, AspectSummarizer, cut
from condsum_lib.models.objective import Record
from condsum_lib.pretrained import load_tokenizer

_CHAT_FILE = "chat.json"
_INSTRUCTION = (
    "The user's text covers several aspects, and its sentences are shuffled. Find the aspects, at most "
    "{aspects}, and summarize each in at most {words} words. Reply with one line per aspect, each starting "
    'with "- ", and nothing else.'
)
_LISTED = re.compile(r"^([ \t]*)(?:[-*•]|\d+[.)])[ \t]+(.+)", re.MULTILINE)
_THOUGHTS_AND_BOLD = re.compile(r"<think>.*?(?:</think>|\Z)|\*\*", re.DOTALL)
_PLACEHOLDER_LENGTH = 8  # a key as short as "none" may also be a word of a summary

Message = dict[str, str]


class Chat(BaseModel):
    model: str
    opening: list[Message]  # the instruction, then any worked examples


class Prompting(AspectSummarizer):
    def __init__(self, settings: AspectSettings, tokenizer: Any, chat: Chat) -> None:
        super().__init__(settings, tokenizer)
        self.chat = chat

    @classmethod
    def prepared(cls, params: ModabsParameters, task: Task) -> Self:
        settings = AspectSettings.of(params, task)
        text = _INSTRUCTION.format(aspects=settings.max_aspects, words=settings.max_summary_tokens * 3 // 4)
        chat = Chat(model=params.chat_model, opening=[{"role": "system", "content": text}])
        system = cls(settings, load_tokenizer(params.model), chat)
        for record in _drawn(task, params.shots, params.seed, "shots"):
            chat.opening += system.exchange(record)
        return system

    @classmethod
    def _load(cls, folder: Path, precision: Precision) -> Self:
        chat = Chat.model_validate_json((folder / _CHAT_FILE).read_bytes())
        return cls(AspectSettings.load(folder), load_tokenizer(folder), chat)

    def save(self, folder: Path) -> None:
        self.tokenizer.save_pretrained(folder)
        self.settings.save(folder)
        write_json(folder / _CHAT_FILE, self.chat.model_dump())

    def reply(self, sentences: Sequence[str]) -> str:
        client, settings = self._client, self.settings
        from openai import OpenAIError

        try:
            completion = client.chat.completions.create(
                model=self.chat.model,
                messages=[*self.chat.opening, self._question(sentences)],
                temperature=0,
                max_tokens=settings.max_aspects
                * (settings.max_summary_tokens + 2),  # a dash and a line break
            )
            text = (completion.choices[0].message.content or "").strip()
            return _without_key(text) if len(_key()) > _PLACEHOLDER_LENGTH else text
        except OpenAIError as error:
            cause = _without_key(str(error))
        except (AttributeError, IndexError, TypeError, ValueError):
            cause = "What came back is not a chat completion."
        # Out here, so that no traceback chains to an error that quotes the key.
        raise CondsumError(
            f"{self.chat.model} gave no reply. Check chat_model, OPENAI_BASE_URL and OPENAI_API_KEY. {cause}"
        )

    def parse(self, reply: str) -> list[str]:
        """The items of a list, but for those that head a deeper one. A reply that has none is malformed."""
        items = [*_LISTED.findall(_THOUGHTS_AND_BOLD.sub("", reply)), ("", "")]
        leaves = (text for (indent, text), (following, _) in pairwise(items) if len(following) <= len(indent))
        return self._within_limits(leaves)

    def _summarize(self, texts: Sequence[Sequence[str]], count: int | None) -> list[list[str]]:
        return [self.parse(self.reply(sentences)) for sentences in texts]

    @cached_property
    def _client(self) -> Any:
        if not find_spec("openai"):
            raise CondsumError("The prompting system needs the OpenAI client: pip install openai")
        if not (os.getenv("OPENAI_API_KEY") or os.getenv("OPENAI_BASE_URL")):
            raise CondsumError("Prompting needs OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own.")
        if not _key().isascii():
            raise CondsumError("OPENAI_API_KEY holds a character that no key has, such as a curly quote.")
        from openai import OpenAI

        try:
            return OpenAI(api_key=_key() or "none")  # the client insists on one; a local server does not
        except Exception as error:  # its HTTP library's own class, for an address that does not parse
            raise CondsumError(f"Check OPENAI_BASE_URL. {error}") from None

    def _question(self, sentences: Sequence[str]) -> Message:
        text = cut(self.tokenizer, " ".join(sentences), self.settings.max_source_tokens)
        return {"role": "user", "content": text}

    def exchange(self, record: Record) -> list[Message]:
        summaries = self._within_limits(" ".join(text.split()) for text in record["references"])
        answer = {"role": "assistant", "content": "\n".join(f"- {summary}" for summary in summaries)}
        return [self._question(record["sentences"]), answer]


def export_fine_tuning(params: ModabsParameters, task: Task) -> Path:
    """Training texts in OpenAI's chat fine-tuning format. A larger export starts with a smaller one."""
    system, count = Prompting.prepared(params, task), params.export_examples
    records = _drawn(task, count, params.seed, "export_examples")
    chats = ({"messages": [system.chat.opening[0], *system.exchange(record)]} for record in records)
    file = params.out_path / "fine-tuning" / f"{task.name}-{count}-seed{params.seed}.jsonl"
    with replacing(file) as draft:
        draft.write_text("".join(json.dumps(chat) + "\n" for chat in chats), encoding="utf-8")
    return file


def _drawn(task: Task, count: int, seed: int, setting: str) -> list[Record]:
    records = task.split("train")
    if count > len(records):
        raise CondsumError(f"{setting} is {count:,}, but {task.name} has {len(records):,} training texts.")
    return [records[row] for row in random.Random(seed).sample(range(len(records)), len(records))[:count]]


def _key() -> str:
    return os.getenv("OPENAI_API_KEY", "").strip()


def _without_key(text: str) -> str:
    """A server may quote the key that it refuses."""
    return text.replace(_key(), "[key]") if _key() else text
