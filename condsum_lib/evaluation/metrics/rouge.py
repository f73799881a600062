"""ROUGE: rouge-score's variants, through its exact port to Rust, and the MTFT paper's own.

Also how texts are spaced before they are scored, and remarks on those that the metrics would misread.
"""

import re
from collections.abc import Sequence
from functools import cache
from unicodedata import normalize

from rouge_score_rs import RougeScorer
from rouge_score_rs.tokenizers import DefaultTokenizer, Tokenizer, UnicodeTokenizer

from condsum_lib.data.readers.summary_files import parts
from condsum_lib.data.records import Record, Summary
from condsum_lib.data.sentences import SPLITTER, language_of, split_sentences, split_words
from condsum_lib.evaluation.metrics.base import ReferenceMetric

SPACING = "any white space is one space; punctuation spaced like the references'"  # for signatures

_MARK = r"(?:[.,!?]+|n't|'(?:s|m|d|re|ve|ll))(?!\w)"  # what a word tokenizer sets apart
_APART = re.compile(rf" (?={_MARK})")
_JOINED = re.compile(rf"(?<=[^\s.,!?])(?={_MARK})")
_ENDS_A_WORD = re.compile(rf"\w\w{_MARK}")  # tokenized text still has "u.s."

_LATIN_LETTER = re.compile(r"[A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ]")
_COCO_BETA = 1.2
_STEMS, _UNICODE_WORDS = DefaultTokenizer(use_stemmer=True), UnicodeTokenizer()

_MANY_LETTERS = 0.01  # German has twice this share outside a-z, and English less than a tenth of it
_MARKER = re.compile(
    r"</?(?:n|q|t|s|br|pad|unk|bos|eos|sep|extra_id_\d+) ?/?>|<\|\w+\|>|\[(?:CLS|SEP|PAD|UNK)\]|\\n"
)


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


def spaced_alike(prediction: str, references: Sequence[str], language: str = "en") -> tuple[str, list[str]]:
    """The texts with one space between words. Where only one side is tokenized, the references' way holds.

    >>> spaced_alike("It's wet.\\nStay in.", ["it 's  wet ."])
    ("It 's wet . Stay in .", ["it 's wet ."])
    >>> spaced_alike("it rains .", ["It rains."])
    ('it rains.', ['It rains.'])
    """
    texts = [" ".join(split_words(text, language)) for text in (prediction, *references)]
    match _is_tokenized(texts[0]), _is_tokenized("\n".join(texts[1:])):
        case False, True:
            texts = [_JOINED.sub(" ", text) for text in texts]
        case True, False:
            texts = [_APART.sub("", text) for text in texts]
    return texts[0], texts[1:]


def _is_tokenized(text: str) -> bool | None:
    """Whether most of its marks stand apart from their words, or None if that cannot be told."""
    apart, joined = len(_APART.findall(text)), len(_ENDS_A_WORD.findall(text))
    return None if apart == joined else apart > joined


def language_remark(references: Sequence[Sequence[str]], language: str) -> str:
    """A warning if references that are scored as English seem not to be English, else ""."""
    if language != "en":
        return ""
    advice = "If the text is not English, set its `language`."
    if count := sum(map(in_another_script, references)):
        return (
            f"{count} of {len(references)} items are not in Latin script. ROUGE-1, -2, -L and -Lsum use "
            f"their Unicode words, but BLEU, coco_rougeL and lead need spaces between words. {advice}"
        )
    text = normalize("NFC", "".join(text for texts in references for text in texts))
    letters = list(filter(str.isalpha, text))
    dropped = [letter for letter in letters if not letter.isascii()]
    if len(dropped) > _MANY_LETTERS * len(letters):
        share = len(dropped) / len(letters)
        return f"English ROUGE drops {share:.0%} of the references' letters. {advice}"
    return ""


def marker_remark(predictions: Sequence[Summary], references: Sequence[Sequence[str]]) -> str:
    """A hint if predictions hold a model's markers, such as Pegasus's <n>, that no reference has, else ""."""
    expected = set().union(*map(_markers, references))
    found = [markers for summary in predictions if (markers := _markers(parts(summary)) - expected)]
    if not found:
        return ""
    names = ", ".join(sorted(set().union(*found))[:5])
    return (
        f"{len(found)} of {len(predictions)} predictions hold markers ({names}), which are scored as text. "
        "If they are not part of the summaries, replace them with spaces."
    )


def _markers(texts: Sequence[str]) -> set[str]:
    return set(_MARKER.findall(" ".join(texts)))
