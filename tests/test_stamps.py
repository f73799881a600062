"""From an edit to the state that it must give: of a run, of its data, and of the tables."""

import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import condsum_lib as cs
from condsum_lib.data import open_tasks, sources, writing
from condsum_lib.evaluation import Scoreboard
from condsum_lib.runs import freshness, named_runs
from condsum_lib.study.cli import main

COLUMNS = {"id": "id", "condition": "question", "documents": "text", "references": "summary"}
TOWNS = {"path": "data/towns.csv", "columns": COLUMNS}
BUILD = {"out_dir": "out", "datasets": ["scitldr"], "download": False, "own": {"towns": TOWNS}}
BRIEF = {"out_dir": "out", "model": "models/t5", "epochs": 1, "steps_per_epoch": 1, "validation_examples": 2}
TRAIN = {**BRIEF, "warmup_epochs": 1, "mixing": "rules.py:Flat"}
EVALUATE = {"out_dir": "out", "max_new_tokens": 2}
RULE = """from condsum_lib.mixing import Mixer

class Flat(Mixer):
    def first_rates(self, sizes):
        return {task: (lambda size: size**0.5)(size) for task, size in sizes.items()}
"""
# What a user does after the edit. It runs in a process of its own if that edit is of the library.
LOOK = f"""
import condsum_lib as cs
from condsum_lib.evaluation import Scoreboard
from condsum_lib.runs import find_runs, freshness
from pathlib import Path

(run,) = find_runs(Path("out").resolve())
found = freshness(run)
seen = {{"state": found.state, "reason": found.reason}}
seen["scored"] = any(name.startswith("mtft") for name in Scoreboard(Path("out").resolve()).scores().system)
try:
    cs.build(**{BUILD!r})
    seen["training"] = "same run" if cs.train("mtft", **{TRAIN!r}) == run else "another run"
except cs.CondsumError:
    seen["training"] = "refused"
"""


@pytest.fixture(scope="module")
def original(root, tmp_path_factory):
    """A project with a spreadsheet, a catalog dataset, and a scored run of the user's own rule."""
    project = tmp_path_factory.mktemp("original")
    for folder in ("data", "models"):
        shutil.copytree(root / "tests/release/ed79361" / folder, project / folder)
    (project / "rules.py").write_text(RULE)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project)
        cs.build(**BUILD)
        cs.train("mtft", **TRAIN)
        cs.evaluate(**EVALUATE)
    return project


@pytest.fixture
def out(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "copy"))
    return Path("out").resolve()


def replace(pattern, old, new):
    def edit():
        (file,) = Path().glob(pattern)
        assert old in file.read_bytes()
        file.write_bytes(file.read_bytes().replace(old, new, 1))

    return edit


def weights(change):
    def edit():
        (file,) = Path().glob("out/runs/*/model/model.safetensors")
        file.write_bytes(change(file.read_bytes()))

    return edit


def case(name, edit, state, training, scored=True, reason=""):
    expected = {"state": state, "training": training, "scored": scored}
    marks = [pytest.mark.slow] if name.startswith("library") else []
    return pytest.param(edit, expected, reason, bool(marks), id=name, marks=marks)


CURRENT, STALE, SAME, ANOTHER = "current", "out of date", "same run", "another run"
CASES = [
    case("nothing but a copy of the project", lambda: None, CURRENT, SAME),
    case(
        "a cell of the spreadsheet",
        replace("data/towns.csv", b" the ", b" a "),
        STALE,
        ANOTHER,
        reason="towns.csv",
    ),
    case(
        "a catalog dataset's file",
        replace("data/scitldr/*/train.jsonl", b" the ", b" a "),
        STALE,
        ANOTHER,
        reason="train.jsonl",
    ),
    case("the spreadsheet deleted", lambda: Path("data/towns.csv").unlink(), CURRENT, SAME),
    case("the user's rule", replace("rules.py", b"0.5", b"0.25"), STALE, ANOTHER, reason="rules.py"),
    case("a comment in the user's rule", replace("rules.py", b"class", b"# Mine.\n\nclass"), CURRENT, SAME),
    case(
        "the pretrained model", replace("models/t5/config.json", b"0.1", b"0.2"), STALE, ANOTHER, reason="t5"
    ),
    case(
        "weights overwritten",
        weights(lambda old: old[:-4] + b"\0\0\0\0"),
        STALE,
        "refused",
        False,
        "model.safetensors",
    ),
    case("weights truncated", weights(lambda old: old[:100]), STALE, "refused", False, "model.safetensors"),
    case(
        "weights deleted",
        lambda: next(Path().glob("out/runs/*/model/*.safetensors")).unlink(),
        STALE,
        "refused",
        False,
    ),
    case(
        "library: its choice of checkpoint",
        replace("condsum_lib/training/loop.py", b"fmean(losses", b"max(losses"),
        STALE,
        ANOTHER,
    ),
    case("the model card", replace("out/runs/*/model/README.md", b"## Use", b"## Usage"), CURRENT, SAME),
    case(
        "library: a default",
        replace("condsum_lib/resolution.py", b'"T5": 7e-4', b'"T5": 2e-3'),
        CURRENT,
        ANOTHER,
    ),
    case(
        "library: its loss",
        replace("condsum_lib/losses.py", b'reduction="sum"', b'reduction="mean"'),
        STALE,
        ANOTHER,
        reason="condsum's code",
    ),
    case(
        "library: its sampler",
        replace("condsum_lib/samplers.py", b"[self.seed, step]", b"[step]"),
        STALE,
        ANOTHER,
        reason="condsum's code",
    ),
    case(
        "library: a comment and a line break",
        replace("condsum_lib/losses.py", b'reduction="sum"', b"  # why\n reduction='sum',"),
        CURRENT,
        SAME,
    ),
    case(
        "library: another method's loss",
        replace("condsum_lib/models/modabs.py", b"super().__init__()", b"super().__init__(); 1 + 1"),
        CURRENT,
        SAME,
    ),
    case(
        "library: the decoder",
        replace("condsum_lib/models/decoding.py", b"ranks.max(-1)", b"ranks.min(-1)"),
        CURRENT,
        SAME,
        scored=False,
    ),
    case(
        "library: a catalog entry",
        replace("condsum_lib/data/catalog/stand_ins.yaml", b"name: scitldr", b"name: other"),
        STALE,
        ANOTHER,
        reason="catalog",
    ),
    case(
        "library: an upgrade",
        replace("condsum_lib/__init__.py", b'__version__ = "', b'__version__ = "1'),
        CURRENT,
        SAME,
    ),
]


@pytest.mark.parametrize(("edit", "expected", "reason", "is_of_the_library"), CASES)
def test_an_edit_gives_its_state(out, root, edit, expected, reason, is_of_the_library):
    if is_of_the_library:
        shutil.copytree(root / "condsum_lib", "condsum_lib")  # Python imports it from the current folder
    edit()
    if is_of_the_library:
        script = f"{LOOK}\nimport json; print(json.dumps(seen))"
        seen = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    else:
        exec(LOOK, namespace := {})
        seen = namespace["seen"]

    assert reason in seen.pop("reason")
    assert seen == expected


@pytest.mark.slow
def test_a_library_that_is_edited_under_a_running_kernel_trains_nothing(out, root):
    shutil.copytree(root / "condsum_lib", "condsum_lib")
    script = f"""
import condsum_lib as cs, condsum_lib.losses, pathlib
file = pathlib.Path("condsum_lib/losses.py")
file.write_text(file.read_text().replace('reduction="sum"', 'reduction="mean"'))
cs.train("mtft", **{TRAIN!r})
"""
    assert b"Restart the kernel" in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr


def test_an_edited_spreadsheet_is_reported_wherever_its_runs_are_shown(out, capsys):
    replace("data/towns.csv", b" the ", b" a ")()
    sentence = "towns.csv has changed since towns was built"

    assert main(["runs", "out"]) == 0
    assert sentence in capsys.readouterr().out
    assert "mtft (out of date)" in set(cs.evaluate(**EVALUATE).system)
    assert sentence in capsys.readouterr().err


def test_changed_weights_get_no_score_from_the_cache(out):
    weights(lambda old: old[:100])()
    assert not [name for name in cs.evaluate(**EVALUATE).system if name.startswith("mtft")]


@pytest.mark.slow
def test_an_edited_metric_scores_every_system_again(out, root):
    shutil.copytree(root / "condsum_lib", "condsum_lib")
    replace("condsum_lib/evaluation/metrics/rouge.py", b".fmeasure", b".recall")()
    before = Scoreboard(out).scores().query("metric == 'rouge1' and system == 'copy'").value.item()

    script = f"import condsum_lib as cs; cs.evaluate(**{EVALUATE!r}).to_csv('again.csv')"
    subprocess.run([sys.executable, "-c", script], check=True)

    assert (
        pd.read_csv("again.csv").query("metric == 'rouge1' and system == 'copy'").value.item() > before + 20
    )


def test_a_glob_is_watched_in_a_project_whose_name_has_brackets(out, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path.cwd(), tmp_path / "towns [v2]"))
    towns = cs.build(**BUILD | {"own": {"towns": TOWNS | {"path": "data/*.csv"}}})["towns"]
    assert not towns.staleness()

    replace("data/towns.csv", b" the ", b" a ")()
    assert "has changed since towns was built" in towns.staleness()


def test_a_moved_project_whose_output_lies_elsewhere_is_watched_again_after_training(
    out, tmp_path, monkeypatch
):
    out.symlink_to(out.rename(tmp_path / "scratch"))
    cs.train("mtft", **TRAIN)
    monkeypatch.chdir(Path.cwd().rename(tmp_path / "moved"))
    run = cs.train("mtft", **TRAIN)

    replace("rules.py", b"0.5", b"0.25")()
    assert freshness(run).reason == "rules.py has changed since it trained."


def test_a_failed_build_from_memory_leaves_the_rows_of_the_last_good_one(tmp_path):
    notes = [{"documents": f"Order {n} left the depot today.", "references": f"{n} sent."} for n in range(30)]
    built = cs.build(out_dir=tmp_path, datasets=[], own={"notes": notes})["notes"]

    with pytest.raises(cs.CondsumError):
        cs.build(out_dir=tmp_path, datasets=[], own={"notes": [{"documnts": "Misspelt."}]})
    assert built.staleness() == ""


def files_of(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file() and file.name != ".lock"}


@pytest.mark.parametrize("fault", ["a misspelt column", "a full disk"])
def test_a_failed_build_leaves_the_last_good_one(out, monkeypatch, fault):
    before, write = files_of(out / "data"), writing.write_records

    def fill_the_disk(records, path, kind):
        if "towns" in str(path):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(records, path, kind)

    towns = TOWNS | {"columns": COLUMNS | {"references": "sumary"}} if fault == "a misspelt column" else TOWNS
    if fault == "a full disk":
        monkeypatch.setattr(writing, "write_records", fill_the_disk)
    with pytest.raises(cs.CondsumError, match=r"sumary|disk is full"):
        cs.build(**BUILD | {"own": {"towns": towns}, "data_seed": 1})  # the first dataset is rebuilt whole

    assert files_of(out / "data") == before
    assert [each.freshness.state for each in named_runs(out)] == ["current"]


def test_a_dataset_whose_file_has_gone_stays_when_another_is_added(out):
    before = open_tasks(out)["towns"].fingerprint
    Path("data/towns.csv").unlink()
    notes = [{"documents": f"Order {n} left the depot today.", "references": f"{n} sent."} for n in range(30)]

    tasks = cs.build(**BUILD | {"own": {"towns": TOWNS, "notes": notes}})

    assert (tasks["towns"].fingerprint, len(tasks["notes"].split("train"))) == (before, 24)
    with pytest.raises(cs.CondsumError, match=r"data_seed has changed.*towns\.csv"):
        cs.build(**BUILD | {"data_seed": 1})


def test_a_built_dataset_stays_when_its_download_fails(out, monkeypatch):
    def offline(origin, target):
        raise cs.CondsumError("Could not download it.")

    shutil.rmtree("data/scitldr")
    monkeypatch.setattr(sources, "download", offline)

    assert cs.build(**BUILD | {"download": True})["scitldr"].sizes["train"] == 12


def test_a_folder_dataset_follows_the_files_inside_it(tmp_path):
    for part in ("documents", "references"):
        (tmp_path / "texts" / part).mkdir(parents=True)
        for n in range(12):
            (tmp_path / "texts" / part / f"{n}.txt").write_text(f"The {part} of order {n}.")
    orders = {"path": tmp_path / "texts", "columns": {"documents": "documents", "references": "references"}}
    build = {"out_dir": tmp_path / "out", "datasets": [], "own": {"orders": orders}}
    before = cs.build(**build)["orders"]

    (tmp_path / "texts/documents/0.txt").write_text("Another text.")
    assert "texts has changed since orders was built" in before.staleness()
    assert cs.build(**build)["orders"].fingerprint != before.fingerprint


def test_the_advice_for_an_empty_task_file_mends_it(out):
    (out / "data/towns/task.json").write_bytes(b"")
    with pytest.raises(cs.CondsumError, match="Run notebook 01_build_data again"):
        open_tasks(out)

    cs.build(**BUILD)

    assert [freshness(each.run).state for each in named_runs(out)] == ["current"]


def rows(scores):
    return set(zip(scores.dataset, scores.system, strict=True))


@pytest.mark.parametrize(
    ("more", "less"),
    [
        ({}, {"test_sets": ["towns"]}),
        ({"predictions": {"theirs": {"towns": "theirs.txt"}}}, {}),
        ({"systems": {"base": {"model": "models/t5"}}}, {}),
        ({"num_beams": 2}, {}),
        ({}, {"untuned_baseline": False}),
    ],
)
def test_tables_follow_the_last_request_and_what_was_decoded_stays_cached(out, more, less):
    exam = [{"documents": f"Order {n} left the depot today.", "references": f"{n} sent."} for n in range(4)]
    cs.build(**BUILD | {"own": {"towns": TOWNS, "exam": {"rows": exam, "role": "evaluate"}}})
    Path("theirs.txt").write_text("A town.\n" * 4)
    expected = cs.evaluate(**EVALUATE, **less)
    cs.evaluate(**EVALUATE, **more)
    decoded = set(out.rglob("decoded/*/*.json"))

    pd.testing.assert_frame_equal(cs.evaluate(**EVALUATE, **less), expected)
    assert rows(Scoreboard(out).scores()) == rows(expected)
    cs.evaluate(**EVALUATE, **more)
    assert set(out.rglob("decoded/*/*.json")) == decoded


def test_a_loop_over_a_decoding_setting_keeps_a_row_for_each_value(out):
    for num_beams in (1, 2):
        swept = cs.evaluate(**EVALUATE, num_beams=num_beams)

    assert {"mtft num_beams=1", "mtft num_beams=2"} <= set(swept.system)


def test_a_users_rule_is_one_run_whatever_the_built_in_rules_settings(out):
    assert cs.train("mtft", **TRAIN, gamma=4, temperature=3) == cs.train("mtft", **TRAIN)


def test_aspect_runs_that_read_different_lengths_each_have_their_untuned_row(out):
    columns = {"documents": "text", "references": "summary"}
    merged = TOWNS | {"columns": columns, "task": "aspects", "disorder": "merge", "max_aspects": 3}
    cs.build(out_dir="aspects", datasets=[], own={"merged": merged}, tokenizer="models/t5")
    for tokens in (16, 32):
        cs.train("modabs", **BRIEF | {"out_dir": "aspects"}, max_source_tokens=tokens)

    untuned = {name for name in cs.evaluate(out_dir="aspects").system if name.startswith("untuned")}

    assert untuned == {"untuned t5 16 tokens", "untuned t5 32 tokens"}


def test_a_failed_run_is_named_beside_the_run_that_it_was_to_replace(out):
    replace("rules.py", b"0.5", b"0.25")()
    cs.train("extractive", **BRIEF, run_name="other")
    with pytest.raises(cs.CondsumError):
        cs.train("mtft", **TRAIN | {"learning_rate": 1e30})

    assert [each.label for each in named_runs(out) if each.status == "failed"] == ["mtft learning_rate=1e+30"]


def test_a_failed_run_is_named_by_what_sets_it_apart(out, capsys):
    with pytest.raises(cs.CondsumError):
        cs.train("mtft", **TRAIN | {"learning_rate": 1e30, "ramp_share": 0})

    assert main(["runs", "out"]) == 0
    (line,) = (line for line in capsys.readouterr().out.splitlines() if " failed" in line)
    assert "mtft learning_rate=1e+30 ramp_share=0 " in line
