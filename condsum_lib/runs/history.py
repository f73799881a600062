"""What the histories of a study's MTFT runs say about mixing. A run may still be going."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from condsum_lib.config.training import BY_LOSS
from condsum_lib.errors import CondsumError
from condsum_lib.mixing.trace import Trace
from condsum_lib.runs.folder import Run
from condsum_lib.runs.names import NamedRun, named_runs, run_labels, runs_matching
from condsum_lib.runs.plan import PLAN
from condsum_lib.support.files import file_states
from condsum_lib.support.plugins import brief

_LOSS_POINTS = 25  # so that a long run's figure is no larger than a short one's
PLANNER = "planner"  # the folder under out_dir with the planner's runs and tables
EXAMPLE = Path(__file__).with_name("example")  # the numbers from that folder, for params/mixing-sizes


def started_runs(out_dir: Path, pattern: str = "*") -> list[Run]:
    """The MTFT runs that have drawn their first rates, but for damaged ones."""
    return _started_and_damaged(out_dir, pattern)[0]


def runs_to_replay(out_dir: Path, pattern: str = "*") -> list[Run]:
    """The runs of notebook 03, or else the planner's full-length runs, or else the examples."""
    return (
        started_runs(out_dir, pattern)
        or started_runs(out_dir / PLANNER, "mtft-seed*")
        or started_runs(EXAMPLE)
    )


def is_example(run: Run) -> bool:
    return run.path.is_relative_to(EXAMPLE)


def remarks(out_dir: Path, pattern: str = "*") -> list[str]:
    """What a reader of `runs_to_replay` should know: which runs are damaged, out of date, or examples."""
    started, found = _started_and_damaged(out_dir, pattern)
    for each in named_runs(out_dir, pattern):
        if each.run in started and each.freshness.is_out_of_date:
            found.append(f"{each.label} is out of date. {each.freshness.reason}")
    if any(map(is_example, runs_to_replay(out_dir, pattern))):
        found.append(
            f"No run of notebook 03 matches {pattern!r} here, so these are examples: real runs of t5-small, "
            "from the study params/mixing-sizes."
        )
    return found


def _started_and_damaged(out_dir: Path, pattern: str) -> tuple[list[Run], list[str]]:
    started, damaged = [], []
    for run in runs_matching(out_dir, pattern):
        try:
            if run.manifest.method.is_multi_task and run.history_file.exists() and _trace(run).updates:
                started.append(run)
        except CondsumError as error:
            damaged.append(f"{run.path.name} is left out. {error}")
    return started, damaged


def trace_of(run: Run) -> Trace:
    """A run's trace, under the run's name. Its files are read again only if they have changed."""
    naming_files = [run.out_dir / PLAN, *run.out_dir.glob("runs/*/manifest.json")]
    labels = _labels(run.out_dir, file_states(naming_files))
    return replace(_trace(run), name=labels.get(run, run.path.name))


@lru_cache(maxsize=4)  # a figure is drawn again every few seconds
def _labels(out_dir: Path, file_states: object) -> dict[Run, str]:
    return run_labels(out_dir)


def _trace(run: Run) -> Trace:
    return _checked_trace(run, file_states([run.history_file]))


@lru_cache(maxsize=512)
def _checked_trace(run: Run, file_states: object) -> Trace:
    """Derive each table once, so that a line which lacks a field fails here, and not in some figure."""
    try:
        trace = _read_trace(run)
        if trace.updates:
            trace.budget()
            alignment_map(run)
        for number, update in enumerate(trace.updates[1:], 1):
            trace.terms(number).assign(seen=update["seen"], loss=trace.validation.loc[update["step"]])
    except CondsumError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise CondsumError(f"{run.history_file} is damaged: {error!r:.100}. Restore it.") from None
    return trace


def _read_trace(run: Run) -> Trace:
    updates = run.history("rates")  # first, so that the steps and losses behind each one are written
    steps = pd.DataFrame(run.history("step"), columns=["step", "task", "loss"])
    validation = pd.DataFrame(run.history("validation"), columns=["step", "task", "loss", "score"])
    parameters = run.manifest.parameters
    select_by = parameters.get("select_by", BY_LOSS)
    window = max(1, len(steps) // _LOSS_POINTS)
    window_ends = (np.ceil(steps["step"] / window).astype(int) * window).clip(upper=len(steps))
    return Trace(
        name=run.path.name,
        steps=len(steps),
        updates=updates,
        batches=steps["task"].value_counts(),
        batch_size=parameters["batch_size"],
        training=steps.groupby([window_ends, "task"])["loss"].mean().unstack(),
        validation=validation.groupby(["step", "task"])["loss"].mean().unstack(),
        window=window,
        scores=validation.groupby(["step", "task"])["score"].mean().unstack().dropna(),
        metric="" if select_by == BY_LOSS else brief(select_by).rpartition(".py:")[2],
    )


def proxy_results(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series | None]:
    """What `fit_mixing_law` takes, from a planner's folder. Its tables by step are read if it has them."""
    try:
        if not (folder / "mixtures-by-step.csv").exists():
            return pd.read_csv(folder / "mixtures.csv"), pd.read_csv(folder / "losses.csv"), None
        mixtures, losses = (
            pd.read_csv(folder / f"{name}-by-step.csv", index_col="run") for name in ("mixtures", "losses")
        )
        return mixtures.drop(columns="steps"), losses.drop(columns="steps"), mixtures["steps"]
    except FileNotFoundError:
        raise CondsumError("No proxy runs are here. The notebook plan_mixture trains them.") from None
    except (ValueError, KeyError) as error:
        raise CondsumError(f"A table in {folder} is damaged: {error}. Run plan_mixture again.") from None


def alignment_map(run: Run) -> pd.DataFrame:
    """The cosine between every two tasks' gradients, as a mean over epochs. Empty without a `target_task`."""
    epochs = [pd.DataFrame(line["cosines"]) for line in run.history("alignment")]
    return pd.concat(epochs).groupby(level=0, sort=False).mean() if epochs else pd.DataFrame()


def task_ranking(run: Run) -> pd.Series:
    """The training tasks by their alignment with the run's `target_task`, the most helpful first."""
    target = run.manifest.parameters["target_task"]
    return alignment_map(run)[target].drop(target).sort_values(ascending=False).rename_axis("task")


def robustness(runs: Sequence[NamedRun], bad_tasks: Collection[str]) -> pd.DataFrame:
    """The last rate of the bad tasks, and the others' mean validation loss, in each current zero-shot run."""
    rows = []
    for each in runs:
        parameters = each.manifest.parameters
        is_usable = each.status == "finished" and not each.freshness.is_out_of_date
        if each.run and is_usable and each.manifest.data.keys() & bad_tasks and not parameters["target_task"]:
            trace = _trace(each.run)
            is_bad = trace.rates.columns.isin(bad_tasks)
            # A run's name has its rule only where that sets it apart, and this column always does.
            rule = brief(parameters["mixing"])
            other_settings = each.system.replace(f" mixing={rule}", "").split()[1:]
            rows.append(
                {
                    "mixer": " ".join([rule, *other_settings]),
                    "seed": each.seed,
                    "bad_task_share": trace.rates.iloc[-1][is_bad].sum(),
                    "uniform_share": is_bad.mean(),
                    "good_task_loss": trace.validation.iloc[-1].drop(bad_tasks, errors="ignore").mean(),
                }
            )
    return pd.DataFrame(sorted(rows, key=lambda row: (row["mixer"], row["seed"])))
