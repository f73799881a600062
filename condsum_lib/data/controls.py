"""Deliberately bad tasks, which show what a mixing rule does with a task that cannot be learned."""

import random
from pathlib import Path

from condsum_lib.data.records import each, write_records
from condsum_lib.data.tasks import Task


def write_shuffled_targets(name: str, original: Task, seed: int, folder: Path) -> Task:
    """The original's train and validation splits, with each example given another one's references.

    The copy has its own prompt name, so a model can tell the two apart, and no test split to be scored on.
    """
    folder.mkdir()
    stored = {}
    for split in ("train", "validation"):
        records = original.split(split)
        donors = records.select_columns("references").select(_one_cycle(len(records), f"{seed}/{split}"))
        mismatched = (record | donor for record, donor in zip(each(records), each(donors), strict=True))
        stored[split] = write_records(mismatched, folder / f"{split}.arrow", original.kind)
    return Task(
        path=folder,
        name=name,
        kind=original.kind,
        role=original.role,
        prompt=original.prompt.model_copy(update={"name": name}),
        synthetic=original.synthetic,
        shuffled_from=original.name,
        note=f"deliberately bad: {original.name} with its targets shuffled across examples",
        stored=stored,
    )


def _one_cycle(count: int, seed: str) -> list[int]:
    """A random permutation that leaves nothing in its place."""
    order = random.Random(seed).sample(range(count), count)
    following = dict(zip(order, order[1:] + order[:1], strict=True))
    return [following[row] for row in range(count)]
