"""Run folders: what their manifest records, and finding the one that a training or a model belongs to.

Each holds `manifest.json`, `history.jsonl`, `rows/`, `checkpoint/`, `model/` and `eval/`.
"""

import json
import os
import platform
import shutil
import subprocess
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from glob import glob
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from condsum_lib import __version__
from condsum_lib.config.base import AUTO
from condsum_lib.config.data import Columns
from condsum_lib.config.training import BY_LOSS, TrainingParameters, read_parameters
from condsum_lib.errors import CondsumError
from condsum_lib.methods import ASPECT_SETTINGS, EXTRACTIVE, SENTENCE_HEAD, Method, method_named, method_of
from condsum_lib.mixing.mixers import MIXERS
from condsum_lib.support import migrate
from condsum_lib.support.files import project_root, resolve, write_text
from condsum_lib.support.paths import without_paths
from condsum_lib.support.pretrained import missing_model, model_folder
from condsum_lib.support.stamp import (
    MODEL_CARD,
    MODEL_MANIFEST,
    Stamp,
    content_hash,
    read_json,
    versioned_json,
    write_versioned,
)

PROMPT_CODE = "condsum_lib.data.prompts:Prompt"  # models are handed one, and so never name it
MODEL_FOLDERS = ("model", "sentence_encoder")  # the parameters that may name a local model
# A user may edit these before sharing a model. None of them changes what condsum makes it write.
_BESIDE_A_MODEL = (MODEL_CARD, MODEL_MANIFEST, "generation_config.json")
_PACKAGES = ("torch", "transformers", "accelerate", "datasets", "papermill", "rouge-score")


class Lengths(NamedTuple):
    """Of a task's examples, in one model's tokens."""

    source: int  # the median, of what the model reads of the documents
    reference: int  # the median
    longest_reference: int


class DecodingChoice(BaseModel):
    """How to decode any task. The default ban only stops loops, since a shorter one also hinders copying."""

    num_beams: int = 1
    no_repeat_ngram_size: int = 6
    source_contrast: float = 0.5
    min_length: float = 0  # as a share of the task's median reference

    def __str__(self) -> str:
        search = f"{self.num_beams} beams" if self.num_beams > 1 else "greedy"
        least = (
            f", at least {self.min_length:.0%} of the median reference's length" if self.min_length else ""
        )
        contrast = ", context-aware" if self.source_contrast else ""
        return f"{search}{contrast}, no repeated {self.no_repeat_ngram_size}-gram{least}"


class TaskRecord(BaseModel):
    """How a task was put to the model, and whose data it is."""

    prompt: dict[str, Any]
    max_summary_tokens: int | None = None
    lengths: Lengths | None = None
    language: str = "en"
    origin: str = ""
    licence: str = ""
    columns: Columns | None = None  # of the user's own files, so that `summarize` reads others like them
    question: str | None = None  # that it asked of every row with none of its own


class Manifest(Stamp):
    """A run's stamp, with how far the run got. A killed run stays "running"."""

    name: str = ""  # of the run's folder
    status: Literal["running", "interrupted", "failed", "finished"] = "running"
    reasons: dict[str, str] = {}  # for each value that the user left to condsum
    tasks: dict[str, TaskRecord] = {}
    decoding: DecodingChoice = DecodingChoice()
    has_rows: bool = True  # whether it stored hashes of the texts that it trained on
    code: dict[str, str] = {}  # a hash of each class of the user's by its name, without the settings
    requested_at: float = 0  # seconds since 1970; of two versions of that code, the later one is current
    objective: str | None = None  # its class with its arguments, if that is the user's own
    parent: "Manifest | None" = None  # the run whose model this one went on training
    provenance: dict[str, Any] = Field(default_factory=dict)
    precision: str | None = None  # what "auto" came to
    result: dict[str, float] = {}  # steps, best_step, validation_loss, validation_score, seconds
    model_files: dict[str, str] = {}  # a hash of each file that it saved in `model/`
    error: str | None = None

    def model_post_init(self, context: object) -> None:
        self.parameters = read_parameters(self.kind, self.parameters)
        self.reasons = {name: reason for name, reason in self.reasons.items() if name in self.parameters}

    @property
    def method(self) -> Method:
        return method_of(self.kind, self.parameters)

    @property
    def seed(self) -> int:
        return self.parameters["seed"]

    @property
    def given(self) -> dict[str, Any]:
        """Its parameters as the user gave them, with auto for each that was chosen."""
        return self.parameters | dict.fromkeys(self.reasons, AUTO)

    @property
    def lineage(self) -> list["Manifest"]:
        """This run, the one that it continued, and so on."""
        return [self, *self.parent.lineage] if self.parent else [self]

    @property
    def base_model(self) -> str:
        """The pretrained model that the first run of its lineage started from."""
        return self.lineage[-1].parameters["model"]

    @property
    def paths(self) -> list[object]:
        """Whatever may name a folder of the machines that it and its ancestors trained on."""
        return [(each.parameters, each.files) for each in self.lineage]

    @property
    def other_release(self) -> str:
        """The release that trained it, unless that is this one."""
        return "" if self.release == __version__ else self.release

    def usual_question(self, task: str | None = None) -> str:
        """The `question` of the named task, or the one that all of its tasks share. Most have none."""
        questions = {each.question for name, each in self.tasks.items() if task in (name, None)}
        return (questions.pop() or "") if len(questions) == 1 else ""

    def has_parameters(self, params: TrainingParameters, ignored: Container[str] = ()) -> bool:
        """Whether `params` ask for this run. Two paths to one folder name the same model.

        Auto asks for whatever was chosen for it.
        """
        asked = migrate.parameters_then(self.release, params).result_parameters()
        asked |= {name: self.parameters[name] for name in self.reasons if asked.get(name) == AUTO}
        for name in {*MODEL_FOLDERS}.intersection(asked, self.inputs):
            if resolve(asked[name]) == resolve(self.parameters[name]):
                asked[name] = self.parameters[name]
        changes = self.changes(self.model_copy(update={"kind": params.kind, "parameters": asked}))
        return all(change.name in ignored for change in changes)


@dataclass(frozen=True)
class Run:
    """One training run on disk. Reading one never unpickles anything."""

    path: Path

    def __fspath__(self) -> str:
        """A run can stand wherever its folder can."""
        return str(self.path)

    @property
    def out_dir(self) -> Path:
        return self.path.parent.parent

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
        return _read_manifest(self.manifest_file).model_copy(update={"name": self.path.name})

    @property
    def finished(self) -> bool:
        return self.manifest_file.exists() and self.manifest.status == "finished"

    def save(self, manifest: Manifest) -> None:
        write_versioned(self.manifest_file, manifest.model_dump())

    def require_model(self) -> Path:
        if not self.model_dir.is_dir():
            raise missing_model(self.path)
        return self.model_dir

    def model_hashes(self) -> dict[str, str]:
        files = [file for file in self.model_dir.rglob("[!.]*") if file.is_file()]
        names = sorted(file.relative_to(self.model_dir).as_posix() for file in files)
        return {name: content_hash(self.model_dir / name) for name in names if name not in _BESIDE_A_MODEL}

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
        self.save(manifest)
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
            self.save(manifest)


def deciding_code(method: Method, parameters: Mapping[str, Any]) -> list[str]:
    """The library's classes that decide what a run learns. Its stamp covers them, and all that they use."""
    names = [method.objective]
    if method.fine_tunes:
        names += ["condsum_lib.samplers:TaskSampler", "condsum_lib.training.steps:Learner"]
        names += ["condsum_lib.training.loop:Training", *([PROMPT_CODE] if method.is_multi_task else [])]
    if parameters.get("select_by", BY_LOSS) != BY_LOSS:
        names.append("condsum_lib.training.tuning:CheckpointScorer")
    if mixer := MIXERS.get(str(parameters.get("mixing"))):
        names.append(f"{mixer.__module__}:{mixer.__name__}")
    return names


def run_for(params: TrainingParameters, present: Manifest, plugins: Mapping[str, object] = {}) -> Run:
    """The stored run whose stamp has no changes, or else a new folder that is named after this stamp."""
    label = "-".join(filter(None, [params.kind, params.run_name, f"seed{params.seed}"]))
    named = Run(params.out_path / "runs" / f"{label}-{present.key[:8]}")
    matches = []
    for run in find_runs(params.out_path, f"{label}-*"):
        with suppress(CondsumError):  # a damaged run is reported only if it has this very name
            stored = run.manifest
            manifest = migrate.run_stamp(stored, present, plugins)
            changes = [change for change in manifest.changes(present) if change.part != "parameters"]
            if manifest.has_parameters(params) and not changes:
                matches.append(run)
                # The project may have moved, and a value that was given may now be left to auto.
                update = {"files": present.files, "reasons": present.reasons | manifest.reasons}
                manifest = manifest.model_copy(update=update)
                if stored.status == "finished" and manifest != stored:
                    run.save(manifest)
    return max(matches, key=lambda run: (run.finished, run == named), default=named)


def find_runs(out_dir: Path, pattern: str = "*") -> list[Run]:
    """The runs, finished or not, that match a glob. A relative glob starts at `out_dir/runs`."""
    root = out_dir / "runs"
    manifests = glob(f"{pattern}/manifest.json", root_dir=root)  # noqa: PTH207 - Path.glob refuses absolute globs
    return [Run((root / manifest).parent) for manifest in sorted(manifests)]


def readable_manifests(runs: list[Run]) -> dict[Run, Manifest]:
    """A damaged run is left out, so that it hides no other."""
    manifests = {}
    for run in runs:
        with suppress(CondsumError):
            manifests[run] = run.manifest
    return manifests


def run_of(model: Path) -> Run | None:
    """The run that a folder is, or is the model of. A model from elsewhere has none."""
    run = Run(model.parent if model.name == "model" else model)
    return run if run.manifest_file.is_file() else None


def manifest_of(model: Path) -> Manifest | None:
    """How a model folder was trained, wherever it has been copied. None if condsum did not train it."""
    run = run_of(model)
    if run and run.model_dir == model:  # only the run knows where a local base model is
        return run.manifest.model_copy(update={"files": {}})
    return _read_manifest(model / MODEL_MANIFEST) if (model / MODEL_MANIFEST).is_file() else None


def method_in(model: str | Path) -> Method | None:
    """The method that saved a run or a model folder, judged by its files. None for a plain checkpoint."""
    folder = resolve(model_folder(str(model)))
    if (folder / ASPECT_SETTINGS).is_file():
        advice = "Restore it, or train the model again."
        return method_named(read_json(folder / ASPECT_SETTINGS, advice, lambda settings: settings["system"]))
    return EXTRACTIVE if (folder / SENTENCE_HEAD).is_file() else None


def save_with_model(manifest: Manifest, model: Path) -> None:
    """Leave out times, paths and machines, so that the same training gives the same folder."""

    def lasting(each: Manifest) -> dict[str, Any]:
        content = each.model_dump(exclude={"result", "requested_at", "files", "model_files", "provenance"})
        return content | {"status": "finished", "parent": each.parent and lasting(each.parent)}

    write_text(model / MODEL_MANIFEST, without_paths(versioned_json(lasting(manifest)), manifest.paths))


def _read_manifest(file: Path) -> Manifest:
    return read_json(file, "Restore it, or remove the run.", Manifest.model_validate, migrate.manifest)


def provenance() -> dict[str, Any]:
    """What produced a result: versions, commit and hardware."""
    versions = {"python": platform.python_version(), "condsum": __version__}
    return {
        "versions": versions | {name: version(name) for name in _PACKAGES},
        "git_commit": _git_commit(),
        "device": device_name(),
    }


def _git_commit() -> str | None:
    if not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
    return subprocess.run(command, cwd=project_root(), capture_output=True, text=True).stdout.strip() or None


def device_name() -> str:
    import torch  # slow to import, and reading runs does not need it

    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    return f"{torch.cpu.get_capabilities().get('cpu_name') or platform.machine()}, {os.cpu_count()} CPU cores"
