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
    orders = [[_f_with_one_more(sentences, reference, n) for reference in references] for n in (1, 2)]
    chosen: list[int] = []
    reached = 0.0
    while len(chosen) < len(sentences):
        scores = np.sum([np.max([f(chosen) for f in order], axis=0) for order in orders], axis=0)
        scores[chosen] = 0
        if scores.max() <= reached:
            break
        chosen.append(int(scores.argmax()))
        reached = scores.max()
    return sorted(chosen)


def _f_with_one_more(
    sentences: Sequence[Tokens], reference: Tokens, n: int
) -> Callable[[list[int]], np.ndarray]:
    """A function from the chosen sentences to their ROUGE-n F together with each further one."""

    def ngrams(tokens: Tokens) -> Counter[tuple[Hashable, ...]]:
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
