"""`condsum summarize`: a trained model on the user's own text."""

from collections.abc import Sequence
from pathlib import Path

from condsum_lib.config import Decoding
from condsum_lib.errors import CondsumError
from condsum_lib.runs import Run


def summarize_files(model: Path, files: Sequence[Path], question: str) -> list[str]:
    """The files are one input. A conditional model gives one summary, a MODABS model one per aspect."""
    documents = [_read_text(file) for file in files]
    model_dir, trained_with = _find_model(model)

    from condsum_lib.data import Prompt, split_sentences  # slow, so only once the input has passed
    from condsum_lib.models import AspectSummarizer, load_summarizer

    summarizer = load_summarizer(model_dir)
    if isinstance(summarizer, AspectSummarizer):
        if question:
            raise CondsumError(f"{model} is a MODABS model, which finds the aspects itself. Drop --question.")
        sentences = [sentence for document in documents for sentence in split_sentences(document)]
        return summarizer.summarize([{"id": "input", "sentences": sentences, "references": []}])[0]
    record = {"id": "input", "condition": question, "documents": documents, "references": []}
    limits = {
        name: trained_with[name] for name in ("max_source_tokens", "truncation") if name in trained_with
    }
    return summarizer.summarize([record], Prompt(name="chiqa s2a extract"), Decoding(), **limits)


def _read_text(file: Path) -> str:
    try:
        text = file.read_text(encoding="utf-8-sig").strip()
    except UnicodeDecodeError:
        raise CondsumError(f"{file} is not UTF-8 text. Save it as plain text in UTF-8.") from None
    if not text:
        raise CondsumError(f"{file} is empty, so there is nothing to summarize.")
    return text


def _find_model(folder: Path) -> tuple[Path, dict]:
    """The model in a run folder or a model folder, and the parameters of its run if it has one."""
    if not folder.is_dir():
        raise CondsumError(f"{folder} is not a folder. Give --model a run, such as one in reports/demo/runs.")
    folder = folder.resolve()
    run = Run(folder.parent if folder.name == "model" else folder)
    if not run.manifest_file.exists():
        return folder, {}
    if not run.model_dir.is_dir():
        raise CondsumError(f"{run.path} holds no model yet. Repeat its training command to finish it.")
    return run.model_dir, run.manifest.parameters
