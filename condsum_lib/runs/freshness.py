"""Whether a run still stands for what its study says: current, out of date, contaminated or unchecked.

Everything that shows a run asks `freshness`. It compares what the run recorded with the present build and
plan. A record that a run lacks, because an earlier release made it, counts nothing against it.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

from condsum_lib.data.catalog import is_training_split
from condsum_lib.data.tasks import INDEX, Task, open_tasks
from condsum_lib.errors import CondsumError
from condsum_lib.runs.contamination import contaminating_tasks, unrecorded_tasks
from condsum_lib.runs.folder import Manifest, Run, find_runs
from condsum_lib.runs.plans import training_plan
from condsum_lib.support.files import file_stamps, resolve


@dataclass(frozen=True)
class Freshness:
    """A run that is not current is marked as such. If its data is in doubt, it gets no score at all."""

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
    manifest, study = run.manifest, run.path.parent.parent
    built = built_tasks(study)
    if tests is None:
        tests = [task for task in built.values() if task.sizes.get("test")]
    tests = [test for test in tests if is_scored_on(manifest, test.name, test.kind == "aspects")]
    faults = [
        *(fault for test in tests for fault in _leaks(run, test)),
        *_changed_data(manifest, study, built),
        *(fault for test in tests for fault in _possible_leaks(manifest, test)),
        *_changed_study(run, study, built),
        *_changed_ancestry(manifest, study, built),
        *_missing_evidence(manifest, study, built),
    ]
    if not faults:
        return Freshness()
    withholding = [fault for fault in faults if not fault.scorable]
    gravest = (withholding or faults)[0]
    return replace(gravest, is_out_of_date=any(fault.state == "out of date" for fault in faults))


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
    built = built_tasks(test.path.parent.parent)
    learnt = {pair for learner in run.manifest.lineage for pair in learner.data.items()}
    if any(fingerprint == test.fingerprint for _, fingerprint in learnt):
        return True
    present = {(name, task.fingerprint) for name, task in built.items()}
    unbuilt = {name for name, _ in learnt - present}
    return bool(unbuilt) and not unbuilt.isdisjoint(contaminating_tasks(run, test, built, split="train"))


def is_scored_on(manifest: Manifest, dataset: str, aspects: bool) -> bool:
    """A multi-task run is scored on every conditional dataset; any other, on the data that it learnt."""
    return not aspects if manifest.system_class.is_multi_task else dataset in manifest.data


def have_same_parameters(first: Manifest, second: Manifest) -> bool:
    """Releases differ in which parameters they record, so only those that both runs have are compared."""
    shared = first.parameters.keys() & second.parameters.keys()
    return first.kind == second.kind and all(first.parameters[n] == second.parameters[n] for n in shared)


def successor_of(run: Run) -> Run | None:
    """A run that was asked for later, and differs only in that the user's classes had been edited."""
    manifest, study = run.manifest, run.path.parent.parent
    if not manifest.code:
        return None
    for candidate, other in _same_trainings(manifest, study):
        is_edit = other.code.keys() == manifest.code.keys() and other.code != manifest.code
        if is_edit and other.requested_at > manifest.requested_at and not other.changed_inputs(study):
            return candidate
    return None


def built_tasks(out_dir: Path) -> Mapping[str, Task]:
    """The tasks of the latest build. A folder that holds only runs or scores has none."""
    index = out_dir / "data" / INDEX
    if not index.exists():
        return {}
    return _remembered_tasks(out_dir, file_stamps([index, *out_dir.glob("data/[!.]*/task.json")]))


@lru_cache(maxsize=4)  # a table asks about every run on every test set
def _remembered_tasks(out_dir: Path, stamps: object) -> dict[str, Task]:
    return open_tasks(out_dir)


def _leaks(run: Run, test: Task) -> Iterator[Freshness]:
    built, manifest = built_tasks(test.path.parent.parent), run.manifest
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
    """The first release recorded no rows, so nothing can clear a run that learnt another build of a set."""
    for learner in manifest.lineage:
        if not learner.tasks and learner.data.get(test.name, test.fingerprint) != test.fingerprint:
            reason = f"Its model trained on another build of {test.name}, and may have seen the test items."
            yield Freshness("contaminated", reason, scorable=False)


def _changed_data(manifest: Manifest, study: Path, built: Mapping[str, Task]) -> Iterator[Freshness]:
    for name, fingerprint in _tasks_read(manifest).items():
        if name in built:
            if built[name].fingerprint != fingerprint:
                yield Freshness(
                    "out of date", f"It trained on {name}, which has changed since.", scorable=False
                )
        # A run that was copied here from another study has not lost its data: that was never built here.
        elif built and ((study / "data" / name).exists() or _was_planned(manifest, study)):
            yield Freshness("out of date", f"It trained on {name}, which is no longer built.", scorable=False)


def _changed_study(run: Run, study: Path, built: Mapping[str, Task]) -> Iterator[Freshness]:
    """What would now give another run, although this one's data is as it was."""
    manifest = run.manifest
    if training_plan(study).has_dropped(manifest.has_parameters):
        yield Freshness("out of date", "The study's files no longer ask for it.")
    for name in manifest.changed_inputs(study):
        yield Freshness("out of date", f"{name} has changed since it trained.")
    if successor := successor_of(run):
        yield Freshness(
            "out of date", f"Its code was edited, and {successor.path.name} trained with the edit."
        )
    if manifest.inputs and not manifest.tasks:  # the first release recorded no hash of a plug-in's file
        for name in _files_of_successors(manifest, study):
            yield Freshness("out of date", f"{name} has changed since it trained.")
    if manifest.system_class.is_multi_task and not manifest.parameters.get("tasks"):
        known = {*manifest.data, manifest.parameters.get("target_task")}
        training = [
            name for name, task in built.items() if task.kind == "conditional" and task.role == "train"
        ]
        added = [name for name in training if name not in known]
        if added and _was_planned(manifest, study):
            yield Freshness("out of date", f"It should train on every task, but {added[0]} was added since.")


def _changed_ancestry(manifest: Manifest, study: Path, built: Mapping[str, Task]) -> Iterator[Freshness]:
    """Only this study's own runs count: another study's task may share no more than its name with ours.

    The scores are marked and not withheld, since no rerun replaces a run that names the old one as `model`.
    """
    for ancestor in manifest.lineage[1:]:
        if (study / "runs" / ancestor.name).is_dir() or _was_planned(ancestor, study):
            for name, fingerprint in _tasks_read(ancestor).items():
                if name in built and built[name].fingerprint != fingerprint:
                    reason = f"A run that it continues trained on {name}, which has changed since."
                    yield Freshness("out of date", reason)


def _missing_evidence(manifest: Manifest, study: Path, built: Mapping[str, Task]) -> Iterator[Freshness]:
    """A run that cannot be compared with its study must not pass for current."""
    if not built:
        yield Freshness(
            "unchecked", "Its study has no finished build to check it against. Run 01_build_data."
        )
    for name in manifest.plugin_files:
        # A run that was copied here from another study never had its file here.
        if not resolve(name, study).is_file() and _was_planned(manifest, study):
            yield Freshness("unchecked", f"{name} is missing, so an edit of it would go unseen.")


def _tasks_read(manifest: Manifest) -> dict[str, str]:
    """The fingerprints of its training tasks and of its `target_task`."""
    if "target" in manifest.inputs:
        return manifest.data | {manifest.parameters["target_task"]: manifest.inputs["target"]}
    return manifest.data


def _was_planned(manifest: Manifest, study: Path) -> bool:
    plan = training_plan(study)
    return any(manifest.has_parameters(stage.params) for stage in [*plan.stages, *plan.earlier])


def _same_trainings(manifest: Manifest, study: Path) -> Iterator[tuple[Run, Manifest]]:
    """The study's runs that have the same parameters and data, whatever their code."""
    for run in find_runs(study):
        with suppress(CondsumError):  # a damaged run is no evidence
            other = run.manifest
            if have_same_parameters(other, manifest) and other.data == manifest.data:
                yield run, other


def _files_of_successors(manifest: Manifest, study: Path) -> Iterator[str]:
    """The plug-in files that, as they are now, made another run of the same parameters and data."""
    for _, other in _same_trainings(manifest, study):
        if not other.changed_inputs(study):
            yield from other.plugin_files
