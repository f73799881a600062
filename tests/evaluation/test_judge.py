"""The example judge, against a server on the loopback interface."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import condsum_lib as cs
from condsum_lib.evaluation import Scoreboard, score_table
from condsum_lib.evaluation.ratings import CRITERIA

RATINGS = "1. **Coherence**: 5\nConsistency: 1/5\nFluency: 4.\nRelevance: 2\nAspect quality: 5"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        choice = {"message": {"content": self.server.reply}, "finish_reason": "stop"}
        self.wfile.write(json.dumps({"choices": [choice]}).encode())


@contextmanager
def serving(reply):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.reply, server.url = [], reply, f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server(monkeypatch):
    with serving(f"<think>Fluency: 1</think>{RATINGS}") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        yield server


@pytest.fixture
def judge(root, tmp_path):
    """A user's copy of the example, with their own model and folder."""
    text = (root / "params/own-data/judge.py").read_text()
    text += f'\n\nJudge.model, Judge.cache_folder = "org/critic", {str(tmp_path / "cache")!r}\n'
    (tmp_path / "judge.py").write_text(text)
    return f"{tmp_path}/judge.py:Judge"


def test_each_summary_is_rated_once_and_the_score_names_the_model(server, judge):
    for _ in range(2):
        scores = cs.score(["It rained.", " "], metrics=[judge], sources=["Rain fell.", "Sun shone."])
        assert scores == {"Judge:org/critic": (50 + 0) / 2}

    (request,) = server.requests
    assert request["model"] == "org/critic"
    assert request["messages"][1]["content"] == "Source:\nRain fell.\n\nSummary:\nIt rained."


def test_each_server_keeps_its_own_ratings(server, judge, monkeypatch):
    def rated_by(asked):
        monkeypatch.setenv("OPENAI_BASE_URL", asked.url)
        return cs.score(["It rained."], metrics=[judge], sources=["Rain fell."])["Judge:org/critic"]

    with serving(RATINGS.replace("Consistency: 1", "Consistency: 5")) as other:
        assert [rated_by(each) for each in (server, other, server, other)] == [50, 75, 50, 75]
    assert len(server.requests) == len(other.requests) == 1


@pytest.mark.parametrize("fluency", ["", "Fluency: 4.5", "Fluency: 4/10", "Fluency: 10", "Fluency: good"])
def test_a_reply_without_every_rating_stops_the_scoring_and_is_not_kept(server, judge, fluency):
    server.reply = RATINGS.replace("Fluency: 4.", fluency)
    with pytest.raises(cs.CondsumError, match="org/critic did not rate each criterion"):
        cs.score(["It rained."], metrics=[judge], sources=["Rain fell."])

    server.reply = RATINGS
    assert cs.score(["It rained."], metrics=[judge], sources=["Rain fell."]) == {"Judge:org/critic": 50}


def test_a_study_rates_aspects_by_the_sheets_criteria_and_labels_the_column(server, judge, study):
    study.evaluate(runs=None, test_sets=["demo_aspects"], test_items=2, extra_metrics=[judge])
    board = Scoreboard(study.out, None)
    instruction = server.requests[0]["messages"][0]["content"]

    assert [name for name in CRITERIA if f"{name}:" not in instruction] == ["rank"]
    assert set(score_table(board, board.datasets[0]).cells["Judge (model: org/critic)"]) == {"60.0"}
    assert "Judge:org/critic" in set(board.scores().metric)


def test_a_study_shows_the_ratings_of_the_server_that_it_was_last_given(server, judge, study, monkeypatch):
    def rated_by(asked):
        monkeypatch.setenv("OPENAI_BASE_URL", asked.url)
        few = {"test_sets": ["demo_aspects"], "test_items": 2}
        scores = cs.evaluate(out_dir=study.out, runs=None, extra_metrics=[judge], **few)
        return set(scores.value[scores.metric == "Judge:org/critic"])

    with serving(RATINGS.replace("Consistency: 1", "Consistency: 5")) as other:
        assert [rated_by(each) for each in (server, other, server)] == [{60}, {80}, {60}]
    assert len(server.requests) == len(other.requests)
