"""`condsum runs`."""

import json
import shutil

import pytest

from condsum_lib.study.cli import main
from condsum_lib.study.listing import size_text


@pytest.fixture
def out(root, tmp_path):
    return shutil.copytree(root / "tests/release/ed79361/reports/study", tmp_path / "out")


def listed(out, capsys):
    """Each run's lines, by its folder's name less the hash."""
    assert main(["runs", str(out)]) == 0
    _, *entries, _ = capsys.readouterr().out.replace("\n    ", " ").splitlines()
    return {entry.split()[0].rpartition("-")[0]: " ".join(entry.split()[1:]) for entry in entries}


def edit(file, change):
    content = json.loads(file.read_bytes())
    change(content)
    file.write_text(json.dumps(content))


def test_each_run_has_its_name_state_and_size(out, capsys):
    (stopped,) = out.glob("runs/mtft-seed1-*")
    edit(stopped / "manifest.json", lambda manifest: manifest["parameters"].update(gamma=4.0))
    size = sum(file.stat().st_size for file in stopped.rglob("*") if file.is_file())

    runs = listed(out, capsys)

    release = "condsum 0.1.0 (ed79361) trained it."
    assert runs["mtft-seed1"] == f"mtft gamma=4 interrupted, current {size_text(size)} {release}"
    assert runs["mtft-seed0"].startswith("mtft gamma=2 finished, current")


def test_what_is_amiss_with_a_run_is_said_and_hides_no_other(out, capsys):
    edit(out / "data/scitldr/task.json", lambda task: task["prompt"].update(name="another"))
    shutil.rmtree(next(out.glob("runs/modabs-*/model")))
    next(out.glob("runs/mtft-seed1-*/manifest.json")).write_text("{")

    runs = listed(out, capsys)

    assert "out of date" in runs["mtft-seed0"]
    assert "scitldr" in runs["mtft-seed0"]
    assert "model/ folder is gone" in runs["modabs-seed0"]
    assert "manifest.json is damaged" in runs["mtft-seed1"]
