"""`condsum summarize`: a model on the user's own files."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from condsum_lib.config import Decoding
from condsum_lib.config.data import FileOptions
from condsum_lib.config.evaluation import FAITHFULNESS_MODEL
from condsum_lib.data.catalog.entries import Source
from condsum_lib.data.readers.text_files import whole_text
from condsum_lib.data.records import one_line
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.metrics.faithfulness import entailment_model_at_hand, unsupported_sentences
from condsum_lib.support.progress import say

if TYPE_CHECKING:
    from condsum_lib.models.loading import LoadedModel


@dataclass(frozen=True)
class SummaryRequest:
    """What the command's flags ask of every text."""

    model: str | None = None
    question: str = ""
    task: str | None = None
    count: int | None = None
    options: FileOptions = field(default_factory=FileOptions)
    decoding: Mapping[str, Any] = field(default_factory=dict)

    @property
    def language(self) -> str | None:
        return self.options.language if "language" in self.options.model_fields_set else None

    def load(self) -> "LoadedModel":
        from condsum_lib.models.loading import LoadedModel, load  # slow, so only once the input has passed

        loaded = LoadedModel() if self.model is None else load(self.model)
        loaded.require_accepted(self.question, self.task, self.count, **self.decoding)
        return loaded


def file_options(settings: Mapping[str, str]) -> FileOptions:
    """The keys that say how an entry of `own` is read, as `--set` gives them."""
    options = FileOptions.check({key: value for key, value in settings.items() if key != "reader"})
    return Source(files={}, own_reader=settings.get("reader"), **options.model_dump(exclude_unset=True))


def decoding_settings(settings: Mapping[str, str]) -> dict[str, Any]:
    """The settings that `--decoding` names, as values. The rest are left to the model and its task."""
    checked = Decoding.check({"max_new_tokens": sys.maxsize, **settings})  # the task's limit is not yet known
    return {name: getattr(checked, name) for name in sorted(settings)}


def summary_lines(
    request: SummaryRequest,
    files: Sequence[Path],
    with_sources: bool = False,
    faithfulness_model: str | None = None,
) -> Iterator[str]:
    """A line per summary. With its sources, indented lines follow it, the unsupported sentences last."""
    documents = [_read_text(file, request.options.encoding) for file in files]
    loaded = request.load()
    language = request.language or loaded.language
    answer = loaded.answer(
        documents,
        request.question,
        task=request.task,
        count=request.count,
        language=language,
        **request.decoding,
    )
    if answer.remark:
        say(answer.remark)
    wants_check = with_sources and request.model
    checker = entailment_model_at_hand(faithfulness_model) if wants_check else None
    if wants_check and not checker:
        say(
            "Unsupported sentences are not marked, since that needs a download of 1.6 GB. To allow it, add "
            f"--faithfulness-model {FAITHFULNESS_MODEL}."
        )
    for aspect, label in zip(answer.aspects, answer.labels, strict=True):
        yield one_line(aspect.summary)
        if with_sources:
            if label:
                yield f"  Keywords: {label}"
            yield from (f"    {answer.sentences[row]}" for row in aspect.sentences)
        if checker:
            for sentence in unsupported_sentences(aspect.summary, answer.source, checker, language):
                yield f"  Unsupported: {sentence}"


def _read_text(file: Path, encoding: str) -> str:
    if not (text := whole_text(file, encoding).strip()):
        raise CondsumError(f"{file} is empty, so there is nothing to summarize.")
    return text
