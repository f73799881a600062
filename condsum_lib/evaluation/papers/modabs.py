"""The MODABS paper's tables, and the counts behind its Figure 4. Its Table 3 comes from `ratings`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from condsum_lib.data.readers.summary_files import parts
from condsum_lib.evaluation.comparison import Comparison
from condsum_lib.evaluation.export import Table
from condsum_lib.evaluation.external import given_name
from condsum_lib.evaluation.metrics import metric_named
from condsum_lib.evaluation.papers import (
    beside_published,
    best_per_row,
    controlled_rows,
    credit,
    name_in_paper,
    notes_naming_systems,
    parameters_of,
    published_column,
    published_figures,
    quotable,
    row_title,
    trained_by,
)
from condsum_lib.evaluation.scoreboard import SystemResult
from condsum_lib.evaluation.tables import footnotes, number, starred_cell

_COLUMNS = ("abs_aspect_diff", "bertscore", "rouge1", "rouge2", "rougeL")
_COUNT_ERROR = metric_named("abs_aspect_diff")
# By whether the count loss and the divergence loss are on.
_LOSS_ROWS = {
    (False, False): "Summaries only",
    (True, False): "+Asp",
    (False, True): "+KLD",
    (True, True): "All",
}


def modabs_tables(comparisons: Sequence[Comparison]) -> list[Table]:
    """Tables 1 (systems), 2 (aspect counts) and 4 (loss terms). 1 and 2 need the paper's data."""
    ours = [comparison for comparison in comparisons if trained_by("MODABS", comparison)]
    in_paper = [comparison for comparison in ours if published_figures("modabs_table1", comparison)]
    tables = [*map(_system_table, in_paper), _count_table(in_paper), *map(_loss_table, ours)]
    return [table for table in tables if table]


def aspect_counts(comparison: Comparison) -> dict[str, pd.DataFrame]:
    """Per system, each item's `predicted` and `reference` number of aspects, over all seeds.

    Of a grid's trained systems, only the best three on validation data and the best of each kind.
    """
    ranked = [system for system, _ in comparison.ranking]
    best_of_kind = best_per_row(_system_row, ranked).values()
    hidden = {system.label for system in ranked[3:]} - {system.label for system in best_of_kind}
    counts = {}
    for system in comparison.systems:
        if system.system_class.predicts_count and system.has("aspect_diff") and system.label not in hidden:
            predicted = [len(parts(summary)) for result in system.results for summary in result.predictions]
            surplus = [int(row[0]) for result in system.results for row in result.rows["aspect_diff"]]
            counts[system.label] = pd.DataFrame(
                {"predicted": predicted, "reference": np.subtract(predicted, surplus)}
            )
    return counts


def count_errors(comparison: Comparison) -> pd.DataFrame:
    """Figure 4: per system, the share of items (%) at each predicted minus reference count."""
    shares = {
        label: (counts.predicted - counts.reference).value_counts(normalize=True)
        for label, counts in aspect_counts(comparison).items()
    }
    frame = 100 * pd.DataFrame(shares).fillna(0)
    return frame.reindex(range(frame.index.min(), frame.index.max() + 1), fill_value=0)


def _system_table(comparison: Comparison) -> Table:
    figures = published_figures("modabs_table1", comparison)
    best = best_per_row(_system_row, quotable(comparison))
    rows = [(row, best.get(row)) for row in dict.fromkeys([*figures, *best])]
    notes = notes_naming_systems(rows, comparison)
    return beside_published(comparison, "modabs_table1", "systems", rows, _COLUMNS, notes, digits=1)


def _count_table(comparisons: Sequence[Comparison]) -> Table | None:
    lines: dict[str, dict[str, str]] = {}
    notes = []
    for comparison in comparisons:
        dataset = comparison.dataset
        counting = [system for system in quotable(comparison) if system.system_class.predicts_count]
        best = best_per_row(_system_row, counting)
        published = published_column("modabs_table2", name_in_paper(comparison))
        for row in dict.fromkeys([*published, *best]):
            line = lines.setdefault(row, {"System": row_title(row, best.get(row), comparison)})
            line[dataset.label] = (
                starred_cell(comparison, best[row], _COUNT_ERROR) if row in best else "not run"
            )
            line[f"{dataset.name} (published)"] = number(published.get(row), 2)
        notes += [*footnotes(comparison, list(best.values())), credit("MODABS")]
    title = "MODABS Table 2, error in the number of aspects"
    return Table.of("modabs_table2", title, list(lines.values()), notes) if lines else None


def _loss_table(comparison: Comparison) -> Table | None:
    trained = trained_by("MODABS", comparison)
    best, notes = controlled_rows(_loss_row, trained, varied=["count_weight", "divergence_weight"])
    if len(best) < 2:
        return None
    rows = [(row, best[row]) for row in _LOSS_ROWS.values() if row in best]
    return beside_published(comparison, "modabs_table4", "loss terms", rows, _COLUMNS, notes)


def _system_row(system: SystemResult) -> str:
    """A row per kind of run, one for the untuned models, and one for each other system."""
    if system.manifest:
        return system.manifest.kind
    return "untuned" if system.role == "untuned" else given_name(system.name)


def _loss_row(system: SystemResult) -> str:
    parameters = parameters_of(system)
    return _LOSS_ROWS[parameters["count_weight"] > 0, parameters["divergence_weight"] > 0]
