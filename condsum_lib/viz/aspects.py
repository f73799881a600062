"""A text's sentences, coloured and numbered by aspect."""

from collections.abc import Iterable, Sequence
from html import escape

from condsum_lib.viz.theme import PALETTE


def aspect_badge(aspect: int) -> str:
    """The number tells aspects apart where colour cannot."""
    style = f"background:{_aspect_colour(aspect)};color:white;border-radius:8px;padding:0 5px;font-size:11px"
    return f'<b style="{style}">{aspect + 1}</b>'


def coloured_sentences(sentences: Iterable[tuple[str, Sequence[int]]]) -> str:
    """Each sentence comes with its aspects. One that has none stays plain."""
    return " ".join(_coloured_sentence(sentence, aspects) for sentence, aspects in sentences)


def _coloured_sentence(sentence: str, aspects: Sequence[int]) -> str:
    if not aspects:
        return escape(sentence)
    badges = "".join(map(aspect_badge, aspects))
    return f'<span style="background:{_aspect_colour(aspects[0])}33">{badges}&nbsp;{escape(sentence)}</span>'


def _aspect_colour(aspect: int) -> str:
    return PALETTE[aspect % len(PALETTE)]
