"""The three word-vector metrics of Sharma et al. (2017), as nlg-eval computes them."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from condsum_lib.data.languages import language_of, split_words
from condsum_lib.data.records import Record
from condsum_lib.data.sentences import SPLITTER, split_sentences
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.metrics.base import ReferenceMetric


class _VectorMetric(ReferenceMetric):
    lowest = -1.0

    def __init__(self, vectors: Path | None) -> None:
        self.vectors = vectors

    def similarity(self, first: np.ndarray, second: np.ndarray) -> float:
        """Compare two texts, each a [token, dimension] array."""
        raise NotImplementedError

    def score(self, prediction: str, references: list[str], record: Record) -> float:
        vectors, language = load_vectors(self.vectors), language_of(record)
        embedded = vectors.embed(prediction, language)
        return max(self.similarity(embedded, vectors.embed(reference, language)) for reference in references)

    def prepare(self) -> None:
        load_vectors(self.vectors)

    def files(self) -> list[Path]:
        return [self.vectors] if self.vectors else []

    def definition(self) -> str:
        vectors = "no vector file"
        if self.vectors:
            words, width = load_vectors(self.vectors).table[:-1].shape
            vectors = f"{self.vectors.name} ({words} x {width})"
        return f"nlg-eval {self.label}; {vectors}; {SPLITTER}, NLTK tokens, case kept, no stemming"


class EmbeddingAverage(_VectorMetric):
    """The cosine of the summed vectors."""

    name, label = "eacs", "EACS"

    def similarity(self, first: np.ndarray, second: np.ndarray) -> float:
        return float(_unit(first.sum(axis=0)) @ _unit(second.sum(axis=0)))


class VectorExtrema(_VectorMetric):
    """The cosine after keeping, in each dimension, the value furthest from zero."""

    name, label = "vecs", "VECS"

    def similarity(self, first: np.ndarray, second: np.ndarray) -> float:
        return float(_unit(_extrema(first)) @ _unit(_extrema(second)))


class GreedyMatching(_VectorMetric):
    """Each token's best cosine in the other text, averaged, in both directions."""

    name, label = "gms", "GMS"

    def similarity(self, first: np.ndarray, second: np.ndarray) -> float:
        cosines = _unit(first) @ _unit(second).T
        return float(cosines.max(axis=0).mean() + cosines.max(axis=1).mean()) / 2


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _extrema(vectors: np.ndarray) -> np.ndarray:
    high, low = vectors.max(axis=0), vectors.min(axis=0)
    return np.where(high > np.abs(low), high, low)


@dataclass(frozen=True)
class WordVectors:
    rows: dict[str, int]
    table: np.ndarray  # its last row, the mean of the others, stands for unknown words

    def embed(self, text: str, language: str) -> np.ndarray:
        from nltk import word_tokenize  # slow to import

        sentences = split_sentences(" ".join(split_words(text, language)), language)
        words = [word for part in sentences for word in word_tokenize(part, preserve_line=True)]
        return self.table[[self.rows.get(word, -1) for word in words or [text]]]


def load_vectors(path: Path | None) -> WordVectors:
    """A text file with a word and its numbers on each line: GloVe's, word2vec's or fastText's."""
    if path is None or not path.is_file():
        detail = f", and {path} is not a file" if path else ""
        raise CondsumError(
            f"eacs, vecs and gms need word vectors{detail}. Set "
            "`vectors` to a text file of them. The MTFT paper's is glove.6B.300d.txt, from "
            "https://nlp.stanford.edu/data/glove.6B.zip."
        )
    try:
        return _read_vectors(path, path.stat().st_mtime_ns)
    except ValueError as error:
        raise CondsumError(
            f"{path} is not a vector file in UTF-8 text: each line needs a word, then equally many numbers."
        ) from error


@lru_cache(maxsize=1)
def _read_vectors(path: Path, _modified: int) -> WordVectors:
    rows: dict[str, int] = {}
    vectors: list[np.ndarray] = []
    with path.open(encoding="utf-8-sig", newline="\n") as lines:
        for line in filter(None, map(str.rstrip, lines)):
            # Once the width is known, split from the right: some of GloVe's words hold spaces.
            word, *numbers = line.rsplit(" ", len(vectors[0]) if vectors else -1)
            if not vectors and word.isdigit() and len(numbers) == 1:
                continue  # word2vec's header
            rows[word] = len(vectors)
            vectors.append(np.array(numbers, dtype=np.float32))
    table = np.stack(vectors)
    if not table.size or not np.isfinite(table).all():
        raise ValueError("no usable numbers")
    return WordVectors(rows, np.vstack([table, table.mean(axis=0)]))
