"""Own data that comes from a user's function, or whose rows use the fields' own names."""

import pytest

from condsum_lib import CondsumError
from condsum_lib.data.records import each

READER = """
def pairs(path):
    for line in path.read_text().splitlines():
        text, summary = line.split(" => ")
        yield {"documents": text, "references": summary}
"""
LINES = "".join(f"Text number {n}. => Gist {n}.\n" for n in range(20))


def references(task):
    return sorted(record["references"][0] for split in task.sizes for record in each(task.split(split)))


@pytest.fixture
def with_reader(build, write):
    def built(source=READER, **settings):
        entry = {"path": write("pairs.log", LINES), "reader": write("readers.py", source) + ":pairs"}
        return build(own={"mine": entry | settings})["mine"]

    return built


def test_a_dataset_is_rebuilt_when_its_readers_file_changes_and_only_then(with_reader, write, capsys):
    first = with_reader()
    assert references(first) == sorted(f"Gist {n}." for n in range(20))
    write("out/runs/any/manifest.json", {})  # once there are runs, only a changed input rebuilds
    capsys.readouterr()
    assert with_reader().fingerprint == first.fingerprint
    assert "Building" not in capsys.readouterr().err

    edited = with_reader(READER.replace(": summary", ": summary.upper()"))

    assert references(edited) == sorted(f"GIST {n}." for n in range(20))


def test_a_reader_takes_arguments_and_another_value_rebuilds(with_reader, write):
    source = READER.replace("path)", "path, mark)").replace(": summary", ": summary + mark")
    reader = write("marking.py", source) + ":pairs"
    for mark in "!?":
        assert references(with_reader(reader={"class": reader, "mark": mark}))[0] == f"Gist 0.{mark}"


def test_columns_map_a_readers_rows_as_they_map_a_files(with_reader):
    renamed = READER.replace('"documents"', '"Text"').replace('"references"', '"gist"')

    mapped = with_reader(renamed, columns={"documents": "text", "references": "gist"})

    assert mapped.fingerprint == with_reader().fingerprint


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("def pairs", "def pair", "no function named pairs. Did you mean 'pair'"),
        ("def pairs", "def def", "cannot be loaded. SyntaxError"),
        ('" => "', '" -> "', "failed on .*pairs.log. ValueError.*line 4 of readers.py"),
        ("yield {", "yield text or {", "row 1 from .* is not an object"),
        ("yield {", 'yield {"question": "Why?", ', "has 'question', which this task does not read"),
        ("yield {", 'yield {"choices": ["a"], ', "has 'choices', which this task does not read"),
        ('"references"', '"summary"', "has no column 'references'"),
    ],
)
def test_a_faulty_reader_is_refused_with_the_cause(with_reader, old, new, cause):
    with pytest.raises(CondsumError, match=cause):
        with_reader(READER.replace(old, new))


def test_a_field_that_only_later_rows_have_is_read(build, write):
    rows = [{"documents": f"Text {n}.", "references": ["Gist."], "split": "train"} for n in range(20)]
    rows.append({"condition": "Why?", "documents": "Last.", "references": "So.", "split": "test"})

    task = build(own={"mine": {"path": write("rows.jsonl", rows)}})["mine"]

    assert task.split("test")["condition"] == ["Why?"]
