"""Readers for any file whose columns map onto a record's fields."""

import re
from collections.abc import Iterator
from itertools import chain, groupby, product
from unicodedata import normalize

from condsum_lib.config.data import SPLIT_NAMES
from condsum_lib.data.disorder import segmented
from condsum_lib.data.readers.formats import RawSplit, file_rows
from condsum_lib.data.readers.rows import Row, column_key, columns_in
from condsum_lib.data.records import Record
from condsum_lib.data.sentences import split_sentences
from condsum_lib.errors import CondsumError
from condsum_lib.support.progress import say

_LISTS = ("documents", "references", "choices")
# How pandas and `datasets` save a list or an object in a table: ['a', 'b'], ['a' 'b'] or [{'text': 'a'}].
_PRINTED = re.compile(r"""\[+\s*['"].*['"]\s*\]+|\[?\{'\w+': .*\}\]?""", re.DOTALL)


def columns(raw: RawSplit) -> Iterator[Record]:
    """A row is a record. One with nothing in a mapped field is skipped."""
    mapping = raw.source.columns.model_dump()
    mapped = {
        field: [named] if isinstance(named, str) else named for field, named in mapping.items() if named
    }
    essential = [field for field in ("documents", "references") if field not in raw.source.optional]
    needed = [column for name in chain(*mapped.values()) for column in columns_in(name)] or essential
    printed = []
    for path in raw.paths:
        for number, row in enumerate(file_rows(path, needed, raw.source, raw.skipped)):
            if number == 0:
                _refuse_reference_in_source(row, mapped)
            if all(_repeats_name(row[column], column) for column in needed):
                raw.skipped.add("repeats the header", row.where)
            elif record := _record(row, mapped or _own_names(row, essential, raw), raw):
                if _has_printed_list(record):
                    printed.append(row.where)
                yield record
    if printed:
        say(
            f"In {len(printed):,} of the rows a cell looks like a printed list, and is read as one text "
            f"(first in {printed[0]}). If it is a list, save the data as JSONL or Parquet, which hold lists."
        )


def _refuse_reference_in_source(row: Row, mapped: dict[str, list[str]]) -> None:
    """Under `each`, one field has several names, such as `answer` and `questions.answer`."""

    def read_by(*fields: str) -> list[str]:
        return [column for field in fields for name in mapped.get(field, ()) for column in columns_in(name)]

    for source, reference in product(read_by("documents", "condition"), read_by("references")):
        ends = {column_key(column.rpartition(".")[2]) for column in (source, reference)}
        if len(ends) == 1 and row[source] == row[reference] and (source == reference or row[source]):
            is_chat = column_key(source).startswith("messages")
            advice = "Chat messages need no `columns`: remove them." if is_chat else "Give each its own."
            raise CondsumError(
                f"{row.where}: {reference!r} is both the reference and a part of the input, so a model would "
                f"read the answer. {advice}"
            )


def _has_printed_list(record: Record) -> bool:
    texts = [record.get("condition", ""), *(text for field in _LISTS for text in record.get(field, ()))]
    return any(map(_PRINTED.fullmatch, texts))


def _repeats_name(cell: object, column: str) -> bool:
    return isinstance(cell, str) and column_key(cell[:200]) == column_key(column)


def _own_names(row: Row, essential: list[str], raw: RawSplit) -> dict[str, list[str]]:
    """The column of each field, where a row's keys are the fields' own names."""
    allowed = raw.source.own_names
    lists = {column_key(key) for path in raw.source.each for key in path.split(".")}
    # A chat is whole by itself, so whatever else its row has is a description.
    names = [name for name in row.names if name in allowed or not (name in lists or row.has("messages"))]
    for name in names:
        if name not in allowed:
            raise CondsumError(
                f"{row.where} has {name!r}, which this task does not read. Rename it to one of "
                f"{', '.join(allowed)}, or say in `columns` which column holds each of them."
            )
    return {field: [field] for field in [*essential, *names]}


def _record(row: Row, mapped: dict[str, list[str]], raw: RawSplit) -> Record | None:
    record: Record = {"split": raw.split, "where": row.where, "labels": row.labels()}
    if raw.source.question:
        record["condition"] = normalize("NFC", raw.source.question)
    for field, names in mapped.items():
        found = [row.one_text(*names)] if field == "condition" else row.texts(*names)
        if texts := [normalize("NFC", text) for text in found if text]:
            record[field] = texts if field in _LISTS else " ".join(texts)
        elif field not in ("id", *raw.source.optional) and not (field == "condition" and raw.source.question):
            raw.skipped.add(f"nothing in {' or '.join(names)}", row.where)
            return None
    if record["split"].casefold() not in SPLIT_NAMES:
        raise CondsumError(f"{row.where} has the split {record['split']!r}. Write train, validation or test.")
    return record | {"split": SPLIT_NAMES[record["split"].casefold()]}


def aspect_columns(raw: RawSplit) -> Iterator[Record]:
    """A row is a sample with a reference per aspect. With a `group`, it is one aspect of a sample."""
    language, seen = raw.source.language, set()
    for group, members in groupby(columns(raw), key=lambda row: row.get("group")):
        if group is None:
            yield from (row | {"sentences": split_sentences(_text(row), language)} for row in members)
            continue
        rows = list(members)
        where = rows[0]["where"]
        if group in seen:
            raise CondsumError(f"{where} is apart from the other rows of its group. Sort by that column.")
        if len({row["split"] for row in rows}) > 1:
            raise CondsumError(f"{where} starts a group whose rows name different splits. Name one.")
        seen.add(group)
        texts, summaries = [_text(row) for row in rows], [row["references"][0] for row in rows]
        if len(set(texts)) == 1:  # each row repeats the whole source
            sample = {"sentences": split_sentences(texts[0], language), "references": summaries}
        else:
            sample = segmented(zip(texts, summaries, strict=True), language)
        yield rows[0] | {"id": group} | sample


def _text(row: Record) -> str:
    return "\n\n".join(row["documents"])  # a single line break would not end a sentence
