"""Run folders: their names, their locks, and going on after any interruption."""

import json
import math
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from condsum_lib import CondsumError
from condsum_lib.runs import find_runs
from condsum_lib.runs.names import system_names
from condsum_lib.training import checkpoints
from condsum_lib.training.steps import Learner

needs_fork = pytest.mark.skipif(torch.cuda.is_available(), reason="a process that uses CUDA cannot fork")


def outcome(run):
    weights = {name: value.tolist() for name, value in load_file(run.model_dir / "model.safetensors").items()}
    return run.history_file.read_text(), weights


def at_step(number, action):
    return lambda run: action() if len(run.history("step")) == number else None


def interrupt():
    raise KeyboardInterrupt


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_halfway_through_writing(nth):
    save, calls = torch.save, []

    def half_save(state, path):
        save(state, path)
        calls.append(path)
        if len(calls) == nth:
            os.truncate(path, path.stat().st_size // 2)
            die()

    checkpoints.torch.save = half_save


def die_while_exporting(setup):
    setup.objective.save = lambda folder: (folder.mkdir(), (folder / "config.json").touch(), die())


DEATHS = {
    "before any checkpoint": lambda setup: setup.fit(at_step(2, die)),
    "mid-epoch, after a rate update": lambda setup: setup.fit(at_step(6, die)),
    "writing the best weights": lambda setup: (die_halfway_through_writing(3), setup.fit()),
    "writing the checkpoint": lambda setup: (die_halfway_through_writing(4), setup.fit()),
    "exporting the model": lambda setup: (die_while_exporting(setup), setup.fit()),
}


@pytest.mark.slow
@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("kind", ["mtft", "modabs"])
@pytest.mark.parametrize("death", DEATHS)
def test_a_killed_run_ends_as_an_unbroken_one(training, out_dir, kind, death):
    unbroken = training(kind).fit()
    expected = outcome(unbroken)
    shutil.rmtree(unbroken.path)

    process = multiprocessing.get_context("fork").Process(target=DEATHS[death], args=[training(kind)])
    process.start()
    process.join()

    assert process.exitcode == -signal.SIGKILL
    assert not find_runs(out_dir)[0].finished
    assert outcome(training(kind).fit()) == expected


@pytest.mark.slow
@pytest.mark.parametrize("step", [2, 6])
@pytest.mark.parametrize(
    "settings",
    [{"checkpoint_seconds": 0}, {"mixing": "progress"}, {"mixing": "aligned", "target_task": "demo_answers"}],
    ids=["self-adaptive", "progress", "aligned"],
)
def test_running_the_interrupted_cell_again_ends_as_an_unbroken_run(training, out_dir, settings, step):
    unbroken = training(**settings).fit()
    expected = outcome(unbroken)
    shutil.rmtree(unbroken.path)
    setup = training(**settings)
    with pytest.raises(KeyboardInterrupt):
        setup.fit(at_step(step, interrupt))
    assert unbroken.manifest.status == "interrupted"

    setup.objective = training(**settings).objective  # the sampler is an earlier cell's, and stays

    assert outcome(setup.fit()) == expected


@pytest.mark.slow
def test_a_trained_objective_cannot_start_another_run(training):
    first, second = training(), training()
    shutil.rmtree(first.fit().path)
    second.objective = first.objective

    with pytest.raises(CondsumError, match="trained already"):
        second.fit()


def test_a_sampler_left_from_other_parameters_is_refused(training):
    setup = training(gamma=4)
    setup.sampler = training(gamma=1).sampler

    with pytest.raises(CondsumError, match="The sampler's mixing"):
        setup.fit()


@pytest.mark.slow
def test_a_second_training_of_the_same_run_is_refused(training):
    refusals = []

    def intrude():
        with pytest.raises(CondsumError, match="Another process is training") as refusal:
            training().fit()
        refusals.append(refusal)

    assert training().fit(at_step(3, intrude)).finished
    assert len(refusals) == 1


def test_a_finished_run_is_returned_without_training(training):
    run = training().fit()

    assert training(checkpoint_seconds=5).fit(lambda run: pytest.fail("it trained")) == run


@pytest.mark.slow
def test_changing_a_parameter_or_the_models_files_makes_another_run(training, tiny_models, tmp_path):
    folder = shutil.copytree(tiny_models["t5"], tmp_path / "model")
    settings = {"model": str(folder), "epochs": 1, "warmup_epochs": 0}
    runs = [training(**settings).fit(), training(**settings, gamma=3).fit()]
    shutil.copy(runs[0].model_dir / "model.safetensors", folder)
    runs.append(training(**settings).fit())

    assert len(set(runs)) == len(set(system_names([run.manifest for run in runs]))) == 3


@pytest.mark.slow
def test_a_non_finite_loss_stops_the_run_and_spares_its_checkpoint(training, out_dir):
    setup = training()

    def poison():
        next(setup.objective.parameters()).data.fill_(math.nan)

    with pytest.raises(CondsumError, match=r"At step 7, the loss on \w+ is nan"):
        setup.fit(at_step(6, poison))

    assert find_runs(out_dir)[0].manifest.status == "failed"
    assert training().fit().finished


def test_patience_stops_the_run_which_keeps_its_best_weights(training, monkeypatch):
    losses, snapshots = iter([3.0, 1.0, 2.0, 1.5, 0.1]), []

    def validate(self, examples):
        snapshots.append(self.objective.model.backbone.model.shared.weight.tolist())
        return {"loss": next(losses)}

    monkeypatch.setattr(Learner, "validate", validate)
    run = training("modabs", epochs=5, patience=2).fit()

    assert (run.manifest.result["steps"], run.manifest.result["best_step"]) == (16, 8)
    assert outcome(run)[1]["shared.weight"] == snapshots[1] != snapshots[-1]


def test_a_damaged_checkpoint_and_a_newer_format_are_named(training, out_dir):
    with pytest.raises(KeyboardInterrupt):
        training().fit(at_step(6, interrupt))
    (run,) = find_runs(out_dir)
    os.truncate(run.checkpoint_dir / "state.pt", 1000)

    with pytest.raises(CondsumError, match=r"state\.pt is damaged"):
        training().fit()
    run.manifest_file.write_text(json.dumps({**run.manifest.model_dump(), "format_version": 99}))
    with pytest.raises(CondsumError, match="newer condsum"):
        training().fit()


@pytest.mark.slow
def test_training_imports_neither_jupyter_nor_plotly():
    script = "import sys, condsum_lib.training; from condsum_lib.models import *; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert "torch" in modules
    assert {"plotly", "ipywidgets", "ipykernel", "papermill", "nbformat"}.isdisjoint(modules)


RULE = """
from condsum_lib.mixing import Mixer

POWER = 1

class Counting(Mixer):
    calls = 0

    def next_rates(self, feedback):
        self.calls += 1
        return {task: (self.calls + place) ** POWER for place, task in enumerate(feedback.rates)}
"""


@pytest.fixture
def rule(tmp_path):
    (tmp_path / "rules.py").write_text(RULE)
    return f"{tmp_path / 'rules.py'}:Counting"


@pytest.mark.slow
def test_a_users_rule_keeps_its_state_across_resume(training, rule):
    with pytest.raises(KeyboardInterrupt):
        training(mixing=rule).fit(at_step(10, interrupt))

    rates = training(mixing=rule).fit().history("rates")[-1]["rates"]

    assert list(rates.values()) == pytest.approx([n / 25 for n in (3, 4, 5, 6, 7)])


@pytest.mark.slow
def test_editing_a_users_rule_makes_another_run(training, rule):
    before = training(mixing=rule).fit()
    Path(rule.rpartition(":")[0]).write_text(RULE.replace("POWER = 1", "POWER = 2"))
    after = training(mixing=rule).fit()

    assert before.history("rates")[-1] != after.history("rates")[-1]


def test_a_missing_rule_is_named(training, rule):
    with pytest.raises(CondsumError, match="Did you mean 'Counting'"):
        training(mixing=rule.replace("Counting", "Countin"))
    with pytest.raises(CondsumError, match=r"other\.py is missing"):
        training(mixing=rule.replace("rules.py", "other.py"))
    with pytest.raises(CondsumError, match=r"Define `class Mine\(Mixer\)` first"):
        training(mixing="Mine")


@pytest.fixture
def interrupted(training, out_dir):
    """A run that was stopped at step 6, and what it would have come to."""
    unbroken = training().fit()
    expected = outcome(unbroken)
    shutil.rmtree(unbroken.path)
    with pytest.raises(KeyboardInterrupt):
        training().fit(at_step(6, interrupt))
    return unbroken, expected


def test_a_run_goes_on_after_its_study_is_moved(training, interrupted, out_dir):
    moved = out_dir.rename(out_dir.with_name("elsewhere"))
    steps = []

    run = training(out_dir=str(moved)).fit(lambda run: steps.append(len(run.history("step"))))

    assert (steps[0], outcome(run)) == (5, interrupted[1])


@pytest.mark.slow
@pytest.mark.parametrize(("damaged", "rest"), [("state.pt", None), ("best-8.pt", None), ("state.pt", 4096)])
def test_a_damaged_checkpoint_falls_back_on_the_one_before(training, interrupted, capsys, damaged, rest):
    run, expected = interrupted
    with pytest.raises(KeyboardInterrupt):
        training().fit(at_step(9, interrupt))
    whole = (run.checkpoint_dir / damaged).read_bytes()
    half = len(whole) // 2
    (run.checkpoint_dir / damaged).write_bytes(
        whole[:half] + (bytes(rest) + whole[half + rest :] if rest else b"")
    )

    assert outcome(training().fit()) == expected
    assert "the steps after 4 are taken again" in capsys.readouterr().err


def test_a_share_of_the_data_is_the_same_sample_for_every_seed_and_leaves_validation_whole(training):
    whole, fifth, other = (
        training(**settings).tasks["demo_facets"]
        for settings in ({}, {"train_share": 0.2}, {"train_share": 0.2, "seed": 1})
    )

    assert fifth.sizes == {**whole.sizes, "train": math.ceil(whole.sizes["train"] / 5)}
    assert list(fifth.split("train")["id"]) == list(other.split("train")["id"])
    assert len(set(fifth.split("train")["id"]) & set(whole.split("train")["id"])) == fifth.sizes["train"]
    assert fifth.fingerprint == whole.fingerprint


def test_an_epoch_with_no_set_length_is_one_pass(training):
    setup = training("modabs", steps_per_epoch=None, train_share=0.01, batch_size=2)
    (size,) = setup.sampler.sizes.values()

    assert setup.fit().manifest.result["steps"] == 2 * math.ceil(size / 2) > 2


@pytest.mark.slow
def test_a_history_cut_mid_line_costs_no_training(training, interrupted, capsys):
    run, (history, weights) = interrupted
    os.truncate(run.history_file, history.index('"step": 3'))

    assert outcome(training().fit())[1] == weights
    assert [line["step"] for line in run.history("step")] == [1, 2, *range(5, 13)]
    assert "was cut short" in capsys.readouterr().err


@pytest.mark.slow
def test_a_full_disk_is_named_and_costs_no_checkpoint(training, interrupted, monkeypatch):
    save = torch.save
    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", lambda state, path: save(state, "/dev/full"))
        with pytest.raises(CondsumError, match="If the disk is full"):
            training().fit()

    assert outcome(training().fit()) == interrupted[1]


def test_a_checkpoint_is_saved_on_request(training, out_dir):
    def ask_then_stop(run):
        at_step(1, run.save_request.touch)(run)
        at_step(3, interrupt)(run)

    with pytest.raises(KeyboardInterrupt):
        training().fit(ask_then_stop)
    (run,) = find_runs(out_dir)

    assert torch.load(run.checkpoint_dir / "state.pt")["position"]["step"] == 2
    assert not run.save_request.exists()


@pytest.mark.slow
def test_a_tracker_gets_the_losses_and_rates_and_a_missing_one_is_named(training):
    run = training(log_with="[tensorboard]").fit()

    logged = b"".join(file.read_bytes() for file in run.path.glob("trackers/condsum/events.*"))
    assert logged.count(b"training/loss") == 12
    assert logged.count(b"validation/demo_facets/loss") == 3
    assert logged.count(b"rates/demo_facets") == 4
    if not find_spec("wandb"):
        with pytest.raises(CondsumError, match="pip install wandb"):
            training(log_with=["wandb"], seed=1).fit()
