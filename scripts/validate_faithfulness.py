"""How well the faithfulness metric agrees with people, on QAGS and on SQuALITY's rated systems.

DATA holds qags/mturk_cnndm.jsonl, squality/human-eval/all-responses.jsonl and squality/v1-3/txt/test.jsonl.
QAGS's other file, mturk_xsum.jsonl, is reported apart if it is there.
"""

import json
import random
import time
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import bootstrap, spearmanr
from sklearn.metrics import roc_auc_score

from condsum_lib.config.evaluation import FAITHFULNESS_MODEL
from condsum_lib.data import split_sentences
from condsum_lib.data.records import words
from condsum_lib.evaluation.metrics.faithfulness import PREMISE_WORDS, THRESHOLD, Faithfulness

RESAMPLES = 1000
CANDIDATES = [(1,), (50,), (1, 50)]  # the words in each premise that is tried; 1 is one passage

Statistic = Callable[[pd.DataFrame], float]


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


def overlap(sentence: str, source: str, order: int) -> float:
    """The share of a sentence's n-grams that the source holds."""

    def ngrams(text: str) -> list[tuple[bytes, ...]]:
        tokens = words(text)
        return [tuple(tokens[start : start + order]) for start in range(len(tokens) - order + 1)]

    own, known = ngrams(sentence), set(ngrams(source))
    return sum(ngram in known for ngram in own) / max(1, len(own))


def qags_sentences(metric: Faithfulness, articles: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """A row per sentence. It counts as supported if most of its raters said so."""
    sentences = [[entry["sentence"] for entry in article["summary_sentences"]] for article in articles]
    support = metric.support(sentences, [{"documents": [article["article"]]} for article in articles])
    rows = []
    for number, (article, probabilities) in enumerate(zip(articles, support, strict=True)):
        for entry, probability in zip(article["summary_sentences"], probabilities, strict=True):
            votes = [answer["response"] == "yes" for answer in entry["responses"]]
            rows.append({
                "document": number,
                "supported": np.mean(votes) > 0.5,
                "unanimous": len(set(votes)) == 1,
                "entailment": probability,
                "word overlap": overlap(entry["sentence"], article["article"], 1),
                "bigram overlap": overlap(entry["sentence"], article["article"], 2),
            })  # fmt: skip
    return pd.DataFrame(rows)


def auc(column: str) -> Statistic:
    return lambda table: roc_auc_score(table.supported, table[column])


def report_verdicts(table: pd.DataFrame) -> None:
    for name, rows in {"unsupported": table[~table.supported], "supported": table[table.supported]}.items():
        report(f"share marked, of {name} sentences", lambda rows: (rows.entailment < THRESHOLD).mean(), rows)


def choose_settings(metric: Faithfulness, file: Path) -> None:
    """On the first article, the third, and so on."""
    for lengths in CANDIDATES:
        metric.premise_words = lengths
        table = qags_sentences(metric, read_lines(file)[0::2])
        print(f"{file.name}, development half: premises of {lengths} words, {len(table)} sentences")
        report("AUC", auc("entailment"), table)
        report_verdicts(table)
    metric.premise_words = PREMISE_WORDS


def report_qags(metric: Faithfulness, file: Path) -> None:
    """On the second article, the fourth, and so on."""
    table = qags_sentences(metric, read_lines(file)[1::2])
    print(f"{file.name}, held-out half: {len(table)} sentences, {table.supported.sum()} of them supported")
    for column in ("entailment", "word overlap", "bigram overlap"):
        report(f"AUC of {column}", auc(column), table)
    report("AUC of entailment, where raters are unanimous", auc("entailment"), table[table.unanimous])
    report_verdicts(table)


def squality_summaries(metric: Faithfulness, folder: Path, questions: int, sentences: int) -> pd.DataFrame:
    """A row per summary, for a seeded sample of each story's questions and of each summary's sentences."""
    stories = {str(s["metadata"]["passage_id"]): s for s in read_lines(folder / "v1-3/txt/test.jsonl")}
    rng, rows, drawn, records = random.Random(0), [], [], []
    for story in read_lines(folder / "human-eval/all-responses.jsonl"):
        for question in rng.sample(list(story["questions"].values()), questions):
            for system, answer in question.items():
                rating = np.mean([review["correctness-rating"] for review in answer["reviews"]])
                rows.append({"document": story["passage-id"], "system": system, "correctness": rating})
                own = split_sentences(answer["response"])
                drawn.append(rng.sample(own, len(own))[:sentences])
                records.append({"documents": [stories[story["passage-id"]]["document"]]})
    shares = [100 * np.mean(np.array(item) >= THRESHOLD) for item in metric.support(drawn, records)]
    print(f"SQuALITY: {len(rows)} summaries, {sum(map(len, drawn))} sentences")
    return pd.DataFrame(rows).assign(faithfulness=shares)


def report_squality(table: pd.DataFrame) -> None:
    def mean(column: str, system: str) -> Statistic:
        return lambda rows: rows[column][rows.system == system].mean()

    def gap(first: str, second: str) -> Statistic:
        return lambda rows: mean("faithfulness", first)(rows) - mean("faithfulness", second)(rows)

    systems = table.groupby("system").correctness.mean().sort_values(ascending=False).index
    for system in systems:
        report(f"{system}: people's rating of correctness", mean("correctness", system), table)
        report(f"{system}: faithfulness", mean("faithfulness", system), table)
    for first, second in combinations(systems, 2):
        report(f"faithfulness, {first} minus {second}", gap(first, second), table)
    report("Spearman's correlation, by summary", lambda t: spearmanr(t.correctness, t.faithfulness)[0], table)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("--model", default=FAITHFULNESS_MODEL)
    parser.add_argument("--questions", type=int, default=1, choices=range(1, 6), help="per SQuALITY story")
    parser.add_argument("--sentences", type=int, default=3, help="at most, per SQuALITY summary")
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the models' probabilities")
    arguments = parser.parse_args()

    metric, cache, started = Faithfulness(arguments.model), arguments.cache, time.process_time()
    stored = json.loads(cache.read_bytes()) if cache and cache.exists() else {}
    metric.probabilities = {(premise, text): p for premise, text, p in stored.get(metric.model, [])}
    try:
        choose_settings(metric, arguments.data / "qags/mturk_cnndm.jsonl")
        for file in sorted(arguments.data.glob("qags/mturk_*.jsonl")):
            report_qags(metric, file)
        folder = arguments.data / "squality"
        report_squality(squality_summaries(metric, folder, arguments.questions, arguments.sentences))
    finally:
        if cache:
            stored[metric.model] = [[*claim, p] for claim, p in metric.probabilities.items()]
            cache.write_text(json.dumps(stored))
    print(f"{time.process_time() - started:.0f} s of CPU time")


if __name__ == "__main__":
    main()
