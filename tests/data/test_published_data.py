"""Datasets as they are published or saved: folders of splits, chats, and objects of summaries."""

import json
from pathlib import Path

import pandas as pd
import pytest
from datasets import Dataset, DatasetDict

import condsum_lib as cs
from condsum_lib import CondsumError
from condsum_lib.config.data import FileOptions
from condsum_lib.data.readers.formats import file_rows
from condsum_lib.data.records import each

COLUMNS = {"condition": "question", "documents": "text", "references": "summary"}
CARD = """---
configs:
- config_name: {}
  data_files:
  - {{split: train, path: en/a-*}}
  - {{split: dev, path: en/b-*}}
  - {{split: test, path: en/c-*}}
- config_name: de
  data_files:
  - {{split: train, path: de/a-*}}
---
"""


@pytest.fixture
def splits(articles):
    rows = articles(12)
    rows[0]["summary"], rows[1]["summary"] = "007", "NA"
    return {"train": rows[:6], "validation": rows[6:10], "test": rows[10:]}


@pytest.fixture
def save(tmp_path, splits):
    """Write the three splits under these names, in the format that each name says."""

    def files(*names):
        for name, rows in zip(names, splits.values(), strict=True):
            path, table = tmp_path / "set" / name, pd.DataFrame(rows)
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".parquet":
                table.to_parquet(path)
            elif path.suffix == ".csv":
                table.to_csv(path, index=False)
            else:
                table.to_json(path, orient="records", lines=True)
        return tmp_path / "set"

    return files


@pytest.fixture
def keeps_its_splits(build, splits):
    def check(path, **settings):
        task = build(own={"mine": {"path": path, "columns": COLUMNS} | settings})["mine"]
        found = {split: {r["references"][0] for r in each(task.split(split))} for split in task.sizes}
        return found == {split: {row["summary"] for row in rows} for split, rows in splits.items()} and sum(
            task.sizes.values()
        ) == sum(map(len, splits.values()))

    return check


@pytest.fixture
def read(build, write):
    def examples(rows, file="mine.jsonl", **settings):
        task = build(own={"mine": {"path": write(file, rows), "role": "evaluate"} | settings})["mine"]
        return [[r["condition"], *r["documents"], *r["references"]] for r in each(task.split("test"))]

    return examples


@pytest.mark.parametrize("ending", ["", "/**/*.*"])
@pytest.mark.parametrize(
    "names",
    [
        ["train.jsonl", "val.jsonl", "test.jsonl"],
        [f"data/{split}-00000-of-00001.parquet" for split in ("train", "validation", "test")],
        ["Train.csv", "DEV.csv", "Test.jsonl.gz"],
        ["train/test_results.jsonl", "valid/0.jsonl", "test/0.jsonl"],
        ["blood_test_train.csv", "blood_test_eval.csv", "blood_test_test.csv"],
        ["TrainingSet.csv", "ValidationSet.csv", "TestSet.csv"],
    ],
)
def test_files_that_are_named_for_splits_keep_them(save, keeps_its_splits, names, ending):
    assert keeps_its_splits(f"{save(*names)}{ending}")


def test_what_describes_a_folder_is_not_read_as_rows(save, write, keeps_its_splits):
    folder = save("train.jsonl", "val.jsonl", "test.jsonl")
    for name in (
        "README.md",
        "LICENSE.txt",
        "notes/how.txt",
        "dataset_infos.json",
        ".cache/a.json",
        "get.py",
    ):
        write(f"set/{name}", "Not data.")
    assert keeps_its_splits(folder)


def test_links_keep_their_names_as_in_the_hubs_cache(save, keeps_its_splits, tmp_path):
    folder = save("train.parquet", "val.parquet", "test.parquet")
    for number, file in enumerate(list(folder.iterdir())):
        file.symlink_to(file.rename(tmp_path / f"blob{number}"))
    assert keeps_its_splits(folder)
    assert keeps_its_splits(f"{folder}/*.parquet")


def test_a_hub_downloads_card_says_which_files_are_which(save, write, keeps_its_splits):
    save("de/a-0.parquet", "de/b-0.parquet", "de/c-0.parquet")
    folder = save("en/a-0.parquet", "en/b-0.parquet", "en/c-0.parquet")
    write("set/README.md", CARD.format("en"))

    assert keeps_its_splits(folder, hub_config="en")
    write("set/README.md", CARD.format("en").replace(", path", "_sft, path"))
    assert keeps_its_splits(folder, hub_config="en")
    with pytest.raises(CondsumError, match=r"\['en', 'de'\].*Set `hub_config`"):
        keeps_its_splits(folder)


def test_a_saved_dataset_is_read_once_whatever_was_cached_in_it(splits, keeps_its_splits, tmp_path):
    saved = DatasetDict({split: Dataset.from_list(rows) for split, rows in splits.items()})
    saved.with_format("numpy", columns=["text"]).save_to_disk(tmp_path / "set", num_shards={"train": 2})
    DatasetDict.load_from_disk(tmp_path / "set").map(lambda row: {"text": "changed"})

    assert list(tmp_path.glob("set/train/cache-*.arrow"))
    assert keeps_its_splits(tmp_path / "set")


def test_a_folder_of_columns_may_stand_in_each_split(splits, write, keeps_its_splits, tmp_path):
    for split, rows in splits.items():
        for number, row in enumerate(rows):
            for column, text in row.items():
                write(f"set/{split}/{column}/{number}.txt", text)
    assert keeps_its_splits(tmp_path / "set")


@pytest.mark.parametrize("name", ["val", "valid", "dev", "Validation"])
def test_a_split_has_its_usual_names_in_a_path(save, keeps_its_splits, name):
    folder = save("a.csv", "b.csv", "c/0.csv")
    assert keeps_its_splits({"train": folder / "a.csv", name: folder / "b.csv", "test": folder / "c"})


def test_rows_in_memory_take_those_names_too(splits, tmp_path):
    rows = [{"documents": row["text"], "references": row["summary"]} for row in splits["train"]]
    own = {"mine": {"train": rows[:3], "dev": rows[3:5], "test": rows[5:]}}
    assert cs.build(out_dir=tmp_path, own=own)["mine"].sizes == {"train": 3, "validation": 2, "test": 1}


@pytest.mark.parametrize("path", [{"train": "a.csv", "holdout": "b.csv"}, {"val": "a.csv", "dev": "b.csv"}])
def test_a_split_that_is_unknown_or_given_twice_is_refused(parameters, path):
    with pytest.raises(CondsumError, match=r"no split 'holdout'|validation split a second time"):
        parameters(own={"mine": {"path": path}})


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["train.jsonl", "holdout.jsonl", "test.jsonl"], r"holdout.jsonl is named for no one split"),
        (["train.jsonl", "train_dev.jsonl", "test.jsonl"], r"train_dev.jsonl is named for no one split"),
        (["a.jsonl", "b.jsonl", "test.jsonl"], r"a.jsonl is named for no one split"),
        (["train.jsonl", "train.csv", "test.jsonl"], r"train is there in two formats"),
    ],
)
def test_files_whose_split_is_in_doubt_are_refused(save, keeps_its_splits, names, cause):
    with pytest.raises(CondsumError, match=cause):
        keeps_its_splits(save(*names))


@pytest.mark.parametrize(
    "names",
    [["1.csv", "2.csv", "3.csv"], [f"blood_test_{n}.csv" for n in "abc"], ["a.csv", "b.csv", "dev sync.csv"]],
)
def test_files_that_name_no_split_are_pooled(save, build, names):
    task = build(own={"mine": {"path": save(*names), "columns": COLUMNS}})["mine"]
    assert task.sizes == {"train": 10, "validation": 1, "test": 1}


def chat(*turns, **others):
    return {"messages": [{"role": role, "content": content} for role, content in turns], **others}


def test_a_chats_last_answer_is_the_reference_and_what_precedes_it_the_input(read):
    rows = [
        chat(("user", "Sum up: it rained."), ("assistant", "Rain."), source="forum"),
        chat(("system", "Be brief."), ("user", "A"), ("assistant", "B"), ("user", "C"), ("assistant", "D")),
        chat(("user", [{"type": "text", "text": "Sun?"}]), ("assistant", "Yes."), ("user", "Thanks.")),
        chat(("user", "No one answered.")),
    ]
    assert read(rows) == [
        ["", "Sum up: it rained.", "Rain."],
        ["", "System: Be brief.\nUser: A\nAssistant: B\nUser: C", "D"],
        ["", "Sun?", "Yes."],
    ]


def test_a_chat_with_references_of_its_own_is_read_whole(read):
    rows = [chat(("user", "Wet?"), ("assistant", "Yes."), references="They talk of rain.")]
    assert read(rows) == [["", "User: Wet?\nAssistant: Yes.", "They talk of rain."]]


def test_a_chat_can_be_an_answer_task(read):
    assert read([chat(("user", "Wet?"), ("assistant", "Yes."))], task="answer") == [["", "Wet?", "Yes."]]


@pytest.mark.parametrize("column", ["document", "documents"])
def test_a_chat_to_summarize_keeps_its_last_request_and_loses_only_a_final_answer(write, column):
    turns = [("user", "A"), ("assistant", "B"), ("user", "C")]
    file = Path(write("chats/1.jsonl", [chat(*turns), chat(*turns, ("assistant", "D"))]))

    for path in (file, file.parent):
        found = [row.text(column) for row in file_rows(path, [column], FileOptions())]
        assert found == ["User: A\nAssistant: B\nUser: C"] * 2


def test_a_text_file_goes_before_captions_of_the_same_name(read, write, tmp_path):
    write("set/documents/a.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\nAs recorded.")
    write("set/documents/a.txt", "As corrected.")
    columns = {"documents": "documents", "references": "references"}
    found = read("Gist.", "set/references/a.txt", path=tmp_path / "set", columns=columns)
    assert found == [["", "As corrected.", "Gist."]]


@pytest.mark.parametrize(
    ("columns", "each_of"),
    [
        ({"documents": "messages.content", "references": "messages.content"}, []),
        ({"documents": "{messages.role}: {messages.content}", "references": "Messages.content"}, []),
        ({"documents": "messages.content", "references": "content"}, "messages"),
        ({"documents": "title", "condition": "{title} {gist}", "references": "gist"}, []),
    ],
)
def test_a_mapping_that_shows_the_model_its_reference_is_refused(read, columns, each_of):
    rows = [chat(("user", "Wet?"), ("assistant", "Yes."), title="Rain", gist="Wet.")]
    with pytest.raises(CondsumError, match="is both the reference and a part of the input"):
        read(rows, columns=columns, each=each_of)


PAPER = {"id": "p", "body": ["We ask.", "We find."], "summary": {"aim": "Asking.", "outcome": "Finding."}}


@pytest.mark.parametrize("key", ["key", "summary.key"])
def test_each_takes_an_object_whose_keys_are_the_conditions(read, key):
    columns = {"condition": key, "documents": "{body}", "references": "summary"}
    assert read([PAPER], each="summary", columns=columns) == [
        ["aim", "We ask.\nWe find.", "Asking."],
        ["outcome", "We ask.\nWe find.", "Finding."],
    ]


def test_aclsum_is_conditional_data_with_one_entry(build, real_data):
    sections = [f"{{sentences.{section}}}" for section in ("abstract", "introduction", "conclusion")]
    columns = {"id": "id", "condition": "key", "documents": sections, "references": "summary"}
    task = build(own={"acl": {"path": real_data / "aclsum", "each": "summary", "columns": columns}})["acl"]
    paper = json.loads((real_data / "aclsum/test.jsonl").read_text(encoding="utf-8").splitlines()[0])

    assert task.sizes == {"train": 300, "validation": 150, "test": 300}
    for record, (aspect, summary) in zip(each(task.split("test")), paper["summary"].items(), strict=False):
        assert (record["condition"], record["references"]) == (aspect, [" ".join(summary.split())])
        assert record["documents"][0].split() == " ".join(paper["sentences"]["abstract"]).split()


def test_one_question_serves_every_row_that_has_none(read):
    rows = [{"documents": "Rain.", "references": "Wet."}, {"documents": "Sun.", "references": "Dry."}]
    rows[1]["condition"] = "Dry?"
    assert read(rows, question="How {wet}?") == [["How {wet}?", "Rain.", "Wet."], ["Dry?", "Sun.", "Dry."]]
    with pytest.raises(CondsumError, match="give it as `question`"):
        read(rows, columns={"condition": "How wet?", "documents": "documents", "references": "references"})


def test_datasets_that_ask_the_same_one_question_do_not_overlap(build, own, articles):
    rows, asked = articles(40), {"question": "What was decided?", "columns": COLUMNS | {"condition": None}}
    tasks = build(own={"a": own(rows[:20], "a.jsonl", **asked), "b": own(rows[20:], "b.jsonl", **asked)})
    assert [task.sizes["train"] for task in tasks.values()] == [16, 16]


def test_a_key_that_the_first_rows_leave_out_is_an_empty_cell(read):
    rows = [{"instruction": f"Say {n}.", "output": str(n)} for n in range(2000)]
    rows.append({"instruction": "Shorten.", "input": "It rained.", "output": "Rain."})
    columns = {"condition": "instruction", "documents": "input", "references": "output"}

    found = read(rows, "alpaca.json", task="answer", columns=columns)

    assert (found[0], found[-1]) == (["Say 0.", "0"], ["Shorten.", "It rained.", "Rain."])
    with pytest.raises(CondsumError, match="item 1 has no column 'context'"):
        read(rows, "alpaca.json", task="answer", columns=columns | {"documents": "context"})


def test_an_answer_must_be_one_of_its_choices(read):
    rows = [{"condition": "Wet?", "choices": ["Yes", "No"], "references": answer} for answer in ("yes.", "A")]
    assert read(rows[:1], task="answer") == [["Wet?", "yes."]]
    with pytest.raises(CondsumError, match="line 2 has a reference that is none of its choices"):
        read(rows, task="answer")


@pytest.mark.parametrize("depth", [101, 500, 900, 990, 100_000])
@pytest.mark.parametrize("file", ["deep.jsonl", "deep.json"])
def test_a_cell_that_is_nested_too_deeply_is_refused(read, depth, file):
    row = f'{{"references": "a", "documents": {"[" * depth}"b"{"]" * depth}}}'
    with pytest.raises(CondsumError, match="nested too deeply"):
        read(row, file)


def test_columns_with_a_few_values_are_kept_to_group_by_and_others_are_not(build, own, articles):
    rows = articles(30)
    before = build(own={"mine": own(rows)})["mine"].fingerprint
    rows = [row | {"Ward No": n % 2, "patient": f"Name {n}"} for n, row in enumerate(rows)]
    task = build(own={"mine": own(rows)})["mine"]
    wards = {row["summary"]: str(row["Ward No"]) for row in rows}
    held_out = [*each(task.split("test")), *each(task.split("validation"))]

    assert task.categories() == {"ward no": {r["id"]: wards[r["references"][0]] for r in held_out}}
    assert task.fingerprint == before
    assert not any(b"Name" in file.read_bytes() for file in Path(task.path).iterdir())
    assert build(own={"mine": own(articles(30))})["mine"].categories() == {}
