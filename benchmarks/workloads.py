"""The examples that are timed: a study's real ones, or random ones for offline machines."""

from typing import Any, TypeVar

import numpy as np

from benchmarks.limits import empty_task, without_data
from benchmarks.parameters import BenchmarkParameters
from benchmarks.shapes import RANDOM_WORDS, random_model
from condsum_lib.config import DataParameters, ModabsParameters, MtftParameters
from condsum_lib.config.base import Parameters, load_yaml
from condsum_lib.config.data import Limits
from condsum_lib.config.training import TrainingParameters
from condsum_lib.data import Task, build_tasks, open_tasks
from condsum_lib.data.records import Record
from condsum_lib.data.tasks import training_tasks
from condsum_lib.errors import CondsumError
from condsum_lib.resolution import resolved
from condsum_lib.samplers import sampler_for
from condsum_lib.support.files import resolve

_Stage = TypeVar("_Stage", bound=Parameters)
TaskRecords = list[tuple[Task, Record]]


class StudyWorkload:
    """A study's own training batches, and an even sample of its first evaluation set."""

    def __init__(self, params: BenchmarkParameters) -> None:
        self.params = params
        build_tasks(self._stage(DataParameters, "01_build_data"))
        self.mtft = resolved(self._stage(MtftParameters, "03_train_mtft", precision=params.precision))
        self.modabs = resolved(self._stage(ModabsParameters, "04_train_modabs", precision=params.precision))

    def model(self, name: str) -> str:
        return name

    def conditional(self, batches: int) -> TaskRecords:
        return _drawn(self.mtft, batches)

    def aspects(self, batches: int) -> TaskRecords:
        return _drawn(self.modabs, batches)

    def questions(self, count: int) -> TaskRecords:
        task = next(iter(open_tasks(self.params.out_path, role="evaluate").values()))
        return [(task, record) for record in task.spread("test", count)]

    def _stage(self, model: type[_Stage], notebook: str, **changes: Any) -> _Stage:
        file = resolve(self.params.study) / f"{notebook}.yaml"
        if not file.is_file():
            raise CondsumError(f"{file} is missing. Set study to a folder like params/laptop.")
        shared = self.params.model_dump(include=set(Parameters.model_fields))
        return model.check({**(load_yaml(file.read_bytes(), str(file)) or {}), **shared, **changes})


def _drawn(params: TrainingParameters, batches: int) -> TaskRecords:
    tasks = training_tasks(params)
    draws = map(sampler_for(params, tasks).draw, range(1, batches + 1))
    return [
        (tasks[name], record) for name, rows in draws for record in tasks[name].split("train").select(rows)
    ]


class RandomWorkload:
    """Random weights in the real shapes, and random words in log-normal lengths. It needs no network."""

    def __init__(self, params: BenchmarkParameters, shrunk: bool = False) -> None:
        self.params, self.shrunk, self._rng = params, shrunk, np.random.default_rng(params.seed)
        self.mtft = without_data(MtftParameters(precision=params.precision))
        self.modabs = without_data(ModabsParameters(precision=params.precision))
        self._task = empty_task(Limits(max_source_tokens=512, max_summary_tokens=20, max_aspects=16))

    def model(self, name: str) -> str:
        return random_model(name, self.params.out_path / "random-weights", self.shrunk)

    def conditional(self, batches: int) -> TaskRecords:
        return self.questions(batches * self.mtft.batch_size)

    def aspects(self, batches: int) -> TaskRecords:
        counts = self._rng.integers(2, 11, batches * self.modabs.batch_size)
        return [(self._task, self._aspect_record(count)) for count in counts]

    def questions(self, count: int) -> TaskRecords:
        return [(self._task, self._question_record()) for _ in range(count)]

    def _aspect_record(self, aspects: int) -> Record:
        return {
            "sentences": [self._text(50) for _ in range(aspects)],
            "references": [self._text(8) for _ in range(aspects)],
        }

    def _question_record(self) -> Record:
        return {"condition": self._text(12), "documents": [self._text(250)], "references": [self._text(40)]}

    def _text(self, median_words: int) -> str:
        length = 1 + int(median_words * self._rng.lognormal(sigma=0.6))
        if self.shrunk:
            length = 1 + length // 8
        return " ".join(self._rng.choice(RANDOM_WORDS, length))


Workload = StudyWorkload | RandomWorkload


def workload_for(params: BenchmarkParameters) -> Workload:
    return RandomWorkload(params) if params.offline else StudyWorkload(params)
