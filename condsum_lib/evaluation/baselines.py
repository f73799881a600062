"""Summaries that need no model. A score means little until it stands beside theirs."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import median_high

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from condsum_lib.data import Task, split_sentences
from condsum_lib.data.fitting import CountLine, fitting_records
from condsum_lib.data.records import Record
from condsum_lib.evaluation.items import Items, source_text
from condsum_lib.evaluation.rouge import rouge, tokenizer_for

_DEFAULT_LEAD_WORDS = 150


def typical_words(task: Task) -> int:
    lengths = [len(record["references"][0].split()) for record in fitting_records(task)]
    return median_high(lengths) if lengths else _DEFAULT_LEAD_WORDS


def lead(record: Record, words: int) -> str:
    """
    >>> lead({"documents": ["One two.", "Three four."]}, 3)
    'One two. Three'
    """
    return " ".join(source_text(record).split()[:words])


def question_matched(record: Record, words: int) -> str:
    """The sentences nearest the condition by TF-IDF, in source order, until they hold `words` words."""
    sentences = split_sentences(source_text(record))
    try:
        vectors = TfidfVectorizer(stop_words="english").fit_transform([record["condition"], *sentences])
    except ValueError:  # nothing but stop words
        return lead(record, words)
    ranked = np.argsort(-(vectors[1:] @ vectors[0].T).toarray().ravel(), kind="stable")
    enough = np.searchsorted(np.cumsum([len(sentences[row].split()) for row in ranked]), words) + 1
    return " ".join(sentences[row] for row in sorted(ranked[:enough]))


def oracle(record: Record) -> str:
    """Add source sentences greedily while ROUGE-1 + ROUGE-2 rises. It reads the references.

    Each sentence's n-grams are counted once, since rescoring every candidate takes seconds per long story.
    So a bigram that spans two sentences does not count here.
    """
    sentences, tokenize = split_sentences(source_text(record)), tokenizer_for(record["references"]).tokenize
    tokens, targets = list(map(tokenize, sentences)), list(map(tokenize, record["references"]))
    orders = [[_f_with_one_more(tokens, target, n) for target in targets] for n in (1, 2)]
    chosen: list[int] = []
    reached = 0.0
    while len(chosen) < len(sentences):
        scores = np.sum([np.max([f(chosen) for f in order], axis=0) for order in orders], axis=0)
        scores[chosen] = 0
        if scores.max() <= reached:
            break
        chosen.append(int(scores.argmax()))
        reached = scores.max()
    return " ".join(sentences[row] for row in sorted(chosen))


def _f_with_one_more(
    sentences: Sequence[list[str]], reference: list[str], n: int
) -> Callable[[list[int]], np.ndarray]:
    """A function from the chosen sentences to their ROUGE-n F together with each further one."""

    def ngrams(tokens: list[str]) -> Counter[tuple[str, ...]]:
        return Counter(zip(*(tokens[start:] for start in range(n)), strict=False))

    wanted = ngrams(reference)
    columns, limits = {gram: column for column, gram in enumerate(wanted)}, np.array(list(wanted.values()))
    counts, lengths = np.zeros((len(sentences), len(wanted))), np.zeros(len(sentences))
    for row, found in enumerate(map(ngrams, sentences)):
        lengths[row] = found.total()
        for gram in found.keys() & wanted.keys():
            counts[row, columns[gram]] = found[gram]

    def f_scores(chosen: list[int]) -> np.ndarray:
        matches = np.minimum(counts + counts[chosen].sum(axis=0), limits).sum(axis=1)
        return 2 * matches / np.maximum(lengths + lengths[chosen].sum() + wanted.total(), 1)

    return f_scores


def aspect_oracle(record: Record) -> list[str]:
    """For each reference, the source sentence nearest to it. It also knows the count."""
    return [
        max(record["sentences"], key=lambda sentence: sum(rouge(sentence, [text], ("rouge1", "rouge2"))))
        for text in record["references"]
    ]


def aspect_lead(items: Items) -> Callable[[Record], list[str]]:
    """The first sentences, one per aspect. Their count is linear in the source's number of sentences."""
    line = CountLine.fit(items.task)
    return lambda record: record["sentences"][: line.count(record["sentences"])]
