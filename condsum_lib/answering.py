"""Any saved model on the user's own text, for `condsum summarize` and the playground."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from condsum_lib.attribution import supporting_sentences
from condsum_lib.config import Decoding, PlaygroundParameters
from condsum_lib.data import Prompt, open_tasks
from condsum_lib.errors import CondsumError
from condsum_lib.models import Aspect, AspectSummarizer, ConditionalSummarizer, load_summarizer
from condsum_lib.models.extractive import ExtractiveSummarizer, sentences_of
from condsum_lib.runs import Run, find_runs

__all__ = ["runs_to_try"]

ZERO_SHOT_TASK = "chiqa s2a extract"  # the MTFT paper's task name for its unseen summarization test


class Answer(NamedTuple):
    aspects: list[Aspect]  # a conditional model gives one
    sentences: list[str]
    remark: str  # says so if the model read only part of the text


class Answerer:
    def __init__(self, model: Run | Path) -> None:
        self.run = model if isinstance(model, Run) else None
        self.summarizer = load_summarizer(model.model_dir if isinstance(model, Run) else model)

    def __call__(self, documents: Sequence[str], question: str = "", count: int | None = None) -> Answer:
        """The documents are one input."""
        record = {"condition": question, "documents": documents}
        summarizer, sentences = self.summarizer, sentences_of(record)
        if not sentences:
            raise CondsumError("The text is empty, so there is nothing to summarize.")
        if isinstance(summarizer, AspectSummarizer):
            if question:
                raise CondsumError("This model finds the aspects itself, so it takes no question.")
            remark = _remark(summarizer.tokenizer, " ".join(sentences), summarizer.reading_limit)
            return Answer(summarizer.aspects(sentences, count), sentences, remark)
        if count is not None:
            raise CondsumError("This model writes one summary. Only MODABS takes a count.")
        summary, remark = self._conditional(summarizer, record)
        return Answer([Aspect(summary, *supporting_sentences(sentences, [summary]))], sentences, remark)

    def _conditional(self, summarizer: ConditionalSummarizer, record: dict[str, Any]) -> tuple[str, str]:
        trained_with, prompt = self.run.manifest.parameters if self.run else {}, self._prompt()
        limit, truncation = (
            trained_with.get("max_source_tokens", 512),
            trained_with.get("truncation", "right"),
        )
        (summary,) = summarizer.summarize([record], prompt, Decoding.check({}), limit, truncation)
        read = None if isinstance(summarizer, ExtractiveSummarizer) else limit
        return summary, _remark(summarizer.tokenizer, prompt.render(record), read)

    def _prompt(self) -> Prompt:
        """The prompt of a run's only task, while its data lies beside it. Otherwise the zero-shot prompt."""
        if self.run and len(names := list(self.run.manifest.data)) == 1:
            with suppress(CondsumError):
                return open_tasks(self.run.path.parent.parent, names)[names[0]].prompt
        return Prompt(name=ZERO_SHOT_TASK)


def runs_to_try(params: PlaygroundParameters) -> list[Run]:
    """The finished runs. MODABS comes first, or MTFT if there is a question."""
    runs = [run for run in find_runs(params.out_path, params.runs) if run.finished]
    if not runs:
        raise CondsumError(
            f"No finished run matches {params.runs!r} in {params.out_path / 'runs'}. Run notebook "
            "03_train_mtft or 04_train_modabs first."
        )
    return sorted(runs, key=lambda run: run.manifest.kind != ("mtft" if params.question else "modabs"))


def _remark(tokenizer: Any, text: str, limit: int | None) -> str:
    length = len(tokenizer(text, verbose=False).input_ids)
    if limit is None or length <= limit:
        return ""
    return f"The input has {length:,} tokens, of which the model reads {limit:,}."
