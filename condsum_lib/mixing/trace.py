"""A trace: the rates and losses of one run, real or simulated, as tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd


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
    scores: pd.DataFrame = field(default_factory=pd.DataFrame)  # on validation items, under `select_by`
    metric: str = ""  # whose scores those are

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


def by_step(rows: Mapping[int, Mapping[str, float]]) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="step"), dtype=float)
