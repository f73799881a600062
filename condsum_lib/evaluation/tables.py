"""The tables of any study, and `scores.csv`: every system beside its baselines, and the runs' states."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.comparison import Comparison, printed_lead, star_note
from condsum_lib.evaluation.export import BLANK, RUN_TABLE, ScoreLine, Table, chosen_places, export, write_csv
from condsum_lib.evaluation.metrics.base import Metric
from condsum_lib.evaluation.results import Dataset
from condsum_lib.evaluation.scoreboard import JudgedRun, Scoreboard, SystemResult, metrics_of

# Tables have no room for every metric. `scores.csv` has them all.
_NOT_IN_SCORE_TABLE = ("bleu1", "bleu2", "bleu3")
_NOT_IN_LEADERBOARD = (*_NOT_IN_SCORE_TABLE, "bleu4", "rougeLsum", "coco_rougeL", "eacs", "vecs", "gms")
_UNSCORED = (
    "It has no up-to-date score on the latest items of {}. Run notebook 05_evaluate with `runs` that match "
    "its folder."
)

_OF_OUTPUTS = ("words", "copied", "empty")


def number(value: float | None, digits: int = 1, sign: str = "") -> str:
    return BLANK if value is None or np.isnan(value) else f"{value:{sign}z.{digits}f}"


def mean_cell(system: SystemResult, metric: Metric, digits: int = 1, star: str = "") -> str:
    """The mean over seeds ± their standard deviation, or else why the system has no score."""
    if not system.results:
        return ", ".join(dict.fromkeys(system.absent.values()))
    digits = max(digits, metric.digits)
    cell = number(system.mean(metric.name), digits) + star
    if len(system.values(metric.name)) > 1:
        cell += f" ± {system.deviation(metric.name):.{digits}f}"
    return cell


def starred_cell(comparison: Comparison, system: SystemResult, metric: Metric, digits: int = 1) -> str:
    """The mean, with a star if it differs from the winner's beyond noise, and in print."""
    winner, p_value = comparison.winner, comparison.p_values(metric.name).get(system.label, 1)
    differs = (
        winner and p_value < comparison.resampling.alpha and printed_lead(winner, system, metric, digits)
    )
    return mean_cell(system, metric, digits, star="*" if differs else "")


def best_cells(
    systems: Sequence[SystemResult | None], metrics: Mapping[str, Metric], digits: int = 1
) -> list[tuple[int, str]]:
    """The best under each heading, unless all print alike. A bound or a marked system does not compete."""
    cells = []
    fair = {
        n: own for n, own in enumerate(systems) if own and own.role != "bound" and own.freshness.is_current
    }
    for heading, metric in metrics.items():
        scored = {row: system for row, system in fair.items() if system.has(metric.name)}
        best = [
            (row, heading)
            for row, system in scored.items()
            if all(printed_lead(system, other, metric, digits) >= 0 for other in scored.values())
        ]
        cells += best if len(best) < len(scored) else []
    return cells


def footnotes(
    comparison: Comparison, systems: Sequence[SystemResult], metrics: Iterable[Metric] = ()
) -> list[str]:
    """What the stars mean, what a reader should know of the rows, and the dataset's own caveats."""
    dataset = comparison.dataset
    notes = [star_note(comparison), *_notes_on_scores(systems, metrics)]
    if dataset.note:
        notes.append(f"{dataset.name}: {dataset.note.rstrip('.')}.")
    return [*notes, *comparison.board.substitutions]


def score_table(board: Scoreboard, dataset: Dataset) -> Table:
    """Every system's scores on one test set, with no tests."""
    systems = [system for system in board.system_results(dataset) if system.role != "matched"]
    metrics = [metric for name, metric in board.metrics(dataset).items() if name not in _NOT_IN_SCORE_TABLE]
    lines = []
    for system in systems:
        scores = {metric.label: mean_cell(system, metric) for metric in metrics}
        lines.append({"System": system.label, **scores, "Words": number(system.mean("words"), 0)})
    caption = f"Scores on {dataset.label}: {len(dataset.ids):,} test items"
    return Table.of(f"scores_{dataset.name}", caption, lines, _notes_on_scores(systems, metrics))


def leaderboards(comparisons: Sequence[Comparison]) -> list[Table]:
    """A table for each test set, once the user's layout is known to name only what they have."""
    systems = [system for comparison in comparisons for system in comparison.systems]
    columns = [column for comparison in comparisons for column in _headings(comparison).items()]
    comparisons[0].board.layout.check(
        {name for system in systems for name in (system.label, system.default_name)}, set(chain(*columns))
    )
    return [leaderboard(comparison) for comparison in comparisons]


def leaderboard(comparison: Comparison) -> Table:
    """The systems on one test set, with what a reader needs to weigh their scores."""
    dataset, systems, columns = comparison.dataset, comparison.shown, _columns(comparison)
    metrics = [metric for name, metric in comparison.board.metrics(dataset).items() if name in columns]
    lines = []
    for system in systems:
        if system.results:
            cells = _cells(comparison, system, metrics)
        else:  # the first column says why
            cells = {name: mean_cell(system, comparison.metric) for name in list(columns)[:1]}
        line = {heading: cells.get(name) or BLANK for name, heading in columns.items()}
        lines.append({"System": system.label, **line})
    caption = f"{dataset.label}: {len(dataset.ids):,} test items"
    bold = best_cells(systems, {columns[metric.name]: metric for metric in metrics})
    notes = footnotes(comparison, systems, metrics)
    notes += [f"{system.label}: {system.results[0].setting}." for system in systems if system.is_rule]
    if "condition_gain" in columns and any(system.has("condition_gain") for system in systems):
        notes.append(f"{columns['condition_gain']}: the ROUGE-L that is lost with a wrong question.")
    return Table.of(f"results_{dataset.name}", caption, lines, notes, bold)


def _headings(comparison: Comparison) -> dict[str, str]:
    """Every column that a leaderboard can have, in the usual order."""
    return {
        comparison.metric.name: comparison.metric.label,
        "interval": f"{100 * (1 - comparison.resampling.alpha):g}% interval",
        **{name: metric.label for name, metric in comparison.board.metrics(comparison.dataset).items()},
        "words": "Words",
        "copied": "Copied %",
        "empty": "Empty",
        "condition_gain": "Condition gain",
        "validation": "Validation",
        "supervision": "Supervision",
    }


def _columns(comparison: Comparison) -> dict[str, str]:
    """The columns that the user chose, or else those that tell something, each with its heading."""
    layout, known = comparison.board.layout, list(_headings(comparison).items())
    if layout.columns:
        shown = [known[place] for place in chosen_places(layout.columns, known)]
    else:
        hidden = set(_NOT_IN_LEADERBOARD) - {comparison.metric.name}
        if not any(system.mean("empty") > 0 for system in comparison.shown):
            hidden.add("empty")
        if "faithfulness" not in dict(known):  # which copying raises
            hidden.add("copied")
        if len(comparison.ranking) < 2:
            hidden.add("validation")
        if len({system.supervision_label for system in comparison.shown} - {""}) < 2:  # the verdict has it
            hidden.add("supervision")
        shown = [(name, heading) for name, heading in known if name not in hidden]
    columns = {name: layout.name(name, heading) for name, heading in shown}
    if len({"System", *columns.values()}) <= len(columns):
        raise CondsumError("Two columns would have the same heading. Give each its own in `names`.")
    return columns


def _cells(comparison: Comparison, system: SystemResult, metrics: Sequence[Metric]) -> dict[str, str]:
    chosen = comparison.metric
    low, high = comparison.interval(system, chosen.name)
    validation_scores = {ranked.label: score for ranked, score in comparison.ranking}
    return {
        **{metric.name: starred_cell(comparison, system, metric) for metric in metrics},
        "interval": "" if np.isnan(low) else f"[{number(low, chosen.digits)}, {number(high, chosen.digits)}]",
        "words": number(system.mean("words"), 0),
        "copied": number(system.mean("copied"), 0),
        "empty": f"{round(system.mean('empty') * len(comparison.dataset.ids), 1):g}",
        "condition_gain": number(system.mean("condition_gain")),
        "validation": number(validation_scores.get(system.label), chosen.digits),
        "supervision": system.supervision_label,
    }


def signature_table(board: Scoreboard) -> Table:
    """How each metric was computed, and how each system wrote its summaries."""
    of_metrics: dict[tuple[str, str], list[str]] = defaultdict(list)  # the datasets, by name and signature
    of_systems: dict[tuple[str, str], list[str]] = defaultdict(list)
    for dataset in board.datasets:
        for system in board.system_results(dataset):
            # Runs mostly share their settings, so they share a line.
            name = system.manifest.kind if system.manifest else system.name
            if system.role == "matched":
                name = "lead at a system's length"
            for result in system.results:
                of_systems[name, result.setting].append(dataset.name)
                for metric, signature in result.signatures.items():
                    of_metrics[result.metric(metric).label, signature].append(dataset.name)
    lines = [
        {"Name": name, "Signature": signature, "Datasets": ", ".join(dict.fromkeys(datasets))}
        for (name, signature), datasets in (of_metrics | of_systems).items()
    ]
    return Table.of("signatures", "Signatures of the metrics and the systems", lines)


def run_table(board: Scoreboard, include_text: bool = True) -> Table:
    """Every run on disk or in the plan. An error may quote a dataset, so `include_text` governs it."""
    unscored = defaultdict(list)  # the test sets, by run
    for dataset in board.datasets:
        for system in board.system_results(dataset):
            for seed in (seed for seed, why in system.absent.items() if why == "not scored"):
                setting = f" with {system.setting}" if system.setting else ""
                unscored[system.name, seed].append(dataset.name + setting)

    def status(run: JudgedRun) -> str:
        if not run.freshness.is_current:
            return f"{run.status} but {run.freshness.state}"
        return f"{run.status} but not scored" if (run.system, run.seed) in unscored else run.status

    def reason(run: JudgedRun) -> str:
        datasets = unscored.get((run.system, run.seed))
        why_unscored = _UNSCORED.format(", ".join(datasets)) if datasets else ""
        return f"{run.freshness.reason} {why_unscored}".strip()

    def troubled_first(run: JudgedRun) -> tuple[bool, str, int]:
        return status(run) == "finished", run.system, run.seed

    lines = [
        {
            "System": expected.system,
            "Seed": str(expected.seed),
            "Status": status(expected),
            "Steps": number(expected.manifest.result.get("steps"), 0),
            "Validation loss": number(expected.manifest.result.get("validation_loss"), 3),
            "Folder": expected.run.path.name if expected.run else BLANK,
            "Trained by": expected.manifest.other_release or BLANK,
            "Reason": reason(expected) or BLANK,
            "Error": expected.manifest.error[:300] if include_text and expected.manifest.error else BLANK,
        }
        for expected in sorted(board.runs, key=troubled_first)
    ]
    statuses = Counter(sorted(status(run) for run in board.runs))
    counts = ", ".join(f"{count} {name}" for name, count in statuses.most_common())
    return Table.of(RUN_TABLE, f"Runs: {counts or 'none'}", lines or [{"System": "none"}], board.remarks)


def _notes_on_scores(systems: Sequence[SystemResult], metrics: Iterable[Metric]) -> list[str]:
    """A metric's direction and sample, which seeds are absent, and why a system is marked."""
    metrics = list(metrics)
    notes = [f"For {metric.label}, lower is better." for metric in metrics if metric.lower_is_better]
    for metric in metrics:
        result = next((system.results[0] for system in systems if system.has(metric.name)), None)
        if result and (count := result.count(metric.name)) < (total := len(result.dataset.ids)):
            notes.append(
                f"{metric.label}: all systems share one seeded sample, {count:,} of the {total:,} items."
            )
    if any(len(system.results) > 1 for system in systems):
        notes.append("± is the s.d. over seeds.")
    scored = [system for system in systems if system.results]  # the others' cells say why they have no score
    if absent := [
        f"{system.label}, seed {seed} ({why})" for system in scored for seed, why in system.absent.items()
    ]:
        notes.append(f"Left out of the means: {'; '.join(absent)}.")

    labels_by_note = defaultdict(list)  # systems with the same note share it
    for system in systems:
        if system.freshness.reason:
            labels_by_note[system.freshness.reason].append(system.label)
        ignored = sorted({name for result in system.results for name in result.ignored})
        if ignored and system.role != "matched":
            labels_by_note[f"It ignores {', '.join(ignored)}."].append(system.label)
    for note, (*others, last) in labels_by_note.items():
        notes.append(f"For each of {', '.join(others)} and {last}: {note}" if others else f"{last}: {note}")
    return notes


def all_scores(comparisons: Sequence[Comparison], tables: Sequence[Table] = ()) -> pd.DataFrame:
    """`scores.csv`, unrounded: the metrics, what stands beside them, and what only these tables compute.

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
    every = pd.concat([scores, more.dropna(subset="seed"), of_all_seeds], ignore_index=True)
    return comparisons[0].board.with_parameters(every)


def _beside_the_scores(comparison: Comparison, system: SystemResult) -> Iterator[ScoreLine]:
    dataset, headline, first = comparison.dataset, comparison.metric.name, system.results[0]
    label = system.default_name if system.role == "matched" else system.label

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


def save_results(comparisons: Sequence[Comparison], tables: Sequence[Table], out_dir: Path) -> None:
    """Write `scores.csv`, and each table into `tables/`."""
    write_csv(all_scores(comparisons, tables), out_dir / "scores.csv")
    export(tables, out_dir / "tables")
