"""A cell's code and outputs, as the blocks that the page's template lays out."""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from jinja2.utils import htmlsafe_json_dumps
from nbconvert.filters import strip_ansi
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers.python import PythonLexer

from condsum_lib.workflow.report.markup import computed_markdown_html, formula_html, output_html
from condsum_lib.workflow.report.narrow import PHONE_WIDTH, narrow_frames, narrow_layout

PLOTLY = "application/vnd.plotly.v1+json"
_WIDGET = "application/vnd.jupyter.widget-view+json"
# tqdm's two forms, "45%|████  |" and "[00:03, 9.1it/s]", and the text of a progress widget.
_PROGRESS_BAR = re.compile(r"\d%\|.*\||\[\d[\d:]+[<,].*(/s|s/\w+).*\]|(Int|Float)Progress\(")
_LONGEST_TEXT = 200  # lines


@dataclass
class Block:
    """`content` is HTML for prose, code and html; JSON for a figure; a data URL for an image; else text."""

    kind: Literal["prose", "code", "html", "figure", "image", "text", "stderr", "error", "notice"]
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
        return Block("html", output_html(data["text/html"]))
    if "image/svg+xml" in data:
        encoded = b64encode(data["image/svg+xml"].encode()).decode()
        return Block("image", f"data:image/svg+xml;base64,{encoded}")
    for kind in ("image/png", "image/jpeg", "image/gif"):
        if kind in data:
            return Block("image", f"data:{kind};base64,{data[kind]}")
    if "text/markdown" in data:
        return Block("prose", computed_markdown_html(data["text/markdown"]))
    if "text/latex" in data:
        return Block("prose", formula_html(data["text/latex"].strip().strip("$"), "block"))
    if _WIDGET in data:  # its saved state is never read, so a malformed one does no harm
        notice = "An interactive control stands here. Open the notebook in JupyterLab to use it."
        return Block("notice", "" if _PROGRESS_BAR.search(text) else notice)
    return Block("text", _shortened(strip_ansi(text).split("\n")))
