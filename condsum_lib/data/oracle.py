"""The source sentences that best match a record's references: a bound, and a target for extraction."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

import numpy as np

Tokens = Sequence[Hashable]


def oracle_rows(sentences: Sequence[Tokens], references: Sequence[Tokens]) -> list[int]:
    """Add sentences greedily while ROUGE-1 + ROUGE-2 rises, and return their numbers in order.

    Each sentence's n-grams are counted once, since rescoring every candidate takes seconds per long story.
    So a bigram that spans two sentences does not count here.

    >>> oracle_rows([["it", "rained"], ["we", "sang"], ["all", "day"]], [["it", "rained", "all", "day"]])
    [0, 2]
    """
    rouge1 = [_f_with_one_more(sentences, reference, 1) for reference in references]
    rouge2 = [_f_with_one_more(sentences, reference, 2) for reference in references]
    chosen: list[int] = []
    best_score = 0.0
    while len(chosen) < len(sentences):
        scores = np.max([f(chosen) for f in rouge1], axis=0) + np.max([f(chosen) for f in rouge2], axis=0)
        scores[chosen] = 0
        if scores.max() <= best_score:
            break
        chosen.append(int(scores.argmax()))
        best_score = scores.max()
    return sorted(chosen)


def _f_with_one_more(
    sentences: Sequence[Tokens], reference: Tokens, n: int
) -> Callable[[list[int]], np.ndarray]:
    """A function from the chosen sentences to their ROUGE-n F together with each further one."""

    def ngrams(tokens: Tokens) -> Counter[tuple[Hashable, ...]]:
        return Counter(zip(*(tokens[start:] for start in range(n)), strict=False))

    wanted = ngrams(reference)
    columns = {gram: column for column, gram in enumerate(wanted)}
    reference_counts = np.array(list(wanted.values()))
    counts = np.zeros((len(sentences), len(wanted)))  # [sentence, n-gram of the reference]
    lengths = np.zeros(len(sentences))
    for row, found in enumerate(map(ngrams, sentences)):
        lengths[row] = found.total()
        for gram in found.keys() & wanted.keys():
            counts[row, columns[gram]] = found[gram]

    def f_scores(chosen: list[int]) -> np.ndarray:
        matches = np.minimum(counts + counts[chosen].sum(axis=0), reference_counts).sum(axis=1)
        return 2 * matches / np.maximum(lengths + lengths[chosen].sum() + wanted.total(), 1)

    return f_scores
