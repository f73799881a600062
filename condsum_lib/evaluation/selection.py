"""Which systems are scored on a dataset's items: runs, their untuned models, rules, files and entries."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from condsum_lib.config import EvaluateParameters
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.items import Items
from condsum_lib.evaluation.results import note_if_borrowed, run_folder
from condsum_lib.runs import Run, find_runs
from condsum_lib.runs.freshness import freshness, is_scored_on
from condsum_lib.runs.names import system_names
from condsum_lib.systems import System
from condsum_lib.systems.entries import entry_systems
from condsum_lib.systems.prediction_file import PredictionFile
from condsum_lib.systems.pretrained import Pretrained
from condsum_lib.systems.rules import RULES


def runs_to_score(params: EvaluateParameters) -> dict[Run, str]:
    """The runs that the glob matches, finished or not, and their systems' names. A search's are left out."""
    runs = find_runs(params.out_path, params.runs) if params.runs else []
    if params.runs and not runs and not (params.predictions or params.systems):
        raise CondsumError(
            f"No run matches {params.runs!r} in {params.out_path / 'runs'}. Run notebook 03_train_mtft or "
            "04_train_modabs first, or set runs to None to score only the baselines."
        )
    runs = [run for run in runs if not run.manifest.parameters.get("search")]
    for run in runs:
        note_if_borrowed(params.out_path, run)
    return dict(zip(runs, system_names([run.manifest for run in runs]), strict=True))


def systems_for(items: Items, runs: dict[Run, str], params: EvaluateParameters) -> list[System]:
    """Every system to score on these items. Validation items only choose among trained systems."""
    task = items.task
    tests = [task] if items.split == "test" else []
    suited = [
        run
        for run in runs
        if is_scored_on(run.manifest, task.name, items.aspects) and freshness(run, tests).scorable
    ]
    trained: list[System] = [
        run.manifest.system_class.of_run(run, runs[run], run_folder(params.out_path, run), task, params)
        for run in suited
        if run.finished and not _is_discarded(run)
    ]
    if items.split != "test":
        return trained
    fine_tuned = [run.manifest for run in suited if run.manifest.system_class.fine_tunes]
    untuned = [
        Pretrained.before(manifest, task, params) for manifest in fine_tuned if params.untuned_baseline
    ]
    return [
        *_prediction_files(items, params),
        *entry_systems(task, params),
        *_rules(items, params),
        *{system.folder: system for system in untuned}.values(),  # runs often share one
        *trained,
    ]


def remarks_on(
    work: Sequence[tuple[Items, Sequence[System]]], runs: Iterable[Run], params: EvaluateParameters
) -> list[str]:
    """What the reader should know before the scoring: unscored runs, misread text and ignored settings."""
    remarks, tests = [], [items.task for items, _ in work if items.split == "test"]
    if not runs and params.runs not in (None, "*"):
        remarks.append(f"No run matches runs={params.runs!r}, so none is scored.")
    for run in runs:
        if not run.finished:
            remarks.append(f"{run.path.name} is not finished, so it is not scored.")
        elif _is_discarded(run):
            remarks.append(f"{run.path.name} is out of date and its model is gone, so it is not scored.")
        elif not (found := freshness(run, tests)).is_current:
            remarks.append(f"{run.path.name} is {found.state}. {found.reason}")
    scored = {system.name for _, systems in work for system in systems}
    remarks += [
        f"{name} is scored on none of these test sets." for name in params.systems if name not in scored
    ]
    for items, systems in work:
        if items.split == "test" and items.remark:
            remarks.append(f"{items.task.name}: {items.remark}")
        ignoring = defaultdict(list)
        for system in systems if items.split == "test" else []:
            if ignored := system.ignored(params):
                ignoring[", ".join(ignored)].append(system.name)
        for settings, names in ignoring.items():
            remarks.append(
                f"On {items.task.name}, these ignore {settings}: {'; '.join(dict.fromkeys(names))}."
            )
    return remarks


def _is_discarded(run: Run) -> bool:
    """Deleting an old run's model frees its disk space. A current run's missing model is an error."""
    return not run.model_dir.is_dir() and freshness(run, tests=[]).is_out_of_date


def _prediction_files(items: Items, params: EvaluateParameters) -> list[System]:
    ids = [record["id"] for record in items.records]
    names = [name for name, files in params.predictions.items() if items.task.name in files]
    return [PredictionFile(name, items.task, ids, params) for name in names]


def _rules(items: Items, params: EvaluateParameters) -> list[System]:
    has_conditions = any(record.get("condition") for record in items.records)
    return [
        rule(items.task, params)
        for rule in RULES
        if rule.is_wanted(params)
        if rule.takes in (None, items.task.kind) and (has_conditions or not rule.needs_conditions)
    ]
