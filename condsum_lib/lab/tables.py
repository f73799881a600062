"""Tables and notes in which text stays text."""

import html
import re

import pandas as pd
from IPython.display import HTML

from condsum_lib.evaluation.export import BLANK, Table

# JupyterLab typesets `$x$` in HTML output unless it stands in one of these classes.
NO_MATH = "tex2jax_ignore mathjax_ignore"
_ASIDE = re.compile(r" (?=[±\[(])")  # where a spread, an interval or "(published)" starts
_LONGEST_OPEN_TABLE = 12


def table(frame: pd.DataFrame, caption: str = "", digits: int = 2) -> HTML:
    """A data frame, whole and escaped. Its index shows only if it has a name."""
    frame = frame.reset_index(drop=not any(frame.index.names))
    # A column of mixed values, such as a search's learning rates, is not rounded.
    rounded = frame.select_dtypes("floating").map(f"{{:,.{digits}f}}".format, na_action="ignore")
    cells = frame.astype(object).map(str)
    cells[rounded.columns] = rounded
    return result_table(Table("", caption, cells.mask(frame.isna(), BLANK).rename(columns=str)))


def result_table(table: Table, foldable: bool = False) -> HTML:
    """A table with its caption and notes. A foldable one starts folded if it is long."""
    columns = [_html_column(table, column) for column in table.cells.columns]
    head = "".join(column[0] for column in columns)
    body = "".join(f"<tr>{''.join(line)}</tr>" for line in list(zip(*columns, strict=True))[1:])
    grid = f'<table style="font-size:13px"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
    caption = f"<strong>{html.escape(table.caption)}</strong>"
    if foldable and len(table.cells) > _LONGEST_OPEN_TABLE:
        content = f'<details><summary style="cursor:pointer">{caption}</summary>{grid}</details>'
    else:
        content = f"<p>{caption}</p>{grid}" if table.caption else grid
    notes = str(note(" ".join(table.notes)).data) if table.notes else ""
    return HTML(f'<div class="condsum-table {NO_MATH}">{content}</div>{notes}')


def _html_column(table: Table, column: str) -> list[str]:
    """A column's heading, then its cells. A number never wraps, and what follows it is set small."""
    style = "padding:.3em .4em;"
    if column.endswith("(published)"):
        style += "opacity:.75;font-style:italic;"
    texts = [("th", column), *(("td", text) for text in table.cells[column])]
    if table.holds_words(column):
        width = min(11, table.cells[column].str.len().max() * 0.65)
        style += f"text-align:left;min-width:{width:.0f}em"
        return [f'<{tag} style="{style}">{html.escape(text)}</{tag}>' for tag, text in texts]
    cells = []
    for row, (tag, text) in enumerate(texts, -1):
        value, *asides = _ASIDE.split(text, maxsplit=1)
        pieces = [_unbroken(word) for word in value.split(" ")] if tag == "th" else [_unbroken(value)]
        pieces += [f'<small style="opacity:.75">{_unbroken(aside)}</small>' for aside in asides]
        weight = "font-weight:bold;" if (row, column) in table.bold else ""
        cells.append(f'<{tag} style="{style}{weight}text-align:right">{" ".join(pieces)}</{tag}>')
    return cells


def _unbroken(text: str) -> str:
    return f'<span style="white-space:nowrap">{html.escape(text)}</span>'


def text_block(body: str) -> str:
    """Wrap HTML that quotes documents, so that their dollar signs are not typeset as formulas."""
    return f'<div class="{NO_MATH}" style="line-height:1.7;overflow-wrap:anywhere">{body}</div>'


def note(text: str) -> HTML:
    return HTML(f'<p class="condsum-note {NO_MATH}">{html.escape(text)}</p>')
