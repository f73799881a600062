"""White space, languages and the headline metric."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from rouge_score.tokenizers import DefaultTokenizer

from condsum_lib import CondsumError, Metric, build, score
from condsum_lib.evaluation import Scoreboard, compare
from condsum_lib.evaluation.metrics.rouge import tokenizer_for
from condsum_lib.study.cli import main


@pytest.mark.parametrize(
    ("prediction", "reference"),
    [
        ("The pool opens.\nBuses stop here.", "The pool opens. Buses stop here."),
        (" The  pool\topens\u00a0at nine.\r\n", "The pool opens at nine."),
        ("The pool opens at nine.", "The  pool opens\u202fat nine."),
        ("the pool opens , and buses stop .", "the pool opens, and buses stop."),
        ("the town's pool opens, at last.", "the town 's pool opens , at last ."),
    ],
)
def test_white_space_costs_nothing_on_either_side(prediction, reference):
    scores = score([prediction], [reference])
    assert scores == pytest.approx(dict.fromkeys(scores, 100))


def test_text_that_is_tokenized_on_both_sides_is_scored_as_written():
    expected = 100 * 2.44 * (2 / 3) * 1 / (1 + 1.44 * 2 / 3)  # the full stop is a third word
    assert score(["u.s. wins ."], ["u.s. wins"], ["coco_rougeL"]) == {"coco_rougeL": pytest.approx(expected)}


def test_a_system_is_not_scored_by_how_it_spaces_punctuation():
    for reference in ("it rains , so we stay .", "it rains, so we stay."):
        assert score(["it rains , we go ."], [reference]) == score(["it rains, we go."], [reference])


def test_markers_get_a_hint_unless_the_references_have_them(capfd):
    score(["It rains.<n>We stay.", "a < n > b"], ["It rains. We stay.", "a"])
    assert "1 of 2 predictions hold markers (<n>)" in capfd.readouterr().err
    score(["<s> It rains."], ["<s> It pours."])
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("prediction", "reference", "expected"),
    [
        ("Bà ấy bán cà", "Bò ăy bón cù", 0),
        ("Größe", "Grüße", 0),
        ("Wałęsa’s unions — striking", "WAŁĘSA's union strikes", 100),  # English is still stemmed
        ("Wałęsa wins", "Wałysa wins", 50),  # a name is one word
        ("cafe\u0301 ﬁndings", "café finding", 100),
        ("Новые меры", "новые правила", 50),
        ("किताब नई", "कातिब नई", 50),  # vowel signs are marks, not letters
        ("WHO说下雪", "WHO 说下雨", 75),
        ("วันนี้", "วันนี้ดี", 600 / 7),
    ],
)
def test_letters_of_every_script_count_with_no_setting_and_no_warning(prediction, reference, expected, capfd):
    scores = score([prediction], [reference], ["rouge1", "rougeL", "rougeLsum"])

    assert scores == pytest.approx(dict.fromkeys(scores, expected))
    assert not capfd.readouterr().err


@given(st.text(st.characters(codec="ascii") | st.sampled_from("’“—…£°™\u00a0")))
def test_a_text_whose_letters_are_ascii_has_rouge_scores_tokens(text):
    text = f"Runners' {text} didn't_pay 3.50"
    assert tokenizer_for("").tokenize(text) == DefaultTokenizer(use_stemmer=True).tokenize(text)


def test_aspects_are_aligned_by_letters_of_every_script():
    assert score([["bà bán", "bò bón cù"]], [["bò bón", "bà bán cà"]], ["rouge1"]) == {"rouge1": 80}


def test_the_catalogs_sets_score_as_rouge_score_does_and_own_data_by_every_letter(tmp_path, open_study):
    source, reference = "Give 50 µg to Sjögren. Ask Sjagren.", "Give 50 g to Sjägren."
    (file := tmp_path / "mediqa_ans/section2answer_single_extractive_summ.json").parent.mkdir()
    file.write_text(json.dumps({"1": {"question": "How much?", "articles": source, "summary": reference}}))
    own = {"mine": {"rows": [{"documents": source, "references": reference}], "role": "evaluate"}}
    build(out_dir=tmp_path / "out", data_dir=tmp_path, datasets=["mediqa_ans"], own=own)
    study = open_study(tmp_path / "out")
    study.evaluate(runs=None)
    values = study.scores().value
    standard = 100 * RougeScorer(["rouge1"], use_stemmer=True).score(reference, source)["rouge1"].fmeasure

    assert values["mediqa_ans", "copy", "rouge1"] == pytest.approx(standard)
    assert score([source], [reference], language="en")["rouge1"] == pytest.approx(standard)
    assert values["mine", "copy", "rouge1"] == score([source], [reference])["rouge1"] == pytest.approx(50)
    headlines = {comparison.dataset.name: comparison.metric.name for comparison in study.comparisons()}
    assert headlines == {"mediqa_ans": "coco_rougeL", "mine": "rougeL"}


def test_the_language_sets_words_sentences_and_alignment():
    assert score(
        ["今天 下雪"], ["今天下雨"], ["rouge1", "coco_rougeL", "bleu1"], language="zh"
    ) == pytest.approx({"rouge1": 75, "coco_rougeL": 75, "bleu1": 75})
    assert score(["วันนี้"], ["วันนี้ดี"], ["coco_rougeL"], language="th")["coco_rougeL"] > 80
    swapped = score(["Mai kam er am 3."], ["Am 3. Mai kam er."], ["rougeLsum"], language="de")
    assert swapped == {"rougeLsum": 60}  # one sentence; as two, they would match in any order
    assert score([["Größe", "Grüßt"]], [["Grüßt", "Grüße"]], ["rouge1"], language="de") == {"rouge1": 50}


def test_the_command_takes_a_language_and_signs_with_it(tmp_path, capsys):
    (tmp_path / "p.txt").write_text("Größe\n", encoding="utf-8")
    (tmp_path / "r.txt").write_text("Grüße\n", encoding="utf-8")
    command = ["score", "--predictions", str(tmp_path / "p.txt"), "--references", str(tmp_path / "r.txt")]

    assert main([*command, "--language", "de-AT"]) == 0
    assert all(" 0.00 " in line and "language de" in line for line in capsys.readouterr().out.splitlines())
    assert main([*command, "--language", "cn"]) == 2
    assert "no language 'cn'" in capsys.readouterr().err


@pytest.fixture
def chinese(tmp_path, open_study):
    def built(**settings):
        names = [chr(0x4E00 + number) * 2 for number in range(40)]
        rows = [
            {"documents": f"{name}镇很小。{name}河上有一座桥。冬天常下雪。", "references": f"{name}河有桥。"}
            for name in names
        ]
        (file := tmp_path / "towns.jsonl").write_text("\n".join(map(json.dumps, rows)))
        own = {"towns": {"path": str(file), **settings}}
        build(out_dir=tmp_path / "out", datasets=[], own=own)
        return open_study(tmp_path / "out")

    return built


@pytest.mark.parametrize("settings", [{}, {"language": "zh"}])
def test_lead_and_the_oracle_read_a_script_without_spaces(chinese, settings):
    study = chinese(**settings)
    study.add_run(run_name="good"), study.add_run(run_name="bad", test=0, validation=0)
    study.evaluate()
    (comparison,) = study.comparisons()
    first = {system.label: system.results[0] for system in comparison.systems}

    assert first["lead"].predictions[0][2:] == "镇很小。"  # six characters, like the references
    assert first["lead"].value("words") == 6
    assert first["oracle"].predictions[0][2:] == "河上有一座桥。"
    assert first["oracle"].value("coco_rougeL") > 80
    assert (comparison.metric.name, comparison.winner.label) == ("rougeL", "mtft good")
    assert not comparison.dataset.note


class Blind(Metric):
    def score(self, prediction, references, record):
        return 0


def test_a_metric_that_gives_every_system_one_score_declares_no_winner(chinese):
    study = chinese()
    study.add_run(run_name="lucky", test=0), study.add_run(run_name="other", test=0, validation=0)
    study.evaluate(extra_metrics=[Blind])
    (blind,) = compare(Scoreboard(study.out), metric="Blind")

    assert blind.winner is None
    assert "cannot tell them apart, so there is no winner" in blind.verdict()[0]


def test_a_study_chooses_its_headline(study):
    study.evaluate(runs=None, metric="bleu2", test_items=4, test_sets=["demo_questions", "demo_aspects"])
    headlines = {comparison.dataset.name: comparison.metric.name for comparison in study.comparisons()}

    assert headlines == {"demo_questions": "bleu2", "demo_aspects": "rouge1"}
    with pytest.raises(CondsumError, match="Did you mean 'rougeL'"):
        study.evaluate(runs=None, metric="rougel")
