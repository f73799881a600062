"""A record's language, and what a word is in it."""

from collections.abc import Mapping
from typing import Any

import regex

_WITHOUT_SPACES = {"zh", "yue", "wuu", "lzh", "ja", "th", "lo", "km", "my", "bo", "dz"}
_CHARACTER = regex.compile(r"[\p{Latin}\d]+|(?=\S)\X")  # a number or a word in Latin letters stays whole


def language_of(record: Mapping[str, Any]) -> str:
    """A task's records name their language unless it is English."""
    return record.get("language") or "en"


def split_words(text: str, language: str = "en") -> list[str]:
    """What stands between spaces. In a language that is written without them, each character is a word.

    >>> split_words("It rained.", "en"), split_words("WHO说下雨。", "zh")
    (['It', 'rained.'], ['WHO', '说', '下', '雨', '。'])
    """
    return _CHARACTER.findall(text) if language in _WITHOUT_SPACES else text.split()


def first_words(text: str, count: int, language: str = "en") -> str:
    """
    >>> first_words("One  two. Three four.", 3), first_words("今天下雨。", 2, "zh")
    ('One two. Three', '今天')
    """
    if language not in _WITHOUT_SPACES:
        return " ".join(text.split()[:count])
    ends = [0, *(word.end() for word in _CHARACTER.finditer(text))]
    return " ".join(text[: ends[: count + 1][-1]].split())
