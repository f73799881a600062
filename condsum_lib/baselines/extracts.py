"""Baselines that need no training. A score means little until it stands beside theirs.

scikit-learn is imported on use, since reading stored scores imports this file too.
"""

from abc import abstractmethod
from collections.abc import Sequence
from statistics import median_high
from typing import ClassVar

from condsum_lib.config import EvaluateParameters
from condsum_lib.data import Task
from condsum_lib.data.records import Record, Summary, source_text
from condsum_lib.data.retrieval import encoder_is_available, nearest_extract, semantic_scores, tfidf_scores
from condsum_lib.data.sentences import first_words, language_of, split_sentences, split_words
from condsum_lib.models.system import Role, System, cached, shared_folder
from condsum_lib.support.code_hashes import running_library_hashes
from condsum_lib.support.stamp import Stamp

_DEFAULT_LEAD_WORDS = 150


class Rule(System):
    role: Role = "baseline"
    reads: ClassVar[tuple[str, ...]] = ()  # the parameters of notebook 05 that shape it
    needs_conditions: ClassVar[bool] = False

    def __init__(self, task: Task, params: EvaluateParameters) -> None:
        self.folder = shared_folder(params.out_path, self.name)
        code = running_library_hashes([self.code_name()])
        self.stamp = Stamp(kind="scores", parameters=params.model_dump(include=set(self.reads)), library=code)

    @classmethod
    def code_name(cls) -> str:
        return f"{cls.__module__}:{cls.__name__}"

    @staticmethod
    def is_wanted(task: Task, params: EvaluateParameters) -> bool:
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
        return lead(record, self.words)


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
    scorer = staticmethod(semantic_scores)
    method = "a sentence encoder"

    @staticmethod
    def is_wanted(task: Task, params: EvaluateParameters) -> bool:
        asked = params.semantic_baseline
        return encoder_is_available(task.language) if asked is None else asked

    def summarize(self, records: Sequence[Record]) -> list[Summary]:
        """Embedding takes minutes, and every stage of a grid would repeat it."""
        store = self.folder / "decoded" / f"{self.stamp.key}-{self.words}"
        return cached(super().summarize, records, store, self.name, save_every=256)


class Echo(Rule):
    name = "echo"
    takes = "conditional"
    setting = "the condition itself"
    needs_conditions = True

    def summarize_one(self, record: Record) -> str:
        return record["condition"]


def lead(record: Record, words: int) -> str:
    return first_words(source_text(record), words, language_of(record))


def typical_words(task: Task) -> int:
    from condsum_lib.data.aspects import fitting_records

    lengths = [len(split_words(record["references"][0], task.language)) for record in fitting_records(task)]
    return median_high(lengths) if lengths else _DEFAULT_LEAD_WORDS
