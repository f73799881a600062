"""The studies that ship in params/.

`CONDSUM_TEST_PAPERS=1 pytest tests/test_studies.py` also runs every paper study for a step on a tiny model.
That takes some minutes, and downloads a sentence encoder.
"""

import os
from pathlib import Path

import pandas as pd
import pytest
import torch

from benchmarks.limits import empty_task, longest_example, without_data
from benchmarks.shapes import random_model
from condsum_lib.config import Decoding
from condsum_lib.data.catalog import catalog, expand
from condsum_lib.evaluation.papers import PUBLISHED
from condsum_lib.models import objective_for
from condsum_lib.study.project import read_notebook, tags
from condsum_lib.study.runner import run_stages
from condsum_lib.study.study import load_study
from condsum_lib.training.sharded import layers_to_shard

PARAMS = Path(__file__).parent.parent / "params"
# Trainings, and the table that they fill.
PAPER = {
    "paper-mtft-table1": (2, "mtft_table1_mediqa_ans"),
    "paper-mtft-table2": (9, "mtft_table2_mediqa_ans"),
    "paper-mtft-table3": (20, "mtft_table3"),
    "paper-mtft-table4": (22, "mtft_table4_mediqa_ans"),
    "paper-modabs-tables1-2": (3 * (4 * 3 + 16), "modabs_table2"),
    "paper-modabs-table4": (3 * 16, "modabs_table4_oasum"),
}
TINY = {"overlap": "keep", "max_train_examples": "20", "extra_metrics": "[]", "resamples": "100"}
TINY |= dict.fromkeys(["epochs", "steps_per_epoch", "validation_examples"], "1")
TINY |= dict.fromkeys(["test_items", "validation_items", "max_new_tokens"], "2")


def whole_study(name):
    """With the runs too whose licensed data is not here."""
    return load_study(PARAMS / name, {"missing": "fail"})


def trainings(study):
    return [stage.params for stage in study.stages if "train" in stage.notebook]


@pytest.mark.parametrize("name", sorted(folder.name for folder in PARAMS.iterdir()))
def test_a_study_is_valid_and_trains_only_on_what_it_builds(name):
    study = whole_study(name)
    data = study.stages[0].params
    built = {*expand(data.from_catalog), *data.own, *data.shuffled_targets}

    assert study.out_path.name == name
    for params in trainings(study):
        assert (
            set(getattr(params, "tasks", None) or filter(None, [getattr(params, "dataset", None)])) <= built
        )


def distinct_trainings():
    """One training for each way in which the shipped studies pair a model with a method and its limits."""
    telling = {"model", "dataset", "system", "layout", "as_led", "extractive"}
    telling |= {"max_source_tokens", "max_summary_tokens", "max_target_tokens"}
    cases = {}
    for folder in sorted(PARAMS.iterdir()):
        study = whole_study(folder.name)
        # The other aspect datasets take their limits from their records.
        with_limits = [
            name for name in expand(study.stages[0].params.from_catalog) if catalog()[name].max_aspects
        ]
        for params in trainings(study):
            if params.kind == "lead":  # it runs no model
                continue
            if params.kind == "mtft":
                variants = [{}]
            else:
                variants = [{"dataset": name} for name in with_limits if params.dataset in (None, name)]
            for changes in variants:
                variant = params.model_copy(update=changes)
                cases["-".join(map(str, variant.model_dump(include=telling).values()))] = variant
    return cases


@pytest.mark.slow
@pytest.mark.parametrize("params", distinct_trainings().values(), ids=distinct_trainings())
def test_a_studys_model_has_room_for_its_longest_example(params, sentence_encoder, tmp_path):
    changes = {"model": random_model(params.model, tmp_path, shrunk=True), "precision": "fp32"}
    params = without_data(params).model_copy(update=changes | {"sentence_encoder": sentence_encoder})

    if params.kind in ("mtft", "modabs"):
        objective, example = longest_example(params)
        with torch.no_grad():
            assert objective([example])["summary"].isfinite()
    else:
        # A baseline refuses limits past its model's positions when it is made.
        objective = objective_for(params, {params.dataset: empty_task(catalog()[params.dataset])})

    (backbone,) = objective.backbones()
    stacks = 2 if backbone.model.config.is_encoder_decoder else 1  # a shrunk model has one layer in each
    assert len(layers_to_shard(backbone.model, "")) == stacks


@pytest.mark.parametrize("name", PAPER)
def test_a_paper_study_has_the_papers_runs(name):
    assert len(trainings(whole_study(name))) == PAPER[name][0]


@pytest.mark.parametrize("name", PAPER)
def test_a_paper_study_leaves_no_value_to_condsum(name):
    study = whole_study(name)

    assert [params.left_open for params in trainings(study) if params.left_open] == []
    if "mtft" in name:
        (evaluation,) = (stage.params for stage in study.stages if stage.notebook == "05_evaluate")
        assert evaluation.over(Decoding(num_beams=3, min_new_tokens=9, no_repeat_ngram_size=3)) == Decoding()
        assert {(params.prompt_style, params.truncation) for params in trainings(study)} == {
            ("name", "right")
        }


def test_table_4_removes_the_tasks_in_the_papers_order():
    _, *order = PUBLISHED["mtft_table4"]

    runs = trainings(whole_study("paper-mtft-table4"))

    assert [run.tasks for run in runs] == [order[start:] for start in range(22)]


def execute_here(stage):
    """A notebook's own cells, without the seconds that a kernel takes to start."""
    namespace = {}
    for cell in read_notebook(stage.source).cells:
        if cell.cell_type == "code":
            exec(cell.source, namespace)
            namespace |= stage.parameters if "parameters" in tags(cell) else {}


@pytest.mark.skipif(not os.getenv("CONDSUM_TEST_PAPERS"), reason="set CONDSUM_TEST_PAPERS=1 to run them")
@pytest.mark.parametrize("name", PAPER)
def test_a_paper_study_runs_to_its_table(name, tiny_models, tmp_path, monkeypatch):
    monkeypatch.setattr("condsum_lib.study.runner.execute", execute_here)
    stand_ins = {"demo_answers": ["mtft_training"], "demo_questions": ["mtft_evaluation"]}
    for synthetic, names in (stand_ins | {"demo_aspects": ["d_cnndm", "d_wikihow", "oasum"]}).items():
        for dataset in expand(names):
            monkeypatch.setitem(catalog(), dataset, catalog()[synthetic])
    grid = "{n_neighbors: [2], n_components: [2], min_dist: [0], min_topic_size: [2]}"
    settings = {"warmup_epochs": "0"} if "mtft" in name else {"seed": "42", "cluster_grid": grid}
    settings |= dict.fromkeys(["model", "tokenizer"], tiny_models["t5"]) | TINY
    study = load_study(PARAMS / name, settings, tmp_path)

    assert run_stages(study, study.stages) == {}

    assert "not run" not in set(pd.read_csv(tmp_path / "tables" / f"{PAPER[name][1]}.csv").iloc[:, 1])
    assert len([*tmp_path.glob("runs/*/model")]) == len(trainings(study))
