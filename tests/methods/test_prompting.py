"""The prompting baseline, against servers on the loopback interface."""

import json
import os
import socket
import subprocess
import sys
import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from condsum_lib.config import EvaluateParameters
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.reporting import Scoreboard
from condsum_lib.evaluation.scoring import Evaluator, items_to_score, runs_to_score, systems_for
from condsum_lib.models import export_fine_tuning, load_summarizer

KEY = "made-up-key-for-this-test"


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


@pytest.fixture
def scripted(monkeypatch):
    """A server that gives its `replies` in turn. Once they run out, it refuses and quotes the key."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            status, body = 401, {"error": {"message": f"Bad key: {self.headers['Authorization']}"}}
            if server.replies:
                status, body = 200, {"choices": [{"message": {"content": server.replies.pop(0)}}]}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.replies = [], []
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture
def transformers_serve(tiny_llama, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", tiny_llama]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    options = {"stderr": subprocess.PIPE, "text": True, "env": {**os.environ, "HF_HUB_OFFLINE": "1"}}
    with subprocess.Popen(command, **options) as server:
        assert any("running on" in line for line in server.stderr)
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
        yield
        server.kill()


def evaluate(out_dir):
    params = EvaluateParameters(
        out_dir=str(out_dir), test_sets=["demo_aspects"], test_items=3, validation_items=1
    )
    for items in items_to_score(params):
        Evaluator(params).score(items, systems_for(items, runs_to_score(params), params))
    board = Scoreboard(out_dir)
    return next(s for s in board.standings(board.datasets[0]) if s.system == "prompting").results[0]


def test_a_real_server_answers_as_the_model_itself_does(training, tiny_llama, transformers_serve):
    from transformers import pipeline

    system = load_summarizer(
        training("prompting", chat_model=tiny_llama, max_summary_tokens=3).fit().model_dir
    )
    messages = [*system.chat.opening, {"role": "user", "content": "Winters bring thick fog."}]
    (direct,) = pipeline("text-generation", tiny_llama)(messages, max_new_tokens=20, do_sample=False)

    reply = system.reply(["Winters bring thick fog."])

    assert reply.split() == direct["generated_text"][-1]["content"].split() != []


def test_replies_are_paid_for_once_and_malformed_ones_are_counted(training, scripted, out_dir):
    training("prompting", shots=2).fit()
    scripted.replies = ["Sure!\n- Fog.\n* fog\n2. Stew.", "I cannot help."]
    with pytest.raises(CondsumError, match="gave no reply"):
        evaluate(out_dir)
    scripted.replies = ["- Fog.", "- Fog."]

    result = evaluate(out_dir)

    assert evaluate(out_dir).predictions == result.predictions
    assert len(scripted.requests) == 5  # three test items, one for validation, and the refusal
    assert sum(empty for empty, _ in result.rows["empty"]) == 1
    assert ["Fog.", "Stew."] in result.predictions
    roles = [message["role"] for message in scripted.requests[0]["messages"]]
    assert roles == ["system", "user", "assistant", "user", "assistant", "user"]


def test_the_key_reaches_no_message_and_no_file(training, scripted, out_dir):
    training("prompting").fit()
    scripted.replies = [f"- Your key is {KEY}"]

    with pytest.raises(CondsumError, match=r"Bad key: Bearer \[key\]") as raised:
        evaluate(out_dir)

    assert KEY not in "".join(traceback.format_exception(raised.value))
    stored = b"".join(file.read_bytes() for file in out_dir.rglob("*") if file.is_file())
    assert b"Your key is" in stored
    assert KEY.encode() not in stored


def test_a_short_key_is_hidden_in_errors_too(training, scripted, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-12")

    with pytest.raises(CondsumError, match=r"Bearer \[key\]"):
        training("prompting").objective.reply(["Winters bring fog."])


@pytest.mark.parametrize(
    ("variable", "value"), [("OPENAI_BASE_URL", "http://127.0.0.1:PORT/v1"), ("OPENAI_API_KEY", "’sk-1’")]
)
def test_a_mistyped_variable_is_named(training, scripted, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)

    with pytest.raises(CondsumError, match=f"^(Check )?{variable}"):
        training("prompting").objective.reply(["Winters bring fog."])


def test_the_lists_that_chat_models_write_are_all_read(training):
    replies = [
        "1. **Weather**\n   - Fog.\n2. **Food**\n   - Stew.",
        "**1. Fog.**\r\n**2. Stew.**",
        "<think>\n- Is it fog?\n</think>\n- Fog.\n- Stew.",
    ]

    assert list(map(training("prompting").objective.parse, replies)) == [["Fog.", "Stew."]] * 3


def test_the_export_holds_training_texts_with_answers_that_parse_back(training):
    setup = training("prompting", export_examples=5, max_summary_tokens=30, max_source_tokens=200)
    task = setup.tasks["demo_aspects"]
    references = {" ".join(record["sentences"]): record["references"] for record in task.split("train")}

    lines = export_fine_tuning(setup.params, task).read_text().splitlines()

    assert len(set(lines)) == 5
    for line in lines:
        _, question, answer = (message["content"] for message in json.loads(line)["messages"])
        assert setup.objective.parse(answer) == references[question]
    with pytest.raises(CondsumError, match="export_examples is 5,000, but demo_aspects has 1,000"):
        export_fine_tuning(setup.params.model_copy(update={"export_examples": 5000}), task)
