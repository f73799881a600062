"""Notebook 05's `systems`: each entry is a user's class, a model or a chat model."""

from collections.abc import Iterator

from condsum_lib.config import EvaluateParameters
from condsum_lib.config.evaluation import ChatEntry, ModelEntry
from condsum_lib.data import Prompt, Task
from condsum_lib.errors import CondsumError
from condsum_lib.runs.folder import manifest_of, run_of
from condsum_lib.runs.freshness import freshness, is_scored_on
from condsum_lib.runs.origins import Origin, content_hashes
from condsum_lib.support.files import resolve
from condsum_lib.support.progress import say
from condsum_lib.systems import BASELINES, TRAINABLE, system_in
from condsum_lib.systems.base import System, shared_folder
from condsum_lib.systems.chat import ChatModel
from condsum_lib.systems.model import as_trained
from condsum_lib.systems.own import OwnSystem, own_class


def check_entries(params: EvaluateParameters) -> None:
    """Refuse a name or a template that cannot work. No model is loaded."""
    for name, entry in params.systems.items():
        if name in BASELINES or name in TRAINABLE:
            raise CondsumError(f"Tables already have a system named {name}. Give yours another name.")
        if isinstance(entry, ModelEntry | ChatEntry) and entry.template:
            try:
                Prompt.check({"name": "", "template": entry.template})
            except CondsumError as error:
                raise CondsumError(f"The system {name}: {error}") from None


def entry_systems(task: Task, params: EvaluateParameters) -> Iterator[System]:
    """The entries that take this kind of dataset."""
    check_entries(params)
    for name, entry in params.systems.items():
        folder = shared_folder(params.out_path, f"system-{name}")
        if isinstance(entry, ChatEntry):
            served = ModelEntry(model=entry.chat_model, **entry.model_dump(exclude={"chat_model"}))
            origin = Origin(entry=params.system_entry(name))
            yield ChatModel(name, "external", folder, served, origin, task, params)
            continue
        if not isinstance(entry, ModelEntry):
            cls = own_class(name, entry)
            if cls.takes in (None, task.kind):
                yield OwnSystem(name, cls, folder, task, params)
            continue
        model = resolve(entry.model)
        manifest = manifest_of(model)
        system_class = manifest.system_class if manifest else system_in(entry.model)
        if system_class.takes in (None, task.kind) and _may_be_scored(name, entry, task):
            weights = Origin(entry=params.system_entry(name), files=content_hashes(model))
            completed = as_trained(entry, manifest) if manifest else entry
            yield system_class(name, "external", folder, completed, weights, task, params)


def _may_be_scored(name: str, entry: ModelEntry, task: Task) -> bool:
    """A run is checked as it is under `runs`. An entry's row carries no mark, so any leak withholds it."""
    run = run_of(resolve(entry.model))
    if run is None:
        return True
    if not is_scored_on(run.manifest, task.name, task.kind == "aspects"):
        return False
    found = freshness(run, [task])
    if found.state == "contaminated" or not found.scorable:
        say(f"{name} is not scored on {task.name}, since its run is {found.state}. {found.reason}")
        return False
    return True
