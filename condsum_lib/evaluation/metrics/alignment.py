"""Pairing predicted aspect summaries with the references, which come in no particular order."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from condsum_lib.data.readers.summary_files import parts
from condsum_lib.data.records import Record
from condsum_lib.evaluation.metrics.base import Metric, Pairs, mean_rows
from condsum_lib.evaluation.metrics.rouge import rouge

_VARIANTS = ("rouge1", "rouge2", "rougeL")


def align(predictions: Sequence[str], references: Sequence[str], language: str = "") -> Pairs:
    """The one-to-one (prediction, reference) pairs with the highest total ROUGE-1 + ROUGE-2 + ROUGE-L.

    An aspect left over is paired with "".

    >>> align(["tap reset"], ["open settings", "tap reset phone"])
    [('', 'open settings'), ('tap reset', 'tap reset phone')]
    """
    # Sorted, so that the order given cannot break a tie.
    predictions, references = sorted(parts(predictions)), sorted(parts(references))
    size = max(len(predictions), len(references))
    similarity = np.zeros((size, size))
    for row, reference in enumerate(references):
        for column, prediction in enumerate(predictions):
            similarity[row, column] = sum(rouge(prediction, [reference], _VARIANTS, language))
    predictions, references = [*predictions, *[""] * size], [*references, *[""] * size]
    rows, columns = linear_sum_assignment(similarity, maximize=True)
    return [(predictions[column], references[row]) for row, column in zip(rows, columns, strict=True)]


def align_in_order(predictions: Sequence[str], references: Sequence[str], language: str = "") -> Pairs:
    """As `align`, in the order of the references. Predictions that are left over come last."""
    order = [*references, ""]
    return sorted(align(predictions, references, language), key=lambda pair: order.index(pair[1]))


class AspectCountError(Metric):
    """The MODABS paper's #AbsAspDiff. It is a count of aspects, not a percentage."""

    name, label = "abs_aspect_diff", "#AbsAspDiff"
    digits = 2
    lower_is_better = True
    for_summaries = False

    def aspect_rows(self, aligned: Sequence[Pairs], records: Sequence[Record]) -> np.ndarray:
        return mean_rows([sum("" in pair for pair in pairs) for pairs in aligned])

    def signature(self, aspects: bool = True, language: str = "") -> str:
        return "|predicted - reference aspects|; blanks are not aspects; mean over items"
