"""Human ratings, as in MODABS's Table 3: blind sheets out, means and agreement back."""

import csv
import random
import re
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd

from condsum_lib.data.readers.summary_files import parts
from condsum_lib.data.records import source_text
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.export import ScoreLine, Table, TableLayout, write_csv
from condsum_lib.evaluation.items import Items
from condsum_lib.evaluation.results import Result
from condsum_lib.evaluation.scoreboard import Scoreboard
from condsum_lib.evaluation.tables import number
from condsum_lib.support import migrate
from condsum_lib.support.files import digest
from condsum_lib.support.progress import say
from condsum_lib.support.stamp import read_json, write_versioned

CRITERIA = ("coherence", "consistency", "fluency", "relevance", "aspect_quality", "rank")
_CELL_CHARACTERS = 32_000  # a spreadsheet's cell holds no more
_RATER_NUMBER = re.compile(r"rater[-_ ]?(\d+)", re.IGNORECASE)

Codes = dict[str, dict[str, str]]  # by a summary's code on the sheets: its item's id, its system and its hash


def write_rating_sheets(
    items: Items, results: dict[str, Result], out_dir: Path, raters: int, count: int
) -> Path:
    """A sheet per rater, each in its own order, and the key that names the systems. Returns their folder.

    The folder is named after the summaries in it, and a sheet that exists is never written again.
    """
    rng = random.Random(items.seed)
    rows = rng.sample(range(len(items.records)), min(count, len(items.records)))
    key, blocks = {}, []
    for item, row in enumerate(rows, start=1):
        record, block = items.records[row], []
        for letter, system in zip("ABCDEFGH", rng.sample(list(results), len(results)), strict=False):
            summary = results[system].predictions[row]
            key[f"{item}{letter}"] = {"id": record["id"], "system": system, "summary": digest(summary)}
            block.append({
                "code": f"{item}{letter}",
                "condition": record.get("condition", ""),
                "source": source_text(record)[:_CELL_CHARACTERS],
                "summary": "\n".join(parts(summary)),
            })  # fmt: skip
        blocks.append(block)
    folder = out_dir / "ratings" / f"{items.task.name}-{digest(blocks)[:8]}"
    label = next(iter(results.values())).dataset.label
    write_versioned(folder / "key.json", {"dataset": label, "codes": key})
    for rater in range(1, raters + 1):
        lines = []
        for block in rng.sample(blocks, len(blocks)):  # an item's summaries stay together
            lines += rng.sample(block, len(block))
        if not (sheet := folder / f"rater-{rater}.csv").exists():
            blank = pd.DataFrame(lines).assign(**dict.fromkeys(CRITERIA, ""))
            write_csv(blank, sheet, encoding="utf-8-sig")  # the mark tells Excel that it is UTF-8
    return folder


def rating_tables(out_dir: Path, board: Scoreboard | None = None) -> list[Table]:
    """A table for each folder of sheets in which someone has filled something in.

    Given the board, a system is marked if no current one writes the summaries that were rated.
    """
    tables, layout = [], board.layout if board else TableLayout()
    for key_file in sorted(out_dir.glob("ratings/*/key.json")):
        advice = "Run notebook 05_evaluate again to restore it."
        dataset, codes = read_json(key_file, advice, itemgetter("dataset", "codes"), migrate.rating_key)
        folder = key_file.parent
        for workbook in folder.glob("rater-*.xls*"):
            say(f"{workbook} is not read. Save it as CSV, in UTF-8, for its ratings to count.")
        if raters := _sheets_by_rater(folder, codes):
            outdated = _outdated_systems(board, dataset, codes) if board else set()
            tables.append(_rating_table(folder.name, dataset, raters, codes, outdated, layout))
    return tables


def _outdated_systems(board: Scoreboard, label: str, codes: Codes) -> set[str]:
    """Those whose rated summaries, as far as the key has their hashes, no current system writes."""
    current = [
        set(zip(dataset.ids, map(digest, result.predictions), strict=True))
        for dataset in board.datasets
        if dataset.label == label
        for system in board.system_results(dataset)
        if not system.freshness.is_out_of_date
        for result in system.results
    ]
    rated: dict[str, set[tuple[str, str]]] = {entry["system"]: set() for entry in codes.values()}
    for entry in codes.values():
        if entry["summary"]:
            rated[entry["system"]].add((entry["id"], entry["summary"]))
    return {system for system, pairs in rated.items() if not any(pairs <= written for written in current)}


@dataclass(frozen=True)
class _Sheet:
    file: Path
    ratings: pd.DataFrame  # by code, in the file's order

    @property
    def rater(self) -> int | None:
        found = _RATER_NUMBER.search(self.file.stem)
        return int(found[1]) if found else None

    def shares_rater_with(self, other: "_Sheet") -> bool:
        """Browsers and file managers keep the number in a copy's name. A renamed copy keeps its content.

        Each rater's sheet was written in an order of its own, but raters may sort theirs alike.
        """
        same_order = self.ratings.index.equals(other.ratings.index)
        same_ratings = self.ratings.sort_index().equals(other.ratings.sort_index())
        if self.rater is None or other.rater is None:
            return same_order or same_ratings
        return self.rater == other.rater or (same_order and same_ratings)


def _sheets_by_rater(folder: Path, codes: Codes) -> list[list[_Sheet]]:
    """The filled sheets, with the copies of each beside it."""
    files = folder.glob("[!.~]*.[cC][sS][vV]")  # not those that macOS and Excel leave beside a file
    sheets = [_Sheet(file, _read_sheet(file, codes)) for file in files]
    sheets.sort(key=lambda sheet: (sheet.rater is None, len(sheet.file.name), sheet.file.name))
    raters: list[list[_Sheet]] = []
    for sheet in sheets:
        if sheet.ratings.isna().all(axis=None):
            continue
        for copies in raters:
            if any(sheet.shares_rater_with(copy) for copy in copies):
                copies.append(sheet)
                break
        else:
            raters.append([sheet])
    return raters


def _merged(copies: list[_Sheet]) -> pd.DataFrame:
    """One rater's ratings. A copy may have more of them filled in, but may not contradict another."""
    by_code = pd.concat(sheet.ratings for sheet in copies).groupby(level=0)
    disputed = (by_code.nunique() > 1).any(axis=1)
    if disputed.any():
        raise CondsumError(
            f"{_names(copies)} in {copies[0].file.parent} are copies of one rater's sheet, but they "
            f"differ at code {disputed.idxmax()}. Keep only the right one there. If they are from different "
            "people, name each rater-N.csv, with a number of its own."
        )
    return by_code.first()


def _names(sheets: list[_Sheet]) -> str:
    return " and ".join(sheet.file.name for sheet in sheets)


def _read_sheet(file: Path, codes: Codes) -> pd.DataFrame:
    """A rater's numbers, by code. A blank cell is a rating that was not given."""
    try:
        # sep=None reads the separator off the header: spreadsheets in many locales save semicolons.
        cells = pd.read_csv(file, sep=None, engine="python", encoding="utf-8-sig", dtype=str, na_filter=False)
        cells.columns = cells.columns.str.strip().str.lower().str.replace(" ", "_")
        cells = cells[["code", *CRITERIA]].fillna("").map(str.strip)
    except (ValueError, KeyError, csv.Error) as error:
        raise CondsumError(
            f"{file} is not a rating sheet. Save it as CSV in UTF-8, with a first row that names the columns "
            f"code, {', '.join(CRITERIA)}."
        ) from error
    cells = cells[(cells != "").any(axis=1)].set_index("code")
    bad_codes = cells.index[cells.index.duplicated() | ~cells.index.isin(codes)]
    if not bad_codes.empty:
        raise CondsumError(
            f"{file}: the code {bad_codes[0]!r} is repeated or unknown. Restore the code column."
        )
    ratings = cells.apply(pd.to_numeric, errors="coerce").astype(float)
    for criterion in CRITERIA:
        top = len({entry["system"] for entry in codes.values()}) if criterion == "rank" else 5
        wrong = (cells[criterion] != "") & ~ratings[criterion].isin(range(1, top + 1))
        if wrong.any():
            code = wrong.idxmax()
            raise CondsumError(f"{file}, code {code}: {criterion} must be a whole number from 1 to {top}.")
    return ratings


def krippendorff_alpha(ratings: pd.Series) -> float:
    """Agreement on an interval scale: 1 is perfect and 0 is chance. The index names what was rated.

    >>> krippendorff_alpha(pd.Series([1, 1, 5, 5], index=list("aabb")))
    1.0
    """
    given = ratings.dropna()
    paired = given[given.index.duplicated(keep=False)]  # what only one person rated tells nothing
    if paired.nunique() < 2:
        return np.nan
    return float(1 - paired.groupby(level=0).transform("var").mean() / paired.var())


def _mean_and_deviation(ratings: pd.Series) -> str:
    mean = number(ratings.mean(), 2)
    return f"{mean} ({ratings.std():.2f})" if ratings.count() > 1 else mean


def _rating_table(
    name: str, dataset: str, raters: list[list[_Sheet]], codes: Codes, outdated: set[str], layout: TableLayout
) -> Table:
    ratings = pd.concat(map(_merged, raters))
    titles = {criterion: criterion.replace("_", " ").capitalize() for criterion in CRITERIA}
    task, _, _ = name.rpartition("-")
    lines, scores = [], []

    def record(system: str, metric: str, value: float, given: pd.Series) -> None:
        scores.append(ScoreLine(task, system, None, f"rated_{metric}", value, given.count()))

    for system, own in ratings.groupby(lambda code: codes[code]["system"]):
        means = {title: _mean_and_deviation(own[criterion]) for criterion, title in titles.items()}
        label = layout.name(str(system)) + (" (out of date)" if system in outdated else "")
        lines.append({"System": label, **means})
        for criterion in CRITERIA:
            record(label, criterion, own[criterion].mean(), own[criterion])
            record(label, f"{criterion}_sd", own[criterion].std(), own[criterion])
    agreement = {}
    for criterion, title in titles.items():
        alpha = krippendorff_alpha(ratings[criterion])
        agreement[title] = number(alpha, 2)
        record("all systems", f"{criterion}_agreement", alpha, ratings[criterion])
    lines.append({"System": "Agreement", **agreement})
    items = len({codes[code]["id"] for code in ratings.dropna(how="all").index})
    people = "1 rater" if len(raters) == 1 else f"{len(raters)} raters"
    notes = [
        f"Mean (s.d.) over {items} items and {people}. Ratings run from 1 to 5; rank 1 is best.",
        "Agreement is Krippendorff's alpha on an interval scale.",
        *(f"{_names(copies)} are one rater's, and count once." for copies in raters if len(copies) > 1),
    ]
    if outdated:
        notes.append(
            "Out of date: no current system has the summaries that were rated among its scored ones."
        )
    table = Table.of(f"modabs_table3_{name}", f"Human ratings: {dataset}", lines, notes)
    return replace(table, scores=scores)
