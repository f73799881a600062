"""`condsum summarize`: a trained model on the user's own files."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from condsum_lib.errors import CondsumError
from condsum_lib.runs import Run


def summary_lines(
    model: Path, files: Sequence[Path], question: str, count: int | None, with_sources: bool
) -> Iterator[str]:
    """A line per summary. Its source sentences follow it, indented."""
    documents = [_read_text(file) for file in files]
    run = _run_of(model)

    from condsum_lib.answering import Answerer  # slow, so only once the input has passed

    answer = Answerer(run or model.resolve())(documents, question, count)
    if answer.remark:
        print(answer.remark, file=sys.stderr)
    for aspect in answer.aspects:
        yield " ".join(aspect.summary.split())
        for row in aspect.sentences if with_sources else []:
            yield "    " + " ".join(answer.sentences[row].split())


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
