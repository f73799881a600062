"""The one step that turns `auto` into values, from the data and the model. An explicit value always wins.

`resolved` settles a training's parameters, each with its reason. `Defaults` says how a model is prompted and
decoded, wherever it is used. docs/training.md lists the rules, and docs/results.md their evidence.
"""

import heapq
import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from statistics import median_low
from typing import Any, NamedTuple, TypeVar

from condsum_lib.config import Decoding, MtftParameters
from condsum_lib.config.base import AUTO
from condsum_lib.config.decoding import DEFAULT_MAX_NEW_TOKENS
from condsum_lib.config.training import (
    DEFAULT_SOURCE_TOKENS,
    PromptStyle,
    TrainingParameters,
    Truncation,
    default_rule,
)
from condsum_lib.data import Task
from condsum_lib.data.records import Record, each, source_text
from condsum_lib.data.retrieval import encoder_is_available
from condsum_lib.data.tasks import training_tasks
from condsum_lib.data.tokens import Tokenizer, own_frame, to_tokens
from condsum_lib.data.truncation import prompt_tokens, rough_tokens, text_start
from condsum_lib.runs.folder import (
    DecodingChoice,
    Lengths,
    Manifest,
    find_runs,
    manifest_of,
    readable_manifests,
)
from condsum_lib.support.files import file_states, resolve
from condsum_lib.support.pretrained import load_config, load_tokenizer

P = TypeVar("P", bound=TrainingParameters)

_LEAST_EXAMPLES = 2400  # that a training reads, unless that takes more than the most passes
_LEAST_PASSES, _MOST_PASSES = 2, 10
_LARGE_DATA = 50_000  # examples, of which one pass is enough
_LEAST_EPOCHS = 4  # each can give the best checkpoint, and moves the mixing rates
_PATIENCE = 2  # epochs
# At a width of 512. Adam's best rate falls in proportion as a model widens.
_RATES, _RATE_WIDTH = {"T5": 7e-4, "encoder-decoder": 1e-4, "decoder-only": 2e-4}, 512
_LORA_FACTORS = {"T5": 3, "encoder-decoder": 10, "decoder-only": 5}
_LEAST_TARGET, _MOST_TARGET = 512, 2048  # tokens; one stray reference must not exhaust the memory
_MEASURED = 200  # examples of a task
_ONE_SENTENCE = 32  # tokens; held to a minimum, a model that has ended one sentence must add a second
_HEADROOM = 1.25  # over the longest reference that was measured


class Choice(NamedTuple):
    value: Any
    reason: str


class Pretrained(NamedTuple):
    """What can be known of a model without its weights."""

    name: str
    config: Any
    tokenizer: Tokenizer

    @property
    def family(self) -> str:
        if not self.config.is_encoder_decoder:
            return "decoder-only"
        return "T5" if self.config.model_type.endswith("t5") else "encoder-decoder"

    @property
    def prompt_style(self) -> Choice:
        """Flan-T5 is known by its gated layers, whatever its folder is called. The first T5 has none."""
        if manifest := manifest_of(resolve(self.name)):
            return Choice(manifest.parameters.get("prompt_style", "name"), "as in the run that it continues")
        is_named_so = re.search("flan|instruct", resolve(self.name).name.lower())
        if self.tokenizer.chat_template or getattr(self.config, "is_gated_act", False) or is_named_so:
            return Choice("instruction", "the model is of a kind that is tuned on instructions")
        return Choice("name", "the model is not tuned on instructions")

    def room(self, source_tokens: int) -> int:
        """The most tokens that its positions let it write after such a source."""
        names = ("max_decoder_position_embeddings", "max_position_embeddings")
        positions = next(filter(None, (getattr(self.config, name, None) for name in names)), None)
        if positions is None:
            return _MOST_TARGET
        return max(4, min(_MOST_TARGET, positions - (0 if self.config.is_encoder_decoder else source_tokens)))


def pretrained(name: str) -> Pretrained:
    return _pretrained(name, file_states(resolve(name).glob("*.json")))


@lru_cache(maxsize=16)
def _pretrained(name: str, file_states: object) -> Pretrained:
    return Pretrained(name, load_config(name), load_tokenizer(name))


# Training


def resolved(params: P) -> P:
    """The parameters with a value in place of each `auto`. Their `reasons` say why."""
    if not (params.method.fine_tunes and params.left_open):
        return params
    tasks = training_tasks(params)
    return params.with_choices(dict(_choices(params, tasks)) | _stored_choices(params, tasks))


def _choices(params: TrainingParameters, tasks: Mapping[str, Task]) -> Iterator[tuple[str, Choice]]:
    model = pretrained(params.model)
    yield from training_length(params, sum(task.sizes["train"] for task in tasks.values())).items()
    yield "learning_rate", _learning_rate(model, bool(params.lora_rank))
    if not isinstance(params, MtftParameters):
        return
    yield (
        "mixing",
        Choice(default_rule(params.weights), "weights are set" if params.weights else "the paper's best"),
    )
    yield "prompt_style", _prompt_style(model, tasks)
    if params.max_target_tokens == AUTO:
        yield "max_target_tokens", _target_limit(model, tasks, params.max_source_tokens)
    if params.truncation == AUTO:
        yield "truncation", default_truncation({task.language for task in tasks.values()})


def _stored_choices(params: TrainingParameters, tasks: Mapping[str, Task]) -> dict[str, Choice]:
    """An upgrade makes no new run, so one that another release began keeps what that release chose."""
    data = {name: task.fingerprint for name, task in tasks.items()}
    for stored in readable_manifests(find_runs(params.out_path, f"{params.kind}-*")).values():
        if (
            stored.other_release
            and not stored.is_edited
            and stored.data == data
            and stored.has_parameters(params)
        ):
            return {name: Choice(stored.parameters[name], why) for name, why in stored.reasons.items()}
    return {}


def training_length(params: TrainingParameters, examples: int) -> dict[str, Choice]:
    """The epochs, the steps of each and when to stop early, for so many training examples."""
    passes = min(_MOST_PASSES, max(_LEAST_PASSES, math.ceil(_LEAST_EXAMPLES / examples)))
    passes = 1 if examples >= _LARGE_DATA else passes
    enough = f"{passes} {'passes' if passes > 1 else 'pass'} over {examples:,} examples"
    choices = {
        "epochs": Choice(_LEAST_EPOCHS, "the best one on validation data is kept"),
        "warmup_epochs": Choice(0, "no epoch is added for mixing"),
        "patience": Choice(None, "the training's length is set"),
    }
    if params.steps_per_epoch is None:
        choices["epochs"] = Choice(passes, enough)
    elif params.epochs != AUTO:
        steps = math.ceil(examples / params.batch_size)
        choices["steps_per_epoch"] = Choice(steps, f"one pass over {examples:,} examples")
    elif params.steps_per_epoch == AUTO:
        epochs = max(_LEAST_EPOCHS, passes)
        steps = math.ceil(passes * examples / epochs / params.batch_size)
        choices["epochs"] = choices["epochs"]._replace(value=epochs)
        choices["steps_per_epoch"] = Choice(steps, f"in all, {enough}")
        choices["patience"] = Choice(_PATIENCE, "small data is soon memorized")
    return choices


def _learning_rate(model: Pretrained, has_lora: bool) -> Choice:
    width = getattr(model.config.get_text_config(decoder=True), "hidden_size", _RATE_WIDTH)
    rate = (
        _RATES[model.family] * min(1, _RATE_WIDTH / width) * (_LORA_FACTORS[model.family] if has_lora else 1)
    )
    reason = f"for {model.family} models of width {width:,}{', with LoRA' if has_lora else ''}"
    return Choice(float(f"{rate:.1e}"), reason)


def _prompt_style(model: Pretrained, tasks: Mapping[str, Task]) -> Choice:
    for built in {task.prompt_style for task in tasks.values()} - {AUTO}:
        return Choice(built, "the data was built with it")
    return model.prompt_style


def _target_limit(model: Pretrained, tasks: Mapping[str, Task], source_tokens: int) -> Choice:
    splits = [
        task.split(split).select_columns("references")
        for task in tasks.values()
        for split in ("train", "validation")
    ]
    texts = heapq.nlargest(20, (row["references"][0] for rows in splits for row in each(rows)), key=len)
    longest = max(len(to_tokens(model.tokenizer, text)) for text in texts)
    limit = min(max(_LEAST_TARGET, longest + 2), model.room(source_tokens))  # with a start and an end token
    fits = "" if longest + 2 <= limit else ", and is cut"
    return Choice(limit, f"the longest reference has {longest:,} tokens{fits}")


def default_truncation(languages: set[str]) -> Choice:
    reason = "a long source keeps what bears on the question"
    if all(map(encoder_is_available, languages)):
        return Choice("hybrid", reason)
    return Choice("nearest", f"{reason}, judged by words since no sentence encoder can be had")


# Using a model


def _measured_records(task: Task) -> list[Record]:
    """Never of a test split, whose references no system may see."""
    split = next(filter(task.sizes.get, ("train", "validation")), None)
    return task.spread(split, _MEASURED) if split else []


def reply_limit(task: Task) -> int:
    """For a chat model, which is told its limit and tends to fill it: room for nine references in ten."""
    lengths = sorted(map(len, rough_tokens([record["references"][0] for record in _measured_records(task)])))
    return task.max_summary_tokens or max([DEFAULT_MAX_NEW_TOKENS, *lengths[: math.ceil(0.9 * len(lengths))]])


class Defaults(NamedTuple):
    """What a model reads and how it decodes, as far as the user leaves it open."""

    model: str
    manifest: Manifest | None  # a plain checkpoint has none

    @property
    def tokenizer(self) -> Tokenizer:
        return pretrained(self.model).tokenizer

    @property
    def prompt_style(self) -> PromptStyle:
        return self._trained_with("prompt_style") or pretrained(self.model).prompt_style.value

    @property
    def source_tokens(self) -> int:
        return self._trained_with("max_source_tokens") or DEFAULT_SOURCE_TOKENS

    def truncation(self, languages: set[str]) -> Truncation:
        return self._trained_with("truncation") or default_truncation(languages).value

    def lengths(self, task: Task, tokenizer: "Tokenizer | None" = None) -> Lengths | None:
        """A model in training gives its `tokenizer`, which may have gained characters."""
        if not (records := _measured_records(task)):
            return None
        tokenizer = self.tokenizer if tokenizer is None else tokenizer
        prompt, limit = task.prompt_in(self.prompt_style), self.source_tokens
        frame, sources, references = own_frame(tokenizer), [], []
        for record in records:
            room = limit - prompt_tokens(tokenizer, prompt, record, frame)
            sources.append(
                max(0, min(room, len(to_tokens(tokenizer, text_start(source_text(record), limit)))))
            )
            references.append(len(to_tokens(tokenizer, record["references"][0])))
        return Lengths(median_low(sources), median_low(references), max(references))

    def decoding(self, lengths: Lengths | None, limit: int | None) -> Decoding:
        """The model's choice, for a task of these lengths. `limit` is the task's own, if it has one."""
        choice = self.manifest.decoding if self.manifest else DecodingChoice()
        if limit is None:
            trained = self.manifest.tasks.values() if self.manifest else ()
            known = [lengths] if lengths else [task.lengths for task in trained if task.lengths]
            limit = math.ceil(_HEADROOM * max((each.longest_reference + 1 for each in known), default=0))
            limit = max(limit, _ONE_SENTENCE if lengths else DEFAULT_MAX_NEW_TOKENS)
            limit = min(limit, pretrained(self.model).room(self.source_tokens) - 1)
        usual = lengths if lengths and lengths.reference >= _ONE_SENTENCE else Lengths(0, 0, 0)
        return Decoding(
            max_new_tokens=limit,
            min_new_tokens=min(limit, int(choice.min_length * usual.reference)),
            usual_source=usual.source,
            **choice.model_dump(exclude={"min_length"}),
        )

    def decoding_for(self, task: Task) -> Decoding:
        """A task that it learnt has the lengths that `load` knows, unless the data has changed since."""
        is_learnt = self.manifest and self.manifest.data.get(task.name) == task.fingerprint
        stored = self.manifest.tasks.get(task.name) if self.manifest and is_learnt else None
        return self.decoding((stored and stored.lengths) or self.lengths(task), task.max_summary_tokens)

    def _trained_with(self, name: str) -> Any:
        return self.manifest.parameters.get(name) if self.manifest else None
