"""A text's words, sentences and list items. sentencex splits the sentences, and needs no download."""

import re
import textwrap
from collections.abc import Mapping
from importlib.metadata import version
from itertools import pairwise
from typing import Any

import regex
from sentencex import segment

from condsum_lib.data.records import Record, check_record, one_line, words

_WITHOUT_SPACES = {"zh", "yue", "wuu", "lzh", "ja", "th", "lo", "km", "my", "bo", "dz"}
_CHARACTER = regex.compile(r"[\p{Latin}\d]+|(?=\S)\X")  # a number or a word in Latin letters stays whole
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Tibetan}\p{Line_Break=Complex_Context}]")

SPLITTER = f"sentencex {version('sentencex')}"  # for the metrics' signatures
_LONGEST_SENTENCE, _PASSAGE = 600, 140  # characters

# sentencex reads a single line break as a hard wrap, but one before "Speaker: " starts a turn of a dialogue.
_NEW_TURN = re.compile(r"\n(?=[^\sa-z:：]\S{0,30}(?: \S{1,30}){0,3}(?:: |：))")
_LISTED = re.compile(r"^([ \t]*)(?:[-*•]|\d+[.)])[ \t]+(.+)", re.MULTILINE)


class Passage(str):
    """A part of an over-long sentence. It starts and ends wherever its length ran out."""


def language_of(record: Mapping[str, Any]) -> str:
    """A task's records name their language unless it is English."""
    return record.get("language") or "en"


def _lacks_spaces(text: str, language: str) -> bool:
    """By its language, or else by its script. A Chinese name in an English sentence changes nothing."""
    if language in _WITHOUT_SPACES:
        return True
    return not text.isascii() and len(_UNSPACED.findall(text)) > len(text.split())


def split_words(text: str, language: str = "en") -> list[str]:
    """What stands between spaces. In a language that is written without them, each character is a word.

    >>> split_words("It rained.", "en"), split_words("WHO说下雨。", "zh")
    (['It', 'rained.'], ['WHO', '说', '下', '雨', '。'])
    """
    return _CHARACTER.findall(text) if _lacks_spaces(text, language) else text.split()


def terms(text: str, language: str) -> list[bytes]:
    """A text's words as retrieval and extraction match them: in any script, without case or punctuation."""
    return words(" ".join(split_words(text, language)))


def first_words(text: str, count: int, language: str = "en") -> str:
    """
    >>> first_words("One  two. Three four.", 3), first_words("今天下雨。", 2, "zh")
    ('One two. Three', '今天')
    """
    if not _lacks_spaces(text, language):
        return " ".join(text.split()[:count])
    ends = [0, *(word.end() for word in _CHARACTER.finditer(text))]
    return " ".join(text[: ends[: count + 1][-1]].split())


def split_sentences(text: str, language: str = "en") -> list[str]:
    """The sentences of a text, in order. Only white space is lost.

    An over-long one, such as a transcript without punctuation, comes as passages of a sentence's length.

    >>> split_sentences("Dr. Lee paid $3.50. Was it enough? Yes.")
    ['Dr. Lee paid $3.50.', 'Was it enough?', 'Yes.']
    """
    return [piece for sentence in whole_sentences(text, language) for piece in _passages(sentence)]


def _passages(sentence: str) -> list[str]:
    if len(sentence) <= _LONGEST_SENTENCE:
        return [sentence]
    return [*map(Passage, textwrap.wrap(sentence, _PASSAGE, break_on_hyphens=False))]


def whole_sentences(text: str, language: str = "en") -> list[str]:
    """The sentences as the text's punctuation ends them, however long. Metrics and datasets rest on these."""
    text = text.encode(errors="replace").decode()  # JSON can hold half a surrogate pair, and Rust cannot
    sentences = []
    for turn in _NEW_TURN.split(text):
        pending = ""
        for piece in segment(language, turn):
            pending += piece
            if any(map(str.isalpha, piece)):  # a list's number belongs to the sentence after it
                sentences.append(pending)
                pending = ""
        sentences.append(pending)
    return list(filter(None, map(one_line, sentences)))


def document_sentences(record: Record) -> list[str]:
    """The sentences of a record's documents, split by its language. None spans two documents."""
    check_record(record, "conditional")
    documents, language = record.get("documents") or (), language_of(record)
    return [sentence for document in documents for sentence in split_sentences(document, language)]


def list_items(text: str) -> list[str]:
    """The items of a bulleted or numbered list, but for those that head a deeper one."""
    items = [*_LISTED.findall(text.replace("**", "")), ("", "")]
    return [item for (indent, item), (following, _) in pairwise(items) if len(following) <= len(indent)]
