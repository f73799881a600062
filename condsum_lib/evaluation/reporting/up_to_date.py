"""Reading stored results, less those whose dataset, model, files or settings have changed since."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from condsum_lib.config import EvaluateParameters
from condsum_lib.data.catalog import catalog
from condsum_lib.evaluation.scoring.results import Result, read_results, run_folder
from condsum_lib.runs import Run
from condsum_lib.runs.freshness import built_tasks
from condsum_lib.runs.origins import changed_files
from condsum_lib.runs.plans import evaluation_plan
from condsum_lib.systems.rules import has_another_splitter

RunAndResult = tuple[Run | None, Result]  # a baseline's result has no run

_LEFT_OUT = "{scores} are left out where {change} since they were made. Run notebook 05_evaluate again."
_OLD_SPLITTER = (
    "The summaries of {system} are out of date, since the sentence splitter has changed. "
    "Run notebook 05_evaluate again."
)
_UNCHECKED = (
    "The data of {study} is not built, so its scores could not be checked. Run notebook 01_build_data."
)


def scoring_studies(out_dir: Path, runs: Sequence[Run]) -> list[Path]:
    """The studies that hold these runs' results, and this one."""
    return list(dict.fromkeys([*(_scoring_study(out_dir, run) for run in runs), out_dir]))


def up_to_date_results(out_dir: Path, runs: Sequence[Run]) -> tuple[list[RunAndResult], list[str]]:
    """The results of these runs and their studies' baselines, oldest first; and remarks on those left out."""
    studies = scoring_studies(out_dir, runs)
    builds = {
        study: {name: task.fingerprint for name, task in built_tasks(study).items()} for study in studies
    }
    kept, remarks, rebuilt = [], [], set()
    for study, folder, run in _result_folders(out_dir, runs):
        for result in _still_asked_for(read_results(folder), study):
            dataset, build = result.dataset, builds[study]
            if build and dataset.name not in build:  # the dataset has been removed from the study
                continue
            if has_another_splitter(result.system, dataset.aspects, result.origin):
                remarks.append(_OLD_SPLITTER.format(system=result.system))
                if result.origin:  # the first release's scores still open, under that remark
                    continue
            if build and build[dataset.name] != dataset.build:
                rebuilt.add(dataset.name)
            elif result.origin and (change := next(result.origin.changes(run, study), None)):
                remarks.append(_LEFT_OUT.format(scores="Scores", change=change))
            else:
                remarks += _drop_metrics_of_edited_files(result, study)
                kept.append((run, result))
                if not build:
                    remarks.append(_UNCHECKED.format(study=study.name))
    kept.sort(key=lambda pair: pair[1].scored_at)
    results = [result for _, result in kept]
    for name in sorted(rebuilt - {result.dataset.name for result in results}):
        remarks.append(_LEFT_OUT.format(scores="Scores", change=f"the dataset {name} has changed"))
    remarks += _drop_older_signatures(results)
    return kept, list(dict.fromkeys(remarks))


def _scoring_study(out_dir: Path, run: Run) -> Path:
    """This study if it has scored the run, or else the study that holds the run."""
    return out_dir if run_folder(out_dir, run).exists() else run.path.resolve().parent.parent


def _result_folders(out_dir: Path, runs: Sequence[Run]) -> Iterator[tuple[Path, Path, Run | None]]:
    """(study, folder, run) for each folder of results."""
    for run in runs:
        study = _scoring_study(out_dir, run)
        yield study, run_folder(study, run), run
    for study in scoring_studies(out_dir, runs):
        for folder in sorted(study.glob("eval/*")):
            yield study, folder, None


def _still_asked_for(results: Sequence[Result], study: Path) -> Iterator[Result]:
    """One system's results, less those that an edit of the study's files has dropped.

    The first release kept one result whatever its settings, with no origin. Any later result replaces it.
    """
    plan = evaluation_plan(study)
    rescored = {(result.dataset.name, result.dataset.split) for result in results if result.origin}
    for result in results:
        is_replaced = not result.origin and (result.dataset.name, result.dataset.split) in rescored
        if not is_replaced and not plan.has_dropped(partial(_asks_for, result), result.scored_at):
            yield result


def _asks_for(result: Result, params: EvaluateParameters, ignored: frozenset[str]) -> bool:
    """Whether an evaluation with these parameters, apart from the ignored ones, would give this result."""
    agrees = result.agreements(params)
    if params.test_sets and result.dataset.split == "test":
        entries = [catalog()[name] for name in params.test_sets if name in catalog()]
        stand_ins = [name for entry in entries for name in entry.stand_ins]
        agrees["test_sets"] = result.dataset.name in [*params.test_sets, *stand_ins]
    return all(agreed for name, agreed in agrees.items() if name not in ignored)


def _drop_metrics_of_edited_files(result: Result, study: Path) -> Iterator[str]:
    for name, files in result.resources.items():
        if changes := changed_files(files, study):
            yield _drop_metric(result, name, changes[0])


def _drop_older_signatures(results: Sequence[Result]) -> Iterator[str]:
    """A column holds one signature, the latest."""
    latest = {}
    for result in results:
        for name, signature in result.signatures.items():
            latest[result.dataset.fingerprint, name] = signature
    for result in results:
        for name, signature in list(result.signatures.items()):
            if signature != latest[result.dataset.fingerprint, name]:
                yield _drop_metric(result, name, "that metric's signature has changed")


def _drop_metric(result: Result, name: str, change: str) -> str:
    """Remove one metric's scores, and return the remark that says why."""
    del result.rows[name], result.signatures[name]
    return _LEFT_OUT.format(scores=f"{result.metric(name).label} scores", change=change)
