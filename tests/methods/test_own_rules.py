"""A mixing rule with a hyperparameter."""

import random

import numpy as np
import pytest
import torch

from condsum_lib import CondsumError
from condsum_lib.mixing import Mixer
from condsum_lib.runs import find_runs
from condsum_lib.runs.names import named_runs
from condsum_lib.samplers import Mixture
from condsum_lib.training.rehearsal import rehearse

BRIEF = {"steps_per_epoch": 1, "validation_examples": 1, "tasks": ["demo_facets", "demo_answers"]}


class Soft(Mixer):
    def __init__(self, tau):
        self.tau, self.updates = tau, 0

    def next_rates(self, feedback):
        self.updates += 1
        return {task: loss ** (self.tau * self.updates) for task, loss in feedback.validation_losses.items()}


def fixed(weights):
    class Held(Mixer):
        def first_rates(self, sizes):
            return dict(zip(sizes, weights, strict=True))

    return Held


@pytest.fixture(autouse=True)
def no_tuning(monkeypatch):
    monkeypatch.setattr("condsum_lib.training.fitting.choose_decoding", lambda *arguments: None)


def test_each_argument_is_a_run_and_none_is_an_edit_of_another(training, out_dir):
    rules = [Soft(0.5), Soft(2), {"class": Soft, "tau": 2}, fixed([1, 2]), fixed([2, 1])]
    runs = [training(mixing=rule, **BRIEF).fit() for rule in rules]

    assert len(set(runs)) == 4
    assert runs[1] == runs[2]
    assert runs[0].manifest.parameters["mixing"] == {"class": "Soft", "tau": 0.5}
    named = named_runs(out_dir)
    assert {"mtft mixing=Soft tau=0.5", "mtft mixing=Soft tau=2"} < {each.system for each in named}
    assert all(each.freshness.is_current for each in named)
    assert [each.run for each in named_runs(out_dir, "mtft mixing=Soft tau=2")] == [runs[1]]


def test_an_instance_resumes_and_brings_no_state_from_an_earlier_run(training):
    def interrupt(run):
        if len(run.history("rates")) == 3:
            raise KeyboardInterrupt

    rule = Soft(1)
    whole = training(mixing=rule, **BRIEF).fit()
    with pytest.raises(KeyboardInterrupt):
        training(mixing=rule, run_name="again", **BRIEF).fit(interrupt)
    resumed = training(mixing=rule, run_name="again", **BRIEF).fit()

    assert resumed.history("rates") == whole.history("rates")
    assert rule.updates == 0


def test_a_sampler_with_earlier_arguments_is_refused(training):
    setup = training(mixing=Soft(1))
    setup.sampler = training(mixing=Soft(2)).sampler

    with pytest.raises(CondsumError, match=r"The sampler's mixing is Soft\{'tau': 2"):
        setup.fit()


def test_a_slip_shows_before_any_step_with_its_line(training, out_dir):
    class Slip(Mixer):
        def next_rates(self, feedback):
            return feedback.validation_loss

    with pytest.raises(CondsumError, match=r"The rule Slip failed.*\n    return feedback.validation_loss\n"):
        training(mixing=Slip).fit()
    assert find_runs(out_dir) == []


def test_the_trial_leaves_no_trace():
    log, rng = [], np.random.default_rng(0)

    class Noisy(Mixer):
        seen = {}

        def next_rates(self, feedback):
            log.append(feedback)
            self.seen.update(feedback.rates)
            return {"a": random.random() + np.random.rand() + torch.rand(()).item() + rng.random()}

    def streams():
        return (
            random.getstate(),
            np.random.get_state()[2],
            torch.get_rng_state().tolist(),
            rng.bit_generator.state,
        )

    before = streams()
    rehearse(Mixture({"a": 9}, Noisy()))

    assert (log, Noisy.seen, streams()) == ([], {}, before)


@pytest.mark.parametrize(
    "weight",
    [
        lambda feedback: feedback.validation_losses["a"] - 5,
        lambda feedback: max(0, feedback.training_losses["a"] - feedback.validation_losses["a"]),
        lambda feedback: feedback.earlier[-1].validation_losses["a"] - feedback.validation_losses["a"],
    ],
)
def test_the_trial_passes_a_rule_that_relies_on_its_own_data_or_on_warm_up(weight):
    class Particular(Mixer):
        def next_rates(self, feedback):
            return {"a": weight(feedback)}

    class Negated(Mixer):
        def next_rates(self, feedback):
            return {"a": -feedback.validation_losses["a"]}

    rehearse(Mixture({"a": 9}, Particular(), warmup_epochs=2))
    with pytest.raises(CondsumError, match="Negated"):
        rehearse(Mixture({"a": 9}, Negated(), warmup_epochs=2))
