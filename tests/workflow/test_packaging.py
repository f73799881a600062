import os
import subprocess
import sys
import tomllib
import zipfile

import pytest
import yaml
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from condsum_lib.study.cli import main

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
    from_pip["pip"].remove("--editable .")

    expected = [f"python{declared['requires-python']}", *declared["dependencies"]]
    assert ranges([*from_conda, *from_pip["pip"]]) == ranges(expected)
    assert environment["channels"] == ["conda-forge", "nodefaults"]


def test_every_dependency_has_a_public_pin_inside_its_range(root, declared):
    lines = (root / "constraints.txt").read_text(encoding="utf-8").splitlines()[1:]
    pins = {canonicalize_name(name): version for name, version in (line.split("==") for line in lines)}

    wanted = ranges([*declared["dependencies"], *declared["optional-dependencies"]["dev"]])
    assert [name for name, allowed in wanted.items() if name not in pins or pins[name] not in allowed] == []
    assert [name for name, version in pins.items() if "+" in version] == []


def test_a_wheel_starts_the_same_project_as_the_checkout(root, tmp_path):
    (wheel,) = WheelBuilder(str(root)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    script = "from condsum_lib.workflow import cli; print(cli.__file__); cli.main(['init', 'from-wheel'])"
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}

    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    )
    main(["init", str(tmp_path / "from-checkout")])

    assert printed.startswith(str(tmp_path / "site"))
    assert contents(tmp_path / "from-wheel") == contents(tmp_path / "from-checkout")
    assert (tmp_path / "from-wheel/notebooks/01_build_data.ipynb").is_file()
    assert (tmp_path / "site/condsum_lib/workflow/report/page.html").is_file()


def test_init_restores_missing_files_and_overwrites_none(tmp_path, capsys):
    main(["init", str(tmp_path)])
    mine, lost = tmp_path / "notebooks/01_build_data.ipynb", tmp_path / "params/demo/01_build_data.yaml"
    mine.write_text("my work")
    lost.unlink()

    assert main(["init", str(tmp_path)]) == 0
    assert mine.read_text() == "my work"
    assert lost.is_file()
    assert "Wrote 1 of" in capsys.readouterr().out


def test_every_shipped_study_is_valid(root, tmp_path, monkeypatch):
    main(["init", str(tmp_path)])
    monkeypatch.chdir(tmp_path)
    studies = {file.parent for file in tmp_path.glob("params/*/0*.yaml")}

    assert tmp_path / "params/demo" in studies
    assert [study.name for study in studies if main(["run", str(study), "--dry-run"])] == []
