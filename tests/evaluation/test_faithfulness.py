import json
import runpy
import shutil
import sys

import numpy as np
import pytest
import torch
from scipy.special import logit

import condsum_lib as cs
from condsum_lib import CondsumError
from condsum_lib.config import EvaluateParameters
from condsum_lib.data.records import words
from condsum_lib.evaluation import Scoreboard, compare, score_table
from condsum_lib.evaluation.metrics import faithfulness
from condsum_lib.evaluation.metrics.faithfulness import Faithfulness, load_checker, unsupported_sentences
from condsum_lib.evaluation.scoring import Evaluation
from condsum_lib.evaluation.statistics import Resampling, item_noise
from condsum_lib.evaluation.tables import leaderboard
from condsum_lib.lab.examples import example_folds, marked_summary
from condsum_lib.study.cli import main

from .test_judge import serving

SOURCE = "The ferry leaves at noon. It is never late. Nobody says that it sank."


@pytest.fixture
def asked(monkeypatch):
    """The claims put to a model for which a premise entails any sentence made of its words."""
    claims = []

    def check(premise, sentence):
        claims.append((premise, sentence))
        return float(set(words(sentence)) <= set(words(premise)))

    monkeypatch.setattr(faithfulness, "load_checker", lambda name: check)
    return claims


def score(predictions, sources, **options):
    return cs.score(predictions, metrics=["faithfulness"], sources=sources, **options)["faithfulness"]


def test_the_score_is_the_share_of_supported_sentences_and_needs_no_reference(asked):
    assert score(["The ferry leaves. It flies. It is late. It sings."], [SOURCE]) == 50
    assert score(["The ferry leaves.", " "], [SOURCE, SOURCE]) == 50
    assert score(["The ferry leaves."], [""]) == 0


def test_every_aspect_is_checked_whatever_the_references(asked):
    aspects = ["the ferry leaves", "", "it is late", "it flies", "noon"]
    assert score([aspects], [SOURCE]) == score([aspects], [SOURCE], references=[["Boats."]]) == 75


def test_only_a_whole_copied_sentence_goes_unchecked(asked):
    dialogue = "Ann: we sail at noon\nBob: fine by me\nAnn: Good."
    assert score([" ".join(dialogue.split()), "it is never late. It sank."], [dialogue, SOURCE]) == 100
    assert [sentence for _, sentence in asked] == ["It sank."]


def test_copied_turns_that_run_together_go_unchecked(asked):
    dialogue = "Ann: we sail at noon\nBob: fine by me\nCy: not in this wind\nAnn: Good."
    assert score(["Ann: we sail at noon Cy: not in this wind Ann: Good."], [dialogue]) == 100
    assert not asked

    score(["Ann: we sail Cy: not in this wind"], [dialogue])
    assert {sentence for _, sentence in asked} == {"Ann: we sail Cy: not in this wind"}


def test_overlap_with_the_premise_decides_a_sentence_that_the_model_doubts(monkeypatch):
    monkeypatch.setattr(faithfulness, "load_checker", lambda name: lambda premise, sentence: 0.5)
    assert unsupported_sentences("The ferry leaves. Noon ferry late.", SOURCE) == ["Noon ferry late."]


@pytest.mark.parametrize("filler", ["Gulls circle above the harbour wall. ", "gulls circle and "])
def test_a_long_source_costs_one_premise_a_sentence(asked, filler):
    documents = [filler * 2000, f"{filler * 500}{SOURCE} {filler * 500}"]
    assert score(["The ferry leaves. The ferry leaves."], [documents]) == 100
    ((premise, _),) = asked
    assert 350 <= len(premise.split()) < 500


@pytest.mark.slow
def test_the_probability_is_the_one_that_transformers_gives_for_entailment(entailment_model):
    from transformers import pipeline

    premise, sentences = "The ferry leaves at noon.", ["A small town.", "It has a harbour wall and a market."]
    classify = pipeline("text-classification", entailment_model, top_k=None, device="cpu")
    labelled = [classify({"text": premise, "text_pair": sentence}) for sentence in sentences]
    expected = [entry["score"] for labels in labelled for entry in labels if entry["label"] == "ENTAILMENT"]
    awkward = ["It ends </s> here.", "Long " * 3000]

    support = [load_checker(entailment_model)(premise, sentence) for sentence in sentences + awkward]
    assert support[:2] == pytest.approx(expected, abs=1e-4)
    assert abs(support[0] - support[1]) > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["t5", "bart", "llama"])
def test_a_language_model_gives_its_own_odds_of_yes_against_no(kind, tiny_models, tiny_llama, monkeypatch):
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

    monkeypatch.setattr("condsum_lib.support.devices._has_native_bf16", lambda: False)
    name = (tiny_models | {"llama": tiny_llama})[kind]
    tokenizer, check = AutoTokenizer.from_pretrained(name), load_checker.__wrapped__(name)
    texts = [SOURCE, faithfulness.QUESTION.format("It sank."), "Yes", "No"]
    premise, question, yes, no = tokenizer(texts, add_special_tokens=False).input_ids
    assert yes[0] == no[0]  # a space, so the second token decides
    if kind == "llama":
        model = AutoModelForCausalLM.from_pretrained(name)
        inputs = {"input_ids": [*premise, *question, tokenizer.mask_token_id, yes[0]]}
    else:
        model, opening = AutoModelForSeq2SeqLM.from_pretrained(name), [3] if kind == "bart" else []
        start = [model.config.decoder_start_token_id, *opening, yes[0]]
        inputs = {"input_ids": [*opening, *premise, *question, 1], "decoder_input_ids": start}
    logits = model(**{key: torch.tensor([ids]) for key, ids in inputs.items()}).logits[0, -1]

    assert logit(check(SOURCE, "It sank.")) == pytest.approx(
        (logits[yes[1]] - logits[no[1]]).item(), abs=1e-3
    )
    assert check(SOURCE * 200, "It sank.") != check(SOURCE * 200, "A small town.")  # the premise is cut
    assert 0 < check(SOURCE, "It ends </s> here. " * 500) < 1


def test_a_chat_endpoint_is_asked_once_and_its_answer_stands(monkeypatch, tmp_path):
    monkeypatch.setattr(faithfulness, "_REPLIES", tmp_path)
    monkeypatch.setattr(faithfulness, "load_checker", load_checker.__wrapped__)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with serving("<think>Yes?</think>**No**.") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        for _ in range(2):
            assert score(["The ferry leaves."], [SOURCE], faithfulness_model="chat:org/critic") == 0
        (request,) = server.requests
        assert request["model"] == "org/critic"
        assert request["messages"][0]["content"].startswith(SOURCE)

        server.reply = "Yes, it does."
        assert score(["Noon is its hour."], [SOURCE], faithfulness_model="chat:org/critic") == 100
        server.reply = "Nothing is sure."
        with pytest.raises(CondsumError, match="neither Yes nor No"):
            score(["It flies."], [SOURCE], faithfulness_model="chat:org/critic")


def test_another_language_is_scored_only_by_a_model_that_the_user_names(asked):
    with pytest.raises(CondsumError, match="not reliable on the language 'de'"):
        score(["Es regnet."], ["Es regnet heute."], language="de")
    assert score(["Es regnet."], ["Es regnet heute."], language="de", faithfulness_model="org/many") == 100


def test_a_study_gives_no_score_where_the_checker_is_known_to_fail(study, asked, monkeypatch):
    assert "long stories" in Faithfulness().refusal("en", "squality")
    monkeypatch.setitem(faithfulness._MEASURED_AS_UNFIT, "demo_questions", "these")
    settings = {"test_sets": ["demo_questions"], "test_items": 4, "validation_items": 2, "runs": None}
    params = EvaluateParameters(out_dir=str(study.out), extra_metrics=["faithfulness"], **settings)
    evaluation = Evaluation(params)
    scores = evaluation.complete().scores().query("dataset == 'demo_questions'")

    assert "demo_questions has no faithfulness score" in " ".join(evaluation.remarks)
    assert "rouge1" in set(scores.metric)
    assert "faithfulness" not in set(scores.metric)


def test_what_is_missing_is_named(entailment_model, tmp_path):
    sentiment = shutil.copytree(entailment_model, tmp_path / "sentiment")
    config = sentiment / "config.json"
    config.write_text(config.read_text().replace("ENTAILMENT", "GLAD"))
    with pytest.raises(CondsumError, match="not an entailment model"):
        score(["A."], ["B."], faithfulness_model=sentiment)
    with pytest.raises(CondsumError, match="Cannot load the model"):
        unsupported_sentences("A.", "B.", str(tmp_path))
    with pytest.raises(CondsumError, match="faithfulness needs each item's source"):
        cs.score(["A."], ["B."], ["faithfulness"])
    with pytest.raises(CondsumError, match="rouge1 needs references"):
        cs.score(["A."], metrics=["faithfulness", "rouge1"], sources=["B."])
    with pytest.raises(CondsumError, match="1 or more"):
        score(["A."], ["B."], faithfulness_items=0)


def test_the_command_matches_sources_by_id_and_says_when_it_samples(asked, tmp_path, capsys):
    files = {
        "predictions": [{"id": "b", "summary": "It sank."}, {"id": "a", "summary": "Gulls fly. Fish sing."}],
        "sources": [{"id": "a", "document": "Gulls fly high. " * 9000}, {"id": "b", "document": SOURCE}],
    }
    command = ["score", "--metrics", "faithfulness"]
    for flag, rows in files.items():
        (tmp_path / f"{flag}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        command += [f"--{flag}", str(tmp_path / f"{flag}.jsonl")]

    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"faithfulness": 75}
    assert main([*command, "--faithfulness-items", "1", "--faithfulness-model", "org/nli"]) == 0
    printed = capsys.readouterr()
    assert "sample of 1 of the 2 items" in printed.err
    assert "org/nli" in printed.out


def test_a_study_checks_one_sample_says_so_and_keeps_its_verdicts(study, asked):
    study.add_run(test=0.5)
    settings = {"test_sets": ["demo_questions"], "test_items": 24, "validation_items": 4}
    settings |= {"extra_metrics": ["faithfulness"], "faithfulness_items": 10}
    study.evaluate(**settings)
    assert asked
    asked.clear()
    study.evaluate(**settings)

    board = Scoreboard(study.out)
    (comparison,) = compare(board, resamples=200, metric="faithfulness")
    samples = {tuple(system.rows("faithfulness")[:, 1]) for system in comparison.systems}
    scores = board.scores()
    assert [sum(sample) for sample in samples] == [10]
    assert set(scores[scores.metric == "faithfulness"].n) == {10}
    assert set(scores[scores.metric == "rouge1"].n) == {24}
    table = score_table(board, comparison.dataset)
    assert "Faithfulness (sample of 10)" in table.cells.columns
    assert "Copied %" in leaderboard(comparison).cells.columns
    assert "one seeded sample, 10 of the 24 items" in " ".join(table.notes)
    assert "(sample of 10) on 10 test items" in " ".join(comparison.verdict())

    rows = cs.predictions(study.out).query("system == 'mtft' and split == 'test'")
    assert rows.faithfulness.count() == rows.unsupported.count() == 10
    _, least_faithful = example_folds(comparison, 1).data.split("Least faithful for mtft")
    assert "; 1 unsupported)" in least_faithful
    assert "the ruined castle</mark>.</u>" in least_faithful
    assert asked == []


def test_items_outside_the_sample_change_no_interval_or_noise():
    first, second = (
        np.column_stack([scores, np.ones(8)]) for scores in np.random.default_rng(0).random((2, 8))
    )
    padded = [np.vstack([np.zeros((30, 2)), rows]) for rows in (first, second)]
    resampling, name = Resampling(resamples=500), "faithfulness"

    assert resampling.interval(name, padded[0], range(38)) == resampling.interval(name, first, range(8))
    assert resampling.p_value(name, *padded, range(38)) == resampling.p_value(name, first, second, range(8))
    assert item_noise(name, *padded, range(38)) == item_noise(name, first, second, range(8))


def test_only_the_unsupported_sentence_is_underlined_and_text_stays_text():
    page = marked_summary("Ann said:  He left. <b>No</b>.\n\nHe\nleft.", ["He left."])
    assert page.startswith("Ann said: He left. &lt;b&gt;No&lt;/b&gt;. <u ")
    assert page.endswith(">He left.</u>")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:An input array is constant", "ignore:The BCa")
def test_the_validation_script_keeps_its_halves_apart(root, real_data, asked, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["validate", str(real_data), "--sets", "meetings", "stories"])
    script = runpy.run_path(str(root / "scripts/validate_faithfulness.py"))
    script["main"].__globals__.update(RESAMPLES=5, QUESTIONS=1, SENTENCES=1)
    script["main"]()
    printed = capsys.readouterr().out
    assert "meetings: 231 items from 15 documents" in printed
    assert "stories: 30 items from 10 documents" in printed
    for read in script["SETS"].values():
        development, held_out = (script["half"](read(real_data), first) for first in (True, False))
        assert set(development.source).isdisjoint(held_out.source)
