"""One of the user's datasets, as a catalog entry."""

from collections.abc import Mapping
from typing import Any

from condsum_lib.config.data import Columns, FileOptions, Limits, OwnData
from condsum_lib.data.catalog.entries import Entry, HubSplit, Source
from condsum_lib.data.prompts import ANSWER, ANSWER_INSTRUCTION, SUMMARIZE, SUMMARIZE_INSTRUCTION, Prompt
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.support.files import matching

_SETTINGS = {"role", "disorder", "note", "validation_share", "test_share", *Limits.model_fields}
_INHERITED = {"origin", "licence", "downloads", "obtain", "synthetic", "compared"}


def own_entry(name: str, spec: OwnData, catalog: Mapping[str, Entry]) -> Entry:
    instruction = ANSWER_INSTRUCTION if spec.task == "answer" else SUMMARIZE_INSTRUCTION
    values: dict[str, Any] = {"title": name, "kind": "aspects" if spec.task == "aspects" else "conditional"}
    origin = _from_catalog(name, spec, catalog) if spec.catalog else _from_files(spec)
    compared = spec.model_dump(include={"compared"}, exclude_none=True)
    values |= {"prompt": _prompt(name, spec), "instruction": instruction}
    values |= spec.model_dump(include=_SETTINGS) | origin | compared
    if spec.template or spec.prompt_name is not None:  # the user's wording holds in either style
        del values["instruction"]
    return Entry.check(values)


def _prompt(name: str, spec: OwnData) -> Prompt:
    for field in _unread_fields(spec):
        if getattr(spec.columns, field):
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
        for split, name in spec.hub_splits.items():
            files[split] = f"hub/{spec.hub}/{spec.hub_config or 'default'}/{name}.parquet"
            downloads[files[split]] = HubSplit(hub=spec.hub, config=spec.hub_config, split=name)
    else:
        patterns = spec.path if isinstance(spec.path, dict) else {"train": str(spec.path)}
        files = {split: list(map(str, matching(pattern))) for split, pattern in patterns.items()}
    source = spec.model_dump(include={"columns", *FileOptions.model_fields}) | {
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
