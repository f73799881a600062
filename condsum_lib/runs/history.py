"""What the histories of a study's MTFT runs say about mixing. A run may still be going."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import pandas as pd

from condsum_lib.errors import CondsumError
from condsum_lib.mixing.trace import Trace
from condsum_lib.runs.folder import Run, find_runs
from condsum_lib.runs.freshness import freshness
from condsum_lib.runs.names import system_names

__all__ = ["alignment_map", "robustness", "started_runs", "task_ranking"]

PLANNER = "planner"  # the folder under out_dir with the planner's runs and tables
EXAMPLE = Path(__file__).with_name("example")  # the numbers from that folder, for params/mixing-planner


def started_runs(out_dir: Path, pattern: str = "*") -> list[Run]:
    """The MTFT runs that have drawn their first rates, but for damaged ones."""
    started = []
    for run in find_runs(out_dir, pattern):
        with suppress(CondsumError):  # `remarks` names it
            if _has_started(run):
                started.append(run)
    return started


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
    found = []
    for run in find_runs(out_dir, pattern):
        try:
            _has_started(run)
        except CondsumError as error:
            found.append(f"{run.path.name} is left out. {error}")
    stale = outdated(started_runs(out_dir, pattern))
    found += [f"{run.path.name} is out of date. {reason}" for run, reason in stale.items()]
    if any(map(is_example, runs_to_replay(out_dir, pattern))):
        found.append(
            f"No run of notebook 03 matches {pattern!r} here, so these are examples: real runs of t5-small, "
            "from the study params/mixing-planner."
        )
    return found


def trace_of(run: Run) -> Trace:
    """A run's trace. Its history is read again only if it has changed."""
    status = run.history_file.stat()
    return _checked_trace(run, (status.st_size, status.st_mtime_ns))


def _has_started(run: Run) -> bool:
    is_mtft = run.manifest.system_class.is_multi_task
    return is_mtft and run.history_file.exists() and bool(trace_of(run).updates)


@lru_cache(maxsize=512)
def _checked_trace(run: Run, stamp: object) -> Trace:
    """Derive each table once, so that a line which lacks a field fails here, and not in some figure."""
    try:
        trace = Trace.of(run)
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


def proxy_results(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The mixtures and the losses in a planner's folder, with a row per proxy run."""
    try:
        return pd.read_csv(folder / "mixtures.csv"), pd.read_csv(folder / "losses.csv")
    except FileNotFoundError:
        raise CondsumError("No proxy runs are here. The notebook plan_mixture trains them.") from None
    except ValueError as error:
        raise CondsumError(f"A table in {folder} is damaged: {error}. Run plan_mixture again.") from None


def outdated(runs: Sequence[Run]) -> dict[Run, str]:
    """The runs that are out of date, each with the reason. Test sets do not matter to a training history."""
    found = {run: freshness(run, tests=[]) for run in runs}
    return {run: verdict.reason for run, verdict in found.items() if verdict.is_out_of_date}


def alignment_map(run: Run) -> pd.DataFrame:
    """The cosine between every two tasks' gradients, as a mean over epochs. Empty without a `target_task`."""
    epochs = [pd.DataFrame(line["cosines"]) for line in run.history("alignment")]
    return pd.concat(epochs).groupby(level=0, sort=False).mean() if epochs else pd.DataFrame()


def task_ranking(run: Run) -> pd.Series:
    """The training tasks by their alignment with the run's `target_task`, the most helpful first."""
    target = run.manifest.parameters["target_task"]
    return alignment_map(run)[target].drop(target).sort_values(ascending=False).rename_axis("task")


def robustness(runs: Sequence[Run], bad_tasks: Collection[str]) -> pd.DataFrame:
    """The last rate of the bad tasks, and the others' mean validation loss, in each current zero-shot run."""
    left_out = outdated(runs)
    compared = [
        run
        for run in runs
        if run.finished
        and run not in left_out
        and run.manifest.data.keys() & bad_tasks
        and not run.manifest.parameters["target_task"]
    ]
    rows = []
    for run, system in zip(compared, system_names([run.manifest for run in compared]), strict=True):
        trace, parameters = trace_of(run), run.manifest.parameters
        is_bad = trace.rates.columns.isin(bad_tasks)
        other_settings = [word for word in system.split()[1:] if not word.startswith("mixing=")]
        rows.append(
            {
                "mixer": " ".join([parameters["mixing"], *other_settings]),
                "seed": parameters["seed"],
                "bad_task_share": trace.rates.iloc[-1][is_bad].sum(),
                "uniform_share": is_bad.mean(),
                "good_task_loss": trace.validation.iloc[-1].drop(bad_tasks, errors="ignore").mean(),
            }
        )
    return pd.DataFrame(sorted(rows, key=lambda row: (row["mixer"], row["seed"])))
