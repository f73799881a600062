"""`condsum fetch` against a stand-in for the Hub on the loopback interface."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from condsum_lib.config import PlannerParameters, SearchParameters
from condsum_lib.runs import find_runs
from condsum_lib.study.cli import main
from condsum_lib.study.dry_run import resources


@pytest.fixture
def hub(tiny_models):
    """Serves the tiny T5 as `lab/tiny`."""
    files = {f"/lab/tiny/resolve/main/{file.name}": file for file in Path(tiny_models["t5"]).iterdir()}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            file = files.get(self.path.replace("0" * 40, "main"))
            body = file.read_bytes() if file else b""
            self.send_response(200 if file else 404)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            if not file:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_a_fetched_study_runs_once_the_hub_is_gone(hub, tmp_path):
    main(["init", str(tmp_path)])
    environment = {**os.environ, "HF_HUB_CACHE": str(tmp_path / "cache"), "no_proxy": "127.0.0.1"}
    environment["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
    settings = ["model=lab/tiny", "tokenizer=lab/tiny", "epochs=1", "steps_per_epoch=2"]

    def condsum(command, *options):
        arguments = [command, "params/demo", *options, *(f"--set={setting}" for setting in settings)]
        return subprocess.check_output(
            [sys.executable, "-m", "condsum_lib", *arguments], cwd=tmp_path, env=environment, text=True
        )

    assert "lacks the model lab/tiny" in condsum("run", "--dry-run")
    condsum("fetch")
    hub.shutdown()
    hub.server_close()
    environment["HF_HUB_OFFLINE"] = "1"

    assert "lacks" not in condsum("run", "--dry-run")
    condsum("run", "--only=01_build_data", "--only=04_train_modabs")
    assert [run.finished for run in find_runs(tmp_path / "reports/demo")] == [True]


def test_fetch_names_everything_that_it_cannot_get(project, tiny_models, capsys):
    project.stage("01_build_data", f"datasets: [duc2007]\ntokenizer: {tiny_models['t5']}")
    project.stage("05_evaluate", "predictions: {gpt: {duc2007: gpt.jsonl}}\nsystems: {own: 'own.py:Own'}")

    assert main(["fetch", "params/tiny"]) == 2

    message = capsys.readouterr().err
    assert "duc2007 lacks" in message
    assert "own.py" in message
    assert "gpt.jsonl" in message


def test_a_planners_model_and_a_searchs_metric_are_needed_too():
    study = [PlannerParameters(training={"model": "lab/large"}), SearchParameters(metric="faithfulness")]

    needed = {resource.name for resource in resources([SimpleNamespace(params=params) for params in study])}

    assert {"the model lab/large", "the model google/flan-t5-base"} <= needed
