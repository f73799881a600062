import pytest

from condsum_lib.config import ModabsParameters, MtftParameters
from condsum_lib.mixers import mixer_for
from condsum_lib.models import MtftObjective, aspect_system
from condsum_lib.samplers import TaskSampler
from condsum_lib.training import fit, modabs_task, mtft_tasks

SHORT = {"epochs": 2, "steps_per_epoch": 4, "batch_size": 4, "validation_examples": 4, "precision": "fp32"}


class Training:
    """What notebook 03 or 04 does, in a few steps of a tiny model."""

    def __init__(self, kind, **settings):
        if kind == "mtft":
            params = MtftParameters.check({**SHORT, **settings})
            self.tasks, self.objective = mtft_tasks(params), MtftObjective(params)
            mixing = {"mixer": mixer_for(params), "warmup_epochs": params.warmup_epochs}
        else:
            params = ModabsParameters.check({**SHORT, "system": kind, **settings})
            task, mixing = modabs_task(params), {}
            self.tasks, self.objective = {task.name: task}, aspect_system(params, task)
        sizes = {name: task.sizes["train"] for name, task in self.tasks.items()}
        self.sampler = TaskSampler(sizes, batch_size=params.batch_size, seed=params.seed, **mixing)
        self.params = params

    def fit(self, watch=None):
        return fit(self.objective, self.tasks, self.sampler, self.params, watch)

    def examples(self, count):
        task = self.tasks.get("demo_facets") or self.tasks["demo_aspects"]
        records = task.split("train").select(range(count)).to_list()
        return task, records, [self.objective.encode(task, record) for record in records]


@pytest.fixture
def training(tiny_models, out_dir):
    defaults = {"model": tiny_models["t5"], "out_dir": str(out_dir)}
    return lambda kind="mtft", **settings: Training(kind, **{**defaults, **settings})
