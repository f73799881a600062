"""Executed notebooks as one HTML file that needs no network.

The page has a chapter for each notebook, made of blocks, and then an appendix on where the results came from.
"""

import hashlib
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from bs4 import BeautifulSoup
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from plotly.offline import get_plotlyjs
from pygments.formatters import HtmlFormatter

from condsum_lib.config import NOTEBOOKS
from condsum_lib.data import Task, open_tasks
from condsum_lib.errors import CondsumError
from condsum_lib.runs import Manifest, Run, find_runs, named_runs
from condsum_lib.runs.folder import provenance, readable_manifests
from condsum_lib.study.project import ERROR_MARKER, INJECTED, notebook_digest, tags
from condsum_lib.study.report.blocks import Block, code_block, output_blocks, prose_html
from condsum_lib.study.report.executions import Execution
from condsum_lib.support.files import digest, replacing
from condsum_lib.support.paths import without_paths

RESULTS = "06_compare_runs"
_WITH_OUTPUT = "only-with-output"  # tags prose that means nothing unless the next cell shows something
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
    chapters = _build_chapters(executions)
    appendix = Appendix.gather(executions)
    title = title or (chapters[0].title if len(chapters) == 1 else "Report")
    page = _render(title, executions, chapters, appendix)
    if len(page) > SIZE_LIMIT:
        _drop_figures(chapters, len(page) - SIZE_LIMIT)
        page = _render(title, executions, chapters, appendix)
    with replacing(target) as draft:
        draft.write_bytes(page)


# The chapters


@dataclass
class Chapter:
    """A notebook: one execution in full, and only the outputs of any others."""

    anchor: str
    execution: Execution
    title: str = ""
    headings: dict[str, str] = field(default_factory=dict)  # anchor -> text, for the contents list
    blocks: list[Block] = field(default_factory=list)
    repeats: dict[Execution, list[Block]] = field(default_factory=dict)

    @property
    def repeated_blocks(self) -> list[Block]:
        return [block for blocks in self.repeats.values() for block in blocks]


def _build_chapters(executions: Sequence[Execution]) -> list[Chapter]:
    groups: dict[tuple[str, str], list[Execution]] = {}
    for execution in sorted(executions, key=lambda execution: execution.name != RESULTS):
        if execution.notebook.cells:
            groups.setdefault((execution.name, notebook_digest(execution.notebook)), []).append(execution)
    return [_chapter(f"s{number}", group) for number, group in enumerate(groups.values(), 1)]


def _chapter(anchor: str, executions: Sequence[Execution]) -> Chapter:
    first, *others = sorted(executions, key=lambda execution: execution.status != "finished")
    chapter = Chapter(anchor, first, repeats={other: _outputs(other) for other in others})
    cells, silent = first.notebook.cells, set[int]()
    for place, (cell, following) in enumerate(pairwise(cells)):
        if _WITH_OUTPUT in tags(cell) and not following.get("outputs"):
            silent |= {place, place + 1}
    for cell in (cell for place, cell in enumerate(cells) if place not in silent):
        if cell.cell_type == "markdown" and ERROR_MARKER not in tags(cell):
            _add_prose(chapter, prose_html(cell.source, cell.get("attachments"), first.folder))
        elif cell.cell_type == "code" and cell.source.strip():
            _add_code(chapter.blocks, cell.source)
            chapter.blocks += output_blocks(cell.get("outputs", []))
    chapter.title = chapter.title or first.name
    return chapter


def _add_prose(chapter: Chapter, prose: BeautifulSoup) -> None:
    """The notebook's first `# Title` names the chapter, and its other headings move one level down."""
    for heading in prose.select("h1, h2, h3, h4, h5"):
        if heading.name == "h1" and not chapter.title:
            chapter.title = heading.extract().get_text()
            continue
        if heading.name in ("h1", "h2"):
            heading["id"] = anchor = f"{chapter.anchor}-{len(chapter.headings) + 1}"
            chapter.headings[anchor] = heading.get_text()
        heading.name = f"h{max(3, int(heading.name[1]) + 1)}"
    chapter.blocks.append(Block("prose", str(prose)))


def _add_code(blocks: list[Block], source: str) -> None:
    """Cells with nothing between them share one fold."""
    if blocks and blocks[-1].kind == "code":
        blocks[-1].content += code_block(source).content
    else:
        blocks.append(code_block(source))


def _outputs(execution: Execution) -> list[Block]:
    blocks = []
    for cell in execution.notebook.cells:
        if INJECTED in tags(cell):
            blocks.append(code_block(cell.source))
        blocks += output_blocks(cell.get("outputs", []))
    return blocks


# The appendix


@dataclass(frozen=True)
class Parameter:
    name: str
    values: list[str]  # more than one in a grid
    given: bool  # rather than left at its default
    meaning: str


@dataclass(frozen=True)
class Appendix:
    parameters: dict[str, list[Parameter]]  # by notebook
    tasks: list[Task]
    runs: list[tuple[str, Manifest]]  # each after its name, which a run of another study may share
    environments: list[tuple[list[str], dict[str, Any]]]  # what ran there, and its provenance

    @classmethod
    def gather(cls, executions: Sequence[Execution]) -> Self:
        out_dirs = sorted({execution.out_path for execution in executions if execution.out_path})
        by_folder = {run.path.resolve(): found for out in out_dirs for run, found in _runs(out).items()}
        runs = list(by_folder.values())
        names = dict.fromkeys(execution.name for execution in executions)
        parameters = {name: _parameters([each for each in executions if each.name == name]) for name in names}
        return cls(
            parameters={name: rows for name, rows in parameters.items() if rows},
            tasks=[task for out in out_dirs for task in _tasks(out)],
            runs=runs,
            environments=_environments(executions, runs),
        )


def _parameters(executions: Sequence[Execution]) -> list[Parameter]:
    """Every parameter of one notebook, over all its executions. Those that were given come first."""
    given = [execution.parameters for execution in executions if execution.parameters]
    model = NOTEBOOKS.get(executions[0].name)
    fields = model.model_fields if model and given else {}
    defaults = model.check({}).model_dump(mode="json") if model and given else {}
    rows = []
    for name in dict.fromkeys([*defaults, *(name for values in given for name in values)]):
        values = dict.fromkeys(str(each.get(name, defaults.get(name))) for each in given)
        meaning = fields[name].description if name in fields else None
        rows.append(Parameter(name, list(values), any(name in each for each in given), meaning or ""))
    return sorted(rows, key=lambda row: not row.given)


def _tasks(out: Path) -> list[Task]:
    try:
        return list(open_tasks(out).values())
    except CondsumError:  # nothing is built; if the build failed, its chapter says so
        return []


def _runs(out: Path) -> dict[Run, tuple[str, Manifest]]:
    try:
        return {each.run: (each.label, each.manifest) for each in named_runs(out) if each.run}
    except CondsumError:  # a damaged plan must not cost the whole report
        return {run: (run.path.name, found) for run, found in readable_manifests(find_runs(out)).items()}


def _environments(
    executions: Sequence[Execution], runs: Sequence[tuple[str, Manifest]]
) -> list[tuple[list[str], dict[str, Any]]]:
    """Each distinct machine and set of versions: a study can move between machines."""
    records = [(execution.label, execution.provenance) for execution in executions if execution.provenance]
    records += [(name, manifest.provenance) for name, manifest in runs]
    distinct: dict[str, tuple[list[str], dict[str, Any]]] = {}
    for name, record in records:
        names, _ = distinct.setdefault(digest(record), ([], record))
        names.append(name)
    return list(distinct.values()) or [([], provenance())]


# The page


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
    paths = [
        [execution.paths for execution in executions],
        [run.paths for _, run in appendix.runs],
        [task.stamp.files for task in appendix.tasks],
    ]
    content, script, rest = page.partition(scripts[0])  # the policy holds the scripts' hashes
    return (without_paths(content, paths) + script + rest).encode(errors="replace")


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
    """Leave out figures and examples until the page fits: a grid's repeats first, the results never."""
    repeated = [block for chapter in chapters for block in chapter.repeated_blocks]
    others = [block for chapter in chapters if chapter.execution.name != RESULTS for block in chapter.blocks]
    for figure in [*_largest_figures(repeated), *_largest_figures(others)]:
        if excess <= 0:
            return
        lost = "A set of examples" if figure.kind == "examples" else "A figure"
        notice = f"{lost} is left out to keep this file small. The executed notebook has it."
        excess -= len(figure.content) - len(notice)
        figure.kind, figure.content = "notice", notice


def _largest_figures(blocks: Sequence[Block]) -> list[Block]:
    figures = [block for block in blocks if block.kind in ("figure", "image", "examples")]
    return sorted(figures, key=lambda figure: len(figure.content), reverse=True)
