"""ROUGE: rouge-score's variants, through its exact port to Rust, and the MTFT paper's ROUGE-L."""

import re
from collections.abc import Sequence
from functools import cache

from rouge_score_rs import RougeScorer
from rouge_score_rs.tokenizers import DefaultTokenizer, Tokenizer, UnicodeTokenizer

from condsum_lib.data.languages import language_of
from condsum_lib.data.records import Record
from condsum_lib.data.sentences import SPLITTER, split_sentences
from condsum_lib.evaluation.metrics.base import ReferenceMetric
from condsum_lib.evaluation.metrics.spacing import SPACING, spaced_alike

_LATIN_LETTER = re.compile(r"[A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ]")
_COCO_BETA = 1.2
_STEMS, _UNICODE_WORDS = DefaultTokenizer(use_stemmer=True), UnicodeTokenizer()


def in_another_script(texts: Sequence[str]) -> bool:
    """Whether most letters are not Latin. rouge-score would drop them, and score such text zero.

    >>> in_another_script(["Une idée: β-blockers"]), in_another_script(["Новые меры ВОЗ (WHO)"])
    (False, True)
    """
    text = "".join(texts)
    return not text.isascii() and 2 * len(_LATIN_LETTER.findall(text)) < sum(map(str.isalpha, text))


def tokenizer_for(references: Sequence[str], language: str = "en") -> Tokenizer:
    """The prediction has no say in the tokenizer, so every system gets the same one."""
    return _UNICODE_WORDS if language != "en" or in_another_script(references) else _STEMS


@cache
def _scorer(variants: tuple[str, ...], tokenizer: Tokenizer) -> RougeScorer:
    return RougeScorer(variants, tokenizer=tokenizer)


def rouge(
    prediction: str, references: Sequence[str], variants: tuple[str, ...], language: str = "en"
) -> list[float]:
    """F of each variant, against the reference that suits it best. English is stemmed.

    >>> rouge("the cats sat", ["the cat sat down", "a dog"], ("rouge1", "rouge2"))
    [0.8571428571428571, 0.8]
    """
    scores = _scorer(variants, tokenizer_for(references, language)).score_multi(references, prediction)
    return [scores[variant].fmeasure for variant in variants]


class Rouge(ReferenceMetric):
    def __init__(self, variant: str) -> None:
        self.name, self.label = f"rouge{variant}", f"ROUGE-{variant}"

    def score(self, prediction: str, references: list[str], record: Record) -> float:
        return rouge(prediction, references, (self.name,), language_of(record))[0]

    def definition(self) -> str:
        return f"rouge-score {self.name} F1"

    def language_clauses(self, language: str) -> list[str]:
        if language == "en":
            return ["Porter stems (non-Latin references: Unicode words)"]
        return [f"language {language}", "Unicode words, no stemming"]


class RougeLsum(Rouge):
    """Summary-level ROUGE-L. A text's lines are its sentences; a text on one line is split first."""

    def __init__(self) -> None:
        super().__init__("Lsum")

    def score(self, prediction: str, references: list[str], record: Record) -> float:
        prediction, *references = (_in_lines(text, language_of(record)) for text in (prediction, *references))
        return super().score(prediction, references, record)

    def definition(self) -> str:
        return f"{super().definition()}; sentences are lines, or split from one line by {SPLITTER}"


def _in_lines(text: str, language: str) -> str:
    return text if "\n" in text.strip() else "\n".join(split_sentences(text, language))


class _Spaces(Tokenizer):
    def tokenize(self, text: str) -> list[str]:
        return text.split()


_COCO_SCORER = RougeScorer(["rougeL"], tokenizer=_Spaces())


def coco_rouge_l(prediction: str, references: Sequence[str]) -> float:
    """ROUGE-L as in nlg-eval: case kept, β = 1.2, precision and recall each from its best reference.

    >>> coco_rouge_l("a b c d", ["a b", "a b c d e f g h"])
    1.0
    """
    scores = [_COCO_SCORER.score(reference, prediction)["rougeL"] for reference in references]
    precision, recall = max(score.precision for score in scores), max(score.recall for score in scores)
    if not precision:
        return 0.0
    return (1 + _COCO_BETA**2) * precision * recall / (recall + _COCO_BETA**2 * precision)


class CocoRougeL(ReferenceMetric):
    name, label = "coco_rougeL", "COCO ROUGE-L"
    pooling = "best precision and best recall over references; mean over items"

    def score(self, prediction: str, references: list[str], record: Record) -> float:
        return coco_rouge_l(*spaced_alike(prediction, references, language_of(record)))

    def definition(self) -> str:
        return f"nlg-eval ROUGE-L, F with beta 1.2; split on spaces, case kept, no stemming; {SPACING}"
