"""Building a study's data. A task is rebuilt only when something that it depends on has changed."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from condsum_lib.config.data import DataParameters
from condsum_lib.data.controls import write_shuffled_targets
from condsum_lib.data.lengths import tokenizer_hash
from condsum_lib.data.overlap import TextIndex, find_overlaps
from condsum_lib.data.plan import Planned, plan_study
from condsum_lib.data.readers.formats import visible
from condsum_lib.data.records import each
from condsum_lib.data.tasks import FORMAT_VERSION, INDEX, Task
from condsum_lib.data.writing import measures_limits, write_task
from condsum_lib.errors import CondsumError
from condsum_lib.files import claimed, digest, file_hash, replacing, write_json
from condsum_lib.pretrained import load_tokenizer
from condsum_lib.progress import say

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_GetTokenizer = Callable[[], "PreTrainedTokenizerBase"]


def build_tasks(params: DataParameters) -> dict[str, Task]:
    """Fetch, read, split and check every dataset of a study, into `OUT/data`.

    A tokenizer is loaded only if an aspect task leaves its length limits to be measured.
    """
    planned, left_out = plan_study(params)
    tokenizer = cache(lambda: load_tokenizer(params.tokenizer))
    folder = params.out_path / "data"
    with claimed(
        folder / ".lock", f"Another process is building {folder}. Wait for it, then run this again."
    ):
        for dataset in planned.values():
            dataset.fetch(params.data_path)
        (folder / INDEX).unlink(missing_ok=True)  # nothing may train on tasks that are not yet checked
        tasks = {name: _built(dataset, params, folder / name, tokenizer) for name, dataset in planned.items()}
        tasks = _checked(tasks, planned, drop=params.overlap == "drop")
        for name, original in params.shuffled_targets.items():  # after the check, so without dropped rows
            tasks[name] = _shuffled_copy(tasks[original], params.data_seed, folder / name)
        for task in tasks.values():
            task.save()
        stand_ins = {name: each.stands_in_for for name, each in planned.items() if each.stands_in_for}
        contents = {"tasks": list(tasks), "left_out": left_out, "stand_ins": stand_ins}
        write_json(folder / INDEX, {"format_version": FORMAT_VERSION, **contents})
    return tasks


def _built(planned: Planned, params: DataParameters, folder: Path, tokenizer: _GetTokenizer) -> Task:
    inputs = {
        "entry": planned.entry.model_dump(),
        "source": planned.source.model_dump(),
        "files": [_content_hash(params.data_path / path) for path in planned.source.paths],
        "code": _code_hash(),
        "parameters": [params.data_seed, params.max_train_examples],
        "tokenizer": tokenizer_hash(tokenizer()) if measures_limits(planned.entry) else None,
    }
    task = _cached(folder, inputs, lambda draft: write_task(planned, params, draft, tokenizer))
    return task.model_copy(update={"note": planned.note})


def _shuffled_copy(original: Task, seed: int, folder: Path) -> Task:
    inputs = [original.name, original.fingerprint, seed, _code_hash()]
    return _cached(folder, inputs, lambda draft: write_shuffled_targets(folder.name, original, seed, draft))


def _cached(folder: Path, inputs: object, write: Callable[[Path], Task]) -> Task:
    with suppress(CondsumError):  # what is missing or damaged is built again
        task = Task.load(folder)
        if task.built_from == digest(inputs) and all(len(task.split(s)) == n for s, n in task.sizes.items()):
            return task
    say(f"Building {folder.name}")
    with replacing(folder) as draft:
        task = write(draft).model_copy(update={"built_from": digest(inputs)})
        task.save()
    return task.model_copy(update={"path": folder})


def _content_hash(path: Path) -> object:
    return {entry.name: _content_hash(entry) for entry in visible(path)} if path.is_dir() else file_hash(path)


def _code_hash() -> list[str]:
    return [file_hash(file) for file in visible(Path(__file__).parent, "**/*.py")]


def _checked(tasks: dict[str, Task], planned: Mapping[str, Planned], drop: bool) -> dict[str, Task]:
    """The tasks, with each conditional one's training rows compared to every other one's test split."""
    conditional = {name: task for name, task in tasks.items() if task.kind == "conditional"}
    tests = {
        name: planned[name].entry.compared for name, task in conditional.items() if "test" in task.stored
    }
    index = cache(lambda: TextIndex({name: (each(tasks[name].split("test")), tests[name]) for name in tests}))
    checked = dict(tasks)
    for name, task in conditional.items():
        if task.role != "train":
            continue
        others = {
            other: [tasks[other].stored["test"], fields] for other, fields in tests.items() if other != name
        }
        overlaps = task.overlaps
        if task.checked_against != digest(others):
            overlaps = find_overlaps(task, index()) if others else {}
        rows = {s: sorted({row for o in overlaps.values() for row in o.rows.get(s, ())}) for s in task.stored}
        dropped = {split: found for split, found in rows.items() if found and drop}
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
