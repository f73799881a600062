"""Rows of every file format, and the files of one split, which a reader is handed."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from condsum_lib.config.data import FileOptions
from condsum_lib.data.catalog import Source
from condsum_lib.data.readers.rows import (
    Row,
    column_key,
    document_text,
    lines,
    no_column,
    open_bytes,
    reading,
    suffix_of,
    whole_text,
)
from condsum_lib.data.readers.tables import delimited_rows, workbook_rows
from condsum_lib.data.records import SkipLog, each, open_records
from condsum_lib.data.transcripts import CAPTIONS
from condsum_lib.errors import CondsumError
from condsum_lib.support.files import visible
from condsum_lib.support.plugins import Plugin, blaming

_MAX_DEPTH = 100
_ABOUT_THE_DATA = re.compile(r"(readme|licen[cs]e|metadata|dataset_(infos?|dict))\..*|~\$.*", re.IGNORECASE)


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
    """The rows of a file or folder in any format, one at a time. Some row must have each of these columns."""

    def stored() -> Iterator[Row]:
        return _stored_rows(path, options.each or columns, options)

    def rows(log: SkipLog) -> Iterator[Row]:
        found = stored()
        if options.each:
            found = _elements(_having(options.each, found, stored), options, columns, log)
        return (_with_chat_read(row, columns) for row in found)

    with reading(path):
        yield from _having(columns, rows(SkipLog() if skipped is None else skipped), lambda: rows(SkipLog()))


def _having(columns: list[str], rows: Iterator[Row], again: Callable[[], Iterator[Row]]) -> Iterator[Row]:
    """A key that the first row leaves out is looked for in the others. If none has it, it is a mistake."""
    for first in islice(rows, 1):
        for column in columns:
            if not first.has(column) and not any(row.has(column) for row in again()):
                raise no_column(first.where, column, first.cells)
        yield first
    yield from rows


def _with_chat_read(row: Row, columns: list[str]) -> Row:
    """A chat, as the columns that are asked for and that its row lacks.

    For `references`, it ends at the last assistant turn. To be summarized, it loses only a final answer.
    """
    lacking = [
        name for name in ("document", "documents", "references") if name in columns and not row.has(name)
    ]
    if not lacking or not row.has("messages") or row.has("documents"):
        return row
    turns = [(turn.text("role").capitalize(), _content(turn)) for turn in row.each("messages")]
    answers = [place for place, (role, _) in enumerate(turns) if role == "Assistant"]
    is_answered = "references" in lacking or (len(turns) - 1 in answers and not row.has("references"))
    end = answers[-1] if answers and is_answered else len(turns)
    asked = [(role, text) for role, text in turns[:end] if text]
    source = asked[0][1] if len(asked) == 1 else "\n".join(f"{role}: {text}" for role, text in asked)
    cells = {
        "document": source,
        "documents": source,
        "references": [text for _, text in turns[end : end + 1]],
    }
    return Row(row.cells | {name: cells[name] for name in ["documents", *lacking]}, row.where)


def _content(turn: Row) -> str:
    return "\n".join(turn.texts("content.text" if isinstance(turn["content"], list) else "content"))


def _elements(
    rows: Iterator[Row], options: FileOptions, columns: list[str], skipped: SkipLog
) -> Iterator[Row]:
    lists = options.each
    reference_columns = options.columns.references if isinstance(options, Source) else []
    for row in rows:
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
    read = _FORMATS.get(suffix_of(path))
    if path.is_dir():
        if (tables := tables_in(path, columns)) not in ([], [path]):
            return chain.from_iterable(_stored_rows(table, columns, options) for table in tables)
        read = _arrow_rows if _is_saved_dataset(path) else _folder_rows
    if read is None:
        raise CondsumError(
            f"{path} is in no known format. Save it as one of: {', '.join(_FORMATS)}. Or give it a `reader`."
        )
    return read(path, columns, options)


def _own_rows(reader: Plugin, path: Path) -> Iterator[Row]:
    """The rows that a user's function makes of a file or a folder."""
    read = reader.build()
    with blaming(f"{reader.spec} failed on {path}", CondsumError):
        for number, value in enumerate(read(path), 1):
            yield _object_row(value, f"{path}, row {number} from {reader.spec}")


def _decode(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text, parse_int=str, parse_float=str)  # numbers stay as they were written
    except RecursionError:
        raise _too_deep(f"{path}, line {first_line}") from None
    except json.JSONDecodeError as error:
        raise CondsumError(
            f"{path}, line {first_line + error.lineno - 1} is not valid JSON ({error.msg}). A .json file "
            "holds one list of objects, and a .jsonl file one object a line."
        ) from None


def _too_deep(where: str) -> CondsumError:
    return CondsumError(
        f"{where} is nested too deeply. The limit is {_MAX_DEPTH} levels of lists and objects."
    )


def _object_row(value: Any, where: str) -> Row:
    if not isinstance(value, dict):
        raise CondsumError(f'{where} is not an object. Write each example as {{"column": "text", ...}}.')
    level: list[Any] = [value]
    for _ in range(_MAX_DEPTH):
        cells = chain.from_iterable(outer.values() if isinstance(outer, dict) else outer for outer in level)
        if not (level := [cell for cell in cells if isinstance(cell, dict | list | tuple)]):
            return Row(value, where)
    raise _too_deep(where)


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


def _is_saved_dataset(folder: Path) -> bool:
    """Whether `Dataset.save_to_disk` wrote it. A `DatasetDict` has such a folder for each split."""
    return (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()


def _arrow_rows(path: Path, columns: list[str], options: FileOptions) -> Iterator[Row]:
    from datasets import Dataset  # slow to import

    dataset = Dataset.load_from_disk(path) if path.is_dir() else open_records(path)
    # A saved format would hide columns, or turn cells into tensors.
    for number, row in enumerate(each(dataset.with_format(None)), 1):
        yield Row(row, f"{path}, row {number}")


def tables_in(folder: Path, columns: list[str]) -> list[Path]:
    """The files of rows under a folder, and the folders that are one table each."""
    text_folders = set(map(column_key, _text_columns(folder)))
    if _is_saved_dataset(folder) or not text_folders.isdisjoint(map(column_key, columns)):
        return [folder]
    entries = [entry for entry in visible(folder) if not _ABOUT_THE_DATA.fullmatch(entry.name)]
    files = [entry for entry in entries if entry.is_file() and suffix_of(entry) in _TABLES]
    found = [*files, *(table for sub in entries if sub.is_dir() for table in tables_in(sub, columns))]
    if tables := [table for table in found if suffix_of(table) != ".txt"]:
        found = tables  # beside other formats, a .txt file is a note
    elif text_folders:
        return [folder]  # its reader will say which column it lacks
    stems = [table.with_name(table.name.removesuffix(".gz")).with_suffix("") for table in found]
    if len(set(stems)) < len(stems):
        twice = Counter(stems).most_common(1)[0][0]
        raise CondsumError(f"{twice} is there in two formats. Name one, as in `path: {folder.name}/*.jsonl`.")
    return found


def _text_columns(folder: Path) -> dict[str, list[Path]]:
    """The text files in each subfolder that has any."""
    found = {
        sub.name: [
            file for kind in (*CAPTIONS, ".txt") for file in visible(sub) if file.suffix.lower() == kind
        ]
        for sub in visible(folder)
        if sub.is_dir()
    }
    return {column: files for column, files in found.items() if files}


def _folder_rows(path: Path, columns: list[str], options: FileOptions) -> Iterator[Row]:
    """Each column is a subfolder, and the files that share a name are a row, whose `key` is that name."""
    # Of a meeting that is there in several formats, the last is read: the .txt, or else the .vtt.
    folders = {column: {file.stem: file for file in files} for column, files in _text_columns(path).items()}
    if not folders:
        raise CondsumError(
            f"{path} holds no data. It needs files of rows ({', '.join(_TABLES)}), or a subfolder of text "
            "files for each column."
        )
    for name in sorted(set().union(*folders.values())):
        files = {column: files[name] for column, files in folders.items() if name in files}
        cells = {column: document_text(file, options.encoding) for column, file in files.items()}
        yield Row({"key": name} | dict.fromkeys(folders) | cells, f"{path}, {min(files.values()).name}")


def _caption_rows(path: Path, columns: list[str], options: FileOptions) -> Iterator[Row]:
    yield Row({"key": path.stem, "document": document_text(path, options.encoding)}, str(path))


_Reader = Callable[[Path, list[str], FileOptions], Iterator[Row]]
_TABLES: dict[str, _Reader] = {
    ".csv": delimited_rows,
    ".tsv": delimited_rows,
    ".txt": delimited_rows,
    ".xlsx": workbook_rows,
    ".json": _json_rows,
    ".jsonl": json_lines,
    ".parquet": _parquet_rows,
    ".arrow": _arrow_rows,
}
_FORMATS = _TABLES | dict.fromkeys(CAPTIONS, _caption_rows)
