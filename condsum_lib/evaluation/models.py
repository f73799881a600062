"""A model as a system on one dataset: a run, an untuned model, or an entry of `systems`.

A model is loaded only for a record that is not in its cache, and workers share what is left to decode.
"""

from abc import abstractmethod
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from functools import cache, cached_property, lru_cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from condsum_lib.baselines.chat import Endpoint, Message, cached_replies
from condsum_lib.config import Decoding, EvaluateParameters
from condsum_lib.config.decoding import DEFAULT_MAX_NEW_TOKENS, DecodingSettings
from condsum_lib.config.evaluation import ModelEntry
from condsum_lib.config.training import Precision, Truncation
from condsum_lib.data import Prompt, Task
from condsum_lib.data.records import Record, Summary
from condsum_lib.data.tokens import own_frame
from condsum_lib.data.truncation import rough_tokens, shortened_prompt, whole_source
from condsum_lib.methods import MTFT, Method
from condsum_lib.models.chat import source_frame, without_thoughts
from condsum_lib.models.system import Role, System, as_aspects, as_conditional, cached, plugin_code
from condsum_lib.resolution import Defaults, reply_limit
from condsum_lib.runs.folder import PROMPT_CODE, manifest_of, run_of
from condsum_lib.support.code_hashes import running_library_hashes
from condsum_lib.support.files import digest, resolve
from condsum_lib.support.plugins import plugins_in
from condsum_lib.support.pretrained import load_tokenizer
from condsum_lib.support.progress import say
from condsum_lib.support.stamp import Stamp, file_hashes
from condsum_lib.support.workers import Workers, gpus_for, results, thread_share

_SAVE_EVERY = {"cpu": 64, "cuda": 1024}  # items, for each worker
_DECODING_SETTINGS = ["source_budget", *DecodingSettings.model_fields, "precision"]
_WHOLE_INPUT = "the whole input, or as much as the server's context holds"
_SUMMARIZE = (
    "Summarize the text below in at most {words} words, and answer its question if it has one. "
    "Reply with the summary alone."
)
_LIST_ASPECTS = (
    "The text below covers at most {aspects} aspects. Summarize each in at most {words} words. "
    'Reply with one line per aspect, each starting with "- ", and nothing else.'
)
_running = ExitStack()  # the workers


class ModelSystem(System):
    def __init__(
        self,
        name: str,
        role: Role,
        folder: Path,
        model: ModelEntry,
        task: Task,
        params: EvaluateParameters,
        method: Method = MTFT,
        defaults: Defaults | None = None,
    ) -> None:
        self.name, self.role, self.folder = name, role, folder
        self.model, self.task, self.method = model, task, method
        self.params = params.for_entry(model)
        self.defaults = defaults or Defaults(model.model, manifest_of(resolve(model.model)))
        self.entry = params.system_entry(name) if role == "external" else None
        self.stamp = self._stamp()
        # The name of an entry of `systems` is the user's, and does not say which model it is.
        self.setting = f"{_brief_name(model.model)}: {self.describe()}" if self.entry else self.describe()

    @property
    def checkpoint(self) -> tuple[str, Precision]:
        """The same for every system that reads one model, however each names its folder."""
        folder = resolve(self.model.model)
        return str(folder) if folder.is_dir() else self.model.model, self.params.precision

    @property
    def summarizer(self) -> Any:
        return _load(*self.checkpoint)

    @property
    def reads(self) -> set[str]:
        """The settings, of notebook 05 and of its own entry, that shape its summaries."""
        return {"precision"}

    @property
    def resolved(self) -> list[Any]:
        """What those settings come to on this dataset, if that depends on it."""
        return []

    @property
    def progress_label(self) -> str:
        return f"{self.name} on {self.task.name}"

    @abstractmethod
    def describe(self) -> str:
        """How it makes its summaries, for the reader."""

    @abstractmethod
    def decode(self, records: Sequence[Record]) -> list[Summary]:
        """Run the model on records that are not in the cache."""

    def summarize(self, records: Sequence[Record]) -> list[Summary]:
        from condsum_lib.support.devices import default_device  # imports torch

        save_every = _SAVE_EVERY[default_device().type] * self.params.num_processes
        store = self.folder / "decoded" / self.stamp.key
        return cached(self._decode_in_workers, records, store, self.progress_label, save_every)

    def summarize_with(self, records: Sequence[Record], **settings: Any) -> list[Summary]:
        """As an entry of `systems` with these settings would."""
        entry = ModelEntry.check({"model": self.model.model, **settings})
        other = type(self)(self.name, self.role, self.folder, entry, self.task, self.params, self.method)
        return other.summarize(records)

    def ignored(self, params: EvaluateParameters) -> list[str]:
        given = [*params.changed(_DECODING_SETTINGS), *(self.entry if isinstance(self.entry, dict) else ())]
        return [name for name in dict.fromkeys(given) if name not in {"model", *self.reads}]

    def release(self) -> None:
        _load.cache_clear()
        _workers.cache_clear()
        _running.close()

    def _decode_in_workers(self, records: Sequence[Record]) -> list[Summary]:
        """Each worker keeps a model until `release`, and takes every nth record."""
        if (count := self.params.num_processes) == 1:
            return self.decode(records)
        for plugin, _ in plugins_in(self.params):
            plugin.require_importable()
        busy = enumerate(_workers(count)[: len(records)])
        shards = results([worker.submit(self.decode, records[n::count]) for n, worker in busy])
        return [shards[row % count][row // count] for row in range(len(records))]

    def _stamp(self) -> Stamp:
        """Its parameters are those that notebook 05 gave, since tables name a row by them."""
        from condsum_lib.support.devices import compute_dtype  # imports torch

        settings = self.params.model_dump(
            mode="json", include=self.reads - self.model.decoding_settings.keys()
        )
        if "precision" in self.reads:
            settings["precision"] = "bf16" if compute_dtype(self.params.precision).itemsize == 2 else "fp32"
        files = file_hashes([resolve(self.model.model)], self.params.out_path)
        hashes, sources = plugin_code(self.params.model_dump(include=self.reads))
        return Stamp(
            kind="scores",
            parameters=settings,
            inputs={
                "model": next(iter(files.values()), self.model.model),
                "decoding": digest([self.entry, self.resolved, *hashes]),
            },
            files=files | file_hashes(sources, self.params.out_path),
            library=running_library_hashes([self.method.summarizer, PROMPT_CODE]),
        )


class AbstractiveModel(ModelSystem):
    """It is given a prompt. On an aspect dataset it decodes greedily, and each sentence is an aspect."""

    def summarize(self, records: Sequence[Record]) -> list[Summary]:
        if not self._is_on_aspects:
            return self._texts(records)
        texts = self._texts([as_conditional(record) for record in records])
        return [as_aspects(str(text), self.task.language) for text in texts]

    def decode(self, records: Sequence[Record]) -> list[Summary]:
        return self.summarizer.summarize(
            records, self.prompt, self.decoding, self.source_tokens, self.truncation
        )

    @property
    def prompt(self) -> Prompt:
        if self.model.template:
            return Prompt.check({"name": "", "template": self.model.template})
        return self._own_prompt

    @cached_property
    def decoding(self) -> Decoding:
        task = self.task
        if not self._is_on_aspects:
            return self.params.over(self.defaults.decoding_for(task))
        all_aspects = (task.max_summary_tokens or 1) * (task.max_aspects or 1)
        return self.model.over(Decoding(max_new_tokens=min(all_aspects, DEFAULT_MAX_NEW_TOKENS)))

    @property
    def source_tokens(self) -> int:
        limit = self.model.max_source_tokens or self.defaults.source_tokens
        return limit if self._is_on_aspects else min(limit, self.params.source_budget or limit)

    @property
    def truncation(self) -> Truncation:
        if self.model.truncation or self._is_on_aspects:
            return self.model.truncation or "right"
        return self.defaults.truncation({self.task.language})

    def cuts(self, records: Sequence[Record]) -> list[bool] | None:
        texts = map(as_conditional, records) if self._is_on_aspects else records
        tokenizer, limit = self.defaults.tokenizer, self.source_tokens
        frame = source_frame(self.model.model, tokenizer)
        return [not whole_source(tokenizer, self.prompt, text, limit, frame) for text in texts]

    @property
    def reads(self) -> set[str]:
        generation = {"source_budget", *DecodingSettings.model_fields} - {
            "recall_weight",
            *self.decoding.unread,
        }
        if self._is_on_aspects:
            generation &= self.model.decoding_settings.keys()
        return {"precision", "template", "truncation", "max_source_tokens", *generation}

    @property
    def resolved(self) -> list[Any]:
        return [
            self.prompt.model_dump(),
            self.decoding.model_dump(mode="json"),
            self.source_tokens,
            self.truncation,
        ]

    def describe(self) -> str:
        pieces = [
            self.decoding.description,
            f"input cut to {self.source_tokens} tokens ({self.truncation})",
            f"prompt {self.model.template!r}" if self.model.template else "",
        ]
        described = ", ".join(filter(None, pieces))
        return f"{described}; each sentence is an aspect" if self._is_on_aspects else described

    def _texts(self, records: Sequence[Record]) -> list[Summary]:
        return super().summarize(records)

    @property
    def _own_prompt(self) -> Prompt:
        return Prompt(name="") if self._is_on_aspects else self.task.prompt_in(self.defaults.prompt_style)

    @property
    def _is_on_aspects(self) -> bool:
        return self.task.kind == "aspects"


class ExtractiveModel(AbstractiveModel):
    @property
    def reads(self) -> set[str]:
        return {"precision", "max_source_tokens", "recall_weight"}

    @property
    def resolved(self) -> list[Any]:
        return [self.source_tokens]

    def cuts(self, records: Sequence[Record]) -> None:
        """It reads a text in windows, and so all of it."""

    def describe(self) -> str:
        return f"source sentences, for the best expected F with β = {self.params.recall_weight:g}"


class AspectModel(ModelSystem):
    def describe(self) -> str:
        return self.method.description

    def cuts(self, records: Sequence[Record]) -> list[bool] | None:
        from condsum_lib.models.aspects import AspectSettings  # imports scikit-learn

        if resolve_name(self.method.summarizer).picks_sentences:
            return None
        tokenizer = load_tokenizer(self.model.model)
        limit = AspectSettings.load(resolve(self.model.model)).max_source_tokens
        prompt, frame = Prompt(name=""), own_frame(tokenizer)
        return [not whole_source(tokenizer, prompt, as_conditional(each), limit, frame) for each in records]

    def decode(self, records: Sequence[Record]) -> list[Summary]:
        return self.summarizer.summarize(records)


class PromptedAspectModel(AspectModel):
    """A run of the prompting baseline. Its replies are saved as they were written, and parsed each time."""

    @property
    def reads(self) -> set[str]:
        return set()

    def describe(self) -> str:
        manifest = manifest_of(resolve(self.model.model))
        settings = "{chat_model}, {shots}-shot, ".format_map(manifest.parameters) if manifest else ""
        return settings + self.method.description

    def summarize(self, records: Sequence[Record]) -> list[Summary]:
        def ask(record: Record) -> str:
            return self.summarizer.reply(record["sentences"])

        # A run's own folder holds only its replies. That of an entry of `systems` may hold another run's.
        key = ["replies", *self.stamp.files.values()] if self.role == "external" else "replies"
        replies = cached_replies(ask, records, self.folder, key, self.progress_label)
        summaries = [self.summarizer.parse(reply) for reply in replies]
        say(f"{self.progress_label}: {summaries.count([]):,} of {len(summaries):,} replies are malformed.")
        return summaries


class ChatModel(AbstractiveModel):
    """It gets the whole text unless its entry sets a limit, and an instruction unless it has a template."""

    @property
    def reads(self) -> set[str]:
        read = {"chat_model", "template", "truncation", "max_source_tokens"}
        return read | {"max_new_tokens"} if not self._is_on_aspects or self.model.max_new_tokens else read

    @property
    def resolved(self) -> list[Any]:
        request = [self.model.model, self._instruction, self.prompt.model_dump(), self._reply_tokens]
        return [*request, self._source_limit, self.truncation if self._source_limit else "right"]

    def describe(self) -> str:
        limit = self._source_limit
        pieces = [
            "at an endpoint, temperature 0 where the model allows it",
            f"up to {self._reply_tokens} new tokens",
            f"documents cut to about {limit} tokens ({self.truncation})" if limit else _WHOLE_INPUT,
            f"prompt {self.model.template!r}" if self.model.template else f"told {self._instruction!r}",
        ]
        return ", ".join(pieces)

    @property
    def competes(self) -> bool:
        """Whether it is sent validation items. One that was first scored without them runs up no new bill."""
        return (self.folder / "validation").is_dir() or not (self.folder / "test").is_dir()

    def _texts(self, records: Sequence[Record]) -> list[Summary]:
        if self.competes:  # and it still does if it is interrupted before its first validation score
            (self.folder / "validation").mkdir(parents=True, exist_ok=True)
        replies = cached_replies(self._reply, records, self.folder, self.resolved, self.progress_label)
        return [without_thoughts(reply).strip() for reply in replies]

    def _reply(self, record: Record) -> str:
        """To one user's turn, since some chat templates refuse a system message."""
        prompt = self.prompt.model_copy(update={"name": ""})
        length = len(rough_tokens([whole := prompt.render(record)])[0])

        def messages(limit: int) -> list[Message]:
            is_cut = self._source_limit or limit < length
            text = shortened_prompt(prompt, record, limit, self.truncation) if is_cut else whole
            return [{"role": "user", "content": f"{self._instruction}\n\n{text}".strip()}]

        return self._endpoint.reply_within(messages, self._source_limit or length, self._reply_tokens)

    def cuts(self, records: Sequence[Record]) -> None:
        """Its tokenizer is unknown."""

    @property
    def _own_prompt(self) -> Prompt:
        return Prompt(name="") if self._is_on_aspects else self.task.prompt

    @property
    def _source_limit(self) -> int | None:
        return self.source_tokens if self.model.max_source_tokens or self.model.truncation else None

    @property
    def _reply_tokens(self) -> int:
        if self._is_on_aspects and not self.model.max_new_tokens:
            return (self.task.max_aspects or 1) * (self._summary_tokens + 2)  # a dash and a line break
        settings = self.model if self._is_on_aspects else self.params
        return settings.over(Decoding(max_new_tokens=self._summary_tokens)).max_new_tokens

    @cached_property
    def _summary_tokens(self) -> int:
        return reply_limit(self.task)

    @property
    def _instruction(self) -> str:
        if self.model.template:
            return ""
        if self._is_on_aspects:
            return _LIST_ASPECTS.format(aspects=self.task.max_aspects, words=self._summary_tokens * 3 // 4)
        return _SUMMARIZE.format(words=self._reply_tokens * 3 // 4)

    @cached_property
    def _endpoint(self) -> Endpoint:
        """Made on first use, so that stored replies are scored without a key."""
        return Endpoint(self.model.model, keeps_cut_replies=True)


def system_class(method: Method) -> type[ModelSystem]:
    if method.is_multi_task:
        return AbstractiveModel if "task" in method.accepts else ExtractiveModel
    return PromptedAspectModel if method.is_paid else AspectModel


def _brief_name(model: str) -> str:
    """A Hub id, or a folder's or a run's name without the path that leads to it."""
    folder = resolve(model)
    if run := run_of(folder):
        return run.path.name
    return folder.name if folder.is_dir() else model


@lru_cache(maxsize=1)
def _load(model: str, precision: Precision) -> Any:
    from condsum_lib.models.loading import load_summarizer  # imports torch

    return load_summarizer(model, precision)


@cache
def _workers(count: int) -> list[Executor]:
    devices = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus_for(count)] or [{}] * count
    workers = _running.enter_context(Workers())
    return [workers.start(device | thread_share(count)) for device in devices]
