"""Tables as CSV, Markdown and LaTeX, laid out as the user chose. In each, a cell's text stays text."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, Self

import pandas as pd

from condsum_lib.errors import CondsumError, suggest
from condsum_lib.support.files import TABLE_SUFFIXES, remove, replacing, write_text

BLANK = "–"
RUN_TABLE = "runs"

_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_FIGURE = r"[\[+-]*\d([-+\d\s.,*±\[\]()e]|seeds)*"  # a number, with any star, spread or interval
_NO_FIGURE = r"–|((not run|not scored|failed|missing|running|interrupted|withheld)(, )?)+"
_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
_MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]<>|$&~!]|^[#+-](?= )")
# pandas' own escaping lets through `[` and `*`, which a line break would read as its arguments.
_LATEX_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "–": "--"}
    | {"±": r"$\pm$", "−": "$-$", "≤": r"$\leq$", "≥": r"$\geq$", "λ": r"$\lambda$", "Λ": r"$\Lambda$"}
    | {letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεζηθικμνξπρστυφχψω"}
    | {letter: f"$\\{unicodedata.name(letter).split()[-1].title()}$" for letter in "ΓΔΘΞΠΣΦΨΩ"}
)
_MINUS = re.compile(r"(?<![^\s\[(=])-(?=\d)")
_LONGEST_UNWRAPPED = 60  # characters in a LaTeX cell
_COLUMN_WIDTH = 60  # characters; a wider table spans both columns of a paper


class ScoreLine(NamedTuple):
    """A line of `scores.csv`."""

    dataset: str
    system: str
    seed: int | None
    metric: str
    value: float
    n: int


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    caption: str
    cells: pd.DataFrame  # text
    notes: Sequence[str] = ()
    scores: Sequence[ScoreLine] = ()  # those of its figures that only this table computes
    bold: Collection[tuple[int, str]] = ()  # cells, by row and heading

    @classmethod
    def of(
        cls,
        name: str,
        caption: str,
        lines: Sequence[Mapping[str, str]],
        notes: Sequence[str] = (),
        bold: Collection[tuple[int, str]] = (),
    ) -> Self:
        """A table of these lines, without blank columns, repeated notes, or notes on marks that it lacks."""
        cells = pd.DataFrame(lines).fillna(BLANK)
        unused = tuple(mark for mark in "*±" if not any(mark in cell for cell in cells.to_numpy().flat))
        kept = [note for note in dict.fromkeys(notes) if note and not note.startswith(unused)]
        return cls(name, caption, cells.loc[:, (cells != BLANK).any()], kept, bold=bold)

    def _marked_up(self, escaped: Callable[[str], str], bold: str) -> pd.DataFrame:
        cells = self.cells.map(escaped)
        for row, column in self.bold:
            cells.loc[row, column] = bold % cells.loc[row, column]
        return cells.rename(columns=escaped)

    def holds_words(self, column: str) -> bool:
        """Words stand to the left, and numbers to the right."""
        is_numeric = all(re.fullmatch(f"{_FIGURE}|{_NO_FIGURE}", cell) for cell in self.cells[column])
        return column == self.cells.columns[0] or not is_numeric

    def markdown(self) -> str:
        cells = self._marked_up(_markdown_text, "**%s**")
        alignment = ["left" if self.holds_words(column) else "right" for column in self.cells.columns]
        grid = cells.to_markdown(index=False, disable_numparse=True, colalign=alignment)
        paragraphs = [f"**{_markdown_text(self.caption)}**", grid, *map(_markdown_text, self.notes)]
        return "\n\n".join(paragraphs) + "\n"

    def latex(self) -> str:
        """A `table` environment, labelled tab:NAME. It needs the booktabs and graphicx packages."""
        cells = self._marked_up(_latex_text, r"\textbf{%s}")
        alignment = "".join(map(self._latex_column, self.cells.columns))
        tabular = cells.to_latex(index=False, column_format=alignment, escape=False, longtable=False).rstrip()
        caption = _latex_text(" ".join([f"{self.caption}.", *self.notes]))
        width = sum(2 + max(map(len, [column, *self.cells[column]])) for column in self.cells)
        environment = "table*" if width > _COLUMN_WIDTH else "table"
        lines = [
            rf"\begin{{{environment}}}",
            r"\centering",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # shrunk only if too wide
            re.sub(r"(?<=\d)\{\*\}(?=\}? [&\\])", r"\\rlap{*}", tabular) + "}",  # digits stay in line
            rf"\caption{{{caption}}}",
            rf"\label{{tab:{self.name}}}",
            rf"\end{{{environment}}}",
        ]
        return "\n".join(lines) + "\n"

    def _latex_column(self, column: str) -> str:
        if not self.holds_words(column):
            return "r"
        width = 22 if column == self.cells.columns[0] else 40  # the scores beside a name need room
        return f"p{{{width}em}}" if self.cells[column].str.len().max() > _LONGEST_UNWRAPPED else "l"


def _markdown_text(text: str) -> str:
    return _MARKDOWN_MARKS.sub(r"\\\g<0>", " ".join(text.split()))


def _latex_text(text: str) -> str:
    return _MINUS.sub("−", " ".join(text.split())).translate(_LATEX_ESCAPES)


def spreadsheet_text(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe.

    >>> [spreadsheet_text(cell) for cell in ("=A1", "-0.5", "lead")]
    ["'=A1", '-0.5', 'lead']
    """
    risky = isinstance(cell, str) and _FORMULA_START.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def write_csv(frame: pd.DataFrame, path: Path, encoding: str = "utf-8") -> None:
    """A CSV file in which no cell is a formula."""
    safe = frame.astype(object).where(frame.notna(), "").map(spreadsheet_text)
    with replacing(path) as draft:
        safe.rename(columns=spreadsheet_text).to_csv(draft, index=False, encoding=encoding)


def export(tables: Sequence[Table], folder: Path) -> None:
    """Write each table as CSV, Markdown and LaTeX.

    Tables that include the table of runs are a study's whole set, and replace all that condsum wrote there.
    """
    for table in tables:
        write_csv(table.cells, folder / f"{table.name}.csv")
        write_text(folder / f"{table.name}.md", table.markdown())
        write_text(folder / f"{table.name}.tex", table.latex())
    names = {table.name for table in tables}
    if RUN_TABLE in names:
        for file in sorted(folder.glob("[!.]*")):
            if file.suffix in TABLE_SUFFIXES and file.stem not in names:
                remove(file)


@dataclass(frozen=True)
class TableLayout:
    """Notebook 06's `rows`, `columns` and `names`. A column goes by its name in `scores.csv`, or heading."""

    rows: Sequence[str] | None = None
    columns: Sequence[str] | None = None
    names: Mapping[str, str] = field(default_factory=dict)

    def name(self, *aliases: str) -> str:
        """The user's name for a system or a column, or else the last of its aliases."""
        return next((self.names[alias] for alias in aliases if alias in self.names), aliases[-1])

    def check(self, systems: Collection[str], columns: Collection[str]) -> None:
        """Refuse what no table has, since a misspelt name would otherwise drop a row in silence."""
        for parameter, given, known in [
            ("names", self.names, {*systems, *columns}),
            ("rows", self.rows or [], systems),
            ("columns", self.columns or [], columns),
        ]:
            for wanted in given:
                is_glob = parameter != "names" and any(fnmatchcase(name, wanted) for name in known)
                if wanted not in known and not is_glob:
                    advice = suggest(wanted, known)
                    raise CondsumError(f"Parameter {parameter} holds {wanted!r}, but no table does. {advice}")


def chosen_places(wanted: Sequence[str], aliases: Sequence[Sequence[str]]) -> list[int]:
    """The places of the rows or columns that these names or globs ask for, in that order.

    >>> chosen_places(["lead", "mtft*"], [["mtft a"], ["copy"], ["Lead-3", "lead"], ["mtft b"]])
    [2, 0, 3]
    """
    places = (
        place
        for pattern in wanted
        for place, names in enumerate(aliases)
        if any(name == pattern or fnmatchcase(name, pattern) for name in names)
    )
    return list(dict.fromkeys(places))
