"""Measurements that only some mixers need, taken at the end of an epoch. None of them changes a weight."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from condsum_lib.config import MtftParameters
from condsum_lib.data import Task
from condsum_lib.models.objective import Record
from condsum_lib.training.steps import Learner

# Each probed example takes two forward passes, so this adds about a tenth to an epoch's training.
_PROBED_SHARE = 0.15
_ALIGNMENT_EXAMPLES = 16
_SKETCH_WIDTH = 262_139  # a prime, so that the rows of a weight matrix do not fall on the same cells


def source_gains(learner: Learner, tasks: Mapping[str, Task], epoch: int) -> dict[str, float]:
    """Per task, the share of the loss that the right source saves over another example's.

    It is zero, but for noise, if the targets have nothing to do with the sources.
    """
    params, gains = learner.params, {}
    count = max(1, int(_PROBED_SHARE * params.steps_per_epoch * params.batch_size / len(tasks)))
    for name, task in tasks.items():
        *records, spare = _sample(task, "validation", count + 1, [params.seed, epoch])
        others = [*records[1:], spare]
        swapped = [
            {**other, "references": own["references"]} for own, other in zip(records, others, strict=True)
        ]
        right, wrong = (
            learner.validate(_encoded(learner, task, rows))["loss"] for rows in (records, swapped)
        )
        gains[name] = 1 - right / wrong if wrong else 0.0
    return gains


def gradient_cosines(
    learner: Learner, tasks: Mapping[str, Task], target: Task, epoch: int
) -> dict[str, dict[str, float]]:
    """The cosine between the gradients of every two tasks, the target among them.

    The target's few examples stay the same all run, and are never from its test split.
    """
    seed, target_examples = learner.params.seed, cast(MtftParameters, learner.params).target_examples
    split = "train" if "train" in target.sizes else "validation"
    batches = {
        name: (task, _sample(task, "train", _ALIGNMENT_EXAMPLES, [seed, epoch]))
        for name, task in tasks.items()
    }
    batches[target.name] = target, _sample(target, split, min(target_examples, target.sizes[split]), [seed])
    sketches = []
    for task, records in batches.values():
        learner.gradients(_encoded(learner, task, records), dropout=False)
        sketches.append(_sketch(learner))
    directions = torch.nn.functional.normalize(torch.stack(sketches), dim=-1)
    rows = (directions @ directions.T).tolist()
    return {name: dict(zip(batches, row, strict=True)) for name, row in zip(batches, rows, strict=True)}


def _sketch(learner: Learner) -> Tensor:
    """The gradient folded into one short row, with a random sign per fold, which preserves dot products.

    A step on one task moves another's loss by g₁ · g₂ / √v, with AdamW's second moment v. So each gradient
    is first divided by the fourth root of v.
    """
    signs, folded = torch.Generator().manual_seed(0), []
    for weight in learner.objective.parameters():
        if weight.grad is not None:
            scaled = weight.grad / (learner.optimizer.state[weight]["exp_avg_sq"].sqrt() + 1e-8).sqrt()
            folds = math.ceil(scaled.numel() / _SKETCH_WIDTH)
            padded = torch.nn.functional.pad(scaled.flatten(), (0, folds * _SKETCH_WIDTH - scaled.numel()))
            sign = torch.randint(2, (folds,), generator=signs) * 2.0 - 1
            row = sign.to(weight.device) @ padded.view(folds, -1)
            folded.append(row.roll(int(torch.randint(_SKETCH_WIDTH, (), generator=signs))))
    return torch.stack(folded).sum(0)


def _sample(task: Task, split: str, count: int, seed: Sequence[int]) -> list[Record]:
    """Random records. None repeats unless the split is too small."""
    records = task.split(split)
    rows = np.random.default_rng(seed).choice(len(records), min(count, len(records)), replace=False)
    return [records[int(row)] for row in np.resize(rows, count)]


def _encoded(learner: Learner, task: Task, records: Sequence[Record]) -> list[Any]:
    return [learner.objective.encode(task, record) for record in records]
