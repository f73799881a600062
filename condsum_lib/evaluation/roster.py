"""The runs that a comparison should show: those on disk, and those that the study planned but never began."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from condsum_lib.config import NOTEBOOKS
from condsum_lib.config.training import TrainingParameters
from condsum_lib.data import open_tasks
from condsum_lib.errors import CondsumError
from condsum_lib.naming import system_names
from condsum_lib.runs import Manifest, Run, find_runs

_NAMING_DATA = ("tasks", "dataset", "target_task")


@dataclass(frozen=True, eq=False)
class Entry:
    manifest: Manifest
    status: str  # a manifest's, or "missing"
    run: Run | None = None
    system: str = ""

    @property
    def seed(self) -> int:
        return self.manifest.parameters["seed"]


def roster(out_dir: Path, pattern: str) -> list[Entry]:
    entries = [Entry(run.manifest, run.manifest.status, run) for run in find_runs(out_dir, pattern)]
    on_disk = [run.manifest for run in find_runs(out_dir)]
    for stage, planned in _planned(out_dir):
        if pattern == "*" and not any(manifest.has_parameters(planned) for manifest in on_disk):
            entries.append(Entry(_likely_manifest(planned, on_disk), "missing"))
        if stage["status"] == "failed":  # a run whose process died still says that it is running
            entries = [
                _failed(e, stage["error"]) if e.manifest.has_parameters(planned) else e for e in entries
            ]
    entries = [entry for entry in entries if not entry.manifest.parameters.get("search")]
    names = system_names([entry.manifest for entry in entries])
    return [replace(entry, system=name) for entry, name in zip(entries, names, strict=True)]


def candidates(out_dir: Path, search: str) -> list[tuple[dict[str, Any], Run | None]]:
    """The parameters of each run that the study planned for a search, and that run if it has finished."""
    built = {name: task.fingerprint for name, task in open_tasks(out_dir).items()}
    # The latest first, since an edited rule leaves an older run with the same parameters.
    runs = sorted(find_runs(out_dir), key=lambda run: -run.manifest_file.stat().st_mtime)
    finished = {run: run.manifest for run in runs if run.finished}
    usable = {run: manifest for run, manifest in finished.items() if manifest.data.items() <= built.items()}

    def run_of(planned: TrainingParameters) -> Run | None:
        return next((run for run, manifest in usable.items() if manifest.has_parameters(planned)), None)

    return [
        (
            planned.model_dump(mode="json", exclude={"out_dir"}),
            None if stage["status"] == "failed" else run_of(planned),
        )
        for stage, planned in _planned(out_dir)
        if planned.search == search
    ]


def _failed(entry: Entry, error: str | None) -> Entry:
    if entry.status == "finished":
        return entry
    manifest = entry.manifest.model_copy(update={"error": entry.manifest.error or error})
    return replace(entry, status="failed", manifest=manifest)


def _planned(out_dir: Path) -> list[tuple[dict[str, Any], TrainingParameters]]:
    file = out_dir / "plan.json"
    try:
        stages = json.loads(file.read_bytes())["stages"] if file.exists() else []
        models = [(stage, NOTEBOOKS.get(stage["notebook"])) for stage in stages]
    except (ValueError, KeyError, TypeError) as error:
        raise CondsumError(f"{file} is damaged. Remove it, or run the study again.") from error
    # A user's copy of a notebook may declare parameters of its own.
    return [
        (stage, model.check({k: v for k, v in stage["parameters"].items() if k in model.model_fields}))
        for stage, model in models
        if model and issubclass(model, TrainingParameters)
    ]


def _likely_manifest(planned: TrainingParameters, manifests: list[Manifest]) -> Manifest:
    """What a missing run would have recorded, so that it gets the name of its other seeds."""
    for manifest in manifests:
        if manifest.has_parameters(planned, ignored=["seed"]):
            parameters = manifest.parameters | {"seed": planned.seed}
            return manifest.model_copy(update={"parameters": parameters, "result": {}, "error": None})
    parameters = planned.result_parameters()
    data = dict.fromkeys(filter(None, parameters.get("tasks") or [parameters.get("dataset")]), "")
    for manifest in manifests:
        same_data = all(manifest.parameters.get(key) == parameters.get(key) for key in _NAMING_DATA)
        if manifest.kind == planned.kind and same_data:
            data = manifest.data
    return Manifest(kind=planned.kind, parameters=parameters, data=data, provenance={})
