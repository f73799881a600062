"""Whether a dataset that the first release built came from the inputs that the user has now.

That release stored one hash, of the user's inputs together with its own code and catalog. So the hash is
made again here, from today's inputs and from that code and catalog, which `version1.json` preserves.
"""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from condsum_lib.config.data import DataParameters, OwnData
from condsum_lib.data.catalog import Entry
from condsum_lib.data.sources import own_entry
from condsum_lib.support.files import digest


def hashes(
    name: str, params: DataParameters, files: Mapping[str, object], inputs: Mapping[str, str]
) -> list[str]:
    """The `built_from` of each of the dataset's sources that reads these files, given by path and hash."""
    entry = _own_entry(name, params.own[name]) if name in params.own else _released().get(name)
    if not entry:
        return []
    shared = {
        "entry": entry,
        "code": _released()["_code"],
        "files": list(files.values()),
        "parameters": [params.data_seed, params.max_train_examples],
        "tokenizer": inputs.get("tokenizer"),
    }
    return [digest(shared | {"source": source}) for source in entry["sources"]]


def copy_hash(inputs: list[Any]) -> str:
    return digest([*inputs, _released()["_code"]])


def _own_entry(name: str, spec: OwnData) -> dict[str, Any] | None:
    """What that release made of these settings. One that it did not have, such as `each`, alters the hash."""
    catalog = {key: Entry.check(entry) for key, entry in _released().items() if key == spec.catalog}
    if spec.catalog and not catalog:
        return None
    entry, example = own_entry(name, spec, catalog), _released()["demo_facets"]
    sources = [
        source.model_dump(exclude_defaults=True) | source.model_dump(include=set(example["sources"][0]))
        for source in entry.sources
    ]
    return entry.model_dump(include=set(example)) | {"sources": sources}


@cache
def _released() -> dict[str, Any]:
    return json.loads(Path(__file__).with_suffix(".json").read_bytes())
