"""`condsum summarize`: a trained model on the user's own text."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from condsum_lib.config import Decoding
from condsum_lib.errors import CondsumError
from condsum_lib.runs import Run

if TYPE_CHECKING:
    from condsum_lib.data import Prompt
    from condsum_lib.models import AspectSummarizer, ConditionalSummarizer

ZERO_SHOT_TASK = "chiqa s2a extract"  # the MTFT paper's task name for its unseen summarization test


def summarize_files(model: Path, files: Sequence[Path], question: str) -> list[str]:
    """The files are one input. A conditional model gives one summary, a MODABS model one per aspect."""
    documents = [_read_text(file) for file in files]
    run = _run_of(model)

    from condsum_lib.models import (
        AspectSummarizer,
        load_summarizer,
    )  # slow, so only once the input has passed

    summarizer = load_summarizer(run.model_dir if run else model.resolve())
    if not isinstance(summarizer, AspectSummarizer):
        return _conditional(summarizer, documents, question, run)
    if question:
        raise CondsumError(f"{model} is a MODABS model, which finds the aspects itself. Drop --question.")
    return _aspects(summarizer, documents)


def _conditional(
    summarizer: "ConditionalSummarizer", documents: list[str], question: str, run: Run | None
) -> list[str]:
    trained_with = run.manifest.parameters if run else {}
    limit, truncation = trained_with.get("max_source_tokens", 512), trained_with.get("truncation", "right")
    record, prompt = {"condition": question, "documents": documents}, _prompt(run)
    _mention_cut(summarizer.tokenizer, prompt.render(record), limit)
    return summarizer.summarize([record], prompt, Decoding.check({}), limit, truncation)


def _aspects(summarizer: "AspectSummarizer", documents: list[str]) -> list[str]:
    from condsum_lib.data import split_sentences

    model = summarizer.model
    sentences = [sentence for document in documents for sentence in split_sentences(document)]
    _mention_cut(model.backbone.tokenizer, " ".join(sentences), model.layout.max_source_tokens)
    return summarizer.summarize([{"sentences": sentences}])[0]


def _prompt(run: Run | None) -> "Prompt":
    """The prompt of a run's only task, while its data lies beside it. Otherwise the zero-shot prompt."""
    from condsum_lib.data import Prompt, open_tasks

    if run and len(names := list(run.manifest.data)) == 1:
        with suppress(CondsumError):
            return open_tasks(run.path.parent.parent, names)[names[0]].prompt
    return Prompt(name=ZERO_SHOT_TASK)


def _mention_cut(tokenizer: Any, text: str, limit: int) -> None:
    length = len(tokenizer(text, verbose=False).input_ids)
    if length > limit:
        print(f"The input has {length:,} tokens, of which the model reads {limit:,}.", file=sys.stderr)


def _read_text(file: Path) -> str:
    try:
        text = file.read_text(encoding="utf-8-sig").strip()
    except UnicodeDecodeError:
        raise CondsumError(f"{file} is not UTF-8 text. Save it as plain text in UTF-8.") from None
    if not text:
        raise CondsumError(f"{file} is empty, so there is nothing to summarize.")
    return text


def _run_of(folder: Path) -> Run | None:
    """The run that `folder` is, or is the model of. A model from elsewhere has none."""
    if not folder.is_dir():
        raise CondsumError(f"{folder} is not a folder. Give --model a run, such as one in reports/demo/runs.")
    folder = folder.resolve()
    run = Run(folder.parent if folder.name == "model" else folder)
    if not run.manifest_file.exists():
        return None
    if not run.model_dir.is_dir():
        raise CondsumError(f"{run.path} holds no model yet. Repeat its training command to finish it.")
    return run
