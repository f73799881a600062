"""Which datasets a study builds and from which files: the catalog's, their stand-ins and the user's own."""

from dataclasses import dataclass, replace
from pathlib import Path

from condsum_lib.config.data import DataParameters
from condsum_lib.data.catalog import catalog, expand
from condsum_lib.data.catalog.entries import Entry, Source
from condsum_lib.data.downloads import download
from condsum_lib.data.own import own_entry
from condsum_lib.errors import CondsumError, suggest


@dataclass(frozen=True)
class PlannedDataset:
    name: str
    entry: Entry
    source: Source
    stands_in_for: tuple[str, ...] = ()

    @property
    def note(self) -> str:
        standing = f"stands in for {' and '.join(self.stands_in_for)}" if self.stands_in_for else ""
        return "; ".join(filter(None, [standing, self.source.note, self.entry.note]))

    def fetch(self, data_dir: Path) -> None:
        for path in self.source.absent_paths(data_dir):
            download(self.entry.downloads[path], data_dir / path)


def plan_study(params: DataParameters) -> tuple[dict[str, PlannedDataset], dict[str, str]]:
    """What to build, and why each other dataset is left out. Nothing is fetched yet."""
    _check_names([*params.own, *params.shuffled_targets, *catalog()])
    own = {name: own_entry(name, spec, catalog()) for name, spec in params.own.items()}
    entries, names = catalog() | own, [*expand(params.datasets), *own]
    sources = {name: _usable_source(entry, params) for name, entry in entries.items()}
    absent = {name: _how_to_get(name, entries[name], params) for name in names if not sources[name]}
    if fatal := [advice for name, advice in absent.items() if params.missing == "fail" or name in own]:
        way_out = "" if absent.keys() & own else "\nTo go on without, set missing: skip or missing: stand-in."
        raise CondsumError("\n".join(fatal) + way_out)

    planned = {
        name: PlannedDataset(name, entries[name], source) for name in names if (source := sources[name])
    }
    for name in list(absent):
        if other := _stand_in(entries[name], params):
            found = planned.get(other.name, other)
            planned[other.name] = replace(found, stands_in_for=(*found.stands_in_for, entries[name].title))
            del absent[name]
    if not planned:
        raise CondsumError("None of the study's datasets can be had.\n" + "\n".join(absent.values()))
    _check_originals(params.shuffled_targets, planned)
    return planned, absent


def missing_datasets(params: DataParameters) -> dict[str, str | None]:
    """The catalog datasets that the study goes on without, each with its stand-in if it has one."""
    if params.missing == "fail":
        return {}
    names = [name for name in expand(params.datasets) if not _usable_source(catalog()[name], params)]
    stand_ins = {name: _stand_in(catalog()[name], params) for name in names}
    return {name: other.name if other else None for name, other in stand_ins.items()}


def _stand_in(entry: Entry, params: DataParameters) -> PlannedDataset | None:
    if params.missing == "stand-in":
        for name in entry.stand_ins:
            if source := _usable_source(catalog()[name], params):
                return PlannedDataset(name, catalog()[name], source)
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


def _usable_source(entry: Entry, params: DataParameters) -> Source | None:
    """The first source whose files are all here, or else the first that can be downloaded."""
    for source in entry.sources:
        if not source.absent_paths(params.data_path):
            return source
    if params.download:
        for source in entry.sources:
            if all(path in entry.downloads for path in source.absent_paths(params.data_path)):
                return source
    return None


def _how_to_get(name: str, entry: Entry, params: DataParameters) -> str:
    lacking = [str(params.data_path / path) for path in entry.sources[0].absent_paths(params.data_path)]
    downloads = any(set(source.paths) <= entry.downloads.keys() for source in entry.sources)
    return f"{name} lacks {', '.join(lacking)}. {'Set download: true.' if downloads else entry.obtain}"
