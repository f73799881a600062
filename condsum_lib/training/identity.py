"""Which run a training is: its stamp, and that nothing from an earlier cell trains under that stamp."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from torch import nn

from condsum_lib.config import MtftParameters
from condsum_lib.config.training import PromptStyle, TrainingParameters
from condsum_lib.data import Task
from condsum_lib.data.tasks import target_task
from condsum_lib.errors import CondsumError
from condsum_lib.losses import LossTerm
from condsum_lib.mixing import Mixer, mixer_for
from condsum_lib.models.objective import MadeFrom, Objective, Ready
from condsum_lib.runs.folder import (
    MODEL_FOLDERS,
    Manifest,
    Run,
    TaskRecord,
    deciding_code,
    manifest_of,
    provenance,
    run_for,
)
from condsum_lib.samplers import TaskSampler
from condsum_lib.support.code_hashes import (
    Description,
    class_hash,
    describe,
    is_as_named,
    running_library_hashes,
    stable_repr,
)
from condsum_lib.support.devices import compute_dtype
from condsum_lib.support.files import digest, resolve
from condsum_lib.support.plugins import Plugin, is_built_in
from condsum_lib.support.stamp import content_hash, file_hashes
from condsum_lib.training.tuning import selection_metric

# An objective's attributes that are torch's, change as it trains, or are recorded elsewhere.
_NOT_SETTINGS = {*vars(nn.Module()), "is_fresh", "origin", "params", "plugins"}
# A plug-in may write to its own variables as it trains. This maps its hash afterwards to the one before.
_hash_before_training: dict[str, str] = {}


def identify(
    params: TrainingParameters,
    tasks: Mapping[str, Task],
    sampler: TaskSampler,
    objective: Objective[Any] | Ready,
) -> tuple[Run, Manifest]:
    data, chosen = {name: task.fingerprint for name, task in tasks.items()}, params.result_parameters()
    _require_tasks_agree(chosen, tasks)
    _require_sampler_agrees(params, tasks, sampler)
    _require_objective_agrees(params, data, objective)
    inputs, code = _plugin_hashes(objective, sampler)
    models = {name: resolve(chosen[name]) for name in MODEL_FOLDERS if name in chosen}
    inputs |= {name: content_hash(folder) for name, folder in models.items() if folder.is_dir()}
    if (metric := selection_metric(params)) and not is_built_in(type(metric)):
        inputs["metric"] = digest(metric.signature())
    style = chosen.get("prompt_style", "name")
    # A task's fingerprint covers only the prompt that it was built with.
    if instructions := [task.instruction for task in tasks.values() if task.prompt_in(style) != task.prompt]:
        inputs["instructions"] = digest(instructions)
    if target := target_task(params):
        inputs["target"] = target.fingerprint
    elif "alignments" in sampler.mixer.needs:
        raise CondsumError(f"{type(sampler.mixer).__name__} needs alignments. Set target_task.")
    files = [resolve(plugin.file) for plugin in params.plugins() if plugin.file]
    files += [file for found in own_code(objective, sampler).values() for file in sorted(found.files)]
    manifest = Manifest(
        kind=params.kind,
        parameters=chosen,
        data=data,
        inputs=inputs,
        files=file_hashes([*files, *models.values()], params.out_path),
        library=running_library_hashes(deciding_code(params.method, chosen)),
        reasons=params.reasons,
        tasks={name: _record(task, style) for name, task in tasks.items()},
        code=code,
        requested_at=time.time(),
        objective=str(params.objective or type(objective).__name__) if "objective" in inputs else None,
        # A system with nothing to train takes only the model's tokenizer.
        parent=manifest_of(resolve(params.model)) if isinstance(objective, Objective) else None,
        provenance=provenance(),
        precision=str(compute_dtype(params.precision)).removeprefix("torch."),
    )
    run = run_for(params, manifest, _plugins(objective, sampler))
    return run, manifest.model_copy(update={"name": run.path.name})


def _record(task: Task, style: PromptStyle) -> TaskRecord:
    as_read = {name: task.stamp.parameters.get(name) for name in ("columns", "question")}
    prompt = task.prompt_in(style).model_dump()
    return TaskRecord.model_validate(task.model_dump() | as_read | {"prompt": prompt})


def own_code(objective: Objective[Any] | Ready, sampler: TaskSampler) -> dict[str, Description]:
    """By role, the source and settings of the user's own classes, as they were loaded."""
    plugins = _plugins(objective, sampler)
    return {
        role: describe(plugin, _NOT_SETTINGS if role == "objective" else ())
        for role, plugin in plugins.items()
    }


@contextmanager
def ignoring_side_effects(objective: Objective[Any] | Ready, sampler: TaskSampler) -> Iterator[None]:
    """What plug-ins change within this block, such as a list that a rule logs to, makes no new run."""
    before = _plugin_hashes(objective, sampler)
    try:
        yield
    finally:
        with suppress(CondsumError):  # a file was edited meanwhile, which the next training will report
            for earlier, later in zip(before, _plugin_hashes(objective, sampler), strict=True):
                _hash_before_training.update({later[name]: earlier[name] for name in earlier})


def _plugin_hashes(
    objective: Objective[Any] | Ready, sampler: TaskSampler
) -> tuple[dict[str, str], dict[str, str]]:
    """A hash of each plug-in by its role, and one of its code alone by its class's name."""

    def before_training(found: str) -> str:
        return _hash_before_training.get(found, found)

    classes = [type(plugin) for plugin in _plugins(objective, sampler).values()]
    return (
        {role: before_training(found.hash) for role, found in own_code(objective, sampler).items()},
        {cls.__name__: before_training(digest([cls.__name__, class_hash(cls)])) for cls in classes},
    )


def _plugins(objective: Objective[Any] | Ready, sampler: TaskSampler) -> dict[str, object]:
    """The objects of the user's own classes, by role."""
    others = {"mixer": sampler.mixer, "objective": objective}
    terms = objective.plugins if isinstance(objective, Objective) else {}
    return {**terms, **{role: used for role, used in others.items() if not is_built_in(type(used))}}


def _require_tasks_agree(chosen: Mapping[str, Any], tasks: Mapping[str, Task]) -> None:
    """A task left over from an earlier cell would train one thing under the name of another."""
    named = [chosen["dataset"]] if chosen.get("dataset") else chosen.get("tasks")
    if named and set(named) != set(tasks):
        raise CondsumError(
            f"The tasks are {list(tasks)}, but the parameters say {named}. Open the tasks again."
        )
    for task in tasks.values():
        if (task.path / "task.json").exists() and Task.load(task.path).stored != task.stored:
            raise CondsumError(f"{task.name} has been rebuilt since it was opened. Open the tasks again.")


def _require_sampler_agrees(
    params: TrainingParameters, tasks: Mapping[str, Task], sampler: TaskSampler
) -> None:
    """A sampler left over from an earlier cell would draw other batches than the run's name says."""
    pairs: dict[str, tuple[object, object]] = {
        "tasks": (sampler.sizes, {name: task.sizes["train"] for name, task in tasks.items()}),
        "batch_size": (sampler.batch_size, params.batch_size),
        "seed": (sampler.seed, params.seed),
        "train_share": ({task.train_share for task in tasks.values()}, {params.train_share}),
    }
    if isinstance(params, MtftParameters):
        pairs["warmup_epochs"] = sampler.warmup_epochs, params.warmup_epochs
        # A user's rule that is named without arguments may be given settings, which are hashed with it.
        has_settings = not isinstance(params.mixing, Plugin) or params.mixing.arguments
        actual, named = (
            type(mixer).__name__ + (stable_repr(vars(mixer)) if has_settings else "")
            for mixer in (sampler.mixer, mixer_for(params))
        )
        pairs["mixing"] = actual, named
    _require_equal("sampler", pairs)
    for rule in params.plugins("mixing"):
        _require_unedited("sampler", sampler.mixer, rule, Mixer)


def _require_objective_agrees(
    params: TrainingParameters, data: dict[str, str], objective: Objective[Any] | Ready
) -> None:
    """An objective that was made directly from its class has no `origin`, and knows only its parameters."""
    origin = getattr(objective, "origin", None) or MadeFrom(getattr(objective, "params", params), None, None)
    chosen = params.result_parameters()
    made_with = origin.params.result_parameters() if isinstance(origin.params, TrainingParameters) else chosen
    _require_equal("objective", {name: (made_with.get(name), value) for name, value in chosen.items()})
    if origin.data not in (None, data):
        raise CondsumError("The objective was made for other data. Make the objective again.")
    if not isinstance(objective, Objective):
        return
    if origin.weights not in (None, objective.weights):
        raise CondsumError(
            "The objective's weights were changed by hand, which the run's name would not show. Set them "
            "among the parameters, or in a subclass."
        )
    for own in params.plugins("objective"):
        _require_unedited("objective", objective, own, Objective)
    for term in params.plugins("extra_terms"):
        if term.name not in objective.plugins:
            raise CondsumError(f"{type(objective).__name__} does not compute extra_terms. Remove {term}.")
        _require_unedited("objective", objective.plugins[term.name], term, LossTerm)


def _require_equal(holder: str, pairs: Mapping[str, tuple[object, object]]) -> None:
    for name, (actual, expected) in pairs.items():
        if actual != expected:
            raise CondsumError(
                f"The {holder}'s {name} is {actual}, but the parameters say {expected}. Set {name} among the "
                f"parameters, and make the {holder} again."
            )


def _require_unedited(holder: str, built: object, plugin: Plugin, base: type) -> None:
    if not is_as_named(built, plugin, base):
        raise CondsumError(f"{plugin} has been edited since the {holder} was made. Make the {holder} again.")
