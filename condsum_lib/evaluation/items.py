"""Which items of a dataset get scored, which share a document, and which other condition each is given."""

import math
import random
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property

from condsum_lib.config import EvaluateParameters
from condsum_lib.data import Task, open_tasks
from condsum_lib.data.catalog import catalog
from condsum_lib.data.records import Record, source_text
from condsum_lib.data.retrieval import encoder_is_available
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.support.files import digest
from condsum_lib.support.progress import say

_NO_ENCODER = (
    "The semantic baseline, often the strongest, is left out, since its encoder could not be downloaded. "
    "Run `condsum fetch` where there is a network."
)


@dataclass(frozen=True)
class Items:
    """The records of one split that every system is scored on."""

    task: Task
    split: str
    records: list[Record]
    seed: int = 0
    remark: str = ""  # what a reader of their scores should know

    @classmethod
    def sample(cls, task: Task, split: str, limit: int | None = None, seed: int = 0) -> "Items":
        """At most `limit` records, drawn document by document and kept in the dataset's order."""
        whole = cls(task, split, task.split(split).to_list(), seed)
        return cls(task, split, [whole.records[row] for row in sorted(whole._shuffled[:limit])], seed)

    @property
    def aspects(self) -> bool:
        return self.task.kind == "aspects"

    @property
    def references(self) -> list[list[str]]:
        return [record["references"] for record in self.records]

    @cached_property
    def fingerprint(self) -> str:
        return digest([self.records, self.task.prompt.model_dump()])

    @cached_property
    def scored_records(self) -> list[Record]:
        """The records as metrics read them."""
        language = stated_language(self.task)
        return [record | {"language": language} for record in self.records]

    @cached_property
    def groups(self) -> list[int]:
        """A number per item. Items with the same source have the same one."""
        first_row: dict[str | int, int] = {}
        sources = [source_text(record) or row for row, record in enumerate(self.records)]  # blanks stay apart
        return [first_row.setdefault(source, row) for row, source in enumerate(sources)]

    @cached_property
    def siblings(self) -> dict[int, int]:
        """For each item that has one, the next item that asks something else of the same source."""
        rows_by_group = defaultdict(list)
        for row in self._conditioned:
            rows_by_group[self.groups[row]].append(row)
        return {row: other for rows in rows_by_group.values() for row, other in self._next_differing(rows)}

    def with_borrowed_conditions(self, limit: int) -> dict[int, Record]:
        """Up to `limit` items that have no sibling, each under the condition of a random other item."""
        pairs = [pair for pair in self._next_differing(self._conditioned) if pair[0] not in self.siblings]
        return {
            row: {**self.records[row], "condition": self.records[other]["condition"]}
            for row, other in pairs[:limit]
        }

    @cached_property
    def _shuffled(self) -> list[int]:
        groups = sorted(set(self.groups))
        place = dict(zip(groups, random.Random(self.seed).sample(groups, len(groups)), strict=True))
        return sorted(range(len(self.records)), key=lambda row: place[self.groups[row]])

    @property
    def _conditioned(self) -> list[int]:
        return [row for row in self._shuffled if self.records[row].get("condition")]

    def _next_differing(self, rows: list[int]) -> list[tuple[int, int]]:
        """Pair each row with the next one that has another condition, wrapping round at the end."""
        conditions = [self.records[row]["condition"] for row in rows]
        if len(set(conditions)) < 2:
            return []
        pairs, ahead = [], 0
        for place, row in enumerate(rows):
            ahead = max(ahead, place)
            while conditions[ahead % len(rows)] == conditions[place]:
                ahead += 1
            pairs.append((row, rows[ahead % len(rows)]))
        return pairs


def catalog_name(task: Task) -> str:
    return task.stamp.parameters.get("catalog") or task.name


def stated_language(task: Task) -> str:
    """The catalog's sets are known to be English. A user's own is `en` by default, which states nothing."""
    return task.language if catalog_name(task) in catalog() or task.language != "en" else ""


def items_to_score(params: EvaluateParameters) -> list[Items]:
    """Each dataset's test items, then the validation items on which its winner is chosen.

    An evaluation dataset may have no validation split. Those of `validation_sets` stand in, or else the
    training tasks share the items.
    """
    tested = _tested_tasks(params)
    limits = {name: params.validation_items for name, task in tested.items() if task.sizes.get("validation")}
    lenders = _lenders_of_validation_items(params)
    if tested.keys() - limits.keys():
        sharers = 1 if params.validation_sets else len(lenders)
        limits = {name: math.ceil(params.validation_items / sharers) for name in lenders} | limits
    tasks = lenders | tested
    return [
        *(_test_items(task, params) for task in tested.values()),
        *(Items.sample(tasks[name], "validation", limit, params.seed) for name, limit in limits.items()),
    ]


def _test_items(task: Task, params: EvaluateParameters) -> Items:
    items = Items.sample(task, "test", params.test_items, params.seed)
    if params.semantic_baseline is None and items._conditioned and not encoder_is_available(task.language):
        return replace(items, remark=_NO_ENCODER)
    return items


def _lenders_of_validation_items(params: EvaluateParameters) -> dict[str, Task]:
    if not params.validation_sets:
        return open_tasks(params.out_path, kind="conditional", role="train")
    tasks = open_tasks(params.out_path, params.validation_sets, kind="conditional")
    if lacking := [name for name, task in tasks.items() if not task.sizes.get("validation")]:
        raise CondsumError(f"There is no validation split in {', '.join(lacking)}. Change validation_sets.")
    return tasks


def _or_stand_in(name: str, built: Container[str]) -> str:
    """Notebook 01 may have built a stand-in for an absent dataset. It is scored under its own name."""
    for other in catalog()[name].stand_ins if name not in built and name in catalog() else ():
        if other in built:
            say(f"{name} is not built, so its stand-in {other} is scored.")
            return other
    return name


def _tested_tasks(params: EvaluateParameters) -> dict[str, Task]:
    built = open_tasks(params.out_path)
    tasks = open_tasks(
        params.out_path, params.test_sets and [_or_stand_in(n, built) for n in params.test_sets]
    )
    tested = {name: task for name, task in tasks.items() if task.sizes.get("test")}
    if not tested or (params.test_sets and tasks.keys() - tested.keys()):
        names = ", ".join(sorted(tasks.keys() - tested.keys()))
        raise CondsumError(f"There is no test split in {names}. Build one with notebook 01_build_data.")
    for system, files in params.predictions.items():
        for name in sorted(files.keys() - tested.keys()):
            raise CondsumError(
                f"{system} has predictions for {name!r}, which is not being scored. {suggest(name, tested)}"
            )
    return tested
