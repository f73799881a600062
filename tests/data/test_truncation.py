import pytest
from hypothesis import given
from hypothesis import strategies as st

from condsum_lib.data import Prompt, encode_source
from condsum_lib.data.prompts import ANSWER
from condsum_lib.support.pretrained import load_tokenizer

QUIZ, NEWS = Prompt(name="quiz", template=ANSWER), Prompt(name="news")
CUTS = ["right", "fair", "nearest"]
TEXT = st.lists(
    st.sampled_from(["The", "town", "serves", "soup.", "It", "is", "42", "é", "—"]), min_size=1
).map(" ".join)


@pytest.fixture(scope="module")
def characters(tiny_tokenizer_folder):
    return load_tokenizer(tiny_tokenizer_folder)


@pytest.fixture(scope="module", params=["t5", "bart"])
def tokenizer(request, tiny_models):
    return load_tokenizer(tiny_models[request.param])


def seen(tokenizer, prompt, record, limit, cut):
    return tokenizer.decode(encode_source(tokenizer, prompt, record, limit, cut), skip_special_tokens=True)


@given(documents=st.lists(TEXT, min_size=1, max_size=4), room=st.integers(0, 60), cut=st.sampled_from(CUTS))
def test_the_question_and_choices_stay_whole_and_the_limit_is_filled(tokenizer, documents, room, cut):
    record = {"condition": "What is the food like?", "documents": documents, "choices": ["soup", "stew"]}
    *head, end = tokenizer("quiz question: What is the food like? context:").input_ids
    tail = [*tokenizer("choice1: soup choice2: stew", add_special_tokens=False).input_ids, end]
    limit = len(head) + len(tail) + room
    ids = encode_source(tokenizer, QUIZ, record, limit, cut)

    assert (ids[: len(head)], ids[-len(tail) :]) == (head, tail)
    assert len(ids) == min(limit, len(tokenizer(QUIZ.render(record)).input_ids))


@given(documents=st.lists(TEXT, min_size=1, max_size=4), limit=st.integers(40, 90))
def test_the_right_cut_is_the_tokenizers_own(tokenizer, documents, limit):
    record = {"condition": "Why?", "documents": documents}
    expected = tokenizer(NEWS.render(record), truncation=True, max_length=limit).input_ids
    assert encode_source(tokenizer, NEWS, record, limit, "right") == expected


def test_a_fair_cut_shares_what_a_short_document_leaves(characters):
    record = {"documents": ["a" * 50, "b", "c" * 50]}
    assert seen(characters, NEWS, record, 31, "right") == "news summarize: " + "a" * 13
    assert seen(characters, NEWS, record, 31, "fair") == "news summarize: aaaaa b ccccc"


def test_the_nearest_cut_keeps_the_sentences_that_answer_in_their_order(characters):
    documents = [
        "The mill is old. " * 9 + "A ferry runs.",
        "The inn is full. The ferry leaves at six. It rains.",
    ]
    record = {"condition": "When does my ferry leave, at six?", "documents": documents}
    wanted = (
        "news question: When does my ferry leave, at six? summarize: A ferry runs. The ferry leaves at six."
    )
    assert seen(characters, NEWS, record, len(wanted) + 2, "nearest") == wanted


@pytest.mark.parametrize("cut", CUTS)
def test_a_question_past_the_limit_displaces_the_documents(characters, cut):
    record = {"condition": "Is this question too long?", "documents": ["Yes."]}
    assert seen(characters, NEWS, record, 16, cut) == "news question: Is this question too long? summarize:"


def test_a_question_that_no_model_could_hold_shares_the_limit_with_the_documents(characters):
    ids = encode_source(characters, NEWS, {"condition": "why " * 500, "documents": ["So. " * 500]}, 512)
    assert len(ids) == 512
    assert {"why", "So."} <= set(characters.decode(ids).split())
