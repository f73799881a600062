"""Where a study's datasets come from: the catalog, its stand-ins and downloads, the user's files and rows."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from filelock import FileLock

from condsum_lib.config.base import Checked, Name
from condsum_lib.config.data import (
    SPLIT_NAMES,
    Columns,
    DataParameters,
    FileOptions,
    Limits,
    OwnData,
    with_split_names,
)
from condsum_lib.data.catalog import Entry, HubSplit, Source, Url, catalog, expand
from condsum_lib.data.prompts import ANSWER, ANSWER_INSTRUCTION, SUMMARIZE, SUMMARIZE_INSTRUCTION, Prompt
from condsum_lib.data.readers.folders import files_by_split, split_in
from condsum_lib.data.tasks import built_names
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.support.files import creating, file_hash, write_text
from condsum_lib.support.progress import say
from condsum_lib.support.stamp import read_json, write_versioned

_SETTINGS = {"role", "disorder", "note", "validation_share", "test_share", *Limits.model_fields}
_HUB_SPLITS = "splits.json"
_INHERITED = {"origin", "licence", "downloads", "obtain", "synthetic", "compared"}


@dataclass(frozen=True)
class PlannedDataset:
    name: str
    entry: Entry
    source: Source
    stands_in_for: tuple[str, ...] = ()
    lacks: str = ""  # if it is built and its files have gone: how to get them, should it need building again

    @property
    def note(self) -> str:
        standing = f"stands in for {' and '.join(self.stands_in_for)}" if self.stands_in_for else ""
        return "; ".join(filter(None, [standing, self.source.note, self.entry.note]))

    def fetch(self, data_dir: Path) -> None:
        for path in [] if self.lacks else self.source.absent_paths(data_dir):
            download(self.entry.downloads[path], data_dir / path)


def plan_study(params: DataParameters) -> tuple[dict[str, PlannedDataset], dict[str, str]]:
    """What to build, and why each other dataset is left out. Nothing is fetched yet."""
    _check_names([*params.own, *params.shuffled_targets, *catalog()])
    own = {
        name: own_entry(name, _with_hub_splits(spec, params), catalog()) for name, spec in params.own.items()
    }
    entries, names = catalog() | own, [*expand(params.from_catalog), *own]
    found = {name: _planned(name, entries[name], params) for name in names}
    absent = {name: _how_to_get(name, entries[name], params) for name in names if not found[name]}
    if fatal := [advice for name, advice in absent.items() if params.missing == "fail" or name in own]:
        way_out = "" if absent.keys() & own else "\nTo go on without, set missing: skip or missing: stand-in."
        raise CondsumError("\n".join(fatal) + way_out)

    planned = {name: dataset for name, dataset in found.items() if dataset}
    for name in list(absent):
        if other := _stand_in(entries[name], params):
            other = planned.get(other.name, other)
            planned[other.name] = replace(other, stands_in_for=(*other.stands_in_for, entries[name].title))
            del absent[name]
    if not planned:
        raise CondsumError("None of the study's datasets can be had.\n" + "\n".join(absent.values()))
    _check_originals(params.shuffled_targets, planned)
    if isinstance(sizes := params.max_train_examples, dict) and (unknown := {*sizes} - {*names, *planned}):
        name = min(unknown)
        raise CondsumError(f"max_train_examples names no dataset {name!r}. {suggest(name, names)}")
    return planned, absent


def missing_datasets(params: DataParameters) -> dict[str, str | None]:
    """The catalog datasets that the study goes on without, each with its stand-in if it has one."""
    if params.missing == "fail":
        return {}
    names = [name for name in expand(params.from_catalog) if not _planned(name, catalog()[name], params)]
    stand_ins = {name: _stand_in(catalog()[name], params) for name in names}
    return {name: other.name if other else None for name, other in stand_ins.items()}


def _stand_in(entry: Entry, params: DataParameters) -> PlannedDataset | None:
    if params.missing == "stand-in":
        for name in entry.stand_ins:
            if planned := _planned(name, catalog()[name], params):
                return planned
    return None


def _check_originals(copies: dict[str, str], planned: dict[str, PlannedDataset]) -> None:
    usable = [name for name, p in planned.items() if (p.entry.kind, p.entry.role) == ("conditional", "train")]
    for name, original in copies.items():
        if original not in usable:
            raise CondsumError(
                f"shuffled_targets makes {name} from {original!r}, which is not a conditional training task "
                f"of this study. {suggest(original, usable) if usable else 'Add one to `datasets`.'}"
            )


def _check_names(names: list[str]) -> None:
    folded = [name.casefold() for name in names]  # names are folders, and some file systems ignore case
    for name in names:
        if folded.count(name.casefold()) > 1:
            raise CondsumError(f"Two datasets have the name {name!r}. Choose a new one for yours.")


def _planned(name: str, entry: Entry, params: DataParameters) -> PlannedDataset | None:
    """From the first source whose files are all here, else from one that downloads, else as it was built."""
    for source in entry.sources:
        if not source.absent_paths(params.data_path):
            return PlannedDataset(name, entry, source)
    for source in entry.sources if params.download else ():
        if all(path in entry.downloads for path in source.absent_paths(params.data_path)):
            return PlannedDataset(name, entry, source)
    if name in built_names(params.out_path):
        return PlannedDataset(name, entry, entry.sources[0], lacks=_how_to_get(name, entry, params))
    return None


def _how_to_get(name: str, entry: Entry, params: DataParameters) -> str:
    lacking = [str(params.data_path / path) for path in entry.sources[0].absent_paths(params.data_path)]
    downloads = any(set(source.paths) <= entry.downloads.keys() for source in entry.sources)
    return f"{name} lacks {', '.join(lacking)}. {'Set download: true.' if downloads else entry.obtain}"


# One of the user's datasets, as a catalog entry.


def own_entry(name: str, spec: OwnData, catalog: Mapping[str, Entry]) -> Entry:
    instruction = ANSWER_INSTRUCTION if spec.task == "answer" else SUMMARIZE_INSTRUCTION
    values: dict[str, Any] = {"title": name, "kind": "aspects" if spec.task == "aspects" else "conditional"}
    origin = _from_catalog(name, spec, catalog) if spec.catalog else _from_files(spec)
    compared = spec.model_dump(include={"compared"}, exclude_none=True)
    if spec.question:  # another dataset that asks the same has not seen this one's answers
        compared.setdefault("compared", ["documents", "references"])
    values |= {"prompt": _prompt(name, spec), "instruction": instruction}
    values |= spec.model_dump(include=_SETTINGS) | origin | compared
    if spec.template or spec.prompt_name is not None:  # the user's wording holds in either style
        del values["instruction"]
    return Entry.check(values)


def _prompt(name: str, spec: OwnData) -> Prompt:
    for field in _unread_fields(spec):
        if getattr(spec.columns, field) or (field == "condition" and spec.question):
            raise CondsumError(f"The template of {name} lacks {{{field}}}, so no model would see it. Add it.")
    prompt_name = name if spec.prompt_name is None else spec.prompt_name
    return Prompt.check({"name": prompt_name, "template": _template(spec)})


def _template(spec: OwnData) -> str:
    return spec.template or (ANSWER if spec.task == "answer" else SUMMARIZE)


def _unread_fields(spec: OwnData) -> list[str]:
    """The fields that the task's model never sees."""
    unread = [
        field for field in ("condition", "documents", "choices") if f"{{{field}}}" not in _template(spec)
    ]
    return [*unread, "condition"] if spec.task == "aspects" else unread


def _reads_samples(spec: OwnData) -> bool:
    """Do the files hold aspect samples, rather than single summaries?"""
    return spec.task == "aspects" and spec.disorder != "merge"


def _from_files(spec: OwnData) -> dict[str, Any]:
    files: dict[str, Any] = {}
    downloads = {}
    if spec.hub:
        for split, name in (spec.hub_splits or {"train": "train"}).items():
            files[split] = f"{_hub_folder(spec)}/{name}.parquet"
            downloads[files[split]] = HubSplit(hub=spec.hub, config=spec.hub_config, split=name)
    else:
        files = {split: list(map(str, paths)) for split, paths in files_by_split(spec).items()}
    source = spec.model_dump(include={"columns", "question", *FileOptions.model_fields}) | {
        "reader": "aspect_columns" if _reads_samples(spec) else "columns",
        "own_reader": spec.reader,
        "files": files,
        "optional": ["documents"] if spec.task == "answer" and spec.columns.condition else [],
        "tried": True,
    }
    if spec.columns == Columns():
        source["own_names"] = [field for field in Columns.model_fields if field not in _unread_fields(spec)]
        source["optional"] = ["condition", "documents"] if spec.task == "answer" else ["condition"]
    return {
        "origin": spec.hub or "your files",
        "licence": "",
        "sources": [source],
        "downloads": downloads,
        "obtain": "Check `path`: a relative one starts at the folder that holds params/ and notebooks/.",
    }


def _hub_folder(spec: OwnData) -> str:
    return f"hub/{spec.hub}/{spec.hub_config or 'default'}"


def _with_hub_splits(spec: OwnData, params: DataParameters) -> OwnData:
    """With the splits that the Hub listed, unless the entry names its own. `test` goes before `test_hard`."""
    listing = params.data_path / _hub_folder(spec) / _HUB_SPLITS
    if not spec.hub or spec.hub_splits or not listing.exists():
        return spec
    names, chosen = read_json(listing, "Remove its folder.", lambda file: file["splits"]), {}
    for split in filter(None, map(split_in, names)):
        found = [name for name in names if name == split] or [
            name for name in names if split_in(name) == split
        ]
        if len(found) > 1:
            raise CondsumError(f"{spec.hub} has the {split} splits {found}. Choose one in `hub_splits`.")
        chosen[split] = found[0]
    if spec.role == "evaluate" and "test" in chosen:
        chosen.pop("train", None)
    return spec.model_copy(update={"hub_splits": chosen})


def _from_catalog(name: str, spec: OwnData, catalog: Mapping[str, Entry]) -> dict[str, Any]:
    """A catalog dataset's files and reader, under the user's settings."""
    if (base := catalog.get(str(spec.catalog))) is None:
        raise CondsumError(f"The catalog has no {spec.catalog!r}. {suggest(str(spec.catalog), catalog)}")
    holds_samples = base.kind == "aspects" and base.disorder != "merge"
    if holds_samples != _reads_samples(spec):
        fix = "task: aspects, and no merge" if holds_samples else "disorder: merge to make it an aspect task"
        raise CondsumError(f"{name} is built from {spec.catalog}, which needs {fix}.")
    values = base.model_dump(include=_INHERITED)
    sources = [source.model_copy(update={"language": spec.language}) for source in base.sources]
    values["sources"] = list(map(_with_training_files, sources)) if spec.role == "train" else sources
    if base.kind == "conditional" and not {"task", "template"} & spec.model_fields_set:
        prompt_name = base.prompt.name if spec.prompt_name is None else spec.prompt_name
        values["prompt"] = base.prompt.model_copy(update={"name": prompt_name})
        values["instruction"] = base.instruction
    return values


def _with_training_files(source: Source) -> Source:
    """A set that was published for evaluation trains on its first file."""
    (_, first), *others = source.files.items()
    return source.model_copy(update={"files": {"train": first, **dict(others)}})


# Fetching open datasets. A file appears under its own name only when it is whole.


def list_hub_splits(params: DataParameters) -> None:
    """Ask the Hub once for the splits of each dataset whose entry names none, and of which none is here."""
    for name, spec in params.own.items():
        if not (spec.hub and params.download) or spec.hub_splits:
            continue
        folder = params.data_path / _hub_folder(spec)
        if not (folder / _HUB_SPLITS).exists() and not (folder / "train.parquet").exists():
            import datasets  # slow to import

            try:
                names = datasets.get_dataset_split_names(spec.hub, spec.hub_config)
            except Exception as error:  # `datasets` lets through the errors of its HTTP client
                if name not in built_names(params.out_path):  # a built task outlives its files
                    raise CondsumError(f"Could not download {spec.hub} from the Hub: {error}") from error
            else:
                write_versioned(folder / _HUB_SPLITS, {"splits": names})


def download(origin: Url | HubSplit, target: Path) -> None:
    """Fetch `target` unless it exists. A Hub split is saved as Parquet."""
    name = origin.url if isinstance(origin, Url) else f"{origin.hub} ({origin.split}) from the Hub"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name(f".{target.name}.lock")):  # studies may share a data_dir
            if target.exists():
                return
            say(f"Downloading {name}")
            with creating(target) as draft:
                if isinstance(origin, Url):
                    _from_url(origin, draft)
                else:
                    _from_hub(origin, draft)
    except (OSError, HTTPException, ValueError) as error:
        raise CondsumError(
            f"Could not download {name}: {str(error).rstrip('.')}. Run this again, or put the file at "
            f"{target}. To go on without it, set download: false and missing: skip."
        ) from error


def _from_url(origin: Url, draft: Path) -> None:
    with urlopen(origin.url, timeout=60) as response, draft.open("wb") as file:
        shutil.copyfileobj(response, file)
        if response.length:  # the bytes that the server promised and did not send
            raise ValueError("it was cut short")
    if origin.sha256 and file_hash(draft) != origin.sha256:
        raise ValueError("its checksum is wrong, so it was cut short or has changed")


def _from_hub(origin: HubSplit, draft: Path) -> None:
    import datasets  # slow to import

    try:
        dataset = datasets.load_dataset(
            origin.hub, origin.config, split=origin.split, revision=origin.revision
        )
    except Exception as error:  # `datasets` lets through the errors of its HTTP client and of every parser
        raise ValueError(str(error) or type(error).__name__) from error
    dataset.to_parquet(draft)


# Datasets that are given as rows in memory. They are saved as JSONL, and read like any other file.


class _FileName(Checked):
    """A dataset's name becomes a file's, so it is checked before anything is written."""

    own: Name


@contextmanager
def restoring_rows_on_failure(out_dir: Path) -> Iterator[None]:
    """A failed build leaves the last good one in place, and so must leave the rows that it was built from."""
    saved = {file: file.read_bytes() for file in out_dir.glob("rows/*.jsonl")}
    try:
        yield
    except BaseException:
        for file, content in saved.items():
            if file.read_bytes() != content:
                write_text(file, content.decode())
        raise


def with_rows_saved(own: Mapping[str, Any], out_dir: Path) -> dict[str, Any]:
    """The `own` parameter, with a `path` in place of any rows. Rows may come by split, as paths may."""
    entries = {}
    for name, given in own.items():
        entry = dict(given) if isinstance(given, Mapping | Checked) else {"rows": given}
        if entry and entry.keys() <= SPLIT_NAMES.keys():
            entry = {"rows": entry}
        if "rows" not in entry:
            entries[name] = given
            continue
        if "path" in entry:
            raise CondsumError(f"{name} has both rows and a path. Give one.")
        rows = entry.pop("rows")
        rows_by_split = with_split_names(rows) if isinstance(rows, Mapping) else {"train": rows}
        _FileName.check({"own": name})
        paths = {}
        for split, members in rows_by_split.items():
            paths[split] = out_dir / "rows" / f"{name}.{split}.jsonl"
            write_text(paths[split], _json_lines(name, members))
        entries[name] = entry | {"path": paths}
    return entries


def _json_lines(name: str, rows: Any) -> str:
    if hasattr(rows, "notna"):  # a DataFrame, which has several ways to write a gap
        if rows.ndim != 2 or rows.columns.has_duplicates:
            raise CondsumError(f"The rows of {name} need a DataFrame in which each column has its own name.")
        rows = rows.astype(object).where(rows.notna(), None).to_dict("records")
    if isinstance(rows, str | Mapping) or not isinstance(rows, Iterable):
        raise CondsumError(
            f"The rows of {name} are a DataFrame or a list of dictionaries. For a file, give a `path`."
        )
    lines = []
    for number, row in enumerate(rows, 1):
        try:
            lines.append(json.dumps(row, default=_plain) + "\n")
        except (TypeError, RecursionError) as error:
            raise CondsumError(f"Row {number} of {name} cannot be saved: {error}.") from None
    return "".join(lines)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"it holds a {type(value).__name__}, which is not text")
