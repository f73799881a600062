"""The notebooks' steps as plain functions. Keywords are the notebooks' parameters: see docs/parameters.md.

Nothing here imports torch until a model is needed.
"""

import glob
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from condsum_lib.config import DataParameters, EvaluateParameters
from condsum_lib.config.base import Parameters
from condsum_lib.config.training import training_parameters
from condsum_lib.data import Task, build_tasks
from condsum_lib.data.sources import restoring_rows_on_failure, with_rows_saved
from condsum_lib.methods import method_named
from condsum_lib.runs.folder import Run, run_of
from condsum_lib.support.files import resolve
from condsum_lib.support.progress import say

if TYPE_CHECKING:
    import pandas as pd


def build(**parameters: Any) -> dict[str, Task]:
    """Build a study's datasets under `out_dir`, as notebook 01 does.

    An entry of `own` may be the rows themselves, as a DataFrame or a list of dictionaries. It may also
    hold them under `rows`, in place of a `path`.
    """
    out_path = Parameters.check({"out_dir": parameters.get("out_dir", Parameters().out_dir)}).out_path
    with restoring_rows_on_failure(out_path):
        if isinstance(parameters.get("own"), Mapping):
            parameters["own"] = with_rows_saved(parameters["own"], out_path)
        return build_tasks(DataParameters.check(parameters))


def train(method: str, **parameters: Any) -> Run:
    """Train "mtft" as notebook 03 does, or "modabs" or one of its baselines as notebook 04 does.

    The same call again resumes an interrupted run, and returns a finished one at once.
    """
    params = training_parameters(method_named(method), parameters)
    from condsum_lib import training  # imports torch, so only once the parameters have passed

    return training.train(params)


def evaluate(**parameters: Any) -> "pd.DataFrame":
    """Score runs and baselines as notebook 05 does, and return the lines of notebook 06's `scores.csv`.

    Calls in a row that differ only in the values of decoding settings are a sweep, and keep a row each.
    """
    from condsum_lib.evaluation import Evaluation, compare
    from condsum_lib.evaluation.tables import all_scores

    runs = parameters.get("runs")
    if isinstance(runs, str | os.PathLike) and (run := run_of(resolve(os.fspath(runs)))):
        parameters["runs"] = glob.escape(str(run.path))
    params = EvaluateParameters.check(parameters)
    evaluation = Evaluation(params)
    for remark in evaluation.remarks:
        say(remark)
    return all_scores(compare(evaluation.complete(swept=parameters), params.seed))


def predictions(out_dir: str | os.PathLike[str]) -> "pd.DataFrame":
    """What the last evaluation scored: a row for each system, seed and item, with its texts and scores."""
    from condsum_lib.evaluation import Scoreboard, prediction_table

    return prediction_table(Scoreboard(Parameters.check({"out_dir": out_dir}).out_path))
