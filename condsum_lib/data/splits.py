"""Seeded hold-outs in which no document stands on both sides, and the user's rows never change sides."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import blake2b
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from condsum_lib.data.overlap import near_copies, sketch
from condsum_lib.data.records import Record, SkipLog, compared_documents, text_key

SPLITS = ("train", "validation", "test")
_HISTORY = pa.schema({"draw": pa.string(), "key": pa.binary(), "split": pa.string(), "sketch": pa.binary()})


@dataclass(frozen=True, slots=True)
class RowKeys:
    """What splitting needs to know of a record, so that the texts can stay on disk."""

    split: str
    where: str
    documents: tuple[bytes, ...]  # a key each
    group: tuple[bytes, ...]  # one key, or none
    copies: tuple[bytes, ...] = ()  # the keys of its documents' near-copies

    @property
    def keys(self) -> tuple[bytes, ...]:
        """Rows that share one of these belong in the same split."""
        return self.documents + self.group + self.copies


def keys_of(record: Record, split: str, where: str, group: str = "") -> RowKeys:
    if "sentences" in record:  # in any order, as the same article may come shuffled
        keys = [blake2b(b"".join(sorted(map(text_key, record["sentences"]))), digest_size=12).digest()]
    else:
        keys = list(map(text_key, _linking_texts(record)))
    return RowKeys(split, where, tuple(keys), (text_key(f"group {group}"),) if group else ())


def _linking_texts(record: Record) -> list[str]:
    if "sentences" in record:
        return [" ".join(sorted(record["sentences"]))]
    return compared_documents(record["documents"]) or [record["condition"] or " ".join(record["choices"])]


class History:
    """The split of every text that one of the user's datasets has held, so that no rebuild moves a row.

    A text that is removed stays on record, as it may come back. `draw` names the settings of the hold-out,
    and each draw has its own history.
    """

    FILE = "history.arrow"

    def __init__(self, folder: Path, draw: str) -> None:
        self.draw = draw
        stored = _HISTORY.empty_table()
        with suppress(OSError, ValueError), pa.OSFile(str(folder / self.FILE)) as file:
            stored = pa.ipc.open_stream(file).read_all()
        self.is_blank = not stored.num_rows
        self._other_draws = stored.filter(pc.field("draw") != draw)
        this_draw = stored.filter(pc.field("draw") == draw)
        keys = this_draw["key"].to_pylist()
        self.splits: dict[bytes, str] = dict(zip(keys, this_draw["split"].to_pylist(), strict=True))
        self._sketches: dict[bytes, bytes] = dict(zip(keys, this_draw["sketch"].to_pylist(), strict=True))

    def add_sketches(self, item: RowKeys, record: Record) -> None:
        for key, text in zip(item.documents, _linking_texts(record), strict=True):
            self._sketches[key] = self._sketches.get(key) or sketch(text)

    def with_near_copies(self, items: Iterable[RowKeys]) -> list[RowKeys]:
        """The rows, each linked to its near-copies: other rows, and its own text before an edit."""
        copies = near_copies({key: found for key, found in self._sketches.items() if found})
        return [
            replace(item, copies=tuple(other for key in item.documents for other in copies.get(key, ())))
            for item in items
        ]

    def add(self, placed: Iterable[tuple[RowKeys, str]]) -> None:
        for item, split in placed:
            for key in item.keys:  # a text that has been trained on is never again fit for testing
                self.splits[key] = min(split, self.splits.get(key, split), key=SPLITS.index)

    def save(self, folder: Path) -> None:
        sketches = [self._sketches.get(key, b"") for key in self.splits]
        columns = [[self.draw] * len(sketches), list(self.splits), list(self.splits.values()), sketches]
        with pa.OSFile(str(folder / self.FILE), "wb") as file, pa.ipc.new_stream(file, _HISTORY) as writer:
            writer.write_table(pa.concat_tables([self._other_draws, pa.table(columns, schema=_HISTORY)]))


def commonest_link(items: Sequence[RowKeys], records: Sequence[Record], quote: bool) -> str:
    """A sentence on what the most rows share, or "" if no two share anything."""
    key, count = Counter(key for item in items for key in dict.fromkeys(item.keys)).most_common(1)[0]
    if count == 1:
        return ""
    row = next(row for row, item in enumerate(items) if key in item.keys)
    first = items[row]
    shared = "one `group`" if key in first.group else "one text"
    if quote and key in first.documents and "documents" in records[row]:
        text = _linking_texts(records[row])[first.documents.index(key)]
        shared = f"the text {text[:60] + '…'!r}"
    return f"{count:,} of {len(items):,} rows share {shared}, first in {first.where}."


def given_splits(
    items: Sequence[RowKeys], skipped: SkipLog, *, disjoint: bool, unique: bool
) -> dict[str, list[int]]:
    """Rows by the split that their files give them.

    If `disjoint`, a document belongs to the last split that has it; if `unique`, to one row only.
    """
    rows: dict[str, list[int]] = {split: [] for split in SPLITS}
    owner: dict[bytes, str] = {}
    used: set[bytes] = set()
    for row in sorted(range(len(items)), key=lambda row: -SPLITS.index(items[row].split)):
        item = items[row]
        later = next((owner[key] for key in item.keys if owner.get(key, item.split) != item.split), None)
        if disjoint and later:
            skipped.add(f"{item.split} row shares a document or group with the {later} split", item.where)
        elif unique and used.intersection(item.documents):
            skipped.add("repeats an earlier article", item.where)
        else:
            rows[item.split].append(row)
            owner.update(dict.fromkeys(item.keys, item.split))
            used.update(item.documents)
    return rows


def hold_out(
    items: Sequence[RowKeys],
    rows: Sequence[int],
    sizes: Mapping[str, int],
    seed: int,
    earlier: Mapping[bytes, str],
) -> dict[str, list[int]]:
    """Move whole groups of `rows` into each split until it has its size. The rest are "train".

    A group with a key in `earlier` keeps that split, or the first of several. New groups are drawn in the
    order of a seeded hash of their content, so the order of a file's rows does not matter. The largest
    group is never drawn.
    """
    groups = _groups(items, rows)
    order = sorted(groups, key=lambda key: blake2b(key + str(seed).encode()).digest())
    largest = max(order, key=lambda key: len(groups[key]))
    drawn: dict[str, list[bytes]] = {split: [] for split in ["train", *sizes]}
    new = []
    for name in order:
        known = {earlier.get(key) for row in groups[name] for key in items[row].keys}
        split = next((split for split in SPLITS if split in known and split in drawn), None)
        if split or name == largest:
            drawn[split or "train"].append(name)
        else:
            new.append(name)
    for split, size in sizes.items():
        count = sum(len(groups[name]) for name in drawn[split])
        while count < size and new:
            drawn[split].append(new.pop())
            count += len(groups[drawn[split][-1]])
    drawn["train"] += new
    for names in drawn.values():  # a split whose rows have all been removed borrows one group
        if not names and len(lender := max(drawn.values(), key=len)) > 1:
            names.append(lender.pop())
    return {split: sorted(row for name in names for row in groups[name]) for split, names in drawn.items()}


def _groups(items: Sequence[RowKeys], rows: Sequence[int]) -> dict[bytes, list[int]]:
    """The rows that a chain of shared keys connects, by the least key of their documents and groups."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    linked = DisjointSet(key for row in rows for key in items[row].keys)
    for row in rows:
        for key in items[row].keys[1:]:
            linked.merge(items[row].keys[0], key)
    members = defaultdict(list)
    for row in rows:
        members[linked[items[row].keys[0]]].append(row)
    return {
        min(key for row in group for key in items[row].documents + items[row].group): group
        for group in members.values()
    }
