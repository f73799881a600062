"""A saved model on the user's own text: finding it, and choosing its prompt.

`load`, `condsum summarize` and the playground all use it.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple, cast, get_args

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import EntryNotFoundError

from condsum_lib.config.data import language_code
from condsum_lib.config.decoding import Decoding, SummarySettings
from condsum_lib.config.training import Precision
from condsum_lib.data import Prompt, Task
from condsum_lib.data.aspects import aspect_labels, supporting_sentences
from condsum_lib.data.prompts import SUMMARIZE_INSTRUCTION
from condsum_lib.data.records import Record, Summary
from condsum_lib.data.sentences import document_sentences, language_of
from condsum_lib.data.tasks import built_tasks
from condsum_lib.data.tokens import own_frame
from condsum_lib.data.transcripts import as_documents
from condsum_lib.data.truncation import whole_source
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.methods import MTFT
from condsum_lib.models.aspects import Aspect, AspectSummarizer
from condsum_lib.models.nearest import NOTHING_FOUND, NearestSentences
from condsum_lib.models.system import Unfinished, as_conditional
from condsum_lib.resolution import Defaults
from condsum_lib.runs.folder import (
    Lengths,
    Manifest,
    Run,
    TaskRecord,
    find_runs,
    manifest_of,
    method_in,
    run_of,
)
from condsum_lib.runs.status import shown_freshness
from condsum_lib.support.files import resolve
from condsum_lib.support.pretrained import ADAPTER_CONFIG, model_folder
from condsum_lib.support.progress import say
from condsum_lib.support.stamp import MODEL_MANIFEST

ZERO_SHOT_TASK = "chiqa s2a extract"  # the MTFT paper's task name for its unseen summarization test
_INSTRUCTION = Prompt(name="", template=SUMMARIZE_INSTRUCTION)


class TaskPrompt(NamedTuple):
    prompt: Prompt
    max_summary_tokens: int | None = None
    lengths: Lengths | None = None
    remark: str = ""


class Answer(NamedTuple):
    aspects: list[Aspect]  # a conditional model gives one
    sentences: list[str]  # of the text, as the aspects number them
    remark: str  # says so if the model read only part of the text, or got a prompt that it does not know
    source: str  # the documents as one text
    labels: list[str]  # a few keywords for each aspect; a single summary's label is empty


class LoadedModel:
    """A model with the prompts and limits that it was trained with. With none, it answers by an extract."""

    def __init__(self, model: str | os.PathLike[str] | None = None, precision: Precision = "auto") -> None:
        self.run: Run | None = None
        self.manifest: Manifest | None = None
        self.defaults: Defaults | None = None
        self.accepts: tuple[str, ...] = ("question",)
        self.summarizer: Any = NearestSentences()
        if model is not None:
            self.run = run_of(resolve(Path(model)))
            name = os.fspath(self.run.require_model() if self.run else _folder_or_hub_id(model))
            self.manifest = manifest_of(resolve(name))
            self.accepts = (method_in(name) or MTFT).accepts
            self.summarizer, self.defaults = load_summarizer(name, precision), Defaults(name, self.manifest)
        self._prompts: dict[str | None, TaskPrompt] = {}
        languages = {task.language for task in self.manifest.tasks.values()} if self.manifest else set()
        self.language = languages.pop() if len(languages) == 1 else "en"

    @property
    def finds_aspects(self) -> bool:
        return isinstance(self.summarizer, AspectSummarizer)

    @property
    def generates(self) -> bool:
        """Whether it reads a prompt and writes one summary."""
        return "task" in self.accepts

    def summarize(
        self,
        text: str | Sequence[str],
        question: str = "",
        *,
        task: str | None = None,
        count: int | None = None,
        language: str | None = None,
        **decoding: Any,
    ) -> Summary:
        """A text's summary or, from an aspect model, a list of them. Several documents are one input.

        `task` says whose prompt to use, and `count` how many summaries MODABS writes. `language` is by
        default that of the training data. Other keywords are decoding settings, such as `num_beams`, or
        `truncation` and `max_source_tokens`.
        """
        answer = self.answer(text, question, task=task, count=count, language=language, **decoding)
        if answer.remark:
            say(answer.remark)
        summaries = [str(aspect.summary) for aspect in answer.aspects]
        return summaries if self.finds_aspects else summaries[0]

    def answer(
        self,
        text: str | Sequence[str],
        question: str = "",
        *,
        task: str | None = None,
        count: int | None = None,
        language: str | None = None,
        **decoding: Any,
    ) -> Answer:
        """As `summarize`, with the sentences that each summary rests on."""
        documents = [text] if isinstance(text, str) else text
        if not isinstance(documents, Sequence) or not all(isinstance(each, str) for each in documents):
            raise CondsumError(f"Give a text, or a list of texts that are one input, not {text!r:.60}.")
        documents = as_documents(documents)
        if "condition" in decoding:
            raise CondsumError("Give the condition as `question`.")
        self.require_accepted(question, task, count, **decoding)
        record = self.in_language({"condition": question, "documents": documents}, language)
        if not (sentences := document_sentences(record)):
            raise CondsumError("The text is empty, so there is nothing to summarize.")
        if self.finds_aspects:
            aspects = self.summarizer.aspects(sentences, count)
            labels = aspect_labels([aspect.summary for aspect in aspects], sentences, language_of(record))
        else:
            (summary,) = cast(list[str], self.summaries([record], task, **decoding))
            aspects, labels = [Aspect(summary, self._sources(summary, sentences))], [""]
        remarks = [
            self.question_remark(question, task),
            self.length_remark(record, task, decoding.get("max_source_tokens")),
        ]
        if self.generates and (unread := decoding.keys() & self._decoding(task, decoding).unread):
            remarks.append(f"Beside the other settings, these have no effect: {', '.join(sorted(unread))}.")
        if isinstance(aspects and aspects[0].summary, Unfinished):
            remarks.append("The summary reached max_new_tokens before it had ended.")
        if isinstance(self.summarizer, NearestSentences) and not aspects[0].summary:
            remarks.append(NOTHING_FOUND)
        return Answer(aspects, sentences, " ".join(filter(None, remarks)), "\n\n".join(documents), labels)

    def in_language(self, record: Record, language: str | None) -> Record:
        language = language_code(language) if language else self.language
        return record if language == "en" else record | {"language": language}

    def require_accepted(self, question: str, task: str | None, count: int | None, **decoding: Any) -> None:
        if task and not self.generates:
            raise CondsumError("This model reads no prompt, so it takes no task.")
        if question and self.finds_aspects:
            raise CondsumError("This model finds the aspects itself, so it takes no question.")
        if decoding and self.finds_aspects:
            raise CondsumError(f"This model has its own way to decode, so it takes no {min(decoding)}.")
        if count is not None and not self.finds_aspects:
            raise CondsumError("This model writes one summary. Only MODABS takes a count.")

    def summaries(
        self, records: Sequence[Record], task: str | None = None, count: int | None = None, **decoding: Any
    ) -> list[Summary]:
        """One for each record. Many at once decode faster."""
        if self.finds_aspects:
            texts = [record | {"sentences": document_sentences(record)} for record in records]
            return self.summarizer.summarize(texts, count)
        settings = SummarySettings.check(decoding)
        if not (defaults := self.defaults):
            return self.summarizer.summarize(records)
        if usual := self.manifest and self.manifest.usual_question(task):
            records = [record | {"condition": record.get("condition") or usual} for record in records]
        truncation = self.generates and (
            settings.truncation or defaults.truncation({*map(language_of, records)})
        )
        limit = settings.max_source_tokens or defaults.source_tokens
        prompt = self._prompt(task).prompt
        return self.summarizer.summarize(records, prompt, self._decoding(task, decoding), limit, truncation)

    def _decoding(self, task: str | None, given: Mapping[str, Any]) -> Decoding:
        _, limit, lengths, _ = self._prompt(task)
        return SummarySettings.check(given).over(cast(Defaults, self.defaults).decoding(lengths, limit))

    def question_remark(self, question: str, task: str | None) -> str:
        """Says so if the prompt is not one that the model knows, or if a question is lost or lacking."""
        if isinstance(self.summarizer, NearestSentences) and not question:
            return "With no question and no model, the summary is the opening of the text."
        if question and self.finds_aspects:
            return "This model finds the aspects itself, so it did not see the question."
        if not self.generates:
            return ""
        chosen = self._prompt(task)
        if question and "{condition}" not in chosen.prompt.template:
            unseen = "This task's prompt has no place for the question, so the model did not see it."
            return f"{chosen.remark} {unseen}".strip()
        return chosen.remark

    def length_remark(self, record: Record, task: str | None, max_source_tokens: int | None = None) -> str:
        """Says so if the model reads only part of the record. An extractive one reads all of it."""
        if self.generates and self.defaults:
            prompt, frame = self._prompt(task).prompt, self.summarizer.backbone.frame
            limit = int(max_source_tokens or self.defaults.source_tokens)
        elif self.finds_aspects and self.summarizer.reading_limit:
            prompt, frame = Prompt(name=""), own_frame(self.summarizer.tokenizer)
            record, limit = as_conditional(record), self.summarizer.reading_limit
        else:
            return ""
        is_whole = whole_source(self.summarizer.tokenizer, prompt, record, limit, frame)
        return "" if is_whole else f"The input is longer than the {limit:,} tokens that the model reads."

    def _prompt(self, task: str | None) -> TaskPrompt:
        if task not in self._prompts:  # measuring a task reads its records
            self._prompts[task] = choose_prompt(task, cast(Defaults, self.defaults), self.run)
        return self._prompts[task]

    def _sources(self, summary: str, sentences: Sequence[str]) -> list[int]:
        if self.generates:
            return supporting_sentences(sentences, [summary])[0]
        copied = dict.fromkeys(sentence for sentence in sentences if sentence in summary)  # it is an extract
        return [sentences.index(sentence) for sentence in copied]


def load_summarizer(model: str | Path, precision: Precision = "auto") -> Any:
    """The summarizer for a run, its `model/` folder, or a plain checkpoint."""
    name = model_folder(str(model))
    summarizer = resolve_name((method_in(name) or MTFT).summarizer)
    return summarizer.load(resolve(name) if resolve(name).is_dir() else name, precision)


def load(model: str | os.PathLike[str], precision: Precision = "auto") -> LoadedModel:
    """A run, its folder, its `model/` or a Hub id, ready to `summarize(text, question=...)`."""
    if not isinstance(model, str | os.PathLike):
        raise CondsumError(f"Name a model by a run, a folder or a Hub id, not by a {type(model).__name__}.")
    if precision not in get_args(Precision):
        raise CondsumError(f"precision cannot be {precision!r}. {suggest(precision, get_args(Precision))}")
    loaded = LoadedModel(model, precision)
    if loaded.run and (warning := staleness(loaded.run)):
        say(warning)
    return loaded


def staleness(run: Run) -> str:
    """A warning if a run no longer stands for its study. Its model can be tried all the same."""
    found = shown_freshness(run)
    return "" if found.is_current else f"This run is {found.state}. {found.reason}"


def _folder_or_hub_id(model: str | os.PathLike[str]) -> str:
    """A model that condsum trained has files beside its weights, so its whole folder is fetched."""
    name, folder = os.fspath(model), resolve(Path(model))
    if runs := find_runs(folder):
        raise CondsumError(f"{name} is a study's output. Name one of its runs, such as {runs[0].path}.")
    if folder.is_dir():
        return name
    try:
        for file in (MODEL_MANIFEST, "config.json"):
            with suppress(EntryNotFoundError):
                hf_hub_download(name, file)
                return snapshot_download(name) if file == MODEL_MANIFEST else name
        hf_hub_download(name, ADAPTER_CONFIG)
        return name
    except (OSError, ValueError) as error:
        raise CondsumError(
            f"{name} is not a folder, and no model of that name could be fetched from the Hub. Name a run, "
            "such as one in reports/demo/runs, a model folder or a Hub id."
        ) from error


def known_tasks(manifest: Manifest | None, run: Run | None) -> dict[str, TaskRecord | Task]:
    """First the tasks that the model was trained on, then its study's other ones."""
    known: dict[str, TaskRecord | Task] = {}
    for training in manifest.lineage if manifest else []:
        known |= {name: task for name, task in training.tasks.items() if name not in known}
    with suppress(CondsumError):  # a run may travel without its data
        built = built_tasks(run.out_dir) if run else {}
        known |= {
            name: task for name, task in built.items() if task.kind == "conditional" and name not in known
        }
    return known


def choose_prompt(task: str | None, defaults: Defaults, run: Run | None = None) -> TaskPrompt:
    """The named task's prompt. Without a name: the model's only prompt, or else the zero-shot one."""

    def prompt_of(found: TaskRecord | Task) -> TaskPrompt:
        if isinstance(found, Task):
            return TaskPrompt(
                found.prompt_in(defaults.prompt_style), found.max_summary_tokens, defaults.lengths(found)
            )
        return TaskPrompt(Prompt.check(found.prompt), found.max_summary_tokens, found.lengths)

    manifest, known = defaults.manifest, known_tasks(defaults.manifest, run)
    if task in known:
        return prompt_of(known[task])
    if task and get_close_matches(task, known, cutoff=0.8):
        raise CondsumError(f"This model knows no task {task!r}. {suggest(task, known)}")
    if task:
        return TaskPrompt(Prompt(name=task), remark=f"{task!r} is a task name that is new to this model.")
    prompt = _INSTRUCTION if defaults.prompt_style == "instruction" else Prompt(name=ZERO_SHOT_TASK)
    if not manifest:
        return TaskPrompt(prompt)
    trained = [prompt_of(known[name]) for name in manifest.data if name in known]
    if len(trained) == len(manifest.data) and len({each.prompt for each in trained}) == 1:
        limits = [each.max_summary_tokens or 0 for each in trained]  # the longest cuts no task's summary
        shared = TaskPrompt(trained[0].prompt, max(limits) if all(limits) else None)
        return trained[0] if len(trained) == 1 else shared
    remark = f"The prompt is the zero-shot one, {prompt.name or prompt.template!r}."
    if known:
        remark += f" For another, name a task: {', '.join(known)}."
    return TaskPrompt(prompt, remark=remark)
