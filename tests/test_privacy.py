"""What is shared holds no folder of this machine, no hash of a text and, if asked, no dataset text."""

import ast
import html
import json
import re
import shutil
from pathlib import Path

import nbformat
import pytest
from IPython.core.formatters import DisplayFormatter
from nbformat.v4 import new_code_cell, new_notebook, new_output

import condsum_lib as cs
from condsum_lib.runs import find_runs
from condsum_lib.study.cli import main
from condsum_lib.study.report.figures import PLOTLY
from condsum_lib.study.study import load_study
from condsum_lib.support.paths import without_paths

SECRET = "Zo\u00eb O'Hara & {co}"  # a folder's name that every format escapes
TRACES = re.compile("Hara|pytest-")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home folder that holds the current project."""
    for folder in ("params", "notebooks"):
        (tmp_path / SECRET / "project" / folder).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / SECRET))
    monkeypatch.chdir(tmp_path / SECRET / "project")
    return tmp_path / SECRET


@pytest.mark.parametrize(
    "spelt", [str, html.escape, json.dumps, repr, lambda text: json.dumps(html.escape(text))]
)
def test_a_path_is_removed_however_it_is_escaped(home, spelt):
    text = f"In\n{home}/project/data/a.csv, {home}/b.csv, {home}/project and /scratch/me/models/t5."
    assert without_paths(spelt(text), {"model": ["/scratch/me/models/t5"]}).strip("\"'") == spelt(
        "In\ndata/a.csv, HERE/b.csv, . and HERE/t5."
    ).strip("\"'").replace("HERE", "…")


def test_text_that_merely_has_a_slash_stays(home):
    text = (
        "and/or 1/2 /r/news /usr/bin/env /tmp/x /home/bob/x ~/x </code> google/t5 https://a.org/scratch/me/t5"
    )
    assert (
        without_paths(text, ["/scratch/me/t5", "/no_think {documents}", "/code", "~5 words", "x" * 999])
        == text
    )


def test_models_of_one_name_stay_apart(home):
    models = ["/scratch/me/small/model", "/scratch/me/large/model"]
    assert without_paths(" ".join(models), models) == "…/small/model …/large/model"


def test_no_part_of_a_report_names_a_folder_even_of_another_machine(home):
    path, moved = f"{home}/project/params/rules.py", "/cluster/Hara/project"
    figure = {
        "data": [{"y": [path]}],
        "layout": {"title": {"text": html.escape(path)}, "yaxis": {"type": "category"}},
    }
    frames = ["\x1b[32m/opt/Hara/lib/python3.11/site-packages/torch/nn.py:1", "File ~/project/mine.py:2"]
    outputs = [
        new_output("stream", name="stdout", text=f"Skipped 1 (first in {moved}/data/a.csv). See /r/news."),
        new_output("display_data", data={PLOTLY: figure}),
        new_output("display_data", data={"text/html": html.escape(path)}),
        new_output("error", ename="OSError", evalue=repr(path), traceback=frames),
    ]
    source = f'rule = "{path}"\ndata_dir = "/sets/Hara/raw"'
    cell = new_code_cell(source, outputs=outputs, metadata={"tags": ["parameters"]})
    papermill = {"parameters": {"rule": path}, "output_path": f"{moved}/reports/a.ipynb"}
    nbformat.write(new_notebook(cells=[cell], metadata={"papermill": papermill}), "a.ipynb")

    assert main(["report", "a.ipynb", "-o", "report.html"]) == 0

    page = Path("report.html").read_text(encoding="utf-8").partition("</main>")[0]
    assert not TRACES.search(page)
    assert all(text in page for text in ("…/data/a.csv). See /r/news.", "…/torch/nn.py:1", "File mine.py:2"))
    drawn = json.loads(re.findall('application/json">(.*?)</script>', page)[0])
    assert drawn["data"] == [{"y": ["params/rules.py"]}]


def test_an_executed_notebooks_name_holds_no_folder(home):
    Path("params/a").mkdir()
    Path("params/a/03_train_mtft.yaml").touch()
    Path("params/a/grid.yaml").write_text(json.dumps({"03_train_mtft": [{"model": ["/a/Hara/t5", "/b/t5"]}]}))
    Path("notebooks").rmdir()
    names = {stage.executed.name for stage in load_study(Path("params/a"), {}).stages}
    assert [name[:-13] for name in names] == ["03_train_mtft-model=t5"] * 2


@pytest.fixture
def execute(root, monkeypatch, capsys):
    """Runs a shipped notebook as papermill would, but in this process, which has imported torch already."""
    shown, formatter = [], DisplayFormatter()
    monkeypatch.setattr("IPython.display.display", lambda *values, **options: shown.extend(values))

    def as_output(value):
        data = {PLOTLY: json.loads(value.to_json())} if hasattr(value, "to_plotly_json") else None
        return new_output("display_data", data=data or formatter.format(value)[0])

    def execute(name, **parameters):
        notebook, variables = nbformat.read(root / f"notebooks/{name}.ipynb", 4), {}
        parameters |= {"out_dir": "out", "include_text": False}
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            code = ast.parse(cell.source)
            last = code.body.pop().value if isinstance(code.body[-1], ast.Expr) else ast.Constant(None)
            exec(ast.unparse(code), variables)
            shown.append(eval(ast.unparse(last), variables))
            if "parameters" in cell.metadata.get("tags", []):
                variables |= parameters
            cell.outputs = [new_output("stream", name="stdout", text="".join(capsys.readouterr()))]
            cell.outputs += [as_output(value) for value in shown if value is not None]
            cell.execution_count = 1
            shown.clear()
        notebook.metadata["papermill"] = {"parameters": parameters}
        nbformat.write(notebook, f"{name}.ipynb")

    return execute


def marked_data(folder):
    """Every text holds "zq", and the tokenizer lacks their Chinese and Icelandic characters."""
    rows = [
        {
            "id": f"zqid{n}",
            "condition": f"What of zqask{n}?",
            "documents": f"The zqone{n} opens at noon 密. The zqtwo{n} is near the market.",
            "references": f"The zqgist{n} is þþþ 密." if n else "",  # so the first row is skipped
            "choices": [f"The zqgist{n} is þþþ 密.", f"zqno{n}"],
            "group": f"zqgroup{n // 2}",
        }
        for n in range(24)
    ]
    (file := folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    articles = {name: name for name in ("id", "documents", "references", "group")}
    return {
        "questions": {"path": str(file), "task": "answer", "columns": {name: name for name in rows[0]}},
        "topics": {"path": str(file), "task": "aspects", "columns": articles},
    }


@pytest.mark.slow
def test_a_study_without_text_shares_no_text_no_hash_of_one_and_no_folder(home, execute, tiny_models):
    (rule := home / "rules.py").write_text(
        "from condsum_lib.mixing import Mixer\nclass Mine(Mixer):\n    needs = ()\n"
        "    def next_rates(self, feedback):\n        return {'questions': 1}\n"
    )
    brief = {
        "epochs": 1,
        "steps_per_epoch": 1,
        "batch_size": 2,
        "precision": "fp32",
        "model": tiny_models["t5"],
    }
    few = {"test_items": 2, "validation_items": 1, "max_new_tokens": 4, "precision": "fp32"}
    execute("01_build_data", datasets=[], own=marked_data(home), tokenizer=tiny_models["t5"])
    execute("03_train_mtft", mixing=f"{rule}:Mine", warmup_epochs=0, **brief)
    execute("04_train_modabs", dataset="topics", **brief)
    execute("05_evaluate", **few)
    execute("06_compare_runs", resamples=100)
    notebooks = sorted(Path().glob("*.ipynb"))
    assert main(["report", *map(str, notebooks), "-o", "report.html"]) == 0

    page = Path("report.html").read_text(encoding="utf-8").partition("</main>")[0]
    models = [file for file in Path().glob("out/runs/*/model/**/*") if file.suffix != ".safetensors"]
    shared = {"report": page} | {file: file.read_text(encoding="utf-8") for file in models}
    others = [*notebooks, Path("out/scores.csv"), *Path().glob("out/tables/*.*")]
    texts = shared | {file: file.read_text(encoding="utf-8") for file in others}
    marks = {
        name: re.findall(r".{0,60}(?:zq[a-z]+\d|密|þ|u5bc6|u00fe)", text) for name, text in texts.items()
    }
    assert {name: found for name, found in marks.items() if found} == {}
    assert [name for name, text in shared.items() if TRACES.search(text)] == []
    assert "(first in …/rows.jsonl, line 1)" in page
    assert list(Path().glob("out/runs/*/rows/*.npy"))

    (run,) = find_runs(Path("out"), "mtft-*")
    copy = shutil.copytree(run.model_dir, home / "copy")
    assert Path(cs.load(copy, "fp32").manifest.base_model).parts == ("…", Path(tiny_models["t5"]).name)
    for model, base in [(run.path, tiny_models["t5"]), (copy, "…")]:
        child = cs.train("mtft", out_dir="out", **brief | {"model": str(model), "warmup_epochs": 0})
        assert child.manifest.base_model.startswith(base)
        assert not TRACES.search((child.model_dir / "training.json").read_text(encoding="utf-8"))
    cs.evaluate(out_dir="out", runs=child.path.name, **few)  # without the base model, which it cannot find
