"""Seeded hold-outs in which no document stands on both sides."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b

from condsum_lib.data.records import Record, SkipLog, compared_documents, text_key

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True, slots=True)
class RowKeys:
    """What splitting needs to know of a record, so that the texts can stay on disk."""

    split: str
    where: str
    documents: tuple[bytes, ...]  # a key each
    group: tuple[bytes, ...]  # one key, or none

    @property
    def keys(self) -> tuple[bytes, ...]:
        """Rows that share one of these belong in the same split."""
        return self.documents + self.group


def keys_of(record: Record, split: str, where: str, group: str = "") -> RowKeys:
    if "sentences" in record:  # in any order, as the same article may come shuffled
        keys = [blake2b(b"".join(sorted(map(text_key, record["sentences"]))), digest_size=12).digest()]
    else:
        keys = list(map(text_key, _linking_texts(record)))
    return RowKeys(split, where, tuple(keys), (text_key(f"group {group}"),) if group else ())


def _linking_texts(record: Record) -> list[str]:
    return compared_documents(record["documents"]) or [record["condition"] or " ".join(record["choices"])]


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
    for row in sorted(range(len(items)), key=lambda row: -SPLITS.index(items[row].split)):
        item = items[row]
        later = next((owner[key] for key in item.keys if owner.get(key, item.split) != item.split), None)
        if disjoint and later:
            skipped.add(f"{item.split} row shares a document or group with the {later} split", item.where)
        elif unique and any(key in owner for key in item.documents):
            skipped.add("repeats an earlier article", item.where)
        else:
            rows[item.split].append(row)
            owner.update(dict.fromkeys(item.keys, item.split))
    return rows


def hold_out(
    items: Sequence[RowKeys], rows: Sequence[int], sizes: Mapping[str, int], seed: int
) -> dict[str, list[int]]:
    """Move whole groups of `rows` into each split until it has its size. The rest are "train".

    Groups are drawn in the order of a seeded hash of their content, so the order of a file's rows does
    not matter, and adding a few rows moves few others. The largest group always trains.
    """
    groups = _groups(items, rows)
    order = sorted(groups, key=lambda key: blake2b(key + str(seed).encode()).digest())
    largest = max(order, key=lambda key: len(groups[key]))
    order.remove(largest)
    splits: dict[str, list[int]] = {}
    for split, size in sizes.items():
        splits[split] = []
        while len(splits[split]) < size and order:
            splits[split] += groups[order.pop()]
    splits["train"] = [row for key in [largest, *order] for row in groups[key]]
    return {split: sorted(members) for split, members in splits.items()}


def _groups(items: Sequence[RowKeys], rows: Sequence[int]) -> dict[bytes, list[int]]:
    """The rows that a chain of shared keys connects, by the least of those keys."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    linked = DisjointSet(key for row in rows for key in items[row].keys)
    for row in rows:
        for key in items[row].keys[1:]:
            linked.merge(items[row].keys[0], key)
    members = defaultdict(list)
    for row in rows:
        members[linked[items[row].keys[0]]].append(row)
    return {min(key for row in group for key in items[row].keys): group for group in members.values()}
