"""How much of a summary is copied: its words that lie in a two-word sequence of the source."""

import re
from itertools import pairwise

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")  # CJK: one per character


def _bigrams(text: str) -> list[tuple[str, str]]:
    return list(pairwise(word.casefold() for word in _WORD.findall(text)))


def copied_share(summary: str, source: str) -> float:
    """The share of the summary's words that are copied.

    >>> copied_share("The cat sat, happily", "the cat sat down")
    0.75
    """
    known, bigrams = set(_bigrams(source)), _bigrams(summary)
    starts = {position for position, pair in enumerate(bigrams) if pair in known}
    copied = starts | {start + 1 for start in starts}
    return len(copied) / (len(bigrams) + 1)


def copied_pieces(summary: str, source: str) -> list[tuple[str, bool]]:
    """The summary in pieces, each marked as copied or not.

    >>> copied_pieces("The cat sat, happily", "the cat sat down")
    [('The cat sat', True), (', happily', False)]
    """
    known = set(_bigrams(source))
    edges = [0]  # where each piece begins; every second piece is copied
    for pair, (first, second) in zip(_bigrams(summary), pairwise(_WORD.finditer(summary)), strict=True):
        if pair in known and first.start() < edges[-1]:  # it overlaps the last copied piece
            edges[-1] = second.end()
        elif pair in known:
            edges += [first.start(), second.end()]
    spans = enumerate(pairwise([*edges, len(summary)]))
    return [(summary[start:end], place % 2 == 1) for place, (start, end) in spans if start < end]
