"""The systems that put a score in context: bounds that read the references, and the list of all rules."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from condsum_lib.baselines.extracts import AspectLead, Copy, Echo, Lead, QuestionMatched, Rule, Semantic, lead
from condsum_lib.config import EvaluateParameters
from condsum_lib.data import Task
from condsum_lib.data.oracle import oracle_rows
from condsum_lib.data.records import Record, Summary
from condsum_lib.data.sentences import document_sentences, language_of, split_words
from condsum_lib.evaluation.items import stated_language
from condsum_lib.evaluation.metrics import metric_rows
from condsum_lib.evaluation.metrics.base import Metric
from condsum_lib.evaluation.metrics.rouge import rouge, tokenizer_for
from condsum_lib.models.system import System


class _Oracle(Rule):
    name = "oracle"
    role = "bound"
    in_paper_tables = True
    predicts_count = False

    def __init__(self, task: Task, params: EvaluateParameters) -> None:
        super().__init__(task, params)
        self.language = stated_language(task)

    def summarize(self, records: Sequence[Record]) -> list[Summary]:
        """It matches the words that ROUGE will count."""
        return super().summarize([record | {"language": self.language} for record in records])


class Oracle(_Oracle):
    takes = "conditional"
    setting = "source sentences, chosen greedily to match the references"

    @staticmethod
    def summarize_one(record: Record) -> str:
        sentences, references = document_sentences(record), record["references"]
        tokenize = tokenizer_for(record.get("language", "")).tokenize
        rows = oracle_rows([*map(tokenize, sentences)], [*map(tokenize, references)])
        return " ".join(sentences[row] for row in rows)


class AspectOracle(_Oracle):
    takes = "aspects"
    setting = "the source sentence nearest each reference"

    def summarize_one(self, record: Record) -> list[str]:

        def likeness(reference: str, sentence: str) -> float:
            return sum(rouge(sentence, [reference], ("rouge1", "rouge2"), record.get("language", "")))

        return [max(record["sentences"], key=partial(likeness, text)) for text in record["references"]]


class Human(Rule):
    """The MTFT paper's Human row. It shows each item's first reference."""

    name = "human"
    takes = "conditional"
    role = "bound"
    in_paper_tables = True
    setting = "each reference against the others, so against one reference fewer than the systems"

    def summarize_one(self, record: Record) -> str:
        return record["references"][0]

    @staticmethod
    def metric_rows(metrics: list[Metric], shown: object, records: Sequence[Record]) -> dict[str, np.ndarray]:
        """In place of the usual scoring: each reference in turn, against the item's other references."""
        summaries, folds, ends = [], [], []
        for record in records:
            texts = record["references"]
            summaries += texts
            folds += [record | {"references": texts[:n] + texts[n + 1 :]} for n in range(len(texts))]
            ends.append(len(folds))
        return {
            metric: np.array([of_item.mean(axis=0) for of_item in np.split(rows, ends[:-1])])
            for metric, rows in metric_rows(metrics, summaries, folds).items()
        }


class MatchedLead(System):
    """Lead at another system's length, item by item. Its scores are stored beside that system's."""

    takes = "conditional"
    role = "matched"
    setting = "for each item, as many first words as that system wrote"

    def __init__(self, other: System, summaries: Sequence[Summary]) -> None:
        self.name, self.folder, self.stamp = matched_name(other.name), other.folder, other.stamp
        self.summaries = summaries

    def summarize(self, records: Sequence[Record]) -> list[Summary]:
        return [
            lead(record, len(split_words(str(summary), language_of(record))))
            for record, summary in zip(records, self.summaries, strict=True)
        ]


# Every test set gets those of these that suit it.
RULES: tuple[type[Rule], ...] = (
    Lead,
    AspectLead,
    Copy,
    QuestionMatched,
    Semantic,
    Echo,
    Oracle,
    AspectOracle,
)
BASELINES: Mapping[str, type[System]] = {rule.name: rule for rule in RULES} | {Human.name: Human}


def matched_name(system: str) -> str:
    return f"lead at the length of {system}"
