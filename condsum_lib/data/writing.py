"""One dataset, from its reader to a folder of Arrow files, and the token lengths that set its limits.

Texts stream; only short keys stay in memory.
"""

import json
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean, pstdev
from typing import TYPE_CHECKING, Any

from condsum_lib.config.data import DataParameters
from condsum_lib.data.catalog import Entry
from condsum_lib.data.disorder import merge_sizes, merged, shuffled, unmerged
from condsum_lib.data.prompts import aspect_source
from condsum_lib.data.readers import read_source
from condsum_lib.data.records import (
    Kind,
    Record,
    SkipLog,
    each,
    open_records,
    source_text,
    tidy,
    words,
    write_records,
)
from condsum_lib.data.sources import PlannedDataset
from condsum_lib.data.splits import SPLITS, History, RowKeys, commonest_link, given_splits, hold_out, keys_of
from condsum_lib.data.tasks import CATEGORIES, Task
from condsum_lib.data.tokens import Tokenizer
from condsum_lib.errors import CondsumError
from condsum_lib.support.files import digest
from condsum_lib.support.progress import say
from condsum_lib.support.stamp import versioned_json

if TYPE_CHECKING:
    from datasets import Dataset


_MOST_CATEGORIES = 50
_MERGE_CAP = 12  # D-CnnDM's, for a merged set that names none

SAMPLE = 1000  # records per task; a share is then right to about three points


def write_task(
    planned: PlannedDataset, params: DataParameters, folder: Path, get_tokenizer: Callable[[], Tokenizer]
) -> Task:
    entry, skipped = planned.entry, SkipLog()
    items: list[RowKeys] = []
    folder.mkdir()
    categories = _Categories()
    usable = _usable_records(planned, params, skipped, items, categories)
    write_records(usable, folder / "pool.arrow", _read_kind(entry))
    pool = open_records(folder / "pool.arrow")
    own = params.own.get(planned.name)
    history = None
    if own and not own.catalog and entry.role == "train":  # a published dataset has one split for everyone
        history = _history(planned, params, items, pool)
        items = history.with_near_copies(items)
    earlier = history.splits if history else {}
    rows, undersized = _assign_splits(entry, items, skipped, params.data_seed, earlier)
    if history:
        history.add((items[row], split) for split, members in rows.items() for row in members)
        history.save(folder)
    sizes = {split: len(members) for split, members in rows.items()}
    cause = ""
    if undersized and (link := commonest_link(items, pool, params.include_text)):
        cause = f"Rows that share a document or a group stay in one split, and {link}"
    _require_rows(planned, sizes, skipped, cause)
    if cause:
        counts = " and ".join(f"{sizes[split]:,} {split}" for split in undersized)
        say(f"{planned.name} has only {counts} examples. {cause}")
    cap = _aspect_cap(planned, pool) if entry.kind == "aspects" else None
    stored = {}
    for split in filter(rows.get, SPLITS):
        records = _examples(planned, pool, rows[split], split, cap, params, skipped)
        stored[split] = write_records(records, folder / f"{split}.arrow", entry.kind)
    _require_rows(planned, {split: count for split, (count, _) in stored.items()}, skipped)
    if skipped and planned.name in params.own:
        say(" ".join(skipped.sentences()))
    if by_column := categories.of(rows["validation"] + rows["test"], pool):
        (folder / CATEGORIES).write_text(versioned_json({"columns": by_column}), encoding="utf-8")
    del pool  # Windows cannot remove a mapped file
    (folder / "pool.arrow").unlink()

    settings = entry.model_dump(include=set(Task.model_fields))
    settings["max_aspects"] = cap
    task = Task(path=folder, name=planned.name, stored=stored, skipped=skipped, **settings)
    if measures_limits(entry):
        lengths = measure(task, "train", get_tokenizer())
        limits = {
            "max_source_tokens": entry.max_source_tokens or max(16, _mean_plus_two_sd(lengths["source"])),
            "max_summary_tokens": entry.max_summary_tokens or _mean_plus_two_sd(lengths["target"]),
        }
        task = task.model_copy(update=limits)
    return task


class _Categories:
    """The columns of a file that have a few values, which repeat. Names and ids are never copied."""

    def __init__(self) -> None:
        self.rows: dict[str, dict[str, list[int]]] = defaultdict(dict)  # by column and value

    def add(self, row: int, labels: Mapping[str, str]) -> None:
        for column, label in labels.items():
            if len(self.rows[column]) <= _MOST_CATEGORIES:
                self.rows[column].setdefault(label, []).append(row)

    def of(self, rows: list[int], pool: "Dataset") -> dict[str, dict[str, str]]:
        """By column, the value of each of these rows, by its id."""
        ids = dict(zip(rows, pool.select(rows)["id"][:], strict=True)) if self.rows else {}
        return {
            column: {ids[row]: label for label, members in groups.items() for row in members if row in ids}
            for column, groups in self.rows.items()
            if len(groups) <= min(_MOST_CATEGORIES, sum(map(len, groups.values())) / 2)
        }


def measures_limits(entry: Entry) -> bool:
    return entry.kind == "aspects" and not (entry.max_source_tokens and entry.max_summary_tokens)


def _mean_plus_two_sd(values: Sequence[int]) -> int:
    """The mean plus two standard deviations (MODABS, appendix C.3)."""
    return math.ceil(fmean(values) + 2 * pstdev(values))


def _read_kind(entry: Entry) -> Kind:
    """Articles that will be merged into aspect samples are read as ordinary records."""
    return "conditional" if entry.disorder == "merge" else entry.kind


def _usable_records(
    planned: PlannedDataset,
    params: DataParameters,
    skipped: SkipLog,
    items: list[RowKeys],
    categories: _Categories,
) -> Iterator[Record]:
    """The records that can be used, tidied and with distinct ids. Appends the keys of each to `items`."""
    entry, uses = planned.entry, Counter[str]()
    holds_out = entry.role == "evaluate" or not _held_out_shares(entry).keys() <= planned.source.files.keys()
    own = params.own.get(planned.name)
    fewest_aspects = 0 if own else entry.min_aspects
    for raw in read_source(planned.source, params.data_path, skipped, params.data_seed, holds_out):
        record = tidy(raw, _read_kind(entry))
        if reason := _reason_to_skip(record, raw, entry, fewest_aspects):
            skipped.add(reason, raw["where"])
            continue
        if own and not own.catalog:
            categories.add(len(items), raw["labels"])
            if own.task == "answer":
                _require_among_choices(record, raw["where"])
        name = raw["id"]
        while uses[name]:
            uses[raw["id"]] += 1
            name = f"{raw['id']}#{uses[raw['id']]}"
        uses[name] += 1
        items.append(keys_of(record, raw["split"], raw["where"], raw.get("group", "")))
        if len(items) % 50_000 == 0:
            say(f"{planned.name}: {len(items):,} records read")
        yield {"id": name, **record}


def _require_among_choices(record: Record, where: str) -> None:
    choices = list(map(words, record["choices"]))
    if choices and any(words(reference) not in choices for reference in record["references"]):
        raise CondsumError(
            f"{where} has a reference that is none of its choices. Give the right choice's text, and not its "
            "letter or number."
        )


def _reason_to_skip(record: Record, raw: Record, entry: Entry, fewest_aspects: int) -> str | None:
    if "sentences" in record and len(record["references"]) < fewest_aspects:
        return f"fewer than {fewest_aspects} aspects"
    if not record["references"] or not all(record["references"]):
        return "no reference"
    if "sentences" in record:
        return None if any(record["sentences"]) else "no document"
    return "no document" if ("documents" in raw or entry.disorder) and not record["documents"] else None


def _held_out_shares(entry: Entry) -> dict[str, float]:
    shares = {"test": entry.test_share, "validation": entry.validation_share}
    return {split: share for split, share in shares.items() if share}


def _history(
    planned: PlannedDataset, params: DataParameters, items: list[RowKeys], pool: "Dataset"
) -> History:
    """That of the task's earlier builds with these settings, with the sketches of the present rows."""
    folder = params.out_path / "data" / planned.name
    draw = _draw(params.own[planned.name].model_dump() | {"data_seed": params.data_seed})
    history = History(folder, digest([draw, sorted({item.split for item in items})]))
    for item, record in zip(items, each(pool), strict=True):
        history.add_sketches(item, record)
    if history.is_blank:
        with suppress(CondsumError):  # the task is not built, or is damaged
            history.add(_as_stored(Task.load(folder), planned.entry, draw, history, items, pool))
    return history


def _as_stored(
    task: Task, entry: Entry, draw: list[object], history: History, items: list[RowKeys], pool: "Dataset"
) -> list[tuple[RowKeys, str]]:
    """The splits that the records of a task without a history tell, unless they are of another draw."""

    def identity(record: Record, item: RowKeys) -> object:
        if entry.kind == "aspects":  # its sentences may be in any order
            return digest(b" ".join(sorted(words(source_text(record)))).decode())
        return item.documents

    placed, splits = [], {}
    for split in task.stored:
        for stored in each(task.model_copy(update={"dropped": {}}).split(split)):
            for record in (
                unmerged(stored) if entry.disorder == "merge" and "sentences" in stored else [stored]
            ):
                history.add_sketches(item := keys_of(record, split, ""), record)
                placed.append((item, split))
                splits[identity(record, item)] = split
    present = list(map(identity, each(pool), items))
    placed += [(item, splits[key]) for item, key in zip(items, present, strict=True) if key in splits]
    has_each_split = set(map(splits.get, present)) >= {"train", *_held_out_shares(entry)}
    # Where the stamp lacks the settings, a rebuild of the same rows is taken to be for a change in them.
    settings = task.stamp.parameters
    is_same_draw = _draw(settings) == draw if "columns" in settings else set(present) != splits.keys()
    return placed if has_each_split and is_same_draw else []


def _draw(parameters: Mapping[str, Any]) -> list[object]:
    """The settings that ask for another hold-out."""
    return [
        *map(parameters.get, ("data_seed", "validation_share", "test_share")),
        parameters["columns"]["group"],
    ]


def _assign_splits(
    entry: Entry, items: list[RowKeys], skipped: SkipLog, seed: int, earlier: Mapping[bytes, str]
) -> tuple[dict[str, list[int]], list[str]]:
    """The rows of each split, and the splits that have under half the rows that they should."""
    rows = given_splits(items, skipped, disjoint=entry.role == "train", unique=entry.disorder is not None)
    if entry.role == "evaluate":
        if not rows["test"]:
            return rows | {"train": [], "test": rows["train"]}, []
        for row in rows["train"]:
            skipped.add("a training row of an evaluation set", items[row].where)
        return rows | {"train": []}, []
    least = 2 if entry.disorder == "merge" else 1
    sizes = {
        split: max(least, round(share * len(rows["train"])))
        for split, share in _held_out_shares(entry).items()
        if rows["train"] and not rows[split]
    }
    if sizes:
        rows |= hold_out(items, rows["train"], sizes, seed, earlier)
    expected = Counter(item.split for item in items) + Counter(sizes) - Counter(train=sum(sizes.values()))
    return rows, [split for split in SPLITS if items and len(rows[split]) < expected[split] / 2]


def _aspect_cap(planned: PlannedDataset, pool: "Dataset") -> int:
    if planned.entry.max_aspects or planned.entry.disorder == "merge":
        return planned.entry.max_aspects or _MERGE_CAP
    most = max(len(record["references"]) for record in each(pool.select_columns("references")))
    if most == 1:
        raise CondsumError(
            f"Every sample of {planned.name} has one aspect. Name several `references`, or a `group`, "
            "or set disorder: merge."
        )
    return most


def _examples(
    planned: PlannedDataset,
    pool: "Dataset",
    rows: list[int],
    split: str,
    cap: int | None,
    params: DataParameters,
    skipped: SkipLog,
) -> Iterator[Record]:
    """The final records of one split."""
    entry, rng = planned.entry, random.Random(f"{params.data_seed}/{split}")
    most = params.sample_size(planned.name) if split == "train" else None
    if entry.disorder == "merge":
        sizes = merge_sizes(len(rows), entry.max_merged or cap or _MERGE_CAP, rng)
        if sum(sizes) < len(rows):
            skipped.add("left over after merging", f"the {split} split")
        articles = each(pool.select(rng.sample(rows, len(rows))))
        records = merged(articles, sizes[:most], planned.source.language)
    else:
        if most and most < len(rows):
            rows = sorted(rng.sample(rows, most))
        if split == "validation" and entry.role == "train":  # so that its first rows are a fair sample
            rows = rng.sample(rows, len(rows))
        records = each(pool.select(rows))
    if split == "test" and planned.name in params.own:  # only the paper's sets leave hard samples unscored
        cap = None
    for record in records:
        if cap and len(record["references"]) > cap:
            skipped.add(f"more than {cap} aspects", f"the {split} split")
        else:
            yield shuffled(record, params.data_seed) if entry.disorder else record


def _require_rows(planned: PlannedDataset, sizes: dict[str, int], skipped: SkipLog, cause: str = "") -> None:
    for split in ("train", "validation") if planned.entry.role == "train" else ("test",):
        if not sizes.get(split):
            problem = f"{planned.name} has no {split} examples in {', '.join(planned.source.paths[:3])}."
            advice = f"{cause} Remove what they share, or add examples." if cause else "Add examples."
            if sizes.get("test") and not cause:
                advice += " For a dataset that is only scored, set `role: evaluate`."
            raise CondsumError(" ".join([problem, *skipped.sentences(), advice]))


def write_shuffled_targets(name: str, original: Task, seed: int, folder: Path) -> Task:
    """A deliberately bad task: the original's examples, each with another one's references.

    The copy has its own prompt name, so a model can tell the two apart, and no test split to be scored on.
    """
    folder.mkdir()
    stored = {}
    for split in ("train", "validation"):
        records = original.split(split)
        donors = records.select_columns("references").select(_derangement(len(records), f"{seed}/{split}"))
        mismatched = (record | donor for record, donor in zip(each(records), each(donors), strict=True))
        stored[split] = write_records(mismatched, folder / f"{split}.arrow", original.kind)
    return Task(
        path=folder,
        name=name,
        kind=original.kind,
        role=original.role,
        prompt=original.prompt.model_copy(update={"name": name}),
        language=original.language,
        synthetic=original.synthetic,
        shuffled_from=original.name,
        note=f"deliberately bad: {original.name} with its targets shuffled across examples",
        stored=stored,
    )


def _derangement(count: int, seed: str) -> list[int]:
    """A random permutation that leaves nothing in its place."""
    order = random.Random(seed).sample(range(count), count)
    following = dict(zip(order, order[1:] + order[:1], strict=True))
    return [following[row] for row in range(count)]


def tokenizer_hash(tokenizer: Tokenizer) -> str:
    state = json.loads(tokenizer.backend_tokenizer.to_str())
    return digest({key: value for key, value in state.items() if key not in ("padding", "truncation")})


def model_input(task: Task, record: Record) -> str:
    return aspect_source(record["sentences"]) if task.kind == "aspects" else task.prompt.render(record)


def measure(task: Task, split: str, tokenizer: Tokenizer) -> dict[str, list[int]]:
    """The uncut token lengths of sources and targets, on a fixed sample. Each aspect is a target."""
    records = task.split(split)
    sample = records.select(sorted(random.Random(0).sample(range(len(records)), min(SAMPLE, len(records)))))
    lengths: dict[str, list[int]] = {"source": [], "target": []}
    for record in each(sample):
        targets = record["references"] if task.kind == "aspects" else record["references"][:1]
        source, *encoded = tokenizer([model_input(task, record), *targets], verbose=False).input_ids
        lengths["source"].append(len(source))
        lengths["target"] += map(len, encoded)
    return lengths
