"""Did a run train on text that a test set holds? The data may have been rebuilt, renamed or removed since.

A build checks only its own tasks against each other (see `overlap`). So a run keeps a hash of each text
that it trained on, in `rows/<the task's fingerprint>.npy`. They would let anyone test whether a text
was trained on, so they stay with the run, and out of the model that is shared.
"""

import shutil
from array import array
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np

from condsum_lib.data.catalog import is_training_split
from condsum_lib.data.overlap import distinctive_texts
from condsum_lib.data.records import Record, compared_documents, each, open_records, text_key
from condsum_lib.data.tasks import Task, overlapping_rows
from condsum_lib.errors import CondsumError
from condsum_lib.runs.folder import Run, manifest_of
from condsum_lib.support.files import replacing
from condsum_lib.support.progress import ProgressLog

_SAMPLED_ROWS = 1000  # of a training split: enough to recognise a task under another name


def record_rows(run: Run, tasks: Iterable[Task], parent: Run | Path | None) -> None:
    """Store the hashes of what a run trains and validates on, with those of the run or model it continues.

    A copied model has none, unless its owner added them, but its run may be in this study.
    """
    folders = [Path(parent)] if parent else []
    if parent and (copied := manifest_of(Path(parent))):
        folders.append(run.path.parent / copied.name)
    inherited = {file.name: file for folder in folders for file in folder.glob("rows/*.npy")}
    for task in tasks:
        file = _rows_file(run, task.fingerprint)
        parents_file = inherited.pop(file.name, None)
        if not file.exists():
            hashes = _task_hashes(task)
            if parents_file:  # the parent may have trained on a larger share of the task
                hashes = np.union1d(hashes, _load(parents_file))
            with replacing(file) as draft, draft.open("wb") as output:
                np.save(output, hashes)
    for name, parents_file in inherited.items():
        with replacing(run.rows_dir / name) as draft:
            shutil.copyfile(parents_file, draft)


def contaminating_tasks(run: Run, test: Task, built: Mapping[str, Task], split: str = "test") -> list[str]:
    """The tasks that a run or its ancestors trained on, and that share text with a split of `test`.

    `built` holds the tasks of the build that `test` belongs to. The names are those that the run knew.
    """
    if split not in test.stored:
        return []
    learnt = [pair for manifest in run.manifest.lineage for pair in manifest.data.items()]
    # The splits of one corpus may share questions and answers, but no document.
    by_documents = test.model_copy(update={"compared": ["documents"]})
    names = set()
    for name, fingerprint in learnt:
        compared = by_documents if is_training_split(name, test.name) else test
        if _shares_text(run, fingerprint, compared, split, built):
            names.add(name)
    return sorted(names)


def unrecorded_tasks(run: Run, built: Mapping[str, Task]) -> list[str]:
    """The tasks that its ancestors trained on, whose rows are neither recorded nor compared by the build."""
    present = {task.fingerprint for task in built.values() if task.kind == "conditional"}
    return [
        name
        for ancestor in run.manifest.lineage[1:]
        for name, fingerprint in ancestor.data.items()
        if ancestor.has_rows and fingerprint not in present and not _rows_file(run, fingerprint).exists()
    ]


def _shares_text(run: Run, fingerprint: str, test: Task, split: str, built: Mapping[str, Task]) -> bool:
    if fingerprint == test.fingerprint:
        return split != "test"
    if split == "test":
        for task in built.values():
            if task.fingerprint == fingerprint and task.kind == test.kind == "conditional":
                return test.name in task.overlaps and not task.dropped  # the build has compared the two
            if test.name in task.overlaps and fingerprint in _fingerprints_before(task, test.name):
                return True
    file = _rows_file(run, fingerprint)
    if not file.exists():
        return False
    seen = _load(file)
    records = each(test.split(split)) if split == "test" else test.spread(split, _SAMPLED_ROWS)
    if _are_among(seen, chain.from_iterable(_identifying_texts(record, test) for record in records)).any():
        return True
    # Hashes match only whole texts. The build knows which of its training rows match in part.
    near_copies = _overlapping_records(built.values(), test.name) if split == "test" else []
    return any(_are_among(seen, _texts(record)).all() for record in near_copies)


def _fingerprints_before(task: Task, test_name: str) -> list[str]:
    """A task's fingerprint with no rows dropped, and as it was before one test set joined the study."""
    dropped_before = overlapping_rows(overlap for name, overlap in task.overlaps.items() if name != test_name)
    if dropped_before == task.dropped:  # other test sets hide the same rows
        return [task.model_copy(update={"dropped": {}}).fingerprint]
    return [task.model_copy(update={"dropped": dropped}).fingerprint for dropped in ({}, dropped_before)]


def _overlapping_records(tasks: Iterable[Task], test_name: str) -> Iterator[Record]:
    for task in tasks:
        if test_name in task.overlaps:
            for split, rows in task.overlaps[test_name].rows.items():
                yield from each(open_records(task.path / f"{split}.arrow").select(rows))


def _identifying_texts(record: Record, task: Task) -> list[str]:
    """The texts of a record that no training row may hold."""
    if task.kind == "aspects":
        return _texts(record)
    if task.role == "train":  # its own splits may share questions and answers, but never a source
        return distinctive_texts(record, ["documents" if record["documents"] else "condition"])
    return distinctive_texts(record, task.compared)


def _texts(record: Record) -> list[str]:
    if "sentences" in record:  # sorted, as the same article may come shuffled
        return [" ".join(sorted(record["sentences"]))]
    documents = compared_documents(record["documents"])
    return list(filter(None, [record["condition"], *documents, *record["references"], *record["choices"]]))


def _task_hashes(task: Task) -> np.ndarray:
    splits = [task.split("train"), task.split("validation")]
    progress = ProgressLog(f"Recording the rows of {task.name}", sum(map(len, splits)))
    hashes = array("Q")
    for done, record in enumerate(chain.from_iterable(map(each, splits))):
        hashes.extend(map(_hash, _texts(record)))
        if done % 10_000 == 0:
            progress.update(done)
    return np.unique(np.frombuffer(hashes, np.uint64))


def _hash(text: str) -> int:
    return int.from_bytes(text_key(text)[:8], "little")


def _are_among(sorted_hashes: np.ndarray, texts: Iterable[str]) -> np.ndarray:
    hashes = np.fromiter(map(_hash, texts), np.uint64)
    return sorted_hashes.searchsorted(hashes, "left") < sorted_hashes.searchsorted(hashes, "right")


def _rows_file(run: Run, fingerprint: str) -> Path:
    return run.rows_dir / f"{fingerprint}.npy"


def _load(file: Path) -> np.ndarray:
    try:
        return np.load(file, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise CondsumError(
            f"{file} is damaged. Restore it, or remove it and the run is judged by its tasks' fingerprints."
        ) from error
