"""Tables and notes in which text stays text."""

import html
import re

import pandas as pd
from IPython.display import HTML

# JupyterLab typesets `$x$` in HTML output unless it stands in one of these classes.
NO_MATH = "tex2jax_ignore mathjax_ignore"


def table(frame: pd.DataFrame, caption: str = "", digits: int = 2) -> HTML:
    """A data frame, whole and escaped. Its index shows only if it has a name."""
    body = frame.to_html(
        index=any(frame.index.names), float_format=f"{{:,.{digits}f}}".format, na_rep="–", border=0
    )
    if frame.select_dtypes("number").columns.empty:  # JupyterLab would set prose flush right, like numbers
        body = re.sub("<(t[dh])>", r'<\1 style="text-align:left">', body)
    heading = f"<p><strong>{html.escape(caption)}</strong></p>" if caption else ""
    return HTML(f'<div class="condsum-table {NO_MATH}">{heading}{body}</div>')


def text_block(body: str) -> str:
    """Wrap HTML that quotes documents, so that their dollar signs are not typeset as formulas."""
    return f'<div class="{NO_MATH}" style="line-height:1.7">{body}</div>'


def note(text: str) -> HTML:
    return HTML(f'<p class="condsum-note {NO_MATH}">{html.escape(text)}</p>')
