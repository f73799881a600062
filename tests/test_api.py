"""The functions at the top of the package."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import constants

import condsum_lib as cs
from condsum_lib.config import EvaluateParameters, MtftParameters
from condsum_lib.mixing import Mixer
from condsum_lib.models import objective_for
from condsum_lib.samplers import sampler_for
from condsum_lib.training import fit, mtft_tasks, resolved

BRIEF = {"epochs": 1, "steps_per_epoch": 2, "batch_size": 2, "validation_examples": 2, "precision": "fp32"}
FEW = {"test_items": 3, "validation_items": 2, "max_new_tokens": 4, "precision": "fp32"}
ROWS = [{"condition": "Why?", "documents": [f"Text {n}."], "references": f"Gist {n}."} for n in range(20)]
TEXT = "Winters bring thick fog. Lunch is nearly always bean stew."


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture
def train(out_dir, tiny_models):
    defaults = {"out_dir": out_dir, "model": tiny_models["t5"], **BRIEF}
    return lambda method="mtft", **given: cs.train(method, **defaults | given)


def build(rows):
    return cs.build(out_dir="built", datasets=[], own={"mine": rows})["mine"]


def publish(folder, name):
    """Put a folder in the Hub's cache, as a download would."""
    repository = constants.HF_HUB_CACHE + "/models--" + name.replace("/", "--")
    shutil.copytree(folder, f"{repository}/snapshots/{'a' * 40}")
    (refs := Path(repository, "refs")).mkdir()
    (refs / "main").write_text("a" * 40)


def test_importing_the_package_loads_nothing_and_lists_every_name():
    script = "import sys, condsum_lib; print(*dir(condsum_lib)); print(*sys.modules)"

    names, modules = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()

    assert {"build", "train", "evaluate", "load", "score", "System", "Metric"} <= set(names.split())
    assert not {"torch", "pandas", "pydantic", "numpy"} & set(modules.split())
    assert all(getattr(cs, name).__name__ == name for name in cs.__all__)


def test_rows_in_any_form_give_one_dataset_which_is_rebuilt_when_they_change(capsys):
    frame = pd.DataFrame(ROWS)
    frame["documents"] = frame["documents"].map(np.array)  # as read from Parquet
    renamed = frame.rename(columns={"condition": "Question"}).assign(day=pd.Timestamp("2024-05-01"))
    columns = {"condition": "question", "documents": "documents", "references": "references"}

    first = build(ROWS).fingerprint
    capsys.readouterr()
    assert build(frame).fingerprint == first
    assert "Building" not in capsys.readouterr().err
    assert build({"rows": renamed, "columns": columns}).fingerprint == first
    assert build(ROWS[1:]).fingerprint != first
    assert build({"rows": {"train": ROWS[:15], "test": ROWS[15:]}}).sizes["test"] == 5


def test_a_gap_in_a_frame_skips_its_row():
    frame = pd.DataFrame(ROWS).astype({"references": "string"})
    frame.loc[3, "references"] = pd.NA

    assert build(frame).skipped["nothing in references"].count == 1


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("notes.csv", "For a file, give a `path`"),
        (["Some text."], "is not an object"),
        ([], "has no train examples"),
        ({"rows": {"test": ROWS * 2}}, r"no train examples in \S+ Add examples.*set `role: evaluate`"),
        ([{"question": "Why?", "documents": "Text.", "references": "Gist."}], "has 'question'"),
        ([{"documents": b"Text.", "references": "Gist."}], "Row 1 of mine .* holds a bytes"),
        ({"rows": ROWS, "path": "notes.csv"}, "both rows and a path"),
        ({"rows": {"tset": ROWS}}, "Did you mean 'test'"),
    ],
)
def test_malformed_rows_are_refused(rows, cause):
    with pytest.raises(cs.CondsumError, match=cause):
        build(rows)


def test_train_makes_the_run_that_the_notebooks_steps_make(train, out_dir, tiny_models, tmp_path):
    other = shutil.copytree(out_dir, tmp_path / "other")
    params = resolved(MtftParameters(out_dir=str(other), model=tiny_models["t5"], **BRIEF))
    tasks = mtft_tasks(params)
    sampler = sampler_for(params, tasks)

    by_steps, by_function = fit(objective_for(params, tasks), tasks, sampler, params), train()

    assert by_function.path.name == by_steps.path.name
    weights = [(run.model_dir / "model.safetensors").read_bytes() for run in (by_steps, by_function)]
    assert weights[0] == weights[1]


def test_a_keyword_may_choose_the_system_as_it_does_in_the_notebook(train):
    assert train("modabs", system="lead") == train("lead")
    assert cs.load(train("mtft", extractive=True)).summarize(TEXT) in TEXT


@pytest.mark.slow
def test_a_run_its_folder_and_its_model_are_one_model(train):
    first = train()
    folder = first.path.relative_to(first.path.parents[2])

    continued = {train(model=model) for model in (first, folder, str(folder), folder / "model")}
    summaries = {
        cs.load(model).summarize(TEXT, max_new_tokens=4) for model in (first, folder, first.model_dir)
    }

    assert [run.manifest.parent.name for run in continued] == [first.path.name]
    assert list(map(type, summaries)) == [str]


def test_a_hub_id_loads_as_the_folder_that_was_published(train, tiny_models):
    run = train("modabs")
    publish(run.model_dir, "lab/aspects")
    publish(tiny_models["t5"], "lab/plain")

    summaries = cs.load("lab/aspects").summarize(TEXT, count=2)

    assert len(summaries) == 2
    assert summaries == cs.load(run).summarize(TEXT, count=2)
    assert cs.load("lab/plain").manifest is None
    with pytest.raises(cs.CondsumError, match="lab/absent is not a folder"):
        cs.load("lab/absent")


@pytest.mark.slow
def test_classes_and_functions_stand_where_their_names_do(train, out_dir, tmp_path):
    class OnlyAnswers(Mixer):
        def first_rates(self, sizes):
            return {task: float(task == "demo_answers") for task in sizes}

    class Silent(cs.System):
        def summarize(self, records):
            return [""] * len(records)

    class Blank(cs.Metric):
        def score(self, prediction, references, record):
            return not prediction

    run, other = train(mixing=OnlyAnswers), train(seed=1)
    scores = cs.evaluate(
        out_dir=out_dir,
        runs=run,
        test_sets=["demo_questions"],
        systems={"silent": Silent, "other": {"model": other}},
        extra_metrics=[Blank],
        **FEW,
    )

    assert {step["task"] for step in run.history("step")} == {"demo_answers"}
    assert list(scores.columns) == ["dataset", "system", "seed", "metric", "value", "n"]
    assert set(scores.seed.dropna()) == {0}
    assert scores[(scores.system == "silent") & (scores.metric == "Blank")].value.tolist() == [100]
    assert build({"path": tmp_path, "reader": lambda path: ROWS}).fingerprint == build(ROWS).fingerprint


def test_a_mistake_names_its_cause(train, tiny_models):
    model = cs.load(tiny_models["t5"])

    for call, cause in [
        (lambda: train("mtf"), "Did you mean 'mtft'"),
        (lambda: train(epoch=3), "Did you mean 'epochs'"),
        (lambda: train(mixing=dict), "dict"),
        (lambda: cs.load(None), "a run, a folder or a Hub id"),
        (lambda: model.summarize({"documents": [TEXT]}), "Give a text"),
        (lambda: model.summarize(" "), "is empty"),
        (lambda: model.summarize(TEXT, question=["Why?"]), "one text"),
        (lambda: model.summarize(TEXT, num_beam=2), "Did you mean 'num_beams'"),
    ]:
        with pytest.raises(cs.CondsumError, match=cause):
            call()


def test_rows_may_come_by_split_and_a_mistake_with_them_is_told_briefly():
    rows = [{"documents": [f"Text {n}."], "references": [f"Summary {n}."]} for n in range(2000)]

    assert build({"train": rows[9:], "test": rows[:9]}).sizes["test"] == 9
    with pytest.raises(cs.CondsumError, match="own") as refusal:
        cs.build(out_dir="out", datasets=[], own=rows)
    assert len(str(refusal.value)) < 400


def test_a_near_miss_is_told_what_to_write_instead(train, out_dir):
    run = train()

    with pytest.raises(cs.CondsumError, match=f"such as .*{run.path.name}"):
        cs.load(out_dir)
    with pytest.raises(cs.CondsumError, match="as `question`"):
        cs.load(run).summarize("A text.", condition="Why?")
    with pytest.raises(cs.CondsumError, match="not a subclass of Mixer"):
        train(mixing=Mixer())
    assert EvaluateParameters(systems={"x": run}) == EvaluateParameters(systems={"x": {"model": run}})
