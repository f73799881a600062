"""ROUGE-1 of the extractive baselines: `python scripts/measure_retrieval.py DATA_DIR OUT_DIR`.

Every extract has the length of notebook 05's baselines. CNN/DailyMail has no conditions, so each article is
asked for the keywords of one of its highlights. NEWTS has no validation split, and chose no setting.
"""

import random
import sys
from statistics import mean

import pandas as pd

import condsum_lib as cs
from condsum_lib.data import Task, split_sentences
from condsum_lib.data.labels import aspect_labels
from condsum_lib.data.records import Record
from condsum_lib.data.retrieval import Documents, embeddings, nearest_extract, semantic_scores, tfidf_scores
from condsum_lib.evaluation.metrics.rouge import rouge
from condsum_lib.systems.rules import typical_words

SAMPLES = {  # the split, and how many of its sources
    "qmsum": ("validation", 20),
    "squality": ("validation", 25),
    "mediqa2021": ("validation", 50),
    "cnn_dailymail": ("validation", 60),
    "newts": ("test", 50),
}


def position_scores(documents: Documents, query: str, language: str) -> list[float]:
    return [0.0] * sum(map(len, documents))  # ties go to the earlier sentence


def cosine_scores(documents: Documents, query: str, language: str) -> list[float]:
    asked = embeddings([query])[0]
    return [cosine for sentences in documents for cosine in embeddings(sentences) @ asked]


SCORERS = {
    "lead": position_scores,
    "TF-IDF": tfidf_scores,
    "cosine": cosine_scores,
    "semantic": semantic_scores,
}


def sample(task: Task) -> list[Record]:
    """All the items of a seeded sample of sources."""
    (split, count), rng = SAMPLES[task.name], random.Random(0)
    records = task.split(split).to_list()
    chosen = rng.sample(sorted({tuple(record["documents"]) for record in records}), count)
    records = [record for record in records if tuple(record["documents"]) in chosen]
    for record in records:
        record["split"] = [split_sentences(document) for document in record["documents"]]
        if not record["condition"]:
            highlights = split_sentences(record["references"][0])
            record["condition"] = rng.choice(aspect_labels(highlights, record["split"][0]))
    return records


def measure(task: Task) -> dict[str, str | int]:
    records, words, scores = sample(task), typical_words(task), {}
    for name, scorer in SCORERS.items():
        extracts = [" ".join(nearest_extract(r["split"], r["condition"], words, scorer)) for r in records]
        found = [
            rouge(text, r["references"], ("rouge1",))[0] for text, r in zip(extracts, records, strict=True)
        ]
        scores[name] = pd.Series(found) * 100
    row = {"items": len(records), "words": words} | {
        name: f"{mean(found):.1f}" for name, found in scores.items()
    }
    for other in ("lead", "TF-IDF"):
        difference = scores["semantic"] - scores[other]
        row[f"semantic - {other}"] = f"{difference.mean():+.1f} ± {difference.sem():.1f}"
    return row


if __name__ == "__main__":
    data_dir, out_dir = sys.argv[1:]
    tasks = cs.build(data_dir=data_dir, out_dir=out_dir, datasets=list(SAMPLES))
    print(pd.DataFrame({name: measure(task) for name, task in tasks.items()}).T.to_string())
