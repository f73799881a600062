"""A study's results, gathered by test set and system. The seeds of one system and setting make one row."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
import pandas as pd

from condsum_lib.config import EvaluateParameters
from condsum_lib.config.training import TrainingParameters
from condsum_lib.data import Task
from condsum_lib.data.catalog import catalog
from condsum_lib.data.tasks import substitutions
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.export import ScoreLine, TableLayout
from condsum_lib.evaluation.metrics import BUILT_IN, metric_named
from condsum_lib.evaluation.metrics.base import Metric
from condsum_lib.evaluation.results import Dataset, Result, borrowed_runs, read_results, run_folder
from condsum_lib.runs import Manifest, Run, find_runs
from condsum_lib.runs.freshness import (
    Freshness,
    built_tasks,
    freshness,
    has_learnt,
    have_same_parameters,
    is_scored_on,
    supervision_on,
)
from condsum_lib.runs.names import system_names
from condsum_lib.runs.origins import changed_files
from condsum_lib.runs.plans import evaluation_plan, training_plan
from condsum_lib.systems import System, baseline_named, untuned_name
from condsum_lib.systems.base import Role
from condsum_lib.systems.rules import has_another_splitter, matched_name

_DATA_PARAMETERS = ("tasks", "dataset", "target_task")

RunAndResult = tuple[Run | None, Result]  # a baseline's result has no run

_LEFT_OUT = "{scores} are left out where {change} since they were made. Run notebook 05_evaluate again."
_OLD_SPLITTER = (
    "The summaries of {system} are out of date, since the sentence splitter has changed. "
    "Run notebook 05_evaluate again."
)
_UNCHECKED = (
    "The data of {study} is not built, so its scores could not be checked. Run notebook 01_build_data."
)


@dataclass
class SystemResult:
    """One system under one decoding setting, on one dataset: a result per seed, and the seeds with none."""

    label: str  # as tables show it: the name, the setting and any mark
    role: Role
    name: str = ""
    setting: str = ""  # what sets its decoding apart from the other rows'
    results: list[Result] = field(default_factory=list)
    seeds: list[int | None] = field(default_factory=list)  # of the results
    absent: dict[int, str] = field(default_factory=dict)  # why a seed has no result
    default_name: str = ""  # the name and the setting, which the user's `names` may replace in the label
    # The rest is a trained system's, as `ExpectedRun` has it.
    manifest: Manifest | None = None
    freshness: Freshness = field(default_factory=Freshness)
    supervision: str = ""

    @property
    def system(self) -> str:
        """The label, under the name that it was released with."""
        return self.label

    @property
    def system_class(self) -> type[System]:
        return self.manifest.system_class if self.manifest else baseline_named(self.name)

    @property
    def is_users_own(self) -> bool:
        """Whether it is an entry of notebook 05's `systems`."""
        return any(result.origin and result.origin.entry for result in self.results)

    @property
    def supervision_label(self) -> str:
        """For a multi-task run: "zero-shot", or else why it is not. Of other systems nothing is known."""
        is_multi_task = self.manifest and self.manifest.system_class.is_multi_task
        return self.supervision or ("zero-shot" if is_multi_task else "")

    @property
    def depends_on_seed(self) -> bool:
        """A baseline, an untuned model or a file of predictions scores the same whatever the seed."""
        return self.role in ("trained", "matched")

    def has(self, metric: str) -> bool:
        return bool(self.results) and all(metric in result.rows for result in self.results)

    def values(self, metric: str) -> list[float]:
        """The score of each seed."""
        return [result.value(metric) for result in self.results] if self.has(metric) else []

    def mean(self, metric: str) -> float:
        return float(np.mean(self.values(metric))) if self.has(metric) else np.nan

    def deviation(self, metric: str) -> float:
        """The sample standard deviation over seeds."""
        values = self.values(metric)
        return float(np.std(values, ddof=1)) if len(values) > 1 else np.nan

    def rows(self, metric: str) -> np.ndarray:
        """Each item's counts, averaged over seeds."""
        return np.mean([result.rows[metric] for result in self.results], axis=0)


def metrics_of(results: Iterable[Result]) -> dict[str, Metric]:
    """The metrics that any of these results has, by name: the built-in ones in their order, then users'."""
    found = {name: result.metric(name) for result in results for name in result.signatures}
    return {name: found[name] for name in [*BUILT_IN, *sorted(found)] if name in found}


def shortfall(score: float, metric: Metric) -> float:
    """A key that sorts the best score first, and a missing one last."""
    if np.isnan(score):
        return np.inf
    return score if metric.lower_is_better else -score


class Scoreboard:
    """The scores that notebook 05 left for a glob of run folders, with the baselines beside them."""

    def __init__(self, out_dir: Path, runs: str | None = "*", layout: TableLayout | None = None) -> None:
        self.layout = layout or TableLayout()
        self.runs = expected_runs(out_dir, runs) if runs else []
        self.substitutions = substitutions(out_dir)
        on_disk = [expected.run for expected in self.runs if expected.run]
        self._stored, self.remarks = up_to_date_results(out_dir, on_disk)
        self.remarks += remarks_on_copies(self.runs)
        if runs and runs != "*" and not self.runs:
            self.remarks.insert(0, f"No run matches runs={runs!r}, so none is compared.")
        results = [result for _, result in self._stored]
        self._varied_settings = _varied_settings(results)

        # Where a dataset's items have changed, the latest evaluation counts.
        self._splits = {(result.dataset.name, result.dataset.split): result.dataset for result in results}
        tests = [dataset for dataset in self._splits.values() if dataset.split == "test"]
        self.datasets = sorted(tests, key=lambda dataset: (dataset.aspects, dataset.training, dataset.name))
        if not self.datasets:
            advice = " ".join(self.remarks) or "Run notebook 05_evaluate first."
            raise CondsumError(f"Nothing is scored in {out_dir}. {advice}")

        built = [task for study in scoring_studies(out_dir, on_disk) for task in built_tasks(study).values()]
        tasks = {(task.name, task.fingerprint): task for task in built}
        self._runs_on: dict[str, list[ExpectedRun]] = {}
        for test in self.datasets:
            task = tasks.get((test.name, test.build))
            self._runs_on[test.name] = [
                run.judged_on(test, task) for run in self.runs if run.is_tested_on(test)
            ]

    def freshness(self, expected: ExpectedRun) -> Freshness:
        """A run's state, counting every test set that is scored."""
        for runs in self._runs_on.values():
            for judged in runs:
                if judged.run == expected.run and judged.freshness.state == "contaminated":
                    return judged.freshness
        return expected.freshness

    def system_results(self, dataset: Dataset) -> list[SystemResult]:
        """Every system that has, or should have, a score on this test set."""
        systems = sorted([*self._trained(dataset, dataset), *self._baselines(dataset)], key=_table_order)
        for name in self.layout.names.values():
            if len({system.default_name for system in systems if system.label == name}) > 1:
                raise CondsumError(f"Two systems would be called {name!r}. Give each its own in `names`.")
        return systems

    standings = system_results  # the name that it was released with

    def metrics(self, dataset: Dataset) -> dict[str, Metric]:
        return metrics_of(result for system in self.system_results(dataset) for result in system.results)

    def headline(self, dataset: Dataset) -> Metric:
        return self.metrics(dataset).get(dataset.headline) or metric_named(dataset.headline)

    def validation_sets(self, dataset: Dataset) -> list[Dataset]:
        """The dataset's own validation items, or else those of the named sets or of the training tasks."""
        if own := self._splits.get((dataset.name, "validation")):
            return [own]
        others = [other for other in self._splits.values() if other.split == "validation"]
        training = [other.name for other in others if other.training and not other.aspects]
        borrowed = [other for other in others if other.name in (dataset.validation_sets or training)]
        return sorted(borrowed, key=lambda other: other.name)

    def validation_count(self, dataset: Dataset, system: SystemResult, metric: str) -> int:
        """How many items a system's validation score rests on."""
        rows = (row for items in self.validation_sets(dataset) for row in self._trained(items, test=dataset))
        return sum(
            row.results[0].count(metric) for row in rows if row.label == system.label and row.has(metric)
        )

    def ranking(self, dataset: Dataset, metric: Metric | None = None) -> list[tuple[SystemResult, float]]:
        """The trained systems with their validation scores, best first. Test scores play no part.

        A marked system is ranked only if no current one has a score, and one that is out of date last of all.
        """
        metric = metric or self.headline(dataset)
        by_set = [
            {system.label: system.mean(metric.name) for system in self._trained(items, test=dataset)}
            for items in self.validation_sets(dataset)
        ]
        scores = pd.DataFrame(by_set, dtype=float).dropna(how="all").mean(skipna=False)
        trained = [system for system in self.system_results(dataset) if system.role == "trained"]
        scored = [system for system in trained if system.has(metric.name)]
        current = [system for system in scored if system.freshness.is_current]
        up_to_date = [system for system in scored if not system.freshness.is_out_of_date]
        eligible = current or up_to_date or scored
        ranking = [(system, float(scores.get(system.label, np.nan))) for system in eligible]
        return sorted(ranking, key=lambda pair: shortfall(pair[1], metric))

    def scores(self) -> pd.DataFrame:
        """Each metric's test score for each seed: the first lines of `scores.csv`."""
        lines = [
            (dataset.name, system.label, seed, metric, result.value(metric), result.count(metric))
            for dataset in self.datasets
            for system in self.system_results(dataset)
            for seed, result in zip(system.seeds, system.results, strict=True)
            for metric in [*metrics_of([result]), "condition_gain"]
            if metric in result.rows
        ]
        return pd.DataFrame(lines, columns=ScoreLine._fields).astype({"seed": "Int64"})

    def _results(self, run: Run | None, items: Dataset) -> list[Result]:
        """A run's results on these items, oldest first. With no run, those of the baselines."""
        return [
            result
            for owner, result in self._stored
            if owner == run
            and (result.dataset.name, result.dataset.fingerprint) == (items.name, items.fingerprint)
        ]

    def _trained(self, items: Dataset, test: Dataset) -> Iterator[SystemResult]:
        """A row per system and decoding setting, for a test set or for the items that choose its winner."""
        for seeds in _grouped_by_system(self._runs_on[test.name]):
            first = seeds[0]
            for setting, results in self._latest_by_setting(seeds, items).items():
                name = _joined(first.system, setting)
                label = _joined(self.layout.name(name), first.mark)
                scored: list[int | None] = [expected.seed for expected in results]
                yield SystemResult(
                    label,
                    "trained",
                    first.system,
                    setting,
                    results=list(results.values()),
                    seeds=scored,
                    absent={other.seed: other.why_unscored for other in seeds if other.seed not in scored},
                    default_name=name,
                    manifest=first.manifest,
                    freshness=first.freshness,
                    supervision=first.supervision,
                )
                matched = SystemResult(matched_name(label), "matched")
                for expected, result in results.items():
                    for other in self._results(expected.run, items):
                        if other.role == "matched" and other.origin == result.origin:
                            matched.results.append(other)
                            matched.seeds.append(expected.seed)
                if matched.results:
                    yield matched

    def _latest_by_setting(
        self, seeds: list[ExpectedRun], items: Dataset
    ) -> dict[str, dict[ExpectedRun, Result]]:
        """Each seed's latest result under each decoding setting. A system with none still gets a row.

        A copy of a run's folder is no second seed, so only the first run with a seed counts.
        """
        scored = [
            (expected, result)
            for expected in seeds
            if expected.status == "finished" and expected.freshness.scorable
            for result in self._results(expected.run, items)
            if result.role == "trained"
        ]
        settings = _setting_labels([result for _, result in scored], self._varied_settings)
        latest: dict[str, dict[ExpectedRun, Result]] = defaultdict(dict)
        for setting, (expected, result) in zip(settings, scored, strict=True):
            if not any(other.seed == expected.seed and other is not expected for other in latest[setting]):
                latest[setting][expected] = result
        return latest or {"": {}}

    def _baselines(self, items: Dataset) -> Iterator[SystemResult]:
        """The systems that are not runs. An untuned model is shown only beside a run that began from it."""
        untuned = {untuned_name(expected.manifest) for expected in self.runs}
        by_name = defaultdict(list)
        for result in self._results(None, items):
            if result.role != "untuned" or result.system in untuned:
                by_name[result.system].append(result)
        for name, results in by_name.items():
            latest = dict(zip(_setting_labels(results, self._varied_settings), results, strict=True))
            for setting, result in latest.items():
                default = _joined(name, setting)
                yield SystemResult(
                    self.layout.name(default),
                    result.role,
                    name,
                    setting,
                    [result],
                    [None],
                    default_name=default,
                )


def _table_order(system: SystemResult) -> tuple[int, bool, bool, str]:
    """By role; within a role, current systems first, then the main baseline, then by label."""
    role = get_args(Role).index(system.role)
    return role, not system.freshness.is_current, not system.system_class.is_main_baseline, system.label


def _grouped_by_system(runs: Sequence[ExpectedRun]) -> list[list[ExpectedRun]]:
    """The seeds of each system. A seed with another mark gets another row.

    A run that can have no score needs no row once it has been trained again. The table of runs lists it.
    """
    current = [run.manifest for run in runs if run.freshness.is_current]
    systems = defaultdict(list)
    for run in runs:
        if run.freshness.scorable or not any(have_same_parameters(run.manifest, other) for other in current):
            systems[run.system, run.mark].append(run)
    return list(systems.values())


def _varied_settings(results: Sequence[Result]) -> list[str]:
    """The decoding settings in which any two evaluations differ."""
    values = defaultdict(set)
    for result in results:
        if result.origin:
            for name, value in result.origin.resolved_settings.items():
                values[name].add(value)
    return sorted(name for name in values if len(values[name]) > 1)


def _setting_labels(results: Sequence[Result], varied: Sequence[str]) -> list[str]:
    """What tells one system's results on one dataset apart, such as "num_beams=4".

    The first release recorded its settings only as a sentence, which is shown only if it must be.
    """
    sentences = {None if result.origin else result.setting for result in results}
    labels = []
    for result in results:
        if result.origin:
            settings = result.origin.resolved_settings
            shown = [name for name in varied if settings.get(name) is not None]
            labels.append(" ".join(f"{name}={settings[name]}".removesuffix(".0") for name in shown))
        else:
            labels.append(f"[{result.setting}]" if len(sentences) > 1 else "")
    return labels


def _joined(*words: str) -> str:
    return " ".join(word for word in words if word)


# The runs that a report accounts for: those on disk, and those that the study planned but never began.


@dataclass(frozen=True, eq=False)
class ExpectedRun:
    manifest: Manifest
    status: str  # the manifest's, or "missing"
    run: Run | None = None  # None if it is missing
    system: str = ""  # the name that it shares with its other seeds
    freshness: Freshness = field(default_factory=Freshness)
    supervision: str = ""  # why a multi-task run is not zero-shot on a test set, such as "few-shot"

    @property
    def seed(self) -> int:
        return self.manifest.parameters["seed"]

    @property
    def mark(self) -> str:
        """What follows the system's name in a table, unless the run is current."""
        return "" if self.freshness.is_current else f"({self.freshness.label})"

    @property
    def why_unscored(self) -> str:
        if self.status != "finished":
            return self.status
        return "not scored" if self.freshness.scorable else "withheld"

    def is_tested_on(self, dataset: Dataset) -> bool:
        if not self.manifest.data and not self.manifest.system_class.is_multi_task:  # it never began
            return dataset.aspects
        return is_scored_on(self.manifest, dataset.name, dataset.aspects)

    def judged_on(self, dataset: Dataset, task: Task | None) -> Self:
        """This run, with its freshness and supervision on one test set. Deleted data has no `task`."""
        state = freshness(self.run, [task]) if self.run and task else self.freshness
        if not self.manifest.system_class.is_multi_task:
            supervision = ""
        elif state.state == "contaminated":
            supervision = "contaminated"
        elif self.run and task and has_learnt(self.run, task):
            supervision = "supervised"
        else:
            supervision = supervision_on(self.manifest, dataset.name)
        return replace(self, freshness=state, supervision=supervision)


def expected_runs(out_dir: Path, pattern: str) -> list[ExpectedRun]:
    """The runs that match a glob. "*" is the whole study, with the runs of others that it has scored."""
    runs = find_runs(out_dir, pattern)
    if pattern == "*":
        paths = {run.path.resolve() for run in runs}
        runs += [run for run in _still_borrowed(out_dir) if run.path not in paths]
    expected = [
        ExpectedRun(run.manifest, run.manifest.status, run, freshness=freshness(run, [])) for run in runs
    ]
    on_disk = [run.manifest for run in find_runs(out_dir)]
    for stage in training_plan(out_dir).stages:
        if pattern == "*" and not any(manifest.has_parameters(stage.params) for manifest in on_disk):
            expected.append(ExpectedRun(_likely_manifest(stage.params, on_disk), "missing"))
        if stage.status == "failed":
            expected = [_with_failure(run, stage.params, stage.error) for run in expected]
    return _with_names([run for run in expected if not run.manifest.parameters.get("search")])


def candidates(out_dir: Path, search: str) -> list[tuple[dict[str, Any], Run | None]]:
    """The parameters of each run that the study planned for a search, and that run if it has finished."""
    usable = {
        run: run.manifest for run in find_runs(out_dir) if run.finished and freshness(run, []).is_current
    }
    found = []
    for stage in training_plan(out_dir).stages:
        if stage.params.search == search:
            runs = [run for run, manifest in usable.items() if manifest.has_parameters(stage.params)]
            parameters = stage.params.model_dump(mode="json", exclude={"out_dir"})
            found.append((parameters, runs[0] if runs and stage.status != "failed" else None))
    return found


def remarks_on_copies(runs: list[ExpectedRun]) -> list[str]:
    copies = Counter((run.system, run.mark, run.seed) for run in runs if run.run and run.freshness.scorable)
    return [
        f"{system} has {count} runs with seed {seed}, such as copies. They count as one."
        for (system, _, seed), count in copies.items()
        if count > 1
    ]


def _still_borrowed(out_dir: Path) -> list[Run]:
    """The runs of other studies that this one has scored, and that its files still ask for."""

    def asks_for(run: Run, params: EvaluateParameters, ignored: frozenset[str]) -> bool:
        matched = find_runs(out_dir, params.runs) if params.runs else []
        return "runs" in ignored or run.path in [other.path.resolve() for other in matched]

    plan = evaluation_plan(out_dir)
    return [run for run in borrowed_runs(out_dir) if not plan.has_dropped(partial(asks_for, run))]


def _with_names(runs: list[ExpectedRun]) -> list[ExpectedRun]:
    """Current runs are named among themselves, so that a run which is out of date lengthens no name."""
    current = [run for run in runs if run.freshness.is_current]
    names = dict(zip(runs, system_names([run.manifest for run in runs]), strict=True))
    names.update(zip(current, system_names([run.manifest for run in current]), strict=True))
    return [replace(run, system=names[run]) for run in runs]


def _with_failure(run: ExpectedRun, failed: TrainingParameters, error: str | None) -> ExpectedRun:
    """A run whose process died still says that it is running. Only the plan knows that it failed."""
    if run.status == "finished" or not run.manifest.has_parameters(failed):
        return run
    manifest = run.manifest.model_copy(update={"error": run.manifest.error or error})
    return replace(run, status="failed", manifest=manifest)


def _likely_manifest(planned: TrainingParameters, manifests: list[Manifest]) -> Manifest:
    """What a missing run would have recorded, so that it gets the name of its other seeds."""
    for manifest in manifests:
        if manifest.has_parameters(planned, ignored=["seed"]):
            parameters = manifest.parameters | {"seed": planned.seed}
            return manifest.model_copy(update={"parameters": parameters, "result": {}, "error": None})
    parameters = planned.result_parameters()
    task_names = parameters.get("tasks") or [parameters.get("dataset")]
    data = {name: "" for name in task_names if name}
    for manifest in manifests:
        same_data = all(manifest.parameters.get(key) == parameters.get(key) for key in _DATA_PARAMETERS)
        if manifest.kind == planned.kind and same_data:
            data = manifest.data
    return Manifest(kind=planned.kind, parameters=parameters, data=data, provenance={})


# Reading stored results, less those whose dataset, model, files or settings have changed since.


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
