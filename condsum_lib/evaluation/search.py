"""Choosing among a search's candidates on validation data. They are never scored on a test set."""

from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from condsum_lib.config import SearchParameters
from condsum_lib.data import open_tasks
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.items import Items
from condsum_lib.evaluation.metrics import load_metrics
from condsum_lib.evaluation.scoring import Evaluator
from condsum_lib.evaluation.selection import work_for
from condsum_lib.runs import Run
from condsum_lib.runs.names import named_runs
from condsum_lib.runs.plan import training_plan
from condsum_lib.support.progress import say
from condsum_lib.support.stamp import write_versioned


def rank_candidates(params: SearchParameters) -> pd.DataFrame:
    """A row per setting, best first: what was varied, the finished seeds, and their mean `metric`."""
    planned = _candidates(params.out_path, params.search)
    runs = list(dict.fromkeys(run for _, run in planned if run))  # a baseline is one run, whatever λ
    if not runs:
        raise CondsumError(f"The search {params.search!r} has no finished run. Start it with `condsum run`.")
    (metric,) = load_metrics([params.metric])
    scores, column = _scores(runs, metric.name, params), str(params.metric)
    settings = pd.DataFrame([setting for setting, _ in planned], dtype=object).drop(columns="seed")
    varied = [name for name in settings if name in params.axes or settings[name].map(repr).nunique() > 1]
    settings[column] = [scores.get(run) for _, run in planned]
    keys = [repr(values) for values in settings[varied].to_numpy().tolist()]  # a list cannot be a key
    rows = []
    for _, seeds in settings.groupby(keys, sort=False):
        by_seed = seeds[column]
        rows.append({**seeds.iloc[0][varied], "seeds": by_seed.count(), column: by_seed.mean()})
    ranking = pd.DataFrame(rows, dtype=object).astype({"seeds": int, column: float})
    return ranking.sort_values(column, ascending=metric.lower_is_better, kind="stable")


def hand_over(ranking: pd.DataFrame, params: SearchParameters) -> dict[str, Any]:
    """Store the first row's settings, where the stages with `winner_of` find them."""
    scores = ranking[column := str(params.metric)]
    tied = (scores == scores.iloc[0]).sum()
    if tied > 1:
        say(f"{tied} settings tie on {column}, so the first that the grid lists is taken.")
    winner = ranking.iloc[0].drop(["seeds", column, "run_name"], errors="ignore").to_dict()
    write_versioned(params.winner_file, {"parameters": winner})
    return winner


def _candidates(out_dir: Path, search: str) -> list[tuple[dict[str, Any], Run | None]]:
    """The parameters of each run that the study planned for a search, and that run if it has finished."""
    usable = [each for each in named_runs(out_dir) if each.status == "finished" and each.freshness.is_current]
    found = []
    for stage in training_plan(out_dir).stages:
        if stage.params.search == search:
            runs = [each.run for each in usable if each.manifest.has_parameters(stage.params)]
            parameters = stage.params.model_dump(mode="json", exclude={"out_dir"})
            found.append((parameters, runs[0] if runs and stage.status != "failed" else None))
    return found


def _scores(runs: list[Run], metric: str, params: SearchParameters) -> dict[Run | None, float]:
    """Each run's mean over the validation sets."""
    evaluation = params.evaluation
    named = {each.run: each for each in named_runs(params.out_path) if each.run and each.run in runs}
    trained_on = sorted({name for run in runs for name in run.manifest.data})
    tasks = open_tasks(params.out_path, params.validation_sets or trained_on).values()
    splits = [Items.sample(task, "validation", params.validation_items, params.seed) for task in tasks]
    work = work_for(splits, named, evaluation)
    for items, systems in work:
        if len(systems) < len(runs):
            raise CondsumError(
                f"Not every candidate can be scored on {items.task.name}. Change validation_sets."
            )
    results = Evaluator(evaluation).score(work)
    for result in results.values():
        if metric not in result.signatures:
            raise CondsumError(f"{result.dataset.name} has no {metric}. Choose from {[*result.signatures]}.")
    return {
        run: fmean(results[systems[place]].value(metric) for _, systems in work)
        for place, run in enumerate(named)
    }
