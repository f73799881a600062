"""The MTFT paper's tables."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePath

from condsum_lib.evaluation.comparison import Comparison
from condsum_lib.evaluation.export import BLANK, ScoreLine, Table
from condsum_lib.evaluation.metrics import metric_named
from condsum_lib.evaluation.papers import (
    PUBLISHED,
    PaperRow,
    beside_published,
    best_per_row,
    controlled_group,
    controlled_rows,
    credit,
    notes_naming_systems,
    parameters_of,
    published_column,
    published_figures,
    title_of,
    trained_by,
)
from condsum_lib.evaluation.scoreboard import SystemResult
from condsum_lib.evaluation.tables import footnotes, number, starred_cell

_COLUMNS = ("bleu1", "bleu2", "bleu3", "bleu4", "coco_rougeL", "meteor", "eacs", "vecs", "gms")
_ROUGE_L = metric_named("coco_rougeL")
_MIXING_PARAMETERS = ("mixing", "temperature", "gamma", "weights", "target_task", "target_examples")


def mtft_tables(comparisons: Sequence[Comparison]) -> list[Table]:
    """Tables 1 (fine-tuning), 2 (mixing), 3 (seeds) and 4 (ablation). 1 and 3 need the paper's data."""
    ours = [comparison for comparison in comparisons if trained_by("MTFT", comparison)]
    in_paper = [comparison for comparison in ours if published_figures("mtft_table1", comparison)]
    tables = [
        *map(_fine_tuning_table, in_paper),
        *map(_mixing_table, ours),
        _seed_table(in_paper),
        *map(_ablation_table, ours),
    ]
    return [table for table in tables if table]


def _fine_tuning_table(comparison: Comparison) -> Table:
    rows: list[PaperRow] = []
    trained = trained_by("MTFT", comparison)
    for model, best in sorted(best_per_row(_base_model, trained).items()):
        rows.append((_model_family(best), _untuned(comparison, best)))
        tuned = [system for system in trained if _base_model(system) == model]
        rows += sorted(best_per_row(_fine_tuning_row, tuned).items())
    rows += _baseline_rows(comparison)
    notes = notes_naming_systems(rows, comparison)
    return beside_published(comparison, "mtft_table1", "multi-task fine-tuning", rows, _COLUMNS, notes)


def _mixing_table(comparison: Comparison) -> Table | None:
    best, notes = controlled_rows(_mixing_row, trained_by("MTFT", comparison), _MIXING_PARAMETERS)
    if len(best) < 2:
        return None
    in_paper = [row for row in PUBLISHED["mtft_table2_mediqa_ans"] if row in best]
    rules = [(row, best[row]) for row in [*in_paper, *sorted(best.keys() - in_paper)]]
    rows, columns = [*rules, *_baseline_rows(comparison)], ("bleu4", "coco_rougeL")
    return beside_published(comparison, "mtft_table2", "mixing rules", rows, columns, notes, digits=3)


def _seed_table(comparisons: Sequence[Comparison]) -> Table | None:
    lines: dict[str, dict[str, str]] = {}
    for comparison in comparisons:
        dataset = comparison.dataset
        published = published_column("mtft_table3", dataset.name)
        for system in trained_by("MTFT", comparison):
            if len(system.results) > 1:
                line = lines.setdefault(system.label, {"System": system.label})
                line[dataset.label] = f"{system.deviation(_ROUGE_L.name):.2f} ({len(system.results)} seeds)"
                row = _model_family(system) + _departures(system)
                line[f"{dataset.name} (published)"] = number(published.get(row), 2)
    title = "MTFT Table 3, standard deviation of COCO ROUGE-L over seeds"
    return Table.of("mtft_table3", title, list(lines.values()), [credit("MTFT")]) if lines else None


def _ablation_table(comparison: Comparison) -> Table | None:
    """The largest group of systems that differ only in their tasks, from the most tasks to none."""
    trained = [system for system in trained_by("MTFT", comparison) if _tasks(system)]
    best = best_per_row(_task_list, controlled_group(_task_list, trained, varied=["tasks"]))
    systems = sorted(best.values(), key=lambda system: (-len(_tasks(system)), system.label))
    if len(systems) < 2:
        return None
    dataset, full = comparison.dataset, systems[0]
    if untuned := _untuned(comparison, full):
        systems.append(untuned)
    is_zero_shot = not any(system.supervision for system in systems)
    published = published_column("mtft_table4", dataset.name) if is_zero_shot else {}
    published_steps = {task: published[task] - published[above] for above, task in pairwise(published)}
    is_cumulative = all(_tasks(below) < _tasks(above) for above, below in pairwise(systems))

    heading = comparison.board.layout.name(_ROUGE_L.name, _ROUGE_L.label)
    differences = []

    def difference(kind: str, system: SystemResult, other: SystemResult) -> str:
        value, name = system.mean(_ROUGE_L.name) - other.mean(_ROUGE_L.name), f"{_ROUGE_L.name}_{kind}"
        differences.append(ScoreLine(dataset.name, system.label, None, name, value, len(dataset.ids)))
        return number(value, 2, "+")

    def line(
        title: str, system: SystemResult, above: SystemResult | None, published_row: str
    ) -> dict[str, str]:
        return {
            "Ablation": title,
            "Tasks": str(len(_tasks(system))),
            heading: starred_cell(comparison, system, _ROUGE_L, 2),
            "Δ": difference("step", system, above) if above else BLANK,
            "Δ from all tasks": difference("from_all_tasks", system, full) if above else BLANK,
            f"{heading} (published)": number(published.get(published_row), 2),
            "Δ (published)": number(published_steps.get(published_row), 2, "+"),
        }

    lines = [line("All tasks", full, None, "all_tasks")]
    for above, system in pairwise(systems):
        removed = ", ".join(sorted(_tasks(above if is_cumulative else full) - _tasks(system)))
        lines.append(line(f"− {removed}" if _tasks(system) else "No task (untuned)", system, above, removed))
    notes = [f"The first row is {full.label}.", "Δ is from the row above."]
    if is_cumulative:
        notes.append("Removals add up from row to row.")
    else:
        notes.append("Each row names what it lacks of the first row's tasks.")
    notes += footnotes(comparison, systems)
    if published:
        notes.append(f"{credit('MTFT')} There, removals add up in the paper's order.")
    caption = f"{title_of('mtft_table4', 'task ablation', comparison)}: {dataset.label}"
    return replace(Table.of(f"mtft_table4_{dataset.name}", caption, lines, notes), scores=differences)


def _fine_tuning_row(system: SystemResult) -> str:
    training = "one task" if len(_tasks(system)) == 1 else "MTFT"
    return f"{_model_family(system)} +{training}{_departures(system)}"


def _mixing_row(system: SystemResult) -> str:
    parameters = parameters_of(system)
    row = parameters["mixing"]
    if row == "temperature":
        row += f", T = {parameters['temperature']:g}"
    elif row in ("adaptive", "self-adaptive"):
        row += f", γ = {parameters['gamma']:g}"
    return row + _departures(system)


def _departures(system: SystemResult) -> str:
    """The paper's systems are zero-shot, abstractive and trained once. Any other gets a row of its own."""
    marks = [system.supervision]
    if manifest := system.manifest:
        marks += [manifest.method.variant, "continued" if manifest.parent else ""]
    return "".join(f" ({mark})" for mark in marks if mark)


def _baseline_rows(comparison: Comparison) -> list[PaperRow]:
    rows: list[PaperRow] = []
    for system in comparison.systems:
        if system.is_users_own:
            rows.append((system.label, system))
        elif system.system_class.in_paper_tables:
            rows.append((system.default_name.capitalize(), system))
    return rows


def _untuned(comparison: Comparison, trained: SystemResult) -> SystemResult | None:
    """A system's pretrained model, decoded in the same way if it has been."""
    by_setting = {system.setting: system for system in comparison.systems if system.name == trained.untuned}
    return by_setting.get(trained.setting) or next(iter(by_setting.values()), None)


def _base_model(system: SystemResult) -> str:
    return system.manifest.base_model if system.manifest else ""


def _model_family(system: SystemResult) -> str:
    """The paper's name for its two models, at any size. Others, such as Flan-T5, keep their own."""
    name = PurePath(_base_model(system)).name
    original = re.fullmatch(r"(t5|bart)-(small|base|large|3b|11b)", name)
    return original[1].upper() if original else name


def _tasks(system: SystemResult) -> set[str]:
    return set(system.manifest.data) if system.manifest else set()


def _task_list(system: SystemResult) -> str:
    return ", ".join(sorted(_tasks(system)))
