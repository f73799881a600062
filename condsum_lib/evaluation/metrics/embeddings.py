"""Metrics that compare meanings: BERTScore, and the three word-vector metrics of Sharma et al. (2017)."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from condsum_lib.data.records import Record, one_line
from condsum_lib.data.sentences import SPLITTER, language_of, split_words, whole_sentences
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.metrics.base import ReferenceMetric
from condsum_lib.support.files import resolve
from condsum_lib.support.pretrained import load_pretrained

_PAIRS_AT_ONCE = 256  # bert-score keeps every embedding of a call in memory


class BertScore(ReferenceMetric):
    name, label = "bertscore", "BERTScore"
    lowest = -math.inf  # rescaling puts unrelated texts near zero, on either side
    length_limit = "texts cut at 512 tokens"

    def __init__(self, model: str) -> None:
        self.model = model

    def prepare(self) -> None:
        load_bertscorer(self.model)

    def files(self) -> list[Path]:
        return [resolve(self.model)]

    def definition(self) -> str:
        layer, _ = layer_and_baseline(self.model)
        return f"bert-score F1; {self.model} layer {layer}; no idf; rescaled with the baseline; single spaces"

    def score_batch(self, predictions: Sequence[str], records: Sequence[Record]) -> list[float]:
        # RoBERTa has tokens for line breaks and for extra spaces.
        candidates = [one_line(prediction) for prediction in predictions]
        references = [[one_line(text) for text in record["references"]] for record in records]
        scores: list[float] = []
        for start in range(0, len(predictions), _PAIRS_AT_ONCE):
            batch = slice(start, start + _PAIRS_AT_ONCE)
            _, _, f1 = load_bertscorer(self.model).score(candidates[batch], references[batch])
            scores += f1.tolist()
        return scores


def layer_and_baseline(model: str) -> tuple[int, str]:
    """bert-score knows `roberta-large`, but not as `FacebookAI/roberta-large` or as a folder."""
    from bert_score.utils import model2layers

    for name in (model, Path(model).name):
        baseline = files("bert_score") / f"rescale_baseline/en/{name}.tsv"
        if name in model2layers and baseline.is_file():
            return model2layers[name], str(baseline)
    raise CondsumError(
        f"bert-score has no rescaling baseline for {model!r}. Set `bertscore_model` to one that it has, "
        "such as FacebookAI/roberta-large, FacebookAI/roberta-base or distilbert/distilbert-base-uncased."
    )


@lru_cache(maxsize=1)
def load_bertscorer(model: str) -> Any:
    from bert_score import BERTScorer
    from transformers import AutoTokenizer
    from transformers.utils import logging

    layer, baseline = layer_and_baseline(model)
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # it would list the checkpoint's heads, which BERTScore does not use
    options = {"num_layers": layer, "lang": "en", "rescale_with_baseline": True, "baseline_path": baseline}
    try:
        scorer = load_pretrained(lambda name: BERTScorer(str(name), **options), model)
    except CondsumError as error:
        raise CondsumError(
            f"bertscore could not load {model!r}. Download it where the Hub can be reached (hf download "
            f"{model}) and set `bertscore_model` to a folder of the same name, or choose another model."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
    with warnings.catch_warnings():
        # torch objects to pandas 3's read-only arrays, but nothing writes to this one.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        _ = scorer.baseline_vals
    # Under transformers 5, bert-score's own request for a leading space is ignored, which shifts every
    # RoBERTa score, and a tokenizer that declares no maximum length overflows.
    scorer._tokenizer = load_pretrained(
        AutoTokenizer.from_pretrained, model, add_prefix_space=True, model_max_length=512
    )
    return scorer


class _VectorMetric(ReferenceMetric):
    """A word-vector metric, as nlg-eval computes it."""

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

        sentences = whole_sentences(" ".join(split_words(text, language)), language)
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
