"""Rows of every file format, and the files of one split, which a reader is handed."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from condsum_lib.config.data import FileOptions
from condsum_lib.data.catalog import Source
from condsum_lib.data.readers.rows import Row, lines, open_bytes, reading, suffix_of, whole_text
from condsum_lib.data.readers.tables import delimited_rows, workbook_rows
from condsum_lib.data.records import MAX_RECORD_CHARACTERS, SkipLog, too_large
from condsum_lib.errors import CondsumError
from condsum_lib.support.files import visible
from condsum_lib.support.plugins import load_function


@dataclass(frozen=True)
class RawSplit:
    """The files of one split."""

    split: str
    paths: list[Path]
    source: Source
    skipped: SkipLog
    seed: int = 0

    def rows(self, *columns: str) -> Iterator[Row]:
        """The rows of the first file, which must have these columns."""
        return file_rows(self.paths[0], list(columns), self.source, self.skipped)


def file_rows(
    path: Path, columns: list[str], options: FileOptions, skipped: SkipLog | None = None
) -> Iterator[Row]:
    """The rows of a file or folder in any format, one at a time. The first must have these columns."""
    rows = _stored_rows(path, options.each or columns, options)
    if options.each:
        rows = _elements(rows, options, columns, SkipLog() if skipped is None else skipped)
    with reading(path):
        for number, row in enumerate(rows):
            if number == 0:  # a later row that lacks a column is only incomplete
                row.require(columns)
            yield row


def _elements(
    rows: Iterator[Row], options: FileOptions, columns: list[str], skipped: SkipLog
) -> Iterator[Row]:
    lists = options.each
    reference_columns = options.columns.references if isinstance(options, Source) else []
    for number, row in enumerate(rows):
        if number == 0:
            row.require(lists)
        if not (elements := [element for path in lists for element in row.each(path, columns)]):
            skipped.add(f"nothing in {' or '.join(lists)}", row.where)
        for column in reference_columns:
            _refuse_shared_list(row, elements, column)
        yield from elements


def _refuse_shared_list(row: Row, elements: list[Row], column: str) -> None:
    """A list of answers that stands beside the questions would give every question all the answers."""
    answers = row[column]
    if isinstance(answers, list) and len(answers) > 1 and elements and elements[0][column] == answers:
        raise CondsumError(
            f"{row.where}, column {column!r} is a list outside the one that `each` names, so every example "
            "would get all of it as references. Name a key of the elements, or pair the lists in a `reader`."
        )


def _stored_rows(path: Path, columns: list[str], options: FileOptions) -> Iterator[Row]:
    if isinstance(options, Source) and options.own_reader:
        return _own_rows(options.own_reader, path)
    read = _folder_rows if path.is_dir() else _FORMATS.get(suffix_of(path))
    if read is None:
        raise CondsumError(
            f"{path} is in no known format. Save it as one of: {', '.join(_FORMATS)}. Or give it a `reader`."
        )
    return read(path, columns, options)


def _own_rows(reader: str, path: Path) -> Iterator[Row]:
    """The rows that a user's function makes of a file or a folder."""
    read, number = load_function(reader), 0
    try:
        for number, value in enumerate(read(path), 1):
            yield _object_row(value, f"{path}, row {number} from {reader}")
    except CondsumError:
        raise
    except Exception as error:  # the user's function may raise anything
        raise CondsumError(
            f"{reader} failed at row {number + 1} of {path}. {type(error).__name__}: {error}"
        ) from error


def _decode(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text, parse_int=str, parse_float=str)  # numbers stay as they were written
    except (json.JSONDecodeError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        why = getattr(error, "msg", "nested too deeply")
        raise CondsumError(
            f"{path}, line {line} is not valid JSON ({why}). A .json file holds one list of objects, and a "
            ".jsonl file one object a line."
        ) from None


def _object_row(value: Any, where: str) -> Row:
    if not isinstance(value, dict):
        raise CondsumError(f'{where} is not an object. Write each example as {{"column": "text", ...}}.')
    return Row(value, where)


def json_lines(path: Path, columns: list[str], options: FileOptions) -> Iterator[Row]:
    for number, line in enumerate(lines(path, options.encoding), 1):
        if line.strip():
            yield _object_row(_decode(line.rstrip(), path, number), f"{path}, line {number}")


def _json_rows(path: Path, columns: list[str], options: FileOptions) -> Iterator[Row]:
    """One object; a list of them, bare or as an object's only list; or objects by id, which becomes `key`."""
    value = _decode(whole_text(path, options.encoding), path)
    if isinstance(value, dict) and _is_one_row(Row(value, str(path)), columns, options):
        value = [value]
    elif isinstance(value, dict) and all(isinstance(item, dict) for item in value.values()):
        value = [{"key": key, **item} for key, item in value.items()]
    elif isinstance(value, dict) and len(lists := [v for v in value.values() if isinstance(v, list)]) == 1:
        value = lists[0]
    if not isinstance(value, list):
        raise CondsumError(f'{path} holds no list of examples. Write it as [{{"column": "text", ...}}, ...].')
    for number, item in enumerate(value, 1):
        yield _object_row(item, f"{path}, item {number}")


def _is_one_row(whole: Row, columns: list[str], options: FileOptions) -> bool:
    """A table that is stored by column has the columns as keys too, but none of them holds a single text."""
    cells = [whole[column.partition(".")[0]] for column in columns]
    return None not in cells and (bool(options.each) or any(isinstance(cell, str) for cell in cells))


def _parquet_rows(path: Path, columns: list[str], options: FileOptions) -> Iterator[Row]:
    import pyarrow.parquet as pq

    # Without these two settings, a whole row group is held in memory.
    with open_bytes(path) as content, pq.ParquetFile(content, buffer_size=2**20, pre_buffer=False) as file:
        rows = (row for batch in file.iter_batches(256) for row in batch.to_pylist())
        yield from (Row(row, f"{path}, row {number}") for number, row in enumerate(rows, 1))


def _folder_rows(path: Path, columns: list[str], options: FileOptions) -> Iterator[Row]:
    """Each column is a subfolder, and the files that share a name are a row, whose `key` is that name."""
    folders = {
        sub.name: {file.stem: file for file in visible(sub, "*.[tT][xX][tT]")}
        for sub in visible(path)
        if sub.is_dir()
    }
    if not any(folders.values()):
        raise CondsumError(
            f"{path} has no .txt files in subfolders. Give each column a subfolder of its name."
        )

    def read(text_file: Path) -> str:
        text = whole_text(text_file, options.encoding, MAX_RECORD_CHARACTERS + 1)
        if len(text) > MAX_RECORD_CHARACTERS:
            raise too_large(str(text_file))
        return text

    for name in sorted(set().union(*folders.values())):
        cells = {column: read(files[name]) if name in files else None for column, files in folders.items()}
        yield Row({"key": name, **cells}, f"{path}, {name}.txt")


_FORMATS: dict[str, Callable[[Path, list[str], FileOptions], Iterator[Row]]] = {
    ".csv": delimited_rows,
    ".tsv": delimited_rows,
    ".txt": delimited_rows,
    ".xlsx": workbook_rows,
    ".json": _json_rows,
    ".jsonl": json_lines,
    ".parquet": _parquet_rows,
}
