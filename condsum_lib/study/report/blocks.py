"""A cell's prose, code and outputs as blocks of HTML that need no script and no network."""

import html
import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, Literal
from xml.etree.ElementTree import tostring

import mistune
from bs4 import BeautifulSoup
from jinja2.utils import htmlsafe_json_dumps
from latex2mathml.converter import convert_to_element
from nbconvert.filters import strip_ansi
from nbconvert.filters.markdown_mistune import InvalidNotebook, IPythonRenderer, MarkdownWithMath
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers.python import PythonLexer

from condsum_lib.study.report.figures import PHONE_WIDTH, PLOTLY, narrow_frames, narrow_layout

_WIDGET = "application/vnd.jupyter.widget-view+json"
# tqdm's two forms, "45%|████  |" and "[00:03, 9.1it/s]", and the text of a progress widget.
_PROGRESS_BAR = re.compile(r"\d%\|.*\||\[\d[\d:]+[<,].*(/s|s/\w+).*\]|(Int|Float)Progress\(")
_LONGEST_TEXT = 200  # lines
_LONG_WORD = re.compile(r"\S{25}")


@dataclass
class Block:
    """`content` is JSON for a figure; a data URL for an image; HTML for the first four kinds; else text."""

    kind: Literal["prose", "code", "html", "examples", "figure", "image", "text", "stderr", "error", "notice"]
    content: str


def code_block(source: str) -> Block:
    return Block("code", highlight(source, PythonLexer(), HtmlFormatter()))


def output_blocks(outputs: Sequence[NotebookNode]) -> list[Block]:
    blocks: list[Block] = []
    for is_stream, group in groupby(outputs, key=lambda output: output.output_type == "stream"):
        adjacent = list(group)
        blocks += _stream_blocks(adjacent) if is_stream else map(_rich_block, adjacent)
    return [block for block in blocks if block.content.strip()]


def _stream_blocks(streams: Sequence[NotebookNode]) -> Iterator[Block]:
    printed, warned = (
        _visible_lines("".join(stream.text for stream in streams if stream.name == name))
        for name in ("stdout", "stderr")
    )
    yield Block("text", _shortened(printed))
    # Under bare papermill, a progress line is in both streams.
    yield Block("stderr", _shortened([line for line in warned if line.strip() and line not in printed]))


def _visible_lines(text: str) -> list[str]:
    """The lines that a terminal would be left showing, less the progress bars."""
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in strip_ansi(text).split("\n"))
    return [line for line in lines if not _PROGRESS_BAR.search(line)]


def _shortened(lines: list[str]) -> str:
    if len(lines) > _LONGEST_TEXT:
        half = _LONGEST_TEXT // 2
        lines = [*lines[:half], f"… {len(lines) - 2 * half:,} lines left out …", *lines[-half:]]
    return "\n".join(lines).strip("\n")


def _rich_block(output: NotebookNode) -> Block:
    if output.output_type == "error":
        return Block("error", strip_ansi("\n".join(output.traceback)) or f"{output.ename}: {output.evalue}")
    data = output.get("data", {})
    text = data.get("text/plain", "")
    if PLOTLY in data:
        figure = {key: value for key, value in data[PLOTLY].items() if key in ("data", "layout", "frames")}
        figure["narrow"] = {
            "layout": narrow_layout(figure, PHONE_WIDTH),
            "frames": narrow_frames(figure, PHONE_WIDTH),
        }
        return Block("figure", str(htmlsafe_json_dumps(figure, separators=(",", ":"))))
    if "text/html" in data:
        has_sources = data["text/html"].startswith('<div class="condsum-examples')  # and so may be large
        return Block("examples" if has_sources else "html", str(_sanitized(data["text/html"])))
    if "image/svg+xml" in data:
        encoded = b64encode(data["image/svg+xml"].encode()).decode()
        return Block("image", f"data:image/svg+xml;base64,{encoded}")
    for kind in ("image/png", "image/jpeg", "image/gif"):
        if kind in data:
            return Block("image", f"data:{kind};base64,{data[kind]}")
    if "text/markdown" in data:
        return Block("prose", _computed_markdown_html(data["text/markdown"]))
    if "text/latex" in data:
        return Block("prose", _formula_html(data["text/latex"].strip().strip("$"), "block"))
    if _WIDGET in data:  # its saved state is never read, so a malformed one does no harm
        notice = "An interactive control stands here. Open the notebook in JupyterLab to use it."
        return Block("notice", "" if _PROGRESS_BAR.search(text) else notice)
    return Block("text", _shortened(strip_ansi(text).split("\n")))


# Markdown, formulas and HTML


class _OfflineRenderer(IPythonRenderer):
    def image(self, text: str, url: str, title: str | None = None) -> str:
        try:
            return super().image(text, url, title)
        except InvalidNotebook:  # a cell pasted without its attachment
            return text

    def inline_math(self, body: str) -> str:
        return _formula_html(body, "inline")

    def block_math(self, body: str) -> str:
        return _formula_html(body, "block")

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


def _computed_markdown_html(source: str) -> str:
    """Markdown that a cell displayed. It may quote documents, so tags and dollars in it stay text."""
    return str(_sanitized(str(mistune.markdown(source, escape=True, plugins=["table"]))))


def _formula_html(latex: str, display: str) -> str:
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
            cell["class"] = " ".join([*cell.get_attribute_list("class"), "long-word"])
    return soup
