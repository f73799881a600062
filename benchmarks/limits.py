"""The costliest step that a training can take: a full batch, with every text at its limit."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.shapes import RANDOM_WORDS
from benchmarks.timing import Implementation, time_in_rounds, timed
from condsum_lib.config import ModabsParameters, MtftParameters
from condsum_lib.config.data import Limits
from condsum_lib.data import Prompt, Task
from condsum_lib.data.catalog import catalog
from condsum_lib.models import ModabsObjective, objective_for
from condsum_lib.models.objective import Objective
from condsum_lib.training.steps import Learner

MethodParameters = MtftParameters | ModabsParameters
_Parameters = TypeVar("_Parameters", MtftParameters, ModabsParameters)
_IN_PLACE_OF_AUTO = {
    "epochs": 4, "steps_per_epoch": 25, "learning_rate": 1e-3, "mixing": "uniform", "warmup_epochs": 0,
    "prompt_style": "name", "max_target_tokens": 512, "truncation": "right", "patience": None,
}  # fmt: skip


def without_data(params: _Parameters) -> _Parameters:
    """Fixed values in place of auto, since random words are no built task to choose them from."""
    return params.model_copy(update={name: _IN_PLACE_OF_AUTO[name] for name in params.left_open})


def empty_task(limits: Limits) -> Task:
    """A task with these limits and no records."""
    given = limits.model_dump(include=set(Limits.model_fields))
    prompt = Prompt(name=RANDOM_WORDS[0])
    return Task(path=Path(), name="random", kind="aspects", role="train", prompt=prompt, stored={}, **given)


def longest_example(params: MethodParameters) -> tuple[Objective[Any], Any]:
    """The training's objective, and an example that it had to cut. MODABS's dataset is the catalog's."""
    if isinstance(params, MtftParameters):
        source, target = _words(params.max_source_tokens), _words(params.max_target_tokens)
        record = {"condition": _words(1), "documents": [source], "references": [target]}
        mtft = objective_for(params, {})
        return mtft, mtft.encode(empty_task(Limits.check({})), record)
    task = empty_task(catalog()[str(params.dataset)])
    modabs = ModabsObjective(params, task)
    settings = modabs.model.settings
    summaries = [_words(settings.max_summary_tokens)] * settings.max_aspects
    return modabs, modabs.encode(
        task, {"sentences": [_words(settings.max_source_tokens)], "references": summaries}
    )


def measure_longest_step(params: MethodParameters) -> dict[str, Any]:
    """The seconds of such a step after a first one, and the peak memory, in a process of its own."""
    one_step = [None]
    timings = time_in_rounds({"step": partial(_longest_step, params)}, one_step, [one_step])["step"]
    return {
        "seconds": timings.seconds[0],
        "peak_gb": timings.peak_gb,
        "micro_batch_size": timings.outputs[-1],
    }


def _longest_step(params: MethodParameters) -> Implementation:
    objective, example = longest_example(params)
    learner = Learner(objective, params.for_examples(params.batch_size))

    def step(_: Sequence[Any]) -> tuple[float, int]:
        seconds, _ = timed(partial(learner.step, [example] * params.batch_size))
        return seconds, learner.micro_batch_size  # which shows whether memory ran out

    return step


def _words(count: int) -> str:
    return " ".join(islice(cycle(RANDOM_WORDS), count))
