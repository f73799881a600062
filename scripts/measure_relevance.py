"""When the no-model extract finds nothing: `python scripts/measure_relevance.py DATA_DIR OUT_DIR`.

Each validation question is put to its own text, to another of its dataset, and to one of another dataset.
Half of the texts choose the threshold, and the other half are reported.
"""

import random
import sys
from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

import condsum_lib as cs
from condsum_lib.data import Task
from condsum_lib.models.nearest import relevance

TEXTS = {"squad": 96, "mediqa2021": 50, "debatepedia": 100, "qmsum": 20, "squality": 20}
COST = 5  # a missed answer is this much worse than an extract that the reader can see is beside the point

Texts = list[tuple[tuple[str, ...], list[str]]]  # documents, and the questions about them


def texts_of(task: Task) -> Texts:
    questions = defaultdict(list)
    for record in task.split("validation").to_list():
        questions[tuple(record["documents"])].append(record["condition"])
    texts, count = list(questions.items()), TEXTS[task.name]
    return [texts[i * len(texts) // count] for i in range(count)]


def pairs(datasets: dict[str, Texts]) -> Iterator[dict[str, str | float]]:
    rng = random.Random(0)
    for name, texts in datasets.items():
        for own, questions in texts:
            for question in questions:
                same = rng.choice([documents for documents, _ in texts if documents != own])
                other, _ = rng.choice(datasets[rng.choice(sorted(datasets.keys() - {name}))])
                for text, documents in {"own": own, "same dataset": same, "other dataset": other}.items():
                    score = relevance({"condition": question, "documents": documents})
                    yield {"dataset": name, "text": text, "relevance": score}


def found_nothing(table: pd.DataFrame, threshold: float) -> pd.DataFrame:
    return 100 * table.assign(share=table.relevance < threshold).pivot_table("share", "dataset", "text")


def cost(table: pd.DataFrame, threshold: float) -> float:
    shares = found_nothing(table, threshold).mean()
    return COST * shares["own"] + 100 - shares.drop("own").mean()


if __name__ == "__main__":
    data_dir, out_dir = sys.argv[1:]
    tasks = cs.build(data_dir=data_dir, out_dir=out_dir, datasets=list(TEXTS))
    texts = {name: texts_of(task) for name, task in tasks.items()}
    choosing, held_out = (
        pd.DataFrame(pairs({name: texts[name][half::2] for name in texts})) for half in (0, 1)
    )
    threshold = min((step / 20 for step in range(20)), key=lambda each: cost(choosing, each))
    print(f"The threshold is {threshold}. Percent of the held-out questions that get no extract:")
    print(found_nothing(held_out, threshold).round(1).assign(questions=held_out.dataset.value_counts() // 3))
