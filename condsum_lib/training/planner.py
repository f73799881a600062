"""The planner's runs. They train one after another in this process, and keep a history but no weights."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from condsum_lib.config import MtftParameters, PlannerParameters
from condsum_lib.data import Task
from condsum_lib.data.records import Record
from condsum_lib.data.tasks import mtft_tasks, target_task
from condsum_lib.errors import CondsumError
from condsum_lib.mixing import mixer_for
from condsum_lib.models.objective import objective_for
from condsum_lib.resolution import resolved
from condsum_lib.runs import Run
from condsum_lib.runs.folder import run_for
from condsum_lib.runs.history import PLANNER, trace_of
from condsum_lib.samplers import sampler_for
from condsum_lib.support.files import claimed, digest, write_text
from condsum_lib.support.progress import say
from condsum_lib.training.identity import identify
from condsum_lib.training.loop import Training
from condsum_lib.training.steps import Learner

_HELD_OUT = "held_out_loss"
_VALIDATIONS = 4  # of a proxy run; they show the law how losses move with length

_Sample = list[tuple[Task, list[Record]]]  # its loss is the mean over its tasks


def full_run(planner: PlannerParameters) -> MtftParameters:
    """The training that is planned for, with nothing left open."""
    params = resolved(planner.run_parameters(target_task=planner.target_task))
    return params.for_examples(sum(task.sizes["train"] for task in mtft_tasks(params).values()))


def train_proxies(planner: PlannerParameters) -> None:
    """Train for one epoch on each of many random mixtures, and write the tables that `proxy_results` reads.

    The runs share their seed and validation examples, so that only the mixture differs. A short run draws
    its tasks only roughly as its weights say, so its mixture is the share of batches that it really drew.
    """
    full = full_run(planner)
    tasks, target = list(mtft_tasks(full)), target_task(full)
    if len(tasks) < 2:
        raise CondsumError(f"A mixture needs at least two training tasks, and there is only {tasks[0]}.")
    watched = _target_samples(planner, target)["target_loss"] if target else []
    random = np.random.default_rng(planner.seed)
    mixtures, losses = {}, {}
    for number, weights in enumerate(
        random.dirichlet([planner.concentration] * len(tasks), planner.proxy_runs)
    ):
        run = _train(
            planner,
            watched,
            {},
            run_name="proxy",
            mixing="fixed",
            weights=dict(zip(tasks, weights.round(4).tolist(), strict=True)),
            warmup_epochs=0,
            epochs=min(_VALIDATIONS, full.epoch_steps),
            steps_per_epoch=math.ceil(full.epoch_steps / _VALIDATIONS),
            patience=None,
            validation_examples=planner.proxy_examples,
        )
        trace = trace_of(run)
        seen = pd.DataFrame({update["step"]: update["seen"] for update in trace.updates[1:]})
        mixtures[number] = (seen / seen.sum()).T
        losses[number] = trace.validation[[*tasks, *(task.name for task, _ in watched)]]
    for name, by_run in {"mixtures": mixtures, "losses": losses}.items():
        table, folder = pd.concat(by_run, names=["run", "steps"]).round(4), planner.out_path / PLANNER
        write_text(folder / f"{name}-by-step.csv", table.to_csv())
        write_text(folder / f"{name}.csv", table.groupby("run").last().to_csv(index=False))


def compare_rules(planner: PlannerParameters, mixtures: Mapping[str, Mapping[str, float]]) -> pd.DataFrame:
    """Train at full length on each named mixture, and with each rule of `compare`. Return a row per run."""
    full = full_run(planner)
    samples = _held_out_sample(planner, full)
    if target := target_task(full):
        samples |= _target_samples(planner, target)
    if not samples:
        raise CondsumError(
            "No validation example is left to compare rules on. Lower proxy_examples and "
            "validation_examples, or set a target_task."
        )
    most = max(planner.compare.values())
    rivals: list[tuple[str, int, dict[str, Any]]] = [
        (name, most, {"mixing": "uniform"} if len({*weights.values()}) == 1 else {"weights": dict(weights)})
        for name, weights in mixtures.items()
    ]
    rivals += [(str(rule), seeds, {"mixing": rule}) for rule, seeds in planner.compare.items()]
    length, rows = full.model_dump(include={"steps_per_epoch", "epochs"}), []
    for nth in range(1, most + 1):  # the proxy runs' own seed would flatter the weights
        for name, seeds, settings in rivals:
            if nth <= seeds:
                run = _train(planner, [], samples, seed=planner.seed + nth, **length, **settings)
                rows.append({"mixing": name, "seed": planner.seed + nth, **run.manifest.result})
    return pd.DataFrame(rows)


class _WithoutCheckpoints(Training):
    def _save(self) -> None:
        """An interrupted run starts again."""


def _train(planner: PlannerParameters, watched: _Sample, final: Mapping[str, _Sample], **changes: Any) -> Run:
    """Train one run, unless it is finished.

    `watched` is validated beside the tasks. The run's result is its last weights' loss on each of `final`.
    """
    params = resolved(planner.run_parameters(target_task=planner.target_task, **changes))
    tasks = mtft_tasks(params)
    if "alignments" not in mixer_for(params).needs:  # a run with a target measures gradients, which is slow
        params = resolved(planner.run_parameters(**changes | {"tasks": list(tasks)}))
    sampler = sampler_for(params, tasks)
    objective = objective_for(params, tasks)
    _, manifest = identify(params, tasks, sampler, objective)
    measured = [pair for sample in (watched, *final.values()) for pair in sample]
    manifest.inputs["measured on"] = digest([(task.fingerprint, records) for task, records in measured])
    run = run_for(params.model_copy(update={"out_dir": str(planner.out_path / PLANNER)}), manifest)

    def encoded(sample: _Sample) -> dict[str, list[Any]]:
        return {task.name: [objective.encode(task, record) for record in records] for task, records in sample}

    with claimed(run.path / ".lock", f"Another process is training {run.path}. Wait for it or stop it."):
        if run.finished:
            return run
        with run.recording(manifest):
            learner = Learner(objective, params)
            training = _WithoutCheckpoints(run, learner, tasks, sampler)
            training.validation |= encoded(watched)
            training.tasks = {name: _without(task, final.get(_HELD_OUT, [])) for name, task in tasks.items()}
            training.complete(lambda: None)
            for name, sample in final.items():
                manifest.result[name] = fmean(
                    learner.validate(own)["loss"] for own in encoded(sample).values()
                )
    return run


def _target_samples(planner: PlannerParameters, target: Task) -> dict[str, _Sample]:
    """The target's examples that the planner reads, and those of another split, which it never sees."""
    *others, last = [split for split in ("train", "validation", "test") if split in target.sizes]
    if planner.compare and not others:
        raise CondsumError(f"{target.name} has one split, and the comparison needs a second, unseen one.")
    return {
        "target_loss": [(target, target.spread(others[-1] if others else last, planner.target_examples))],
        "test_loss": [(target, target.spread(last, planner.test_examples))],
    }


def _held_out_sample(planner: PlannerParameters, full: MtftParameters) -> dict[str, _Sample]:
    """Of each task that has some, validation examples that neither the planner nor an adaptive rule reads."""
    tasks, sample = mtft_tasks(full).values(), []
    share, read = (
        math.ceil(planner.test_examples / len(tasks)),
        (planner.proxy_examples, full.validation_examples),
    )
    for task in tasks:
        seen = [record for count in read for record in task.spread("validation", count)]
        if unseen := [each for each in task.spread("validation", share + len(seen)) if each not in seen]:
            sample.append((task, unseen[:share]))
        else:
            say(f"{_HELD_OUT} leaves out {task.name}, all of whose validation examples are read.")
    return {_HELD_OUT: sample} if sample else {}


def _without(task: Task, sample: _Sample) -> Task:
    """A rule's probes draw from the whole validation split, so the held-out examples are hidden from them."""
    ids = {record["id"] for own, records in sample if own.name == task.name for record in records}
    stored = task.model_copy(update={"dropped": {}}).split("validation")["id"]
    hidden = {row for row, name in enumerate(stored) if name in ids}.union(task.dropped.get("validation", ()))
    return task.model_copy(update={"dropped": task.dropped | {"validation": sorted(hidden)}})
