"""Which systems are scored on a dataset's items: runs, their untuned models, baselines, files and entries."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from condsum_lib.config import EvaluateParameters
from condsum_lib.config.evaluation import ChatEntry, ModelEntry
from condsum_lib.config.training import DEFAULT_SOURCE_TOKENS
from condsum_lib.data import Prompt, Task
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.bounds import BASELINES, RULES, Human
from condsum_lib.evaluation.external import OwnClass, OwnSystem, PredictionFile
from condsum_lib.evaluation.items import Items
from condsum_lib.evaluation.models import AbstractiveModel, ChatModel, ModelSystem, system_class
from condsum_lib.evaluation.results import run_folder
from condsum_lib.methods import METHODS, MTFT
from condsum_lib.models.system import System, shared_folder
from condsum_lib.resolution import Defaults
from condsum_lib.runs.folder import Run, find_runs, manifest_of, method_in, run_of
from condsum_lib.runs.names import MOST_UNTUNED_ASPECT_TOKENS, NamedRun, checked_runs
from condsum_lib.runs.status import Freshness, freshness, is_scored_on
from condsum_lib.support.files import digest, resolve
from condsum_lib.support.paths import ELSEWHERE
from condsum_lib.support.plugins import Plugin
from condsum_lib.support.progress import say

Work = Sequence[tuple[Items, Sequence[System]]]

_NOT_COMPETING = (
    "{name} was scored before without validation items, and so cannot win. To pay for those, delete "
    "eval/system-{name}/test in the output folder. Its saved replies stay."
)


def runs_to_score(params: EvaluateParameters, tests: Sequence[Task]) -> dict[Run, NamedRun]:
    """The runs that `runs` asks for, finished or not, each with its state on all the test sets together."""
    named = {each.run: each for each in checked_runs(params.out_path, params.runs) if each.run}
    if params.runs == "*":  # another study's runs are scored only where they are asked for
        named = {run: named[run] for run in find_runs(params.out_path) if run in named}
    if params.runs and not named and not (params.predictions or params.systems):
        raise CondsumError(
            f"No run matches {params.runs!r} in {params.out_path / 'runs'}. Run notebook 03_train_mtft or "
            "04_train_modabs first, or set runs to None to score only the baselines."
        )
    return {
        run: replace(each, freshness=freshness(run, tests))
        for run, each in named.items()
        if not each.manifest.parameters.get("search")
    }


def work_for(splits: Sequence[Items], runs: dict[Run, NamedRun], params: EvaluateParameters) -> Work:
    """Every system to score on each set of items. Validation items only choose among runs and entries."""
    check_entries(params)
    own = {name: OwnClass(name, each) for name, each in params.systems.items() if isinstance(each, Plugin)}
    # An endpoint is sent only the datasets that the study asks to score on. A training task may be private.
    asked = {*(items.task.name for items in splits if items.split == "test"), *(params.validation_sets or ())}

    def may_read(entry: System, items: Items) -> bool:
        if isinstance(entry, ChatModel) and items.split == "validation":
            return entry.competes and items.task.name in asked
        return True

    work = []
    for items in splits:
        entries = [entry for entry in _entry_systems(items, own, params) if may_read(entry, items)]
        work.append((items, _systems_for(items, runs, entries, params)))
    return work


def _systems_for(
    items: Items, runs: dict[Run, NamedRun], entries: list[System], params: EvaluateParameters
) -> list[System]:
    task = items.task
    suited = {
        run: named
        for run, named in runs.items()
        if is_scored_on(named.manifest, task.name, items.aspects)
        and (named.freshness.scorable or _freshness_on(run, items).scorable)
    }
    trained = [
        _trained(run, named, task, params)
        for run, named in suited.items()
        if run.finished and not _is_discarded(run, named)
    ]
    if items.split != "test":
        return [*entries, *trained]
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
    if not items.aspects and min(map(len, items.references)) > 1:
        rules.append(Human)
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
        elif not named.freshness.is_current:
            remarks.append(f"{named.label} is {named.freshness.state}. {named.freshness.reason}")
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
            if isinstance(system, ChatModel) and not system.competes:
                remarks.append(_NOT_COMPETING.format(name=system.name))
        for settings, names in ignoring.items():
            remarks.append(
                f"On {items.task.name}, these ignore {settings}: {'; '.join(dict.fromkeys(names))}."
            )
    return list(dict.fromkeys(filter(None, remarks)))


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


def _entry_systems(items: Items, own: dict[str, OwnClass], params: EvaluateParameters) -> Iterator[System]:
    """The entries of `systems` that take this kind of dataset."""
    task, out_dir = items.task, params.out_path
    for name, entry in params.systems.items():
        if isinstance(entry, ChatEntry):
            settings = entry.model_dump(exclude={"chat_model"}, exclude_unset=True)
            model = ModelEntry(model=entry.chat_model, **settings)
            yield ChatModel(name, "external", shared_folder(out_dir, f"system-{name}"), model, task, params)
        elif isinstance(entry, ModelEntry):
            yield from _model_system(name, entry, items, params)
        elif own[name].cls.takes in (None, task.kind):
            start = own[name].model
            for base in _model_system(name, start, items, params) if start else [None]:
                yield OwnSystem(own[name], task, out_dir, base)


def _model_system(
    name: str, entry: ModelEntry, items: Items, params: EvaluateParameters
) -> list[ModelSystem]:
    """The entry's model, if it can be scored on these items. A run is checked as it is under `runs`."""
    task, manifest = items.task, manifest_of(resolve(entry.model))
    method = manifest.method if manifest else method_in(entry.model)
    if method and method.takes != task.kind:
        return []
    if run := run_of(resolve(entry.model)):
        if not is_scored_on(run.manifest, task.name, items.aspects):
            return []
        found = _freshness_on(run, items)
        if found.state == "contaminated" or not found.scorable:  # an entry's row can carry no mark
            say(f"{name} is not scored on {task.name}, since its run is {found.state}. {found.reason}")
            return []
    method = method or MTFT  # a plain checkpoint is decoded as an MTFT model is
    folder = shared_folder(params.out_path, f"system-{name}")
    return [system_class(method)(name, "external", folder, entry, task, params, method)]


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


def _freshness_on(run: Run, items: Items) -> Freshness:
    return freshness(run, [items.task] if items.split == "test" else [])
