"""Texts to read: the example browser, and sentences coloured by aspect. Plain HTML, so a report keeps it."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import zip_longest

from IPython.display import HTML

from condsum_lib.evaluation.examples import Checked, Column, Marked, ShownItem, checked
from condsum_lib.evaluation.tables import number
from condsum_lib.lab.tables import NO_MATH
from condsum_lib.lab.theme import PALETTE

_CARD = (
    "border:1px solid #d0d7de;border-radius:6px;padding:8px 12px;margin:8px 0;font-size:13px;"
    "overflow-wrap:anywhere"
)
# Columns wrap on a narrow screen. While they stand side by side, the subgrid keeps their lines level.
_GRID = "display:grid;grid-template-columns:repeat(auto-fit,minmax(168px,1fr));gap:4px 12px;margin:6px 0"
_COLUMN = "display:grid;grid-template-rows:subgrid"
_TITLE = "align-self:end;padding-top:4px;border-bottom:1px solid #d0d7de"
_TEXT = "max-height:24em;overflow-y:auto;padding-bottom:5px"  # or the last line's underline is clipped
_MARK = "background:#fff0b3;color:#24292f"
_UNDERLINED = '<u style="text-decoration:underline wavy #e5484d;text-underline-offset:3px">{}</u>'
UNSUPPORTED_LEGEND = (
    f"An entailment model found no support in the source for {_UNDERLINED.format('underlined')} sentences. "
    "It can be wrong either way."
)


def example_browser(title: str, examples: Mapping[str, Sequence[ShownItem]]) -> HTML:
    """A fold per heading, each with its items' summaries side by side. Copied words are highlighted."""
    folds = [
        _fold(escape(heading), "".join(map(_card, items)), is_open=place == 0)
        for place, (heading, items) in enumerate(examples.items())
    ]
    heading = f"<p><strong>{escape(title)}</strong></p>"
    columns = [column for items in examples.values() for item in items for column in item.columns]
    if any(column.unsupported is not None for column in columns):
        heading += f"<p>{UNSUPPORTED_LEGEND} It checked the summaries whose heading counts them.</p>"
    return HTML(f'<div class="condsum-examples {NO_MATH}">{heading}{"".join(folds)}</div>')


def marked_summary(summary: str, unsupported: Sequence[str], language: str = "en") -> str:
    """A summary as HTML, with its unsupported sentences underlined."""
    return _underlined(checked(summary, unsupported, language=language))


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


def _fold(heading: str, body: str, is_open: bool = False) -> str:
    tag = "<details open>" if is_open else "<details>"
    return f'{tag}<summary style="cursor:pointer">{heading}</summary>{body}</details>'


def _card(example: ShownItem) -> str:
    heading = f"<code>{escape(example.id)}</code> <strong>{escape(example.condition)}</strong>"
    references, *systems = example.columns
    if example.sentences:  # aspects get a line each, beside the reference that they were paired with
        above, columns, numbered = "", example.columns, len(references.texts)
    else:
        above = "".join(
            f"<div><strong>Reference</strong> {_underlined(text)}</div>" for text in references.texts
        )
        columns, numbered = systems, 0
    lines = max(len(column.texts) for column in columns)
    grid = "".join(_column(column, lines, numbered) for column in columns)
    source = _fold("Source", f"<div>{coloured_sentences(example.sentences) or _marked(example.source)}</div>")
    return (
        f'<div style="{_CARD}">{heading}<div style="max-height:9em;overflow-y:auto">{above}</div>'
        f'<div style="{_GRID};max-height:60em;overflow-y:auto">{grid}</div>{source}</div>'
    )


def _column(column: Column, lines: int, numbered: int) -> str:
    """A title over `lines` lines, of which the first `numbered` carry their aspect's number."""
    cells = ""
    for line, (text, label) in enumerate(zip_longest(column.texts, column.labels)):
        badge = aspect_badge(line) if line < numbered else ""
        if label:
            badge += f" <em>{escape(label)}:</em>"
        cells += f'<div style="{_TEXT}">{badge} {_underlined(text) or "–"}</div>'
    title = f'<strong style="{_TITLE}">{_title(column)}</strong>'
    return f'<div style="{_COLUMN};grid-row:span {lines + 1}">{title}{cells}</div>'


def _title(column: Column) -> str:
    if column.score is None:
        return escape(column.title)
    count = "" if column.unsupported is None else f"; {len(column.unsupported)} unsupported"
    return f"{escape(column.title)} ({number(column.score)}{count})"


def _underlined(text: Checked) -> str:
    return " ".join(
        _UNDERLINED.format(_marked(span)) if is_unsupported else _marked(span)
        for span, is_unsupported in text
    )


def _marked(text: Marked) -> str:
    return "".join(
        f'<mark style="{_MARK}">{escape(piece)}</mark>' if is_marked else escape(piece)
        for piece, is_marked in text
    )
