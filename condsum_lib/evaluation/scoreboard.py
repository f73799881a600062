"""A study's results, gathered by dataset and system. Seeds of one system stand together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from condsum_lib.data.tasks import substitutions
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.evaluator import matched_name
from condsum_lib.evaluation.metrics import LABELS
from condsum_lib.evaluation.results import Dataset, Result, Role, read_results
from condsum_lib.evaluation.roster import Entry, roster
from condsum_lib.evaluation.systems import is_scored_on, learnt_another_build
from condsum_lib.runs import Manifest


@dataclass
class Standing:
    """One system on one dataset: a result per seed, and the seeds that have none."""

    system: str
    role: Role
    manifest: Manifest | None = None
    results: list[Result] = field(default_factory=list)
    seeds: list[int | None] = field(default_factory=list)
    absent: dict[int, str] = field(default_factory=dict)  # why, by seed

    def exposure(self, dataset: Dataset) -> str:
        """Why an MTFT system's score is not zero-shot: "few-shot", "supervised", or "" if it is."""
        if not self.manifest or self.manifest.kind != "mtft":
            return ""
        if self.manifest.parameters.get("target_task"):
            return "few-shot"
        return "supervised" * (dataset.name in self.manifest.data)

    def has(self, metric: str) -> bool:
        return bool(self.results) and all(metric in result.rows for result in self.results)

    def values(self, metric: str) -> list[float]:
        return [result.value(metric) for result in self.results] if self.has(metric) else []

    def mean(self, metric: str) -> float:
        return float(np.mean(self.values(metric))) if self.has(metric) else np.nan

    def deviation(self, metric: str) -> float:
        """The sample standard deviation over seeds."""
        values = self.values(metric)
        return float(np.std(values, ddof=1)) if len(values) > 1 else np.nan

    def rows(self, metric: str) -> np.ndarray:
        """Each item's row, averaged over seeds."""
        return np.mean([result.rows[metric] for result in self.results], axis=0)


class Scoreboard:
    """The scores that notebook 05 left in a glob of run folders, with the baselines beside them."""

    def __init__(self, out_dir: Path, runs: str | None = "*") -> None:
        self.entries = roster(out_dir, runs) if runs else []
        self.substitutions = substitutions(out_dir)
        self._of_runs = {entry: read_results(entry.run.path / "eval") for entry in self.entries if entry.run}
        studies = {out_dir, *(entry.run.path.parent.parent for entry in self.entries if entry.run)}
        folders = sorted(folder for study in studies for folder in study.resolve().glob("eval/*"))
        self._shared = [result for folder in folders for result in read_results(folder)]
        everything = [*self._shared, *(result for results in self._of_runs.values() for result in results)]
        # Where the items have changed, the latest evaluation counts. Older results show as out of date.
        everything.sort(key=lambda result: result.scored_at)
        self._latest = {(result.dataset.name, result.dataset.split): result.dataset for result in everything}
        tested = [dataset for dataset in self._latest.values() if dataset.split == "test"]
        self.datasets = sorted(tested, key=lambda dataset: (dataset.aspects, dataset.training, dataset.name))
        if not self.datasets:
            raise CondsumError(f"Nothing is scored in {out_dir}. Run notebook 05_evaluate first.")

    def standings(self, dataset: Dataset) -> list[Standing]:
        """Every system that has, or should have, a score on these items."""
        standings: dict[str, Standing] = {}
        for entry in self.entries:
            if not self._concerns(entry, dataset):
                continue
            own = standings.setdefault(entry.system, Standing(entry.system, "trained", entry.manifest))
            results = [
                r for r in self._of_runs.get(entry, []) if r.dataset.fingerprint == dataset.fingerprint
            ]
            results = [r for r in results if r.dataset.name == dataset.name and entry.status == "finished"]
            if not results:
                own.absent[entry.seed] = self._why_absent(entry, dataset)
            for result in results:
                name = matched_name(entry.system) if result.role == "matched" else entry.system
                standing = standings.setdefault(name, Standing(name, result.role))
                standing.results.append(result)
                standing.seeds.append(entry.seed)
        for result in sorted(self._shared, key=lambda result: result.scored_at):
            if (result.dataset.name, result.dataset.fingerprint) == (dataset.name, dataset.fingerprint):
                standings[result.system] = Standing(result.system, result.role, None, [result], [None])
        return sorted(
            standings.values(), key=lambda s: (get_args(Role).index(s.role), s.system != "lead", s.system)
        )

    @staticmethod
    def _why_absent(entry: Entry, dataset: Dataset) -> str:
        if entry.status != "finished":
            return entry.status
        return (
            "old data" if learnt_another_build(entry.manifest, dataset.name, dataset.build) else "not scored"
        )

    @staticmethod
    def _concerns(entry: Entry, dataset: Dataset) -> bool:
        if entry.manifest.kind != "mtft" and not entry.manifest.data:  # it never began
            return dataset.aspects
        return is_scored_on(entry.manifest, dataset.name, dataset.aspects)

    def validation_sets(self, dataset: Dataset) -> list[Dataset]:
        """Its own validation items if it has any, or else those of the training tasks."""
        if own := self._latest.get((dataset.name, "validation")):
            return [own]
        candidates = [other for other in self._latest.values() if other.split == "validation"]
        return sorted((d for d in candidates if d.training and not d.aspects), key=lambda d: d.name)

    def ranking(self, dataset: Dataset) -> list[tuple[Standing, float]]:
        """The trained systems with their validation scores, best first. Test scores play no part."""
        validations = [
            {standing.system: standing.mean(other.headline) for standing in self.standings(other)}
            for other in self.validation_sets(dataset)
        ]
        scores = pd.DataFrame(validations, dtype=float).dropna(how="all").mean(skipna=False)
        trained = [s for s in self.standings(dataset) if s.role == "trained" and s.results]
        ranked = [(standing, float(scores.get(standing.system, np.nan))) for standing in trained]
        return sorted(ranked, key=lambda pair: -np.nan_to_num(pair[1], nan=-np.inf))

    def scores(self) -> pd.DataFrame:
        """Every test score, one per line: the content of `scores.csv`."""
        lines = [
            (dataset.name, standing.system, seed, metric, result.value(metric), result.count(metric))
            for dataset in self.datasets
            for standing in self.standings(dataset)
            for seed, result in zip(standing.seeds, standing.results, strict=True)
            for metric in [*LABELS, "condition_gain"]
            if metric in result.rows
        ]
        columns = ["dataset", "system", "seed", "metric", "value", "n"]
        return pd.DataFrame(lines, columns=columns).astype({"seed": "Int64"})


def measured(standings: Sequence[Standing], metrics: Sequence[str]) -> list[str]:
    return [metric for metric in metrics if any(standing.has(metric) for standing in standings)]
