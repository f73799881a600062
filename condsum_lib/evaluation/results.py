"""What notebook 05 hands to 06: one file per system, decoding setting, dataset and split."""

from collections.abc import Mapping
from copy import copy
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from pydantic import BaseModel, Field

from condsum_lib.config import EvaluateParameters
from condsum_lib.data.records import Summary
from condsum_lib.evaluation.metrics import metric_named
from condsum_lib.evaluation.metrics.base import Metric
from condsum_lib.runs import Run
from condsum_lib.runs.origins import Origin
from condsum_lib.support.files import digest, write_text
from condsum_lib.support.formats import FORMAT_VERSION, read_json
from condsum_lib.systems.base import Role
from condsum_lib.systems.prediction_file import given_name


class Dataset(BaseModel):
    """The items that a result is about. Results can be compared only if theirs are equal."""

    name: str
    split: str
    aspects: bool
    training: bool  # whether models may have trained on this task
    synthetic: bool
    note: str
    build: str  # the whole task's fingerprint, as a run's manifest records it
    fingerprint: str
    ids: list[str]
    groups: list[int]
    metric: str | None = None  # the headline, where the study or the language has chosen it
    validation_sets: list[str] = []  # those that the study has named, should it have no validation split

    @property
    def label(self) -> str:
        return f"{self.name} (synthetic)" if self.synthetic else self.name

    @property
    def headline(self) -> str:
        """The metric that chooses winners and that the tests are about."""
        return self.metric or ("rouge1" if self.aspects else "coco_rougeL")


class Result(BaseModel):
    format_version: int = FORMAT_VERSION
    scored_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    dataset: Dataset
    system: str
    role: Role
    setting: str
    origin: Origin | None = None  # the first release recorded none
    ignored: list[str] = []  # decoding settings that were given, and that the system does not read
    predictions: list[Summary]
    signatures: dict[str, str]  # by metric
    resources: dict[str, dict[str, str]] = {}  # by metric: a content hash for each file that it read
    own_metrics: dict[str, dict[str, Any]] = {}  # of each of the user's: its label, digits and direction
    rows: dict[str, list[list[float]]]  # [item, count] for the metrics and what stands beside them
    unsupported: dict[str, list[str]] = {}  # sentences, by the id of each item checked for faithfulness

    def metric(self, name: str) -> Metric:
        """If it was scored on a sample, its label says so, and therefore every table and figure does."""
        metric = copy(metric_named(name, **self.own_metrics.get(name, {})))
        if name in self.signatures and (count := self.count(name)) < len(self.dataset.ids):
            metric.label += f" (sample of {count:,})"
        return metric

    def value(self, metric: str) -> float:
        return float(metric_named(metric).pool(np.sum(self.rows[metric], axis=0)))

    def count(self, metric: str) -> int:
        """How many items a value rests on. Condition gain and a sampled metric leave some out."""
        return sum(map(any, self.rows[metric]))

    def agreements(self, params: EvaluateParameters) -> dict[str, bool]:
        """For each parameter that made this result, whether `params` would make it in the same way."""
        origin = self.origin or Origin()
        agrees = {name: getattr(params, name, value) == value for name, value in origin.settings.items()}
        if origin.entry:
            agrees["systems"] = params.system_entry(self.system) == origin.entry
        elif self.role == "external":
            agrees["predictions"] = self.dataset.name in params.predictions.get(given_name(self.system), {})
        elif self.role == "untuned":
            agrees["untuned_baseline"] = params.untuned_baseline
        return agrees

    def save(self, file: Path) -> None:
        write_text(file, self.model_dump_json())


def run_folder(out_dir: Path, run: Run) -> Path:
    """Where a run's scores go: into the run, unless it belongs to another study, which is only read."""
    place = run.path.resolve()
    if place.is_relative_to((out_dir / "runs").resolve()):
        return run.path / "eval"
    return out_dir / "eval" / "runs" / f"{place.name}-{digest(str(place))[:8]}"


def note_if_borrowed(out_dir: Path, run: Run) -> None:
    """Record where another study's run is, so that a comparison finds it without being told."""
    if (folder := run_folder(out_dir, run)) != run.path / "eval":
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            write_text(folder / "run.txt", str(run.path.resolve()))


def result_file(folder: Path, dataset: Dataset, role: Role, changed_settings: Mapping[str, Any]) -> Path:
    """Each setting that is not the default has a file of its own."""
    suffix = f"@{digest(changed_settings)[:8]}" if changed_settings else ""
    folder = folder / dataset.split
    if role == "matched":  # it shares the folder of the system whose length it has
        folder = folder / "lead"
    return folder / f"{dataset.name}{suffix}.json"


def read_result(file: Path) -> Result:
    return read_json(file, "Remove it, and run notebook 05_evaluate again.", Result.model_validate)


def read_results(folder: Path) -> list[Result]:
    files = [file for split in ("test", "validation") for file in (folder / split).rglob("*.json")]
    return [read_result(file) for file in sorted(files)]


def borrowed_runs(out_dir: Path) -> list[Run]:
    """The runs of other studies that this one has scored, and that are still there."""
    links = sorted(out_dir.glob("eval/runs/*/run.txt"))
    runs = [Run(Path(link.read_text(encoding="utf-8"))) for link in links]
    return [run for run in runs if run.manifest_file.exists()]
