"""The example browser. It folds with plain HTML, so it works in a static report as it does in JupyterLab."""

from collections.abc import Mapping, Sequence
from html import escape

from IPython.display import HTML

from condsum_lib.evaluation.examples import Column, Example, Marked

__all__ = ["example_browser"]

_CARD = "border:1px solid #d0d7de;border-radius:6px;padding:8px 12px;margin:8px 0;overflow-wrap:anywhere"
_GRID = "display:grid;grid-template-columns:repeat(auto-fit,minmax(150px,1fr));gap:14px;margin:8px 0"
_MARK = "background:#fff0b3;color:#24292f"


def example_browser(title: str, examples: Mapping[str, Sequence[Example]]) -> HTML:
    """A fold per heading, each with its items' summaries side by side. Copied words are highlighted."""
    folds = [
        _fold(escape(heading), "".join(map(_card, items)), is_open=place == 0)
        for place, (heading, items) in enumerate(examples.items())
    ]
    heading = f"<p><strong>{escape(title)}</strong></p>"
    return HTML(
        f'<div class="condsum-examples tex2jax_ignore mathjax_ignore">{heading}{"".join(folds)}</div>'
    )


def _fold(heading: str, body: str, is_open: bool = False) -> str:
    return f'<details{" open" * is_open}><summary style="cursor:pointer">{heading}</summary>{body}</details>'


def _card(example: Example) -> str:
    heading = f"<code>{escape(example.id)}</code> <strong>{escape(example.condition)}</strong>"
    columns = f'<div style="{_GRID}">{"".join(map(_column, example.columns))}</div>'
    source = _fold("Source", f"<div>{_marked(example.source)}</div>")
    return f'<div style="{_CARD};font-size:0.9em">{heading}{columns}{source}</div>'


def _column(column: Column) -> str:
    score = "" if column.score is None else f" ({column.score:.1f})"
    texts = [_marked(text) or "<em>(none)</em>" for text in column.texts]
    numbered = "".join(f"<li>{text}</li>" for text in texts)
    body = (
        f"<div>{texts[0]}</div>"
        if len(texts) == 1
        else f'<ol style="margin:0;padding-left:1.6em">{numbered}</ol>'
    )
    return f"<div><strong>{escape(column.title)}</strong>{score}{body}</div>"


def _marked(text: Marked) -> str:
    return "".join(
        f'<mark style="{_MARK}">{escape(piece)}</mark>' if on else escape(piece) for piece, on in text
    )
