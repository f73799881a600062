"""Notebook 05's `systems`: a user's class, or a model with settings of its own."""

import importlib
import re
import shutil
from functools import lru_cache

import pytest

import condsum_lib as cs
from condsum_lib import CondsumError, System, lab
from condsum_lib.baselines.extracts import Semantic
from condsum_lib.config import Decoding, EvaluateParameters
from condsum_lib.data import Prompt
from condsum_lib.data.retrieval import bm25_scores
from condsum_lib.evaluation import Evaluation, Scoreboard
from condsum_lib.models import load_summarizer

from .conftest import question

CONDITIONAL, ASPECTS = "demo_questions", "demo_aspects"
ECHO_FILE = """
from condsum_lib import System

class Mine(System):
    def summarize(self, records):
        return [record["condition"] for record in records]
"""


class Echoing(System):
    def summarize(self, records):
        return (record["condition"] for record in records)


def system_that(summarize, **declarations):
    return type("Mine", (System,), {"summarize": lambda self, records: summarize(records), **declarations})


def evaluate(study, systems, dataset=CONDITIONAL, **parameters):
    study.evaluate(
        **{"runs": None, "test_sets": [dataset], "test_items": 12, "systems": systems, **parameters}
    )
    return study.scores().value[dataset]


def scored(study):
    return set(Scoreboard(study.out).scores().system)


def results_of(evaluation):
    board = evaluation.complete()
    return {system.label: system.results[0] for system in board.system_results(board.datasets[0])}


def test_a_class_gets_the_scores_gain_interval_and_test_of_the_built_in_rule_that_it_copies(study):
    study.add_run()
    scores = evaluate(study, {"mine": Echoing}, runs="*", test_items=None)

    assert scores["mine"].to_dict() == scores["echo"].to_dict()
    assert scores["mine", "condition_gain"] != 0
    (comparison,) = study.comparisons()
    intervals = {system.name: comparison.interval(system, "coco_rougeL") for system in comparison.systems}
    assert intervals["mine"] == intervals["echo"]
    assert comparison.p_values("coco_rougeL")["mine"] < 0.05


def test_on_aspect_data_it_returns_lists_or_texts_whose_sentences_are_the_aspects(study):
    lists = system_that(lambda records: [tuple(record["sentences"]) for record in records])
    texts = system_that(lambda records: [record["documents"][0] for record in records])
    elsewhere = system_that(lambda records: 1 / 0, takes="conditional")
    scores = evaluate(study, {"lists": lists, "texts": texts, "elsewhere": elsewhere}, ASPECTS)

    assert scores["lists"].to_dict() == scores["texts"].to_dict() == scores["copy"].to_dict()
    assert "elsewhere" not in scored(study)


def test_it_sees_no_reference_and_cannot_change_what_other_systems_see(study):
    fields = set()

    def careless(records):
        fields.update(*records)
        for record in records:
            record["documents"].clear()
        return [""] * len(records)

    before = evaluate(study, {})
    after = evaluate(study, {"careless": system_that(careless)})

    assert fields == {"id", "condition", "documents", "choices", "topic"}
    assert after["lead"].to_dict() == before["lead"].to_dict()


@pytest.mark.parametrize(
    ("cls", "cause"),
    [
        (system_that(lambda records: ["One."]), "returned 1 summaries for 12 records on demo_questions"),
        (
            system_that(lambda records: None),
            "returned None on demo_questions. `summarize` must return a list",
        ),
        (system_that(lambda records: "twelve chars"), "must return a list"),
        (system_that(lambda records: [7] * 12), "returned 7 for item .* one string"),
        (system_that(lambda records: [["a"]] * 12), 'takes = "aspects"'),
        (
            system_that(lambda records: (r["text"] for r in records)),
            r"hold id, .*KeyError: 'text' \(line \d+ of test_",
        ),
        (system_that(list, __init__=lambda self, size: None), "Mine cannot be built.*'size'"),
        (system_that(list, takes="aspect"), "has `takes = 'aspect'`"),
        (type("Mine", (System,), {}), r"define `summarize\(self, records\)`"),
        (dict, "not a subclass of System"),
        ("gone.py:Mine", "gone.py is missing"),
    ],
)
def test_a_mistake_in_it_is_reported_under_its_name(study, cls, cause):
    with pytest.raises(CondsumError, match=f"^The system mine .*{cause}"):
        evaluate(study, {"mine": cls})


@pytest.mark.parametrize(
    ("systems", "cause"),
    [
        ({"mine": "mine.py"}, "a system is a class, file.py:Class, "),
        ({"mine": 7}, "plug-in is file.py:Name, a class, "),
        ({"mine": {"num_beams": 2}}, "model is missing"),
        ({"mine": {"model": "m", "beams": 2}}, "Did you mean 'num_beams'"),
        ({"mine": {"model": "m", "num_beams": 2, "backend": "ctranslate2"}}, "mine .*only the torch backend"),
        ({"mine": {"model": "m", "template": "{text}"}}, "mine: .*a template uses {condition}"),
        ({"lead": Echoing}, "already have a system named lead"),
    ],
)
def test_an_entry_that_cannot_work_is_refused(study, systems, cause):
    with pytest.raises(CondsumError, match=cause):
        evaluate(study, systems)


def test_its_scores_are_left_out_once_its_file_is_edited_or_it_leaves_the_study(study, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(ECHO_FILE)
    systems = {"mine": f"{file}:Mine"}
    assert evaluate(study, systems)["mine", "rouge1"] > 0

    file.write_text(ECHO_FILE.replace('record["condition"]', '""'))
    assert "mine" not in scored(study)
    assert "mine.py has changed" in Scoreboard(study.out).remarks[0]
    assert evaluate(study, systems)["mine", "rouge1"] == 0

    assert "mine" not in evaluate(study, {})
    assert evaluate(study, systems)["mine", "rouge1"] == 0
    assert evaluate(study, {"mine": Echoing})["mine", "rouge1"] > 0


def test_the_semantic_baseline_goes_once_the_study_no_longer_asks_for_it(study, monkeypatch):
    monkeypatch.setattr(Semantic, "scorer", staticmethod(bm25_scores))
    evaluate(study, {}, semantic_baseline=True)
    with_it = scored(study)

    evaluate(study, {})

    assert with_it - scored(study) == {"semantic"}


def test_the_semantic_baseline_embeds_again_only_for_another_length(study, monkeypatch):
    calls = []
    monkeypatch.setattr(Semantic, "scorer", staticmethod(lambda *text: calls.append(1) or bm25_scores(*text)))
    first, once = evaluate(study, {}, semantic_baseline=True), len(calls)

    assert evaluate(study, {}, semantic_baseline=True)["semantic", "rouge1"] == first["semantic", "rouge1"]
    assert len(calls) == once > 0
    evaluate(study, {}, semantic_baseline=True, lead_words=30)
    assert len(calls) == 2 * once


def test_a_setting_that_an_entry_replaces_is_not_called_ignored(study, tiny_models):
    entry = {"model": tiny_models["t5"], "max_new_tokens": 4}
    evaluation = study.evaluation(
        runs=None, test_sets=[CONDITIONAL], test_items=2, systems={"mine": entry}, max_new_tokens=9
    )
    mine = results_of(evaluation)["mine"]

    assert "0 to 4 new tokens" in mine.setting
    assert (mine.ignored, evaluation.remarks) == ([], [])


def test_an_imported_class_is_not_scored_as_the_file_that_has_replaced_it(study, tmp_path, monkeypatch):
    file = tmp_path / "imported_system.py"
    file.write_text(ECHO_FILE)
    monkeypatch.syspath_prepend(tmp_path)
    systems = {"mine": importlib.import_module("imported_system").Mine}
    evaluate(study, systems)
    file.write_text(ECHO_FILE + "edited = True")

    with pytest.raises(CondsumError, match="edited since it was imported"):
        evaluate(study, systems)


def test_a_run_as_an_entry_scores_as_it_does_among_the_runs_but_only_on_data_that_it_takes(study):
    run = study.add_run(test=0.5)
    entry = {"again": {"model": str(run.path)}}
    scores = evaluate(study, entry, runs="*")

    assert scores["again"].to_dict() == scores["mtft"].to_dict()
    assert "again" not in evaluate(study, entry, ASPECTS)


def test_a_run_whose_data_has_changed_is_not_scored_as_an_entry_either(study, capfd):
    run = study.add_run("modabs")
    run.save(run.manifest.model_copy(update={"data": {ASPECTS: "another build"}}))

    assert "again" not in evaluate(study, {"again": {"model": str(run.path)}}, ASPECTS)
    assert "again is not scored on demo_aspects, since its run is" in capfd.readouterr().err


def test_a_model_is_decoded_again_only_when_its_entry_changes(study):
    def decodings(**entry):
        study.decoded.clear()
        evaluate(study, {"hub": entry}, swapped_items=0, validation_items=3)
        return len(study.decoded)

    assert [decodings(model="lab/a"), decodings(model="lab/a")] == [15, 0]
    assert [decodings(model="lab/b"), decodings(model="lab/b", num_beams=2)] == [15, 15]


def score_with_real_models(out, dataset, **parameters):
    settings = {
        "out_dir": str(out),
        "test_sets": [dataset],
        "test_items": 3,
        "validation_items": 1,
        "swapped_items": 0,
    }
    params = EvaluateParameters.check(settings | {"runs": None, "precision": "fp32"} | parameters)
    evaluation = Evaluation(params)
    return evaluation.tests[0].records, results_of(evaluation), evaluation.remarks


def test_a_model_writes_what_its_own_template_and_settings_give(out_dir, tiny_models):
    model, template = tiny_models["bart"], "{documents} On this: {condition}"
    entry = {"template": template, "truncation": "nearest", "max_source_tokens": 40, "num_beams": 2}
    systems = {"plain": {"model": model}, "own": {"model": model, **entry}}
    records, results, _ = score_with_real_models(out_dir, CONDITIONAL, systems=systems, max_new_tokens=6)

    prompt = Prompt(name="", template=template)
    decoding = Decoding(max_new_tokens=6, num_beams=2, source_contrast=0.5)
    expected = load_summarizer(model, "fp32").summarize(records, prompt, decoding, 40, "nearest")
    assert results["own"].predictions == expected != results["plain"].predictions
    assert re.match(r"bart\d+: 2 beams, .* 40 tokens \(nearest\)", results["own"].setting)


def test_a_copied_aspect_model_returns_its_aspects_and_is_said_to_ignore_a_template(out_dir, tiny_models):
    run = cs.train("lead", out_dir=out_dir, model=tiny_models["t5"])
    copied = shutil.copytree(run.model_dir, out_dir / "copied")
    systems = {"copied": {"model": copied, "template": "{documents}"}}
    records, results, remarks = score_with_real_models(out_dir, ASPECTS, systems=systems)

    assert results["copied"].predictions == load_summarizer(copied).summarize(records)
    assert remarks == [f"On {ASPECTS}, these ignore template: copied."]


def test_a_class_may_decline_new_conditions_and_is_released(study):
    released = []
    cls = system_that(
        lambda records: ["A text."] * len(records),
        takes_new_conditions=False,
        release=lambda self: released.append(self),
    )

    scores = evaluate(study, {"mine": cls})

    assert "condition_gain" not in scores["mine"]
    assert len(released) == 1


class Opening(System):
    built = 0

    def __init__(self, words):
        self.words = words
        Opening.built += 1

    def summarize(self, records):
        return [" ".join(record["documents"][0].split()[: self.words]) for record in records]


def test_a_users_system_wins_on_validation_data_and_the_verdict_is_about_it(study):
    def knows(split):
        answers = {key: texts[0] for key, (own, texts) in study.answers.items() if own == split}
        return system_that(lambda records: [answers.get(question(record), "") for record in records])

    study.add_run(test=0.5, validation=0.5)
    evaluate(study, {"steady": knows("validation"), "lucky": knows("test")}, runs="*", validation_items=12)
    (comparison,) = study.comparisons()
    verdict = " ".join(comparison.verdict())

    assert [system.label for system, _ in comparison.ranking] == ["steady", "mtft", "lucky"]
    assert "steady scores 0.0" in verdict
    assert "Of 3 candidates, it did best on the validation items of demo_questions." in verdict
    assert "trails the runner-up (mtft)" in verdict
    assert "trails your system (lucky) by 100.0" in verdict
    assert "several seeds" not in verdict
    assert "lead at the length of steady" in comparison.p_values("rougeL")


def test_a_system_takes_arguments_which_name_its_rows_and_get_a_column(study):
    few = {"runs": None, "test_sets": [CONDITIONAL], "test_items": 6, "validation_items": 2}
    study.evaluate_stages(
        few | {"systems": {"mine": Opening(3)}}, few | {"systems": {"mine": {"class": Opening, "words": 5}}}
    )
    rows = cs.predictions(study.out).query("system.str.startswith('mine')")

    assert set(zip(rows.system, rows.words_parameter, strict=True)) == {
        ("mine words=3", 3),
        ("mine words=5", 5),
    }
    assert (rows.prediction.str.split().str.len() == rows.words_parameter).all()


@pytest.mark.parametrize(
    "entries",
    [
        (Opening(3), Opening(5)),
        (Echoing, system_that(lambda records: ["A text."] * len(records))),
        ({"model": "lab/a"}, {"model": "lab/b"}),
        ({"model": "lab/a", "num_beams": 2}, {"model": "lab/a", "num_beams": 3}),
    ],
)
def test_each_entry_of_one_name_in_a_grid_keeps_its_row_and_its_matched_lead(study, entries):
    few = {"runs": None, "test_sets": [CONDITIONAL], "test_items": 3, "validation_items": 2}
    study.evaluate_stages(*(few | {"systems": {"mine": entry}} for entry in entries))
    board = Scoreboard(study.out)
    rows = [system for system in board.system_results(board.datasets[0]) if "mine" in system.label]

    assert [(system.role, len(system.results)) for system in rows] == [("external", 1)] * 2 + [
        ("matched", 1)
    ] * 2


def test_entries_of_one_class_make_one_line_of_a_sweep(study):
    scores = cs.evaluate(
        out_dir=study.out,
        systems={"long": Opening(5), "short": Opening(3)},
        test_sets=[CONDITIONAL],
        test_items=6,
        semantic_baseline=False,
    )
    _, means = lab.sweep_figure(scores, "words").data

    assert means.x == (3, 5)


class Shouting(cs.ModelBasedSystem):
    built = 0

    def __init__(self, model):
        super().__init__(model)
        Shouting.built += 1

    def summarize(self, records):
        return [text.upper() for text in self.generate(records, num_beams=2)]


def test_each_model_loads_once_and_is_freed_before_the_next(study, monkeypatch):
    held = []

    @lru_cache
    def load(model, precision):
        held.append(load.cache_info().currsize)
        return study.model_class(study, model)

    monkeypatch.setattr("condsum_lib.evaluation.models._load", load)
    monkeypatch.setattr(Opening, "built", 0)
    monkeypatch.chdir(study.out)
    run, _ = study.add_run(gamma=1), study.add_run(gamma=4)
    systems = {"hub": {"model": "lab/a"}, "mine": {"class": Opening, "words": 3}}
    systems |= {name: {"class": Shouting, "model": f"runs/{run.path.name}"} for name in ("loud", "louder")}
    study.evaluate(systems=systems, test_items=4, validation_items=2)

    assert held == [0] * 4  # two runs, their untuned model and the entry, on two test sets and both splits
    assert (Opening.built, Shouting.built) == (1, 2)


@pytest.fixture
def asked(study, monkeypatch):
    """The split of each request to a chat model that knows every answer."""
    splits = []

    def reply(self, record):
        split, references = study.answers[question(record)]
        splits.append(split)
        return references[0]

    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setattr("condsum_lib.evaluation.models.ChatModel._reply", reply)
    return splits


CHAT = {"systems": {"chat": {"chat_model": "a"}}, "test_sets": [CONDITIONAL], "swapped_items": 0}
CHAT |= {"test_items": 6, "validation_items": 4}


def test_a_chat_model_can_win_and_is_paid_for_once(study, asked):
    study.add_run(test=0.3, validation=0.3)
    study.evaluate(**CHAT), study.evaluate(**CHAT)

    assert [system.label for system, _ in study.comparisons()[0].ranking] == ["chat", "mtft"]
    assert asked == ["test"] * 6 + ["validation"] * 4


def test_a_chat_model_that_was_scored_without_validation_items_runs_up_no_bill_unasked(study, asked):
    study.evaluate(**CHAT)
    shutil.rmtree(study.out / "eval/system-chat/validation")
    asked.clear()
    evaluation = study.evaluation(**CHAT | {"validation_items": 9})
    evaluation.complete()

    assert asked == []
    assert "delete eval/system-chat/test" in evaluation.remarks[-1]
    shutil.rmtree(study.out / "eval/system-chat/test")
    study.evaluate(**CHAT | {"validation_items": 9})
    assert asked == ["validation"] * 5


def test_a_chat_model_is_sent_a_training_tasks_items_only_if_the_study_names_it(study, asked):
    task = study.tasks[CONDITIONAL]
    only_test = task.model_copy(update={"stored": {"test": task.stored["test"]}})
    (task.path / "task.json").write_text(only_test.as_json())

    study.evaluate(**CHAT)
    assert asked == ["test"] * 6
    study.evaluate(**CHAT, validation_sets=["demo_answers"])
    assert asked[6:] == ["validation"] * 4
