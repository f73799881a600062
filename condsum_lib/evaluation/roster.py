"""The runs that a comparison should show: those on disk, and those that the study planned but never began."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from condsum_lib.config import NOTEBOOKS
from condsum_lib.config.training import TrainingParameters
from condsum_lib.errors import CondsumError
from condsum_lib.runs import Manifest, Run, find_runs, system_names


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
        parameters, failed = planned.result_parameters(), stage["status"] == "failed"
        if failed:  # a run whose process died still says that it is running
            entries = [
                _failed(e, stage["error"]) if e.manifest.parameters == parameters else e for e in entries
            ]
        if pattern == "*" and all(manifest.parameters != parameters for manifest in on_disk):
            manifest = Manifest(
                kind=planned.kind, parameters=parameters, data=_likely_data(planned, on_disk), provenance={}
            )
            entry = Entry(manifest, "missing")
            entries.append(_failed(entry, stage["error"]) if failed else entry)
    names = system_names(cast(list[Run], entries))  # it reads only their manifests
    return [replace(entry, system=name) for entry, name in zip(entries, names.values(), strict=True)]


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


def _likely_data(planned: TrainingParameters, manifests: list[Manifest]) -> dict[str, str]:
    """A missing run has no data hashes. It would have had those of a run that asked for the same data."""
    parameters = planned.result_parameters()
    for manifest in manifests:
        same_data = all(manifest.parameters.get(key) == parameters.get(key) for key in ("tasks", "dataset"))
        if manifest.kind == planned.kind and same_data:
            return manifest.data
    return dict.fromkeys(filter(None, parameters.get("tasks") or [parameters.get("dataset")]), "")
