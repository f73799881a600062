"""Training tasks in which one document has several conditions, derived from data that has none or one.

Their references are sentences of the document, so they teach a model to select by the condition and to quote.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, chain, islice

from condsum_lib.data.readers import general, medical
from condsum_lib.data.readers.formats import RawSplit
from condsum_lib.data.records import Record
from condsum_lib.data.retrieval import ranked, tfidf_scores
from condsum_lib.data.sentences import whole_sentences

# A document fits in 512 tokens, since a target that truncation has cut from the input teaches invention.
_DOCUMENT_WORDS = 340
_ARTICLES = 1000  # of each split
_TOPIC_WORDS = 4
_PASSAGE_WORDS = (40, 200)


def cnn_topics(raw: RawSplit) -> Iterator[Record]:
    """Each half of an article's highlights gives a few keywords, and the sentences that they ask for."""
    rng = random.Random(raw.seed)
    for article in islice(general.cnn_dailymail(raw), _ARTICLES):
        sentences = _opening(article, _DOCUMENT_WORDS)
        highlights = whole_sentences(article["references"][0])
        by_row = {ranked(tfidf_scores([sentences], highlight))[0]: highlight for highlight in highlights}
        rows, middle = sorted(by_row), len(by_row) // 2
        halves = [rows[:middle], rows[middle:]]
        vocabularies = [_common_words(" ".join(by_row[row] for row in half)) for half in halves]
        if not all(vocabularies):
            continue
        for number, (half, words) in enumerate(zip(halves, vocabularies, strict=True), 1):
            keywords = rng.sample(words, min(_TOPIC_WORDS, len(words)))
            yield {
                "id": f"{article['id']}-{number}",
                "condition": f"This topic is about {', '.join(keywords)}.",
                "documents": [" ".join(sentences)],
                "references": [" ".join(sentences[row] for row in half)],
            }


def pubmedqa_passages(raw: RawSplit) -> Iterator[Record]:
    """The openings of two abstracts as one text. Each abstract's question asks for its own passage."""
    rng, by_split = random.Random(raw.seed), defaultdict(list)
    for record in medical.pubmedqa(raw):
        by_split[record["split"]].append(record)
    for first, second in chain(*(zip(rows[::2], rows[1::2], strict=False) for rows in by_split.values())):
        words = rng.randint(*_PASSAGE_WORDS)
        passages = [" ".join(_opening(first, words)), " ".join(_opening(second, sum(_PASSAGE_WORDS) - words))]
        for record, passage in zip((first, second), passages, strict=True):
            yield record | {"documents": [" ".join(passages)], "references": [passage]}


def _opening(record: Record, words: int) -> list[str]:
    """The first sentence, and as many more as fit in `words`.

    >>> _opening({"documents": ["It rained. We left early. The ferry was late."]}, 6)
    ['It rained.', 'We left early.']
    """
    sentences = whole_sentences(record["documents"][0])
    totals = accumulate(len(sentence.split()) for sentence in sentences)
    return sentences[: max(1, sum(total <= words for total in totals))]


def _common_words(text: str) -> list[str]:
    """The content words that are not names, since a topic is general.

    >>> _common_words("Police in Oslo say that the ferry was late.")
    ['ferry', 'late']
    """
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return sorted(set(re.findall(r"\b[a-z]{4,}\b", text)) - ENGLISH_STOP_WORDS)
