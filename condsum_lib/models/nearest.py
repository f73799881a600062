"""What answers when no model is named: the sentences nearest the question. An extract invents nothing."""

from collections.abc import Iterable
from itertools import islice

from condsum_lib.data.records import Record, source_text
from condsum_lib.data.retrieval import nearest_extract, semantic_scores
from condsum_lib.data.sentences import language_of, short_sentences, split_words

_MOST_WORDS = 100
_MOST_SHARE = 0.25  # of a short text, which would otherwise come back whole
# Single sentences from all over a meeting or a story make no sense together, so those are cut into passages.
_LONG_TEXT_WORDS, _PASSAGE_WORDS = 1000, 30


class NearestSentences:
    def summarize(self, records: Iterable[Record], *generation_settings: object) -> list[str]:
        """It stands where a `ConditionalSummarizer` does, but has no prompt and does not decode."""
        return list(map(_extract, records))


def _extract(record: Record) -> str:
    language = language_of(record)
    words = len(split_words(source_text(record), language))
    documents = [short_sentences(text, language) for text in record["documents"]]
    scores = iter(semantic_scores(documents, record["condition"], language))
    least = _PASSAGE_WORDS if words > _LONG_TEXT_WORDS else 0
    passages = [passage for sentences in documents for passage in _passages(sentences, least, language)]
    # A passage ranks by its best sentence. Embedded whole, it would dilute one that states the answer.
    best = [max(islice(scores, len(passage))) for passage in passages]
    texts = [" ".join(passage) for passage in passages]
    length = min(_MOST_WORDS, int(_MOST_SHARE * words))
    return " ".join(nearest_extract([texts], record["condition"], length, lambda *_: best, language))


def _passages(sentences: list[str], least_words: int, language: str) -> list[list[str]]:
    """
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
