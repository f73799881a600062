"""The ratings here are made up, to test the arithmetic."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import condsum_lib as cs
from condsum_lib import CondsumError
from condsum_lib.evaluation import Scoreboard, rating_tables
from condsum_lib.evaluation.ratings import krippendorff_alpha


@pytest.fixture
def write_sheets(study):
    def written():
        study.evaluate(test_sets=["demo_aspects"], test_items=32, validation_items=2, raters=3)
        (folder,) = study.out.glob("ratings/[!.]*")
        return folder

    study.add_run("modabs")
    return written


def test_the_function_writes_a_sheet_for_each_rater_and_test_set(study, capfd):
    study.add_run(), study.add_run("modabs")
    cs.evaluate(out_dir=study.out, test_items=4, validation_items=2, raters=2, rated_items=3)
    folders, said = sorted(study.out.glob("ratings/[!.]*")), capfd.readouterr().err

    assert [folder.name.rpartition("-")[0] for folder in folders] == ["demo_aspects", "demo_questions"]
    for folder in folders:
        assert sorted(file.name for file in folder.glob("*.csv")) == ["rater-1.csv", "rater-2.csv"]
        assert len(pd.read_csv(folder / "rater-2.csv")) == 3 * 3  # the run, its untuned model and lead
        assert folder.name in said


def test_sheets_are_blind_shuffled_and_blank(study, write_sheets):
    folder = write_sheets()
    codes = json.loads((folder / "key.json").read_text())["codes"]
    first, second = (pd.read_csv(folder / f"rater-{rater}.csv") for rater in (1, 2))

    assert len(first) == 90
    assert first.code.tolist() != second.code.tolist()
    assert set(first.code) == set(second.code) == codes.keys()
    assert not any(name in first.to_csv() for name in ("modabs", "untuned", "lead"))
    assert {code[-1] for code, entry in codes.items() if entry["system"] == "modabs"} == set("ABC")
    assert rating_tables(study.out) == []


def test_filled_sheets_are_kept_and_read_back(study, write_sheets):
    folder = write_sheets()
    codes = json.loads((folder / "key.json").read_text())["codes"]
    for rater, rating in [(1, 5), (2, 4)]:
        sheet = pd.read_csv(folder / f"rater-{rater}.csv")
        ours = sheet.code.map(lambda code: codes[code]["system"] == "modabs")
        sheet.assign(fluency=np.where(ours, rating, 2), rank=np.where(ours, 1, 2)).to_csv(
            folder / f"rater-{rater}.csv"
        )
    write_sheets()
    [table] = rating_tables(study.out)
    cells = table.cells.set_index("System")

    assert cells.Fluency[["modabs", "lead"]].tolist() == ["4.50 (0.50)", "2.00 (0.00)"]
    assert cells.Rank["Agreement"] == "1.00"
    assert "30 items and 2 raters" in table.notes[0]


def test_a_sheet_may_come_back_as_a_spreadsheet_saves_it(study, write_sheets):
    file = write_sheets() / "rater-1.csv"
    sheet = (
        pd.read_csv(file).assign(aspect_quality=" 4 ").rename(columns={"aspect_quality": "Aspect quality"})
    )
    file.write_text(sheet.to_csv(sep=";", index=False) + ";" * 9 + "\n", encoding="utf-8-sig")

    assert rating_tables(study.out)[0].cells["Aspect quality"][0] == "4.00 (0.00)"


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("fluency", 6, "fluency must be"),
        ("rank", 4, "from 1 to 3"),
        ("relevance", "good", "relevance must be"),
        ("code", "1A", "repeated or unknown"),
    ],
)
def test_a_wrongly_filled_sheet_is_refused(study, write_sheets, column, value, message):
    sheet = write_sheets() / "rater-1.csv"
    pd.read_csv(sheet).assign(**{column: value}).to_csv(sheet)
    with pytest.raises(CondsumError, match=rf"rater-1\.csv.*{message}"):
        rating_tables(study.out)


def test_agreement_by_hand():
    # Within items, the ordered pairs' squared differences are 2, 0 and 0; the lone rating cannot count.
    ratings = pd.Series([1, 2, 3, 3, 4, 4, np.nan, 5], index=list("aabbccdd"))
    values = np.array([1, 2, 3, 3, 4, 4])
    expected = ((values[:, None] - values) ** 2).sum() / (6 * 5)

    assert krippendorff_alpha(ratings) == pytest.approx(1 - (2 / 6) / expected)


def filled(file, fluency):
    sheet = pd.read_csv(file)
    sheet = sheet.assign(fluency=fluency, relevance=sheet.code.map(lambda code: "ABC".index(code[-1]) + 1))
    sheet.to_csv(file, index=False)
    return sheet


def test_a_copy_of_a_sheet_is_not_another_rater(study, write_sheets):
    folder = write_sheets()
    sheet, _ = filled(folder / "rater-1.csv", 5), filled(folder / "rater-2.csv", 2)
    [before] = rating_tables(study.out)
    half_done = sheet.assign(fluency=np.nan)
    copies = {
        "rater-1 (1).csv": sheet,
        "Copy of Rater-1.CSV": half_done.sort_values("code"),
        "rater-1_final.csv": sheet[:10],
        "rater-9.csv": sheet,
        "backup.csv": half_done,
        "sorted.csv": sheet.sort_values("code"),
    }
    (folder / "._rater-1.csv").write_bytes(b"\0\5\x16\7")

    for name, copy in copies.items():
        copy.to_csv(folder / name, index=False)
        [table] = rating_tables(study.out)
        (folder / name).unlink()

        assert table.cells.equals(before.cells)
        assert "2 raters" in table.notes[0]
        assert f"rater-1.csv and {name} are one rater's" in table.notes[-1]


def test_a_sheet_downloaded_beside_the_blank_one_counts(study, write_sheets):
    folder = write_sheets()
    pd.read_csv(folder / "rater-1.csv").assign(fluency=4).to_csv(folder / "rater-1 (1).csv")

    assert "30 items and 1 rater." in rating_tables(study.out)[0].notes[0]


def test_raters_who_agree_or_sort_alike_stay_apart(study, write_sheets):
    folder = write_sheets()
    for rater in (1, 2, 3):
        filled(folder / f"rater-{rater}.csv", 5)
    assert "3 raters" in rating_tables(study.out)[0].notes[0]

    for rater in (1, 2):
        filled(folder / f"rater-{rater}.csv", rater).sort_values("code").to_csv(folder / f"rater-{rater}.csv")
    (folder / "rater-3.csv").rename(folder / "ana.csv")
    assert "3 raters" in rating_tables(study.out)[0].notes[0]


@pytest.mark.parametrize("name", ["rater-1 (1).csv", "corrected.csv"])
def test_copies_that_disagree_are_refused(study, write_sheets, name):
    folder = write_sheets()
    sheet = filled(folder / "rater-1.csv", 5)
    sheet.loc[sheet.code == "7B", "fluency"] = 4
    sheet.to_csv(folder / name)

    with pytest.raises(CondsumError, match=r"rater-1\.csv and .* differ at code 7B"):
        rating_tables(study.out)


def test_ratings_of_a_run_that_has_been_replaced_are_marked(study, write_sheets):
    sheet = write_sheets() / "rater-1.csv"
    pd.read_csv(sheet).assign(fluency=4).to_csv(sheet, index=False)

    def rated():
        return rating_tables(study.out, Scoreboard(study.out))[0].cells["System"].tolist()

    assert rated() == ["lead", "modabs", "untuned t5-small", "Agreement"]
    shutil.rmtree(study.out / "runs")
    study.add_run("modabs", test=0)
    study.evaluate(test_sets=["demo_aspects"])
    assert rated() == ["lead", "modabs (out of date)", "untuned t5-small", "Agreement"]
