"""From parameters, or an objective, to a finished run folder."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from filelock import FileLock

from condsum_lib.config.training import TrainingParameters
from condsum_lib.data import Task
from condsum_lib.data.tasks import training_tasks
from condsum_lib.data.tokens import require_readable
from condsum_lib.errors import CondsumError
from condsum_lib.models.card import generates, save_generation_config, write_card
from condsum_lib.models.objective import Objective, Ready, objective_for
from condsum_lib.resolution import resolved
from condsum_lib.runs.contamination import record_rows
from condsum_lib.runs.folder import Manifest, Run, run_of, save_with_model
from condsum_lib.runs.names import run_label
from condsum_lib.runs.status import changed_model_files, successor_of
from condsum_lib.samplers import TaskSampler, sampler_for
from condsum_lib.support import migrate
from condsum_lib.support.devices import default_device
from condsum_lib.support.files import claimed, replacing, resolve, write_json
from condsum_lib.support.progress import say
from condsum_lib.training.checkpoints import drop_checkpoint, has_checkpoint, load_best
from condsum_lib.training.distributed import node_rank, train_in_workers
from condsum_lib.training.identity import identify, ignoring_side_effects, own_code
from condsum_lib.training.loop import Training
from condsum_lib.training.rehearsal import rehearse
from condsum_lib.training.steps import Learner
from condsum_lib.training.tuning import checkpoint_scorer, choose_decoding

_CHECKED_EXAMPLES = 200


def train(params: TrainingParameters, watch: Callable[[Run], object] | None = None) -> Run:
    """The steps of notebooks 03 and 04, in one call."""
    params = resolved(params)
    for name, reason in params.reasons.items():
        say(f"{name} = {getattr(params, name)}: {reason}")
    tasks = training_tasks(params)
    sampler = sampler_for(params, tasks)
    return fit(objective_for(params, tasks), tasks, sampler, params, watch)


def fit(
    objective: Objective[Any] | Ready,
    tasks: Mapping[str, Task],
    sampler: TaskSampler,
    params: TrainingParameters,
    watch: Callable[[Run], object] | None = None,
) -> Run:
    """Train, resume or just return the run that these parameters and tasks name.

    The run's `model/` ends up with the weights that were best by `select_by`, averaged over tasks.
    A system with nothing to train is only saved there. `watch` is called as the history grows.
    """
    run, manifest = identify(params, tasks, sampler, objective)
    if node_rank(params) > 0:
        return _train_as_worker_node(run, objective, tasks, sampler, params)
    if isinstance(objective, Objective) and not run.finished:
        _require_readable(objective, tasks)
        with ignoring_side_effects(objective, sampler):
            rehearse(sampler)
    refusal = f"Another process is training {run.path}. Wait for it or stop it, then run this again."
    with claimed(run.path / ".lock", refusal):
        migrate.move_rows(run.path)
        if run.finished:
            _reuse_finished(run, objective, tasks, params)
            return run
        with run.recording(manifest), ignoring_side_effects(objective, sampler):
            if isinstance(objective, Objective):
                model = resolve(params.model)
                record_rows(run, tasks.values(), parent=run_of(model) or model)
                if code := own_code(objective, sampler):
                    write_json(run.path / "code.json", {role: each.found for role, each in code.items()})
                on_progress = partial(watch, run) if watch else lambda: None
                if params.num_processes > 1 or params.accelerate_config:
                    train_in_workers(run, objective, tasks, sampler, params, on_progress)
                else:
                    learner = Learner(objective, params.for_examples(sum(sampler.sizes.values())))
                    scorer = checkpoint_scorer(manifest, tasks, learner)
                    Training(run, learner, tasks, sampler, scorer).complete(on_progress)
                    del learner, scorer  # choosing the decoding needs the optimizer's memory
                manifest.result = load_best(run, objective).result
            _save_model(run, objective, manifest, tasks, params)
        drop_checkpoint(run)
    for reason in filter(None, map(Task.staleness, tasks.values())):
        say(f"This run is out of date. {reason}")
    return run


def _require_readable(objective: Objective[Any], tasks: Mapping[str, Task]) -> None:
    for backbone in objective.backbones():
        for task in tasks.values():
            sample = task.spread("train", _CHECKED_EXAMPLES)
            require_readable(backbone.tokenizer, sample, f"{len(sample)} examples of {task.name}")


def _save_model(
    run: Run,
    objective: Objective[Any] | Ready,
    manifest: Manifest,
    tasks: Mapping[str, Task],
    params: TrainingParameters,
) -> None:
    with replacing(run.model_dir) as draft:
        objective.save(draft)
        if isinstance(objective, Objective) and generates(draft, manifest):
            objective.cpu()  # a GPU may not hold two copies
            choose_decoding(draft, manifest, tasks, params)
            objective.to(default_device())
            save_generation_config(draft, manifest)
        save_with_model(manifest, draft)
    manifest.model_files = run.model_hashes()
    run.save(manifest)
    write_card(run)


def _reuse_finished(
    run: Run, objective: Objective[Any] | Ready, tasks: Mapping[str, Task], params: TrainingParameters
) -> None:
    """Only a checkpoint replaces a lost model: training again could give other weights than were scored."""
    manifest = run.manifest
    if not run.model_dir.is_dir() and isinstance(objective, Objective) and has_checkpoint(run):
        load_best(run, objective)
        _save_model(run, objective, manifest, tasks, params)
        say(f"{run.path.name} had lost its model, which is now restored from its checkpoint.")
    run.require_model()
    for name in changed_model_files(run):
        raise CondsumError(
            f"{run.model_dir / name} has changed since the run saved it. Restore it, or move the run's "
            "folder away and train again."
        )
    if successor_of(run):  # an edit has been undone, so this is the current run again
        run.save(manifest.model_copy(update={"requested_at": time.time()}))
    trained_by = f", by condsum {manifest.other_release}" if manifest.other_release else ""
    say(f"{run_label(run)} is already finished{trained_by}, in {run.path.name}.")


def _train_as_worker_node(
    run: Run,
    objective: Objective[Any] | Ready,
    tasks: Mapping[str, Task],
    sampler: TaskSampler,
    params: TrainingParameters,
) -> Run:
    """Lend this node's workers to a run that node 0 owns, and wait until it has stored the model."""
    if not isinstance(objective, Objective):
        raise CondsumError(f"A {params.kind} run trains nothing. Set num_nodes to 1.")
    if not run.finished:
        train_in_workers(run, objective, tasks, sampler, params, lambda: None)
        with FileLock(run.path / ".lock"):
            if not run.finished:
                raise CondsumError(f"Node 0 did not finish {run.path.name}. See its output.")
    return run
