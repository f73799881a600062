"""Sentence splitting by rule, so that it needs no download and is the same on every machine."""

import re

_BOUNDARY = re.compile(
    r"""
    (?=[.!?。！？\n])  # rules out most positions at once
    (?: (?<![.!?])[.!?]++["'”’)\]]*\s++(?=["'“‘(\[]*[^\W_a-z])  # an end mark, then a capital or a digit
      | (?<=\s)[.!?]\s+                  # tokenized text: "it ends . here"
      | (?<=[a-z]{2})[.!?](?=[A-Z][a-z]) # scraped text: "it ends.Here"
      | [。！？]+
      | \n\s*+(?![a-z])                  # a line break, unless the line was only wrapped
    )
    """,
    re.VERBOSE,
)
_ABBREVIATION = re.compile(
    r"\b(?:[A-Z]|Mrs?|Ms|Dr|Prof|St|Mt|Sen|Rep|Gov|Gen|Col|Lt|Sgt|Capt|Rev|Figs?|Eq|vs|cf|e\.g|i\.e|al|approx"
    r"|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)\. $"
)
_LIST_NUMBER = re.compile(r"\s*\d{1,2}\. ")


def split_sentences(text: str) -> list[str]:
    """The sentences of a text, in order. Only white space is lost.

    >>> split_sentences("Dr. Lee paid $3.50. Was it enough? Yes.")
    ['Dr. Lee paid $3.50.', 'Was it enough?', 'Yes.']
    """
    sentences, start = [], 0
    for boundary in _BOUNDARY.finditer(text):
        end = boundary.end()
        if not (_ABBREVIATION.search(text, max(0, end - 9), end) or _LIST_NUMBER.fullmatch(text, start, end)):
            sentences.append(text[start:end])
            start = end
    return [" ".join(words) for sentence in [*sentences, text[start:]] if (words := sentence.split())]
