"""The datasets that condsum knows by name. The YAML files beside this one declare them."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from condsum_lib.data.catalog.entries import Entry
from condsum_lib.errors import CondsumError, suggest


@cache
def _declared(section: str) -> dict[str, Any]:
    files = sorted(Path(__file__).parent.glob("*.yaml"))
    sections = (yaml.safe_load(file.read_bytes()).get(section, {}) for file in files)
    return {name: value for values in sections for name, value in values.items()}


@cache
def catalog() -> dict[str, Entry]:
    downloads, entries = _declared("downloads"), {}
    for name, values in _declared("datasets").items():
        paths = [path for source in Entry.check(values).sources for path in source.paths]
        fetchable = {path: downloads[path] for path in paths if path in downloads}
        entries[name] = Entry.check(values | {"downloads": fetchable})
    return entries


def is_training_split(name: str, evaluation_set: str) -> bool:
    """Whether a dataset is the training split of an evaluation set, as qmsum_train is of qmsum."""
    return name in catalog() and catalog()[name].training_split_of == evaluation_set


def expand(names: Iterable[str]) -> list[str]:
    """Dataset names, with each collection replaced by its members."""
    datasets, collections = _declared("datasets"), _declared("collections")
    expanded = [member for name in names for member in collections.get(name, [name])]
    for name in expanded:
        if name not in datasets:
            raise CondsumError(
                f"The catalog has no dataset {name!r}. {suggest(name, [*datasets, *collections])}"
            )
    return list(dict.fromkeys(expanded))
