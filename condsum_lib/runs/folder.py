"""Run folders: `manifest.json`, `history.jsonl`, `rows/`, `checkpoint/`, `model/` and `eval/`."""

import json
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel

from condsum_lib.config.training import TrainingParameters
from condsum_lib.errors import CondsumError
from condsum_lib.support.files import digest, file_hash, file_stamps, resolve, write_json
from condsum_lib.support.formats import FORMAT_VERSION, read_json
from condsum_lib.support.pretrained import missing_model

if TYPE_CHECKING:
    from condsum_lib.systems.trainable import Trainable

MODEL_FOLDERS = ("model", "sentence_encoder")  # the parameters that may name a local model
MODEL_MANIFEST = "training.json"
MODEL_CARD = "README.md"
_FIRST_CHAT_MODEL = "gpt-3.5-turbo"  # the first release's default, where today's is None


class TaskRecord(BaseModel):
    """How a task was put to the model, and whose data it is."""

    prompt: dict[str, Any]
    max_summary_tokens: int | None = None
    language: str = "en"
    origin: str = ""
    licence: str = ""


class Manifest(BaseModel):
    """What a run is, where it came from and how far it got. A killed run stays "running"."""

    format_version: int = FORMAT_VERSION
    kind: str  # "mtft", "modabs", or one of its baselines
    name: str = ""  # of the run's folder
    status: Literal["running", "interrupted", "failed", "finished"] = "running"
    parameters: dict[str, Any]  # those that affect the result
    data: dict[str, str]  # a content hash per training task
    inputs: dict[str, str] = {}  # and one for each local model, each class of the user's, and a "target" task
    tasks: dict[str, TaskRecord] = {}  # the first release recorded nothing from here to `parent`
    plugin_files: dict[str, str] = {}  # a hash of each, and of each module whose functions they call
    code: dict[str, str] = {}  # a hash of each class of the user's by its name, without the settings
    requested_at: float = 0  # seconds since 1970; of two versions of that code, the later one is current
    objective: str | None = None  # the name of its class, if that is the user's own
    parent: "Manifest | None" = None  # the run whose model this one went on training
    provenance: dict[str, Any]
    precision: str | None = None  # what "auto" came to
    result: dict[str, float] = {}  # steps, best_step, validation_loss, seconds
    error: str | None = None

    @property
    def system_class(self) -> "type[Trainable]":
        """What this kind of run declares about itself."""
        from condsum_lib.systems import system_of_run

        return system_of_run(self.kind, self.parameters)

    @property
    def lineage(self) -> list["Manifest"]:
        """This run, the one that it continued, and so on."""
        return [self, *self.parent.lineage] if self.parent else [self]

    @property
    def base_model(self) -> str:
        """The pretrained model that the first run of its lineage started from."""
        return self.lineage[-1].parameters["model"]

    def changed_inputs(self, out_dir: Path | None = None) -> list[str]:
        """The plug-in files and local models that have been edited since. One that is absent has not."""
        changed = []
        for name, recorded in self.plugin_files.items():
            file = resolve(name, out_dir)
            if file.is_file() and plugin_file_digest(file) != recorded:
                changed.append(name)
        for setting in MODEL_FOLDERS:
            name, recorded = self.parameters.get(setting, ""), self.inputs.get(setting, "")
            folder = resolve(name, out_dir)
            if name and recorded and folder.is_dir() and model_digest(folder) != recorded:
                changed.append(name)
        return changed

    def has_inputs(self, inputs: Mapping[str, str]) -> bool:
        """Whether it recorded these hashes. The first release hashed less of a plug-in (`source_digest`)."""
        if not self.tasks:
            inputs = {name: value.partition("-")[0] for name, value in inputs.items()}
        return self.inputs == inputs

    def has_parameters(self, params: TrainingParameters, ignored: Container[str] = ()) -> bool:
        """Whether `params` ask for this run. One that an earlier release lacked counts as its default."""
        fields, chosen = type(params).model_fields, params.result_parameters()
        had_first_default = not self.tasks and self.parameters.get("chat_model") == _FIRST_CHAT_MODEL
        if had_first_default and getattr(params, "chat_model", "") is None:
            chosen["chat_model"] = _FIRST_CHAT_MODEL  # a stored run keeps the default that it was made with
        for name in MODEL_FOLDERS:  # two paths to one folder name the same model
            is_local = name in chosen and name in self.inputs
            if is_local and resolve(chosen[name]) == resolve(self.parameters[name]):
                chosen[name] = self.parameters[name]
        return self.kind == params.kind and all(
            self.parameters.get(name, fields[name].default) == value
            for name, value in chosen.items()
            if name not in ignored
        )


@dataclass(frozen=True)
class Run:
    """One training run on disk. Reading one never unpickles anything."""

    path: Path

    def __fspath__(self) -> str:
        """A run can stand wherever its folder can."""
        return str(self.path)

    @property
    def model_dir(self) -> Path:
        return self.path / "model"

    @property
    def checkpoint_dir(self) -> Path:
        return self.path / "checkpoint"

    @property
    def rows_dir(self) -> Path:
        return self.path / "rows"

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
        manifest = _read_manifest(self.manifest_file)
        manifest.name = self.path.name
        if "parent" not in manifest.model_fields_set and "model" in manifest.inputs:
            with suppress(CondsumError):  # the first release recorded only the parent's path
                model = resolve(manifest.parameters["model"])
                manifest.parent = manifest_of(model) if model != self.model_dir.resolve() else None
        return manifest

    @property
    def finished(self) -> bool:
        return self.manifest_file.exists() and self.manifest.status == "finished"

    def require_model(self) -> Path:
        if not self.model_dir.is_dir():
            raise missing_model(self.path)
        return self.model_dir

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
    named = Run(params.out_path / "runs" / f"{label}-{digest([chosen, dict(data), dict(inputs)])[:8]}")
    # The first release hashed more settings into a name, so a stored run is recognised by its manifest.
    preference = {}
    for run in find_runs(params.out_path, f"{label}-*"):
        with suppress(CondsumError):  # a damaged run is reported only if it has this very name
            manifest = run.manifest
            if manifest.has_parameters(params) and manifest.data == data and manifest.has_inputs(inputs):
                is_exact = manifest.parameters.items() <= params.model_dump(mode="json").items()
                preference[run] = (is_exact, run.finished, run == named)
    return max(preference, key=preference.__getitem__, default=named)


def find_runs(out_dir: Path, pattern: str = "*") -> list[Run]:
    """The runs, finished or not, that match a glob. A relative glob starts at `out_dir/runs`."""
    root = out_dir / "runs"
    manifests = glob(f"{pattern}/manifest.json", root_dir=root)  # noqa: PTH207 - Path.glob refuses absolute globs
    return [Run((root / manifest).parent) for manifest in sorted(manifests)]


def run_of(model: Path) -> Run | None:
    """The run that a folder is, or is the model of. A model from elsewhere has none."""
    run = Run(model.parent if model.name == "model" else model)
    return run if run.manifest_file.is_file() else None


def manifest_of(model: Path) -> Manifest | None:
    """How a model folder was trained, wherever it has been copied. None if condsum did not train it."""
    if (model / MODEL_MANIFEST).is_file():
        return _read_manifest(model / MODEL_MANIFEST)
    run = run_of(model)
    return run.manifest if run and run.model_dir == model else None


def save_with_model(manifest: Manifest, model: Path) -> None:
    """Leave out times and machines, so that the same training gives the same folder."""
    lasting = manifest.model_dump(exclude={"result", "requested_at"})
    lasting |= {"status": "finished", "provenance": {}}
    write_json(model / MODEL_MANIFEST, lasting)


def plugin_file_digest(file: Path) -> str:
    """A hash that ignores the style of line endings, as Python does."""
    return digest([line.hex() for line in file.read_bytes().splitlines()])


def is_model_card(file: Path) -> bool:
    """Scores and the user's edits change the card of a model that condsum trained, but not the model."""
    return file.name == MODEL_CARD and file.with_name(MODEL_MANIFEST).is_file()


def model_digest(folder: Path) -> str:
    """A hash of a model's files. It reads gigabytes, and so is remembered while they stay untouched."""
    files = tuple(file for file in folder.glob("[!.]*") if file.is_file() and not is_model_card(file))
    return _remembered_digest(files, file_stamps(files))


@cache
def _remembered_digest(files: tuple[Path, ...], stamps: object) -> str:
    return digest({file.name: file_hash(file) for file in files})


def _read_manifest(file: Path) -> Manifest:
    return read_json(file, "Restore it, or remove the run.", Manifest.model_validate)
