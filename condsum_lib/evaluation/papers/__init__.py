"""The two papers' tables, filled from a study's runs. A table that the runs cannot fill is left out.

This file has what both need: the published figures, and the choice of a system for each of a paper's rows.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any

import yaml

from condsum_lib.evaluation.comparison import Comparison
from condsum_lib.evaluation.export import Table
from condsum_lib.evaluation.metrics import BUILT_IN, metric_named
from condsum_lib.evaluation.scoreboard import SystemResult, metrics_of
from condsum_lib.evaluation.tables import footnotes, number, starred_cell
from condsum_lib.support.files import digest

Figures = dict[str, dict[str, float]]  # by row, then by column
PaperRow = tuple[str, SystemResult | None]  # the paper's name for a row, and our system for it
RowName = Callable[[SystemResult], str]


def _read_published() -> dict[str, Figures]:
    published = {}
    for name, table in yaml.safe_load((files(__package__) / "published.yaml").read_bytes()).items():
        columns, rows = table["columns"], table["rows"]
        published[name] = {row: dict(zip(columns, rows[row], strict=True)) for row in rows}
    return published


PUBLISHED = _read_published()  # by table
_SETUPS = {"MTFT": "T5-base, BART-large, 22 tasks", "MODABS": "LED, on the authors' own build of the data"}


def credit(paper: str) -> str:
    return f"Published columns quote the {paper} paper ({_SETUPS[paper]}). They were not measured here."


def published_column(table: str, column: str) -> dict[str, float]:
    return {row: figures[column] for row, figures in PUBLISHED[table].items() if column in figures}


def title_of(table: str, subject: str, comparison: Comparison) -> str:
    """A table has the paper's number only on a dataset that the paper has that table for."""
    paper, _, place = table.partition("_table")
    dataset = name_in_paper(comparison)
    if f"{table}_{dataset}" in PUBLISHED or (table in PUBLISHED and published_column(table, dataset)):
        return f"{paper.upper()} Table {place}, {subject}"
    return subject.capitalize()


def name_in_paper(comparison: Comparison) -> str:
    """The files that the authors released get the same figures as our build of the dataset."""
    return comparison.dataset.name.removesuffix("_released")


def published_figures(table: str, comparison: Comparison) -> Figures:
    return PUBLISHED.get(f"{table}_{name_in_paper(comparison)}", {})


def row_title(row: str, system: SystemResult | None, comparison: Comparison) -> str:
    """The user's name for a system takes the place of the paper's."""
    return system.label if system and system.default_name in comparison.board.layout.names else row


def quotable(comparison: Comparison) -> list[SystemResult]:
    """These tables give a system the paper's name, which hides its mark. So none may be in doubt."""
    return [
        system
        for system in comparison.systems
        if system.freshness.scorable
        and not system.freshness.is_out_of_date
        and system.freshness.state != "unchecked"
    ]


def trained_by(method: str, comparison: Comparison) -> list[SystemResult]:
    """The systems that one paper's method trained, best on validation data first."""
    systems = quotable(comparison)
    return [system for system in systems if system.manifest and system.manifest.method.paper == method]


def parameters_of(system: SystemResult) -> dict[str, Any]:
    return system.manifest.parameters if system.manifest else {}


def best_per_row(row_name: RowName, systems: Sequence[SystemResult]) -> dict[str, SystemResult]:
    """The first system for each row, which is the best on validation data."""
    best: dict[str, SystemResult] = {}
    for system in systems:
        best.setdefault(row_name(system), system)
    return best


def controlled_group(
    row_name: RowName, systems: Sequence[SystemResult], varied: Sequence[str]
) -> list[SystemResult]:
    """The systems that fill the most rows while differing in nothing but the `varied` parameters."""
    groups, free = defaultdict(list), {*varied, "seed", "run_name"}
    for system in systems:
        given = system.manifest.given if system.manifest else {}
        fixed = {name: value for name, value in given.items() if name not in free}
        groups[digest([fixed, system.setting])].append(system)
    return max(groups.values(), key=lambda group: len(best_per_row(row_name, group)), default=[])


def controlled_rows(
    row_name: RowName, systems: Sequence[SystemResult], varied: Sequence[str]
) -> tuple[dict[str, SystemResult], list[str]]:
    """A system per row, alike in all else where possible; and a note on each row where it was not."""
    group = controlled_group(row_name, systems, varied)
    best, controlled = best_per_row(row_name, [*group, *systems]), best_per_row(row_name, group)
    others = [row for row in best if row not in controlled]
    return best, [f"The row {row} also differs in other settings: {best[row].label}." for row in others]


def notes_naming_systems(rows: Sequence[PaperRow], comparison: Comparison) -> list[str]:
    return [
        f"The {row} row is {system.label}."
        for row, system in rows
        if system and system.role in ("trained", "untuned")
        if row_title(row, system, comparison) != system.label
    ]


def beside_published(
    comparison: Comparison,
    name: str,
    subject: str,
    rows: Sequence[PaperRow],
    columns: Sequence[str],
    notes: Sequence[str],
    digits: int = 2,
) -> Table:
    """Our score beside the paper's figure, which has the paper's `digits`. Users' metrics come last."""
    dataset, systems = comparison.dataset, [system for _, system in rows if system]
    figures, layout = published_figures(name, comparison), comparison.board.layout
    scored = metrics_of(result for system in systems for result in system.results)
    metrics = [scored[column] for column in columns if column in scored] or [metric_named(columns[0])]
    metrics += [metric for metric in scored.values() if metric.name not in BUILT_IN]
    lines = []
    for row, system in rows:
        line = {"System": row_title(row, system, comparison)}
        for metric in metrics:
            heading = layout.name(metric.name, metric.label)
            line[heading] = starred_cell(comparison, system, metric, min(digits, 2)) if system else "not run"
            line[f"{heading} (published)"] = number(figures.get(row, {}).get(metric.name), digits)
        lines.append(line)
    paper = name.partition("_")[0].upper()
    notes = [*notes, *footnotes(comparison, systems, metrics), credit(paper) if figures else ""]
    caption = f"{title_of(name, subject, comparison)}: {dataset.label}, {len(dataset.ids):,} test items"
    return Table.of(f"{name}_{dataset.name}", caption, lines, notes)
