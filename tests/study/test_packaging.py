import compileall
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import nbformat
import pytest
import yaml
from hatchling.builders.wheel import WheelBuilder
from nbformat.v4 import new_code_cell, new_notebook, new_output
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from condsum_lib import __version__
from condsum_lib.study.cli import main
from condsum_lib.study.project import authored_hash

PYPI_NAMES = {"pytorch": "torch"}


def ranges(lines):
    requirements = map(Requirement, lines)
    return {canonicalize_name(PYPI_NAMES.get(r.name, r.name)): r.specifier for r in requirements}


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def declared(root):
    return tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def test_the_conda_environment_asks_for_what_pyproject_does(root, declared):
    environment = yaml.safe_load((root / "environment.yml").read_text(encoding="utf-8"))
    *from_conda, from_pip = environment["dependencies"]
    from_conda.remove("pip")
    from_pip["pip"].remove("--editable .[gpu-check]")

    expected = [f"python{declared['requires-python']}", *declared["dependencies"]]
    assert ranges([*from_conda, *from_pip["pip"]]) == ranges(expected)
    assert environment["channels"] == ["conda-forge", "nodefaults"]


def test_every_dependency_has_a_public_pin_inside_its_range(root, declared):
    lines = (root / "constraints.txt").read_text(encoding="utf-8").splitlines()[1:]
    pins = {canonicalize_name(name): version for name, version in (line.split("==") for line in lines)}

    wanted = ranges([*declared["dependencies"], *declared["optional-dependencies"]["dev"]])
    assert [name for name, allowed in wanted.items() if name not in pins or pins[name] not in allowed] == []
    assert [name for name, version in pins.items() if "+" in version] == []


@pytest.mark.slow
def test_a_wheel_starts_the_same_project_as_the_checkout(root, tmp_path):
    (wheel,) = WheelBuilder(str(root)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    compileall.compile_dir(tmp_path / "site/condsum_lib/starter", quiet=1)  # as pip does
    script = "from condsum_lib.study import cli; print(cli.__file__); cli.main(['init', 'from-wheel'])"
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}

    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    )
    main(["init", str(tmp_path / "from-checkout")])

    assert printed.startswith(str(tmp_path / "site"))
    assert contents(tmp_path / "from-wheel") == contents(tmp_path / "from-checkout")
    assert (tmp_path / "from-wheel/notebooks/01_build_data.ipynb").is_file()
    assert (tmp_path / "site/condsum_lib/study/report/page.html").is_file()
    assert (tmp_path / "site/condsum_lib/support/released/shipped_files.json").is_file()
    assert (tmp_path / "from-wheel/benchmarks/parameters.py").is_file()
    assert Path(wheel).name.startswith(f"condsum-{__version__}-")


def test_init_restores_missing_files_and_overwrites_none(tmp_path, capsys):
    main(["init", str(tmp_path)])
    mine, lost = tmp_path / "notebooks/01_build_data.ipynb", tmp_path / "params/demo/01_build_data.yaml"
    mine.write_text("my work")
    lost.unlink()

    assert main(["init", str(tmp_path)]) == 0
    assert mine.read_text() == "my work"
    assert lost.is_file()
    assert "Added 1 of" in capsys.readouterr().out


def test_the_command_and_the_citation_give_the_librarys_version(root, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])

    assert capsys.readouterr().out == f"condsum {__version__}\n"
    assert yaml.safe_load((root / "CITATION.cff").read_text(encoding="utf-8"))["version"] == __version__


@pytest.fixture
def older(root, tmp_path, monkeypatch):
    """A project from a release in which every notebook and parameter file was different."""
    release = tmp_path / "release"
    for folder in ("notebooks", "params/demo"):
        shutil.copytree(root / folder, release / folder)
    for file in [*release.glob("notebooks/*.ipynb"), *release.glob("params/demo/*.yaml")]:
        file.write_bytes(file.read_bytes().replace(b"import ", b"import  ") + b"\n")
    with monkeypatch.context() as patch:
        patch.setattr("condsum_lib.study.project.shipped", lambda: release)
        main(["init", str(tmp_path / "project")])
    return tmp_path / "project"


def test_update_refreshes_all_but_the_edited_files(root, older, tmp_path, capsys):
    ran, edited = older / "notebooks/01_build_data.ipynb", older / "notebooks/05_evaluate.ipynb"
    notebook = nbformat.read(ran, 4)
    notebook.metadata["language_info"] = {"name": "python", "version": "3.99"}
    notebook.cells[1].update(execution_count=1, outputs=[new_output("stream", text="built")])
    notebook.cells += [new_code_cell("seed = 1", metadata={"tags": ["injected-parameters"]}), new_code_cell()]
    nbformat.write(notebook, ran)
    for file in (ran, older / "params/demo/01_build_data.yaml"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    edited.write_bytes(edited.read_bytes().replace(b"seed = 0", b"seed = 1"))
    (older / "params/demo/05_evaluate.yaml").write_text("seed: 1")
    (older / "notebooks/playground.ipynb").write_text("{}")
    link = older / "params/demo/03_train_mtft.yaml"
    link.symlink_to(link.rename(tmp_path / "shared.yaml"))
    kept = ["notebooks/05_evaluate.ipynb", "notebooks/playground.ipynb"]
    kept += ["params/demo/03_train_mtft.yaml", "params/demo/05_evaluate.yaml"]
    before = contents(older)

    assert main(["init", "--update", str(older)]) == 0

    after = contents(older)
    del after[Path(".condsum-init")]
    assert sorted(name.as_posix() for name in after if after[name] != (root / name).read_bytes()) == kept
    assert all(after[Path(name)] == before[Path(name)] for name in kept)
    assert [line.strip() for line in capsys.readouterr().out.splitlines() if line.startswith(" ")] == kept


def test_without_update_init_only_points_out_outdated_files(older, capsys):
    before = contents(older / "notebooks")

    main(["init", str(older)])

    assert contents(older / "notebooks") == before
    assert "condsum init --update" in capsys.readouterr().out


def test_update_knows_a_file_that_was_shipped_without_a_record(root, tmp_path):
    name = "params/mtft-mixing/05_evaluate.yaml"
    old = "out_dir: reports/mtft-mixing\ntest_sets: [mediqa_ans]\nvalidation_items: 24\nswapped_items: 0\n"
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text(old)

    main(["init", "--update", str(tmp_path)])
    assert (tmp_path / name).read_bytes() == (root / name).read_bytes()

    (tmp_path / name).write_text(old)  # by now it is the user's choice
    main(["init", "--update", str(tmp_path)])
    assert (tmp_path / name).read_text() == old


def test_a_notebooks_hash_is_the_one_that_projects_have_stored(tmp_path):
    nbformat.write(new_notebook(cells=[new_code_cell("a = 1\nb = 2")]), tmp_path / "a.ipynb")

    assert authored_hash(tmp_path / "a.ipynb") == "79de9bc519c94bbf"


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("from condsum_lib.gone import table", 2),
        ("from condsum_lib.errors import gone", 2),
        ("from condsum_lib import errors; errors.gone", 2),
        ("import some_other_package", 1),
    ],
)
def test_a_notebook_that_uses_a_lost_name_says_to_update(project, capsys, code, status):
    project.stage("01_build_data", body=code)

    assert project.run() == status
    assert ("`condsum init --update .`" in capsys.readouterr().err) == (status == 2)


@pytest.mark.slow
def test_every_shipped_study_is_valid(root, tmp_path, monkeypatch):
    main(["init", str(tmp_path)])
    monkeypatch.chdir(tmp_path)
    studies = {file.parent for file in tmp_path.glob("params/*/0*.yaml")}

    assert tmp_path / "params/demo" in studies
    assert [study.name for study in studies if main(["run", str(study), "--dry-run"])] == []
