"""Stores what a release makes, by running that release: `python tests/release/make_pins.py COMMIT`.

It writes `COMMIT/`, a small project with its results, and `COMMIT.json`, the numbers that must not change.
The tests ask today's code the same, through `train`. That function's imports must suit the commit.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import yaml

HERE = Path(__file__).resolve().parent
FIRST = HERE / "ed79361"  # every release gets the same raw files, model and study
OUT = "reports/study"
STUDY = {file.stem: yaml.safe_load(file.read_bytes()) for file in FIRST.glob("params/study/*.yaml")}
UNFINISHED = {"seed": 1, "checkpoint_seconds": 0}
METHODS = {
    "mtft self-adaptive": ("mtft", {}),
    "mtft proportional": ("mtft", {"mixing": "proportional"}),
    "mtft extractive": ("mtft", {"extractive": True}),
    "modabs slots": ("modabs", {}),
    "modabs split": ("modabs", {"layout": "split"}),
    "classifier": ("modabs", {"system": "classifier"}),
}
OWN_RULE = {"mixing": "params/study/rules.py:Unexplored"}
RULE = """from condsum_lib.mixing import Mixer

FLOOR = 1.1


class Unexplored(Mixer):
    def next_rates(self, feedback):
        return {task: FLOOR - seen for task, seen in feedback.exploration.items()}
"""
# What a study gains over the first release's: a rule of the user's, and both kinds of paid reply.
ADDED = {
    "grid": {"03_train_mtft": [{}, OWN_RULE], "04_train_modabs": [{}, {"system": "prompting"}]},
    "05_evaluate": STUDY["05_evaluate"] | {"systems": {"chat": {"chat_model": "scripted"}}},
}


def train(kind, settings, watch=None):
    from condsum_lib import training
    from condsum_lib.config import ModabsParameters, MtftParameters

    if kind == "mtft":
        return training.train(MtftParameters.check({**STUDY["03_train_mtft"], **settings}), watch)
    return training.train(ModabsParameters.check({**STUDY["04_train_modabs"], **settings}), watch)


def course(run):
    return {
        "run": run.path.name,
        "tasks": [line["task"] for line in run.history("step")],
        "losses": [line["loss"] for line in run.history("step")],
        "validation": [line["loss"] for line in run.history("validation")],
    }


@contextmanager
def chat_server(reply):
    """A chat endpoint on this machine that always gives one reply. Yields its address and its requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(self.rfile.read(int(self.headers["Content-Length"])))
            choice = {"message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1", requests
        server.shutdown()


def _stop_after_four_steps(run):
    if len(run.history("step")) == 4:
        raise KeyboardInterrupt


def _make_pins(commit, release):
    """This runs in an empty folder, with the release's library on the path."""
    import condsum_lib
    from condsum_lib.data import open_tasks

    assert Path(condsum_lib.__file__).is_relative_to(release)
    for folder in ("data", "models", "params"):
        shutil.copytree(FIRST / folder, folder)
    shutil.copytree(release / "notebooks", "notebooks")  # with these, paths are stored from the project
    Path("params/study/rules.py").write_text(RULE)
    for name, values in ADDED.items():
        Path(f"params/study/{name}.yaml").write_text(yaml.safe_dump(values, sort_keys=False))
    with chat_server("- The ferry leaves at noon.\n- Lunch is bean stew.") as (address, _):
        command = [sys.executable, "-m", "condsum_lib", "run", "params/study"]
        subprocess.run(command, env=os.environ | {"OPENAI_BASE_URL": address}, check=True)
    for kind in ("mtft", "modabs"):
        with suppress(KeyboardInterrupt):
            train(kind, UNFINISHED, _stop_after_four_steps)
    # The report is too large to keep, and executed notebooks name this machine's folders.
    unwanted = shutil.ignore_patterns("*.lock", "report.html", "executed", "notebooks", "__pycache__")
    shutil.rmtree(HERE / commit, ignore_errors=True)
    shutil.copytree(Path.cwd(), HERE / commit, ignore=unwanted)

    shutil.rmtree(f"{OUT}/runs")
    pins = {
        "fingerprints": {name: task.fingerprint for name, task in open_tasks(Path(OUT)).items()},
        "unbroken": {kind: course(train(kind, UNFINISHED)) for kind in ("mtft", "modabs")},
        "methods": {name: course(train(kind, settings)) for name, (kind, settings) in METHODS.items()},
    }
    (HERE / f"{commit}.json").write_text(json.dumps(pins, indent=1) + "\n", encoding="utf-8")


def main(commit, release=None):
    if release:
        return _make_pins(commit, Path(release))
    with tempfile.TemporaryDirectory() as release, tempfile.TemporaryDirectory() as project:
        archive = subprocess.check_output(["git", "archive", commit], cwd=HERE.parent.parent)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        environment = os.environ | {"PYTHONPATH": release, "OMP_NUM_THREADS": "1"}
        subprocess.run([sys.executable, __file__, commit, release], cwd=project, env=environment, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
