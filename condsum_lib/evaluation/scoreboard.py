"""A study's results, gathered by test set and system. The seeds of one system and setting make one row."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
import pandas as pd

from condsum_lib.config.base import AUTO
from condsum_lib.data import Task
from condsum_lib.data.tasks import built_tasks, substitutions
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.bounds import BASELINES, matched_name
from condsum_lib.evaluation.export import ScoreLine, TableLayout
from condsum_lib.evaluation.metrics import BUILT_IN, metric_named
from condsum_lib.evaluation.metrics.base import Metric
from condsum_lib.evaluation.results import Dataset, Result, scoring_studies, up_to_date_results
from condsum_lib.models.system import Role, System
from condsum_lib.runs import Manifest, Run
from condsum_lib.runs.names import NamedRun, checked_runs
from condsum_lib.runs.status import Freshness, freshness, has_learnt, is_scored_on, supervision_on
from condsum_lib.support.plugins import brief, is_plugin_data, with_arguments
from condsum_lib.support.stamp import files_at_rest


@dataclass(frozen=True, eq=False)
class JudgedRun(NamedRun):
    """A run as a table has it, where its state may depend on the test set."""

    supervision: str = ""  # why a multi-task run is not zero-shot there, such as "few-shot"

    @classmethod
    def on_all(cls, named: NamedRun, tests: Sequence[Task]) -> Self:
        state = freshness(named.run, tests) if named.run and tests else named.freshness
        return replace(cls(**vars(named)), freshness=state)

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
        if not self.manifest.data and not self.manifest.method.is_multi_task:  # it never began
            return dataset.aspects
        return is_scored_on(self.manifest, dataset.name, dataset.aspects)

    def judged_on(self, dataset: Dataset, task: Task | None) -> Self:
        """This run, with its freshness and supervision on one test set. Deleted data has no `task`."""
        state = self.freshness
        if self.run and task and not state.is_current:  # the fault may lie with another test set
            state = freshness(self.run, [task])
        if not self.manifest.method.is_multi_task:
            supervision = ""
        elif state.state == "contaminated":
            supervision = "contaminated"
        elif self.run and task and has_learnt(self.run, task):
            supervision = "supervised"
        else:
            supervision = supervision_on(self.manifest, dataset.name)
        return replace(self, freshness=state, supervision=supervision)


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
    # The rest is a trained system's, as `JudgedRun` has it.
    manifest: Manifest | None = None
    untuned: str = ""
    freshness: Freshness = field(default_factory=Freshness)
    supervision: str = ""

    @property
    def system_class(self) -> type[System]:
        return System if self.manifest else BASELINES.get(self.name, System)

    @property
    def is_rule(self) -> bool:
        """Whether it trains nothing, so that its results' `setting` says all that it does."""
        return self.role in ("baseline", "matched", "bound")

    @property
    def is_users_own(self) -> bool:
        """Whether it is an entry of notebook 05's `systems`."""
        return any(result.entry for result in self.results)

    @property
    def scored_with(self) -> dict[str, Any]:
        """The settings of notebook 05 that it read, and those of its entry in `systems`."""
        if not self.results or self.role == "matched":
            return {}
        entry, settings = self.results[0].entry, self.results[0].stamp.parameters
        return with_arguments(
            settings | entry if isinstance(entry, dict) and not is_plugin_data(entry) else settings
        )

    @property
    def supervision_label(self) -> str:
        """For a multi-task run: "zero-shot", or else why it is not. Of other systems nothing is known."""
        is_multi_task = self.manifest and self.manifest.method.is_multi_task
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

    @files_at_rest()
    def __init__(self, out_dir: Path, runs: str | None = "*", layout: TableLayout | None = None) -> None:
        self.layout = layout or TableLayout()
        named = [each for each in checked_runs(out_dir, runs) if not each.manifest.parameters.get("search")]
        self.substitutions = substitutions(out_dir)
        on_disk = [each.run for each in named if each.run]
        stored, self.remarks = up_to_date_results(out_dir, on_disk)
        if runs and runs != "*" and not named:
            self.remarks.insert(0, f"No run matches runs={runs!r}, so none is compared.")
        self._stored = defaultdict(list)  # oldest first. The baselines' results have no run
        for run, result in stored:
            self._stored[run, result.dataset.name, result.dataset.fingerprint].append(result)
        results = [result for _, result in stored]
        self._varied_settings = sorted(_differing(with_arguments(each.stamp.parameters) for each in results))

        # Where a dataset's items have changed, the latest evaluation counts.
        self._splits = {(result.dataset.name, result.dataset.split): result.dataset for result in results}
        tests = [dataset for dataset in self._splits.values() if dataset.split == "test"]
        self.datasets = sorted(tests, key=lambda dataset: (dataset.aspects, dataset.training, dataset.name))
        if not self.datasets:
            advice = " ".join(self.remarks) or "Run notebook 05_evaluate first."
            raise CondsumError(f"Nothing is scored in {out_dir}. {advice}")

        built = [task for study in scoring_studies(out_dir, on_disk) for task in built_tasks(study).values()]
        self._tasks = {(task.name, task.fingerprint): task for task in built}
        tested = [task for task in map(self.task, self.datasets) if task]
        self.runs = [JudgedRun.on_all(each, tested) for each in named]
        self.remarks += _remarks_on_copies(self.runs)
        self._runs_on = {
            test.name: [run.judged_on(test, self.task(test)) for run in self.runs if run.is_tested_on(test)]
            for test in self.datasets
        }

    def task(self, dataset: Dataset) -> Task | None:
        """None once the built data has been deleted."""
        return self._tasks.get((dataset.name, dataset.build))

    def system_results(self, dataset: Dataset, test: Dataset | None = None) -> list[SystemResult]:
        """Every system that has, or should have, a score here. Validation items need their `test` set."""
        systems = sorted([*self._trained(dataset, test or dataset), *self._others(dataset)], key=_table_order)
        for name in self.layout.names.values():
            if len({system.default_name for system in systems if system.label == name}) > 1:
                raise CondsumError(f"Two systems would be called {name!r}. Give each its own in `names`.")
        return systems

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
        rows = (row for items in self.validation_sets(dataset) for row in self.system_results(items, dataset))
        return sum(
            row.results[0].count(metric) for row in rows if row.label == system.label and row.has(metric)
        )

    def ranking(self, dataset: Dataset, metric: Metric | None = None) -> list[tuple[SystemResult, float]]:
        """The trained systems and the user's own, each with its validation score, best first.

        A marked system is ranked only if no current one has a score, and one that is out of date last of all.
        """
        metric = metric or self.headline(dataset)
        by_set = [
            {system.label: system.mean(metric.name) for system in self.system_results(items, dataset)}
            for items in self.validation_sets(dataset)
        ]
        scores = pd.DataFrame(by_set, dtype=float).dropna(how="all").mean(skipna=False)
        tested = [system for system in self.system_results(dataset) if system.has(metric.name)]
        own = [system for system in tested if system.is_users_own]
        trained = [system for system in tested if system.role == "trained"]
        scored = [*trained, *(system for system in own if system.label in scores.dropna())] or own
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

    def with_parameters(self, lines: pd.DataFrame) -> pd.DataFrame:
        """Lines about systems, with a column for each parameter in which a test set's systems differ."""
        by_system: dict[tuple[str, str], dict[str, Any]] = {}
        for test in self.datasets:
            systems = [system for system in self.system_results(test) if system.results]
            # What auto chose only follows from what the user set.
            given = [with_arguments(system.manifest.given) for system in systems if system.manifest]
            in_training = [name for name in _differing(given) if name not in ("seed", "run_name")]
            in_scoring = _differing(system.scored_with for system in systems)
            for system in systems:
                trained_with = with_arguments(system.manifest.parameters) if system.manifest else {}
                values = {name: trained_with.get(name) for name in in_training}
                values |= {name: value for name, value in system.scored_with.items() if name in in_scoring}
                for items in [test, *self.validation_sets(test)]:
                    by_system[items.name, system.label] = {name: _cell(v) for name, v in values.items()}
        keys = zip(lines.dataset, lines.system, strict=True)
        columns = pd.DataFrame([by_system.get(key, {}) for key in keys], lines.index).convert_dtypes()
        return lines.join(columns.rename(columns={name: f"{name}_parameter" for name in lines}))

    def _trained(self, items: Dataset, test: Dataset) -> Iterator[SystemResult]:
        """A row per system and decoding setting, for a test set or for the items that choose its winner."""
        for seeds in _grouped_by_system(self._runs_on[test.name]):
            first = seeds[0]
            for setting, results in self._latest_by_setting(seeds, items).items():
                name = _joined(first.system, setting)
                label = _joined(self.layout.name(name), first.mark)
                scored: list[int | None] = [expected.seed for expected in results]
                system = SystemResult(
                    label,
                    "trained",
                    first.system,
                    setting,
                    results=list(results.values()),
                    seeds=scored,
                    absent={other.seed: other.why_unscored for other in seeds if other.seed not in scored},
                    default_name=name,
                    manifest=first.manifest,
                    untuned=first.untuned,
                    freshness=first.freshness,
                    supervision=first.supervision,
                )
                yield from self._with_matched_lead(system, [expected.run for expected in results])

    def _with_matched_lead(self, system: SystemResult, runs: Sequence[Run | None]) -> list[SystemResult]:
        matched = SystemResult(matched_name(system.label), "matched")
        for run, seed, result in zip(runs, system.seeds, system.results, strict=True):
            for other in self._stored[run, result.dataset.name, result.dataset.fingerprint]:
                if other.system == matched_name(result.system) and other.stamp == result.stamp:
                    matched.results.append(other)
                    matched.seeds.append(seed)
        return [system, matched] if matched.results else [system]

    def _latest_by_setting(
        self, seeds: list[JudgedRun], items: Dataset
    ) -> dict[str, dict[JudgedRun, Result]]:
        """Each seed's latest result under each decoding setting. A system with none still gets a row.

        A copy of a run's folder is no second seed, so only the first run with a seed counts.
        """
        latest: dict[str, dict[JudgedRun, Result]] = defaultdict(dict)
        for run in (run for run in seeds if run.status == "finished" and run.freshness.scorable):
            stored = self._stored[run.run, items.name, items.fingerprint]
            results = [result for result in stored if result.role == "trained"]
            # Each seed is labelled alone, since auto may have come to another decoding for each.
            for setting, result in zip(_setting_labels(results, self._varied_settings), results, strict=True):
                if not any(other.seed == run.seed and other is not run for other in latest[setting]):
                    latest[setting][run] = result
        return latest or {"": {}}

    def _others(self, items: Dataset) -> Iterator[SystemResult]:
        """The systems that are not runs. An untuned model is shown only beside a run that began from it."""
        untuned = {expected.untuned for expected in self.runs}
        by_name = defaultdict(list)
        for result in self._stored[None, items.name, items.fingerprint]:
            if result.role != "matched" and (result.role != "untuned" or result.system in untuned):
                by_name[result.system].append(result)
        for name, results in by_name.items():
            latest = dict(zip(_setting_labels(results, self._varied_settings), results, strict=True))
            for setting, result in latest.items():
                default = _joined(name, setting)
                label = self.layout.name(default)
                system = SystemResult(
                    label, result.role, name, setting, [result], [None], default_name=default
                )
                yield from self._with_matched_lead(system, [None])


def _table_order(system: SystemResult) -> tuple[int, bool, bool, str]:
    """By role; within a role, current systems first, then the main baseline, then by label."""
    role = get_args(Role).index(system.role)
    return role, not system.freshness.is_current, not system.system_class.is_main_baseline, system.label


def _grouped_by_system(runs: Sequence[JudgedRun]) -> list[list[JudgedRun]]:
    """The seeds of each system. A seed with another mark gets another row.

    A run that can have no score needs no row once it has been trained again. The table of runs lists it.
    """
    current = [run.manifest for run in runs if run.freshness.is_current]
    systems = defaultdict(list)
    for run in runs:
        if run.freshness.scorable or not any(run.manifest.given == other.given for other in current):
            systems[run.system, run.mark].append(run)
    return list(systems.values())


def _remarks_on_copies(runs: Sequence[JudgedRun]) -> list[str]:
    copies = Counter((run.system, run.mark, run.seed) for run in runs if run.run and run.freshness.scorable)
    return [
        f"{system} has {count} runs with seed {seed}, such as copies. They count as one."
        for (system, _, seed), count in copies.items()
        if count > 1
    ]


def _differing(settings: Iterable[Mapping[str, Any]]) -> list[str]:
    """The names that have more than one value.

    >>> _differing([{"tau": 1, "epochs": 4}, {"tau": 2, "epochs": 4}, {"lead_words": 9}])
    ['tau']
    """
    values = defaultdict(list)
    for name, value in (pair for each in settings for pair in each.items()):
        values[name].append(value)
    return [name for name, (first, *others) in values.items() if any(other != first for other in others)]


def _cell(value: Any) -> Any:
    """A setting left at auto is blank, so that a column of numbers stays one."""
    if value == AUTO:
        return None
    return str(value) if isinstance(value, list | dict) else value


def _setting_labels(results: Sequence[Result], varied: Sequence[str]) -> list[str]:
    """What tells one system's results apart, such as "num_beams=4", or else their descriptions."""
    labels = []
    for result in results:
        settings = with_arguments(result.stamp.parameters)
        shown = [name for name in varied if settings.get(name) not in (None, [], AUTO)]
        labels.append(" ".join(f"{name}={brief(settings[name])}" for name in shown))
    described = list(zip(labels, (result.setting for result in results), strict=True))
    ways = Counter(label for label, _ in set(described))
    return [label if ways[label] == 1 else _joined(label, f"[{setting}]") for label, setting in described]


def _joined(*words: str) -> str:
    return " ".join(word for word in words if word)
