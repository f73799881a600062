"""The user's files, as people save them."""

import csv
import datetime
import gzip
import io
import json
import re

import openpyxl
import pandas as pd
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from condsum_lib import CondsumError
from condsum_lib.data.records import MAX_RECORD_CHARACTERS, each
from condsum_lib.data.sentences import document_sentences

HEADER = ["question", "text", "summary"]
ROWS = [
    ["Which code?", 'The café\'s code, "NA"; see below.\nIt is old.', "NA"],
    ["Which room?", "Room 007 is free.", "007"],
    ["How much?", "It costs 1.50.", "1.50"],
]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def workbook(*sheets, edit=lambda sheet: None):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet() if number else book.active
        for row in rows:
            sheet.append(row)
    edit(sheet)
    book.save(saved)
    return saved.getvalue()


def format_last_cell(sheet):
    sheet["XFD1048576"].number_format = "0.00"


CLEAN = table([HEADER, *ROWS])


@pytest.fixture
def read(build, own):
    """A file's examples, in order."""

    def examples(file, content, **settings):
        task = build(own={"mine": own(content, file, role="evaluate", **settings)})["mine"]
        return [[r["condition"], *r["documents"], *r["references"]] for r in each(task.split("test"))]

    return examples


SAVED = {
    "clean.csv": CLEAN,
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": table([HEADER, *ROWS], delimiter=";"),
    "hint.csv": "sep=;\n" + table([HEADER, *ROWS], delimiter=";"),
    "quoted.CSV": table([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "tabs.tsv": table([HEADER, *ROWS], delimiter="\t"),
    "header.csv": table([[" Question", "TEXT", "Summary "], *ROWS]),
    "blank-rows.csv": table([[], HEADER, ROWS[0], [], ["", "", ""], *ROWS[1:], []]),
    "title.csv": "Summary, as of May\n\n" + table([HEADER, *ROWS], delimiter=";"),
    "header-twice.csv": table([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "trailing-delimiter.csv": table([HEADER, *([*row, ""] for row in ROWS)]),
    "joined.csv": "\ufeff" + table([HEADER, ROWS[0]]) + "\ufeff" + table([HEADER, *ROWS[1:]]),
    "comma-in-name.csv": table([[*HEADER, "Notes, if any"], *([*row, ""] for row in ROWS)], delimiter=";"),
    "notes-left-off.csv": table([[*HEADER, "notes"], *ROWS]),
    "index.csv": pd.DataFrame(OBJECTS).to_csv(),
    "wrapped-header.csv": "Our data\n"
    + table([["ID\n(ours)", "question\n", *HEADER[1:]], *(["1", *r] for r in ROWS)]),
    "zipped.csv.gz": gzip.compress(CLEAN.encode()),
    "zipped.JSON.GZ": gzip.compress(json.dumps(OBJECTS).encode()),
    "zipped.parquet.gz": gzip.compress(pd.DataFrame(OBJECTS).to_parquet()),
    "formatted-corner.xlsx": workbook([HEADER, *ROWS], edit=format_last_cell),
    "list.json": OBJECTS,
    "wrapped.json": {"version": 2, "data": OBJECTS},
    "keyed.json": dict(zip("abc", OBJECTS, strict=True)),
    "number.json": json.dumps(OBJECTS).replace('"1.50"', "1.50"),
    "windows.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, OBJECTS)),
    "table.parquet": pd.DataFrame(OBJECTS).to_parquet(),
    "plain.xlsx": workbook([HEADER, *ROWS]),
    "second-sheet.xlsx": workbook([["Read me"]], [["Our data"], [], HEADER, [], *ROWS]),
    "crlf.xlsx": workbook([HEADER, *([cell.replace("\n", "_x000D_\n") for cell in row] for row in ROWS)]),
}


@pytest.mark.parametrize("file", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_examples(read, file):
    assert read(file, SAVED[file]) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_an_option_and_never_a_guess(read, encoding):
    with pytest.raises(CondsumError, match=r"mine\.csv is not utf-8 text.*`encoding`"):
        read("mine.csv", CLEAN.encode(encoding))
    assert read("mine.csv", CLEAN.encode(encoding), encoding=encoding) == ROWS


CELL = st.text("ab,;|\"'\\07é", min_size=1, max_size=8)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    rows=st.lists(st.lists(CELL, min_size=3, max_size=3), min_size=1, max_size=4),
    mark=st.sampled_from(",;\t|"),
)
def test_punctuation_in_cells_is_never_taken_for_the_delimiter(read, rows, mark):
    assert read("mine.csv", table([HEADER, *rows], delimiter=mark)) == rows


def padded(sheet):
    sheet["C2"].number_format = "000"


UNQUOTED = 'question\ttext\tsummary\nWho?\t"Stop\tHe\nHow wide?\t15"\tWide\n'
REFUSED = {
    "typo.csv": (CLEAN.replace("summary", "sumary"), "row 1 has no column 'summary'. Did you mean 'sumary'"),
    "twice.csv": ("question,text,summary,Summary\na,b,c,d\n", "row 1 has two columns named 'summary'"),
    "comma.csv": (CLEAN + "Why?,Rain, mostly,Wet\n", "row 5 has 4 cells where the header has 3"),
    "shifted.csv": ("question,text,summary,note\nWhy?,Rain, mostly,Wet,\na,b,c,\n", "row 2 has 5 cells"),
    "short.csv": ("question,text,summary,note\na,b,c,d\nWhy?,Wet,old\n", "row 3 has 3 cells"),
    "long.csv": ("question,text,summary,note\na,b,c\nWhy?,Rain, mostly,Wet\n", "row 2 has 3 cells"),
    "formula.csv": (CLEAN + "Why?,Rain,#NAME?\n", "row 5, column 'summary' holds the error #NAME"),
    "formula.xlsx": (workbook([HEADER, ["a", "b", "#REF!"]]), "row 2, column 'summary' holds the error #REF"),
    "converted.jsonl": ([OBJECTS[0] | {"text": "#WERT!"}], "line 1, column 'text' holds the error #WERT"),
    "unmarked.csv": (CLEAN.replace("é", "e").encode("utf-16-le"), "may be UTF-16 with no byte order mark"),
    "unmarked.json": (json.dumps(OBJECTS).encode("utf-16-be"), "may be UTF-16 with no byte order mark"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-20], "cannot be read.*Check that it is whole"),
    "by-column.json": (pd.DataFrame(OBJECTS).to_dict("list"), "holds no list of examples"),
    "unquoted.tsv": (UNQUOTED, "row 2 has a stray.*quoted: false"),
    "wrapped.csv": (CLEAN + "Why?,Rain\nmostly,Wet\n", "row 5 has 2 cells"),
    "quote.csv": (CLEAN + 'Why?,"Rain,Wet\na,b,c\n', "row 5 has a stray or unclosed quotation mark"),
    "long-quote.csv": (CLEAN + 'a,"b,c\n' + "Why?,Rain,Wet\n" * 150_000, "row 5.*unclosed quotation mark"),
    "empty.csv": ("", "is empty"),
    "header-only.csv": (table([HEADER]), "Add examples"),
    "broken.jsonl": (json.dumps(OBJECTS[0]) + "\n{", "line 2 is not valid JSON"),
    "nested.jsonl": (
        [OBJECTS[0] | {"summary": {"en": "x"}}],
        "line 1, column 'summary' holds a dict.*summary.en",
    ),
    "surrogate.jsonl": (
        [OBJECTS[0] | {"summary": "\ud83d"}],
        "line 1, column 'summary' holds half of a surrogate",
    ),
    "text.parquet": (CLEAN, "cannot be read"),
    "text.xlsx": (CLEAN, "is not an xlsx workbook"),
    "date.xlsx": (
        workbook([HEADER, ["a", "b", datetime.date(2024, 1, 2)]]),
        "row 2, column 'summary'.*as text",
    ),
    "padded.xlsx": (workbook([HEADER, ["a", "b", 7]], edit=padded), "row 2.*7 in the format '000'"),
    "sheets.xlsx": (workbook([HEADER, *ROWS], [HEADER, *ROWS]), "several sheets. Set `sheet`"),
    "old.xls": ("", "no known format"),
}


@pytest.mark.parametrize("file", REFUSED)
def test_an_ambiguous_file_is_refused_with_its_name_row_and_cause(read, file):
    content, cause = REFUSED[file]
    with pytest.raises(CondsumError, match=f"{file}.*{cause}"):
        read(file, content)


@pytest.mark.parametrize("file", ["lookup.csv", "lookup.xlsx"])
def test_a_lookup_that_found_nothing_skips_its_row_and_says_so(read, file, capsys):
    rows = [HEADER, *ROWS, ["Why?", "Rain.", "#N/A"]]

    assert read(file, table(rows) if file.endswith(".csv") else workbook(rows)) == ROWS
    assert re.search(r"Skipped 1: nothing in summary \(first in .*row 5\)", capsys.readouterr().err)


def test_a_printed_list_stays_one_text_with_a_warning(read, capsys):
    rows = [
        ['["Help!" is a song] Whose? [1]', "[Music]", "[1, 2]"],
        ["a", "b", "['One.' \"It's two.\"]"],
        ["['Who?', 'Why?']", "c", "d"],
        ["e", "[{'turn': 'Hi.'}]", "f"],
    ]
    assert read("mine.csv", table([HEADER, *rows])) == rows
    assert re.search(r"In 3 of the rows .* a printed list.*mine.csv, row 3", capsys.readouterr().err)


def test_a_heading_and_each_of_several_documents_end_a_sentence(build, own):
    rows = [
        {"text": [f"Town {n}\r\n \r\n\r\nIt lies\nlow", "It is old"], "summary": ["A", "B"]} for n in range(3)
    ]
    aspects = own(rows, task="aspects", max_source_tokens=64, max_summary_tokens=16)
    single = {"path": aspects["path"], "columns": aspects["columns"]}
    tasks = build(own={"aspects": aspects, "single": single})

    sample, record = (task.split("train")[0] for task in tasks.values())
    assert sample["sentences"][1:] == document_sentences(record)[1:] == ["It lies low", "It is old"]


def test_a_glob_reads_its_files_in_order_and_sees_a_new_one(read, write, tmp_path):
    pattern = str(tmp_path / "parts/**/*.json")
    write("parts/b/2.json", OBJECTS[1])
    write("parts/a/1.json", OBJECTS[:1])
    write("parts/a/._1.json", b"\xff")
    assert read("unused.csv", "", path=pattern) == ROWS[:2]
    write("parts/c.json", OBJECTS[2])
    assert read("unused.csv", "", path=pattern) == ROWS


def test_quotation_marks_can_be_plain_text(read):
    assert read("mine.tsv", UNQUOTED, quoted=False) == [["Who?", '"Stop', "He"], ["How wide?", '15"', "Wide"]]


def test_datasets_with_one_templated_question_can_be_compared_by_their_documents(build, own):
    def entries(**settings):
        def rows(name):
            return [HEADER, *(["How is it dosed?", f"Leaflet {name} {n}.", f"{name}{n}"] for n in range(30))]

        return {name: own(table(rows(name)), f"{name}.csv", **settings) for name in ("one", "two")}

    with pytest.raises(CondsumError, match=r"leaves a split of one empty.*compared"):
        build(own=entries())
    assert sum(build(own=entries(compared=["documents"]))["one"].sizes.values()) == 30


def test_a_cell_merged_downwards_belongs_to_each_of_its_rows(read):
    book = workbook([HEADER, ["a", "Shared.", "b"], ["c", None, "d"]], edit=lambda s: s.merge_cells("B2:B3"))
    assert read("mine.xlsx", book) == [["a", "Shared.", "b"], ["c", "Shared.", "d"]]


def test_a_folder_has_a_subfolder_per_column(read, write, tmp_path):
    for number, row in enumerate(OBJECTS):
        for column, text in row.items():
            write(f"folder/{column}/{number}.{'txt' if number else 'TXT'}", text)
    write("folder/text/._0.txt", b"\xff")
    assert read("unused.csv", "", path=str(tmp_path / "folder")) == ROWS


@pytest.mark.parametrize("file", ["big.csv", "big.jsonl", "big.json", "big.parquet"])
def test_a_record_past_the_limit_is_refused(read, file):
    frame = pd.DataFrame([OBJECTS[1], OBJECTS[1] | {"text": "x" * (MAX_RECORD_CHARACTERS + 1)}])
    writers = {"big.csv": frame.to_csv, "big.parquet": frame.to_parquet}
    with pytest.raises(CondsumError, match=rf"{file}, \w+ [23] holds more than 2,000,000 characters"):
        read(file, writers.get(file, lambda: frame.to_dict("records"))())


def test_skipped_rows_are_counted_by_reason(build, own):
    rows = [HEADER, *ROWS, ["a", "", "c"], ["a", "b", " "], ["d", "e", ""]]
    skipped = build(own={"mine": own(table(rows), "mine.csv", role="evaluate")})["mine"].skipped

    assert {why: [where.split(", ")[-1] for where in s.examples] for why, s in skipped.items()} == {
        "nothing in text": ["row 5"],
        "nothing in summary": ["row 6", "row 7"],
    }


def test_a_row_is_kept_however_long_its_question(read):
    rows = [["Why? " * 999 + "Why?", "Rain.", "Wet"]]
    assert read("mine.csv", table([HEADER, *rows])) == rows


def test_questions_come_with_or_without_a_document(build, own):
    rows = [{"q": "Wet?", "text": text, "options": ["yes", "no"], "a": "yes"} for text in ("Rain.", "")]
    columns = {"condition": "q", "choices": "options", "references": "a"}
    entries = {
        "some": own(rows, task="answer", role="evaluate", columns=columns | {"documents": "text"}),
        "none": own(rows, task="answer", role="evaluate", columns=columns),
    }
    prompts = [t.prompt.render(r) for t in build(own=entries).values() for r in each(t.split("test"))]

    assert prompts[:3] == [
        "some question: Wet? context: Rain. choice1: yes choice2: no",
        "some question: Wet? choice1: yes choice2: no",
        "none question: Wet? choice1: yes choice2: no",
    ]


def test_a_row_can_be_an_aspect_sample_and_name_its_split(build, own):
    splits = ["Train", "dev", "test"]
    rows = [
        ["split", "text", "pros", "cons"],
        *([s, f"It is {s}. It is slow.", "Good", "Slow"] for s in splits),
    ]
    columns = {"split": "split", "documents": "text", "references": ["pros", "cons"]}
    task = build(own={"mine": own(table(rows), "mine.csv", task="aspects", columns=columns)})["mine"]
    (sample,) = each(task.split("validation"))

    assert (sample["sentences"], sample["references"]) == (["It is dev.", "It is slow."], ["Good", "Slow"])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"path": "nowhere.csv"}, "lacks .*nowhere.csv. Check `path`"),
        ({"columns": {"document": "text", "references": "summary"}}, "Did you mean 'documents'"),
        ({"path": "nowhere/*.csv"}, r"lacks .*nowhere.\*\.csv. Check `path`"),
        ({"hub": "lab/notes"}, "exactly one of path, hub and catalog"),
        ({"path": None, "catalog": "squad"}, "has its own columns"),
        ({"max_source_tokens": 64}, "only task: aspects takes"),
        ({"template": "summarize: {documents}"}, "lacks {condition}"),
        ({"encoding": "ansi-ish"}, "name an encoding"),
    ],
)
def test_a_wrong_entry_is_refused_with_the_cause(build, own, settings, cause):
    with pytest.raises(CondsumError, match=cause):
        build(own={"mine": own(OBJECTS, **settings)})


def test_the_own_data_studys_spreadsheet_splits_by_document(build, root, monkeypatch):
    monkeypatch.chdir(root)
    study = yaml.safe_load((root / "params/own-data/01_build_data.yaml").read_bytes())
    task = build(own=study["own"])["mine"]
    documents = [{r["documents"][0] for r in each(task.split(split))} for split in task.sizes]

    assert (sum(task.sizes.values()), len(documents), task.skipped) == (45, 3, {})
    assert sum(map(len, documents)) == len(set().union(*documents)) < 45
