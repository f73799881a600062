"""Executed notebooks as one HTML file that needs no network.

The page has a chapter for each notebook, made of blocks, and then an appendix on where the results came from.
"""

import hashlib
from base64 import b64encode
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from plotly.offline import get_plotlyjs
from pygments.formatters import HtmlFormatter

from condsum_lib.support.files import replacing
from condsum_lib.workflow.report.appendix import Appendix
from condsum_lib.workflow.report.blocks import Block
from condsum_lib.workflow.report.chapters import RESULTS, Chapter, build_chapters
from condsum_lib.workflow.report.executions import Execution

SIZE_LIMIT = 7_800_000  # bytes; under 8 MB, a report goes by e-mail
_HERE = Path(__file__).parent
_TEMPLATES = Environment(
    loader=FileSystemLoader(_HERE),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_report(
    executions: Sequence[Execution], target: Path, title: str | None = None, include_text: bool = True
) -> None:
    """The report quotes no dataset if `include_text` is off here, or was in any of the executions."""
    if not include_text or any(execution.include_text is False for execution in executions):
        executions = [execution.without_text() for execution in executions]
    chapters = build_chapters(executions)
    appendix = Appendix.gather(executions)
    title = title or (chapters[0].title if len(chapters) == 1 else "Report")
    page = _render(title, executions, chapters, appendix)
    if len(page) > SIZE_LIMIT:
        _drop_figures(chapters, len(page) - SIZE_LIMIT)
        page = _render(title, executions, chapters, appendix)
    with replacing(target) as draft:
        draft.write_bytes(page)


def _render(
    title: str, executions: Sequence[Execution], chapters: Sequence[Chapter], appendix: Appendix
) -> bytes:
    blocks = [block for chapter in chapters for block in [*chapter.blocks, *chapter.repeated_blocks]]
    has_figures = any(block.kind == "figure" for block in blocks)
    scripts = [get_plotlyjs()] if has_figures else []
    scripts.append((_HERE / "page.js").read_text(encoding="utf-8"))
    page = _TEMPLATES.get_template("page.html").render(
        title=title,
        date=datetime.now(UTC),
        executions=executions,
        chapters=chapters,
        appendix=appendix,
        scripts=scripts,
        policy=_content_policy(scripts),
        code_style=HtmlFormatter(style="friendly", nobackground=True).get_style_defs(".highlight"),
    )
    return page.encode(errors="replace")


def _content_policy(scripts: Sequence[str]) -> str:
    """Make the browser refuse every request, and every script but ours, whatever the notebooks hold."""
    hashes = [
        f"'sha256-{b64encode(hashlib.sha256(script.encode()).digest()).decode()}'" for script in scripts
    ]
    return (
        "default-src 'none'; img-src data: blob:; style-src 'unsafe-inline'; form-action 'none'; "
        f"script-src 'unsafe-eval' {' '.join(hashes)}"  # plotly's WebGL traces compile code
    )


def _drop_figures(chapters: Sequence[Chapter], excess: int) -> None:
    """Leave out figures until the page fits: a grid's repeated runs lose theirs first, the results never."""
    repeated = [block for chapter in chapters for block in chapter.repeated_blocks]
    others = [block for chapter in chapters if chapter.execution.name != RESULTS for block in chapter.blocks]
    for figure in [*_largest_figures(repeated), *_largest_figures(others)]:
        if excess <= 0:
            return
        notice = "A figure is left out to keep this file small. The executed notebook has it."
        excess -= len(figure.content) - len(notice)
        figure.kind, figure.content = "notice", notice


def _largest_figures(blocks: Sequence[Block]) -> list[Block]:
    figures = [block for block in blocks if block.kind in ("figure", "image")]
    return sorted(figures, key=lambda figure: len(figure.content), reverse=True)
