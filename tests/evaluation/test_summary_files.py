import gzip
import json

import pytest

from condsum_lib import CondsumError
from condsum_lib.data.readers.summary_files import read_sources, read_summaries
from condsum_lib.evaluation import score_files, signatures


@pytest.fixture
def write(tmp_path):
    def written(name, content):
        if isinstance(content, dict):
            content = "".join(
                json.dumps({"id": key, "summary": value}) + "\n" for key, value in content.items()
            )
        suffix = ".jsonl" if content.startswith("{") else ".txt"
        path = tmp_path / f"{name}{suffix}"
        path.write_text(content, encoding="utf-8", newline="")
        return path

    return written


def test_an_empty_prediction_scores_zero_and_is_counted(write, capfd):
    scores = score_files(write("p", "a b c d\n\n"), [write("r", "a b c d\ne  f\n")])

    assert [scores[metric] for metric in ("rouge1", "rougeLsum", "coco_rougeL")] == [50, 50, 50]
    assert scores["bleu4"] == pytest.approx(60.653, abs=1e-3)  # only the brevity penalty: exp(1 - 6/4)
    assert "1 of 2 predictions are empty" in capfd.readouterr().err


def test_jsonl_is_matched_by_id_and_lists_are_aligned(write):
    scores = score_files(
        write("p", {2: ["c"], 1: ["b b", "a a"]}), [write("r", {"1": ["a a", "b b"], "2": ["c", "d"]})]
    )
    assert scores == {"rouge1": 75, "rouge2": 50, "rougeL": 75, "abs_aspect_diff": 0.5}


def test_items_may_have_different_numbers_of_references(write):
    references = [write("r1", "x\nb\n"), write("r2", "a\n\n")]
    assert score_files(write("p", "a\nb"), references, ["rouge1"]) == {"rouge1": 100}


def test_jsonl_under_another_name_is_not_scored_as_prose(write, tmp_path):
    renamed = write("p", {1: "cats"}).rename(tmp_path / "predictions.out")
    assert score_files(renamed, [write("r", {1: "dogs"})], ["rouge1"]) == {"rouge1": 0}
    assert score_files(renamed, [write("r", {1: "cats"})], ["rouge1"]) == {"rouge1": 100}


def test_a_signature_says_whether_aspects_were_aligned(write):
    assert "aligned" in signatures(["rouge1"], [write("r", {1: ["a", "b"]})])["rouge1"]
    assert "aligned" not in signatures(["rouge1"], [write("r", {1: "a"})])["rouge1"]


def test_only_a_line_feed_ends_an_item(write):
    scores = score_files(
        write("p", "\ufeffa\u2028b\rc\x85d\fe\r\nf\r\n"), [write("r", "a b c d e\nf\n")], ["coco_rougeL"]
    )
    assert scores == {"coco_rougeL": 100}


def test_sources_and_gzipped_files_have_the_same_items(tmp_path):
    (text := tmp_path / "a.txt.gz").write_bytes(gzip.compress(b"a\rb\r\nc\n"))
    (table := tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"id,summary\n"))

    assert read_sources(text).summaries == read_summaries(text).summaries == {"1": "a\rb", "2": "c"}
    with pytest.raises(CondsumError, match="is a table"):
        read_summaries(table)


def test_files_in_another_script_are_scored_with_no_remark(write, capfd):
    assert score_files(write("p", "天气很好"), [write("r", "天气很好")])["rouge2"] == 100
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("predictions", "references", "metrics", "message"),
    [
        ("a\n", "a\nb\n", None, r"p\.txt has 1 items, but .*r\.txt has 2"),
        ({"a": "x", "c": "x"}, {"a": "x", "b": "x"}, None, r"lacks 1 \('b'\) and adds 1 \('c'\)"),
        (
            '{"id": 1, "summary": "a"}\n{"id": 1, "summary": "a"}',
            {1: "a"},
            None,
            "line 2: id '1' is used twice",
        ),
        ('{"id": 1, "summary": null}', {1: "a"}, None, "line 1: expected JSON"),
        ('{"id": 1', {1: "a"}, None, "line 1: expected JSON"),
        ({1: "a"}, {1: ["a"]}, None, "item 1: the summary must be a list"),
        ({1: ["a"]}, {1: "a"}, None, "must be one string"),
        ("a\nb\n", "a\n\n", None, "item 2: no reference"),
        ("a\0b\0", "a", None, "may be UTF-16"),
        ("", "", None, "holds no references"),
        ("a", "a", ["rougel"], "Did you mean 'rougeL'"),
        ("a", "a", ["abs_aspect_diff"], "scores lists of aspects"),
        ({1: ["a"]}, {1: ["a"]}, ["bleu4"], "scores single summaries"),
        ("a", "a", ["gms"], "need word vectors"),
    ],
)
def test_mistakes_are_refused_by_name(write, predictions, references, metrics, message):
    with pytest.raises(CondsumError, match=message):
        score_files(write("p", predictions), [write("r", references)], metrics)


def test_unreadable_files_are_refused(write, tmp_path):
    with pytest.raises(CondsumError, match=r"Cannot read .*absent"):
        score_files(tmp_path / "absent.txt", [write("r", "a")])
    (tmp_path / "latin.txt").write_bytes(b"caf\xe9")
    with pytest.raises(CondsumError, match="not UTF-8"):
        score_files(tmp_path / "latin.txt", [write("r", "a")])


def test_structured_files_are_never_scored_as_prose(tmp_path):
    (tmp_path / "table.csv").write_text("id,summary\n1,Rain.\n")
    (tmp_path / "spaced.out").write_text('{ "id": 7, "summary": "Rain." }\n')

    with pytest.raises(CondsumError, match=r"table\.csv is a table"):
        read_summaries(tmp_path / "table.csv")
    assert read_summaries(tmp_path / "spaced.out").summaries == {"7": "Rain."}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        pytest.param("word " * 100_000, "100,000 words, and the limit is 10,000", id="words"),
        pytest.param("a,b;" * 6000, "12,000 words", id="punctuation"),
        pytest.param("字" * 12_000, "12,000 words", id="no spaces"),
        pytest.param("x" * 100_001, "100,001 characters", id="characters"),
        pytest.param('{"id": 1, "summary": [' + '"a", ' * 200 + '"a"]}', "201 aspects", id="aspects"),
        pytest.param('{"id": 1, "summary": ' + "[" * 100_000, "expected JSON", id="nesting"),
    ],
)
def test_an_item_past_a_limit_is_refused_before_any_scoring(tmp_path, line, cause):
    (file := tmp_path / "long.txt").write_text(line, encoding="utf-8")
    with pytest.raises(CondsumError, match=f"line 1: .*{cause}"):
        score_files(file, [file])
