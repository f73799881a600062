"""The pages' examples, run as they are printed. Only the model is another: a tiny one has its name."""

import re
import shutil
from html import escape
from pathlib import Path

import pytest

from condsum_lib.runs.folder import DecodingChoice
from condsum_lib.study.cli import main
from condsum_lib.study.study import load_study


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, root, tiny_models):
    for name in ("google-t5/t5-small", "google/flan-t5-small"):
        shutil.copytree(tiny_models["t5"], tmp_path / name)
    shutil.copytree(root / "params/own-data", tmp_path / "params/own-data")
    shutil.copytree(root / "notebooks", tmp_path / "notebooks")
    monkeypatch.chdir(tmp_path)


def blocks(page):
    return re.findall(r"^```(?:python|yaml)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def follow(page):
    """Save each block that starts with a file's name, and run the others. Returns their variables."""
    variables = {"__name__": "__main__"}
    for block in blocks(page):
        if named := re.match(r"# (\S+\.(py|yaml))\n", block):
            Path(named[1]).parent.mkdir(exist_ok=True)
            Path(named[1]).write_text(block, encoding="utf-8")
        else:
            exec(block, variables)
    return variables


@pytest.mark.slow
def test_the_python_page_trains_scores_and_summarizes(root):
    made = follow(root / "docs/python.md")

    assert made["run"].finished
    assert {"mtft", "lead", "untuned flan-t5-small"} <= set(made["scores"].system)
    assert sum(made["tasks"]["notes"].sizes.values()) == 50


def test_the_readme_shows_the_same_ten_lines(root):
    example = blocks(root / "docs/python.md")[0]

    assert len(example.splitlines()) <= 10
    assert example in blocks(root / "README.md")


@pytest.mark.slow
def test_each_recipe_does_what_its_heading_says(root):
    page = root / "docs/recipes.md"
    made = follow(page)
    (command,) = re.findall(r"^condsum (.*)", page.read_text(encoding="utf-8"), re.M)

    assert made["longer"].finished
    assert made["longer"].path != made["run"].path
    on_new = made["on_new"].query("dataset == 'new' and metric == 'rougeL' and seed == 0")
    assert len(on_new) >= 2
    assert not on_new.system.str.contains("out of date").any()
    swept = made["swept"].query("dataset == 'mine' and metric == 'rougeL_validation'")
    assert set(swept.system) == {f"mtft epochs=4 learning_rate=0.0007 num_beams={count}" for count in (1, 4)}
    assert main(command.replace("RUN_FOLDER", str(made["run"].path)).split()) == 0
    assert len(Path("summaries.jsonl").read_text().splitlines()) == len(made["rows"])
    assert {"README.md", "rows"} & {file.name for file in Path("my-model").iterdir()} == {"README.md"}


@pytest.mark.slow
def test_each_extension_takes_effect(root):
    made = follow(root / "docs/extending.md")
    mtft, scores = made["mtft"], made["scores"]

    update = mtft.history("rates")[-1]
    weights = {task: 1.2 - seen for task, seen in update["exploration"].items()}
    assert update["rates"] == pytest.approx({t: w / sum(weights.values()) for t, w in weights.items()})
    for run in (made["with_r_drop"], made["modabs"]):
        assert run.history("step")[0]["RDrop"] > 0
    first_losses = [run.history("step")[0]["summary"] for run in (made["focal"], made["with_r_drop"])]
    assert first_losses[0] < first_losses[1]
    assert made["tasks"]["changes"].split("test")[0]["references"][0].startswith("Fix fault")
    last = scores[scores.system.str.endswith("last")]
    assert set(last.dataset) == {"demo_questions"}
    assert {"Short", "rouge1", "condition_gain"} <= set(last.metric)
    copy = scores.query("system == 'copy' and dataset == 'demo_questions' and metric == 'Short'")
    assert copy.value.tolist() == [0]

    # The study finds the files beside it, under the names that the runs above have.
    data, training, aspects, evaluation = (s.params for s in load_study(Path("params/mine"), {}).stages)
    assert data.own["changes"].reader == made["changes"]["reader"]
    assert training.mixing == mtft.manifest.parameters["mixing"]
    assert aspects.extra_terms == made["modabs"].manifest.parameters["extra_terms"]
    assert evaluation.extra_metrics == ["params/mine/metrics.py:Short"]
    assert main(["run", "params/mine", "--dry-run"]) == 0


@pytest.mark.slow
def test_a_rule_goes_from_a_cell_to_a_sweep_figure_and_its_worst_items(root, monkeypatch):
    monkeypatch.setattr("condsum_lib.training.tuning._CANDIDATES", [DecodingChoice()])  # to save time
    *cells, _ = blocks(root / "docs/sweep.md")

    made = follow(root / "docs/sweep.md")

    figure, cards = (eval(cell.splitlines()[-1], made) for cell in cells[1:])  # what a notebook shows
    scores, rows = made["scores"], made["rows"]
    assert len([line for cell in cells for line in cell.splitlines() if line]) <= 20
    assert set(scores.dropna(subset="tau").system) == {f"mtft mixing=Soft tau={tau}" for tau in (0.5, 1, 2)}
    assert any(list(map(float, trace.x)) == [0.5, 1, 2] for trace in figure.data if trace.x is not None)
    assert all(escape(item) in cards.data for item in rows.nsmallest(10, "rougeL").condition)

    for name, text in {"rules.py": cells[0], "03_train_mtft.yaml": ""}.items():
        Path("params/soft", name).write_text(text)
    assert len(load_study(Path("params/soft"), {}).stages) == 6


def test_a_file_at_the_root_keeps_its_name_when_the_study_has_one_too():
    Path("params/own-data/03_train_mtft.yaml").write_text("mixing: rules.py:Mine")
    Path("params/own-data/grid.yaml").unlink()
    for file in ("rules.py", "params/own-data/rules.py"):
        Path(file).touch()

    stages = load_study(Path("params/own-data"), {}).select(["03_train_mtft"])

    assert {stage.params.mixing for stage in stages} == {"rules.py:Mine"}
