"""Near-copies share a split, and the user's rows keep theirs from one build to the next."""

import csv
import json
import random
import shutil
from pathlib import Path

import pytest
import yaml

from condsum_lib.data import open_tasks
from condsum_lib.data.overlap import near_copies, sketch
from condsum_lib.data.records import each, text_key
from condsum_lib.data.splits import History

ASPECTS = {"task": "aspects", "max_source_tokens": 512, "max_summary_tokens": 64}
KINDS = {
    "conditional": {},
    "shuffled": ASPECTS
    | {"disorder": "shuffle", "columns": {"documents": "text", "references": ["summary"] * 2}},
    "merged": ASPECTS | {"disorder": "merge"},
}
EDITS = {
    "a word changed": lambda text: text.replace(text.split()[12], "other"),
    "a sentence added": lambda text: f"{text} This story was updated on Monday.",
    "a byline": lambda text: f"By our correspondent. {text}",
    "its end cut": lambda text: text[: len(text) * 3 // 4],
}


def splits_of(task):
    return {text: split for split in task.sizes for r in each(task.split(split)) for text in r["references"]}


def moved(before, after):
    return {text for text in before.keys() & after.keys() if before[text] != after[text]}


def copy_of(row, edit=EDITS["a word changed"]):
    return row | {"text": edit(row["text"]), "summary": f"Again: {row['summary']}"}


def families(texts):
    copies = near_copies({str(n).encode(): sketch(text) for n, text in enumerate(texts)})
    return {tuple(sorted(map(int, family))) for family in copies.values() if len(family) > 1}


@pytest.fixture
def split(build, own):
    """Build these rows, and give the split of each by its summary."""

    def run(rows, kind="conditional", entry=None, **values):
        return splits_of(build(own={"mine": own(rows, **KINDS[kind], **entry or {})}, **values)["mine"])

    return run


@pytest.mark.parametrize(
    ("kind", "edit"), [*(("conditional", edit) for edit in EDITS), ("shuffled", "a byline")]
)
def test_near_copies_share_a_split(split, articles, kind, edit):
    rows = articles(60)
    copies = [copy_of(row, EDITS[edit]) for row in rows]
    found = split(rows + copies, kind)

    assert [found[row["summary"]] for row in rows] == [found[row["summary"]] for row in copies]
    assert list(found.values()).count("test") == 12


def test_a_near_copy_of_a_given_test_row_does_not_train(split, own, articles):
    train, test = articles(20), articles(3)
    path = {"train": own([*train, copy_of(test[0])], "a.jsonl")["path"], "test": own(test, "b.jsonl")["path"]}
    assert split([], entry={"path": path}).keys() == {row["summary"] for row in train + test}


def test_near_copies_are_found_in_a_script_without_spaces():
    rng = random.Random(0)
    texts = ["".join(chr(rng.randrange(0x4E00, 0x5E00)) for _ in range(80)) for _ in range(20)]
    assert families([*texts, texts[3].replace(texts[3][40], "改")]) == {(3, 20)}


def test_a_template_links_no_texts_and_hides_no_near_copy(articles):
    notice = " ".join(row["text"] for row in articles(3))
    letters = [f"{notice} {row['text']}" for row in articles(40)]

    assert families([*letters, f"{letters[7]} Thank you."]) == {(7, 40)}
    assert families([f"{notice} Your number is {n}." for n in range(10)]) == set()


def test_forms_filled_from_a_few_values_do_not_become_one_group(split, articles):
    rng = random.Random(0)
    fields = [[row["question"] for row in articles(8)] for _ in range(4)]
    rows = [row | {"text": " ".join(map(rng.choice, fields))} for row in articles(100)]
    assert 10 <= list(split(rows).values()).count("test") <= 15


@pytest.mark.parametrize("has_history", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_a_row_keeps_its_split_as_the_file_changes(split, articles, tmp_path, kind, has_history):
    rows = articles(60)
    first = split(rows, kind)
    for _ in range(3):
        if not has_history:
            (tmp_path / "out/data/mine" / History.FILE).unlink()
        rows = articles(10) + rows[:-4]
        found = split(rows, kind)
        assert not moved(first, found)
        first |= found
    assert list(found.values()).count("test") >= 7


def test_edited_rows_and_new_near_copies_take_the_split_of_the_original(split, articles):
    rows = articles(50)
    first = split(rows)
    expected = [first[row["summary"]] for row in rows]
    edited = [copy_of(row) for row in rows]
    copies = [copy_of(row, EDITS["a byline"]) for row in edited]
    for present in (edited, copies + edited):
        found = split(articles(20) + present)
        assert [found[row["summary"]] for row in present[:50]] == expected


def test_removed_rows_come_back_to_their_splits(build, own, articles):
    rows = articles(60)
    build(own={"mine": own(rows[:30])})
    whole = build(own={"mine": own(rows)})["mine"].fingerprint
    for others, values in [(rows[:3], {}), (rows, {"max_train_examples": 5}), (rows, {"data_seed": 1})]:
        assert build(own={"mine": own(others)}, **values)["mine"].fingerprint != whole
        assert build(own={"mine": own(rows)})["mine"].fingerprint == whole


def test_a_row_that_joins_a_test_row_to_a_training_row_takes_it_out_of_the_test_split(split, articles):
    rows = articles(30)
    first = split(rows)
    pair = [next(row for row in rows if first[row["summary"]] == name) for name in ("train", "test")]
    joined = split([*rows, articles(1)[0] | {"text": [row["text"] for row in pair]}])

    assert moved(first, joined) == {pair[1]["summary"]}
    assert split(rows)[pair[1]["summary"]] == "train"  # a run may have learnt it meanwhile


@pytest.mark.parametrize("has_history", [True, False])
@pytest.mark.parametrize("before", [{"test_share": 0.3}, {"role": "evaluate"}, "a test file"])
def test_other_settings_draw_as_a_first_build_does(split, own, articles, tmp_path, before, has_history):
    rows = articles(40)
    if before == "a test file":
        before = {"path": {"train": own(rows)["path"], "test": own(articles(5), "test.jsonl")["path"]}}
    split(rows, entry=before)
    if not has_history:
        (tmp_path / "out/data/mine" / History.FILE).unlink(missing_ok=True)
    assert split(rows) == split(rows, out_dir=str(tmp_path / "fresh"))


@pytest.fixture(params=["ed79361", "2f08165"])
def released(request, root, tmp_path, monkeypatch):
    """The parameters of the data that a release built, in a copy of its project."""
    project = shutil.copytree(root / "tests/release" / request.param, tmp_path / "project")
    monkeypatch.chdir(project)
    values = yaml.safe_load((project / "params/study/01_build_data.yaml").read_bytes())
    return values | {"out_dir": "reports/study", "data_dir": "data"}


def towns(task):
    """The split of each town, which is named in its first sentence."""
    found = {}
    for split in task.sizes:
        for text in json.dumps(list(each(task.split(split)))).split(" is a small town")[:-1]:
            found[text.rpartition('"')[2]] = split
    return found


@pytest.mark.parametrize(("added", "removed"), [(10, 0), (25, 3), (0, 9)])
def test_a_row_keeps_the_split_that_an_earlier_release_gave_it(released, build, articles, added, removed):
    before = {name: towns(open_tasks("reports/study")[name]) for name in released["own"]}
    with Path("data/towns.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    new = [[f"new-{n}", *row.values()] for n, row in enumerate(articles(added))]
    with Path("data/towns.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *new, *rows[removed:]])
    tasks = build(**released)

    for name, splits in before.items():
        assert len(towns(tasks[name])) >= 37 - removed
        assert not moved(splits, towns(tasks[name]))


def test_another_seed_redraws_what_an_earlier_release_built(released, build):
    again, fresh = (
        build(**released | {"data_seed": 1, "out_dir": out}) for out in ("reports/study", "fresh")
    )
    assert again["towns"].fingerprint == fresh["towns"].fingerprint


def test_the_key_that_draws_hold_outs_is_that_of_earlier_releases():
    assert text_key("It’s −5 °C in the o\ufb03ce… non\u2011stop").hex() == "e24444e7f808c918fcb6d1fa"
