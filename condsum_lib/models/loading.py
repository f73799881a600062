"""A saved model on the user's own text. `load`, `condsum summarize` and the playground all use it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import EntryNotFoundError

from condsum_lib.config import Decoding
from condsum_lib.config.training import Precision
from condsum_lib.data.attribution import supporting_sentences
from condsum_lib.data.sentences import document_sentences
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.models import Aspect, AspectSummarizer, load_summarizer
from condsum_lib.models.task_prompts import choose_prompt
from condsum_lib.runs.folder import MODEL_MANIFEST, Run, find_runs, manifest_of, run_of
from condsum_lib.runs.freshness import freshness
from condsum_lib.support.files import resolve
from condsum_lib.support.progress import say
from condsum_lib.systems import system_in


class Answer(NamedTuple):
    aspects: list[Aspect]  # a conditional model gives one
    sentences: list[str]  # of the text, as the aspects number them
    remark: str  # says so if the model read only part of the text, or got a prompt that it does not know


class LoadedModel:
    """A model with the prompts and limits that it was trained with."""

    def __init__(self, model: str | os.PathLike[str], precision: Precision = "auto") -> None:
        folder = resolve(Path(model))
        self.run = run_of(folder)
        if self.run:
            model = self.run.require_model()
        elif runs := find_runs(folder):
            raise CondsumError(f"{model} is a study's output. Name one of its runs, such as {runs[0].path}.")
        elif not folder.is_dir():
            model = _from_hub(os.fspath(model))
        self.manifest = manifest_of(resolve(Path(model)))
        self.accepts = system_in(os.fspath(model)).accepts
        self.summarizer = load_summarizer(os.fspath(model), precision)

    def summarize(
        self,
        text: str | Sequence[str],
        question: str = "",
        *,
        task: str | None = None,
        count: int | None = None,
        **decoding: Any,
    ) -> str | list[str]:
        """A text's summary or, from an aspect model, a list of them. Several documents are one input.

        `task` says whose prompt to use, and `count` how many summaries MODABS writes. Other keywords are
        decoding settings, such as `num_beams` and `max_new_tokens`.
        """
        answer = self.answer(text, question, task=task, count=count, **decoding)
        if answer.remark:
            say(answer.remark)
        summaries = [aspect.summary for aspect in answer.aspects]
        return summaries if isinstance(self.summarizer, AspectSummarizer) else summaries[0]

    def answer(
        self,
        text: str | Sequence[str],
        question: str = "",
        *,
        task: str | None = None,
        count: int | None = None,
        **decoding: Any,
    ) -> Answer:
        """As `summarize`, with the sentences that each summary rests on."""
        documents = [text] if isinstance(text, str) else text
        if not isinstance(documents, Sequence) or not all(isinstance(each, str) for each in documents):
            raise CondsumError(f"Give a text, or a list of texts that are one input, not {text!r:.60}.")
        if "condition" in decoding:
            raise CondsumError("Give the condition as `question`.")
        record = {"condition": question, "documents": documents}
        summarizer, sentences = self.summarizer, document_sentences(record)
        if not sentences:
            raise CondsumError("The text is empty, so there is nothing to summarize.")
        if task and "task" not in self.accepts:
            raise CondsumError("This model reads no prompt, so it takes no task.")

        if isinstance(summarizer, AspectSummarizer):
            if question:
                raise CondsumError("This model finds the aspects itself, so it takes no question.")
            if decoding:
                raise CondsumError(f"This model has its own way to decode, so it takes no {min(decoding)}.")
            remark = self._length_remark(" ".join(sentences), summarizer.reading_limit)
            return Answer(summarizer.aspects(sentences, count), sentences, remark)

        if count is not None:
            raise CondsumError("This model writes one summary. Only MODABS takes a count.")
        chosen = choose_prompt(task, self.manifest, self.run)
        trained_with = self.manifest.parameters if self.manifest else {}
        limit, truncation = (
            trained_with.get("max_source_tokens", 512),
            trained_with.get("truncation", "right"),
        )
        if chosen.max_summary_tokens:
            decoding.setdefault("max_new_tokens", chosen.max_summary_tokens)
        (summary,) = summarizer.summarize(
            [record], chosen.prompt, Decoding.check(decoding), limit, truncation
        )

        remarks = []
        if "task" in self.accepts:  # an extractive model reads all of the text, and no prompt
            remarks = [chosen.remark, self._length_remark(chosen.prompt.render(record), limit)]
            if question and "{condition}" not in chosen.prompt.template:
                remarks.append(
                    "This task's prompt has no place for the question, so the model did not see it."
                )
        (support,) = supporting_sentences(sentences, [summary])
        return Answer([Aspect(summary, support)], sentences, " ".join(filter(None, remarks)))

    def _length_remark(self, text: str, limit: int | None) -> str:
        length = len(self.summarizer.tokenizer(text, verbose=False).input_ids)
        if limit is None or length <= limit:
            return ""
        return f"The input has {length:,} tokens, of which the model reads {limit:,}."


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
    try:
        found = freshness(run)
    except CondsumError as error:
        return f"This run could not be checked against its study. {error}"
    return "" if found.is_current else f"This run is {found.state}. {found.reason}"


def _from_hub(name: str) -> str:
    """A model that condsum trained has files beside its weights, so its whole folder is fetched."""
    try:
        try:
            hf_hub_download(name, MODEL_MANIFEST)
        except EntryNotFoundError:
            hf_hub_download(name, "config.json")  # every plain checkpoint has one
            return name
        return snapshot_download(name)
    except (OSError, ValueError) as error:
        raise CondsumError(
            f"{name} is not a folder, and no model of that name could be fetched from the Hub. Name a run, "
            "such as one in reports/demo/runs, a model folder or a Hub id."
        ) from error
