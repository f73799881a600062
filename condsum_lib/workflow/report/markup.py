"""Markdown, formulas and tables as HTML that needs no script and no network."""

import html
import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import tostring

import mistune
from bs4 import BeautifulSoup, Tag
from latex2mathml.converter import convert_to_element
from nbconvert.filters.markdown_mistune import InvalidNotebook, IPythonRenderer, MarkdownWithMath

# A number, perhaps with a unit, a mark or an interval after it; or a dash for a missing one.
_NUMERIC = re.compile(r"[-+−<]?[\d–][-+−–±\d\s.,:%*†‡()\[\]e/×]*|")
_LONG_WORD = re.compile(r"\S{25}")


class _OfflineRenderer(IPythonRenderer):
    def image(self, text: str, url: str, title: str | None = None) -> str:
        try:
            return super().image(text, url, title)
        except InvalidNotebook:  # a cell pasted without its attachment
            return text

    def inline_math(self, body: str) -> str:
        return formula_html(body, "inline")

    def block_math(self, body: str) -> str:
        return formula_html(body, "block")

    def latex_environment(self, name: str, body: str) -> str:
        return self.block_math(
            body if name.startswith("equation") else rf"\begin{{{name}}}{body}\end{{{name}}}"
        )


def prose_html(source: str, attachments: dict[str, Any] | None, folder: Path) -> BeautifulSoup:
    """A Markdown cell, with its formulas as MathML and its local pictures embedded."""
    renderer = _OfflineRenderer(
        escape=False, exclude_anchor_links=True, embed_images=True, path=str(folder), attachments=attachments
    )
    return _sanitized(MarkdownWithMath(renderer=renderer).render(source))


def computed_markdown_html(source: str) -> str:
    """Markdown that a cell displayed. It may quote documents, so tags and dollars in it stay text."""
    return str(_sanitized(str(mistune.markdown(source, escape=True, plugins=["table"]))))


def formula_html(latex: str, display: str) -> str:
    try:
        # latex2mathml lines up `align*`, but takes the ampersands of `aligned` for text.
        math = convert_to_element(latex.replace("{aligned}", "{align*}"), display=display)
    except Exception:  # its errors share no base class
        return f"<code>{html.escape(latex)}</code>"
    for element in math.iter():  # it writes entities into the text, and leaves \text{<} unescaped
        element.text = html.unescape(element.text or "")
    return tostring(math, encoding="unicode")


def _sanitized(fragment: str) -> BeautifulSoup:
    """HTML with its tags balanced, and without whatever would run, be fetched or stretch the page."""
    soup = BeautifulSoup(fragment, "html.parser")
    for element in soup.select("script, link, meta, base, iframe, object, embed, audio, video"):
        element.extract()
    for image in soup.select("img:not([src^='data:'])"):
        image.replace_with(str(image.get("alt", "")))
    # Letting every cell break anywhere would have a crowded table split ordinary words.
    for cell in soup.select("td, th"):
        if _LONG_WORD.search(cell.get_text(" ")):
            _add_class(cell, "long-word")
    return soup


def output_html(source: str) -> str:
    """HTML that a cell displayed, with pandas' tables typeset as a paper would."""
    fragment = _sanitized(source)
    for table in fragment.select("table.dataframe"):
        _lift_index_names(table)
        _align_numbers(table)
    return str(fragment)


def _lift_index_names(table: Tag) -> None:
    """Pandas gives the index's names a header row of their own. Move them up beside the columns' names."""
    rows = table.select("thead tr")
    if len(rows) != 2:
        return
    columns, index = (row.select("th") for row in rows)
    if len(columns) != len(index) or any(a.text and b.text for a, b in zip(columns, index, strict=True)):
        return
    for above, below in zip(columns, index, strict=True):
        above.append(below.text)
    rows[1].extract()


def _align_numbers(table: Tag) -> None:
    """Right-align each column of numbers. Columns count from the right, since index cells span rows."""
    body = [row.select("td")[::-1] for row in table.select("tbody tr")]
    headers = table.select("thead tr:last-child th")[::-1]
    for header, *cells in zip(headers, *body, strict=False):
        if any(cell.text for cell in cells) and all(_NUMERIC.fullmatch(cell.text) for cell in cells):
            for cell in (header, *cells):
                _add_class(cell, "number")


def _add_class(element: Tag, name: str) -> None:
    element["class"] = " ".join([*element.get_attribute_list("class"), name])
