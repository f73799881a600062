"""A run's history as tables. The run may still be going."""

import pandas as pd

from condsum_lib.runs import Run

__all__ = ["rates_by_step", "task_budget"]


def rates_by_step(run: Run) -> pd.DataFrame:
    """A column per task, and a row per update. A row's rates hold for the steps after its own."""
    rates = {line["step"]: line["rates"] for line in run.history("rates")}
    return pd.DataFrame.from_dict(rates, orient="index").rename_axis("step")


def task_budget(run: Run) -> pd.DataFrame:
    """Per task: the share of batches that the rates intended, the share drawn, and the passes this made."""
    sizes = pd.Series(run.history("rates")[0]["sizes"])
    drawn = pd.Series([line["task"] for line in run.history("step")])
    batches = drawn.value_counts().reindex(sizes.index, fill_value=0)
    return pd.DataFrame(
        {
            "examples": sizes,
            "intended %": 100 * rates_by_step(run).reindex(drawn.index, method="ffill").mean(),
            "drawn %": 100 * batches / len(drawn),
            "passes": batches * run.manifest.parameters["batch_size"] / sizes,
        }
    ).rename_axis("task")
