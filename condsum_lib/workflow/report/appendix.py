"""The report's appendix: parameters, data, runs, versions and hardware."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from condsum_lib.config import NOTEBOOKS
from condsum_lib.errors import CondsumError
from condsum_lib.runs import Manifest, find_runs
from condsum_lib.runs.provenance import provenance
from condsum_lib.support.files import digest
from condsum_lib.workflow.report.executions import Execution


@dataclass(frozen=True)
class Parameter:
    name: str
    values: list[str]  # more than one in a grid
    given: bool  # rather than left at its default
    meaning: str


@dataclass(frozen=True)
class Appendix:
    parameters: dict[str, list[Parameter]]  # by notebook
    tasks: list[Any]
    runs: dict[str, Manifest]  # by folder name
    environments: list[tuple[list[str], dict[str, Any]]]  # what ran there, and its provenance

    @classmethod
    def gather(cls, executions: Sequence[Execution]) -> Self:
        out_dirs = sorted({execution.out_path for execution in executions if execution.out_path})
        runs = {name: manifest for out in out_dirs for name, manifest in _manifests(out).items()}
        names = dict.fromkeys(execution.name for execution in executions)
        parameters = {name: _parameters([each for each in executions if each.name == name]) for name in names}
        return cls(
            parameters={name: rows for name, rows in parameters.items() if rows},
            tasks=[task for out in out_dirs for task in _tasks(out)],
            runs=runs,
            environments=_environments(executions, runs),
        )


def _parameters(executions: Sequence[Execution]) -> list[Parameter]:
    """Every parameter of one notebook, over all its executions. Those that were given come first."""
    given = [execution.parameters for execution in executions if execution.parameters]
    model = NOTEBOOKS.get(executions[0].name)
    fields = model.model_fields if model and given else {}
    defaults = model.check({}).model_dump(mode="json") if model and given else {}
    rows = []
    for name in dict.fromkeys([*defaults, *(name for values in given for name in values)]):
        values = dict.fromkeys(str(each.get(name, defaults.get(name))) for each in given)
        meaning = fields[name].description if name in fields else None
        rows.append(Parameter(name, list(values), any(name in each for each in given), meaning or ""))
    return sorted(rows, key=lambda row: not row.given)


def _tasks(out: Path) -> list[Any]:
    if not (out / "data").is_dir():
        return []
    from condsum_lib.data import open_tasks  # slow to import

    try:
        return list(open_tasks(out).values())
    except CondsumError:  # the build failed, and its chapter says so
        return []


def _manifests(out: Path) -> dict[str, Manifest]:
    from condsum_lib.evaluation.scoring.results import borrowed_runs  # slow to import

    manifests = {}
    for run in [*find_runs(out), *borrowed_runs(out)]:
        with suppress(CondsumError):  # a damaged run must not cost the whole report
            manifests[run.path.name] = run.manifest
    return manifests


def _environments(
    executions: Sequence[Execution], runs: dict[str, Manifest]
) -> list[tuple[list[str], dict[str, Any]]]:
    """Each distinct machine and set of versions: a study can move between machines."""
    records = [(execution.label, execution.provenance) for execution in executions if execution.provenance]
    records += [(name, manifest.provenance) for name, manifest in runs.items()]
    distinct: dict[str, tuple[list[str], dict[str, Any]]] = {}
    for name, record in records:
        names, _ = distinct.setdefault(digest(record), ([], record))
        names.append(name)
    return list(distinct.values()) or [([], provenance())]
