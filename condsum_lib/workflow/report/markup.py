"""Markdown and formulas as HTML that needs no script and no network."""

import html
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import tostring

import mistune
from bs4 import BeautifulSoup
from latex2mathml.converter import convert_to_element
from nbconvert.filters.markdown_mistune import InvalidNotebook, IPythonRenderer, MarkdownWithMath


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
    return inert(MarkdownWithMath(renderer=renderer).render(source))


def computed_markdown_html(source: str) -> str:
    """Markdown that a cell displayed. It may quote documents, so tags and dollars in it stay text."""
    return str(inert(str(mistune.markdown(source, escape=True, plugins=["table"]))))


def formula_html(latex: str, display: str) -> str:
    try:
        # latex2mathml lines up `align*`, but takes the ampersands of `aligned` for text.
        math = convert_to_element(latex.replace("{aligned}", "{align*}"), display=display)
    except Exception:  # its errors share no base class
        return f"<code>{html.escape(latex)}</code>"
    for element in math.iter():  # it writes entities into the text, and leaves \text{<} unescaped
        element.text = html.unescape(element.text or "")
    return tostring(math, encoding="unicode")


def inert(fragment: str) -> BeautifulSoup:
    """HTML with its tags balanced, and without whatever would run or be fetched."""
    soup = BeautifulSoup(fragment, "html.parser")
    for element in soup.select("script, link, meta, base, iframe, object, embed, audio, video"):
        element.extract()
    for image in soup.select("img:not([src^='data:'])"):
        image.replace_with(str(image.get("alt", "")))
    return soup
