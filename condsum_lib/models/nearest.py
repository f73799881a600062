"""What answers when no model is named: the sentences nearest the question, which invent nothing."""

import re
from collections.abc import Iterable
from itertools import islice

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from condsum_lib.data.records import Record, source_text
from condsum_lib.data.retrieval import bm25_scores, embeddings, nearest_extract, semantic_scores
from condsum_lib.data.sentences import language_of, split_sentences, split_words

NOTHING_FOUND = "Nothing in the text was found to bear on the question, so the answer is empty."
LEAST_RELEVANCE = 0.35  # chosen on validation data by scripts/measure_relevance.py

_WORDS_WEIGHT = 0.3  # of the best BM25 score, beside a cosine; chosen on SQuAD's training articles
_MOST_WORDS = 100
_MOST_SHARE = 0.25  # of a short text, which would otherwise come back whole
# Single sentences from all over a meeting or a story make no sense together, so those are cut into passages.
_LONG_TEXT_WORDS, _PASSAGE_WORDS = 1000, 30
# These say how to answer, or name the text or a part that any text has. They are no subject.
_REQUEST = """summarize summarise summary sum overview outline recap gist highlight takeaway tl dr tldr
explain tell write list brief briefly short key main important general overall entire point idea topic theme
word sentence text document article paper report story meeting conversation discussion author people plot
setting result finding conclusion outcome decision action item did does say said talk talked discuss discussed
decide decided argue happen happened"""


class NearestSentences:
    def summarize(self, records: Iterable[Record]) -> list[str]:
        """An extract of each record, which is empty if the text has nothing on the question."""
        return [_extract(record) if relevance(record) >= LEAST_RELEVANCE else "" for record in records]


def relevance(record: Record) -> float:
    """The question's cosine with the nearest sentence, or 1 if the text holds every word of its subject.

    "Summarize the whole meeting" has no subject, and so suits any text. So does any question in another
    language than English, for whose encoder no threshold has been measured.
    """
    question = record["condition"]
    subject = _words(question) - _words(" ".join([_REQUEST, *ENGLISH_STOP_WORDS]))
    if language_of(record) != "en" or subject <= _words(source_text(record)):
        return 1.0
    asked, documents = embeddings([question])[0], filter(None, map(split_sentences, record["documents"]))
    return max(float((embeddings(sentences) @ asked).max()) for sentences in documents)


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"\w{2,}", text.casefold())}


def _extract(record: Record) -> str:
    language = language_of(record)
    words = len(split_words(source_text(record), language))
    documents = [split_sentences(text, language) for text in record["documents"]]
    scores = iter(_scores(documents, record["condition"], language))
    least = _PASSAGE_WORDS if words > _LONG_TEXT_WORDS else 0
    passages = [passage for sentences in documents for passage in _passages(sentences, least, language)]
    # A passage ranks by its best sentence. Embedded whole, it would dilute one that states the answer.
    best = [max(islice(scores, len(passage))) for passage in passages]
    texts = [" ".join(passage) for passage in passages]
    length = min(_MOST_WORDS, int(_MOST_SHARE * words))
    return " ".join(nearest_extract([texts], record["condition"], length, lambda *_: best, language))


def _scores(documents: list[list[str]], question: str, language: str) -> list[float]:
    """The encoder finds paraphrases, and BM25 the names and terms that it blurs."""
    telling = [word for word in re.findall(r"\w+", question) if word.casefold() not in ENGLISH_STOP_WORDS]
    by_words = bm25_scores(documents, " ".join(telling), language)
    scale = _WORDS_WEIGHT / (max(by_words, default=0) or 1)
    by_meaning = semantic_scores(documents, question, language)
    return [cosine + scale * bm25 for cosine, bm25 in zip(by_meaning, by_words, strict=True)]


def _passages(sentences: list[str], least_words: int, language: str) -> list[list[str]]:
    """Runs of sentences, each but the last of at least `least_words`.

    >>> _passages(["It rained.", "We left.", "The ferry was late."], 3, "en")
    [['It rained.', 'We left.'], ['The ferry was late.']]
    """
    passages: list[list[str]] = []
    for sentence in sentences:
        if passages and len(split_words(" ".join(passages[-1]), language)) < least_words:
            passages[-1].append(sentence)
        else:
            passages.append([sentence])
    return passages
