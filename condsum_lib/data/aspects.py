"""What wording alone tells of a text's aspects: their sentences, their keywords and their likely number."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import regex
from pydantic import BaseModel
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer
from sklearn.linear_model import LinearRegression

from condsum_lib.data.records import Record
from condsum_lib.data.sentences import split_words
from condsum_lib.data.tasks import Task

_WEAKEST = 0.5  # of the similarity of a summary's best sentence
_KEYWORDS = 3
_STEM_LETTERS = 4  # words that start alike are taken for forms of one word
_WORD = regex.compile(r"\p{L}\w+|\p{Lo}")  # not a number, nor the letter after an apostrophe
_MOST_RECORDS = 5000


def sentence_aspects(record: Mapping[str, Any]) -> list[int]:
    """Each sentence's reference, or -1, as the dataset gives it. If it gives none, the nearest one.

    >>> sentence_aspects({"sentences": ["Pour it.", "Boil water."], "references": ["boiling", "pouring"]})
    [1, 0]
    """
    given = record.get("sentence_aspects") or []
    if any(aspect >= 0 for aspect in given):
        return given
    return _similarities(record["sentences"], record["references"]).argmax(axis=0).tolist()


def supporting_sentences(sentences: Sequence[str], summaries: Sequence[str]) -> list[list[int]]:
    """For each summary, its nearest sentence, and others nearly as near that are no nearer another summary.

    >>> supporting_sentences(["Boil water.", "Smile.", "Let the water boil."], ["boiling water", "xyz"])
    [[0, 2], []]
    """
    if not summaries:
        return []
    similarity = _similarities(sentences, summaries)
    best = similarity.max(axis=1, keepdims=True)
    claimed = (similarity == similarity.max(axis=0)) & (similarity >= _WEAKEST * best)
    return [np.flatnonzero(row).tolist() for row in (claimed | (similarity == best)) & (similarity > 0)]


def _similarities(sentences: Sequence[str], summaries: Sequence[str]) -> np.ndarray:
    """[summary, sentence] cosines. Character n-grams match word forms in any language, with no stemmer."""
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    vectors = vectorizer.fit_transform([*summaries, *sentences])
    return (vectors[: len(summaries)] @ vectors[len(summaries) :].T).toarray()


def aspect_labels(summaries: Sequence[str], sentences: Sequence[str], language: str = "en") -> list[str]:
    """For each summary, those of its words that are most frequent in its aspect and rarest outside it.

    An aspect is a summary and the source sentences that it rests on. A summary of stop words gets "".

    >>> source = ["Boil the water.", "Let the tea steep.", "Boiling water burns."]
    >>> aspect_labels(["Boil water for tea in a kettle.", "Steep the tea.", "Do it."], source)
    ['boil, water, kettle', 'steep, tea', '']
    """
    in_text = Counter(map(_stem, _content_words(" ".join([*summaries, *sentences]), language)))
    labels = []
    for summary, rows in zip(summaries, supporting_sentences(sentences, summaries), strict=True):
        aspect = " ".join([summary, *(sentences[row] for row in rows)])
        in_aspect = Counter(map(_stem, _content_words(aspect, language)))
        candidates = {_stem(word): word for word in _content_words(summary, language)}
        weights = Counter({stem: in_aspect[stem] ** 2 / in_text[stem] for stem in candidates})
        best = dict(weights.most_common(_KEYWORDS))
        labels.append(", ".join(word for stem, word in candidates.items() if stem in best))
    return labels


def _content_words(text: str, language: str) -> list[str]:
    words = _WORD.findall(" ".join(split_words(text.lower(), language)))
    return [word for word in words if word not in ENGLISH_STOP_WORDS]


def _stem(word: str) -> str:
    return word[:_STEM_LETTERS]


def fitting_records(task: Task) -> list[Record]:
    """What a baseline may learn from: an even sample of the train split, or else the validation split."""
    for split in ("train", "validation"):
        if task.sizes.get(split):
            records = task.split(split)
            return records.select(range(0, len(records), 1 + len(records) // _MOST_RECORDS)).to_list()
    return []


class CountLine(BaseModel):
    """The number of aspects, as a straight line in the source's number of sentences."""

    intercept: float
    slope: float
    most: int

    @classmethod
    def fit(cls, task: Task) -> Self:
        records = fitting_records(task)
        counts = [len(record["references"]) for record in records]
        line = LinearRegression().fit([[len(record["sentences"])] for record in records], counts)
        return cls(intercept=line.intercept_, slope=line.coef_[0], most=max(counts))

    def count(self, sentences: Sequence[str]) -> int:
        return min(max(round(self.intercept + self.slope * len(sentences)), 1), self.most)
