import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import condsum_lib as cs
from condsum_lib import CondsumError
from condsum_lib.baselines.extracts import AspectLead, QuestionMatched
from condsum_lib.config import EvaluateParameters
from condsum_lib.data import source_text
from condsum_lib.data.oracle import _f_with_one_more
from condsum_lib.data.sentences import first_words
from condsum_lib.evaluation import Scoreboard, TableLayout, compare
from condsum_lib.evaluation.bounds import Oracle
from condsum_lib.evaluation.items import Items
from condsum_lib.evaluation.metrics.rouge import coco_rouge_l, rouge, tokenizer_for
from condsum_lib.evaluation.tables import all_scores, leaderboard
from condsum_lib.resolution import Defaults
from condsum_lib.runs.folder import Lengths

sentences = st.lists(st.sampled_from(["owls", "owl", "nest", "in", "barns"]), min_size=1, max_size=6).map(
    lambda words: " ".join(words).capitalize() + "."
)


def items_of(study, rows):
    records = [
        {"id": str(n), "condition": condition, "documents": [document], "references": references}
        for n, (condition, document, *references) in enumerate(rows)
    ]
    return Items(study.tasks["demo_questions"], "test", records)


def test_each_dataset_has_the_trained_model_beside_untuned_and_baselines(study):
    study.add_run("mtft"), study.add_run("modabs")
    study.evaluate()
    scores = study.scores()

    assert set(scores.loc["demo_questions"].index.get_level_values("system")) == {
        "mtft", "untuned t5-small", "lead", "lead at the length of mtft",
        "copy", "question-matched", "echo", "oracle",
    }  # fmt: skip
    assert scores.loc[("demo_questions", "mtft", "coco_rougeL")].tolist() == [0, 100, 64]
    assert scores.value["demo_aspects", "modabs", "rouge1"] == 100
    assert scores.value["demo_aspects", "modabs", "abs_aspect_diff"] == 0
    counts = [len(references) for references in study.tasks["demo_aspects"].split("test")["references"]]
    untuned_error = scores.value["demo_aspects", "untuned t5-small", "abs_aspect_diff"]
    assert untuned_error == pytest.approx(
        sum(abs(count - 2) for count in counts) / 64
    )  # it wrote 2 sentences


@pytest.mark.slow
def test_an_interrupted_evaluation_decodes_no_item_twice(study, monkeypatch):
    monkeypatch.setattr("condsum_lib.evaluation.models._SAVE_EVERY", {"cpu": 16, "cuda": 16})
    study.add_run()
    study.interrupt_after = 40
    with pytest.raises(KeyboardInterrupt):
        study.evaluate()
    study.interrupt_after = float("inf")
    study.evaluate()
    study.evaluate()

    assert len(study.decoded) == len(set(study.decoded)) > 128


def test_a_datasets_length_limit_applies_unless_overridden(tiny_models):
    defaults, lengths = Defaults(tiny_models["t5"], None), Lengths(400, 200, 300)

    assert defaults.decoding(lengths, 42).max_new_tokens == 42
    assert defaults.decoding(lengths, None).max_new_tokens > 300
    assert defaults.decoding(None, None).max_new_tokens == 142
    assert EvaluateParameters(max_new_tokens=7).over(defaults.decoding(lengths, 42)).max_new_tokens == 7
    with pytest.raises(CondsumError, match="cannot exceed"):
        EvaluateParameters.check({"max_new_tokens": 7, "min_new_tokens": 8})


def test_a_source_budget_cuts_the_input_further_and_gets_a_row(study, monkeypatch):
    limits = []

    def summarize(self, records, prompt, decoding, max_source_tokens, truncation):
        limits.append((max_source_tokens, truncation))
        return ["A town."] * len(records)

    study.add_run(max_source_tokens=256, truncation="nearest")
    monkeypatch.setattr(study.model_class, "summarize", summarize)
    few = {"test_sets": ["demo_questions"], "test_items": 4, "validation_items": 2}
    for budget in (None, 64, 1024):
        cs.evaluate(out_dir=study.out, source_budget=budget, **few)

    assert list(dict.fromkeys(limits)) == [(256, "nearest"), (64, "nearest")]
    assert {"mtft", "mtft source_budget=64"} <= set(study.scores().index.get_level_values("system"))


def test_named_validation_sets_choose_the_winner_of_a_set_that_has_none(study):
    rows = [{"documents": f"Order {n} left the depot.", "references": f"{n} sent."} for n in range(8)]
    cs.build(out_dir=study.out, datasets=["demo"], own={"orders": {"rows": rows, "role": "evaluate"}})
    study.add_run(run_name="good"), study.add_run(run_name="bad", validation=0)
    study.evaluate(test_sets=["orders"], validation_items=4)  # the training tasks' scores are stored too
    splits = study.evaluate(test_sets=["orders"], validation_sets=["demo_questions"], validation_items=6)
    (comparison,) = study.comparisons()

    assert [(items.task.name, len(items.records)) for items in splits] == [
        ("orders", 8),
        ("demo_questions", 6),
    ]
    assert comparison.winner.label == "mtft good"
    assert "it did best on the validation items of demo_questions." in comparison.verdict().tried
    with pytest.raises(CondsumError, match="no validation split in orders"):
        study.evaluate(test_sets=["orders"], validation_sets=["orders"])


def test_each_run_is_marked_supervised_or_zero_shot(study):
    study.add_run(run_name="other", tasks=["demo_facets"])
    study.evaluate(test_sets=["demo_questions"], test_items=4, validation_items=2)
    (comparison,) = compare(Scoreboard(study.out, layout=TableLayout(columns=["supervision"])), resamples=200)
    (run,) = [system for system in comparison.systems if system.role == "trained"]

    def marks():
        cells = leaderboard(comparison).cells.set_index("System").Supervision
        scores = all_scores([comparison]).query("metric == 'zero_shot'")
        return cells["mtft other"], dict(zip(scores.system, scores.value, strict=True))

    assert marks() == ("zero-shot", {"mtft other": 1})
    run.supervision = "supervised"
    assert marks() == ("supervised", {"mtft other": 0})


def test_only_a_system_that_reads_the_condition_gains(study):
    study.add_run()
    study.evaluate(swapped_items=20)
    gains = study.scores().xs("condition_gain", level="metric").loc["demo_questions"]

    assert gains.value[["lead", "copy", "untuned t5-small"]].tolist() == [0, 0, 0]
    assert gains.loc["mtft", ["value", "n"]].tolist() == [100, 20]


def test_swaps_prefer_another_condition_on_the_same_document(study):
    items = items_of(study, [("a", "one"), ("b", "two"), ("c", "one"), ("b", "three"), ("", "four")])
    borrowed = items.with_borrowed_conditions(10)

    assert items.siblings == {0: 2, 2: 0}
    assert borrowed.keys() == {1, 3}
    assert all(record["condition"] in "ac" for record in borrowed.values())
    assert borrowed[3]["documents"] == ["three"]
    assert items.groups == [0, 1, 0, 3, 4]


def test_the_human_row_scores_each_reference_against_the_others(study):
    rows = [{"condition": "q", "documents": ["text"], "references": ["red fox", "red fox", "red hen"]}]
    cs.build(out_dir=study.out, own={"foxes": {"rows": rows, "role": "evaluate"}})
    study.evaluate(runs=None, test_sets=["foxes"])

    assert study.scores().value["foxes", "human", "rouge1"] == pytest.approx((100 + 100 + 50) / 3)


def test_baselines_pick_the_sentences_that_they_should(study):
    matched = QuestionMatched(study.tasks["demo_aspects"], EvaluateParameters(lead_words=3))
    record = {
        "condition": "Where do owls nest?",
        "documents": ["Foxes dig dens. Owls nest in barns. Bats hang in caves. Cows eat grass."],
        "references": ["Foxes dig dens and bats hang in caves."],
    }
    assert matched.summarize_one(record) == "Owls nest in barns."
    assert Oracle.summarize_one(record) == "Foxes dig dens. Bats hang in caves."
    assert matched.summarize_one({"condition": "?", "documents": []}) == ""


@given(st.lists(sentences, min_size=2, max_size=6), sentences)
def test_the_oracles_counts_give_rouge(source, reference):
    tokenize = tokenizer_for("").tokenize
    unigrams, bigrams = (
        _f_with_one_more(list(map(tokenize, source)), tokenize(reference), n) for n in (1, 2)
    )
    pairs = [f"{source[0]} {sentence}" for sentence in source]

    assert unigrams([0]) == pytest.approx([rouge(pair, [reference], ("rouge1",))[0] for pair in pairs])
    assert bigrams([]) == pytest.approx([rouge(text, [reference], ("rouge2",))[0] for text in source])


def test_an_absent_dataset_gives_way_to_its_built_stand_in(study, monkeypatch, capfd):
    entry = SimpleNamespace(stand_ins=["unbuilt", "demo_aspects"])
    monkeypatch.setattr("condsum_lib.evaluation.items.catalog", lambda: {"d_wikihow": entry})
    splits = study.evaluate(runs=None, test_sets=["d_wikihow"])

    assert {items.task.name for items in splits} == {"demo_aspects"}
    assert "d_wikihow is not built, so its stand-in demo_aspects is scored" in capfd.readouterr().err


@pytest.mark.slow
def test_lead_on_mediqa_outscores_the_papers_models(real_data, tmp_path):
    tasks = cs.build(data_dir=real_data, out_dir=tmp_path, datasets=["mediqa_ans"])
    records = tasks["mediqa_ans"].split("test").to_list()
    scores = [
        [coco_rouge_l(first_words(source_text(r), words), r["references"]) for r in records]
        for words in (150, 250)
    ]

    assert 100 * np.mean(scores, axis=1) == pytest.approx([58.8, 60.6], abs=0.05)


def test_the_aspect_lead_learns_its_count_from_training_data(study):
    task = study.tasks["demo_aspects"]  # there, each sentence is an aspect
    predict = AspectLead(task, EvaluateParameters()).summarize_one

    assert predict({"sentences": list("abc")}) == list("abc")
    assert predict({"sentences": list("abcdefgh")}) == list("abcd")  # no more than training ever had


def test_other_systems_predictions_are_scored_and_checked(study, tmp_path):
    records = study.tasks["demo_questions"].split("test").to_list()
    lines = [
        json.dumps({"id": r["id"], "summary": r["references"][0] * (n >= 16)}) for n, r in enumerate(records)
    ]
    file = tmp_path / "theirs.jsonl"
    files = {"predictions": {"theirs": {"demo_questions": str(file)}}}
    file.write_text("\n".join(reversed(lines)))
    study.evaluate(**files)
    theirs = study.comparisons()[0].systems[0]

    assert (theirs.label, theirs.mean("rouge1"), theirs.mean("empty")) == ("external theirs", 75, 0.25)

    file.write_text("\n".join(lines[1:]))
    with pytest.raises(CondsumError, match=r"lacks 1 \('test-0'\)"):
        study.evaluate(**files)
    with pytest.raises(CondsumError, match="Did you mean 'demo_questions'"):
        study.evaluate(predictions={"theirs": {"demo_question": str(file)}})


@pytest.mark.slow
def test_scores_on_other_items_are_not_compared(study):
    study.add_run(run_name="old"), study.add_run(run_name="new")
    study.evaluate()
    study.evaluate(runs="*-new-*", test_items=10)
    standings = {row.label: row for row in study.comparisons()[0].systems}

    assert standings["mtft old"].absent == {0: "not scored"}
    assert set(study.scores().n) == {10}


def test_runs_takes_a_runs_name(study):
    study.add_run(gamma=1), study.add_run(gamma=4)
    few = {"test_sets": ["demo_questions"], "test_items": 2, "validation_items": 2}
    scores = cs.evaluate(out_dir=study.out, runs="mtft gamma=4", **few)

    assert {name for name in scores.system if name.startswith("mtft")} == {"mtft gamma=4"}


@pytest.mark.slow
def test_runs_takes_each_name_that_a_table_shows(study):
    study.add_run(gamma=1, seed=0), study.add_run(gamma=1, seed=1), study.add_run(gamma=4)
    study.add_run(gamma=8)
    study.plan({"gamma": 8})
    study.plan({"gamma": 4})
    few = {"test_sets": ["demo_questions"], "test_items": 2, "validation_items": 2}
    study.evaluate_stages(few | {"precision": "fp32"}, few | {"precision": "bf16", "num_beams": 4})
    shown = {system.label: system for system in study.comparisons()[0].systems if system.role == "trained"}

    assert "mtft gamma=8 num_beams=4 precision=bf16 (out of date)" in shown
    for name, system in shown.items():
        scores = cs.evaluate(out_dir=study.out, runs=name, **few).query("metric == 'zero_shot'")
        assert {label.removesuffix(" (out of date)") for label in scores.system} == {system.name}
        assert scores.seed.tolist() == system.seeds
    assert set(cs.evaluate(out_dir=study.out, runs="mtft gamma=1 seed=1", **few).seed.dropna()) == {1}


def test_each_notebook_names_the_one_to_run_first(study, tmp_path):
    with pytest.raises(CondsumError, match="01_build_data"):
        study.evaluate(out_dir=str(tmp_path / "nothing"))
    with pytest.raises(CondsumError, match="03_train_mtft"):
        study.evaluate()
    with pytest.raises(CondsumError, match="05_evaluate"):
        Scoreboard(study.out)


def test_a_missing_resource_stops_before_any_decoding(study):
    study.add_run()
    with pytest.raises(CondsumError, match=r"glove\.6B"):
        study.evaluate(extra_metrics=["eacs"], vectors="absent.txt")
    with pytest.raises(CondsumError, match="need `vectors`"):
        EvaluateParameters.check({"extra_metrics": ["eacs"]})
    assert not study.decoded
