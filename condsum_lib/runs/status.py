"""Whether a run still stands for what its study says: current, out of date, contaminated or unchecked.

Everything that shows a run asks `freshness`. It compares the run's stamp with the present, and the run's
training texts with the test sets.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from condsum_lib.data.catalog import is_training_split
from condsum_lib.data.tasks import Task, built_tasks
from condsum_lib.errors import CondsumError
from condsum_lib.runs.contamination import contaminating_tasks, unrecorded_tasks
from condsum_lib.runs.folder import Manifest, Run, deciding_code, find_runs, readable_manifests
from condsum_lib.runs.plan import training_plan
from condsum_lib.support.code_hashes import library_hashes
from condsum_lib.support.stamp import Change, content_hash


@dataclass(frozen=True)
class Freshness:
    """A run that is not current is marked as such. If its data or model is in doubt, it gets no score."""

    state: Literal["current", "out of date", "contaminated", "unchecked"] = "current"
    reason: str = ""  # a sentence, which quotes no dataset
    scorable: bool = True
    is_out_of_date: bool = False  # a contaminated run may be that too

    @property
    def is_current(self) -> bool:
        return self.state == "current"

    @property
    def label(self) -> str:
        if self.is_out_of_date and self.state == "contaminated":
            return "out of date, contaminated"
        return self.state


def freshness(run: Run, tests: Sequence[Task] | None = None) -> Freshness:
    """A run's state in the study that holds it, on these test sets, or else on all of that study's."""
    manifest, built = run.manifest, built_tasks(run.out_dir)
    if tests is None:
        tests = [task for task in built.values() if task.sizes.get("test")]
    tests = [test for test in tests if is_scored_on(manifest, test.name, test.kind == "aspects")]
    faults = [
        *(fault for test in tests for fault in _leaks(run, manifest, test)),
        *_changed_stamp(run, manifest, built),
        *(fault for test in tests for fault in _possible_leaks(manifest, test)),
        *_changed_study(run, manifest, built),
        *_missing_evidence(run, manifest, built),
    ]
    if not faults:
        return Freshness()
    withholding = [fault for fault in faults if not fault.scorable]
    gravest = (withholding or faults)[0]
    return replace(gravest, is_out_of_date=any(fault.state == "out of date" for fault in faults))


def shown_freshness(run: Run, tests: Sequence[Task] | None = None) -> Freshness:
    """As `freshness`, for a list that a damaged build or plan must not stop."""
    try:
        return freshness(run, tests)
    except CondsumError as error:
        return Freshness("unchecked", str(error))


def changed_model_files(run: Run) -> list[str]:
    """The files of a run's `model/` that are no longer what it saved. The whole folder may be deleted."""
    saved = run.manifest.model_files if run.model_dir.is_dir() else {}
    return [name for name, found in saved.items() if content_hash(run.model_dir / name) != found]


def successor_of(run: Run) -> Run | None:
    """A run that was asked for later, and differs only in that the user's classes had been edited."""
    manifest = run.manifest
    for later, other in readable_manifests(find_runs(run.out_dir) if manifest.code else []).items():
        is_edit = other.code.keys() == manifest.code.keys() and other.code != manifest.code
        is_later_edit = is_edit and other.requested_at > manifest.requested_at
        changed_parts = {change.part for change in manifest.changes(other)}
        is_same_training = changed_parts.isdisjoint(["kind", "parameters", "data"])
        if is_later_edit and is_same_training and not _changes(later, other, {}):
            return later
    return None


def is_scored_on(manifest: Manifest, dataset: str, aspects: bool) -> bool:
    """A multi-task run is scored on every conditional dataset; any other, on the data that it learnt."""
    return not aspects if manifest.method.is_multi_task else dataset in manifest.data


def supervision_on(manifest: Manifest, dataset: str) -> str:
    """Why an MTFT run's score is not zero-shot: "supervised", "few-shot", or "" if it is.

    What the runs that it continued have learnt counts as well.
    """
    learnt = [name for learner in manifest.lineage for name in learner.data]
    if any(name == dataset or is_training_split(name, dataset) for name in learnt):
        return "supervised"
    return "few-shot" if any(learner.parameters.get("target_task") for learner in manifest.lineage) else ""


def has_learnt(run: Run, test: Task) -> bool:
    """Whether the run learnt this dataset's training rows, even as a task that has been renamed since."""
    built = built_tasks(test.out_dir)
    learnt = {pair for learner in run.manifest.lineage for pair in learner.data.items()}
    if any(fingerprint == test.fingerprint for _, fingerprint in learnt):
        return True
    present = {(name, task.fingerprint) for name, task in built.items()}
    unbuilt = {name for name, _ in learnt - present}
    return bool(unbuilt) and not unbuilt.isdisjoint(contaminating_tasks(run, test, built, split="train"))


def _changes(run: Run, manifest: Manifest, built: Mapping[str, Task]) -> list[Change]:
    """What has changed of the tasks that a run read, of its files and of the library."""
    stored = manifest.model_copy(update={"data": _tasks_read(manifest)})
    data = {name: built[name].fingerprint if name in built else found for name, found in stored.data.items()}
    library = library_hashes(deciding_code(manifest.method, manifest.parameters))
    return stored.changes(stored.now(run.out_dir, library, data=data))


def _changed_stamp(run: Run, manifest: Manifest, built: Mapping[str, Task]) -> Iterator[Freshness]:
    for change in _changes(run, manifest, built):
        if change.part == "data":
            yield _out_of_date(f"It trained on {change}, which has changed since.", scorable=False)
        else:
            yield _out_of_date(f"{change} has changed since it trained.")
    for name in changed_model_files(run):
        yield _out_of_date(f"model/{name} has changed since it was saved.", scorable=False)
    for name in _tasks_read(manifest):
        if name in built:
            if reason := built[name].staleness():
                yield _out_of_date(reason)
        # A run that was copied here from another study has not lost its data: that was never built here.
        elif built and ((run.out_dir / "data" / name).exists() or _was_planned(run, manifest)):
            yield _out_of_date(f"It trained on {name}, which is no longer built.", scorable=False)


def _changed_study(run: Run, manifest: Manifest, built: Mapping[str, Task]) -> Iterator[Freshness]:
    """What would now give another run, although all that this one read is as it was."""
    if training_plan(run.out_dir).has_dropped(manifest):
        yield _out_of_date("The study's files no longer ask for it.")
    if successor := successor_of(run):
        yield _out_of_date(f"Its code was edited, and {successor.path.name} trained with the edit.")
    if manifest.method.is_multi_task and not manifest.parameters.get("tasks"):
        training = [
            name for name, task in built.items() if (task.kind, task.role) == ("conditional", "train")
        ]
        added = [name for name in training if name not in _tasks_read(manifest)]
        if added and _was_planned(run, manifest):
            yield _out_of_date(f"It should train on every task, but {added[0]} was added since.")
    # Another study's task may share no more than its name with ours, so only this study's runs count. Scores
    # are marked and not withheld, since no rerun replaces a run that names the old one as `model`.
    for ancestor in manifest.lineage[1:]:
        if (run.path.parent / ancestor.name).is_dir() or _was_planned(run, ancestor):
            for change in _changes(run, ancestor, built):
                if change.part == "data":
                    reason = f"A run that it continues trained on {change}, which has changed since."
                    yield _out_of_date(reason)


def _leaks(run: Run, manifest: Manifest, test: Task) -> Iterator[Freshness]:
    built = built_tasks(test.out_dir)
    for name in contaminating_tasks(run, test, built):
        learner = "It, or a run that it continues," if manifest.parent else "It"
        reason = f"{learner} trained on rows of {name} that share text with the test set {test.name}"
        task = built.get(name)
        if task and all(m.data.get(name, task.fingerprint) == task.fingerprint for m in manifest.lineage):
            yield Freshness("contaminated", f"{reason}, which `overlap: keep` allows.")
        else:
            yield Freshness("contaminated", f"{reason}.", scorable=False)
    for name in unrecorded_tasks(run, built):
        reason = f"The model that it continues trained on {name} and came without its rows/"
        yield Freshness("unchecked", f"{reason}, so it cannot be checked against {test.name}.")


def _possible_leaks(manifest: Manifest, test: Task) -> Iterator[Freshness]:
    """Without a record of its rows, nothing can clear a run that learnt another build of a set."""
    for learner in manifest.lineage:
        if not learner.has_rows and learner.data.get(test.name, test.fingerprint) != test.fingerprint:
            reason = f"Its model trained on another build of {test.name}, and may have seen the test items."
            yield Freshness("contaminated", reason, scorable=False)


def _missing_evidence(run: Run, manifest: Manifest, built: Mapping[str, Task]) -> Iterator[Freshness]:
    """A run that cannot be compared with its study must not pass for current."""
    if not built:
        yield Freshness(
            "unchecked", "Its study has no finished build to check it against. Run 01_build_data."
        )
    for file in (run.out_dir / name for name in manifest.files if name.endswith(".py")):
        # A run that was copied here from another study never had its file here.
        if not file.is_file() and _was_planned(run, manifest):
            yield Freshness("unchecked", f"{file.name} is missing, so an edit of it would go unseen.")


def _out_of_date(reason: str, scorable: bool = True) -> Freshness:
    return Freshness("out of date", reason, scorable)


def _tasks_read(manifest: Manifest) -> dict[str, str]:
    """The fingerprints of its training tasks and of its `target_task`."""
    if "target" in manifest.inputs:
        return manifest.data | {manifest.parameters["target_task"]: manifest.inputs["target"]}
    return manifest.data


def _was_planned(run: Run, manifest: Manifest) -> bool:
    return training_plan(run.out_dir).has_asked_for(manifest)
