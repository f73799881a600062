import pytest
import torch
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer

from condsum_lib.config import ModabsParameters, MtftParameters
from condsum_lib.data.tasks import training_tasks
from condsum_lib.models import objective_for
from condsum_lib.samplers import sampler_for
from condsum_lib.training import fit, resolved
from condsum_lib.training.steps import Learner

SHORT = {"epochs": 2, "steps_per_epoch": 4, "batch_size": 4, "validation_examples": 4, "precision": "fp32"}
MEMORIZE = {"epochs": 1, "steps_per_epoch": 120, "learning_rate": 5e-3, "dropout": 0}


class Training:
    """What notebook 03 or 04 does, in a few steps of a tiny model."""

    def __init__(self, kind, memorize=False, **settings):
        settings = {**MEMORIZE, **settings} if memorize else settings
        if kind == "mtft":
            params = MtftParameters.check({**SHORT, "warmup_epochs": 1, "learning_rate": 1e-3, **settings})
        else:
            params = ModabsParameters.check({**SHORT, "system": kind, **settings})
        params = resolved(params)
        self.params, self.tasks = params, training_tasks(params)
        self.objective, self.sampler = objective_for(params, self.tasks), sampler_for(params, self.tasks)

    def fit(self, watch=None):
        return fit(self.objective, self.tasks, self.sampler, self.params, watch)

    def examples(self, count):
        task = self.tasks.get("demo_facets") or next(iter(self.tasks.values()))
        records = task.split("train").select(range(count)).to_list()
        return task, records, [self.objective.encode(task, record) for record in records]

    def gradients(self):
        Learner(self.objective, self.params).gradients(self.examples(8)[2])
        return {name: weight.grad for name, weight in self.objective.named_parameters()}

    def overfit(self, folder, count=4):
        task, records, examples = self.examples(count)
        learner = Learner(self.objective, self.params)
        for _ in range(self.params.total_steps):
            learner.step(examples)
        self.objective.save(folder)
        return task, records


@pytest.fixture(scope="session")
def narrow_bart(tiny_models, tmp_path_factory):
    """A BART with 128 positions, so that its LED has windows that cost little."""
    folder, bart = tmp_path_factory.mktemp("narrow"), tiny_models["bart"]
    torch.manual_seed(0)
    config = AutoConfig.from_pretrained(bart, max_position_embeddings=128)
    AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    AutoTokenizer.from_pretrained(bart).save_pretrained(folder)
    return str(folder)


@pytest.fixture(params=["t5", "bart", "led", "llama"])
def any_backbone(request, tiny_models, narrow_bart, tiny_llama):
    models = {**tiny_models, "led": narrow_bart, "llama": tiny_llama}
    return {"model": models[request.param], "as_led": request.param == "led"}


@pytest.fixture
def training(tiny_models, out_dir):
    defaults = {"model": tiny_models["t5"], "out_dir": str(out_dir)}
    return lambda kind="mtft", **settings: Training(kind, **{**defaults, **settings})
