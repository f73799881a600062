"""`cs.predictions`, and its views: examples, the browser, scores by group, and sweeps."""

import re
import shutil

import pandas as pd
import pytest
from bs4 import BeautifulSoup

import condsum_lib as cs
from condsum_lib import CondsumError, lab
from condsum_lib.evaluation import Scoreboard, all_scores, compare, group_tables

QUESTIONS = {"test_sets": ["demo_questions"], "test_items": 12, "validation_items": 4}


def shown_scores(html):
    """For each card, the score in each column's title."""
    cards = str(html).split("<code>")[1:]
    return [[float(score) for score in re.findall(r"\(ROUGE-L ([\d.]+)\)", card)] for card in cards]


def test_each_row_has_its_own_texts_and_the_means_are_the_tables_scores(study):
    study.add_run(seed=0, test=0.3), study.add_run(seed=1, test=0.8), study.add_run("modabs")
    study.evaluate(test_items=12, validation_items=4)
    rows, keys = cs.predictions(study.out), ["dataset", "system", "seed"]
    means = rows[rows.split == "test"].groupby(keys, dropna=False).rouge2.mean()
    scores = (
        Scoreboard(study.out).scores().query("metric == 'rouge2'").groupby(keys, dropna=False).value.sum()
    )

    assert (
        " ".join(rows.columns[:9]) == "dataset split id system seed condition documents references prediction"
    )
    pd.testing.assert_series_equal(means, scores, check_names=False)
    assert not rows.duplicated([*keys, "split", "id"]).any()
    assert set(rows[rows.split == "validation"].system) == {"mtft", "modabs"}
    echo, right = rows[rows.system == "echo"], rows.query("system == 'mtft' and rougeL == 100")
    assert echo.prediction.tolist() == echo.condition.tolist()
    assert right.prediction.tolist() == right.references.str[0].tolist() != []
    aspects = rows[rows.system == "modabs"].head(1)
    assert aspects.references.item()[0] in BeautifulSoup(lab.item_cards(aspects).data, "html.parser").text

    shutil.rmtree(study.out / "data")
    without_data = cs.predictions(study.out)
    assert len(without_data) == len(rows)
    with pytest.raises(CondsumError, match="Run notebook 01_build_data"):
        lab.item_cards(without_data)


def test_the_examples_are_the_worst_the_best_and_the_most_different_of_a_named_seed(study):
    study.add_run(test=0.5, seed=7)
    study.evaluate(**QUESTIONS)
    page = BeautifulSoup(lab.example_folds(study.comparisons()[0], 2).data, "html.parser")
    folds = page.select(".condsum-examples > details")
    worst, best, different = ([scores[0] for scores in shown_scores(fold)] for fold in folds)

    assert folds[0].summary.text == "Worst for mtft, seed 7"
    assert worst == pytest.approx(cs.predictions(study.out).head(12).rougeL.nsmallest(2).tolist(), abs=0.05)
    assert best == different == [100, 100]


def test_a_card_holds_the_whole_source_marks_what_supports_each_text_and_keeps_text_as_text():
    source = "Nothing happens here. " * 400 + "The ferry leaves at noon. Lunch is <b>stew</b>."
    row = {"dataset": "d", "split": "test", "id": "<i>", "system": "<u>", "seed": 0, "condition": "<script>"}
    row |= {
        "documents": [source],
        "references": ["A ferry, at noon."],
        "prediction": "<b>stew</b>",
        "rougeL": 0,
    }
    card = BeautifulSoup(lab.item_cards(pd.DataFrame([row])).data, "html.parser")

    assert card.select_one(".skipped").text.count("Nothing happens here.") == 400
    assert [mark.text for mark in card.select("details span")] == [
        "1\xa0The ferry leaves at noon.",
        "2\xa0Lunch is <b>stew</b>.",
    ]
    assert not card.select("script, i, u")


def test_the_browser_sorts_any_system_by_score_or_by_difference_and_turns_pages(study):
    study.add_run(test=0.5, seed=0), study.add_run(test=0.5, seed=1), study.add_run("modabs")
    study.evaluate(test_items=12, validation_items=4)
    rows = cs.predictions(study.out)
    lead = rows.query("dataset == 'demo_questions' and system == 'lead'").rougeL.sort_values().tolist()
    browser = lab.ItemBrowser(rows)
    browser.refresh()

    browser.system.value = "lead"
    browser.page.value = 2
    assert [score for (score,) in shown_scores(browser.cards.value)] == pytest.approx(lead[5:10], abs=0.05)
    browser.order.value = "highest difference"
    assert "choose a second system" in browser.cards.value
    browser.system.value, browser.beside.value = "mtft, seed 1", "mtft, seed 0"
    gaps = [ours - theirs for ours, theirs in shown_scores(browser.cards.value)]
    assert gaps == sorted(gaps, reverse=True)
    assert (gaps[0] > 50, browser.page.value) == (True, 1)
    browser.order.value, browser.dataset.value = "highest score", "demo_aspects, test"
    assert (browser.system.value, shown_scores(browser.cards.value)[0]) == ("modabs, seed 0", [100])


@pytest.fixture
def by_topic(tmp_path):
    """`lead` is right about lunch, which the short sources of the north ask about, and never about fog."""
    rows = [
        {
            "condition": "fog" if n % 2 else "lunch",
            "documents": f"Stew {n} is hot." + " Then more is said." * (n if n % 2 else 0),
            "references": f"Mist {n}00 comes in." if n % 2 else f"Stew {n} is hot.",
            "split": "test",
            "Home Region": "south" if n % 2 else "north",
            "sentences": n % 3,
            "system": "old" if n % 2 else "new",
        }
        for n in range(16)
    ]
    columns = {name: name for name in ("condition", "documents", "references", "split")}
    cs.build(
        out_dir=tmp_path, datasets=[], own={"mine": {"rows": rows, "columns": columns, "role": "evaluate"}}
    )
    cs.evaluate(out_dir=tmp_path, runs=None, lead_words=4, semantic_baseline=False)
    return compare(Scoreboard(tmp_path), resamples=100)


def test_scores_are_grouped_by_condition_by_source_length_and_by_a_users_column(by_topic, tmp_path):
    tables = group_tables(by_topic, ["condition", "source_length", "home_region"])
    condition, length, region = (table.cells.set_index("System").loc["lead"].to_dict() for table in tables)
    scores = all_scores(by_topic, tables).set_index(["system", "metric"]).value

    assert condition == {"fog (n = 8)": "0.0", "lunch (n = 8)": "100.0"}
    assert region == {"north (n = 8)": "100.0", "south (n = 8)": "0.0"}
    assert length == {
        "4 to 4 words (n = 8)": "100.0",
        "8 to 32 words (n = 4)": "0.0",
        "40 to 64 words (n = 4)": "0.0",
    }
    assert scores["lead", "rougeL[condition=lunch]"] == 100
    assert set(cs.predictions(tmp_path).query("condition == 'fog'")["home region"]) == {"south"}
    with pytest.raises(CondsumError, match="Did you mean 'home region'"):
        group_tables(by_topic, ["home regoin"])

    hidden = group_tables(by_topic, ["condition", "home_region"], include_text=False)
    texts = [all_scores(by_topic, hidden).to_csv(), *(table.markdown() for table in hidden)]
    assert all("group 2" in text and not re.search("fog|lunch|north|south", text) for text in texts)


def test_a_users_column_with_one_of_our_names_is_kept_apart(by_topic, tmp_path):
    rows = cs.predictions(tmp_path).query("system == 'lead'")
    card = BeautifulSoup(lab.item_cards(rows.head(1)).data, "html.parser")

    assert (set(rows.sentences_column), set(rows.system_column)) == ({"0", "1", "2"}, {"old", "new"})
    assert "Stew 0 is hot." in card.select_one("details").text
    for wrong in (rows.iloc[0], rows[["id", "rougeL"]]):
        with pytest.raises(CondsumError, match="whole rows of"):
            lab.item_cards(wrong)


def test_a_value_left_at_auto_does_not_hide_a_sweep(study):
    study.add_run()
    for beams in ("auto", 2, 3):
        scores = cs.evaluate(out_dir=study.out, num_beams=beams, semantic_baseline=False, **QUESTIONS)
        assert lab.swept_parameters(scores) == (["num_beams"] if beams == 3 else [])

    assert {trace.x for trace in lab.sweep_figure(scores, "num_beams").data} == {(2, 3)}


def test_a_table_rounds_its_measurements_but_not_a_searchs_settings():
    frame = pd.DataFrame({"rate": pd.Series([1e-4, None], dtype=object), "score": [1234.567, float("nan")]})
    cells = BeautifulSoup(lab.table(frame).data, "html.parser").select("td")

    assert [cell.text for cell in cells] == ["0.0001", "1,234.57", "–", "–"]


def test_a_sweep_gets_a_column_for_each_parameter_and_a_line_with_the_seeds_spread(study):
    for gamma in (4, 0.5):
        for seed in (0, 1):
            study.add_run(gamma=gamma, seed=seed, test=0.1 * gamma + 0.5 * seed)
    for beams in (1, 2):
        scores = cs.evaluate(out_dir=study.out, num_beams=beams, semantic_baseline=False, **QUESTIONS)
    lines = {trace.name: trace for trace in lab.sweep_figure(scores, "gamma").data if trace.error_y.array}
    by_gamma = scores.query("metric == 'rougeL' and num_beams == 2").groupby("gamma").value

    assert list(scores.columns[6:]) == lab.swept_parameters(scores) == ["gamma", "num_beams"]
    assert cs.predictions(study.out).query("system.str.startswith('lead at')").system.nunique() == 1
    assert scores[scores.system == "lead"].gamma.isna().all()
    assert list(lines) == ["mtft num_beams=1", "mtft num_beams=2"]
    assert lines["mtft num_beams=2"].x == (0.5, 4)
    assert lines["mtft num_beams=2"].y == pytest.approx(by_gamma.mean().tolist(), abs=0.01)
    assert lines["mtft num_beams=2"].error_y.array == pytest.approx(by_gamma.std().tolist(), abs=0.01)
    with pytest.raises(CondsumError, match="Did you mean 'gamma'"):
        lab.sweep_figure(scores, "gama")
