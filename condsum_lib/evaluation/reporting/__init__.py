"""From stored results to what a reader sees.

`Scoreboard` gathers a `SystemResult` for each system and test set, from the runs that the study expects and
the results that are up to date. `compare` tests each system against the winner. The rest makes tables,
examples and rating sheets of those two.
"""

from condsum_lib.evaluation.reporting.examples import pick_examples, side_by_side
from condsum_lib.evaluation.reporting.export import export, write_csv
from condsum_lib.evaluation.reporting.layout import TableLayout
from condsum_lib.evaluation.reporting.papers.modabs import modabs_tables
from condsum_lib.evaluation.reporting.papers.mtft import mtft_tables
from condsum_lib.evaluation.reporting.ratings import rating_tables, write_rating_sheets
from condsum_lib.evaluation.reporting.score_lines import all_scores
from condsum_lib.evaluation.reporting.significance import compare
from condsum_lib.evaluation.reporting.system_results import Scoreboard
from condsum_lib.evaluation.reporting.tables import (
    leaderboard,
    leaderboards,
    run_table,
    score_table,
    signature_table,
)

__all__ = [
    "Scoreboard",
    "TableLayout",
    "all_scores",
    "compare",
    "export",
    "leaderboard",
    "leaderboards",
    "modabs_tables",
    "mtft_tables",
    "pick_examples",
    "rating_tables",
    "run_table",
    "score_table",
    "side_by_side",
    "signature_table",
    "write_csv",
    "write_rating_sheets",
]
