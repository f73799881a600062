"""The pages' links, and their examples run as printed. Only the model is another: a tiny one has its name."""

import re
import shutil
from html import escape
from pathlib import Path

import pandas as pd
import pytest

import condsum_lib as cs
from condsum_lib.study.cli import main
from condsum_lib.study.study import load_study


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, root, tiny_models):
    for name in ("google-t5/t5-small", "google/flan-t5-small"):
        shutil.copytree(tiny_models["t5"], tmp_path / name)
    shutil.copytree(root / "params/own-data", tmp_path / "params/own-data")
    shutil.copytree(root / "notebooks", tmp_path / "notebooks")
    monkeypatch.chdir(tmp_path)


def blocks(page, heading="", languages="python|yaml"):
    """A page's examples, or those of its section under this heading."""
    text = page.read_text(encoding="utf-8")
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", text, re.M | re.S)


def follow(examples, **variables):
    """Save each example that starts with a file's name, and run the others. Returns their variables."""
    variables["__name__"] = "__main__"
    for block in examples:
        if named := re.match(r"# (\S+\.(py|yaml))\n", block):
            Path(named[1]).parent.mkdir(exist_ok=True)
            Path(named[1]).write_text(block, encoding="utf-8")
        else:
            exec(block, variables)
    return variables


def python_of(root, *pages):
    return [block for page in pages for block in blocks(root / f"{page}.md", languages="python")]


def anchors(page):
    """As GitHub makes them of the headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere(root):
    dead = []
    for page in [*root.glob("*.md"), *root.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text(encoding="utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                dead.append(f"{page.name}: {link}")

    assert dead == []


def test_every_page_is_in_the_readme_and_every_page_that_the_code_names_exists(root):
    pages = {f"docs/{page.name}" for page in root.glob("docs/*.md")}
    sources = ("condsum_lib/**/*.py", "notebooks/*.ipynb", "params/*/*.yaml", "scripts/*.py")

    def named_in(*patterns):
        texts = (file.read_text(encoding="utf-8") for pattern in patterns for file in root.glob(pattern))
        return {name for text in texts for name in re.findall(r"docs/[\w-]+\.md", text)}

    assert named_in("README.md") == pages
    assert named_in(*sources) <= pages


@pytest.mark.slow
def test_the_first_examples_train_score_and_summarize(root):
    made = follow(python_of(root, "docs/tutorial", "docs/own-data", "docs/metrics"))
    readme = follow(python_of(root, "README"))

    assert made["run"].finished
    assert {"mtft", "lead", "untuned flan-t5-small"} <= set(made["scores"].system)
    assert sum(made["tasks"]["notes"].sizes.values()) == 50
    assert readme["run"].path == made["run"].path
    assert readme["scores"].equals(made["scores"])


def test_the_first_examples_are_short(root):
    (readme,), (tutorial,) = python_of(root, "README"), python_of(root, "docs/tutorial")

    assert len([line for line in readme.splitlines() if line]) <= 5
    assert len(tutorial.splitlines()) <= 10


@pytest.mark.slow
def test_a_run_is_continued_scored_on_new_data_swept_and_shared(root):
    rows = pd.read_csv("params/own-data/sample.csv")
    columns = {"condition": "question", "documents": "document", "references": "summary"}
    mine = {"rows": rows[10:], "columns": columns}
    cs.build(out_dir="out", own={"mine": mine})
    run = cs.train("mtft", out_dir="out", epochs=4)

    examples = python_of(root, "docs/training", "docs/evaluation", "docs/using")
    made = follow(examples, cs=cs, columns=columns, mine=mine, run=run, new_rows=rows[:10])
    (command,) = blocks(root / "docs/using.md", "Many documents", "sh")

    assert made["longer"].finished
    assert made["longer"].path != run.path
    on_new = made["on_new"].query("dataset == 'new' and metric == 'rougeL' and seed == 0")
    assert len(on_new) >= 2
    assert not on_new.system.str.contains("out of date").any()
    runs = on_new[on_new.system.str.startswith("mtft")]
    assert len(runs) == 2
    by_item = made["rows"].groupby("system").rougeL.mean()
    assert by_item[runs.system].tolist() == pytest.approx(runs.value.tolist())
    swept = made["swept"].query("dataset == 'mine' and metric == 'rougeL_validation'")
    assert set(swept.system) == {f"mtft epochs=4 learning_rate=0.0007 num_beams={count}" for count in (1, 4)}
    assert main(command.replace("RUN_FOLDER", str(run.path)).split()[1:]) == 0
    assert len(Path("summaries.jsonl").read_text().splitlines()) == len(rows)
    assert {"README.md", "rows"} & {file.name for file in Path("my-model").iterdir()} == {"README.md"}


@pytest.mark.slow
def test_each_extension_takes_effect(root):
    made = follow(blocks(root / "docs/extending.md", "Each kind of plug-in"))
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
def test_a_rule_goes_from_a_cell_to_a_sweep_figure_and_its_worst_items(root):
    *cells, grid = blocks(root / "docs/extending.md", "Sweep a mixing rule")

    made = follow([*cells, grid])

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
