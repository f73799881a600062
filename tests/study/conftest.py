"""A project with tiny notebooks in place of the real ones, so that the runner is tested in seconds."""

import json
import textwrap

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from condsum_lib.config import NOTEBOOKS
from condsum_lib.study.cli import main

# Writing bare files spares each kernel the import of the library.
BODIES = {
    "01_build_data": """
        write('data/built.txt')
        if not Path('data/downloaded').exists():
            Path('data').mkdir(exist_ok=True)
            Path('data/downloaded').touch()
    """,
    "05_evaluate": "write('eval/lead.json')",
    "06_compare_runs": "write('scores.csv')",
}
PRELUDE = """
from pathlib import Path

def write(name, text=""):
    file = Path(out_dir, name)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)

with open("executions.txt", "a") as log:
    print(NAME, file=log)
"""


class Project:
    def __init__(self, root):
        self.root, self.study, self.out = root, root / "params" / "tiny", root / "reports" / "tiny"
        self.study.mkdir(parents=True)
        (root / "notebooks").mkdir()

    def stage(self, name, parameters="", body=None):
        (self.study / f"{name}.yaml").write_text(parameters, encoding="utf-8")
        cells = [
            new_markdown_cell(f"# Title of {name}"),
            new_code_cell(f"NAME = {name!r}\nseed = 0\nout_dir = ''", metadata={"tags": ["parameters"]}),
            new_code_cell(PRELUDE),
            new_code_cell(textwrap.dedent(body or BODIES.get(name, "pass")).strip()),
        ]
        kernel = {"name": "the-authors-kernel", "display_name": "Elsewhere", "language": "python"}
        notebook = new_notebook(cells=cells, metadata={"kernelspec": kernel})
        nbformat.write(notebook, self.root / "notebooks" / f"{name}.ipynb")

    def grid(self, text):
        (self.study / "grid.yaml").write_text(textwrap.dedent(text))

    def run(self, *options):
        return main(["run", "params/tiny", *options])

    def executions(self):
        """The notebooks that have run since the last call."""
        log = self.root / "executions.txt"
        names = log.read_text().split() if log.exists() else []
        log.unlink(missing_ok=True)
        return names

    def plan(self):
        return json.loads((self.out / "plan.json").read_text(encoding="utf-8"))

    def statuses(self):
        return [stage["status"] for stage in self.plan()["stages"]]


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path / "my {draft} project")
    monkeypatch.chdir(project.root)
    return project


@pytest.fixture
def whole_project(project):
    for name in NOTEBOOKS:
        project.stage(name)
    return project
