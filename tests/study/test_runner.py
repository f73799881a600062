import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from bs4 import BeautifulSoup
from jupyter_client.connect import LocalPortCache

from condsum_lib.config import MtftParameters
from condsum_lib.study.runner import preview
from condsum_lib.study.study import load_study

BUILD, MTFT, EVALUATE, COMPARE = "01_build_data", "03_train_mtft", "05_evaluate", "06_compare_runs"
# A shell's background job, as CI may be, passes on an ignored SIGINT. A terminal would not.
AS_IN_A_TERMINAL = "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler)"
CONDSUM = [
    sys.executable,
    "-c",
    f"{AS_IN_A_TERMINAL}; from condsum_lib.study.cli import main; sys.exit(main())",
]

TRAIN = """
    from condsum_lib.config import MtftParameters
    from condsum_lib.runs import Manifest

    parameters = MtftParameters.from_notebook(globals()).result_parameters()
    manifest = Manifest(kind="mtft", status="finished", parameters=parameters)
    write("runs/a/manifest.json", manifest.model_dump_json())
    write("runs/a/model/weights")
    write("runs/a/model/training.json")
    write("runs/a/model/README.md")
    write("runs/a/checkpoint/state")
"""
WAIT = """
    import os, time

    if not Path("go").exists():
        try:
            write("kernel.pid", str(os.getpid()))
            time.sleep(100)
        finally:
            write("cleaned up")
"""


def due(**settings):
    study = load_study(Path("params/tiny"), settings)
    return {stage.notebook: reason for stage, reason in preview(study, study.stages).items() if reason}


def test_a_study_runs_once_and_then_only_where_something_changed(project, capsys):
    raw = project.root / "data" / "corpus" / "raw.txt"
    raw.parent.mkdir(parents=True)
    raw.write_text("first")
    project.stage(BUILD)
    project.stage(MTFT, "learning_rate: 1e-4", TRAIN)
    project.stage(COMPARE)

    assert project.run() == 0
    assert project.executions() == [BUILD, MTFT, COMPARE]
    assert capsys.readouterr().out.splitlines()[-1] == str(project.out / "report.html")
    assert project.plan()["stages"][1] == {
        "notebook": MTFT,
        "label": MTFT,
        "parameters": MtftParameters(out_dir="reports/tiny", learning_rate=0.0001).model_dump(mode="json"),
        "set": [],
        "status": "finished",
        "error": None,
    }

    shutil.rmtree(project.out / "runs/a/checkpoint")
    (project.out / "runs/a/model/README.md").write_text("A card, now with scores.")
    (project.out / "report.html").unlink()
    assert project.run() == 0
    assert project.executions() == []
    assert (project.out / "report.html").exists()

    assert due(gamma="4") == {MTFT: "parameters changed", COMPARE: "follows a rerun"}
    assert due(gamma="2") == {}  # the default

    (project.out / "scores.csv").unlink()
    assert due() == {COMPARE: "scores.csv is missing"}
    project.stage(COMPARE, body="write('scores.csv', 'edited')")
    assert due() == {COMPARE: "notebook changed"}
    (project.out / "runs/a/model/weights").unlink()
    assert due()[MTFT] == "runs/a/model/weights is missing"
    assert BUILD not in due()  # though it downloaded a file into data_dir
    raw.write_text("second")
    assert due()[BUILD] == "input files changed"

    assert project.run("--only", BUILD) == 0
    assert project.executions() == [BUILD]
    assert project.statuses() == ["finished", "pending", "pending"]
    assert due()[MTFT] == "upstream results changed"
    assert "out of date" in (project.out / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_file_that_a_parameter_names_and_a_colleagues_run_are_inputs(project):
    theirs = project.root / "theirs.txt"
    theirs.write_text("first")
    project.stage(EVALUATE, "predictions: {rival: {news: theirs.txt}}")
    assert project.run() == 0
    assert due() == {}

    (project.out / "runs/copied").mkdir(parents=True)
    (project.out / "runs/copied/manifest.json").write_text("{}")
    assert due() == {EVALUATE: "upstream results changed"}
    theirs.write_text("second")
    assert due() == {EVALUATE: "input files changed"}


@pytest.mark.slow
def test_an_edit_of_the_catalog_makes_the_build_due(project, root, tmp_path):
    library = tmp_path / "site/condsum_lib"
    shutil.copytree(root / "condsum_lib", library)
    environment = {**os.environ, "PYTHONPATH": str(library.parent)}
    project.stage(BUILD)

    def run():
        command = [*CONDSUM, "run", "params/tiny"]
        return subprocess.run(command, capture_output=True, text=True, env=environment, check=True).stderr

    run()
    assert "skipped, up to date" in run()

    catalog = library / "data/catalog/demo.yaml"
    catalog.write_bytes(catalog.read_bytes().replace(b"name: facet", b"name: another"))
    assert f"{BUILD}: running (library changed)" in run()


@pytest.mark.slow
def test_one_failed_training_stops_neither_the_others_nor_the_report(project):
    project.stage(MTFT, body="assert seed != 1 or Path('mended').exists(), 'the loss is <b>nan</b>'")
    project.stage(COMPARE, body="write('seen.json', Path(out_dir, 'plan.json').read_text())")
    project.grid("seeds: [1, 2]")

    assert project.run() == 1
    assert project.executions() == [MTFT, MTFT, COMPARE]
    seen = json.loads((project.out / "seen.json").read_text())["stages"]
    assert [stage["status"] for stage in seen] == ["failed", "finished", "running"]
    assert "the loss is <b>nan</b>" in seen[0]["error"]
    report = (project.out / "report.html").read_text(encoding="utf-8")
    assert "This report is partial" in report
    assert "the loss is &lt;b&gt;nan&lt;/b&gt;" in report
    page = BeautifulSoup(report, "html.parser")
    banner = page.select_one(".trouble")
    assert str(project.root) not in banner.text
    assert "the loss is" in page.select_one(banner.a["href"]).text

    (project.root / "mended").touch()
    assert project.run() == 0
    assert project.executions() == [MTFT, COMPARE]
    assert project.statuses() == ["finished"] * 3


@pytest.mark.slow
def test_a_mistake_found_by_a_notebook_is_told_once_and_stops_what_depends_on_it(project):
    mistake = "from condsum_lib import CondsumError\nraise CondsumError('No such corpus. Fetch it.')"
    project.stage(BUILD, body=f"from condsum_lib.support.progress import say\nsay('half way')\n{mistake}")
    project.stage(MTFT)
    # ipykernel leaves the file descriptors alone under pytest, which would hide a doubled line.
    environment = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}

    result = subprocess.run([*CONDSUM, "run", "params/tiny"], capture_output=True, text=True, env=environment)

    assert result.returncode == 2
    assert result.stderr.splitlines() == [
        f"[1/2] {BUILD}: running (new)",
        "half way",
        f"[1/2] {BUILD}: failed. No such corpus. Fetch it.",
        f"[2/2] {MTFT}: not run, because {BUILD} failed",
        f"condsum: The report is partial. Failed: {BUILD}",
    ]
    assert result.stdout == f"{project.out / 'report.html'}\n"
    assert project.statuses() == ["failed", "pending"]


@pytest.mark.slow
def test_a_dead_kernel_gives_the_cell_a_memory_hint_and_a_partial_report(project):
    project.stage(MTFT, body="import os; os.kill(os.getpid(), 9)")

    assert project.run() == 1
    error = project.plan()["stages"][0]["error"]
    assert "died in cell 4 (`import os; os.kill(os.getpid(), 9)`)" in error
    assert "memory" in error
    report = (project.out / "report.html").read_text(encoding="utf-8")
    assert "This report is partial" in report
    assert "DeadKernelError" in report


def test_the_kernel_is_this_interpreter_whatever_is_registered(project, tmp_path, monkeypatch):
    spec = tmp_path / "jupyter" / "kernels" / "python3" / "kernel.json"
    spec.parent.mkdir(parents=True)
    spec.write_text(json.dumps({"argv": ["/gone/python"], "display_name": "Old", "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    project.stage(MTFT, body="import sys; write('python', sys.executable)")

    assert project.run("--out", "../out {seed} dir") == 0
    assert (tmp_path / "out {seed} dir" / "python").read_text() == sys.executable
    assert (tmp_path / "out {seed} dir" / "executed" / f"{MTFT}.ipynb").exists()


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_running_study_refuses_a_second_and_a_stopped_one_resumes(project, capsys, stop):
    project.stage(MTFT, body=WAIT)
    with subprocess.Popen([*CONDSUM, "run", "params/tiny"], stderr=subprocess.PIPE, text=True) as first:
        while not (project.out / "kernel.pid").exists():
            assert first.poll() is None
            time.sleep(0.05)
        assert project.run() == 2
        assert "Another `condsum run` is using" in capsys.readouterr().err
        assert project.statuses() == ["running"]

        first.send_signal(stop)
        said = first.stderr.read()  # ends once the kernel, which shares the pipe, has gone too

    if stop == signal.SIGINT:
        assert first.returncode == 130
        assert said.splitlines()[1:] == ["condsum: Interrupted. Repeat the command to continue."]
        assert (project.out / "cleaned up").exists()
        assert project.statuses() == ["pending"]
    (project.root / "go").touch()
    assert project.run() == 0
    assert project.executions() == [MTFT, MTFT]


@pytest.fixture
def any_gpu_works(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("condsum_lib.study.runner._require_gpu", str)  # which raises nothing


@pytest.mark.slow
def test_a_gpu_that_torch_cannot_use_is_refused_before_anything_runs(project, capsys, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    project.stage(MTFT)

    assert project.run("--gpus", "99") == 2

    assert re.search("GPU 99 cannot be used.*(cannot use it|nvidia-smi)", capsys.readouterr().err)
    assert not project.out.exists()


@pytest.mark.slow
def test_gpus_are_counted_among_those_that_a_scheduler_lent(project, capsys, monkeypatch, any_gpu_works):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")
    project.stage(MTFT, body="import os; write('gpu', os.environ['CUDA_VISIBLE_DEVICES'])")

    assert project.run("--gpus", "3") == 2
    assert "GPU 3 is not among the 2" in capsys.readouterr().err
    assert project.run("--gpus", "1") == 0
    assert (project.out / "gpu").read_text() == "3"


@pytest.mark.slow
def test_small_runs_share_a_gpu_and_go_to_the_least_busy(project, capsys, any_gpu_works):
    meet = """
        import os, time

        write(f"gpus/{seed}", os.environ["CUDA_VISIBLE_DEVICES"])
        for _ in range(1200):  # none can end unless all three run side by side
            if len(list(Path(out_dir, "gpus").iterdir())) == 3:
                break
            time.sleep(0.1)
        else:
            raise TimeoutError
    """
    project.stage(MTFT, body=meet)
    project.grid("seeds: [0, 1, 2]")

    assert project.run("--runs-per-gpu", "2") == 2
    assert "needs --gpus" in capsys.readouterr().err
    assert project.run("--gpus", "4,7", "--runs-per-gpu", "2") == 0
    assert [file.read_text() for file in sorted(project.out.glob("gpus/*"))] == ["4", "7", "4"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems' kernels still use TCP ports")
def test_a_kernel_starts_though_its_port_was_taken_after_jupyter_chose_it(project, monkeypatch):
    project.stage(BUILD)
    with socket.create_server(("127.0.0.1", 0)) as rival:
        taken = rival.getsockname()[1]
        monkeypatch.setattr(LocalPortCache, "find_available_port", lambda cache, ip: taken)
        monkeypatch.setattr(LocalPortCache, "return_port", lambda cache, port: None)

        assert project.run() == 0


@pytest.mark.slow
def test_a_grid_is_spread_over_gpus_and_later_stages_wait_for_it(project, capsys, any_gpu_works):
    meet = """
        import os, time

        write(f"gpus/{seed}", os.environ["CUDA_VISIBLE_DEVICES"])
        for _ in range(1200):  # the first two can end only if they run side by side
            if len(list(Path(out_dir, "gpus").iterdir())) > 1:
                break
            time.sleep(0.1)
        else:
            raise TimeoutError
        if seed == 1:
            os.kill(os.getppid(), 9)
    """
    project.stage(MTFT, body=meet)
    project.stage(
        COMPARE, body="write('seen', ' '.join(f.read_text() for f in sorted(Path(out_dir).glob('gpus/*'))))"
    )
    project.grid("03_train_mtft: [{seed: [0, 1]}, {seed: 2, num_processes: 2}]")

    assert project.run("--gpus", "4") == project.run("--gpus", "4,4") == 2
    assert "needs 2 GPUs, but --gpus names 1" in capsys.readouterr().err
    assert project.run("--gpus", "4,7") == 1
    assert (project.out / "seen").read_text() == "4 7 4,7"
    assert project.statuses() == ["finished", "failed", "finished", "finished"]


@pytest.mark.slow
def test_a_study_ends_with_its_example_unless_its_text_is_off(project, capsys):
    project.stage("06_compare_runs", body="print('Question: Why?')")
    notebook = nbformat.read(file := project.root / "notebooks/06_compare_runs.ipynb", 4)
    notebook.cells[-1].metadata.tags = ["example"]
    nbformat.write(notebook, file)

    assert project.run() == 0
    printed = capsys.readouterr()
    assert printed.err.endswith("\nQuestion: Why?\n\n")
    assert printed.out == f"{project.out / 'report.html'}\n"
    assert project.run("--set", "include_text=false") == 0
    assert "Why?" not in capsys.readouterr().err
