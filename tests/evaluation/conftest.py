"""A study whose runs are scripted: each gets a known share of its summaries right, and no model is loaded."""

import json
import random
import shutil
from pathlib import Path

import pytest

from condsum_lib.config import DataParameters, EvaluateParameters, ModabsParameters, MtftParameters
from condsum_lib.data import build_tasks, open_tasks
from condsum_lib.evaluation.comparison import compare
from condsum_lib.evaluation.items import items_to_score
from condsum_lib.evaluation.scoreboard import Scoreboard
from condsum_lib.evaluation.scoring import Evaluator
from condsum_lib.evaluation.selection import runs_to_score, systems_for
from condsum_lib.runs.contamination import record_rows
from condsum_lib.runs.folder import Manifest, TaskRecord, run_for, run_of
from condsum_lib.support.files import write_json


def question(record):
    return json.dumps([record.get(field) for field in ("condition", "documents", "sentences")])


class ScriptedModel:
    def __init__(self, study, model):
        script = Path(model) / "skill.json"
        self.study, self.model = study, model
        self.skill = json.loads(script.read_text()) if script.exists() else {}

    def summarize(self, records, *settings):
        if len(self.study.decoded) >= self.study.interrupt_after:
            raise KeyboardInterrupt
        self.study.decoded += [(self.model, question(record)) for record in records]
        return [self.answer(record) for record in records]

    def answer(self, record):
        split, references = self.study.answers.get(question(record), ("", ["Unknown."]))
        right = random.Random(f"{self.skill}{question(record)}").random() < self.skill.get(split, 0)
        if "sentences" in record:
            return references[::-1] if right else ["Nothing."]
        return references[0] if right else "A small town. Nothing more."


class Study:
    def __init__(self, out):
        self.out, self.decoded, self.interrupt_after = out, [], float("inf")
        self.tasks = open_tasks(out)
        self.answers = {
            question(record): (split, record["references"])
            for task in self.tasks.values()
            for split in task.sizes.keys() - {"train"}
            for record in task.split(split).to_list()
        }

    def add_run(
        self,
        kind="mtft",
        test=1.0,
        validation=1.0,
        status="finished",
        records_rows=False,
        inputs=(),
        **parameters,
    ):
        params = {"mtft": MtftParameters, "modabs": ModabsParameters}[kind](
            out_dir=str(self.out), **parameters
        )
        tasks = open_tasks(
            self.out,
            parameters.get("tasks"),
            kind="conditional" if kind == "mtft" else "aspects",
            role="train",
        )
        data = {name: task.fingerprint for name, task in tasks.items()}
        run, parent = run_for(params, data, dict(inputs)), run_of(Path(params.model))
        manifest = Manifest(
            kind=kind, status=status, parameters=params.result_parameters(), data=data, provenance={}
        )
        manifest.inputs, manifest.parent = dict(inputs), parent and parent.manifest
        if records_rows:  # the first release did not
            manifest.tasks = {name: TaskRecord(prompt={}) for name in tasks}
            record_rows(run, tasks.values(), parent)
        write_json(run.manifest_file, manifest.model_dump())
        write_json(
            run.model_dir / "skill.json", {"test": test, "validation": validation, "seed": params.seed}
        )
        return run

    def evaluate(self, **parameters):
        params = EvaluateParameters.check({"out_dir": str(self.out), **parameters})
        splits, runs, evaluator = items_to_score(params), runs_to_score(params), Evaluator(params)
        for items in splits:
            evaluator.score(items, systems_for(items, runs, params))
        return splits

    def scores(self):
        return Scoreboard(self.out).scores().set_index(["dataset", "system", "metric"]).sort_index()

    def comparisons(self):
        return compare(Scoreboard(self.out), resamples=1000)


@pytest.fixture(scope="session")
def demo_data(tmp_path_factory):
    out = tmp_path_factory.mktemp("built")
    build_tasks(DataParameters(out_dir=str(out)))
    return out


@pytest.fixture
def open_study(monkeypatch):
    def opened(out):
        study = Study(out)

        def load(model, precision):
            return ScriptedModel(study, model)

        load.cache_clear = lambda: None
        monkeypatch.setattr("condsum_lib.evaluation.models._load", load)
        return study

    return opened


@pytest.fixture
def study(demo_data, tmp_path, open_study):
    return open_study(shutil.copytree(demo_data, tmp_path / "study"))
