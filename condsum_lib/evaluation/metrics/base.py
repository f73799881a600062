"""The interface of a metric.

A metric gives each item a row of counts, and pools the sum of any set of rows into a score. For most the
row is (score, 1) and pooling divides; BLEU and METEOR pool n-gram counts. Intervals and paired tests
resample those rows, so they work alike for all.
"""

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from condsum_lib.data.records import Record
from condsum_lib.errors import CondsumError
from condsum_lib.support.files import digest
from condsum_lib.support.plugins import is_built_in
from condsum_lib.support.stamp import content_hash

Pairs = list[tuple[str, str]]  # an item's aligned (prediction, reference) aspects; "" stands for none

_ROUNDING = 1e-4  # in float32, a cosine can come out just above 1


class Metric:
    """A score for a prediction. Subclass it and define `score`; the column is named after the class.

    >>> class Short(Metric):
    ...     def score(self, prediction, references, record):
    ...         return len(prediction.split()) <= 2
    >>> Short().rows(["Yes.", "It does not rain."], [{"references": ["No."]}] * 2).tolist()
    [[100.0, 1.0], [0.0, 1.0]]
    """

    name = "Metric"  # in `scores.csv`
    label = "Metric"  # in tables and figures
    digits = 1  # the decimals that a table shows
    lower_is_better = False
    lowest = 0.0  # the least that `score` may return
    for_summaries = True  # whether it applies to datasets with one summary per item
    for_aspects = True  # and to those with a list of aspect summaries
    needs_references = True  # if not, aspects are not aligned: it sees them all, a paragraph each
    needs_source = False
    sample_size: int | None = None  # a slow metric may score only this many items
    sample_seed = 0
    pooling = "mean over items"  # in words, for the signature
    source_hash = ""  # of a user's class, once it is loaded: of its code and of the values that it reads

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)
        cls.label = vars(cls).get("label", cls.name)

    def score(self, prediction: str, references: list[str], record: Record) -> float:
        """From 0 to 1. On aspect data it is called for each aligned pair, with that pair's one reference."""
        raise NotImplementedError("a metric defines score(self, prediction, references, record)")

    def score_batch(self, predictions: Sequence[str], records: Sequence[Record]) -> Sequence[float]:
        """Override this instead of `score` if a model should see many items at once."""
        return [
            self.score(prediction, record["references"], record)
            for prediction, record in zip(predictions, records, strict=True)
        ]

    def prepare(self) -> None:
        """Load what the metric needs. It is called before any decoding, so that a failure costs nothing."""

    def files(self) -> list[Path]:
        """The files or model folders that the metric reads. Its scores go out of date with their content."""
        return []

    def definition(self) -> str:
        """The start of the signature: which variant this is."""
        return self.name

    def language_clauses(self, language: str) -> list[str]:
        """What the signature says of the language that the texts were read in."""
        return [] if language in ("", "en") else [f"language {language}"]

    def applies_to(self, aspects: bool) -> bool:
        return self.for_aspects if aspects else self.for_summaries

    def refusal(self, language: str, dataset: str = "") -> str:
        """Why it gives no score in this language or on this dataset of the catalog, if it gives none."""
        return ""

    def sampled_rows(self, records: Sequence[Record]) -> list[int]:
        """Which records it scores. Their ids decide, so every system is scored on the same ones."""
        ids = sorted({record["id"] for record in records}, key=lambda key: digest([self.sample_seed, key]))
        drawn = set(ids[: self.sample_size])
        return [row for row, record in enumerate(records) if record["id"] in drawn]

    def rows(self, predictions: Sequence[str], records: Sequence[Record]) -> np.ndarray:
        """An [item, count] array."""
        return mean_rows(self._percentages(predictions, records))

    def aspect_rows(self, aligned: Sequence[Pairs], records: Sequence[Record]) -> np.ndarray:
        """The mean over each item's pairs. An aspect that has no partner gets the worst score."""
        pairs = [(pair, record) for item, record in zip(aligned, records, strict=True) for pair in item]
        matched = [(pair, record) for pair, record in pairs if all(pair)]
        scores = np.full(len(pairs), float(self._worst))
        scores[[all(pair) for pair, _ in pairs]] = self._percentages(
            [prediction for (prediction, _), _ in matched],
            [record | {"references": [reference]} for (_, reference), record in matched],
        )
        ends = np.cumsum([len(item) for item in aligned])[:-1]
        return mean_rows([of_item.mean() for of_item in np.split(scores, ends)])

    def pool(self, totals: np.ndarray) -> np.ndarray:
        """The score of summed rows, which lie along the last axis."""
        return totals[..., 0] / totals[..., 1]

    def signature(self, aspects: bool = False, language: str = "") -> str:
        """All that is needed to compute the same number. Stored scores are reused while it stays the same."""
        clauses = [self.definition(), *self.language_clauses(language), "typography ignored"]
        if self.source_hash:
            clauses.append(f"source hash {self.source_hash}")
        clauses += [f"content hash {found}" for found in map(content_hash, self.files()) if found]
        if self.sample_size:
            clauses.append(f"a sample of at most {self.sample_size} items, seed {self.sample_seed}")
        if aspects and self.needs_references:
            unmatched = f"unmatched aspects score {self._worst}"
            clauses += ["aligned one-to-one on ROUGE-1+2+L", unmatched, "mean over pairs, then items"]
        else:
            clauses.append(self.pooling)
        return "; ".join(clauses)

    def resources(self) -> list[Path]:
        """The files that it reads, and the one that defines a user's class."""
        module = type(self).__module__
        file = getattr(sys.modules.get(module), "__file__", None)
        is_users_file = file and module != "__main__" and not is_built_in(type(self))
        return [*self.files(), *([Path(str(file))] if is_users_file else [])]

    @property
    def display(self) -> dict[str, Any]:
        """What results store of a user's metric, so that tables need not run its code."""
        return {"label": self.label, "digits": self.digits, "lower_is_better": self.lower_is_better}

    @property
    def _worst(self) -> int:
        return 100 if self.lower_is_better else 0

    def _percentages(self, predictions: Sequence[str], records: Sequence[Record]) -> np.ndarray:
        values = self.score_batch(predictions, records)
        checked = [self._checked(value, record) for value, record in zip(values, records, strict=True)]
        return 100 * np.array(checked)

    def _checked(self, value: Any, record: Record) -> float:
        try:
            number = math.nan if isinstance(value, str | bytes) else float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not (math.isfinite(number) and self.lowest - _ROUNDING <= number <= 1 + _ROUNDING):
            raise CondsumError(
                f"{self.name} gave {value!r:.60} for item {record.get('id')}. It must return a "
                f"number from {self.lowest:g} to 1, which tables multiply by 100."
            )
        return number


class ReferenceMetric(Metric):
    """A metric that measures likeness to the references. An empty text scores zero, after any rescaling."""

    pooling = "best reference; mean over items"
    length_limit = "no length limit"

    def rows(self, predictions: Sequence[str], records: Sequence[Record]) -> np.ndarray:
        filled = [row for row, text in enumerate(predictions) if text.strip() and records[row]["references"]]
        rows = mean_rows(np.zeros(len(predictions)))
        rows[filled] = super().rows([predictions[row] for row in filled], [records[row] for row in filled])
        return rows

    def signature(self, aspects: bool = False, language: str = "") -> str:
        return f"{super().signature(aspects, language)}; {self.length_limit}"


def mean_rows(values: Sequence[float] | np.ndarray) -> np.ndarray:
    """The rows of a score that is a mean over items."""
    return np.column_stack([values, np.ones(len(values))])
