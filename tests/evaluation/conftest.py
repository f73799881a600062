"""A study whose runs are scripted: each gets a known share of its summaries right, and no model is loaded."""

import json
import os
import random
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest

import condsum_lib as cs
from condsum_lib.config import EvaluateParameters, ModabsParameters, MtftParameters
from condsum_lib.data import open_tasks
from condsum_lib.evaluation import Evaluation, Scoreboard, compare
from condsum_lib.resolution import pretrained, resolved
from condsum_lib.runs import Manifest
from condsum_lib.runs.contamination import record_rows
from condsum_lib.runs.folder import deciding_code, run_for, run_of
from condsum_lib.runs.plan import STAGE_VARIABLE, keep_requests, save_plan
from condsum_lib.support.code_hashes import library_hashes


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
    model_class = ScriptedModel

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
        self, kind="mtft", test=1.0, validation=1.0, status="finished", has_rows=True, inputs=(), **parameters
    ):
        model, takes = (MtftParameters, "conditional") if kind == "mtft" else (ModabsParameters, "aspects")
        params = resolved(model(out_dir=str(self.out), **parameters))
        tasks = open_tasks(self.out, parameters.get("tasks"), kind=takes, role="train")
        parent = run_of(Path(params.model))
        manifest = Manifest(
            kind=kind,
            parameters=params.result_parameters(),
            data={name: task.fingerprint for name, task in tasks.items()},
            reasons=params.reasons,
            inputs=dict(inputs),
            library=library_hashes(deciding_code(params.method, params.result_parameters())),
            status=status,
            has_rows=has_rows,
            parent=parent and parent.manifest,
        )
        run = run_for(params, manifest)
        if has_rows:
            record_rows(run, tasks.values(), parent)
        run.save(manifest)
        run.model_dir.mkdir(exist_ok=True)
        skill = {"test": test, "validation": validation, "seed": params.seed}
        (run.model_dir / "skill.json").write_text(json.dumps(skill))
        return run

    def plan(self, *grid, overridden=()):
        """Store the plan of a study that has these stages of notebook 03."""
        stages = [{"notebook": "03_train_mtft", "parameters": each, "set": [*overridden]} for each in grid]
        as_written = [
            {"notebook": "03_train_mtft", "parameters": {key: each[key] for key in each.keys() - overridden}}
            for each in grid
        ]
        save_plan(self.out, "study", stages, as_written)

    def evaluation(self, **parameters):
        given = {"out_dir": str(self.out), "semantic_baseline": False, **parameters}
        return Evaluation(EvaluateParameters.check(given))

    def evaluate(self, **parameters):
        """Notebook 05, run by hand. Returns the items of each split."""
        evaluation = self.evaluation(**parameters)
        evaluation.complete()
        return [items for items, _ in evaluation.work]

    def evaluate_stages(self, *grid):
        """As `condsum run` evaluates a study that has these stages of notebook 05."""
        names = [f"05_evaluate-{place}" for place in range(len(grid))]
        keep_requests(self.out, names)
        for name, parameters in zip(names, grid, strict=True):
            with patch.dict(os.environ, {STAGE_VARIABLE: name}):
                self.evaluate(**parameters)

    def scores(self):
        return Scoreboard(self.out).scores().set_index(["dataset", "system", "metric"]).sort_index()

    def comparisons(self):
        return compare(Scoreboard(self.out), resamples=1000)


@pytest.fixture(scope="session")
def demo_data(tmp_path_factory):
    out = tmp_path_factory.mktemp("built")
    cs.build(out_dir=out)
    return out


@pytest.fixture
def open_study(monkeypatch, tiny_models):
    tiny = pretrained(tiny_models["t5"])
    monkeypatch.setattr("condsum_lib.resolution.pretrained", lambda name: tiny)
    monkeypatch.setattr("condsum_lib.evaluation.models.AspectModel.cuts", lambda *_: None)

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
