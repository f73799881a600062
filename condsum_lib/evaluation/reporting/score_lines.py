"""The content of `scores.csv`: every score that a table shows, unrounded."""

from collections.abc import Iterator, Sequence

import pandas as pd

from condsum_lib.evaluation.reporting.export import ScoreLine, Table
from condsum_lib.evaluation.reporting.significance import Comparison
from condsum_lib.evaluation.reporting.system_results import SystemResult, metrics_of
from condsum_lib.systems import matched_name

_OF_OUTPUTS = ("words", "copied", "empty")


def all_scores(comparisons: Sequence[Comparison], tables: Sequence[Table] = ()) -> pd.DataFrame:
    """The metrics' scores, then what stands beside them and what only these tables compute.

    A figure about all of a system's seeds is given for each of them, since a blank seed means a baseline.
    """
    lines = [
        line
        for comparison in comparisons
        for system in comparison.systems
        if system.results
        for line in _beside_the_scores(comparison, system)
    ]
    lines += [line for table in tables for line in table.scores]
    scores = comparisons[0].board.scores()
    more = pd.DataFrame(lines).astype({"seed": "Int64"}).dropna(subset="value")
    seeds = scores[["dataset", "system", "seed"]].drop_duplicates()
    of_all_seeds = more[more.seed.isna()].drop(columns="seed").merge(seeds, how="left")
    return pd.concat([scores, more.dropna(subset="seed"), of_all_seeds], ignore_index=True)


def _beside_the_scores(comparison: Comparison, system: SystemResult) -> Iterator[ScoreLine]:
    dataset, headline, first = comparison.dataset, comparison.metric.name, system.results[0]
    label = matched_name(comparison.ranking[0][0].label) if system.role == "matched" else system.label

    def line(metric: str, value: float, count: int = len(dataset.ids), seed: int | None = None) -> ScoreLine:
        if metric in ("empty", "empty_mean", "empty_sd"):  # stored as a share, but shown as a count
            value *= count
        return ScoreLine(dataset.name, label, seed, metric, value, count)

    for seed, result in zip(system.seeds, system.results, strict=True):
        yield from (line(name, result.value(name), seed=seed) for name in _OF_OUTPUTS if system.has(name))
    if system.supervision_label:
        yield line("zero_shot", float(not system.supervision))
    if len(system.results) > 1:
        for name in filter(system.has, [*metrics_of(system.results), *_OF_OUTPUTS, "condition_gain"]):
            yield line(f"{name}_mean", system.mean(name), first.count(name))
            yield line(f"{name}_sd", system.deviation(name), first.count(name))
    for name in filter(system.has, [headline, "condition_gain"]):
        low, high = comparison.interval(system, name)
        yield line(f"{name}_low", low, first.count(name))
        yield line(f"{name}_high", high, first.count(name))
    if system.label in (p_values := comparison.p_values(headline)):
        yield line(f"{headline}_p", p_values[system.label], first.count(headline))
    if system.label in (ranking := {ranked.label: score for ranked, score in comparison.ranking}):
        items = comparison.board.validation_count(dataset, system, headline)
        yield line(f"{headline}_validation", ranking[system.label], items)
