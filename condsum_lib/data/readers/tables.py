"""Rows of CSV files and workbooks, as people save them: the header is the row that names the columns."""

import csv
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, Literal
from zipfile import BadZipFile

from condsum_lib.config.data import FileOptions
from condsum_lib.data.readers.rows import Row, Unreadable, column_key, lines, no_column, open_bytes
from condsum_lib.data.records import MAX_RECORD_CHARACTERS, too_large
from condsum_lib.errors import CondsumError, suggest

_HEADER_WITHIN = 50  # rows
_Cells = Sequence[Any]
_Numbered = tuple[int, _Cells]  # a row, with the number that a spreadsheet shows beside it


def delimited_rows(path: Path, columns: list[str], options: FileOptions) -> Iterator[Row]:
    csv.field_size_limit(MAX_RECORD_CHARACTERS)
    text = lines(path, options.encoding)
    top = list(islice(text, _HEADER_WITHIN))
    # Any line may start the header, which runs on into the next lines if a cell of it holds a line break.
    guesses = [_as_header(top[start:], columns, options) for start in range(len(top))]
    start = _find_header(list(enumerate((cells for cells, _ in guesses), 1)), columns, str(path))
    body = _parse(chain(top[start:], text), guesses[start][1], options, path, start)
    yield from _under_header(enumerate(body, start + 1), columns, str(path))


def workbook_rows(
    path: Path, columns: list[str], options: FileOptions, content: IO[bytes] | None = None
) -> Iterator[Row]:
    import openpyxl  # slow to import

    with content or open_bytes(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which are not read
        try:
            book = openpyxl.load_workbook(file, data_only=True)
        except (BadZipFile, KeyError, OSError, ValueError, SyntaxError) as error:
            raise CondsumError(
                f"{path} is not an xlsx workbook ({error}). Save it as one, or as CSV."
            ) from None
    sheets = {sheet.title: _filled_rows(sheet) for sheet in book.worksheets}
    name = _choose_sheet(sheets, columns, options.sheet, path)
    rows, where = sheets[name], f"{path}, sheet {name!r}"
    start = _find_header(rows[:_HEADER_WITHIN], columns, where)
    yield from _under_header(rows[start:], columns, where)


def _filled_rows(sheet: Any) -> list[_Numbered]:
    """A sheet without its empty rows and columns, of which one formatted cell can make a million."""
    rows: dict[int, dict[int, Any]] = defaultdict(dict)
    for (row, column), cell in sheet._cells.items():  # openpyxl's public iterators create each empty cell
        if cell.value is not None:
            rows[row][column] = _cell_value(cell)
    for merged in sheet.merged_cells.ranges:  # a cell merged downwards belongs to each of its rows
        value = rows.get(merged.min_row, {}).get(merged.min_col)
        for row in filter(rows.get, range(merged.min_row, merged.max_row + 1)):
            rows[row][merged.min_col] = value
    used = sorted(set().union(*rows.values()))
    return [(row, [rows[row].get(column) for column in used]) for row in sorted(rows)]


def _as_header(text: list[str], columns: list[str], options: FileOptions) -> tuple[list[str], str]:
    """The first row of these lines, split by the delimiter that makes it most like the header.

    A sniffer would be misled by a comma in a column's name.
    """
    guesses = []
    for delimiter in options.delimiter or ",;\t|":
        rows = _csv_reader((line[:10_000] for line in text), delimiter, options, strict=False)
        guesses.append((next(rows), delimiter))
    return min(guesses, key=lambda guess: (len(_missing_columns(guess[0], columns)), -len(guess[0])))


def _csv_reader(
    text: Iterable[str], delimiter: str, options: FileOptions, strict: bool
) -> Iterator[list[str]]:
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if options.quoted else csv.QUOTE_NONE
    return csv.reader(text, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=strict)


def _parse(
    text: Iterable[str], delimiter: str, options: FileOptions, path: Path, start: int
) -> Iterator[_Cells]:
    done = start
    try:
        for cells in _csv_reader(text, delimiter, options, strict=True):
            if delimiter == "\t" and _holds_whole_rows(cells):
                raise csv.Error("two stray quotation marks have joined whole rows into one cell")
            yield cells
            done += 1
    except csv.Error as error:
        if "field limit" in str(error):
            advice = "If it is not that long, it has an unclosed quotation mark."
            raise CondsumError(f"{too_large(f'{path}, row {done + 1}')} {advice}") from None
        raise CondsumError(
            f"{path}, row {done + 1} has a stray or unclosed quotation mark. Put the cell in quotation "
            "marks, and double those inside it. If the file quotes no cell, set quoted: false."
        ) from None


def _holds_whole_rows(cells: list[str]) -> bool:
    tabs_in_a_row = max(1, len(cells) - 1)
    return any("\n" in cell and cell.count("\t") >= tabs_in_a_row for cell in cells)


def _cell_value(cell: Any) -> Any:
    """A workbook stores 007, 5% and 1 May as other numbers, with a format. Only plain ones are certain."""
    if isinstance(cell.value, str):
        return cell.value.replace("_x000D_", "\r")  # Excel's escape, which openpyxl leaves in the text
    if isinstance(cell.value, bool) or cell.number_format in ("General", "@"):
        return cell.value
    if cell.number_format == "0" and isinstance(cell.value, int):
        return cell.value
    return Unreadable(f"{cell.value} in the format {cell.number_format!r}, not text. Enter it as text")


def _choose_sheet(
    sheets: dict[str, list[_Numbered]], columns: list[str], chosen: str | None, path: Path
) -> str:
    if not sheets:
        raise CondsumError(
            f"{path} has no sheet that can be read. Save it as an Excel Workbook, not as Strict."
        )
    if chosen and chosen not in sheets:
        raise CondsumError(f"{path} has no sheet {chosen!r}. {suggest(chosen, sheets)}")
    fitting = [
        name
        for name, rows in sheets.items()
        if any(not _missing_columns(cells, columns) for _, cells in rows[:_HEADER_WITHIN])
    ]
    if not chosen and len(fitting) > 1:
        raise CondsumError(f"{path} has these columns on several sheets. Set `sheet` to one of {fitting}.")
    return chosen or [*fitting, *sheets][0]


def _missing_columns(cells: _Cells, columns: list[str]) -> list[str]:
    present = {column_key(str(cell)[:200]) for cell in cells}
    return [column for column in columns if column_key(column) not in present]


def _find_header(numbered: Sequence[_Numbered], columns: list[str], where: str) -> int:
    rows = [cells for _, cells in numbered]
    filled = [[str(cell).strip()[:40] for cell in row if _is_filled(cell)] for row in rows]
    if not any(filled):
        raise CondsumError(
            f"{where} is empty. It needs a header row that names the columns, then the examples."
        )
    # The likeliest header lacks the fewest columns. A title has one cell, and so comes last among equals.
    best = min(
        range(len(rows)),
        key=lambda row: (len(_missing_columns(rows[row], columns)), -min(2, len(filled[row]))),
    )
    if lacking := _missing_columns(rows[best], columns):
        raise no_column(f"{where}, row {numbered[best][0]}", lacking[0], filled[best])
    return best


def _is_filled(cell: Any) -> bool:
    return cell is not None and bool(str(cell).strip())


def _under_header(rows: Iterable[_Numbered], columns: list[str], file: str) -> Iterator[Row]:
    body = iter(rows)
    start, names = next(body)
    header = [column_key(str(cell or "")) for cell in names]
    for column in columns:
        if header.count(column_key(column)) > 1:
            raise CondsumError(f"{file}, row {start} has two columns named {column!r}. Rename one.")
    needed = max(header.index(column_key(column)) for column in columns) + 1
    # Every row may end in a delimiter, or leave off unused columns. If only some do, cells may have shifted.
    first: tuple[int, int] | None = None
    for number, cells in body:
        if not any(map(_is_filled, cells)):
            continue
        first = first or (number, len(cells))
        if len(cells) < needed or any(map(_is_filled, cells[len(header) :])):
            raise _ragged(file, number, len(cells), len(header))
        if len(cells) != first[1]:
            odd = first if len(cells) == len(header) else (number, len(cells))
            raise _ragged(file, *odd, len(header))
        yield Row(dict(zip(header, cells, strict=False)), f"{file}, row {number}")


def _ragged(file: str, row: int, cells: int, expected: int) -> CondsumError:
    found = "1 cell" if cells == 1 else f"{cells} cells"
    return CondsumError(
        f"{file}, row {row} has {found} where the header has {expected}. Give every row the same number, and "
        "put quotation marks round cells that hold the delimiter or a line break."
    )
