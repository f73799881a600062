"""The words that BLEU and the MTFT paper's ROUGE-L compare. How a system spaced them must not matter."""

import re
from collections.abc import Sequence

from condsum_lib.data.languages import split_words

SPACING = "any white space is one space; punctuation spaced like the references'"  # for signatures

_MARK = r"(?:[.,!?]+|n't|'(?:s|m|d|re|ve|ll))(?!\w)"  # what a word tokenizer sets apart
_APART = re.compile(rf" (?={_MARK})")
_JOINED = re.compile(rf"(?<=[^\s.,!?])(?={_MARK})")
_ENDS_A_WORD = re.compile(rf"\w\w{_MARK}")  # tokenized text still has "u.s."


def spaced_alike(prediction: str, references: Sequence[str], language: str = "en") -> tuple[str, list[str]]:
    """The texts with one space between words. Where only one side is tokenized, the references' way holds.

    >>> spaced_alike("It's wet.\\nStay in.", ["it 's  wet ."])
    ("It 's wet . Stay in .", ["it 's wet ."])
    >>> spaced_alike("it rains .", ["It rains."])
    ('it rains.', ['It rains.'])
    """
    texts = [" ".join(split_words(text, language)) for text in (prediction, *references)]
    match _is_tokenized(texts[0]), _is_tokenized("\n".join(texts[1:])):
        case False, True:
            texts = [_JOINED.sub(" ", text) for text in texts]
        case True, False:
            texts = [_APART.sub("", text) for text in texts]
    return texts[0], texts[1:]


def _is_tokenized(text: str) -> bool | None:
    """Whether most of its marks stand apart from their words, or None if that cannot be told."""
    apart, joined = len(_APART.findall(text)), len(_ENDS_A_WORD.findall(text))
    return None if apart == joined else apart > joined
