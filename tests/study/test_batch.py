"""`condsum summarize --input --output`."""

import json
import shutil
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

import condsum_lib as cs
from condsum_lib.data import Prompt
from condsum_lib.models.loading import LoadedModel, TaskPrompt
from condsum_lib.study import summarize as batch
from condsum_lib.study.cli import main

ROWS = [
    {"id": f"d{n}", "question": "", "document": f"Café {n} opens at nine. It sells bread, tea and soup."}
    for n in range(7)
]
WHOLE = "".join(f'{{"id": "d{n}", "summary": "Café {n} opens at nine."}}\n' for n in range(7)).encode()
OUTPUT = Path("out.jsonl")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(batch, "_SAVE_EVERY", {"cpu": 3, "cuda": 3})
    save(ROWS)


@pytest.fixture
def summarized(monkeypatch):
    """The ids of each chunk that the model is given."""
    chunks, summaries = [], LoadedModel.summaries

    def spy(self, records, *arguments):
        chunks.append([record["id"] for record in records])
        return summaries(self, records, *arguments)

    monkeypatch.setattr(LoadedModel, "summaries", spy)
    return chunks


def save(rows):
    pd.DataFrame(rows).to_csv("docs.csv", index=False)


def summarize(*flags, source="docs.csv"):
    """With no model and no question, a summary is its document's opening, and nothing is loaded."""
    return main(["summarize", "--input", source, "--output", str(OUTPUT), *flags])


def test_every_format_gives_the_same_file():
    frame = pd.DataFrame(ROWS)
    frame.rename(columns=str.title).to_csv("excel.csv", sep=";", encoding="cp1252", lineterminator="\r\n")
    frame.to_csv("docs.tsv.gz", sep="\t")
    frame.to_json("docs.json", orient="records")
    frame.to_json("docs.jsonl", orient="records", lines=True)
    frame.to_parquet("docs.parquet")
    frame.to_excel("docs.xlsx")
    Path("texts/document").mkdir(parents=True)
    for row in ROWS:
        Path(f"texts/document/{row['id']}.txt").write_text(row["document"], encoding="utf-8")
    Path("reader.py").write_text(f"def rows(path):\n    return {ROWS!a}\n")
    sources = {
        name: [] for name in ("docs.tsv.gz", "docs.json", "docs.jsonl", "docs.parquet", "docs.xlsx", "texts")
    }
    sources |= {"excel.csv": ["--set", "encoding=cp1252"], "reader.py": ["--set", "reader=reader.py:rows"]}

    for source, flags in sources.items():
        assert summarize(*flags, source=source) == 0
        assert OUTPUT.read_bytes() == WHOLE
        OUTPUT.unlink()


def test_a_model_is_loaded_once_and_gives_each_row_its_own_summary(tiny_models, monkeypatch, capsys):
    rows = [ROWS[0] | {"question": "When?"}, ROWS[1] | {"document": ""}, *ROWS[2:4]]
    rows[3] = rows[3] | {"document": "Fog. " * 600}
    save(rows)
    monkeypatch.setattr("condsum_lib.models.loading.choose_prompt", lambda *_: TaskPrompt(Prompt(name=""), 6))
    model, loads = cs.load(tiny_models["t5"], "fp32"), []
    monkeypatch.setattr("condsum_lib.models.loading.load", lambda name: loads.append(name) or model)

    assert summarize("--model", tiny_models["t5"], "--question", "What?") == 0

    told = capsys.readouterr().err
    expected = [
        row["document"] and model.summarize(row["document"], row["question"] or "What?") for row in rows
    ]
    assert [json.loads(line)["summary"] for line in OUTPUT.read_bytes().splitlines()] == expected
    assert len(loads) == 1
    assert "only part of 1 of these" in told
    assert f"{expected.count('')} of these rows have an empty summary" in told

    save([*rows, ROWS[4], ROWS[5] | {"document": "今天下雨。" * 9}])
    assert summarize("--model", tiny_models["t5"], "--question", "What?") == 2
    assert "docs.csv, row 7 are outside this model's vocabulary" in capsys.readouterr().err


def test_decoding_settings_shape_the_summaries_and_are_recorded(tiny_models, capsys):
    save(ROWS[:1])
    Path("text.txt").write_text(ROWS[0]["document"], encoding="utf-8")
    model = cs.load(tiny_models["t5"])
    expected = model.summarize(ROWS[0]["document"], quote=True, min_new_tokens=100)
    assert expected == ROWS[0]["document"]
    flags = ["--model", tiny_models["t5"], "--decoding", "quote=true", "--decoding", "min_new_tokens=100"]

    assert main(["summarize", "text.txt", *flags]) == 0
    assert capsys.readouterr().out == f"{expected}\n"
    assert summarize(*flags) == 0
    assert json.loads(OUTPUT.read_bytes())["summary"] == expected
    assert summarize(*flags[:2], *flags[4:], *flags[2:4]) == 0  # the same settings, in another order
    assert summarize(*flags[:4]) == 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--decoding", "num_beams=2"], "needs --model"),
        (["--model", "never/loaded", "--decoding", "num_beam=2"], "num_beams"),
        (["--model", "never/loaded", "--decoding", "num_beams=many"], "num_beams cannot be 'many'"),
    ],
)
def test_a_wrong_decoding_setting_is_refused_before_any_work(flags, cause, capsys):
    assert summarize(*flags) == 2
    assert cause in capsys.readouterr().err


def test_a_file_cut_at_any_byte_resumes_to_the_whole(summarized):
    assert summarize() == 0
    assert summarized == [["d0", "d1", "d2"], ["d3", "d4", "d5"], ["d6"]]
    line = len(WHOLE) // 7

    for length in [0, 2, *range(line - 2, 2 * line + 1), len(WHOLE) - 1, len(WHOLE)]:
        OUTPUT.write_bytes(WHOLE[:length])
        summarized.clear()
        assert summarize() == 0
        assert OUTPUT.read_bytes() == WHOLE
        assert sum(map(len, summarized)) == 7 - (length + 1) // line


def test_added_rows_and_a_copied_output_resume(summarized, capsys):
    save(ROWS[:4])
    OUTPUT.write_bytes(WHOLE[:60])

    assert summarize() == 0
    save(ROWS)
    assert summarize() == 0

    assert summarized == [["d1", "d2", "d3"], ["d4", "d5", "d6"]]
    assert OUTPUT.read_bytes() == WHOLE
    assert "no record of which model" in capsys.readouterr().err


@pytest.mark.parametrize(
    "content",
    [
        b"My notes",
        b"My notes\n",
        b'{"id": "d0", "text": "Mine."}',
        b'{"id": "x", "summary": ""}\n',
        b"{",
        b"\xff",
        WHOLE,
    ],
)
def test_a_file_of_the_users_is_refused_and_untouched(content, capsys):
    OUTPUT.write_bytes(content)

    assert summarize() == 2

    assert "is not condsum's output" in capsys.readouterr().err
    assert OUTPUT.read_bytes() == content


def test_summaries_of_another_model_question_or_text_are_not_resumed(tiny_models, capsys):
    assert summarize() == 0
    OUTPUT.write_bytes(WHOLE[:60])

    assert [summarize("--question", "Why?"), summarize("--model", tiny_models["t5"])] == [2, 2]
    save([ROWS[0] | {"document": "Corrected."}, *ROWS[1:]])
    assert summarize() == 2

    assert capsys.readouterr().err.count("from another model, setting, question or text") == 3
    assert OUTPUT.read_bytes() == WHOLE[:60]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([*ROWS, ROWS[0]], "row 9 repeats the id 'd0'"),
        ([{"id": "a", "documents": "Text."}], "no column 'document'"),
        (pd.DataFrame(ROWS).head(0), "has no rows"),
    ],
)
def test_a_mistake_in_the_input_is_found_before_any_work(rows, cause, capsys):
    save(rows)

    assert summarize("--model", "never/ever/loaded") == 2

    assert cause in capsys.readouterr().err
    assert not OUTPUT.exists()


@pytest.fixture
def read(monkeypatch):
    """What the model is given of each row."""
    rows = []

    def spy(self, records, *arguments):
        rows.extend((record["id"], record["condition"], *record["documents"]) for record in records)
        return ["A summary."] * len(records)

    monkeypatch.setattr(LoadedModel, "summaries", spy)
    return rows


@pytest.fixture(scope="module")
def trained_on(tiny_models, tmp_path_factory):
    """A model's folder, copied away from its run, by the `columns` of the data that it trained on."""

    @cache
    def model(**columns):
        out_dir = tmp_path_factory.mktemp("own")
        names = columns or {"condition": "condition", "documents": "documents", "references": "references"}
        rows = [{name: f"the {name} {n}" for name in names.values()} for n in range(12)]
        own = {"mine": {"rows": rows, "columns": columns}}
        cs.build(out_dir=out_dir, datasets=[], own=own, tokenizer=tiny_models["t5"])
        run = cs.train("mtft", out_dir=out_dir, model=tiny_models["t5"], epochs=1, steps_per_epoch=1)
        return str(shutil.copytree(run.model_dir, out_dir / "shared"))

    return model


ASKED = {"id": "ref", "condition": "query", "documents": "text", "references": "answer"}
UNASKED = {"documents": "text", "references": "question"}


@pytest.mark.parametrize(
    ("columns", "row", "expected"),
    [
        (ASKED, {"Ref": "a", "Query": "Why", "Text": "Fog.", "url": "x"}, ("a", "Why", "Fog.")),
        (ASKED, {"id": "a", "question": "Why", "document": "Fog."}, ("a", "Why", "Fog.")),
        (ASKED, {"query": "Why", "question": "No", "document": "Fog."}, ("1", "Why", "Fog.")),
        (ASKED, {"text": "Fog.", "answer": "Grey."}, ("1", "", "Fog.")),
        (UNASKED, {"text": "Fog.", "question": "The reference?", "topic": "x"}, ("1", "", "Fog.")),
        ({}, {"condition": "Why", "documents": "Fog."}, ("1", "Why", "Fog.")),
    ],
)
def test_a_model_reads_the_columns_that_it_trained_on(columns, row, expected, trained_on, read):
    save([row])

    assert summarize("--model", trained_on(**columns)) == 0
    assert read == [expected]


@pytest.mark.parametrize(
    ("columns", "extra", "is_refused"),
    [
        (ASKED, {"theme": "fog"}, True),
        (None, {"query": "fog"}, True),
        (None, {"Frage": "Warum?"}, True),
        (None, {"summary": "Fog."}, False),
    ],
)
def test_a_file_whose_question_would_go_unread_is_refused(
    columns, extra, is_refused, trained_on, read, capsys
):
    save([{"document": "Fog.", **extra}])
    flags = ["--model", trained_on(**columns)] if columns else []

    assert summarize(*flags) == (2 if is_refused else 0)
    assert ("would go unread" in capsys.readouterr().err) == is_refused
    assert summarize(*flags, "--question", "") == 0
    assert read == [("1", "", "Fog.")]


def test_a_question_is_read_though_the_first_row_has_none(read):
    Path("docs.jsonl").write_text('{"document": "Fog."}\n{"document": "Rain.", "question": "Why"}\n')

    assert summarize(source="docs.jsonl") == 0
    assert read == [("1", "", "Fog."), ("2", "Why", "Rain.")]
