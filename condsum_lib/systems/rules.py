"""Baselines and bounds that need no training. A score means little until it stands beside theirs.

scikit-learn and the ROUGE scorer are imported on use, since listing a study's runs imports this file too.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from statistics import median_high
from typing import ClassVar

from condsum_lib.config import EvaluateParameters
from condsum_lib.data import Task
from condsum_lib.data.records import Record, Summary, source_text
from condsum_lib.data.retrieval import nearest_extract, semantic_scores, tfidf_scores
from condsum_lib.data.sentences import (
    SPLITTER,
    document_sentences,
    first_words,
    language_of,
    split_sentences,
    split_words,
)
from condsum_lib.runs.origins import Origin
from condsum_lib.systems.base import Role, System, shared_folder

_DEFAULT_LEAD_WORDS = 150


class Rule(System):
    role: Role = "baseline"
    reads: ClassVar[tuple[str, ...]] = ()  # the parameters of notebook 05 that shape it
    needs_conditions: ClassVar[bool] = False
    splits_sentences: ClassVar[bool] = False  # so that its summaries go out of date with the splitter

    def __init__(self, task: Task, params: EvaluateParameters) -> None:
        self.folder = shared_folder(params.out_path, self.name)
        settings = params.model_dump(include=set(self.reads))
        self.origin = Origin(settings=settings, splitter=SPLITTER if self.splits_sentences else None)

    @staticmethod
    def is_wanted(params: EvaluateParameters) -> bool:
        return True

    def summarize(self, records: Sequence[Record]) -> list[Summary]:
        return [self.summarize_one(record) for record in records]

    @abstractmethod
    def summarize_one(self, record: Record) -> Summary: ...


class Lead(Rule):
    name = "lead"
    takes = "conditional"
    reads = ("lead_words",)
    is_main_baseline = True
    in_paper_tables = True

    def __init__(self, task: Task, params: EvaluateParameters) -> None:
        super().__init__(task, params)
        self.words = params.lead_words or typical_words(task)
        self.setting = f"the first {self.words} words"

    def summarize_one(self, record: Record) -> str:
        return _lead(record, self.words)


class AspectLead(Rule):
    name = "lead"
    takes = "aspects"
    is_main_baseline = True
    in_paper_tables = True
    setting = "the first sentences; their count is regressed on the source's length, on training data"

    def __init__(self, task: Task, params: EvaluateParameters) -> None:
        from condsum_lib.data.aspects import CountLine

        super().__init__(task, params)
        self.line = CountLine.fit(task)

    def summarize_one(self, record: Record) -> list[str]:
        return record["sentences"][: self.line.count(record["sentences"])]


class Copy(Rule):
    name = "copy"
    in_paper_tables = True
    predicts_count = False

    def __init__(self, task: Task, params: EvaluateParameters) -> None:
        super().__init__(task, params)
        self.setting = "every sentence is an aspect" if task.kind == "aspects" else "the whole source"

    def summarize_one(self, record: Record) -> Summary:
        return record["sentences"] if "sentences" in record else " ".join(source_text(record).split())


class QuestionMatched(Rule):
    name = "question-matched"
    takes = "conditional"
    reads: ClassVar[tuple[str, ...]] = ("lead_words",)
    needs_conditions = True
    splits_sentences = True
    scorer = staticmethod(tfidf_scores)
    method: ClassVar[str] = "TF-IDF"

    def __init__(self, task: Task, params: EvaluateParameters) -> None:
        super().__init__(task, params)
        self.words = params.lead_words or typical_words(task)
        self.setting = (
            f"the sentences nearest the condition by {self.method}, until they hold {self.words} words"
        )

    def summarize_one(self, record: Record) -> str:
        language = language_of(record)
        documents = [split_sentences(document, language) for document in record["documents"]]
        return " ".join(nearest_extract(documents, record["condition"], self.words, self.scorer, language))


class Semantic(QuestionMatched):
    name = "semantic"
    reads = ("lead_words", "semantic_baseline")
    scorer = staticmethod(semantic_scores)
    method = "a sentence encoder"

    @staticmethod
    def is_wanted(params: EvaluateParameters) -> bool:
        return params.semantic_baseline  # it downloads a model


class Echo(Rule):
    name = "echo"
    takes = "conditional"
    setting = "the condition itself"
    needs_conditions = True

    def summarize_one(self, record: Record) -> str:
        return record["condition"]


class Oracle(Rule):
    name = "oracle"
    takes = "conditional"
    role = "bound"
    in_paper_tables = True
    predicts_count = False
    splits_sentences = True
    setting = "source sentences, chosen greedily to match the references"

    @staticmethod
    def summarize_one(record: Record) -> str:
        from condsum_lib.data.oracle import oracle_rows
        from condsum_lib.evaluation.metrics.rouge import tokenizer_for

        sentences, references = document_sentences(record), record["references"]
        tokenize = tokenizer_for(references, language_of(record)).tokenize
        rows = oracle_rows([*map(tokenize, sentences)], [*map(tokenize, references)])
        return " ".join(sentences[row] for row in rows)


class AspectOracle(Rule):
    name = "oracle"
    takes = "aspects"
    role = "bound"
    in_paper_tables = True
    predicts_count = False
    setting = "the source sentence nearest each reference"

    def summarize_one(self, record: Record) -> list[str]:
        from condsum_lib.evaluation.metrics.rouge import rouge

        def likeness(reference: str, sentence: str) -> float:
            return sum(rouge(sentence, [reference], ("rouge1", "rouge2"), language_of(record)))

        return [max(record["sentences"], key=partial(likeness, text)) for text in record["references"]]


class Human(Rule):
    """The MTFT paper's Human row. The evaluator scores every reference in turn, and this shows the first."""

    name = "human"
    takes = "conditional"
    role = "bound"
    in_paper_tables = True
    setting = "each reference against the others, so against one reference fewer than the systems"

    def summarize_one(self, record: Record) -> str:
        return record["references"][0]


class MatchedLead(System):
    """Lead at another system's length, item by item. Its scores are stored beside that system's."""

    takes = "conditional"
    role = "matched"
    setting = "for each item, as many first words as that system wrote"

    def __init__(self, other: System, summaries: Sequence[Summary]) -> None:
        self.name, self.folder, self.origin = matched_name(other.name), other.folder, other.origin
        self.summaries = summaries

    def summarize(self, records: Sequence[Record]) -> list[Summary]:
        return [
            _lead(record, len(split_words(str(summary), language_of(record))))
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


def has_another_splitter(name: str, aspects: bool, origin: Origin | None) -> bool:
    """Whether stored summaries are those of a rule whose sentences would now be split otherwise."""
    takes = (None, "aspects" if aspects else "conditional")
    splits = any(rule.splits_sentences for rule in RULES if rule.name == name and rule.takes in takes)
    return splits and (origin is None or origin.splitter != SPLITTER)


def matched_name(system: str) -> str:
    return f"lead at the length of {system}"


def _lead(record: Record, words: int) -> str:
    return first_words(source_text(record), words, language_of(record))


def typical_words(task: Task) -> int:
    from condsum_lib.data.aspects import fitting_records

    lengths = [len(split_words(record["references"][0], task.language)) for record in fitting_records(task)]
    return median_high(lengths) if lengths else _DEFAULT_LEAD_WORDS
