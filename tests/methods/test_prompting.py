"""The prompting baseline, and a chat model among `systems`, against servers on the loopback interface."""

import json
import os
import socket
import subprocess
import sys
import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import condsum_lib as cs
from condsum_lib.baselines import chat
from condsum_lib.config import EvaluateParameters
from condsum_lib.data import open_tasks
from condsum_lib.evaluation import Evaluation, Scoreboard
from condsum_lib.evaluation.scoring import Evaluator
from condsum_lib.models import load_summarizer

KEY = "made-up-key-for-this-test"


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    seconds = []
    monkeypatch.setattr(chat, "sleep", seconds.append)
    return seconds


def completion(content, finish_reason="stop"):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": finish_reason}]}, {}


def failure(status, message="Try later.", headers=None, **fields):
    return status, {"error": {"message": message, **fields}}, headers or {}


def reasoning_model(request):
    """Refuses what OpenAI's reasoning models refuse, and thinks for 3,000 tokens before it writes."""
    if "max_tokens" in request:
        return failure(400, "Unsupported parameter: 'max_tokens'.", param="max_tokens")
    if "temperature" in request:
        return failure(400, "Unsupported value: 'temperature' does not support 0.", param="temperature")
    return completion("- Fog.") if request["max_completion_tokens"] > 3000 else completion("", "length")


@pytest.fixture
def scripted(monkeypatch):
    """A server that gives its `replies` in turn. Once they run out, it refuses and quotes the key.

    A reply is a text, a response, a function from the request to a response, or None to hang up.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            refusal = failure(401, f"Bad key: {self.headers['Authorization']}")
            reply = server.replies.pop(0) if server.replies else refusal
            if reply is None:
                return
            reply = reply(server.requests[-1]) if callable(reply) else reply
            status, body, headers = completion(reply) if isinstance(reply, str) else reply
            self.send_response(status)
            for header in {"Content-Type": "application/json", **headers}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.replies = [], []
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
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
    cs.evaluate(out_dir=out_dir, test_sets=["demo_aspects"], test_items=3, validation_items=1)
    board = Scoreboard(out_dir)
    return next(row for row in board.system_results(board.datasets[0]) if row.name == "prompting").results[0]


@pytest.mark.slow
def test_a_real_server_answers_as_the_model_itself_does(training, tiny_llama, transformers_serve):
    from transformers import pipeline

    system = load_summarizer(
        training("prompting", chat_model=tiny_llama, max_summary_tokens=3).fit().model_dir
    )
    messages = [*system.chat.opening, {"role": "user", "content": "Winters bring thick fog."}]
    (direct,) = pipeline("text-generation", tiny_llama)(messages, max_new_tokens=20, do_sample=False)

    reply = system.reply(["Winters bring thick fog."])

    assert reply.split() == direct["generated_text"][-1]["content"].split() != []
    assert not cs.Endpoint(tiny_llama)._complete(messages, tokens=1).is_whole


def ask(times=1):
    model = cs.Endpoint("model")
    return [model.reply([{"role": "user", "content": "Fog."}], answer_tokens=100) for _ in range(times)]


def test_a_reasoning_model_is_not_sent_again_what_it_refused(scripted):
    scripted.replies = [reasoning_model] * 9

    assert ask(times=2) == ["- Fog."] * 2
    assert len(scripted.requests) == 4


@pytest.mark.parametrize(
    ("replies", "expected", "limits"),
    [
        (["- Fog."], "- Fog.", [100]),
        ([completion("- Fo", "length"), "- Fog."], "- Fog.", [100, 400]),
        ([completion(None), "- Fog."], "- Fog.", [100, 400]),
        ([completion("<think>Hm", "length")] * 3 + ["- Fog."], "- Fog.", [100, 400, 1600, 6400]),
        ([completion("- Fog.\n- Fo", "length")] * 9, "", [100, 400]),
        ([completion("- Fo", "content_filter")] * 9, "", [100, 400]),
        ([completion(None, "length")] * 9, "", [100, 400, 1600, 6400, 25_600, 64_000]),
        ([completion(None, "length"), failure(400, "max_tokens is too large.")], "", [100, 400]),
    ],
)
def test_only_a_whole_reply_is_taken(scripted, replies, expected, limits):
    scripted.replies = list(replies)

    assert ask() == [expected]
    assert [(sent["max_tokens"], sent["temperature"]) for sent in scripted.requests] == [
        (n, 0) for n in limits
    ]


def test_a_cut_off_or_null_reply_is_asked_for_again_by_the_next_evaluation(training, scripted, out_dir):
    training("prompting").fit()
    scripted.replies = [completion("- Fog.\n- St", "length")] * 2 + [completion(None)] * 2 + ["- Fog."] * 2
    assert sorted(evaluate(out_dir).predictions) == [[], [], ["Fog."]]
    scripted.replies = ["- Stew."] * 2

    assert sorted(evaluate(out_dir).predictions) == [["Fog."], ["Stew."], ["Stew."]]


def test_summarizing_one_text_says_that_its_reply_was_cut_off(training, scripted):
    scripted.replies = [completion("- Fo", "length")] * 2

    with pytest.raises(cs.CondsumError, match="cut off"):
        training("prompting").objective.aspects(["Winters bring fog."])


def test_a_busy_server_is_waited_for_as_long_as_it_asks(scripted, pauses):
    busy = [
        failure(429, headers={"Retry-After": "150"}),
        failure(503),
        None,
        None,
        failure(500),
        failure(429),
    ]
    scripted.replies = [*busy, "- Fog."]

    assert ask() == ["- Fog."]
    assert pauses == [150, 2, 4, 8, 16, 32]


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        (failure(503), 511),
        (None, 3),
        (failure(429, code="insufficient_quota"), 0),
        (failure(429, headers={"Retry-After": "86400"}), 0),
        (failure(400, "max_tokens is too large."), 0),
        (failure(404), 0),
    ],
)
def test_patience_ends_where_waiting_cannot_help(scripted, pauses, reply, seconds):
    scripted.replies = [reply] * 20

    with pytest.raises(cs.CondsumError, match="gave no reply"):
        ask()
    assert sum(pauses) == seconds
    assert len(scripted.requests) == len(pauses) + 1


def test_replies_are_paid_for_once_and_malformed_ones_are_counted(training, scripted, out_dir):
    training("prompting", shots=2).fit()
    scripted.replies = ["Sure!\n- Fog.\n* fog\n2. Stew.", "I cannot help."]
    with pytest.raises(cs.CondsumError, match="gave no reply"):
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

    with pytest.raises(cs.CondsumError, match=r"Bad key: Bearer \[key\]") as raised:
        evaluate(out_dir)

    assert KEY not in "".join(traceback.format_exception(raised.value))
    stored = b"".join(file.read_bytes() for file in out_dir.rglob("*") if file.is_file())
    assert b"Your key is" in stored
    assert KEY.encode() not in stored


def test_a_short_key_is_hidden_in_errors_too(training, scripted, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-12")

    with pytest.raises(cs.CondsumError, match=r"Bearer \[key\]"):
        training("prompting").objective.reply(["Winters bring fog."])


@pytest.mark.parametrize(
    ("variable", "value"), [("OPENAI_BASE_URL", "http://127.0.0.1:PORT/v1"), ("OPENAI_API_KEY", "’sk-1’")]
)
def test_a_mistyped_variable_is_named(training, scripted, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)

    with pytest.raises(cs.CondsumError, match=f"^(Check )?{variable}"):
        training("prompting").objective.reply(["Winters bring fog."])


def test_the_lists_that_chat_models_write_are_all_read(training):
    replies = [
        "1. **Weather**\n   - Fog.\n2. **Food**\n   - Stew.",
        "**1. Fog.**\r\n**2. Stew.**",
        "<think>\n- Is it fog?\n</think>\n- Fog.\n- Stew.",
    ]

    assert list(map(training("prompting").objective.parse, replies)) == [["Fog.", "Stew."]] * 3


def test_the_export_holds_training_texts_with_answers_that_parse_back(out_dir, tiny_models):
    settings = {"model": tiny_models["t5"], "max_summary_tokens": 30, "max_source_tokens": 200}
    records = open_tasks(out_dir)["demo_aspects"].split("train")
    references = {" ".join(record["sentences"]): record["references"] for record in records}

    run = cs.train("prompting", out_dir=out_dir, export_examples=5, **settings)

    lines = (out_dir / "fine-tuning/demo_aspects-5-seed0.jsonl").read_text().splitlines()
    assert len(set(lines)) == 5
    for line in lines:
        _, question, answer = (message["content"] for message in json.loads(line)["messages"])
        assert load_summarizer(run.model_dir).parse(answer) == references[question]
    with pytest.raises(cs.CondsumError, match="export_examples is 5,000, but demo_aspects has 1,000"):
        cs.train("prompting", out_dir=out_dir, export_examples=5000, **settings)


def test_a_finished_run_writes_the_fine_tuning_file_once_it_is_asked_for(out_dir, tiny_models):
    settings = {"out_dir": out_dir, "model": tiny_models["t5"]}
    run = cs.train("prompting", **settings)
    assert not (out_dir / "fine-tuning").exists()

    assert cs.train("prompting", export_examples=2, **settings) == run

    (file,) = out_dir.glob("fine-tuning/*.jsonl")
    chats = [json.loads(line)["messages"] for line in file.read_text().splitlines()]
    assert [[turn["role"] for turn in turns] for turns in chats] == [["system", "user", "assistant"]] * 2


def chat_results(out_dir, dataset, entry, **parameters):
    """Of the test split alone, so that each scripted reply is a test item's."""
    settings = {"out_dir": str(out_dir), "test_sets": [dataset], "test_items": 2, "swapped_items": 0}
    params = EvaluateParameters.check(
        settings | {"systems": {"chat": {"chat_model": "a/b", **entry}}} | parameters
    )
    items, systems = Evaluation(params).work[0]
    (result,) = Evaluator(params).score([(items, [each for each in systems if each.name == "chat"])]).values()
    return items.records, result


def test_a_chat_entry_answers_each_question_once_and_may_be_cut_by_the_limit(out_dir, scripted):
    scripted.replies += [completion("Cut", "length"), "Cut short.", "<think>Hm.</think> Whole."]
    records, result = chat_results(out_dir, "demo_questions", {"num_beams": 2}, max_new_tokens=20)

    assert sorted(result.predictions) == ["Cut", "Whole."]
    assert result.ignored == ["num_beams"]
    for record, prediction in zip(records, result.predictions, strict=True):
        request = scripted.requests[2 if prediction == "Whole." else 0]
        assert (request["model"], request["max_tokens"]) == ("a/b", 20)
        for part in ("at most 15 words", record["condition"], *record["documents"]):
            assert part in request["messages"][0]["content"]
    assert chat_results(out_dir, "demo_questions", {}, max_new_tokens=20)[1].predictions == result.predictions
    with pytest.raises(cs.CondsumError, match="a/b gave no reply"):  # another request is not in the cache
        chat_results(out_dir, "demo_questions", {}, max_new_tokens=21)


def test_a_chat_entry_has_its_own_template_and_limit(out_dir, scripted):
    scripted.replies += ["One.", "Two."]
    entry = {"template": "{documents} Now say: {condition}", "max_source_tokens": 16, "truncation": "right"}
    records, _ = chat_results(out_dir, "demo_questions", entry)

    sent = [request["messages"][0]["content"].split(" Now say: ") for request in scripted.requests]
    for record in records:
        (start,) = [text for text, question in sent if question == record["condition"]]
        assert " ".join(record["documents"]).startswith(start)
        assert 6 <= len(start.split()) <= 16


def test_a_chat_entrys_list_or_else_its_sentences_are_aspects(out_dir, scripted):
    scripted.replies += ["Here:\n- Fog. Rain.\n- Soup", "It rains. It stops."]
    _, result = chat_results(out_dir, "demo_aspects", {})

    assert sorted(result.predictions) == [["Fog. Rain.", "Soup"], ["It rains.", "It stops."]]


def test_an_entry_cannot_name_an_address():
    with pytest.raises(cs.CondsumError, match="set OPENAI_BASE_URL"):
        EvaluateParameters.check({"systems": {"chat": {"model": "a", "endpoint": "http://127.0.0.1/v1"}}})


def test_a_lower_limit_for_replies_is_taken_from_the_error_and_is_no_sign_of_reasoning(scripted):
    refusal = failure(
        400, "max_tokens is too large: 9000. This model supports at most 4096 completion tokens."
    )
    scripted.replies = [refusal, "One.", "Two."]
    model = cs.Endpoint("model")

    assert [model.reply([{"role": "user", "content": "Fog."}], 9000) for _ in range(2)] == ["One.", "Two."]
    assert [request["max_tokens"] for request in scripted.requests] == [9000, 4096, 4096]


def server_with_a_context(kind, context=2048):
    """Three tokens to two words. Ollama keeps all or half of its context, and others refuse."""

    def reply(request):
        tokens = len(request["messages"][-1]["content"].split()) * 3 // 2
        if tokens > context and kind == "refuses":
            return failure(
                400, f"'max_tokens' is too large: 100. This model's maximum context length is {context}"
            )
        kept = tokens if tokens <= context else {"cuts": context, "halves": context // 2 + 2}[kind]
        status, body, headers = completion("Whole." if kept == tokens else "From a part.")
        return status, body | {"usage": {"prompt_tokens": kept}, "system_fingerprint": "fp_ollama"}, headers

    return reply


@pytest.mark.parametrize("words", [1500, 9000])
@pytest.mark.parametrize("kind", ["refuses", "cuts", "halves"])
def test_a_prompt_past_the_context_is_never_answered_from_a_part_that_the_server_chose(scripted, kind, words):
    scripted.replies = [server_with_a_context(kind)] * 9
    model = cs.Endpoint("model")

    def messages(count):
        return [{"role": "user", "content": "fog " * count}]

    with pytest.raises(cs.CondsumError, match=r"too long|only [\d,]+ tokens of a longer prompt"):
        model.answer(messages(words), 100)
    assert model.reply_within(messages, words, 100) == "Whole."
    assert len(scripted.requests[-1]["messages"][0]["content"].split()) > 2048 / 3


def test_one_long_item_is_cut_to_the_context_and_stops_no_evaluation(tmp_path, scripted):
    scripted.replies = [server_with_a_context("refuses")] * 9
    texts = ["It rained.", "We sat down. " * 2000 + "The ferry was late."]
    rows = [{"condition": "What of the ferry?", "documents": text, "references": "Late."} for text in texts]
    cs.build(out_dir=tmp_path, own={"mine": {"rows": rows, "role": "evaluate"}})

    assert chat_results(tmp_path, "mine", {}, max_new_tokens=20)[1].predictions == ["Whole."] * 2
    assert any(
        len(text := each["messages"][0]["content"]) < 9000 and "was late" in text
        for each in scripted.requests
    )


def test_a_prompt_that_never_fits_is_an_error(scripted):
    scripted.replies = [server_with_a_context("refuses", context=0)] * 9
    with pytest.raises(cs.CondsumError, match="The prompt is too long"):
        cs.Endpoint("model").reply_within(lambda _: [{"role": "user", "content": "Fog."}], 1000, 100)
    assert len(scripted.requests) == 3


@pytest.mark.parametrize("field", [None, "reasoning", "reasoning_content"])
def test_a_reply_whose_room_went_to_thoughts_is_not_kept_as_a_cut_summary(scripted, field):
    def reasoner(request):
        is_cut = request["max_tokens"] < 1000
        if not field:  # its template has opened the thoughts
            return completion("Okay, so", "length") if is_cut else completion("Okay, so.</think>Fog came.")
        status, body, headers = completion("Fog", "length") if is_cut else completion("Fog came.")
        body["choices"][0]["message"][field] = "Okay, so."
        return status, body, headers

    scripted.replies = [reasoner] * 9
    model = cs.Endpoint("model", keeps_cut_replies=True)

    assert [model.answer([{"role": "user", "content": "Fog."}], 100) for _ in range(2)] == ["Fog came."] * 2


def test_a_model_that_does_not_reason_is_asked_for_a_longer_reply_only_once(scripted):
    scripted.replies = [completion("Fog", "length")] * 9
    model = cs.Endpoint("model", keeps_cut_replies=True)

    assert [model.answer([{"role": "user", "content": "Fog."}], 100) for _ in range(3)] == ["Fog"] * 3
    assert len(scripted.requests) == 4


@pytest.mark.parametrize(
    "refusal",
    [
        failure(400, "The decoder prompt (length 5951) is longer than the maximum model length of 4096."),
        failure(422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096."),
    ],
    ids=["vllm", "tgi"],
)
def test_each_servers_words_for_a_long_prompt_are_understood(scripted, refusal):
    scripted.replies = [refusal, "Whole."]
    assert cs.Endpoint("m").reply_within(lambda _: [{"role": "user", "content": "Fog."}], 999, 9) == "Whole."


def test_a_date_in_a_models_name_is_no_limit(scripted):
    scripted.replies = [failure(400, "'max_tokens' is not supported with o1-2024-12-17."), "Whole."]
    cs.Endpoint("model").reply([{"role": "user", "content": "Fog."}], 3000)
    assert scripted.requests[-1]["max_completion_tokens"] == 28_000
