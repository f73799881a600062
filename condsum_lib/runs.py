"""Run folders: `manifest.json`, `history.jsonl`, `checkpoint/`, `model/` and `eval/`."""

import json
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from glob import glob
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from condsum_lib.config.training import TrainingParameters
from condsum_lib.errors import CondsumError
from condsum_lib.files import digest, write_json

__all__ = ["Manifest", "Run", "find_runs"]

FORMAT_VERSION = 1


class Manifest(BaseModel):
    """What a run is, where it came from and how far it got. A killed run stays "running"."""

    format_version: int = FORMAT_VERSION
    kind: str  # "mtft", "modabs", or one of its baselines
    status: Literal["running", "interrupted", "failed", "finished"] = "running"
    parameters: dict[str, Any]  # those that affect the result
    data: dict[str, str]  # a content hash per training task
    inputs: dict[str, str] = {}  # and one for each local model, each class of the user's, and a "target" task
    provenance: dict[str, Any]
    precision: str | None = None  # what "auto" came to
    result: dict[str, float] = {}  # steps, best_step, validation_loss, seconds
    error: str | None = None

    def has_parameters(self, params: TrainingParameters, ignored: Container[str] = ()) -> bool:
        """A parameter that an earlier release lacked counts as its default."""
        fields = type(params).model_fields
        return self.kind == params.kind and all(
            self.parameters.get(name, fields[name].default) == value
            for name, value in params.result_parameters().items()
            if name not in ignored
        )


@dataclass(frozen=True)
class Run:
    """One training run on disk. Reading one never unpickles anything."""

    path: Path

    @property
    def model_dir(self) -> Path:
        return self.path / "model"

    @property
    def checkpoint_dir(self) -> Path:
        return self.path / "checkpoint"

    @property
    def history_file(self) -> Path:
        return self.path / "history.jsonl"

    @property
    def manifest_file(self) -> Path:
        return self.path / "manifest.json"

    @property
    def save_request(self) -> Path:
        """Create this file, and the training saves a checkpoint and removes it."""
        return self.path / "save-now"

    @property
    def manifest(self) -> Manifest:
        try:
            manifest = Manifest.model_validate_json(self.manifest_file.read_bytes())
        except ValueError as error:
            raise CondsumError(f"{self.manifest_file} is damaged. Restore it, or remove the run.") from error
        if manifest.format_version > FORMAT_VERSION:
            raise CondsumError(f"{self.path} was written by a newer condsum. Upgrade to open it.")
        return manifest

    @property
    def finished(self) -> bool:
        return self.manifest_file.exists() and self.manifest.status == "finished"

    def history(self, event: str) -> list[dict[str, Any]]:
        """The lines of one kind ("step", "validation" or "rates"). The run may still be going."""
        text = self.history_file.read_text(encoding="utf-8") if self.history_file.exists() else ""
        whole_lines = text.split("\n")[:-1]
        try:
            return [line for line in map(json.loads, whole_lines) if line["event"] == event]
        except json.JSONDecodeError as error:
            raise CondsumError(
                f"{self.history_file} is damaged. Remove the line {error.doc[:60]!r}."
            ) from None

    @contextmanager
    def recording(self, manifest: Manifest) -> Iterator[None]:
        """Keep the manifest's status true around a training."""
        write_json(self.manifest_file, manifest.model_dump())
        try:
            yield
            manifest.status = "finished"
        except KeyboardInterrupt:
            manifest.status = "interrupted"
            raise
        except Exception as error:
            manifest.status, manifest.error = "failed", str(error)
            raise
        finally:
            write_json(self.manifest_file, manifest.model_dump())


def run_for(params: TrainingParameters, data: Mapping[str, str], inputs: Mapping[str, str] = {}) -> Run:
    """The run that these parameters and hashes name. Change any of them and it is another run."""
    # Leaving the defaults out keeps a run's name when a later release adds a parameter.
    chosen = params.model_dump(mode="json", include=set(params.result_parameters()), exclude_defaults=True)
    label = "-".join(filter(None, [params.kind, params.run_name, f"seed{params.seed}"]))
    return Run(params.out_path / "runs" / f"{label}-{digest([chosen, dict(data), dict(inputs)])[:8]}")


def find_runs(out_dir: Path, pattern: str = "*") -> list[Run]:
    """The runs, finished or not, that match a glob. A relative glob starts at `out_dir/runs`."""
    root = out_dir / "runs"
    manifests = glob(f"{pattern}/manifest.json", root_dir=root)  # noqa: PTH207 - Path.glob refuses absolute globs
    return [Run((root / manifest).parent) for manifest in sorted(manifests)]
