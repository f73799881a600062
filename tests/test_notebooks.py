"""Every notebook through bare papermill, on a tiny model, with checks on what it computed."""

import json
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest

from benchmarks.shapes import random_model
from condsum_lib.config import NOTEBOOKS
from condsum_lib.data import open_tasks
from condsum_lib.runs import find_runs
from condsum_lib.study.cli import main

pytestmark = pytest.mark.slow

DEMO = [name for name in NOTEBOOKS if name != "plan_mixture"]
PLOTLY = "application/vnd.plotly.v1+json"
OWN_TERM = (Path(__file__).parents[1] / "docs/methods.md").read_text().split("```python")[1].split("```")[0]


class Project:
    def __init__(self, root):
        main(["init", str(root)])
        self.root, self.out = root, root / "reports" / "demo"

    def papermill(self, name, start=".", **parameters):
        up = "." if start == "." else ".."
        files = [f"{up}/notebooks/{name}.ipynb", self.root / f"{name}.ipynb"]
        study = ["-f", f"{up}/params/demo/{name}.yaml"] if name in DEMO else []
        options = [str(part) for item in parameters.items() for part in ("-p", *item)]
        command = [sys.executable, "-m", "papermill", *files, *study, *options]
        return subprocess.run(command, cwd=self.root / start, capture_output=True, text=True)

    def run(self, name, start=".", **parameters):
        done = self.papermill(name, start, **parameters)
        assert done.returncode == 0, done.stderr
        return done.stderr

    def outputs(self, name, kind):
        cells = nbformat.read(self.root / f"{name}.ipynb", 4).cells
        return [o.data[kind] for cell in cells for o in cell.get("outputs", []) if kind in o.get("data", {})]

    def figure(self, name, title):
        (found,) = [f for f in self.outputs(name, PLOTLY) if title in f["layout"]["title"]["text"]]
        return found


@pytest.fixture(scope="module")
def study(tiny_models, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("study"))
    short = {"model": tiny_models["t5"], "epochs": 2, "steps_per_epoch": 15, "validation_examples": 8}
    short |= {"learning_rate": "3e-3", "precision": "fp32", "compile_model": "false"}
    project.run("01_build_data", tokenizer=tiny_models["t5"], shuffled_targets="{bad: demo_facets}")
    project.terminal = project.run(
        "03_train_mtft", start="notebooks", gamma=4, warmup_epochs=1, include_text="false", **short
    )
    project.without_text = {"03_train_mtft": (project.root / "03_train_mtft.ipynb").read_text()}
    project.run("03_train_mtft", gamma=4, warmup_epochs=1, **short)  # the same run, which is finished by now
    project.run("02_explore_mixing")
    project.run("04_train_modabs", **short)
    (project.root / "terms.py").write_text(OWN_TERM)
    own = {
        "extra_terms": "{terms.py:Apart: 0.2}",
        "learn_weights": True,
        "layout": "split",
        "run_name": "own",
    }
    project.run("04_train_modabs", include_text="false", **short, **own)
    project.without_text["04_train_modabs"] = (project.root / "04_train_modabs.ipynb").read_text()
    project.own_figures = [f["layout"]["title"]["text"] for f in project.outputs("04_train_modabs", PLOTLY)]
    project.run("04_train_modabs", system="lead", model=tiny_models["t5"])
    project.run("05_evaluate", start="notebooks", test_items=12, validation_items=4, max_new_tokens=12)
    project.run("06_compare_runs", resamples=200)
    return project


def test_01_builds_tasks_of_very_different_sizes_and_calls_them_synthetic(study):
    tasks = open_tasks(study.out, kind="conditional", role="train")
    sizes = [task.sizes["train"] for task in tasks.values()]

    assert max(sizes) > 50 * min(sizes)
    assert "synthetic" in study.outputs("01_build_data", "text/html")[0].lower()


def test_02_replays_the_run_and_scores_it_on_the_bad_task(study):
    (run,) = find_runs(study.out, "mtft*")
    last = run.history("rates")[-1]["rates"]
    (outcome,) = pd.read_csv(study.out / "mixing-robustness.csv").to_dict("records")
    good = [line["loss"] for line in run.history("validation")[-5:] if line["task"] != "bad"]

    terms = study.figure("02_explore_mixing", "the update after step 45")
    assert terms["data"][-1]["x"] == pytest.approx(list(last.values()), rel=1e-3)
    assert list(outcome.values()) == pytest.approx(
        ["self-adaptive", 0, last["bad"], 0.2, sum(good) / 4], abs=1e-4
    )


def test_03_learns_and_moves_the_rates_by_the_given_gamma(study):
    (run,) = find_runs(study.out, "mtft*")
    losses = [line["loss"] for line in run.history("validation") if line["task"] == "demo_facets"]
    update = run.history("rates")[-1]
    weights = {task: blend**4 for task, blend in update["terms"]["blend"].items()}

    assert losses[-1] < 0.8 * losses[0]
    assert update["rates"] == pytest.approx({task: w / sum(weights.values()) for task, w in weights.items()})
    assert study.terminal.count(f"{run.path.name}: finished") == 1


def test_04_lowers_the_summary_loss_and_logs_each_term(study):
    (run,) = find_runs(study.out, "modabs-seed*")
    first, *_, last = run.history("step")

    assert last["summary"] < 0.6 * first["summary"]
    assert last["loss"] == pytest.approx(last["summary"] - 0.1 * last["divergence"] + 0.5 * last["count"])


def test_04_weighs_logs_and_draws_the_manuals_own_term(study):
    (run,) = find_runs(study.out, "modabs-own*")
    last = run.history("step")[-1]
    built_in = last["summary"] - 0.1 * last["divergence"] + 0.5 * last["count"]

    assert last["loss"] == pytest.approx(built_in + 0.2 * last["Apart"])
    assert {"Your own terms", "The learned weights"} < set(study.own_figures)


@pytest.mark.parametrize(
    ("name", "task"), [("03_train_mtft", "demo_facets"), ("04_train_modabs", "demo_aspects")]
)
def test_03_and_04_quote_validation_items_unless_include_text_is_off(study, name, task):
    records = open_tasks(study.out)[task].split("validation")
    references = {text for record in records for text in record["references"]}
    shown = "".join(study.outputs(name, "text/html"))

    assert any(text in shown for text in references)
    assert not any(text in study.without_text[name] for text in references)


def test_05_puts_each_item_in_each_systems_confusion_matrix(study):
    figure = study.figure("05_evaluate", "Predicted against reference counts")
    titles = [annotation["text"] for annotation in figure["layout"]["annotations"]]
    matrices = dict(zip(titles, (np.array(trace["z"]) for trace in figure["data"]), strict=False))

    assert {matrix.sum() for matrix in matrices.values()} == {12}
    assert (matrices["lead"] == matrices["lead within the limit"]).all()
    assert 0 < matrices["lead"].trace() < 12  # some aspects take two sentences


def test_the_playground_shows_as_many_aspects_as_asked_and_keeps_text_as_text(study, entailment_model):
    text = "Winters bring <b>fog</b>. Soup costs $5."
    study.run("playground", runs="modabs-seed*", count=3, text=text, faithfulness_model=entailment_model)

    (card,) = study.outputs("playground", "text/html")
    summaries, source = card.split("<hr>")
    assert re.findall(r">(\d)</b>", summaries) == ["1", "2", "3"]
    assert "&lt;b&gt;fog&lt;/b&gt;" in source


def test_05_and_06_put_each_trained_model_beside_the_untuned_one_and_lead(study):
    scores = pd.read_csv(study.out / "scores.csv")
    rouge = scores[scores["metric"] == "rouge1"]
    kinds = {
        dataset: {name.split()[0] for name in rows["system"]} for dataset, rows in rouge.groupby("dataset")
    }

    assert list(scores.columns[:6]) == ["dataset", "system", "seed", "metric", "value", "n"]
    assert kinds["demo_questions"] >= {"mtft", "untuned", "lead"}
    assert kinds["demo_aspects"] >= {"modabs", "untuned", "lead"}
    assert set(rouge["n"]) == {12}
    assert (rouge[rouge["system"] == "lead"]["value"] > 5).all()


def test_the_report_draws_every_figure_offline_and_its_sliders_move(study, browser):
    report = study.root / "report.html"
    assert main(["report", *(str(study.root / f"{name}.ipynb") for name in DEMO), "-o", str(report)]) == 0
    page, errors = browser.new_context(offline=True).new_page(), []
    page.on("pageerror", lambda error: errors.append(error))

    page.goto(report.as_uri())
    page.wait_for_function("() => !document.querySelector('.figure:not([data-drawn=yes])')", timeout=90_000)
    figure = page.locator(".figure", has_text="equal tasks").first
    before = figure.locator(".gtitle").text_content()
    figure.locator(".slider-rail-touch-rect").click(position={"x": 5, "y": 15})

    figure.locator(".gtitle", has_not_text=before).wait_for()
    assert page.locator(".figure").count() == sum(len(study.outputs(name, PLOTLY)) for name in DEMO)
    assert report.stat().st_size < 8e6
    assert errors == []


@pytest.mark.parametrize("name", ["03_train_mtft", "04_train_modabs", "05_evaluate", "06_compare_runs"])
def test_a_notebook_opened_too_early_says_which_to_run_first(tmp_path, name):
    done = Project(tmp_path).papermill(name)

    assert done.returncode != 0
    assert ("05" if name.startswith("06") else "01_build_data") in done.stderr.rpartition("CondsumError")[2]


@pytest.mark.parametrize(("name", "advice"), [("gama", "Did you mean 'gamma'?"), ("lr", "")])
def test_an_unknown_parameter_stops_bare_papermill_before_any_model_loads(tmp_path, name, advice):
    done = Project(tmp_path).papermill("03_train_mtft", model="no/such/model", **{name: 1})

    assert done.returncode != 0
    assert f"Unknown parameter '{name}'. {advice}".strip() in done.stderr.rpartition("CondsumError")[2]


def test_the_benchmark_adds_its_figures_to_those_of_another_precision(tmp_path):
    """tests/test_gpu_check.py runs every comparison."""
    project, report = Project(tmp_path), tmp_path / "reports/benchmark.json"
    random_model("google-t5/t5-small", tmp_path / "reports/benchmark/random-weights", shrunk=True)
    in_bf16 = {"ours": 3.0, "peer": 1.0, "ratio": 3.0, "settings": {"precision": "torch.bfloat16"}}
    report.write_text(json.dumps({"decode": in_bf16, "train_t5": in_bf16}))

    project.run(
        "benchmark", offline=True, precision="fp32", rounds=1, decode_items=2, works="[decode, rouge]"
    )

    results = json.loads(report.read_text())
    assert results["decode_bfloat16"] == results["train_t5"] == in_bf16
    for key in ("decode", "rouge"):
        assert results[key]["settings"]["precision"] == "torch.float32"
        assert results[key]["ratio"] == pytest.approx(results[key]["ours"] / results[key]["peer"])
    assert results["decode"]["fp32_same_tokens"] == results["decode"]["fp32_items"] == 2
