"""From systems to scores, and from scores to what a reader sees.

`Evaluation` scores every system on the same items. `Scoreboard` gathers the stored results, and `compare`
tests each system against the winner. `prediction_table` has a row for each system and item.
"""

from typing import TYPE_CHECKING

from condsum_lib.support import lazy_names

if TYPE_CHECKING:
    from condsum_lib.evaluation.comparison import compare
    from condsum_lib.evaluation.export import TableLayout
    from condsum_lib.evaluation.metrics.outputs import score_files, signatures
    from condsum_lib.evaluation.papers import modabs_tables, mtft_tables
    from condsum_lib.evaluation.predictions import first_answer, group_tables, prediction_table
    from condsum_lib.evaluation.ratings import rating_tables
    from condsum_lib.evaluation.scoreboard import Scoreboard
    from condsum_lib.evaluation.scoring import Evaluation
    from condsum_lib.evaluation.search import hand_over, rank_candidates
    from condsum_lib.evaluation.tables import (
        all_scores,
        leaderboards,
        run_table,
        save_results,
        score_table,
        signature_table,
    )
else:
    __getattr__ = lazy_names(__name__)  # scoring a file needs neither pandas nor scikit-learn
