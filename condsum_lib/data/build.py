"""Building a study's data. A task is rebuilt only when its stamp has changed.

Every task is drafted beside the last build, which is replaced only once all have been read and checked.
"""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from condsum_lib.config.data import DataParameters, OwnData
from condsum_lib.data.catalog import DESCRIPTIVE, Entry, entry_hashes
from condsum_lib.data.overlap import TextIndex, find_overlaps
from condsum_lib.data.prompts import Prompt
from condsum_lib.data.records import each
from condsum_lib.data.sources import PlannedDataset, list_hub_splits, own_entry, plan_study
from condsum_lib.data.tasks import INDEX, Task, built_names, overlapping_rows
from condsum_lib.data.writing import measures_limits, tokenizer_hash, write_shuffled_targets, write_task
from condsum_lib.errors import CondsumError
from condsum_lib.support import migrate
from condsum_lib.support.code_hashes import Description, describe, library_hashes
from condsum_lib.support.files import (
    claimed,
    digest,
    is_ours,
    remove,
    replacing,
    require_replaceable,
    resolve,
    tree_hash,
)
from condsum_lib.support.pretrained import load_tokenizer
from condsum_lib.support.progress import say
from condsum_lib.support.stamp import EVERY_FILE, Stamp, file_hashes, versioned_json

_WRITING = "condsum_lib.data.writing"
_RESULTS = ("runs/*/manifest.json", "eval/*/*/*.json")


def build_tasks(params: DataParameters) -> dict[str, Task]:
    """Fetch, read, split and check every dataset of a study, into `OUT/data`.

    A tokenizer is loaded only if an aspect task leaves its length limits to be measured.
    """
    list_hub_splits(params)
    planned, left_out = plan_study(params)
    folder = params.out_path / "data"
    refusal = f"Another process is building {folder}. Wait for it, then run this again."
    with claimed(folder / ".lock", refusal), replacing(folder / INDEX) as index:
        planned = {name: _fetched(dataset, params) for name, dataset in planned.items()}
        for name in [*planned, *params.shuffled_targets]:
            if not is_ours(folder / name / "task.json"):  # a built task may need no writing at all
                _require_replaceable_folder(folder / name)
        with ExitStack() as drafts:
            builder = _Builder(params, drafts)
            tasks = {name: builder.task(dataset) for name, dataset in planned.items()}
            tasks = _with_overlaps(tasks, planned, drop=params.overlap == "drop")
            for name, original in params.shuffled_targets.items():  # after the check, so without dropped rows
                tasks[name] = builder.shuffled_copy(name, tasks[original])
            for task in tasks.values():
                drafts.enter_context(replacing(task.path / "task.json")).write_text(task.as_json(), "utf-8")
            stand_ins = {name: plan.stands_in_for for name, plan in planned.items() if plan.stands_in_for}
            contents = {"tasks": list(tasks), "left_out": left_out, "stand_ins": stand_ins}
            index.write_text(versioned_json(contents), "utf-8")
            remove(folder / INDEX)  # only renames remain, and nothing may train on half of them
    return {name: task.model_copy(update={"path": folder / name}) for name, task in tasks.items()}


def _fetched(dataset: PlannedDataset, params: DataParameters) -> PlannedDataset:
    try:
        dataset.fetch(params.data_path)
    except CondsumError as error:
        if dataset.name not in built_names(params.out_path):
            raise
        return replace(dataset, lacks=str(error))
    return dataset


def _require_replaceable_folder(folder: Path) -> None:
    try:
        require_replaceable(folder)
    except CondsumError:
        raise CondsumError(
            f"The dataset {folder.name} would be built into {folder}, which is a link, or holds files that "
            "condsum did not write. They are untouched. Choose another out_dir (--out), or move that folder."
        ) from None


class _Builder:
    """Gives each task as it is stored, if that is current, or else as a draft that `drafts` puts in place."""

    def __init__(self, params: DataParameters, drafts: ExitStack) -> None:
        self.params, self.drafts = params, drafts
        self.tokenizer = cache(lambda: load_tokenizer(params.tokenizer))
        # New records would put runs and scores out of date, so condsum's own changes then rebuild nothing.
        has_results = any(any(params.out_path.glob(pattern)) for pattern in _RESULTS)
        self.keeps_records = has_results and not params.rebuild

    def task(self, planned: PlannedDataset) -> Task:
        params, entry, name = self.params, planned.entry, planned.name
        has_instruction = entry.kind == "conditional" and bool(entry.instruction)
        if is_instructed := has_instruction and params.prompt_style == "instruction":
            prompt = Prompt(name="", template=entry.instruction)
            planned = replace(planned, entry=entry.model_copy(update={"prompt": prompt}))
        own_reader = None if planned.lacks else planned.source.own_reader
        reader = describe(own_reader.build()) if own_reader else None
        raw = [params.data_path / path for path in planned.source.paths]
        present = self._stamp(planned, raw, is_instructed, reader)
        entry_in = partial(_own_entry_in, name, params)
        stored = self._stored(name, present, raw, reader.found if reader else None, entry_in)
        described = {
            "prompt_style": params.prompt_style,
            **entry.model_dump(include={"compared", "instruction"}),
        }
        if planned.lacks:
            return _without_its_files(stored, present, planned.lacks).model_copy(update=described)
        described |= {"note": planned.note, "language": planned.source.language}

        def write(draft: Path) -> Task:
            return write_task(planned, params, draft, self.tokenizer).model_copy(update=described)

        return self._current(name, stored, present, write).model_copy(update=described)

    def shuffled_copy(self, name: str, original: Task) -> Task:
        seed = self.params.data_seed
        present = Stamp(
            kind="task",
            parameters={"data_seed": seed},
            data={original.name: original.fingerprint},
            inputs={"readers": digest(library_hashes([f"{_WRITING}:write_shuffled_targets"]))},
        )
        write = partial(write_shuffled_targets, name, original, seed)
        copy = self._current(name, self._stored(name, present), present, write)
        return copy.model_copy(update=original.model_dump(include={"prompt_style", "instruction"}))

    def _stamp(
        self, planned: PlannedDataset, raw: list[Path], is_instructed: bool, reader: Description | None
    ) -> Stamp:
        params, own = self.params, self.params.own.get(planned.name)
        library = entry_hashes(planned.name, own.catalog if own else None)
        code = library_hashes([f"{_WRITING}:write_task", "condsum_lib.data.sources:own_entry"])
        inputs = {"readers": digest([code, library])}
        if measures_limits(planned.entry):
            inputs["tokenizer"] = tokenizer_hash(self.tokenizer())
        if not planned.lacks:
            inputs["source"] = digest([(path.name, tree_hash(path)) for path in raw])
        if reader:
            inputs["reader"] = reader.hash
        return Stamp(
            kind="task",
            parameters={
                **(own.model_dump(mode="json", exclude=DESCRIPTIVE) if own else {}),
                "data_seed": params.data_seed,
                "max_train_examples": params.sample_size(planned.name),
                "instructed": is_instructed,
            },
            inputs=inputs,
            files=file_hashes([*_watched(own, raw), *(reader.files if reader else ())], params.out_path),
            library=library,
        )

    def _stored(self, name: str, present: Stamp, *made_from: Any) -> Task | None:
        """None if it is missing or damaged. `made_from` is what `migrate` needs to read its stamp."""
        try:
            task = Task.load(self.params.out_path / "data" / name)
            if any(len(task.split(split)) != size for split, size in task.sizes.items()):
                return None
        except CondsumError:
            return None
        stamp = migrate.task_stamp(task.stamp, present, name, self.params, *made_from)
        return task.model_copy(update={"stamp": stamp})

    def _current(self, name: str, stored: Task | None, present: Stamp, write: Callable[[Path], Task]) -> Task:
        if stored:
            changes = [change.name for change in stored.stamp.changes(present)]
            if is_kept := changes == ["readers"] and self.keeps_records:
                say(f"Keeping {name} as another condsum built it. To build it anew, set rebuild: true.")
            if is_kept or not changes:
                stamp = stored.stamp.model_copy(update={"files": present.files})
                return stored.model_copy(update={"stamp": stamp})
        folder = self.params.out_path / "data" / name
        _require_replaceable_folder(folder)
        say(f"Building {name}")
        with suppress(_SameRecords), ExitStack() as drafting:
            task = write(drafting.enter_context(replacing(folder))).model_copy(update={"stamp": present})
            if stored and self.keeps_records and (moved := migrate.stamp_if_only_moved(stored, task)):
                task = stored.model_copy(update={"stamp": moved})
                raise _SameRecords
            self.drafts.push(drafting.pop_all())
        return task


class _SameRecords(Exception):
    """Discards a draft."""


def _watched(own: OwnData | None, raw: list[Path]) -> list[Path]:
    """A glob or a folder stands for the files in it, so that one which is added shows as a change."""
    paths = raw
    if own and own.path:
        paths = list(map(resolve, own.path.values() if isinstance(own.path, dict) else [own.path]))
    return [Path(f"{path}{EVERY_FILE}") if path.is_dir() else path for path in paths]


def _without_its_files(stored: Task | None, present: Stamp, advice: str) -> Task:
    """A built task outlives its raw files, for as long as nothing else asks for new records."""
    if not stored:
        raise CondsumError(advice)
    for change in stored.stamp.changes(present):
        if change.part != "inputs" or change.name == "tokenizer":
            raise CondsumError(f"{change} has changed, so {stored.name} must be built again. {advice}")
        say(f"The files of {stored.name} are not here, so it stays as it was built.")
    return stored


def _own_entry_in(name: str, params: DataParameters, catalog: Mapping[str, Any]) -> Entry:
    spec = params.own[name]
    return own_entry(
        name, spec, {key: Entry.check(entry) for key, entry in catalog.items() if key == spec.catalog}
    )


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
