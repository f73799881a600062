"""Hold-outs, the cache, the stored format and deliberately bad tasks."""

import json
import os
import re
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from filelock import FileLock

from condsum_lib import CondsumError
from condsum_lib.data import open_tasks
from condsum_lib.data.records import each
from condsum_lib.lab import data as overview
from condsum_lib.support import code_hashes


def column(task, split, field):
    return [record[field][0] for record in each(task.split(split))]


@pytest.fixture
def rebuilds(build, tmp_path):
    """Build, and say whether the Arrow file of `mine` was written."""

    def run(**values):
        if (file := tmp_path / "out/data/mine/train.arrow").exists():
            os.utime(file, (0, 0))
        build(**values)
        return file.stat().st_mtime > 0

    return run


def test_rows_that_share_a_document_stay_in_one_split(build, own, articles):
    texts = [row["text"] for row in articles(20)]
    rows = [
        row | {"text": texts[n % 20].upper() if n > 40 else texts[n % 20]}
        for n, row in enumerate(articles(60))
    ]
    task = build(own={"mine": own(rows)})["mine"]
    documents = [{text.lower() for text in column(task, split, "documents")} for split in task.sizes]

    assert task.sizes == {"train": 48, "validation": 6, "test": 6}
    assert sum(map(len, documents)) == 20


def test_short_turns_link_no_rows_but_a_whole_input_or_a_long_document_does(build, own, articles):
    def meetings(count):
        usual = ["Yeah .", "Okay , so shall we all move on to the next point ?"]
        return [row | {"text": [*usual, row["text"]]} for row in articles(count)]

    train, test = meetings(20), meetings(3)
    train[0]["text"] = ["Hm .", test[0]["text"][-1]]
    train[1]["text"] = test[1]["text"] = ["Shall we start ?", "Yeah ."]
    path = {"train": own(train)["path"], "test": own(test, "test.jsonl")["path"]}
    other = own(meetings(3), "other.jsonl", role="evaluate")
    task = build(own={"mine": own(train, path=path), "other": other})["mine"]

    assert task.sizes == {"train": 16, "validation": 2, "test": 3}
    assert [skipped.count for skipped in task.skipped.values()] == [2]


def test_what_collapses_a_split_is_named(build, own, articles, capsys):
    notice = "This call is recorded. " * 10
    rows = [row | {"text": [notice, row["text"]]} for row in articles(40)]
    with pytest.raises(
        CondsumError, match=r"no validation.*40 of 40 rows share the text 'This call.*line 1\."
    ):
        build(own={"mine": own(rows)})

    build(own={"mine": own(rows + articles(1), test_share=0)}, include_text=False)
    assert re.search("only 1 validation examples.*40 of 41 rows share one text,", capsys.readouterr().err)


def test_a_held_out_item_is_not_labelled_as_a_training_row(build, own, articles):
    rows = articles(20)
    tasks = build(own={"mine": own(rows), "unseen": own(articles(1), "unseen.jsonl", role="evaluate")})
    labels = {record["references"][0]: record["id"] for record in each(tasks["mine"].split("test"))}

    assert labels == {
        row["summary"]: f"item-{n}" for n, row in enumerate(rows, 1) if row["summary"] in labels
    }
    assert tasks["unseen"].split("test")["id"] == ["item-1"]


def test_the_split_follows_the_seed_and_not_the_order_of_rows(build, own, articles):
    rows = articles(50)
    first, turned, reseeded = (
        set(column(build(own={"mine": own(order)}, data_seed=seed)["mine"], "test", "references"))
        for order, seed in [(rows, 0), (rows[::-1], 0), (rows, 1)]
    )
    assert first == turned != reseeded


def test_max_train_examples_samples_only_the_training_split(build, own, articles):
    task = build(own={"mine": own(articles(50))}, max_train_examples=7)["mine"]
    assert task.sizes == {"train": 7, "validation": 5, "test": 5}


def test_max_train_examples_can_give_a_task_its_own_size(build):
    tasks = build(datasets=["demo"], max_train_examples={"demo_facets": 7})

    assert [tasks[name].stored["train"][0] for name in ("demo_facets", "demo_answers")] == [7, 500]
    with pytest.raises(CondsumError, match="Did you mean 'demo_facets'"):
        build(datasets=["demo"], max_train_examples={"demo_facet": 7})


def test_the_cache_goes_by_content_and_not_by_time(rebuilds, own, articles):
    rows = articles(20)
    entry = own(rows)
    assert rebuilds(own={"mine": entry})
    assert not rebuilds(own={"mine": own(rows)}, seed=3, max_source_tokens=64)

    saved = Path(entry["path"]).stat()
    rows[0]["summary"] = rows[1]["summary"]
    own(rows)
    os.utime(entry["path"], ns=(saved.st_atime_ns, saved.st_mtime_ns))
    assert Path(entry["path"]).stat().st_size == saved.st_size
    assert rebuilds(own={"mine": entry})


@pytest.mark.parametrize(
    "change",
    [
        {"prompt_name": "other"},
        {"template": "{documents} asked: {condition}"},
        {"columns": {"documents": "text", "references": "question"}},
    ],
)
def test_a_new_prompt_or_mapping_rebuilds(rebuilds, own, articles, tmp_path, change):
    entry, fingerprints = own(articles(20)), set()
    for settings in (entry, entry | change):
        assert rebuilds(own={"mine": settings})
        fingerprints.add(open_tasks(tmp_path / "out")["mine"].fingerprint)
    assert len(fingerprints) == 2


def test_an_edited_reader_rebuilds_and_a_new_comment_does_not(rebuilds, own, articles, tmp_path, monkeypatch):
    library = shutil.copytree(code_hashes.PACKAGE, tmp_path / "library")
    monkeypatch.setattr(code_hashes, "PACKAGE", library)
    monkeypatch.setattr(code_hashes, "_last_hashed", {})
    entries, reader = {"mine": own(articles(20))}, library / "data/readers/columns.py"
    assert [rebuilds(own=entries), rebuilds(own=entries)] == [True, False]

    reader.write_text(reader.read_text() + "# edited\n")
    assert not rebuilds(own=entries)
    reader.write_text(reader.read_text().replace('"NFC"', '"NFKC"'))
    assert rebuilds(own=entries)


def test_another_tokenizer_rebuilds_measured_limits(rebuilds, own, articles, tiny_models):
    entries = {"mine": own(articles(40), task="aspects", disorder="merge")}
    assert [rebuilds(own=entries), rebuilds(own=entries)] == [True, False]
    assert rebuilds(own=entries, tokenizer=tiny_models["t5"])


@pytest.mark.parametrize("file", ["validation.arrow", "task.json"])
def test_a_damaged_file_is_named_and_then_rebuilt(rebuilds, own, articles, tmp_path, file):
    entries = {"mine": own(articles(20))}
    rebuilds(own=entries)
    damaged = tmp_path / "out/data/mine" / file
    damaged.write_bytes(damaged.read_bytes()[:-100])

    with pytest.raises(CondsumError, match=r"mine.* damaged"):
        open_tasks(tmp_path / "out")["mine"].split("validation")
    assert rebuilds(own=entries)


def test_a_failed_build_leaves_the_last_good_one_in_use(rebuilds, own, articles, tmp_path):
    rows = articles(20)
    rebuilds(own={"mine": own(rows)})
    before = open_tasks(tmp_path / "out")
    with pytest.raises(CondsumError, match="line 1 is not valid JSON"):
        rebuilds(own={"mine": own("{")})

    assert open_tasks(tmp_path / "out") == before
    assert "mine.jsonl has changed since mine was built" in before["mine"].staleness()
    assert not rebuilds(own={"mine": own(rows)})


def test_a_second_builder_is_refused(build, own, articles, tmp_path):
    with FileLock(tmp_path / "out/data/.lock"), pytest.raises(CondsumError, match="Another process"):
        build(own={"mine": own(articles(20))})


def test_a_split_is_plain_arrow_and_is_mapped_not_loaded(build, own, articles):
    task = build(own={"mine": own(articles(500))})["mine"]
    before = pa.total_allocated_bytes()
    records = task.split("train")

    assert pa.total_allocated_bytes() - before < records.data.nbytes / 10
    assert pa.ipc.open_stream(task.path / "train.arrow").read_all().to_pylist() == list(each(records))


def test_a_newer_format_is_refused(build, own, articles, tmp_path):
    file = build(own={"mine": own(articles(20))})["mine"].path / "task.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | {"format_version": 99}))
    with pytest.raises(CondsumError, match="newer condsum"):
        open_tasks(tmp_path / "out")


def test_shuffled_targets_give_every_example_anothers_target(build, own, articles, tmp_path):
    rows = articles(50)
    entries = {"mine": own(rows), "unseen": own(rows[:3], "unseen.jsonl", role="evaluate")}
    build(own=entries, shuffled_targets={"bad": "mine"})
    tasks = open_tasks(tmp_path / "out", role="train")
    good, bad = tasks["mine"], tasks["bad"]

    assert good.dropped  # the copy must not bring these rows back
    assert list(bad.sizes) == ["train", "validation"]
    for split in bad.sizes:
        right, wrong = column(good, split, "references"), column(bad, split, "references")
        assert column(good, split, "documents") == column(bad, split, "documents")
        assert sorted(right) == sorted(wrong)
        assert all(a != b for a, b in zip(right, wrong, strict=True))
    assert bad.prompt.name == "bad"
    assert list(overview.size_table(tasks).index) == ["mine", "bad (shuffled targets)"]


def test_shuffled_targets_are_seeded(build, own, articles, tmp_path):
    study = {"own": {"mine": own(articles(30))}, "shuffled_targets": {"bad": "mine"}}
    first, second = (build(**study, out_dir=str(tmp_path / name))["bad"] for name in "ab")
    assert first.fingerprint == second.fingerprint


@pytest.mark.parametrize(
    ("copies", "cause"),
    [
        ({"bad": "demo_facet"}, "Did you mean 'demo_facets'"),
        ({"bad": "demo_aspects"}, "not a conditional training task"),
        ({"squad": "demo_facets"}, "Two datasets have the name 'squad'"),
    ],
)
def test_a_wrong_copy_is_refused(build, copies, cause):
    with pytest.raises(CondsumError, match=cause):
        build(datasets=["demo"], shuffled_targets=copies)


def test_a_dataset_is_never_built_over_the_users_folder(build, own, articles, write, tmp_path):
    entry = own(articles(20), "data/mine/answers.jsonl")
    notes = Path(write("data/mine/notes.txt", "Collected in May."))

    with pytest.raises(CondsumError, match="files that condsum did not write"):
        build(own={"mine": entry}, out_dir=str(tmp_path))

    assert sorted(file.name for file in notes.parent.iterdir()) == ["answers.jsonl", "notes.txt"]


def test_a_rebuild_keeps_what_the_user_put_beside_the_built_files(rebuilds, own, articles, write):
    rebuilds(own={"mine": own(articles(20))})
    notes = Path(write("out/data/mine/notes.txt", "Row 3 looks odd."))

    assert rebuilds(own={"mine": own(articles(30))})
    assert notes.read_text() == "Row 3 looks odd."


def test_a_dataset_that_was_moved_and_linked_is_used_but_never_replaced(build, own, articles, tmp_path):
    rows = articles(20)
    task = build(own={"mine": own(rows)})["mine"]
    task.path.symlink_to(task.path.rename(tmp_path / "scratch"))

    assert build(own={"mine": own(rows)})["mine"].fingerprint == task.fingerprint
    with pytest.raises(CondsumError, match="They are untouched"):
        build(own={"mine": own(rows[1:])})
    assert build(own={"mine": own(rows)})["mine"].fingerprint == task.fingerprint
