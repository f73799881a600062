"""Corpus BLEU as in nlg-eval. sacrebleu counts the n-grams; pooling them here lets items be resampled."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from sacrebleu import BLEU

from condsum_lib.data.languages import language_of
from condsum_lib.data.records import Record
from condsum_lib.evaluation.metrics.base import ReferenceMetric
from condsum_lib.evaluation.metrics.spacing import SPACING, spaced_alike

_COUNTER = BLEU(tokenize="none", smooth_method="none", effective_order=True)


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
