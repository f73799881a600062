"""A study loses no file of the user's, leaks no text, and recovers from a full disk or a damaged record."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

from condsum_lib.study.cli import main

BUILD, MTFT, EVALUATE, COMPARE = "01_build_data", "03_train_mtft", "05_evaluate", "06_compare_runs"
QUOTE = """
    include_text = globals().get("include_text", True)
    assert not Path("fail").exists(), "a patient" + "'s note"
    print("a patient" + "'s note" if include_text else "no " + "examples")
"""


def report(project):
    return (project.out / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["report.html", "scores.csv", "plan.json"])
def test_a_users_file_in_the_output_folder_stops_the_study_before_it_starts(whole_project, capsys, name):
    Path(name).write_text("my own work")

    assert whole_project.run("--out", ".") == 2
    assert f"{name}, but did not write it" in capsys.readouterr().err
    assert Path(name).read_text() == "my own work"
    assert whole_project.executions() == []


def test_a_notebook_that_the_user_executed_is_not_written_over(project, capsys):
    project.stage(BUILD)
    (project.out / "executed").mkdir(parents=True)
    mine = Path(shutil.copy(f"notebooks/{BUILD}.ipynb", project.out / "executed"))
    before = mine.read_bytes()

    assert project.run() == 2
    assert mine.read_bytes() == before


@pytest.mark.slow
def test_an_edited_notebook_and_report_are_kept_and_untouched_ones_leave_nothing(project, capsys):
    project.stage(BUILD)
    assert project.run() == 0
    files = [project.out / "report.html", project.out / f"executed/{BUILD}.ipynb"]
    for file in files:
        file.write_bytes(file.read_bytes().replace(b"Title of", b"My notes on"))

    assert project.run() == project.run("--set", "seed=1") == 0

    kept, said = [file.parent / "earlier" / file.name for file in files], capsys.readouterr().err
    assert set(project.out.rglob("earlier/*")) == set(kept)
    assert all(b"My notes on" in file.read_bytes() and str(file) in said for file in kept)
    assert "My notes on" not in report(project)


def test_report_replaces_a_report_and_no_other_page(project):
    project.stage(BUILD)
    Path("mine.html").write_text("<p>My own page</p>")

    statuses = [main(["report", f"notebooks/{BUILD}.ipynb", "-o", f"{n}.html"]) for n in ("a", "a", "mine")]

    assert statuses == [0, 0, 2]
    assert Path("mine.html").read_text() == "<p>My own page</p>"


@pytest.mark.slow
def test_turning_text_off_hides_it_in_the_stages_that_do_not_run_again(project):
    for name in (BUILD, EVALUATE, COMPARE):
        project.stage(name, body=QUOTE)
    note = "patient&#39;s note"
    assert project.run() == 0
    assert report(project).count(note) == 3

    assert project.run("--only", COMPARE, "--set", "include_text=false") == 0
    assert note not in report(project)
    assert report(project).count("no examples") == 1
    assert report(project).count("last ran with include_text on") == 2

    Path("fail").touch()
    assert project.run("--set", "include_text=false") == 1
    assert note not in report(project)


def test_text_is_off_even_if_the_stage_that_says_so_has_not_run(project):
    project.stage(BUILD, body=QUOTE)
    project.stage(COMPARE, "include_text: false")

    assert project.run("--only", BUILD) == 0
    assert "patient&#39;s note" not in report(project)


@pytest.mark.slow
def test_stages_of_a_grid_that_write_the_same_file_stay_finished(project):
    project.stage(EVALUATE)
    project.grid(f"{EVALUATE}: [{{num_beams: [1, 4]}}]")
    assert project.run() == 0
    assert project.statuses() == ["finished", "finished"]

    (project.out / "eval/lead.json").write_text("edited")
    assert project.run("--only", EVALUATE) == 0
    assert len(project.executions()) > 2


@pytest.mark.slow
def test_the_plan_remembers_a_stage_that_left_the_grid(project):
    project.stage(MTFT)
    project.stage(COMPARE)
    for gammas in ("[1, 4]", "[1]"):
        project.grid(f"{MTFT}: [{{gamma: {gammas}}}]")
        assert project.run("--only", COMPARE, "--set", "seed=3") == 0

    (earlier,) = project.plan()["earlier"]
    assert (earlier["parameters"]["gamma"], earlier["set"]) == (4, ["seed"])


@pytest.mark.slow
def test_another_studys_runs_are_inputs_and_are_in_the_report(project, root):
    other = shutil.copytree(root / "tests/release/ed79361/reports/study/runs", project.root / "other/runs")
    (run,) = other.glob("modabs-*")
    project.stage(EVALUATE, json.dumps({"runs": f"{other}/*"}), f"write('eval/runs/a/run.txt', {str(run)!r})")
    assert project.run() == 0
    assert f"<code>{run.name}</code>" in report(project)

    shutil.copytree(run, other / "modabs-seed1-new")
    assert project.run() == 0
    assert len(project.executions()) == 2


@pytest.mark.slow
def test_a_full_disk_in_a_cell_or_under_the_notebook_gets_one_message(project, monkeypatch, capsys):
    project.stage(BUILD, body=f"raise OSError({errno.ENOSPC}, {os.strerror(errno.ENOSPC)!r})")
    assert project.run() == 2
    assert "The disk is full" in capsys.readouterr().err

    def full(file):
        if ".ipynb" in file.name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr("condsum_lib.support.files._flush", full)
        assert project.run() == 2
    assert capsys.readouterr().err.count("The disk is full") == 1
    assert "This report is partial" in report(project)

    project.stage(BUILD)
    assert project.run() == 0


@pytest.mark.parametrize("kept", [0, 1, 40])
def test_a_truncated_job_list_is_recovered_from_the_job_scripts(project, monkeypatch, tmp_path, capsys, kept):
    commands = {"sbatch": "echo Submitted batch job $$", "srun": "", "squeue": "cat queue.txt"}
    for name, script in commands.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    Path("queue.txt").touch()
    Path("slurm.yaml").touch()
    project.stage(COMPARE)
    project.grid(f"{COMPARE}: [{{alpha: [0.1, 0.2]}}]")
    assert project.run("--slurm", "slurm.yaml") == 0
    jobs = json.loads((project.out / "slurm/jobs.json").read_bytes())["jobs"]
    os.truncate(project.out / "slurm/jobs.json", kept)
    Path("queue.txt").write_text("".join(f"{job} PENDING\n" for job in jobs.values()))
    capsys.readouterr()

    assert project.run("--slurm", "slurm.yaml") == 0
    printed = capsys.readouterr()
    assert "nothing was started" in printed.err
    assert all(f"pending   {label} (job {job})" in printed.out for label, job in jobs.items())

    Path("queue.txt").write_text("")
    assert project.run("--slurm", "slurm.yaml") == 0
    assert len(json.loads((project.out / "slurm/jobs.json").read_bytes())["jobs"]) == 2
