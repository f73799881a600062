"""The extract that needs no model, under the real sentence encoder."""

import json

import pytest

from condsum_lib.data import retrieval
from condsum_lib.models.loading import LoadedModel
from condsum_lib.models.nearest import NOTHING_FOUND, relevance
from condsum_lib.study.cli import main

TOWN = (
    "Alder is a small town by a lake. The ferry leaves at noon, and a ticket costs two pounds. "
    "The library lends tools for a week. A doctor visits on Mondays."
)


@pytest.fixture(autouse=True)
def real_encoder(monkeypatch):
    monkeypatch.delenv("SENTENCE_TRANSFORMERS_HOME")
    retrieval._embedding_store.cache_clear()


@pytest.mark.parametrize(
    ("question", "expected"),
    [("When does the boat depart?", "ferry"), ("Where can I borrow tools?", "library"), ("Monday", "doctor")],
)
def test_a_question_that_the_text_bears_on_is_answered(question, expected):
    answer = LoadedModel().answer(TOWN, question)

    assert expected in answer.aspects[0].summary
    assert not answer.remark


@pytest.mark.parametrize("question", ["What did they decide about the battery?", "Who won the World Cup?"])
def test_a_question_that_the_text_has_nothing_on_gets_an_empty_answer(question, capsys):
    assert LoadedModel().summarize(TOWN, question) == ""
    assert NOTHING_FOUND in capsys.readouterr().err


@pytest.mark.parametrize("question", ["", "Summarize the whole meeting.", "What's the gist?", "Key points"])
def test_a_question_with_no_subject_suits_any_text(question):
    assert LoadedModel().summarize(TOWN, question)


def test_the_english_threshold_is_not_applied_to_another_language():
    assert relevance({"condition": "Wer gewann?", "documents": ["Es regnet."], "language": "de"}) == 1


def test_a_row_with_nothing_found_has_an_empty_summary_and_is_counted(tmp_path, capsys):
    rows, output = tmp_path / "rows.json", tmp_path / "out.jsonl"
    rows.write_text(
        json.dumps([{"question": each, "document": TOWN} for each in ("ferry", "Who won the cup?")])
    )

    assert main(["summarize", "--input", str(rows), "--output", str(output)]) == 0

    assert [bool(json.loads(line)["summary"]) for line in output.read_text().splitlines()] == [True, False]
    assert "1 of these rows have an empty summary" in capsys.readouterr().err
