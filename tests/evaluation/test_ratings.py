"""The ratings here are made up, to test the arithmetic."""

import json

import numpy as np
import pandas as pd
import pytest

from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.ratings import krippendorff_alpha
from condsum_lib.evaluation.reporting import Scoreboard, rating_tables
from condsum_lib.evaluation.scoring import side_by_side, write_rating_sheets


@pytest.fixture
def write_sheets(study):
    study.add_run("modabs")
    items = study.evaluate(test_sets=["demo_aspects"])[0]
    results = side_by_side(Scoreboard(study.out), items)
    return lambda: write_rating_sheets(items, results, study.out, raters=3, count=30)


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
