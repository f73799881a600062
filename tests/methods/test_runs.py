"""Run folders: their names, their locks, and going on after any interruption."""

import json
import math
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from condsum_lib.errors import CondsumError
from condsum_lib.naming import system_names
from condsum_lib.runs import find_runs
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


def test_a_trained_objective_cannot_start_another_run(training):
    first, second = training(), training(seed=1)
    first.fit()
    second.objective = first.objective

    with pytest.raises(CondsumError, match="trained already"):
        second.fit()


def test_a_sampler_left_from_other_parameters_is_refused(training):
    setup = training(gamma=4)
    setup.sampler = training(gamma=1).sampler

    with pytest.raises(CondsumError, match="The sampler's mixing"):
        setup.fit()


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


def test_changing_a_parameter_or_the_models_files_makes_another_run(training, tiny_models, tmp_path):
    folder = shutil.copytree(tiny_models["t5"], tmp_path / "model")
    settings = {"model": str(folder), "epochs": 1, "warmup_epochs": 0}
    runs = [training(**settings).fit(), training(**settings, gamma=3).fit()]
    shutil.copy(runs[0].model_dir / "model.safetensors", folder)
    runs.append(training(**settings).fit())

    assert len(set(runs)) == len(set(system_names([run.manifest for run in runs]))) == 3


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


def test_training_imports_neither_jupyter_nor_plotly():
    script = "import sys, condsum_lib.training, condsum_lib.models; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert "torch" in modules
    assert {"plotly", "ipywidgets", "ipykernel", "papermill", "nbformat"}.isdisjoint(modules)


RULE = """
from condsum_lib.mixers import Mixer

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


def test_a_users_rule_keeps_its_state_across_resume(training, rule):
    with pytest.raises(KeyboardInterrupt):
        training(mixing=rule).fit(at_step(10, interrupt))

    rates = training(mixing=rule).fit().history("rates")[-1]["rates"]

    assert list(rates.values()) == pytest.approx([n / 25 for n in (3, 4, 5, 6, 7)])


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
