"""A few keywords that name each aspect of a text, alike for every system."""

from collections import Counter
from collections.abc import Sequence

import regex
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from condsum_lib.data.attribution import supporting_sentences
from condsum_lib.data.languages import split_words

_KEYWORDS = 3
_STEM_LETTERS = 4  # words that start alike are taken for forms of one word
_WORD = regex.compile(r"\p{L}\w+|\p{Lo}")  # not a number, nor the letter after an apostrophe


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
