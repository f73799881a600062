"""A trace: the rates and losses of one run, real or simulated, as tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from condsum_lib.runs import Run

_LOSS_POINTS = 25  # so that a long run's figure is no larger than a short one's


@dataclass(frozen=True)
class Trace:
    """Each table has a row per step and a column per task."""

    name: str
    steps: int
    updates: Sequence[Mapping[str, Any]]  # the history's "rates" lines; the first holds the starting rates
    batches: pd.Series  # drawn from each task
    batch_size: int
    training: pd.DataFrame
    validation: pd.DataFrame
    window: int = 1  # each training loss is a mean over the task's batches among this many steps

    @classmethod
    def of(cls, run: "Run") -> Self:
        """Read a run's history. The run may still be going."""
        updates = run.history("rates")  # first, so that the steps and losses behind each one are written
        steps = pd.DataFrame(run.history("step"), columns=["step", "task", "loss"])
        validation = pd.DataFrame(run.history("validation"), columns=["step", "task", "loss"])
        window = max(1, len(steps) // _LOSS_POINTS)
        window_ends = (np.ceil(steps["step"] / window).astype(int) * window).clip(upper=len(steps))
        return cls(
            name=run_label(run),
            steps=len(steps),
            updates=updates,
            batches=steps["task"].value_counts(),
            batch_size=run.manifest.parameters["batch_size"],
            training=steps.groupby([window_ends, "task"])["loss"].mean().unstack(),
            validation=validation.groupby(["step", "task"])["loss"].mean().unstack(),
            window=window,
        )

    @property
    def rates(self) -> pd.DataFrame:
        """A row's rates hold for the steps after its own. The last row is that of the latest step."""
        rates = {update["step"]: update["rates"] for update in self.updates}
        return by_step({**rates, self.steps: self.updates[-1]["rates"]})

    @property
    def exploration(self) -> pd.DataFrame:
        start = dict.fromkeys(self.updates[0]["rates"], 0.0)
        return by_step({update["step"]: update.get("exploration", start) for update in self.updates})

    def budget(self) -> pd.DataFrame:
        """Per task: the share of batches that the rates intended, the share drawn, and the passes made."""
        sizes, rates = pd.Series(self.updates[0]["sizes"]), self.rates
        batches, steps = self.batches.reindex(sizes.index, fill_value=0), max(1, self.steps)
        steps_at_each_rate = np.diff(rates.index, append=self.steps)
        columns = {
            "examples": sizes,
            "intended %": 100 * rates.T.dot(steps_at_each_rate) / steps,
            "drawn %": 100 * batches / steps,
            "passes": batches * self.batch_size / sizes,
        }
        return pd.DataFrame(columns).rename_axis("task")

    def terms(self, update: int) -> pd.DataFrame:
        """A row per task: its rate before an update (counted from 1), the rule's terms, and its new rate."""
        before, after = self.updates[update - 1], self.updates[update]
        return pd.DataFrame({"rate before": before["rates"], **after["terms"], "rate after": after["rates"]})


def run_label(run: "Run") -> str:
    return f"{run.manifest.parameters['mixing']}, {run.path.name.removeprefix('mtft-')}"


def by_step(rows: Mapping[int, Mapping[str, float]]) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="step"), dtype=float)
