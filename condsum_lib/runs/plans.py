"""`plan.json`: the stages that a study has now, and those that it had before it was edited."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from condsum_lib.config import NOTEBOOKS, EvaluateParameters
from condsum_lib.config.base import Parameters
from condsum_lib.config.training import TrainingParameters
from condsum_lib.errors import CondsumError
from condsum_lib.support.formats import read_json, write_versioned

PLAN = "plan.json"
_ADVICE = "Remove it, or run the study again."

_Stored = Sequence[Mapping[str, Any]]  # stages, as the file holds them
P = TypeVar("P", bound=Parameters)


@dataclass(frozen=True)
class PlannedStage(Generic[P]):
    params: P
    overridden: frozenset[str]  # the names that `--set` gave
    status: str
    error: str | None
    dropped_at: datetime | None


@dataclass(frozen=True)
class Plan(Generic[P]):
    """The stages of one kind. The lists are empty where `condsum run` has never been used."""

    stages: list[PlannedStage[P]]  # of the latest `condsum run`
    earlier: list[PlannedStage[P]]  # of all before it
    as_written: list[PlannedStage[P]]  # what the files of each study ask for, without `--set`

    def has_dropped(
        self, asks_for: Callable[[P, frozenset[str]], bool], made_at: datetime | None = None
    ) -> bool:
        """Whether a result was once planned, and an edit of the study's files has since removed it.

        `asks_for(params, ignored)` says whether a stage would give that result. `--set` only tries a
        variation beside the study, so if it made the result, the names that it gave are ignored. A result
        that was made after its stage had gone was made by hand, and stays.
        """
        former = [stage for stage in self.earlier if asks_for(stage.params, frozenset())]
        if made_at:
            former = [stage for stage in former if stage.dropped_at and made_at < stage.dropped_at]
        if not former or any(asks_for(stage.params, frozenset()) for stage in self.stages):
            return False
        return not any(
            asks_for(stage.params, stage.overridden | old.overridden)
            for stage in self.as_written
            for old in former
        )


def training_plan(out_dir: Path) -> Plan[TrainingParameters]:
    return _read_plan(out_dir, TrainingParameters)


def evaluation_plan(out_dir: Path) -> Plan[EvaluateParameters]:
    return _read_plan(out_dir, EvaluateParameters)


def _read_plan(out_dir: Path, kind: type) -> Plan[Any]:
    file = out_dir / PLAN
    if not file.exists():
        return Plan([], [], [])

    def of_kind(stages: list[PlannedStage[Any]]) -> list[PlannedStage[Any]]:
        return [stage for stage in stages if isinstance(stage.params, kind)]

    plan = _parsed(file, file.read_bytes())
    return Plan(of_kind(plan.stages), of_kind(plan.earlier), of_kind(plan.as_written))


def save_plan(out_dir: Path, study: str, stages: _Stored, as_written: _Stored) -> None:
    """Store a study's stages, and keep what the old plan knew of earlier stages and of other studies."""

    def remembered(old: Mapping[str, Any]) -> tuple[_Stored, _Stored]:
        return _earlier(old, stages), _still_written(old, study, as_written)

    try:
        earlier, kept = read_json(out_dir / PLAN, _ADVICE, remembered)
    except CondsumError:  # a missing or damaged plan is written anew
        earlier, kept = [], []
    written = [*kept, *({"study": study, **stage} for stage in as_written)]
    write_versioned(
        out_dir / PLAN, {"study": study, "stages": stages, "earlier": earlier, "as_written": written}
    )


def _earlier(old: Mapping[str, Any], stages: _Stored) -> _Stored:
    def is_present(other: Mapping[str, Any]) -> bool:
        compared = [key for key in ("notebook", "parameters", "set") if key in other]
        return any(all(stage[key] == other[key] for key in compared) for stage in stages)

    now = datetime.now(UTC).isoformat()
    return [
        _essentials(stage) | {"dropped_at": stage.get("dropped_at", now)}
        for stage in [*old.get("earlier", []), *old["stages"]]
        if not is_present(stage)
    ]


def _still_written(old: Mapping[str, Any], study: str, as_written: _Stored) -> _Stored:
    """A study speaks only for itself. If it trains nothing any more, it leaves its runs as they were."""
    trains = any(map(_is_training, as_written))
    return [
        stage
        for stage in _as_written(old)
        if stage["study"] not in (study, None) or (_is_training(stage) and not trains)
    ]


def _as_written(plan: Mapping[str, Any]) -> _Stored:
    """The first release recorded only the stages that ran."""
    if "as_written" in plan:
        return plan["as_written"]
    return [_essentials(stage) | {"study": plan.get("study")} for stage in plan["stages"]]


def _is_training(stage: Mapping[str, Any]) -> bool:
    return issubclass(NOTEBOOKS.get(stage["notebook"], Parameters), TrainingParameters)


def _essentials(stage: Mapping[str, Any]) -> dict[str, Any]:
    return {"notebook": stage["notebook"], "parameters": stage["parameters"], "set": _overridden(stage)}


def _overridden(stage: Mapping[str, Any]) -> list[str]:
    """The first release did not record `--set`, which may have given any name that the grid did not."""
    if "set" in stage:
        return stage["set"]
    return [name for name in stage["parameters"] if f" {name}=" not in stage.get("label", "")]


@lru_cache(maxsize=4)  # a table asks about every run on every dataset
def _parsed(file: Path, _content: bytes) -> Plan[Any]:
    def parse(plan: Mapping[str, Any]) -> Plan[Any]:
        return Plan(_stages(plan["stages"]), _stages(plan.get("earlier", [])), _stages(_as_written(plan)))

    return read_json(file, _ADVICE, parse)


def _stages(listed: _Stored) -> list[PlannedStage[Any]]:
    stages = []
    for stage in listed:
        if model := NOTEBOOKS.get(stage["notebook"]):
            # A user's copy of a notebook may declare parameters of its own.
            values = {
                name: value for name, value in stage["parameters"].items() if name in model.model_fields
            }
            overridden, status = frozenset(stage.get("set", ())), stage.get("status", "pending")
            dropped_at = datetime.fromisoformat(stage["dropped_at"]) if "dropped_at" in stage else None
            stages.append(
                PlannedStage(model.check(values), overridden, status, stage.get("error"), dropped_at)
            )
    return stages
