"""Which systems are scored on a dataset's items: runs, their untuned models, baselines, files and entries."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from condsum_lib.config import EvaluateParameters
from condsum_lib.config.evaluation import ChatEntry, ModelEntry
from condsum_lib.config.training import DEFAULT_SOURCE_TOKENS
from condsum_lib.data import Prompt, Task
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.bounds import BASELINES, RULES
from condsum_lib.evaluation.external import OwnModelBasedSystem, OwnSystem, PredictionFile, own_class
from condsum_lib.evaluation.items import Items
from condsum_lib.evaluation.models import AbstractiveModel, ChatModel, ModelSystem, system_class
from condsum_lib.evaluation.results import run_folder
from condsum_lib.methods import METHODS, MTFT
from condsum_lib.models.derived import ModelBasedSystem
from condsum_lib.models.system import Role, System, shared_folder
from condsum_lib.resolution import Defaults
from condsum_lib.runs.folder import Run, find_runs, manifest_of, method_in, run_of
from condsum_lib.runs.names import MOST_UNTUNED_ASPECT_TOKENS, NamedRun, checked_runs
from condsum_lib.runs.status import freshness, is_scored_on
from condsum_lib.support.files import digest, resolve
from condsum_lib.support.paths import ELSEWHERE
from condsum_lib.support.plugins import Plugin, blaming
from condsum_lib.support.progress import say

Work = Sequence[tuple[Items, Sequence[System]]]


class _OwnClass(NamedTuple):
    cls: type[System]
    model: ModelEntry | None  # the one that it starts from


def runs_to_score(params: EvaluateParameters) -> dict[Run, NamedRun]:
    """The runs that `runs` asks for, finished or not. A search's are left out."""
    named = {each.run: each for each in checked_runs(params.out_path, params.runs) if each.run}
    if params.runs == "*":  # another study's runs are scored only where they are asked for
        named = {run: named[run] for run in find_runs(params.out_path) if run in named}
    if params.runs and not named and not (params.predictions or params.systems):
        raise CondsumError(
            f"No run matches {params.runs!r} in {params.out_path / 'runs'}. Run notebook 03_train_mtft or "
            "04_train_modabs first, or set runs to None to score only the baselines."
        )
    return {run: each for run, each in named.items() if not each.manifest.parameters.get("search")}


def work_for(splits: Sequence[Items], runs: dict[Run, NamedRun], params: EvaluateParameters) -> Work:
    """Every system to score on each set of items. Validation items only choose among runs and entries."""
    check_entries(params)
    classes = {
        name: _loaded(name, entry) for name, entry in params.systems.items() if isinstance(entry, Plugin)
    }
    return [(items, _systems_for(items, runs, classes, params)) for items in splits]


def _loaded(name: str, plugin: Plugin) -> _OwnClass:
    """Once for all datasets, since its file or its `__init__` may be slow."""
    if not issubclass(cls := own_class(name, plugin), ModelBasedSystem):
        return _OwnClass(cls, None)
    with blaming(f"The system {name} cannot be used"):
        return _OwnClass(cls, ModelEntry.check({"model": plugin.build(System, shallow=True).model}))


def _systems_for(
    items: Items, runs: dict[Run, NamedRun], classes: dict[str, _OwnClass], params: EvaluateParameters
) -> list[System]:
    task = items.task
    tests = [task] if items.split == "test" else []
    suited = {
        run: named
        for run, named in runs.items()
        if is_scored_on(named.manifest, task.name, items.aspects) and freshness(run, tests).scorable
    }
    trained = [
        _trained(run, named, task, params)
        for run, named in suited.items()
        if run.finished and not _is_discarded(run, named)
    ]
    entries = list(_entry_systems(task, tests, classes, params))
    if items.split != "test":  # an endpoint bills for each item, and is sent only those of the test sets
        return [*(entry for entry in entries if not isinstance(entry, ChatModel)), *trained]
    fine_tuned = {
        named.untuned: named
        for named in suited.values()  # a shared model does not tell where its local base model is
        if named.manifest.method.fine_tunes and not named.manifest.base_model.startswith(ELSEWHERE)
    }
    files = [name for name, by_dataset in params.predictions.items() if task.name in by_dataset]
    has_conditions = any(record.get("condition") for record in items.records)
    rules = [
        rule
        for rule in RULES
        if rule.takes in (None, task.kind)
        and (has_conditions or not rule.needs_conditions)
        and rule.is_wanted(task, params)
    ]
    return [
        *(PredictionFile(name, task, [record["id"] for record in items.records], params) for name in files),
        *entries,
        *(rule(task, params) for rule in rules),
        *(_untuned(named, task, params) for named in fine_tuned.values() if params.untuned_baseline),
        *trained,
    ]


def remarks_on(work: Work, runs: dict[Run, NamedRun], params: EvaluateParameters) -> list[str]:
    """What the reader should know before the scoring: unscored runs, misread text and ignored settings."""
    tested = [(items, systems) for items, systems in work if items.split == "test"]
    remarks = [items.task.staleness() for items, _ in tested]
    if not runs and params.runs not in (None, "*"):
        remarks.append(f"No run matches runs={params.runs!r}, so none is scored.")
    for run, named in runs.items():
        if not run.finished:
            remarks.append(f"{named.label} is not finished, so it is not scored.")
        elif _is_discarded(run, named):
            remarks.append(f"{named.label} is out of date and its model is gone, so it is not scored.")
        elif not (found := freshness(run, [items.task for items, _ in tested])).is_current:
            remarks.append(f"{named.label} is {found.state}. {found.reason}")
    scored = {system.name for _, systems in tested for system in systems}
    remarks += [
        f"{name} is scored on none of these test sets." for name in params.systems if name not in scored
    ]
    for items, systems in tested:
        if items.remark:
            remarks.append(f"{items.task.name}: {items.remark}")
        ignoring = defaultdict(list)
        for system in systems:
            if ignored := system.ignored(params):
                ignoring[", ".join(ignored)].append(system.name)
        for settings, names in ignoring.items():
            remarks.append(
                f"On {items.task.name}, these ignore {settings}: {'; '.join(dict.fromkeys(names))}."
            )
    return list(filter(None, remarks))


def check_entries(params: EvaluateParameters) -> None:
    """Refuse a name or a template that cannot work. No model is loaded."""
    for name, entry in params.systems.items():
        if name in BASELINES or name in METHODS:
            raise CondsumError(f"Tables already have a system named {name}. Give yours another name.")
        if isinstance(entry, ModelEntry | ChatEntry) and entry.template:
            try:
                Prompt.check({"name": "", "template": entry.template})
            except CondsumError as error:
                raise CondsumError(f"The system {name}: {error}") from None


def _entry_systems(
    task: Task, tests: Sequence[Task], classes: dict[str, _OwnClass], params: EvaluateParameters
) -> Iterator[System]:
    """The entries of `systems` that take this kind of dataset."""
    for name, entry in params.systems.items():
        folder = shared_folder(params.out_path, f"system-{name}")
        if isinstance(entry, ChatEntry):
            settings = entry.model_dump(exclude={"chat_model"}, exclude_unset=True)
            model = ModelEntry(model=entry.chat_model, **settings)
            yield ChatModel(name, "external", folder, model, task, params)
        elif isinstance(entry, ModelEntry):
            yield from _model_system(name, "external", entry, task, tests, params)
        elif (cls := classes[name].cls).takes not in (None, task.kind):
            continue
        elif start := classes[name].model:
            for base in _model_system(name, "trained", start, task, tests, params):
                yield OwnModelBasedSystem(entry, cls, base)
        else:
            yield OwnSystem(name, entry, cls, task, params)


def _model_system(
    name: str, role: Role, entry: ModelEntry, task: Task, tests: Sequence[Task], params: EvaluateParameters
) -> Iterator[ModelSystem]:
    """The entry's model, if it can be scored on this dataset."""
    manifest, folder = manifest_of(resolve(entry.model)), shared_folder(params.out_path, f"system-{name}")
    method = manifest.method if manifest else method_in(entry.model)
    if (method is None or method.takes == task.kind) and _may_be_scored(name, entry, task, tests):
        method = method or MTFT  # a plain checkpoint is decoded as an MTFT model is
        yield system_class(method)(name, role, folder, entry, task, params, method)


def _trained(run: Run, named: NamedRun, task: Task, params: EvaluateParameters) -> System:
    method, folder = named.manifest.method, run_folder(params.out_path, run)
    model = ModelEntry(model=str(run.model_dir))
    return system_class(method)(named.system, "trained", folder, model, task, params, method)


def _untuned(named: NamedRun, task: Task, params: EvaluateParameters) -> System:
    """The model that a run started from, prompted and decoded as the run is."""
    model = ModelEntry(model=named.manifest.base_model)
    defaults = Defaults(model.model, named.manifest)
    if task.kind == "aspects":
        tokens = (
            named.manifest.parameters.get("max_source_tokens")
            or task.max_source_tokens
            or DEFAULT_SOURCE_TOKENS
        )
        model = model.model_copy(update={"max_source_tokens": min(tokens, MOST_UNTUNED_ASPECT_TOKENS)})
    folder = shared_folder(params.out_path, f"untuned-{digest([named.untuned, model.model])[:8]}")
    return AbstractiveModel(named.untuned, "untuned", folder, model, task, params, defaults=defaults)


def _is_discarded(run: Run, named: NamedRun) -> bool:
    """Deleting an old run's model frees its disk space. A current run's missing model is an error."""
    return not run.model_dir.is_dir() and named.freshness.is_out_of_date


def _may_be_scored(name: str, entry: ModelEntry, task: Task, tests: Sequence[Task]) -> bool:
    """A run is checked as it is under `runs`. An entry's row carries no mark, so any leak withholds it."""
    run = run_of(resolve(entry.model))
    if run is None:
        return True
    if not is_scored_on(run.manifest, task.name, task.kind == "aspects"):
        return False
    found = freshness(run, tests)
    if found.state == "contaminated" or not found.scorable:
        say(f"{name} is not scored on {task.name}, since its run is {found.state}. {found.reason}")
        return False
    return True
