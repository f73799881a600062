import json
import runpy
import sys

import numpy as np
import pytest

import condsum_lib as cs
from condsum_lib import CondsumError
from condsum_lib.data.records import words
from condsum_lib.evaluation import Scoreboard, compare, score_table
from condsum_lib.evaluation.metrics import faithfulness
from condsum_lib.evaluation.metrics.faithfulness import Faithfulness, unsupported_sentences
from condsum_lib.evaluation.statistics import Resampling, item_noise
from condsum_lib.lab.examples import example_folds, marked_summary
from condsum_lib.study.cli import main

SOURCE = "The ferry leaves at noon. It is never late. Nobody says that it sank."


@pytest.fixture
def asked(monkeypatch):
    """The claims put to a model for which a premise entails any sentence made of its words."""
    claims = []

    def entailment(model, batch):
        claims.extend(batch)
        return [float(set(words(sentence)) <= set(words(premise))) for premise, sentence in batch]

    monkeypatch.setattr(faithfulness, "_entailment", entailment)
    monkeypatch.setattr(faithfulness, "load_entailment_model", lambda name: None)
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


def test_only_a_sentence_that_its_nearest_passage_fails_is_checked_against_several(asked):
    assert score(["The ferry leaves. The ferry is late."], [SOURCE]) == 100
    assert [sentence for premise, sentence in asked if premise == SOURCE] == ["The ferry is late."]
    assert len(asked) == 3


@pytest.mark.parametrize("filler", ["Gulls circle above the harbour wall. ", "gulls circle and "])
def test_a_long_source_costs_one_short_premise_a_sentence(asked, filler):
    documents = [filler * 2000, f"{filler * 500}{SOURCE} {filler * 500}"]
    assert score(["The ferry leaves. The ferry leaves."], [documents]) == 100
    ((premise, _),) = asked
    assert len(premise.split()) < 200


@pytest.mark.slow
def test_the_probability_is_the_one_that_transformers_gives_for_entailment(entailment_model):
    from transformers import pipeline

    premise, sentences = "The ferry leaves at noon.", ["A small town.", "It has a harbour wall and a market."]
    classify = pipeline("text-classification", entailment_model, top_k=None, device="cpu")
    labelled = [classify({"text": premise, "text_pair": sentence}) for sentence in sentences]
    expected = [entry["score"] for labels in labelled for entry in labels if entry["label"] == "ENTAILMENT"]
    awkward = ["It ends </s> here.", "Long " * 3000]

    (support,) = Faithfulness(entailment_model).support([sentences + awkward], [{"documents": [premise]}])
    assert support[:2] == pytest.approx(expected, abs=1e-4)
    assert abs(support[0] - support[1]) > 1e-3


def test_what_is_missing_is_named(tiny_models, tmp_path):
    with pytest.raises(CondsumError, match="not an entailment model"):
        score(["A."], ["B."], faithfulness_model=tiny_models["bart"])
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
def test_the_validation_script_reports_both_datasets(root, real_data, asked, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["validate", str(real_data), "--sentences", "1"])
    run = runpy.run_path(str(root / "scripts/validate_faithfulness.py"))["main"]
    run.__globals__.update(RESAMPLES=5, CANDIDATES=[])
    run()
    printed = capsys.readouterr().out
    assert "AUC of word overlap" in printed
    assert "SQuALITY: 60 summaries, 60 sentences" in printed
