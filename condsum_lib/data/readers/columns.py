"""Readers for any file whose columns map onto a record's fields."""

from collections.abc import Iterator
from itertools import groupby
from unicodedata import normalize

from condsum_lib.data.disorder import segmented
from condsum_lib.data.readers.formats import Part
from condsum_lib.data.records import Record
from condsum_lib.data.sentences import split_sentences
from condsum_lib.errors import CondsumError

_LISTS = ("documents", "references", "choices")
_SPLITS = {"train": "train", "training": "train", "test": "test"} | dict.fromkeys(
    ["validation", "valid", "val", "dev"], "validation"
)


def columns(part: Part) -> Iterator[Record]:
    """A row is a record. One with nothing in a mapped field is skipped."""
    mapping = part.source.columns
    named = {f: [c] if isinstance(c, str) else c for f, c in mapping.model_dump().items() if c}
    every_column = [column for names in named.values() for column in names]
    required = [field for field in named if field not in ("id", *part.source.optional)]
    for row in part.rows(*every_column):
        texts = {field: [normalize("NFC", t) for t in row.texts(*names)] for field, names in named.items()}
        record: Record = {f: found if f in _LISTS else " ".join(found) for f, found in texts.items() if found}
        if all(row.text(column)[:200].casefold() == column.casefold() for column in every_column):
            part.skipped.add("repeats the header", row.where)
        elif empty := [field for field in required if not texts[field]]:
            part.skipped.add(f"nothing in {' or '.join(named[empty[0]])}", row.where)
        elif mapping.split and record["split"].casefold() not in _SPLITS:
            raise CondsumError(
                f"{row.where} has the split {record['split']!r}. Write train, validation or test."
            )
        else:
            split = _SPLITS[record["split"].casefold()] if mapping.split else part.split
            yield record | {"split": split, "where": row.where}


def aspect_columns(part: Part) -> Iterator[Record]:
    """A row is a sample with a reference per aspect. With a `group` column, it is one aspect of a sample."""
    if not part.source.columns.group:
        for row in columns(part):
            yield row | {"sentences": split_sentences("\n".join(row["documents"]))}
        return
    seen = set()
    for group, members in groupby(columns(part), key=lambda row: row["group"]):
        rows = list(members)
        if group in seen:
            raise CondsumError(
                f"{rows[0]['where']} is apart from the other rows of its group. Sort by that column."
            )
        if len({row["split"] for row in rows}) > 1:
            raise CondsumError(
                f"{rows[0]['where']} starts a group whose rows name different splits. Name one."
            )
        seen.add(group)
        texts, summaries = ["\n".join(r["documents"]) for r in rows], [r["references"][0] for r in rows]
        if len(set(texts)) == 1:  # each row repeats the whole source
            yield rows[0] | {"id": group, "sentences": split_sentences(texts[0]), "references": summaries}
        else:
            yield rows[0] | {"id": group} | segmented(zip(texts, summaries, strict=True))
