"""One of the user's datasets, as a catalog entry."""

from typing import Any

from condsum_lib.config.data import FileOptions, Limits, OwnData
from condsum_lib.data.catalog import catalog
from condsum_lib.data.catalog.entries import Entry, HubSplit, Source
from condsum_lib.data.prompts import ANSWER, SUMMARIZE, Prompt
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.files import resolve


def own_entry(name: str, spec: OwnData) -> Entry:
    template = spec.template or (ANSWER if spec.task == "answer" else SUMMARIZE)
    values = {
        "title": name,
        "kind": "aspects" if spec.task == "aspects" else "conditional",
        "prompt": Prompt.check(
            {"name": name if spec.prompt_name is None else spec.prompt_name, "template": template}
        ),
        **spec.model_dump(
            include={"role", "disorder", "validation_share", "test_share", *Limits.model_fields}
        ),
    }
    for field in ("condition", "documents", "choices"):
        if getattr(spec.columns, field) and f"{{{field}}}" not in template:
            raise CondsumError(
                f"The template of {name} lacks {{{field}}}, so the model would never see it. Add it."
            )
    return Entry.check(values | (_from_catalog(name, spec) if spec.catalog else _from_files(spec)))


def _from_files(spec: OwnData) -> dict[str, Any]:
    downloads = {}
    if spec.hub:
        folder = f"hub/{spec.hub}/{spec.hub_config or 'default'}"
        files = {split: f"{folder}/{name}.parquet" for split, name in spec.hub_splits.items()}
        downloads = {
            files[s]: HubSplit(hub=spec.hub, config=spec.hub_config, split=n)
            for s, n in spec.hub_splits.items()
        }
    else:
        paths = spec.path if isinstance(spec.path, dict) else {"train": str(spec.path)}
        files = {split: str(resolve(path)) for split, path in paths.items()}  # type: ignore[misc]
    source = Source.check(
        {
            "reader": "aspect_columns" if spec.task == "aspects" and spec.disorder != "merge" else "columns",
            "files": files,
            **spec.model_dump(include={"columns", *FileOptions.model_fields}),
        }
    )
    obtain = "Check `path`: a relative one starts at the project's root."
    return {
        "origin": spec.hub or "your files",
        "licence": "",
        "sources": [source],
        "downloads": downloads,
        "obtain": obtain,
    }


def _from_catalog(name: str, spec: OwnData) -> dict[str, Any]:
    """A catalog dataset's files and reader, under the user's settings."""
    entries = catalog()
    if (base := entries.get(str(spec.catalog))) is None:
        raise CondsumError(
            f"The catalog has no dataset {spec.catalog!r}. {suggest(str(spec.catalog), entries)}"
        )
    holds_samples = base.kind == "aspects" and base.disorder != "merge"
    if holds_samples != (spec.task == "aspects" and spec.disorder != "merge"):
        fix = "task: aspects, and no merge" if holds_samples else "disorder: merge to make it an aspect task"
        raise CondsumError(f"{name} is built from {spec.catalog}, which needs {fix}.")
    values = base.model_dump(
        include={"origin", "licence", "sources", "downloads", "obtain", "synthetic", "compared"}
    )
    if spec.task != "aspects" and not {"task", "template"} & spec.model_fields_set:
        values["prompt"] = base.prompt.model_copy(update={"name": spec.prompt_name or base.prompt.name})
    return values
