"""What each release stored still opens and resumes, and each method still learns what it learned then."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import condsum_lib as cs
from condsum_lib.data import open_tasks
from condsum_lib.evaluation import compare
from condsum_lib.evaluation.scoreboard import Scoreboard
from condsum_lib.evaluation.tables import all_scores
from condsum_lib.runs import Run, find_runs, freshness
from condsum_lib.study import due
from condsum_lib.study.cli import main
from condsum_lib.study.study import load_study
from condsum_lib.support.files import file_hash, write_json, write_text

from .make_pins import ADDED, METHODS, OWN_RULE, UNFINISHED, chat_server, course, train

# As the changelog gives them. The study sets the others itself.
FORMER_DEFAULTS = {
    "warmup_epochs": 1,
    "prompt_style": "name",
    "truncation": "right",
    "max_target_tokens": 512,
}
second_release = pytest.mark.parametrize("release", ["2f08165"])


def assert_same_course(run, expected):
    found = course(run)
    assert found["tasks"] == expected["tasks"]
    assert found["losses"] == pytest.approx(expected["losses"], abs=1e-4)
    assert found["validation"] == pytest.approx(expected["validation"], abs=1e-4)


def hashes(out, *patterns):
    return {file: file_hash(file) for pattern in patterns for file in out.glob(pattern)}


def scores(frame):
    return (
        frame.astype({"seed": float})
        .fillna({"seed": -1})
        .set_index(["dataset", "system", "seed", "metric"])["value"]
    )


def test_the_pins_are_small_and_name_no_machine(release):
    for file in filter(Path.is_file, Path(__file__).with_name(release).rglob("*")):
        assert file.stat().st_size < 500_000
        assert not [folder for folder in (b"/tmp/", b"/home/", b"/Users/") if folder in file.read_bytes()]


def test_its_datasets_open_and_keep_their_fingerprints(old_out, pinned):
    tasks = open_tasks(old_out)
    assert {name: task.fingerprint for name, task in tasks.items()} == pinned["fingerprints"]
    for task in tasks.values():
        assert {split: len(task.split(split)) for split in task.sizes} == task.sizes


@pytest.mark.parametrize(("kind", "method"), [("mtft", "mtft self-adaptive"), ("modabs", "modabs slots")])
def test_a_finished_run_is_found_under_its_old_name_and_not_trained_again(old_out, pinned, kind, method):
    before = hashes(old_out, "runs/*/history.jsonl", "runs/*/model/model.safetensors")
    assert train(kind, {}).path.name == pinned["methods"][method]["run"]
    assert hashes(old_out, "runs/*/history.jsonl", "runs/*/model/model.safetensors") == before


def test_an_unfinished_run_resumes_and_ends_as_an_unbroken_one(old_out, pinned):
    for kind, unbroken in pinned["unbroken"].items():
        (stopped,) = (run for run in find_runs(old_out, f"{kind}-*") if not run.finished)
        lengths = []
        run = train(kind, UNFINISHED, lambda run, lengths=lengths: lengths.append(len(run.history("step"))))

        assert run.path == stopped.path
        assert run.finished
        assert min(lengths) > 4  # the release stopped after four steps
        assert_same_course(run, unbroken)


@second_release  # both releases pinned the same losses
@pytest.mark.parametrize("method", METHODS)
def test_each_method_repeats_its_pinned_losses(old_out, pinned, method):
    shutil.rmtree(old_out / "runs")
    kind, settings = METHODS[method]
    assert_same_course(
        train(kind, settings | FORMER_DEFAULTS if kind == "mtft" else settings), pinned["methods"][method]
    )


def test_its_runs_are_current_and_say_which_release_trained_them(old_out, capsys):
    assert {freshness(run).state for run in find_runs(old_out)} == {"current"}
    assert main(["runs", str(old_out)]) == 0
    assert capsys.readouterr().out.count("condsum 0.1.0") == len(find_runs(old_out))


def test_its_scores_open_as_they_were(old_out):
    stored, board = scores(pd.read_csv(old_out / "scores.csv")), Scoreboard(old_out)
    read = scores(all_scores(compare(board, resamples=200)))
    assert read[stored.index].to_dict() == pytest.approx(stored.to_dict())
    assert board.remarks == []


@second_release
def test_a_run_with_the_users_rule_is_found_until_the_rule_is_edited(old_out):
    (stored,) = (run for run in find_runs(old_out) if "mixer" in run.manifest.inputs)
    assert train("mtft", OWN_RULE) == stored

    rules = Path("params/study/rules.py")
    rules.write_text(f"# A comment.\n{rules.read_text()}")
    assert freshness(stored).is_current
    assert train("mtft", OWN_RULE) == stored

    rules.write_text(rules.read_text().replace("1.1", "2.2"))
    assert freshness(stored).reason == "rules.py has changed since it trained."
    assert train("mtft", OWN_RULE) != stored


@second_release
def test_its_paid_replies_are_not_asked_for_again_but_of_a_second_server(old_out, monkeypatch):
    def requests_to_a_new_server():
        with chat_server("- Another reply.") as (address, requests):
            monkeypatch.setenv("OPENAI_BASE_URL", address)
            cs.evaluate(out_dir=old_out, runs="prompting", **ADDED["05_evaluate"])
        return len(requests)

    paid_for = len(list(old_out.glob("eval/system-chat/decoded/*/*.json"))) + len(
        list(old_out.glob("runs/prompting*/eval/decoded/*/*.json"))
    )
    assert [requests_to_a_new_server(), requests_to_a_new_server()] == [0, paid_for]


@pytest.mark.parametrize("kind", ["mtft", "modabs"])
def test_its_models_summarize(old_out, pinned, kind, capsys):
    Path("town.txt").write_text("The ferry leaves at noon. The market opens on Mondays.")
    run = min(old_out.glob(f"runs/{kind}-seed0-*"))
    assert main(["summarize", "--model", str(run), "town.txt"]) == 0
    assert capsys.readouterr().out.endswith("\n")


@second_release
@pytest.mark.parametrize("run_has_them", [True, False])
def test_the_hashes_of_the_training_texts_leave_the_model_and_stay_with_the_run(old_out, run_has_them):
    run = Run(old_out / "runs/mtft-seed0-2d8fcc4d")
    before = hashes(run.path, "rows/*.npy")
    if not run_has_them:
        shutil.rmtree(run.rows_dir)

    assert train("mtft", {}) == run

    assert not (run.model_dir / "rows").exists()
    assert hashes(run.path, "rows/**/*.npy") == before
    assert freshness(run).is_current


@pytest.mark.parametrize("is_edited", [False, True])
@second_release
def test_its_scores_are_kept_only_if_they_were_edited(old_out, is_edited):
    stage, file = load_study(Path("params/study"), {}).stages[-1], old_out / "scores.csv"
    outputs = {file.name: f"{file.stat().st_size}:{file.stat().st_mtime_ns}"}
    write_json(stage.executed.with_suffix(".json"), {"format_version": 1, "inputs": {}, "outputs": outputs})
    if is_edited:
        file.write_text(file.read_text() + "towns,mine,,rouge1,50,4\n")

    due.begin(stage, [stage])
    write_text(file, "new scores")

    assert (old_out / "earlier").exists() == is_edited


@pytest.mark.slow
def test_the_study_runs_again_with_no_new_data_or_run_and_the_same_scores(old_out):
    kept = ("data/*/*.arrow", "runs/*/history.jsonl", "runs/*/model/model.safetensors")
    before, stored = hashes(old_out, *kept), scores(pd.read_csv(old_out / "scores.csv"))

    assert main(["run", "params/study", "--set", "metric=coco_rougeL"]) == 0

    again = scores(pd.read_csv(old_out / "scores.csv"))
    assert hashes(old_out, *kept) == before
    assert again[stored.index].to_dict() == pytest.approx(stored.to_dict())
