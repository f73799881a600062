"""What predictions and scores record of where they came from, and whether any of it has changed."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from condsum_lib.runs.folder import Run, model_digest
from condsum_lib.support.files import digest, file_hash, file_stamps, project_holding, resolve

# Raise this whenever a change to the code can change what a stored model writes. Summaries are then decoded
# again, and until they are, their scores are out of date.
DECODER_VERSION = 3


class Origin(BaseModel):
    """What a system's predictions came from, beside the items."""

    settings: dict[str, Any] = {}  # the parameters of notebook 05 that the system reads
    precision: str | None = None  # what the setting of that name came to
    decoder: int | None = None  # the decoder's version, if a model wrote the predictions
    splitter: str | None = None  # the sentence splitter, if the system is a rule that splits sentences
    training: str | None = None  # of a run: a hash that changes if it is trained again
    files: dict[str, str] = {}  # a content hash by path: predictions, a class's source, or a model's folder
    entry: str | dict[str, Any] | None = None  # its entry in notebook 05's `systems`, if it has one

    @property
    def resolved_settings(self) -> dict[str, Any]:
        return self.settings | ({"precision": self.precision} if self.precision else {})

    def changes(self, run: Run | None, out_dir: Path) -> Iterator[str]:
        """A clause for each thing that is no longer as it was recorded."""
        if self.decoder not in (None, DECODER_VERSION):
            yield "condsum's decoder has changed"
        if run and self.training not in (None, training_hash(run)):
            yield f"{run.path.name} has been trained again"
        yield from changed_files(self.files, out_dir)


def training_hash(run: Run) -> str:
    """A run that is deleted and trained again has its old name, but not its old loss and duration."""
    return digest(run.manifest.result)


def content_hashes(*paths: Path) -> dict[str, str]:
    """A hash by path, for each file or model folder. A path that is not there has none."""
    return {str(path): _content_hash(path) for path in paths if path.exists()}


def relative_to_project(hashes: Mapping[str, str], out_dir: Path) -> dict[str, str]:
    """Hashes as `out_dir` stores them, so that a copy of its project checks the copy's own files."""
    project = project_holding(out_dir.resolve())

    def stored(path: Path) -> str:
        return path.relative_to(project).as_posix() if project and path.is_relative_to(project) else str(path)

    return {stored(Path(path)): found for path, found in hashes.items()}


def changed_files(recorded: Mapping[str, str], out_dir: Path) -> list[str]:
    """A clause for each. A file that is absent, as on a colleague's machine, has not changed."""
    paths = {resolve(name, out_dir): found for name, found in recorded.items()}
    changed = [path for path, found in paths.items() if path.exists() and _content_hash(path) != found]
    return [f"{path.name} has changed" for path in changed]


def _content_hash(path: Path) -> str:
    return model_digest(path) if path.is_dir() else _remembered_hash(path, file_stamps([path]))


@cache  # GloVe is a gigabyte, and every result asks
def _remembered_hash(file: Path, stamps: object) -> str:
    return file_hash(file)[:16]
