"""The planner's runs. They train one after another in this process, and keep a history but no weights."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from condsum_lib.config import PlannerParameters
from condsum_lib.data import Task
from condsum_lib.data.tasks import mtft_tasks, target_task
from condsum_lib.errors import CondsumError
from condsum_lib.mixing import mixer_for
from condsum_lib.models.objective import objective_for
from condsum_lib.resolution import resolved
from condsum_lib.runs import Run
from condsum_lib.runs.folder import run_for
from condsum_lib.runs.history import PLANNER, proxy_results, trace_of
from condsum_lib.samplers import sampler_for
from condsum_lib.support.files import claimed, write_text
from condsum_lib.training.identity import identify
from condsum_lib.training.loop import Training
from condsum_lib.training.steps import Learner


def train_proxies(params: PlannerParameters) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Train for one epoch on each of many random mixtures. Return the mixtures and losses, a row per run.

    The runs share their seed and validation examples, so that only the mixture differs. A short run draws
    its tasks only roughly as its weights say, so its mixture is the share of batches that it really drew.
    """
    tasks = list(mtft_tasks(params.run_parameters(target_task=params.target_task)))
    if len(tasks) < 2:
        raise CondsumError(f"A mixture needs at least two training tasks, and there is only {tasks[0]}.")
    random = np.random.default_rng(params.seed)
    mixtures, losses = [], []
    for weights in random.dirichlet([params.concentration] * len(tasks), params.proxy_runs):
        run = _train(
            params,
            run_name="proxy",
            mixing="fixed",
            weights=dict(zip(tasks, weights.round(4).tolist(), strict=True)),
            warmup_epochs=0,
            epochs=1,
            validation_examples=params.proxy_examples,
        )
        trace = trace_of(run)
        mixtures.append(trace.budget()["drawn %"].to_dict())
        losses.append(trace.validation.iloc[-1].to_dict())
        if params.target_task:
            losses[-1][params.target_task] = run.manifest.result["target_loss"]
    folder = params.out_path / PLANNER
    write_text(folder / "mixtures.csv", (pd.DataFrame(mixtures) / 100).round(4).to_csv(index=False))
    write_text(folder / "losses.csv", pd.DataFrame(losses).round(4).to_csv(index=False))
    return proxy_results(folder)


def compare_rules(params: PlannerParameters, weights: Mapping[str, float]) -> pd.DataFrame:
    """Train at full length with these weights, and with each rule of `compare`. Return a row per run."""
    seed_counts = {"fixed": max(params.compare.values()), **params.compare}
    rows = []
    for nth in range(1, seed_counts["fixed"] + 1):  # the proxy runs' own seed would flatter the weights
        for rule in [rule for rule, count in seed_counts.items() if nth <= count]:
            run = _train(
                params,
                is_tested=True,
                mixing=rule,
                weights=dict(weights) if rule == "fixed" else None,
                seed=params.seed + nth,
            )
            name = "recommended" if rule == "fixed" else str(rule)
            rows.append({"mixing": name, "seed": params.seed + nth, **run.manifest.result})
    return pd.DataFrame(rows)


class _WithoutCheckpoints(Training):
    def _save(self) -> None:
        """An interrupted run starts again."""


def _train(planner: PlannerParameters, is_tested: bool = False, **changes: Any) -> Run:
    """Train one run, unless it is finished. Its result is its last weights' loss on the target."""
    whole = resolved(planner.run_parameters(target_task=planner.target_task))
    # Chosen for a proxy's one epoch, the steps would be a whole pass over the data.
    changes = whole.model_dump(include={"steps_per_epoch", "epochs"}) | changes
    params = resolved(planner.run_parameters(target_task=planner.target_task, **changes))
    tasks, target = mtft_tasks(params), target_task(params)
    samples = _target_samples(planner, target, is_tested) if target else {}
    if "alignments" not in mixer_for(params).needs:  # a run with a target measures gradients, which is slow
        params = resolved(planner.run_parameters(**changes | {"tasks": list(tasks)}))
    sampler = sampler_for(params, tasks)
    objective = objective_for(params, tasks)
    _, manifest = identify(params, tasks, sampler, objective)
    manifest.inputs["measured on"] = json.dumps([target.fingerprint, samples] if target else [])
    run = run_for(params.model_copy(update={"out_dir": str(planner.out_path / PLANNER)}), manifest)
    with claimed(run.path / ".lock", f"Another process is training {run.path}. Wait for it or stop it."):
        if run.finished:
            return run
        with run.recording(manifest):
            learner = Learner(objective, params.for_examples(sum(sampler.sizes.values())))
            _WithoutCheckpoints(run, learner, tasks, sampler).complete(lambda: None)
            if target:
                for name, (split, count) in samples.items():
                    examples = [objective.encode(target, record) for record in target.spread(split, count)]
                    manifest.result[name] = learner.validate(examples)["loss"]
    return run


def _target_samples(params: PlannerParameters, target: Task, is_tested: bool) -> dict[str, tuple[str, int]]:
    """By the name of each loss on the target, the split and the number of examples that it is measured on."""
    splits = [split for split in ("train", "validation", "test") if split in target.sizes]
    if params.compare and len(splits) < 2:
        raise CondsumError(f"{target.name} has one split, and the comparison needs a second, unseen one.")
    tuning_split = splits[-2] if len(splits) > 1 else splits[0]
    samples: dict[str, tuple[str, int]] = {"target_loss": (tuning_split, params.target_examples)}
    if is_tested:
        samples["test_loss"] = splits[-1], params.test_examples
    return samples
