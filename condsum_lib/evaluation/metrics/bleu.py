"""Corpus BLEU as in nlg-eval, and METEOR. Pooling their counts here lets items be resampled."""

import shutil
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any

import numpy as np
from sacrebleu import BLEU

from condsum_lib.data.records import Record
from condsum_lib.data.sentences import language_of
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.metrics.base import ReferenceMetric
from condsum_lib.evaluation.metrics.rouge import SPACING, spaced_alike

_COUNTER = BLEU(tokenize="none", smooth_method="none", effective_order=True)

# The METEOR jar's parameters for English.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_MATCH_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])  # exact, stem, synonym, paraphrase

# Where its 23 counts stand. Each pair is (prediction, reference).
_WORDS, _FUNCTION_WORDS, _MATCHED = slice(0, 2), slice(2, 4), slice(21, 23)
_MATCHES, _CHUNKS = slice(4, 20), 20


class Bleu(ReferenceMetric):
    for_aspects = False
    pooling = "clipped by all references, closest length; pooled over the corpus"

    def __init__(self, order: int) -> None:
        self.order, self.name, self.label = order, f"bleu{order}", f"BLEU-{order}"

    def definition(self) -> str:
        return f"nlg-eval {self.label}; whitespace tokens, case kept, no stemming, no smoothing; {SPACING}"

    def rows(self, predictions: Sequence[str], records: Sequence[Record]) -> np.ndarray:
        references = tuple(tuple(record["references"]) for record in records)
        languages = tuple(map(language_of, records))
        return np.array(_counts(tuple(predictions), references, languages), dtype=float)

    def pool(self, totals: np.ndarray) -> np.ndarray:
        """The tiny constants are nlg-eval's."""
        length, reference_length = totals[..., 0], totals[..., 1]
        precisions = (totals[..., 2:6] + 1e-15) / (totals[..., 6:10] + 1e-9)
        brevity = np.exp(np.minimum(0, 1 - reference_length / np.maximum(length, 1e-9)))
        return 100 * brevity * precisions[..., : self.order].prod(axis=-1) ** (1 / self.order)


@lru_cache(maxsize=1)  # the four orders ask for the same counts in turn
def _counts(
    predictions: tuple[str, ...], references: tuple[tuple[str, ...], ...], languages: tuple[str, ...]
) -> list[list[int]]:
    """Per item: the prediction's length, the closest reference's, then matches and n-grams for n = 1 to 4."""
    scores = (
        _COUNTER.sentence_score(*texts) for texts in map(spaced_alike, predictions, references, languages)
    )
    return [[score.sys_len, score.ref_len, *score.counts, *score.totals] for score in scores]


class Meteor(ReferenceMetric):
    """METEOR 1.5. Its authors' jar aligns the words."""

    name, label = "meteor", "METEOR"
    for_aspects = False
    pooling = "best reference; pooled over the corpus"

    def prepare(self) -> None:
        require_meteor()

    def definition(self) -> str:
        return "METEOR 1.5, English, normalized; exact, stem, synonym and paraphrase matches"

    def rows(self, predictions: Sequence[str], records: Sequence[Record]) -> np.ndarray:
        return np.array(list(map(_meteor_counts, predictions, [record["references"] for record in records])))

    def pool(self, totals: np.ndarray) -> np.ndarray:
        function_words = totals[..., _FUNCTION_WORDS]
        lengths = _DELTA * (totals[..., _WORDS] - function_words) + (1 - _DELTA) * function_words
        # [stage, content or function, side]
        matches = totals[..., _MATCHES].reshape(*totals.shape[:-1], 4, 2, 2)
        weighted = np.einsum("...skt,s,k->...t", matches, _MATCH_WEIGHTS, [_DELTA, 1 - _DELTA])
        with np.errstate(invalid="ignore"):  # no match at all
            precision, recall = np.moveaxis(weighted / lengths, -1, 0)
            f_mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
            fragmentation = totals[..., _CHUNKS] / totals[..., _MATCHED].mean(axis=-1)
        return 100 * np.nan_to_num(f_mean * (1 - _GAMMA * fragmentation**_BETA))


def require_meteor() -> None:
    if not find_spec("pycocoevalcap"):
        raise CondsumError("meteor needs the METEOR 1.5 jar. Install it: pip install pycocoevalcap==1.2")
    if not shutil.which("java"):
        raise CondsumError(
            "meteor needs Java. Install it (apt install default-jre-headless, or conda install openjdk)."
        )


@cache
def _jar() -> Any:
    from pycocoevalcap.meteor.meteor import Meteor as Jar

    return Jar()


def _meteor_counts(prediction: str, references: Sequence[str]) -> np.ndarray:
    """The jar's counts against the best reference."""

    def one_field(text: str) -> str:  # the protocol is lines of fields between `|||`
        return " ".join(text.replace("|||", " ").split())

    try:
        reply = _jar()._stat(one_field(prediction), [one_field(reference) for reference in references])
    except BrokenPipeError:
        reply = ""
    if not reply:
        _jar.cache_clear()
        raise CondsumError("The METEOR jar stopped. Check that `java -version` runs and that 2 GB are free.")
    counts = np.array(reply.split(), dtype=float)
    if counts[_CHUNKS] == 1 and (counts[_MATCHED] == counts[_WORDS]).all():
        counts[_CHUNKS] = 0  # a complete match in one piece is not fragmented
    return counts
