"""How well the faithfulness metric agrees with people's labels.

DATA holds diasumfact/annotations.json, qags/mturk_cnndm.jsonl, summedits/summedits_qmsumm.json,
squality/human-eval/all-responses.jsonl and squality/v1-3/txt/test.jsonl. Each set is halved by document.
Choose settings with --development, and only then score the held-out half.
"""

import json
import random
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import bootstrap, spearmanr
from sklearn.metrics import roc_auc_score

from condsum_lib.config.evaluation import FAITHFULNESS_MODEL
from condsum_lib.data import split_sentences
from condsum_lib.evaluation.metrics.faithfulness import THRESHOLD, Faithfulness, bigram_overlap

RESAMPLES = 1000
QUESTIONS, SENTENCES = 2, 3  # a seeded sample of each story's questions, and of each answer's sentences

Statistic = Callable[[pd.DataFrame], float]
Rows = Iterator[dict[str, Any]]  # each has a `document`, its `source`, and the `sentences` that people judged


def read_lines(file: Path) -> list[dict[str, Any]]:
    with file.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def report(name: str, statistic: Statistic, table: pd.DataFrame) -> None:
    """A figure with its 95% bootstrap interval. The rows of one document are resampled together."""
    groups = list(table.groupby("document").indices.values())

    def resampled(drawn: Sequence[int]) -> float:
        return statistic(table.iloc[np.concatenate([groups[group] for group in drawn])])

    result = bootstrap([np.arange(len(groups))], resampled, n_resamples=RESAMPLES, method="percentile", rng=0)
    low, high = result.confidence_interval
    print(f"  {name:<44} {statistic(table):.3f} [{low:.3f}, {high:.3f}]", flush=True)


def diasumfact(corpus: str, data: Path) -> Rows:
    """The passages of one meeting count as one document."""
    for key, dialogue in json.loads((data / "diasumfact/annotations.json").read_bytes()).items():
        if dialogue["dataset_name"] != corpus:
            continue
        shared = {"document": int(key.partition("-")[0]), "source": "\n".join(dialogue["utterances"])}
        for summary in dialogue["annotations"].values():
            for entry in summary["sentence_annotations"]:
                classes = {error["error_class"] for error in entry["annotation"]}
                yield shared | {"sentences": [entry["sentence"]], "supported": classes == {"No Error"}}


def qags(data: Path) -> Rows:
    """A sentence counts as supported if most of its raters said so."""
    for number, article in enumerate(read_lines(data / "qags/mturk_cnndm.jsonl")):
        shared = {"document": number, "source": article["article"]}
        for entry in article["summary_sentences"]:
            votes = [answer["response"] == "yes" for answer in entry["responses"]]
            yield shared | {"sentences": [entry["sentence"]], "supported": np.mean(votes) > 0.5}


def summedits(data: Path) -> Rows:
    for entry in json.loads((data / "summedits/summedits_qmsumm.json").read_bytes()):
        shared = {"document": entry["doc"], "source": entry["doc"]}
        yield shared | {"sentences": split_sentences(entry["summary"]), "supported": entry["label"] == 1}


def squality(data: Path) -> Rows:
    test = read_lines(data / "squality/v1-3/txt/test.jsonl")
    stories, rng = {str(s["metadata"]["passage_id"]): s["document"] for s in test}, random.Random(0)
    for story in read_lines(data / "squality/human-eval/all-responses.jsonl"):
        shared = {"document": story["passage-id"], "source": stories[story["passage-id"]]}
        for question in rng.sample(list(story["questions"].values()), QUESTIONS):
            for system, answer in question.items():
                rating = np.mean([review["correctness-rating"] for review in answer["reviews"]])
                own = split_sentences(answer["response"])
                drawn = rng.sample(own, len(own))[:SENTENCES]
                yield shared | {"sentences": drawn, "system": system, "correctness": rating}


SETS: dict[str, Callable[[Path], Rows]] = {
    "meetings": partial(diasumfact, "QMSum"),
    "news": qags,
    "chats": partial(diasumfact, "SAMSum"),
    "stories": squality,
    "edits": summedits,
}


def half(rows: Rows, development: bool) -> pd.DataFrame:
    """In sorted order, the first document, the third and so on are for development."""
    table = pd.DataFrame(rows)
    return table[table.document.isin(sorted(set(table.document))[0 if development else 1 :: 2])]


def checked(table: pd.DataFrame, metric: Faithfulness) -> pd.DataFrame:
    """A summary of several sentences is as sound as its weakest."""
    items = list(zip(table.sentences, table.source, strict=True))
    support = [np.array(metric.support(sentences, {"documents": [source]})) for sentences, source in items]
    return table.assign(
        checker=[own.min() for own in support],
        faithfulness=[100 * np.mean(own >= THRESHOLD) for own in support],
        overlap=[min(bigram_overlap(text, source) for text in sentences) for sentences, source in items],
    )


def report_labels(table: pd.DataFrame) -> None:
    def auc(column: str, rows: pd.DataFrame) -> float:
        return roc_auc_score(rows.supported, rows[column])

    def marked(supported: bool, rows: pd.DataFrame) -> float:
        return (rows.checker[rows.supported == supported] < THRESHOLD).mean()

    report("AUC of the checker", partial(auc, "checker"), table)
    report("AUC of bigram overlap", partial(auc, "overlap"), table)
    report("the difference", lambda rows: auc("checker", rows) - auc("overlap", rows), table)
    report(f"marked, of {sum(~table.supported)} unsupported", partial(marked, False), table)
    report(f"marked, of {sum(table.supported)} supported", partial(marked, True), table)
    report("balanced accuracy", lambda rows: (marked(False, rows) + 1 - marked(True, rows)) / 2, table)


def report_ratings(table: pd.DataFrame) -> None:
    for system, answers in table.groupby("system"):
        report(f"{system}: people's rating of correctness", lambda rows: rows.correctness.mean(), answers)
        report(f"{system}: faithfulness", lambda rows: rows.faithfulness.mean(), answers)
    report("Spearman's correlation, by answer", lambda t: spearmanr(t.correctness, t.faithfulness)[0], table)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("--model", default=FAITHFULNESS_MODEL)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--development", action="store_true", help="score the half that is for choosing")
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the models' probabilities")
    arguments = parser.parse_args()

    metric, cache = Faithfulness(arguments.model), arguments.cache
    stored = json.loads(cache.read_bytes()) if cache and cache.exists() else {}
    metric.probabilities = {(premise, text): p for premise, text, p in stored.get(metric.model, [])}
    try:
        for name in arguments.sets:
            table = checked(half(SETS[name](arguments.data), arguments.development), metric)
            print(f"{name}: {len(table)} items from {table.document.nunique()} documents")
            (report_labels if "supported" in table else report_ratings)(table)
    finally:
        if cache:
            stored[metric.model] = [[*claim, p] for claim, p in metric.probabilities.items()]
            cache.write_text(json.dumps(stored))


if __name__ == "__main__":
    main()
