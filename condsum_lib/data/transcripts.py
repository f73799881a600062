"""WebVTT and SRT captions, as the turns of their speakers."""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from webvtt import WebVTT
from webvtt.errors import MalformedCaptionError, MalformedFileError

from condsum_lib.data.records import MAX_RECORD_CHARACTERS, one_line, too_large
from condsum_lib.errors import CondsumError

CAPTIONS = (".srt", ".vtt")

_OPENING = re.compile(r"[\s\ufeff]*+((WEBVTT\b)|\d+\s+\d+:\d+:[\d,.]+[ \t]*-->)")
_CUE_WITH_TEXT = re.compile(r"\d[ \t]*-->[ \t]*\d.*\n.*\S")
# The parser ends a cue at a blank line, and drops what follows. YouTube starts its cues with one.
_BLANK_IN_A_CUE = re.compile(r"\n\n++(?!(?:.*\n)?.*-->|(?:NOTE|STYLE|REGION|WEBVTT)\b)")
_MARKUP = re.compile(
    r"</?(?:[cibu](?:\.[^\s<>]+)?|ruby|rt|(?:lang|font)\b[^<>]*)>|</v>|<[\d:.]+>|\{\\[^{}]*}", re.IGNORECASE
)
_VOICE = re.compile(r"<v(?:\.[^\s<>]+)?\s+([^<>]+)>")  # as Teams names a speaker
# As Zoom and WhisperX do, and as broadcasters and subtitlers mark one without a name.
_NAMED = re.compile(r"\[?([^\s:\[\]]{1,30}(?: [^\s:\[\]]{1,30}){0,3}(?: \([^()]{1,30}\))?)]?(?:: |：)")
_NEXT_SPEAKER = re.compile(r"(?:^|\s)>>+ ?|^-(?: |(?=[A-Z]))")


def as_documents(texts: Sequence[str]) -> list[str]:
    """The texts of one input, as a model reads them."""
    if sum(map(len, texts)) > MAX_RECORD_CHARACTERS:
        raise too_large("The input")
    return [as_turns(text, "The input") for text in texts]


def as_turns(text: str, where: str) -> str:
    r"""Captions as a line for each turn, without their numbers, times and markup. Other text is unchanged.

    >>> as_turns("WEBVTT\n\n00:01.000 --> 00:02.000\n<v Ann>It is\n\n00:02.000 --> 00:03.000\nred.", "")
    'Ann: It is red.'
    """
    if not (opening := _OPENING.match(text)):
        return text
    lines = _lines(text[opening.start(1) :], "vtt" if opening[2] else "srt", where)
    has_voices = any(map(_VOICE.search, lines))  # then what stands before a colon is no name
    turns: list[list[str]] = []  # each is a speaker, or "", then what was said
    for line in lines:
        for speaker, said in _speeches(line, has_voices):
            if not turns or speaker == "" or speaker not in (None, turns[-1][0]):
                turns.append([speaker or ""])
            turns[-1].append(said)
    spoken = ((speaker, one_line(" ".join(said))) for speaker, *said in turns)
    return "\n".join(f"{speaker}: {said}" if speaker else said for speaker, said in spoken if said)


def _lines(text: str, kind: str, where: str) -> list[str]:
    """The lines of all the cues. A line that rolling captions show again in the next cue counts once."""
    text = _BLANK_IN_A_CUE.sub("\n", "\n".join(map(str.rstrip, text.splitlines())))
    try:
        captions = WebVTT.from_buffer([text], kind).captions
    except (MalformedFileError, MalformedCaptionError):
        captions = []
    cues = [
        [one_line(_MARKUP.sub("", line)) for line in caption.lines] for caption in captions if caption.lines
    ]
    if (lost := len(_CUE_WITH_TEXT.findall(text)) - len(cues)) > 0:  # the parser skips them without a word
        raise CondsumError(
            f"{where} holds captions, of which {lost:,} cannot be read. Check their times: each needs a line "
            "such as 00:01:02.000 --> 00:01:04.500, and in SRT its number above that."
        )
    shown = [_shown_again(before, cue) for before, cue in pairwise([[], *cues])]
    scrolls = any(0 < count < len(cue) for count, cue in zip(shown, cues, strict=True))
    is_rolling = scrolls and 2 * sum(map(bool, shown)) >= max(len(cues), 4)
    return [
        line for cue, count in zip(cues, shown, strict=True) for line in cue[count if is_rolling else 0 :]
    ]


def _shown_again(before: list[str], cue: list[str]) -> int:
    """How many of a cue's first lines were the last of the one before. A screen holds four at most."""
    return next((count for count in (4, 3, 2, 1) if count <= len(cue) and before[-count:] == cue[:count]), 0)


def _speeches(line: str, has_voices: bool) -> Iterator[tuple[str | None, str]]:
    """Who says what in a line. None is whoever was speaking, and "" another speaker who has no name."""
    start, *voiced = map(html.unescape, _VOICE.split(line))
    for number, said in enumerate(_NEXT_SPEAKER.split(start)):
        if not has_voices and (named := _NAMED.match(said)):
            yield named[1], said[named.end() :]
        else:
            yield "" if number else None, said
    yield from zip(map(one_line, voiced[::2]), voiced[1::2], strict=True)
