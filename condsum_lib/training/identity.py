"""Which run a training is: everything that shapes its result goes into its folder's name."""

from collections.abc import Mapping

from condsum_lib.config import MtftParameters
from condsum_lib.config.training import TrainingParameters
from condsum_lib.data import Task
from condsum_lib.devices import compute_dtype
from condsum_lib.errors import CondsumError
from condsum_lib.files import folder_digest, resolve
from condsum_lib.mixers import Mixer, mixer_for
from condsum_lib.plugins import source_digest
from condsum_lib.provenance import provenance
from condsum_lib.runs import Manifest, Run, run_for
from condsum_lib.samplers import TaskSampler
from condsum_lib.training.inputs import target_task


def identify(
    params: TrainingParameters, tasks: Mapping[str, Task], sampler: TaskSampler, plugins: Mapping[str, object]
) -> tuple[Run, Manifest]:
    data, chosen = {name: task.fingerprint for name, task in tasks.items()}, params.result_parameters()
    inputs = {name: source_digest(plugin) for name, plugin in plugins.items()}
    _require_agreement(params, tasks, sampler)
    for setting in chosen.keys() & {"model", "sentence_encoder"}:
        if (folder := resolve(chosen[setting])).is_dir():
            inputs[setting] = folder_digest(folder)
    if target := target_task(params):
        inputs["target"] = target.fingerprint
    elif "alignments" in sampler.mixer.needs:
        raise CondsumError(f"{type(sampler.mixer).__name__} needs alignments. Set target_task.")
    if type(sampler.mixer).__module__ != Mixer.__module__:
        inputs["mixer"] = source_digest(sampler.mixer)
    manifest = Manifest(
        kind=params.kind,
        parameters=chosen,
        data=data,
        inputs=inputs,
        provenance=provenance(),
        precision=str(compute_dtype(params.precision)).removeprefix("torch."),
    )
    return run_for(params, data, inputs), manifest


def _require_agreement(params: TrainingParameters, tasks: Mapping[str, Task], sampler: TaskSampler) -> None:
    """A sampler left over from an earlier cell would train one thing under the name of another."""
    pairs: dict[str, tuple[object, object]] = {
        "tasks": (sampler.sizes, {name: task.sizes["train"] for name, task in tasks.items()}),
        "batch_size": (sampler.batch_size, params.batch_size),
        "seed": (sampler.seed, params.seed),
        "train_share": ({task.train_share for task in tasks.values()}, {params.train_share}),
    }
    if isinstance(params, MtftParameters):
        pairs["warmup_epochs"] = sampler.warmup_epochs, params.warmup_epochs
        pairs["mixing"] = _described(sampler.mixer), _described(mixer_for(params))
    for name, (actual, expected) in pairs.items():
        if actual != expected:
            raise CondsumError(
                f"The sampler's {name} is {actual}, but the parameters say {expected}. Set {name} among the "
                "parameters, and make the sampler again."
            )


def _described(mixer: Mixer) -> str:
    """A user's rule may be given settings of its own. They are hashed with its source."""
    is_built_in = type(mixer).__module__ == Mixer.__module__
    return f"{type(mixer).__name__}{vars(mixer) if is_built_in else ''}"
