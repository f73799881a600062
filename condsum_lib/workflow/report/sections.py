"""The report's order: results first, and one section per notebook however often a grid ran it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bs4 import BeautifulSoup

from condsum_lib.workflow.notebooks import ERROR_MARKER, INJECTED, source_digest, tags
from condsum_lib.workflow.report.blocks import Block, code_block, output_blocks
from condsum_lib.workflow.report.chapters import Chapter
from condsum_lib.workflow.report.markup import prose_html

RESULTS = "06_compare_runs"


@dataclass
class Repeat:
    """A further execution of a section's notebook. It shows its outputs, but not the same prose again."""

    chapter: Chapter
    blocks: list[Block]


@dataclass
class Section:
    anchor: str
    chapter: Chapter
    title: str = ""
    headings: dict[str, str] = field(default_factory=dict)  # anchor -> text, for the contents list
    blocks: list[Block] = field(default_factory=list)
    repeats: list[Repeat] = field(default_factory=list)

    def all_blocks(self) -> list[Block]:
        return [*self.blocks, *(block for repeat in self.repeats for block in repeat.blocks)]


def build_sections(chapters: Sequence[Chapter]) -> list[Section]:
    groups: dict[tuple[str, str], list[Chapter]] = {}
    for chapter in sorted(chapters, key=lambda chapter: chapter.name != RESULTS):
        if chapter.notebook.cells:
            groups.setdefault((chapter.name, source_digest(chapter.notebook)), []).append(chapter)
    return [_section(f"s{number}", group) for number, group in enumerate(groups.values(), 1)]


def _section(anchor: str, chapters: Sequence[Chapter]) -> Section:
    first, *others = sorted(chapters, key=lambda chapter: chapter.status != "finished")
    section = Section(anchor, first, repeats=[Repeat(other, _outputs(other)) for other in others])
    for cell in first.notebook.cells:
        if cell.cell_type == "markdown" and ERROR_MARKER not in tags(cell):
            _add_prose(section, prose_html(cell.source, cell.get("attachments"), first.folder))
        elif cell.cell_type == "code" and cell.source.strip():
            _add_code(section.blocks, cell.source)
            section.blocks += output_blocks(cell.get("outputs", []))
    section.title = section.title or first.name
    return section


def _add_prose(section: Section, prose: BeautifulSoup) -> None:
    """The notebook's first `# Title` names the section, and its other headings move one level down."""
    for heading in prose.select("h1, h2, h3, h4, h5"):
        if heading.name == "h1" and not section.title:
            section.title = heading.extract().get_text()
            continue
        if heading.name in ("h1", "h2"):
            heading["id"] = anchor = f"{section.anchor}-{len(section.headings) + 1}"
            section.headings[anchor] = heading.get_text()
        heading.name = f"h{max(3, int(heading.name[1]) + 1)}"
    section.blocks.append(Block("prose", str(prose)))


def _add_code(blocks: list[Block], source: str) -> None:
    """Cells with nothing between them share one fold."""
    if blocks and blocks[-1].kind == "code":
        blocks[-1].content += code_block(source).content
    else:
        blocks.append(code_block(source))


def _outputs(chapter: Chapter) -> list[Block]:
    blocks = []
    for cell in chapter.notebook.cells:
        if INJECTED in tags(cell):
            blocks.append(code_block(cell.source))
        blocks += output_blocks(cell.get("outputs", []))
    return blocks
