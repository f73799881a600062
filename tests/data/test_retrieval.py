import socket
import time
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from condsum_lib import CondsumError
from condsum_lib.config import EvaluateParameters
from condsum_lib.data import Prompt, encode_source, retrieval
from condsum_lib.data.retrieval import (
    bm25_scores,
    hybrid_scores,
    nearest_extract,
    semantic_scores,
    tfidf_scores,
)
from condsum_lib.data.truncation import shortened_prompt
from condsum_lib.evaluation import Evaluation
from condsum_lib.study.dry_run import resources
from condsum_lib.support.pretrained import load_tokenizer

FILLER = [f"Mill {number} is old." for number in range(200)]


@pytest.fixture
def embedded(monkeypatch):
    """Every text that an encoder is given. It knows only that a ferry is a boat."""
    seen = []

    def embed(encoder, texts):
        seen.extend(texts)
        return np.float32([[1, 0] if "ferry" in text or "boat" in text else [0, 1] for text in texts])

    monkeypatch.setattr(retrieval, "_embed", embed)
    retrieval._embedding_store.cache_clear()
    yield seen
    retrieval._embedding_store.cache_clear()


def test_semantic_truncation_keeps_a_sentence_that_shares_no_word(embedded, tiny_tokenizer_folder):
    characters = load_tokenizer(tiny_tokenizer_folder)
    record = {"condition": "Any boat?", "documents": [" ".join(FILLER[:9]), "It rains. A ferry runs."]}
    wanted = "news question: Any boat? summarize: A ferry runs."
    ids = encode_source(characters, Prompt(name="news"), record, len(wanted) + 2, "semantic")

    assert characters.decode(ids, skip_special_tokens=True) == wanted
    assert shortened_prompt(Prompt(name="news"), record, 4, "semantic") == wanted


@pytest.mark.parametrize(
    ("asked", "is_available", "is_scored"),
    [(None, True, True), (None, False, False), (True, False, True), (False, True, False)],
)
def test_the_semantic_baseline_is_on_wherever_its_encoder_can_be_had(
    embedded, out_dir, monkeypatch, asked, is_available, is_scored
):
    monkeypatch.setattr(retrieval, "_can_be_had", lambda name: is_available)
    settings = {"runs": None, "test_sets": ["demo_questions"], "test_items": 4, "semantic_baseline": asked}
    evaluation = Evaluation(EvaluateParameters(out_dir=str(out_dir), **settings))
    board = evaluation.complete()
    (dataset,) = board.datasets

    assert ("semantic" in set(board.scores().system)) == bool(embedded) == is_scored
    is_missed = asked is None and not is_available
    assert ("could not be downloaded" in dataset.note) == bool(evaluation.remarks) == is_missed


def test_a_study_knows_whether_it_needs_the_encoder_or_only_wants_it():
    def are_optional(**settings):
        needed = resources([SimpleNamespace(params=EvaluateParameters(**settings))])
        return [each.is_optional for each in needed if retrieval.SENTENCE_ENCODER in each.name]

    assert are_optional() == [True]
    assert are_optional(semantic_baseline=False) == []
    assert are_optional(semantic_baseline=True) == [False]
    assert are_optional(systems={"chat": {"chat_model": "a", "truncation": "semantic"}}) == [False]


def test_neighbours_come_along_in_a_long_document_and_the_lead_in_a_short_one(embedded):
    long, short = [*FILLER[:150], "A ferry runs.", *FILLER[150:]], [*FILLER[:9], "A ferry runs."]

    assert nearest_extract([["It rains."], long], "boat", 19, semantic_scores) == long[148:153]
    assert nearest_extract([short], "boat", 11, semantic_scores) == [*short[:2], "A ferry runs."]


def test_hybrid_finds_a_long_documents_passage_by_its_words_and_embeds_nothing(embedded):
    passage = ["The ferry is very late.", "Yes.", "A storm holds it in port.", "The ferry sails at dawn."]
    meeting = [*FILLER[:150], *passage, *FILLER[150:]]

    assert nearest_extract([meeting], "ferry", 16, hybrid_scores) == [passage[0], *passage[2:]]
    assert embedded == []


def test_hybrid_is_semantic_in_short_documents(embedded):
    documents = [FILLER[:9], ["A ferry runs."]]

    assert hybrid_scores(documents, "boat") == semantic_scores(documents, "boat")


def test_a_document_is_embedded_once_whatever_it_is_asked_or_joined_with(embedded):
    first = semantic_scores([FILLER], "boat")
    semantic_scores([["A ferry runs."], [], FILLER], "mill")

    assert semantic_scores([FILLER], "boat") == first
    assert embedded == ["boat", *FILLER, "mill", "A ferry runs."]


def test_only_the_latest_documents_are_stored(embedded, monkeypatch):
    monkeypatch.setattr(retrieval, "_STORED_DOCUMENTS", 2)
    for sentence in "abcba":
        retrieval.embeddings([sentence])

    assert embedded == list("abca")


@pytest.mark.parametrize("scorer", [semantic_scores, tfidf_scores])
def test_without_a_query_the_extract_is_the_lead(embedded, scorer):
    assert nearest_extract([FILLER], "", 8, scorer) == FILLER[:2]
    assert nearest_extract([[]], "", 8, scorer) == []
    assert embedded == []


@pytest.mark.parametrize("language", ["zh", "en"])  # a text that states none is read as "en"
@pytest.mark.parametrize("scorer", [bm25_scores, tfidf_scores])
def test_words_are_matched_and_counted_in_a_language_without_spaces(scorer, language):
    sentences = ["今天下雨。", "渡轮六点开。", "旅馆满了。"]

    assert nearest_extract([sentences], "渡轮几点开", 6, scorer, language) == ["渡轮六点开。"]


def test_the_encoder_leaves_the_random_state_alone(sentence_encoder, tmp_path, monkeypatch):
    from transformers import AutoTokenizer, BertModel

    # The missing pooler is drawn at random when the folder is loaded.
    BertModel.from_pretrained(sentence_encoder, add_pooling_layer=False).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(sentence_encoder).save_pretrained(tmp_path)
    monkeypatch.setattr(retrieval, "SENTENCE_ENCODER", str(tmp_path))
    before = torch.get_rng_state()
    scores = semantic_scores([FILLER[:3]], "Is it old?")

    assert torch.equal(torch.get_rng_state(), before)
    assert semantic_scores([FILLER[:3]], "Is it old?") == scores


@pytest.fixture
def no_encoder_yet(tmp_path, monkeypatch):
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", str(tmp_path))
    monkeypatch.setattr(retrieval, "SENTENCE_ENCODER", "lab/encoder")
    retrieval._can_be_had.cache_clear()
    yield tmp_path
    retrieval._can_be_had.cache_clear()


def test_a_downloaded_encoder_is_available_with_no_network(no_encoder_yet, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    stored = no_encoder_yet / "models--lab--encoder"
    for file, text in {"refs/main": "0", "snapshots/0/model.safetensors": ""}.items():
        (stored / file).parent.mkdir(parents=True)
        (stored / file).write_text(text)

    assert retrieval.encoder_is_available()
    assert not retrieval.encoder_is_available("de")


def test_a_hub_that_never_answers_costs_one_short_wait(no_encoder_yet, monkeypatch):
    monkeypatch.setattr(retrieval, "_HUB_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *_: address)
        start = time.monotonic()

        assert not retrieval.encoder_is_available()
        assert time.monotonic() - start < 5


@pytest.mark.parametrize("succeeds", [True, False])
def test_an_encoder_is_available_if_its_download_succeeds(no_encoder_yet, monkeypatch, succeeds):
    download = Mock(side_effect=None if succeeds else CondsumError("The connection broke."))
    monkeypatch.setattr(retrieval, "_can_download", lambda name: True)
    monkeypatch.setattr(retrieval, "_shared_encoder", download)

    assert [retrieval.encoder_is_available(), retrieval.encoder_is_available()] == [succeeds] * 2
    download.assert_called_once()
