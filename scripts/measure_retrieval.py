"""How much of the answer each truncation keeps: `python scripts/measure_retrieval.py DATA_DIR OUT_DIR`.

This is the share of a reference's words and word pairs that an extract holds, on validation data. Each set
is also measured without punctuation or line breaks, as automatic captions come.
"""

import re
import sys
from collections.abc import Iterator
from functools import cache

import pandas as pd
from rouge_score.rouge_scorer import RougeScorer

import condsum_lib as cs
from condsum_lib.data import Task, split_sentences
from condsum_lib.data.retrieval import Documents, bm25_scores, hybrid_scores, nearest_extract

WORDS = 360  # about what fits in 512 tokens beside the prompt


def position_scores(documents: Documents, query: str, language: str) -> list[float]:
    return [0.0] * sum(map(len, documents))  # ties go to the earlier sentence


SCORERS = {"right": position_scores, "nearest": bm25_scores, "hybrid": hybrid_scores}


def recalls(task: Task, punctuated: bool) -> Iterator[dict[str, str | float]]:
    rouge, sentences_of = RougeScorer(["rouge1", "rouge2"], use_stemmer=True), cache(split_sentences)
    for record in task.split("validation").to_list():
        texts = [text if punctuated else re.sub(r"\W+", " ", text.lower()) for text in record["documents"]]
        documents = list(map(sentences_of, texts))
        for truncation, scorer in SCORERS.items():
            extract = " ".join(nearest_extract(documents, record["condition"], WORDS, scorer))
            scores = rouge.score(record["references"][0], extract)
            found = {metric: 100 * score.recall for metric, score in scores.items()}
            yield {"dataset": task.name, "punctuated": punctuated, "truncation": truncation, **found}


if __name__ == "__main__":
    data_dir, out_dir = sys.argv[1:]
    tasks = cs.build(data_dir=data_dir, out_dir=out_dir, datasets=["qmsum", "squality"])
    table = pd.DataFrame(
        row for task in tasks.values() for kept in (True, False) for row in recalls(task, kept)
    )
    print(table.groupby(["dataset", "punctuated", "truncation"]).mean().round(1))
