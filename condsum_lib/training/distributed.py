"""Data-parallel training: each device has a worker, which runs the same loop on its share of every batch."""

import inspect
import os
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from accelerate import Accelerator

from condsum_lib.config.training import TrainingParameters
from condsum_lib.data import Task
from condsum_lib.errors import CondsumError
from condsum_lib.models.objective import Objective, objective_for
from condsum_lib.runs import Run
from condsum_lib.samplers import TaskSampler, sampler_for
from condsum_lib.support.devices import default_device
from condsum_lib.support.plugins import Plugin
from condsum_lib.support.workers import Workers, gpus_for, results, thread_share
from condsum_lib.training.identity import identify
from condsum_lib.training.loop import Training
from condsum_lib.training.sharded import learner_for, read_sharding
from condsum_lib.training.tuning import checkpoint_scorer


def node_rank(params: TrainingParameters) -> int:
    """Which node this is. Node 0 owns the run's folder."""
    if params.num_nodes == 1:
        return 0
    given = os.getenv("NODE_RANK", "")
    knows_node_0 = "MASTER_ADDR" in os.environ and "MASTER_PORT" in os.environ
    if given not in map(str, range(params.num_nodes)) or not knows_node_0:
        raise CondsumError(
            "Use `condsum run --slurm`, or run this on each node with NODE_RANK (from 0), "
            "and with MASTER_ADDR and MASTER_PORT naming a free port of node 0."
        )
    return int(given)


def train_in_workers(
    run: Run,
    objective: Objective[Any],
    tasks: Mapping[str, Task],
    sampler: TaskSampler,
    params: TrainingParameters,
    watch: Callable[[], object],
) -> None:
    """Start this node's workers. Each rebuilds the objective and the sampler from the parameters."""
    count = params.num_processes // params.num_nodes
    first_rank = node_rank(params) * count
    cls = None if params.plugins("objective") else type(objective)
    _require_importable(cls, params)
    read_sharding(params)  # a bad config should fail before any worker starts
    shared = {"WORLD_SIZE": str(params.num_processes), "LOCAL_WORLD_SIZE": str(count), **thread_share(count)}
    if gpus_for(count):
        objective.cpu()  # the first worker needs this GPU's memory
        torch.cuda.empty_cache()
    with TemporaryDirectory() as folder, Workers() as workers:
        # A rendezvous through a file needs no free port, so several runs can share a machine.
        rendezvous = Path(folder, "ranks").as_uri() if params.num_nodes == 1 else "env://"
        jobs = [
            workers.start({**shared, "RANK": str(first_rank + local), "LOCAL_RANK": str(local)}).submit(
                _work, first_rank + local, rendezvous, run, cls, dict(tasks), params
            )
            for local in range(count)
        ]
        while not wait(jobs, timeout=2, return_when="FIRST_COMPLETED").done:
            if run.history_file.exists() and run.history_file.stat().st_size:
                watch()
        results(jobs)
    objective.to(default_device())
    watch()


def _require_importable(cls: type | None, params: TrainingParameters) -> None:
    for plugin in params.plugins():
        plugin.require_importable()
    if not cls:
        return
    Plugin(cls).require_importable()
    arguments = ["params"] if params.method.is_multi_task else ["params", "task"]
    try:
        inspect.signature(cls).bind(*arguments)
    except TypeError:
        raise CondsumError(
            f"Each worker calls {cls.__name__}({', '.join(arguments)}). Name it as `objective`, with "
            "its other arguments, or set num_processes to 1."
        ) from None


def _work(
    rank: int, rendezvous: str, run: Run, cls: type | None, tasks: dict[str, Task], params: TrainingParameters
) -> None:
    on_cpu = not torch.cuda.is_available()
    torch.distributed.init_process_group(
        "gloo" if on_cpu else "nccl", rendezvous, world_size=params.num_processes, rank=rank
    )
    accelerator = Accelerator(cpu=on_cpu)  # which picks this worker's GPU, before any model loads
    make_objective = partial(objective_for, params, tasks, cls)
    objective, sampler = make_objective(), sampler_for(params, tasks)
    identified, manifest = identify(params, tasks, sampler, objective)
    if identified != run:
        raise CondsumError(
            "The workers' objective, rule or loss terms differ from the notebook's. They make each anew from "
            "the parameters, so change none by hand, and run the notebook from the top."
        )
    learner = learner_for(objective, params.for_examples(sum(sampler.sizes.values())), make_objective)
    Training(run, learner, tasks, sampler, checkpoint_scorer(manifest, tasks, learner)).complete(lambda: None)
    accelerator.wait_for_everyone()
    accelerator.end_training()
