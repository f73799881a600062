"""What earlier releases stored, turned into today's form as it is read. No other code knows of them.

Format version 1 was written by the commits ed79361 and 2f08165, which both called themselves 0.1.0. Most
functions here take a file's content and its path, for `read_json`. A hash cannot be converted, so the others
make it again as that release would have, from what the user has now.
"""

import hashlib
import json
import linecache
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from condsum_lib.errors import CondsumError
from condsum_lib.support.code_hashes import (
    PLAIN_TYPES,
    description_hash,
    global_names,
    syntax_hash,
)
from condsum_lib.support.files import digest, mark_as_ours, remove, resolve, set_aside, tree_hash
from condsum_lib.support.plugins import is_built_in, stable_repr
from condsum_lib.support.stamp import MODEL_MANIFEST, Stamp, read_json, stored_path

FIRST, SECOND = "0.1.0 (ed79361)", "0.1.0"
_RELEASED = Path(__file__).with_name("released")
# What a training got where today it says auto.
_DEFAULTS = {
    "epochs": 4, "steps_per_epoch": 25, "learning_rate": 1e-3, "warmup_epochs": 1, "max_target_tokens": 512,
    "truncation": "right", "patience": None,
}  # fmt: skip
# What it did where today there is a parameter.
_ADDED: dict[str, Any] = {
    "lora_rank": None,
    "add_characters": False,
    "load_in_4bit": False,
    "objective": None,
    "extra_terms": {},
    "select_by": "loss",
}

Content = dict[str, Any]


# Tasks


def task(content: Content, file: Path) -> Content:
    inputs = content.get("inputs", {})
    release = SECOND if inputs else FIRST
    stamp = {"kind": "task", "inputs": {**inputs, "built_from": content["built_from"]}, "release": release}
    return content | {"stamp": stamp}


def task_stamp(
    stored: Stamp,
    present: Stamp,
    name: str,
    params: Any,
    paths: Sequence[Path] = (),
    reader: Mapping[str, Any] | None = None,
    own_entry: Callable[[Mapping[str, Any]], Any] | None = None,
) -> Stamp:
    """The stamp of a task in today's terms, if an earlier release built it from what the user has now.

    `params` are notebook 01's, and `paths` the raw files. `reader` describes the user's own, and `own_entry`
    makes a catalog entry of the user's dataset, given a catalog.
    """
    if "built_from" not in stored.inputs:
        return stored
    # Files that have gone cannot be checked, and cannot be read again either.
    files = [tree_hash(path) for path in paths] if all(map(Path.exists, paths)) else None
    if stored.release == FIRST and files is None:  # nor can the settings, which shared their hash
        return present.model_copy(update={"inputs": present.inputs | stored.inputs, "release": FIRST})
    if stored.release == SECOND:
        is_same = _second_inputs(present, name, params, files, reader).items() <= stored.inputs.items()
    else:
        is_same = stored.inputs["built_from"] in _first_hashes(present, name, params, files, own_entry)
    return _as_built_by(stored.release, present) if is_same else stored


def stamp_if_only_moved(stored: Any, rebuilt: Any) -> Stamp | None:
    """Today's stamp for a task of ed79361 that has the same examples as its rebuilt one.

    That release hashed the absolute paths of the user's files, so a copy of a project never has its hash.
    Today, `train-4` would be `item-4`, which would put every run out of date.
    """

    def examples(task: Any) -> list[Any]:
        limits = [task.max_source_tokens, task.max_summary_tokens, task.max_aspects]
        whole = task.model_copy(update={"dropped": {}})
        records = {split: sorted(map(_wording, whole.split(split))) for split in task.stored}
        return [task.prompt, task.language, limits, records]

    is_unmatched = stored.stamp.release == FIRST and "built_from" in stored.stamp.inputs
    is_same = is_unmatched and examples(stored) == examples(rebuilt)
    return _as_built_by(FIRST, rebuilt.stamp) if is_same else None


def _as_built_by(release: str, present: Stamp) -> Stamp:
    inputs = present.inputs | {"readers": release}
    return present.model_copy(update={"inputs": inputs, "library": {}, "release": release})


def _wording(record: Mapping[str, Any]) -> str:
    if "sentences" in record:  # its id seeds its shuffle, and the releases split sentences differently
        texts = sorted([*" ".join(record["sentences"]).split(), *record["references"]])
    else:
        texts = [record["condition"], *record["documents"], *record["choices"], *record["references"]]
    return digest([record["id"].replace("item-", "train-"), [text.split() for text in texts]])


def _second_inputs(
    present: Stamp, name: str, params: Any, files: list[object] | None, reader: Mapping[str, Any] | None
) -> dict[str, str]:
    if present.data:  # a copy with shuffled targets
        return {"settings": digest([*next(iter(present.data.items())), params.data_seed])}
    own = (
        params.own[name].model_dump(exclude_unset=True, exclude={"note", "compared"})
        if name in params.own
        else None
    )
    style = ["instruction"] if present.parameters["instructed"] else []
    inputs = {
        "settings": digest([own, params.data_seed, params.sample_size(name), *style]),
        "files": files is not None and digest(files),
        "reader": reader and digest(reader),
        "tokenizer": present.inputs.get("tokenizer"),
    }
    return {role: found for role, found in inputs.items() if isinstance(found, str)}


def _first_hashes(present: Stamp, name: str, params: Any, files: object, own_entry: Any) -> list[str]:
    """ed79361 hashed the user's inputs together with its own code and catalog. Each source gives one."""
    catalog = _first_catalog()
    if present.data:
        return [digest([*next(iter(present.data.items())), params.data_seed, catalog["_code"]])]
    entry = catalog.get(name)
    if name in params.own:
        entry = None
        with suppress(CondsumError):  # it is made from a dataset that the catalog did not yet have
            entry = _as_first_entry(own_entry(catalog), example=catalog["demo_facets"])
    if not entry or present.parameters["instructed"]:
        return []
    shared = {
        "entry": entry,
        "code": catalog["_code"],
        "files": files,
        "parameters": [params.data_seed, params.sample_size(name)],
        "tokenizer": present.inputs.get("tokenizer"),
    }
    return [digest(shared | {"source": source}) for source in entry["sources"]]


def _as_first_entry(entry: Any, example: Content) -> Content:
    """A setting that the release did not have, such as `each`, alters the hash if it is used."""
    sources = [
        source.model_dump(exclude_defaults=True) | source.model_dump(include=set(example["sources"][0]))
        for source in entry.sources
    ]
    return entry.model_dump(include=set(example)) | {"sources": sources}


@cache
def _first_catalog() -> Content:
    return json.loads((_RELEASED / "catalog.json").read_bytes())


# Runs


def manifest(content: Content, file: Path) -> Content:
    """Of a run's `manifest.json`, or of a model's `training.json`."""
    if file.name == MODEL_MANIFEST:
        return _manifest(content)
    run, upgraded = file.parent, _manifest(content)
    out_dir, inputs = run.parent.parent, upgraded["inputs"]
    models = {
        content["parameters"][role]: inputs[role] for role in ("model", "sentence_encoder") if role in inputs
    }
    code = run / "code.json"  # it holds all that the hashes of the user's classes were made from
    described = json.loads(code.read_bytes()) if code.is_file() else {}
    inputs |= {role: description_hash(found) for role, found in described.items()}
    sources = ["".join(lines).encode() for found in described.values() for lines in found.values()]
    upgraded["files"] = _files(content.get("plugin_files", {}) | models, out_dir, sources)
    if "parent" not in content and "model" in inputs:  # ed79361 recorded only the parent's path
        parent = resolve(content["parameters"]["model"], out_dir).with_name("manifest.json")
        if content["parameters"]["model"].rstrip("/").endswith("model") and parent != file.resolve():
            with suppress(CondsumError):
                upgraded["parent"] = read_json(parent, "", upgrade=manifest) | {"name": parent.parent.name}
    return upgraded


def _manifest(content: Content) -> Content:
    is_first = not content.get("tasks")
    parameters, inputs = content["parameters"], dict(content.get("inputs", {}))
    prompts = [task["prompt"] for task in content.get("tasks", {}).values()]
    style = "instruction" if any(not prompt["name"] for prompt in prompts) else "name"
    defaults = [name for name, value in _DEFAULTS.items() if parameters.get(name) == value]
    upgraded = content | {
        "parameters": _ADDED | parameters | {"prompt_style": style},
        "reasons": dict.fromkeys([*defaults, "prompt_style"], f"as condsum {SECOND} had it"),
        "decoding": {"no_repeat_ngram_size": 0, "source_contrast": 0},
        "inputs": inputs,
        "release": FIRST if is_first else SECOND,
        "has_rows": not is_first,
        "parent": content.get("parent") and _manifest(content["parent"]),
    }
    if is_first:
        specs = {"mixer": parameters.get("mixing", "")}
        roles = inputs.keys() - {"model", "sentence_encoder", "target"}
        upgraded["code"] = {specs.get(role, role).rpartition(":")[2]: inputs[role] for role in roles}
    return upgraded


def move_rows(run: Path) -> None:
    """2f08165 copied the hashes of a run's training texts into `model/`, which people share."""
    for copy in sorted(run.glob("model/rows/*.npy")):
        own = run / "rows" / copy.name
        if own.exists() and own.read_bytes() != copy.read_bytes():
            set_aside(own)
        own.parent.mkdir(exist_ok=True)
        copy.replace(own)
    remove(run / "model" / "rows")


def parameters_then(release: str, params: Any) -> Any:
    """A training's parameters as that release would have filled them in."""
    had_another_default = release == FIRST and getattr(params, "chat_model", "") is None
    return params.model_copy(update={"chat_model": "gpt-3.5-turbo"}) if had_another_default else params


def run_stamp(stored: Any, present: Any, plugins: Mapping[str, object]) -> Any:
    """The manifest of a run in today's terms, as far as an earlier release trained it on what is here now."""
    if stored.release not in (FIRST, SECOND) or not plugins:
        return stored
    if any(stored.inputs.get(role) != _first_plugin_hash(plugin) for role, plugin in plugins.items()):
        return stored
    inputs = stored.inputs | {role: present.inputs[role] for role in plugins}
    return stored.model_copy(update={"inputs": inputs, "code": present.code})


def _first_plugin_hash(plugin: object) -> str:
    found: dict[str, Any] = {}

    def gather(name: str, value: object) -> None:
        if isinstance(value, PLAIN_TYPES):
            found[name] = stable_repr(value)
        elif isinstance(value, set | frozenset):
            found[name] = sorted(map(repr, value))
        elif isinstance(value, np.ndarray | np.generic):
            found[name] = repr(value.tolist())
        elif isinstance(value, FunctionType) and name not in found:
            found[name] = linecache.getlines(value.__code__.co_filename)
            for used in global_names(value.__code__):
                other = value.__globals__.get(used)
                if getattr(other, "__globals__", value.__globals__) is value.__globals__:
                    gather(used, other)

    for cls in type(plugin).__mro__[:-1]:
        for name, value in vars(cls).items() if not is_built_in(cls) else ():
            if not name.startswith("_") or isinstance(value, FunctionType):
                gather(f"{cls.__name__}.{name}", value)
    for name, value in vars(plugin).items():
        gather(f"self.{name}", value)
    return digest(found)


def _files(hashes: Mapping[str, str], out_dir: Path, sources: Sequence[bytes] = ()) -> dict[str, str]:
    """Paths started at the project. A Python file's hash was of its text: on disk, or in `sources`."""
    files = {}
    for name, recorded in hashes.items():
        path = resolve(name, out_dir)
        for text in [path.read_bytes(), *sources] if path.suffix == ".py" and path.is_file() else ():
            by_lines = digest([line.hex() for line in text.splitlines()])
            if recorded in (by_lines, hashlib.sha256(text).hexdigest()[:16]):
                recorded = syntax_hash(text)
        files[stored_path(path, out_dir)] = recorded
    return files


# Scores


def result(content: Content, file: Path) -> Content:
    scores = next(folder for folder in file.parents if folder.name == "eval")
    run = scores.parent if scores.with_name("manifest.json").is_file() else None
    out_dir, origin = run.parent.parent if run else scores.parent, content.get("origin") or {}
    resolved = {"precision": origin["precision"]} if origin.get("precision") else {}
    stamp = {
        "kind": "scores",
        "parameters": origin.get("settings", {}) | resolved,
        "data": {content["dataset"]["name"]: content["dataset"]["build"]},
        "files": _files(origin.get("files", {}), out_dir),
        "release": SECOND if origin else FIRST,
    }
    resources = {metric: _files(files, out_dir) for metric, files in content.get("resources", {}).items()}
    dataset = content["dataset"]
    if not dataset.get("metric") and not dataset["aspects"]:  # the headline that chose its winner
        dataset = dataset | {"metric": "coco_rougeL"}
    return content | {
        "dataset": dataset,
        "stamp": stamp,
        "entry": origin.get("entry"),
        "resources": resources,
    }


def request(out_dir: Path) -> Content:
    """What the tables of a study show until it is evaluated again: every score, as no request was stored."""
    folders = [*out_dir.glob("runs/*/eval"), *out_dir.glob("eval/*"), *out_dir.glob("eval/runs/*")]
    files = [
        file
        for folder in folders
        for split in ("test", "validation")
        for file in folder.glob(f"{split}/**/*.json")
    ]
    # ed79361 kept one result whatever the settings. Where 2f08165 has added one beside it, that replaces it.
    rescored = {file.with_stem(file.stem.partition("@")[0]) for file in files if "@" in file.stem}
    kept = [file for file in files if file not in rescored or b'"origin":{' in file.read_bytes()]
    return {
        "results": sorted(file.relative_to(out_dir).as_posix() for file in kept),
        "borrowed": [
            link.read_text(encoding="utf-8") for link in sorted(out_dir.glob("eval/runs/*/run.txt"))
        ],
    }


def rating_key(content: Content, file: Path) -> Content:
    """ed79361 stored no hash of the summaries that were rated."""
    return content | {"codes": {code: {"summary": ""} | entry for code, entry in content["codes"].items()}}


def replies(folder: Path, key: object, store: Path, is_server_known: bool) -> Path:
    """Where paid replies are. They had no record of their server, so they become the first known one's."""
    earlier = folder / "decoded" / digest([1, key])
    if not earlier.is_dir() or store.exists():
        return store
    return earlier.rename(store) if is_server_known else earlier


# Studies


def plan(content: Content, file: Path) -> Content:
    """ed79361 did not record `--set`, which may have given any name that the grid did not."""

    def upgraded(stage: Content) -> Content:
        given = stage["parameters"]
        if "_train_" in stage["notebook"]:
            ignored = [] if given.get("mixing") == "fixed" else ["weights"]
            stage = stage | {
                "parameters": {"model": "google-t5/t5-small"}
                | {name: given[name] for name in given if name not in ignored}
            }
        return {"set": [name for name in given if f" {name}=" not in stage.get("label", "")]} | stage

    as_run = [stage | {"study": content.get("study")} for stage in content["stages"]]
    content = {"earlier": [], "as_written": as_run} | content
    return content | {key: list(map(upgraded, content[key])) for key in ("stages", "earlier", "as_written")}


def stage(content: Content, file: Path) -> Content:
    return content | {"kind": "stage", "release": SECOND}


def adopt_outputs(stamp: Any, out_dir: Path) -> None:
    """No ledger listed `scores.csv` or an executed notebook, but their stage's stamp shows them untouched."""
    for name, state in stamp.outputs.items() if stamp and stamp.release == SECOND else ():
        file = out_dir / name
        was_written = name.startswith("executed/") or (name == "scores.csv" and not stamp.error)
        if was_written and file.is_file() and state == f"{file.stat().st_size}:{file.stat().st_mtime_ns}":
            mark_as_ours(file, file)


def was_shipped(name: str, authored_hash: str) -> bool:
    """Whether `condsum init` could have written this content, before it kept a record of its own."""
    return authored_hash in json.loads((_RELEASED / "shipped_files.json").read_bytes()).get(name, [])
