"""Token lengths of built tasks."""

import json
import random

from condsum_lib.data.prompts import aspect_source
from condsum_lib.data.records import Record, each
from condsum_lib.data.tasks import Task
from condsum_lib.data.tokens import Tokenizer
from condsum_lib.support.files import digest

SAMPLE = 1000  # records per task; a share is then right to about three points


def tokenizer_hash(tokenizer: Tokenizer) -> str:
    state = json.loads(tokenizer.backend_tokenizer.to_str())
    return digest({key: value for key, value in state.items() if key not in ("padding", "truncation")})


def model_input(task: Task, record: Record) -> str:
    return aspect_source(record["sentences"]) if task.kind == "aspects" else task.prompt.render(record)


def measure(task: Task, split: str, tokenizer: Tokenizer) -> dict[str, list[int]]:
    """The uncut token lengths of sources and targets, on a fixed sample. Each aspect is a target."""
    records = task.split(split)
    sample = records.select(sorted(random.Random(0).sample(range(len(records)), min(SAMPLE, len(records)))))
    lengths: dict[str, list[int]] = {"source": [], "target": []}
    for record in each(sample):
        targets = record["references"] if task.kind == "aspects" else record["references"][:1]
        source, *encoded = tokenizer([model_input(task, record), *targets], verbose=False).input_ids
        lengths["source"].append(len(source))
        lengths["target"] += map(len, encoded)
    return lengths
