"""What notebook 05 hands to 06: one file per system, decoding setting, dataset and split."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field

from condsum_lib.data.catalog import expand
from condsum_lib.data.records import Summary
from condsum_lib.data.tasks import built_tasks
from condsum_lib.evaluation.metrics import metric_named
from condsum_lib.evaluation.metrics.base import Metric
from condsum_lib.models.system import Role
from condsum_lib.runs import Run
from condsum_lib.runs.plan import last_requests
from condsum_lib.support import migrate
from condsum_lib.support.code_hashes import library_hashes
from condsum_lib.support.files import digest
from condsum_lib.support.stamp import FORMAT_VERSION, Stamp, read_json

_LEFT_OUT = (
    "{scores} are left out where {change} has changed since they were made. Run notebook 05_evaluate again."
)
_UNCHECKED = (
    "The data of {study} is not built, so its scores could not be checked. Run notebook 01_build_data."
)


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
    metric: str | None = None  # the headline, where the study has chosen it
    validation_sets: list[str] = []  # those that the study has named, should it have no validation split

    @property
    def label(self) -> str:
        return f"{self.name} (synthetic)" if self.synthetic else self.name

    @property
    def headline(self) -> str:
        """The metric that chooses winners and that the tests are about."""
        if self.metric:
            return self.metric
        if self.name in expand(["mtft_evaluation"]):  # the paper's test sets keep the paper's ROUGE-L
            return "coco_rougeL"
        return "rouge1" if self.aspects else "rougeL"


class Result(BaseModel):
    format_version: int = FORMAT_VERSION
    scored_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    dataset: Dataset
    system: str
    role: Role
    setting: str
    stamp: Stamp
    entry: str | dict[str, Any] | None = None  # its entry in notebook 05's `systems`, if it has one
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

    def on_items(self, places: Sequence[int]) -> Self:
        """With the scores of only these items."""
        return self.model_copy(
            update={"rows": {name: [rows[n] for n in places] for name, rows in self.rows.items()}}
        )


def run_folder(out_dir: Path, run: Run) -> Path:
    """Where a run's scores go: into the run, unless it belongs to another study, which is only read."""
    place = run.path.resolve()
    if place.is_relative_to(own := (out_dir / "runs").resolve()):
        return out_dir / "runs" / place.relative_to(own) / "eval"
    return out_dir / "eval" / "runs" / f"{place.name}-{digest(str(place))[:8]}"


def result_file(folder: Path, dataset: Dataset, role: Role, changed_settings: Mapping[str, Any]) -> Path:
    """Each setting that is not the default has a file of its own."""
    suffix = f"@{digest(changed_settings)[:8]}" if changed_settings else ""
    folder = folder / dataset.split
    if role == "matched":  # it shares the folder of the system whose length it has
        folder = folder / "lead"
    return folder / f"{dataset.name}{suffix}.json"


def read_result(file: Path) -> Result:
    return read_json(
        file, "Remove it, and run notebook 05_evaluate again.", Result.model_validate, migrate.result
    )


def scoring_studies(out_dir: Path, runs: Sequence[Run]) -> list[Path]:
    """The studies that hold these runs' results, and this one."""
    return list(dict.fromkeys([*(_scoring_study(out_dir, run) for run in runs), out_dir]))


def up_to_date_results(
    out_dir: Path, runs: Sequence[Run]
) -> tuple[list[tuple[Run | None, Result]], list[str]]:
    """The last requests' results for these runs and for the baselines, oldest first, and remarks on them."""
    kept, remarks = [], list[str]()
    for study in scoring_studies(out_dir, runs):
        built = built_tasks(study)
        own = {run_folder(study, run).resolve(): run for run in runs if _scoring_study(out_dir, run) == study}
        for name in sorted({name for request in last_requests(study) for name in request.results}):
            file = study / name
            run = next((own[folder] for folder in file.resolve().parents if folder in own), None)
            if not file.is_file() or (not run and name.startswith(("runs/", "eval/runs/"))):
                continue
            result = read_result(file)
            dataset, stamp = result.dataset.name, result.stamp
            if built and dataset not in built:  # it has been removed from the study
                continue
            data = {dataset: built[dataset].fingerprint} if built else stamp.data
            changes = stamp.changes(stamp.now(study, library_hashes(stamp.library), data=data))
            if changes:
                change = f"the dataset {dataset}" if changes[0].part == "data" else changes[0]
                remarks.append(_LEFT_OUT.format(scores="Scores", change=change))
            else:
                kept.append((run, result))
                remarks += _drop_metrics_of_edited_files(result, study)
                remarks.append(built[dataset].staleness() if built else _UNCHECKED.format(study=study.name))
    kept.sort(key=lambda pair: pair[1].scored_at)
    remarks += _drop_older_signatures([result for _, result in kept])
    return kept, list(dict.fromkeys(filter(None, remarks)))


def _scoring_study(out_dir: Path, run: Run) -> Path:
    """This study if it has scored the run, or else the study that holds the run."""
    return out_dir if run_folder(out_dir, run).exists() else run.path.resolve().parent.parent


def _drop_metrics_of_edited_files(result: Result, study: Path) -> Iterator[str]:
    for name, files in result.resources.items():
        read = Stamp(kind="metric", files=files)
        if changes := read.changes(read.now(study, library={})):
            yield _drop_metric(result, name, changes[0])


def _drop_older_signatures(results: Sequence[Result]) -> Iterator[str]:
    """A column holds one signature, the latest."""
    latest = {
        (each.dataset.fingerprint, name): found for each in results for name, found in each.signatures.items()
    }
    for result in results:
        for name, signature in list(result.signatures.items()):
            if signature != latest[result.dataset.fingerprint, name]:
                yield _drop_metric(result, name, "that metric's signature")


def _drop_metric(result: Result, name: str, change: object) -> str:
    """Remove one metric's scores, and return the remark that says why."""
    del result.rows[name], result.signatures[name]
    return _LEFT_OUT.format(scores=f"{result.metric(name).label} scores", change=change)
