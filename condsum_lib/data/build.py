"""Building a study's data. A task is rebuilt only when something that it depends on has changed.

Once there are runs or scores, a change to condsum is not enough: new records would put them out of date.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from condsum_lib.config.data import DataParameters
from condsum_lib.data import version1
from condsum_lib.data.overlap import TextIndex, find_overlaps
from condsum_lib.data.prompts import Prompt
from condsum_lib.data.readers.formats import visible
from condsum_lib.data.records import each
from condsum_lib.data.sources import PlannedDataset, plan_study
from condsum_lib.data.tasks import INDEX, Task, overlapping_rows
from condsum_lib.data.tokens import Tokenizer
from condsum_lib.data.writing import measures_limits, tokenizer_hash, write_shuffled_targets, write_task
from condsum_lib.errors import CondsumError
from condsum_lib.support.files import (
    claimed,
    digest,
    file_hash,
    is_ours,
    remove,
    replacing,
    require_replaceable,
)
from condsum_lib.support.formats import write_versioned
from condsum_lib.support.plugin_hashes import function_digest
from condsum_lib.support.plugins import load_function
from condsum_lib.support.pretrained import load_tokenizer
from condsum_lib.support.progress import say

# These say where a dataset is and what it is like. They do not shape its records.
_DESCRIPTIVE = {
    "title", "origin", "licence", "sources", "downloads", "obtain", "stand_ins", "files", "tried", "note",
    "compared",
}  # fmt: skip
_RESULTS = ("runs/*/manifest.json", "eval/*/*/*.json")


@dataclass(frozen=True)
class _Recipe:
    inputs: dict[str, str]  # a hash of each thing that the user gave
    method: object  # what condsum adds to them, beside its code
    write: Callable[[Path], Task]
    version1_hashes: Callable[[], list[str]]  # what that format would have recorded for the same inputs

    def has_inputs_of(self, task: Task) -> bool:
        if not task.inputs:
            return task.built_from in self.version1_hashes()
        return all(task.inputs.get(name, value) == value for name, value in self.inputs.items())


def build_tasks(params: DataParameters) -> dict[str, Task]:
    """Fetch, read, split and check every dataset of a study, into `OUT/data`.

    A tokenizer is loaded only if an aspect task leaves its length limits to be measured.
    """
    planned, left_out = plan_study(params)
    get_tokenizer = cache(lambda: load_tokenizer(params.tokenizer))
    folder = params.out_path / "data"
    with claimed(
        folder / ".lock", f"Another process is building {folder}. Wait for it, then run this again."
    ):
        for dataset in planned.values():
            dataset.fetch(params.data_path)
        require_replaceable(folder / INDEX)
        for name in [*planned, *params.shuffled_targets]:
            if not is_ours(folder / name / "task.json"):  # a built task may need no writing at all
                _require_replaceable_folder(folder / name)
        remove(folder / INDEX)  # nothing may train on tasks that are not yet checked
        tasks = {
            name: _build_task(dataset, params, folder / name, get_tokenizer)
            for name, dataset in planned.items()
        }
        tasks = _with_overlaps(tasks, planned, drop=params.overlap == "drop")
        for name, original in params.shuffled_targets.items():  # after the check, so without dropped rows
            tasks[name] = _shuffled_copy(tasks[original], params, folder / name)
        for task in tasks.values():
            task.save()
        stand_ins = {name: plan.stands_in_for for name, plan in planned.items() if plan.stands_in_for}
        contents = {"tasks": list(tasks), "left_out": left_out, "stand_ins": stand_ins}
        write_versioned(folder / INDEX, contents)
    return tasks


def _require_replaceable_folder(folder: Path) -> None:
    try:
        require_replaceable(folder)
    except CondsumError:
        raise CondsumError(
            f"The dataset {folder.name} would be built into {folder}, which is a link, or holds files that "
            "condsum did not write. They are untouched. Choose another out_dir (--out), or move that folder."
        ) from None


def _build_task(
    planned: PlannedDataset, params: DataParameters, folder: Path, get_tokenizer: Callable[[], Tokenizer]
) -> Task:
    entry, own = planned.entry, params.own.get(planned.name)
    files = {path: _content_hash(params.data_path / path) for path in planned.source.paths}
    settings = own and own.model_dump(exclude_unset=True, exclude=_DESCRIPTIVE)
    shaping: list[object] = [settings, params.data_seed, params.max_train_examples]
    is_instructed = params.prompt_style == "instruction" and entry.kind == "conditional" and entry.instruction
    if is_instructed:
        entry = entry.model_copy(update={"prompt": Prompt(name="", template=entry.instruction)})
        planned = replace(planned, entry=entry)
        shaping.append(params.prompt_style)
    inputs = {"files": digest(list(files.values())), "settings": digest(shaping)}
    if planned.source.own_reader:
        inputs["reader"] = function_digest(load_function(planned.source.own_reader))
    if measures_limits(entry):
        inputs["tokenizer"] = tokenizer_hash(get_tokenizer())
    files_by_split = {split: len(paths) for split, paths in planned.source.files.items()}
    recipe = _Recipe(
        inputs,
        method=[files_by_split, *(part.model_dump(exclude=_DESCRIPTIVE) for part in (entry, planned.source))],
        write=lambda draft: write_task(planned, params, draft, get_tokenizer),
        version1_hashes=lambda: [] if is_instructed else version1.hashes(planned.name, params, files, inputs),
    )
    task = _reuse_or_write(folder, recipe, params)
    described = {"note": planned.note, "compared": entry.compared, "language": planned.source.language}
    return task.model_copy(update=described)


def _shuffled_copy(original: Task, params: DataParameters, folder: Path) -> Task:
    given = [original.name, original.fingerprint, params.data_seed]
    recipe = _Recipe(
        {"settings": digest(given)},
        method=None,
        write=lambda draft: write_shuffled_targets(folder.name, original, params.data_seed, draft),
        version1_hashes=lambda: [version1.copy_hash(given)],
    )
    return _reuse_or_write(folder, recipe, params)


def _reuse_or_write(folder: Path, recipe: _Recipe, params: DataParameters) -> Task:
    built_from = digest([recipe.inputs, recipe.method, _code_hash()])
    if task := _load_if_intact(folder):
        if task.built_from == built_from:
            return task
        has_results = any(any(params.out_path.glob(pattern)) for pattern in _RESULTS)
        if has_results and not params.rebuild and recipe.has_inputs_of(task):
            say(f"Keeping {folder.name} as another condsum built it. To build it anew, set rebuild: true.")
            return task.model_copy(update={"inputs": recipe.inputs})
    _require_replaceable_folder(folder)
    say(f"Building {folder.name}")
    with replacing(folder) as draft:
        task = recipe.write(draft).model_copy(update={"inputs": recipe.inputs, "built_from": built_from})
        task.save()
    return task.model_copy(update={"path": folder})


def _load_if_intact(folder: Path) -> Task | None:
    try:
        task = Task.load(folder)
        return task if all(len(task.split(split)) == size for split, size in task.sizes.items()) else None
    except CondsumError:  # what is missing or damaged is built again
        return None


def _content_hash(path: Path) -> object:
    return {entry.name: _content_hash(entry) for entry in visible(path)} if path.is_dir() else file_hash(path)


def _code_hash() -> list[str]:
    return [file_hash(file) for file in visible(Path(__file__).parent, "**/*.py")]


def _with_overlaps(
    tasks: dict[str, Task], planned: Mapping[str, PlannedDataset], drop: bool
) -> dict[str, Task]:
    """The tasks, with each conditional one's training rows compared to every other one's test split."""
    conditional = {name: task for name, task in tasks.items() if task.kind == "conditional"}
    test_fields = {
        name: planned[name].entry.compared for name, task in conditional.items() if "test" in task.stored
    }

    @cache
    def index() -> TextIndex:
        return TextIndex(
            {name: (each(tasks[name].split("test")), fields) for name, fields in test_fields.items()}
        )

    checked = dict(tasks)
    for name, task in conditional.items():
        if task.role != "train":
            continue
        others = {
            other: [tasks[other].stored["test"], fields]
            for other, fields in test_fields.items()
            if other != name
        }
        overlaps = task.overlaps
        if task.checked_against != digest(others):
            overlaps = find_overlaps(task, index()) if others else {}
        dropped = overlapping_rows(overlaps.values()) if drop else {}
        checked[name] = task.model_copy(
            update={"overlaps": overlaps, "dropped": dropped, "checked_against": digest(others)}
        )
        if not all(checked[name].sizes.values()):
            raise CondsumError(
                f"Dropping the rows that overlap {', '.join(overlaps)} leaves a split of {name} empty. "
                f"Take {name} out of the study, or set overlap: keep, and the scores are not zero-shot. "
                "If your datasets share only their questions, give each `compared: [documents, references]`."
            )
    return checked
