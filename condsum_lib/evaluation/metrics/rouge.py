"""ROUGE: rouge-score's variants, through its exact port to Rust, and the MTFT paper's own.

Also how texts are spaced before they are scored, and a remark on markers that a model left in them.
"""

import re
from collections.abc import Sequence
from functools import cache
from itertools import groupby

import regex
from rouge_score_rs import RougeScorer
from rouge_score_rs.tokenizers import DefaultTokenizer, Tokenizer, UnicodeTokenizer

from condsum_lib.data.readers.summary_files import parts
from condsum_lib.data.records import Record, Summary
from condsum_lib.data.sentences import SPLITTER, language_of, split_words, whole_sentences
from condsum_lib.evaluation.metrics.base import ReferenceMetric

SPACING = "any white space is one space; punctuation spaced like the references'"  # for signatures

_MARK = r"(?:[.,!?]+|n't|'(?:s|m|d|re|ve|ll))(?!\w)"  # what a word tokenizer sets apart
_APART = re.compile(rf" (?={_MARK})")
_JOINED = re.compile(rf"(?<=[^\s.,!?])(?={_MARK})")
_ENDS_A_WORD = re.compile(rf"\w\w{_MARK}")  # tokenized text still has "u.s."

_BETWEEN_WORDS = regex.compile(r"[^\p{Letter}\p{Mark}\p{Number}⁺⁻ ]+")
_POWER_OR_FRACTION = regex.compile(r"([\p{Other_Number}⁺⁻]+)")
_COCO_BETA = 1.2
_STEMS = DefaultTokenizer(use_stemmer=True)

_MARKER = re.compile(
    r"</?(?:n|q|t|s|br|pad|unk|bos|eos|sep|extra_id_\d+) ?/?>|<\|\w+\|>|\[(?:CLS|SEP|PAD|UNK)\]|\\n"
)


class _UnicodeWords(Tokenizer):
    """Unicode's words. A power or a fraction is one too, where the library would read 10⁶ as 106.

    >>> _UnicodeWords().tokenize("10⁶ Zellen pro m²")
    ['10', '⁶', 'zellen', 'pro', 'm', '²']
    """

    words = UnicodeTokenizer()

    def tokenize(self, text: str) -> list[str]:
        pieces = enumerate(_POWER_OR_FRACTION.split(text))
        return [token for n, piece in pieces for token in ([piece] if n % 2 else self.words.tokenize(piece))]


_UNICODE_WORDS = _UnicodeWords()


class _AnyScript(Tokenizer):
    """rouge-score's tokens, except that a letter outside a-z is part of its word instead of a gap.

    >>> _AnyScript().tokenize("Wałęsa’s ﬁndings, in WHO报告")
    ['wałęsa', 's', 'find', 'in', 'who', '报', '告']
    """

    def tokenize(self, text: str) -> list[str]:
        if text.isascii():
            return _STEMS.tokenize(text)
        words = _UNICODE_WORDS.tokenize(_BETWEEN_WORDS.sub(" ", text))
        return [
            token
            for is_ascii, run in groupby(words, str.isascii)
            for token in (_STEMS.tokenize(" ".join(run)) if is_ascii else run)
        ]


_TOKENIZERS = {"": _AnyScript(), "en": _STEMS}


def tokenizer_for(language: str) -> Tokenizer:
    """The language is "" unless it was stated. English is rouge-score's, so that published scores compare."""
    return _TOKENIZERS.get(language, _UNICODE_WORDS)


@cache
def _scorer(variants: tuple[str, ...], tokenizer: Tokenizer) -> RougeScorer:
    return RougeScorer(variants, tokenizer=tokenizer)


def rouge(
    prediction: str, references: Sequence[str], variants: tuple[str, ...], language: str = ""
) -> list[float]:
    """F of each variant, against the reference that suits it best. English is stemmed.

    >>> rouge("the cats sat", ["the cat sat down", "a dog"], ("rouge1", "rouge2"))
    [0.8571428571428571, 0.8]
    """
    if not language and all(map(str.isascii, (prediction, *references))):
        language = "en"  # the same tokens, without leaving Rust
    scores = _scorer(variants, tokenizer_for(language)).score_multi(references, prediction)
    return [scores[variant].fmeasure for variant in variants]


class Rouge(ReferenceMetric):
    def __init__(self, variant: str) -> None:
        self.name, self.label = f"rouge{variant}", f"ROUGE-{variant}"

    def score(self, prediction: str, references: list[str], record: Record) -> float:
        return rouge(prediction, references, (self.name,), record.get("language", ""))[0]

    def definition(self) -> str:
        return f"rouge-score {self.name} F1"

    def language_clauses(self, language: str) -> list[str]:
        if language in _TOKENIZERS:
            return ["a-z and 0-9" if language else "letters of every script", "Porter stems"]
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
    return text if "\n" in text.strip() else "\n".join(whole_sentences(text, language))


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
