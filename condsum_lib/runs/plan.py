"""What was last asked of a study: the stages in `plan.json`, and the evaluations in `requests/`."""

import os
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel

from condsum_lib import __version__
from condsum_lib.config import NOTEBOOKS
from condsum_lib.config.training import TrainingParameters
from condsum_lib.errors import CondsumError
from condsum_lib.runs.folder import Manifest
from condsum_lib.support import migrate
from condsum_lib.support.files import remove
from condsum_lib.support.stamp import read_json, write_versioned

PLAN, REQUESTS = "plan.json", "requests"
STAGE_VARIABLE = "CONDSUM_STAGE"  # `condsum run` tells a notebook here which stage it is
_BY_HAND = "by-hand"
_ADVICE = "Remove it, or run the study again."
_TRAININGS = {name: model for name, model in NOTEBOOKS.items() if issubclass(model, TrainingParameters)}

_Stored = Sequence[Mapping[str, Any]]  # stages, as the file holds them


@dataclass(frozen=True)
class PlannedTraining:
    params: TrainingParameters
    overridden: frozenset[str]  # the names that `--set` gave
    status: str
    error: str | None

    def applied_to(self, other: TrainingParameters) -> TrainingParameters:
        """Other parameters, with the values that `--set` gave this stage."""
        names = self.overridden.intersection(type(other).model_fields)
        return other.model_copy(update={name: value for name, value in self.params if name in names})


@dataclass(frozen=True)
class Plan:
    """A study's trainings. There are none where `condsum run` has never been used."""

    stages: Sequence[PlannedTraining] = ()  # of the latest `condsum run`
    earlier: Sequence[PlannedTraining] = ()  # of all before it
    as_written: Sequence[PlannedTraining] = ()  # what the files of each study ask for, without `--set`

    def has_asked_for(self, run: Manifest) -> bool:
        """Whether a stage gives this run, or ever gave it."""
        return any(run.has_parameters(stage.params) for stage in [*self.stages, *self.earlier])

    def has_dropped(self, run: Manifest) -> bool:
        """Whether a run was once planned, and an edit of the study's files has since removed it.

        `--set` only tries a variation beside the study. So a run that it made stays while the files, with
        the same values set, would give that run again.
        """
        former = [stage for stage in self.earlier if run.has_parameters(stage.params)]
        if not former or any(run.has_parameters(stage.params) for stage in self.stages):
            return False
        return not any(
            run.has_parameters(old.applied_to(stage.params)) for stage in self.as_written for old in former
        )


def training_plan(out_dir: Path) -> Plan:
    file = out_dir / PLAN
    return _parsed(file, file.read_bytes()) if file.exists() else Plan()


def save_plan(out_dir: Path, study: str, stages: _Stored, as_written: _Stored) -> None:
    """Store a study's stages, and keep what the old plan knew of earlier trainings and of other studies."""
    written = [{"study": study, **stage} for stage in as_written if stage["notebook"] in _TRAININGS]

    def remembered(old: Mapping[str, Any]) -> tuple[_Stored, _Stored]:
        present = _identities(stages)
        earlier = [stage for stage in _identities([*old["earlier"], *old["stages"]]) if stage not in present]
        # A study speaks only for itself. If it trains nothing any more, it leaves its runs as they were.
        kept = [stage for stage in old["as_written"] if not written or stage["study"] not in (study, None)]
        return earlier, kept

    try:
        earlier, kept = read_json(out_dir / PLAN, _ADVICE, remembered, migrate.plan)
    except CondsumError:  # a missing or damaged plan is written anew
        earlier, kept = [], []
    content = {"study": study, "stages": stages, "earlier": earlier, "as_written": [*kept, *written]}
    write_versioned(out_dir / PLAN, content)


def _identities(listed: _Stored) -> list[dict[str, Any]]:
    """The trainings among some stages, without their labels and how far they got."""
    keys = ("notebook", "parameters", "set")
    return [{key: stage[key] for key in keys} for stage in listed if stage["notebook"] in _TRAININGS]


@lru_cache(maxsize=4)  # a table asks about every run on every dataset
def _parsed(file: Path, _content: bytes) -> Plan:
    def parse(plan: Mapping[str, Any]) -> Plan:
        return Plan(*(_trainings(plan[key]) for key in ("stages", "earlier", "as_written")))

    return read_json(file, _ADVICE, parse, migrate.plan)


def _trainings(listed: _Stored) -> list[PlannedTraining]:
    return [
        PlannedTraining(
            model.check(stage["parameters"]),
            frozenset(stage.get("set", ())),
            stage.get("status", "pending"),
            stage.get("error"),
        )
        for stage in listed
        if (model := _TRAININGS.get(stage["notebook"]))
    ]


class Request(BaseModel):
    """One evaluation. Tables show the results that it lists; whatever else is stored is only a cache."""

    parameters: dict[str, Any] = {}  # two requests with the same ones add up, as they differ only in runs
    release: str = __version__
    results: list[str]  # files, from the output folder
    borrowed: list[str] = []  # the folders of other studies' runs, likewise


def last_requests(out_dir: Path) -> list[Request]:
    """One for each evaluation stage of the study, or else the one that was last made by hand."""
    if not (out_dir / REQUESTS).is_dir():
        return [Request.model_validate(migrate.request(out_dir))]
    advice = "Remove it, and run notebook 05_evaluate again."
    return [read_json(file, advice, Request.model_validate) for file in _request_files(out_dir)]


def record_request(out_dir: Path, request: Request) -> None:
    """A stage's request stands beside those of the other stages.

    One that is made by hand replaces all, but keeps the rows of those that have its parameters.
    """
    name = os.environ.get(STAGE_VARIABLE, _BY_HAND)
    with FileLock(out_dir / ".requests.lock"):
        results, borrowed = set(request.results), set(request.borrowed)
        for earlier in last_requests(out_dir) if name == _BY_HAND else ():
            if (earlier.parameters, earlier.release) == (request.parameters, request.release):
                results.update(earlier.results)
                borrowed.update(earlier.borrowed)
        listed = {"results": sorted(results), "borrowed": sorted(borrowed)}
        write_versioned(request_file(out_dir, name), request.model_dump() | listed)
        if name == _BY_HAND:
            keep_requests(out_dir, [name])


def keep_requests(out_dir: Path, names: Container[str]) -> None:
    for file in _request_files(out_dir):
        if file.stem not in names:
            remove(file)


def request_file(out_dir: Path, name: str) -> Path:
    return out_dir / REQUESTS / f"{name}.json"


def _request_files(out_dir: Path) -> list[Path]:
    return sorted(out_dir.glob(f"{REQUESTS}/[!.]*.json"))
