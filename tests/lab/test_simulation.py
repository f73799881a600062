from itertools import combinations
from math import dist

import pytest

from condsum_lib import CondsumError
from condsum_lib.config import MtftParameters
from condsum_lib.lab.simulation import PAPER_SIZES, PRESETS, Curve, fitted_curves, simulate
from condsum_lib.lab.theme import task_colours
from condsum_lib.mixing.mixers import Aligned, Mixer, mixer_for


def simulated(rule, **settings):
    return simulate(mixer_for(MtftParameters(mixing=rule)), PRESETS, **settings)


def test_the_papers_rules_feed_the_noisy_task_and_progress_starves_it():
    shares = {
        rule: simulated(rule).rates["noisy"].iloc[-1] for rule in ("adaptive", "self-adaptive", "progress")
    }

    assert min(shares["adaptive"], shares["self-adaptive"]) > 0.5
    assert shares["progress"] < 0.05


def test_rates_first_move_when_warm_up_ends_and_then_at_each_interval():
    rates = simulated("adaptive", steps=2100, warmup_steps=1000, interval=500).rates

    assert list(rates.index[rates.diff().abs().sum(axis="columns") > 0]) == [1000, 1500, 2000, 2100]


def test_the_budget_weighs_each_rate_by_how_long_it_held():
    class Switch(Mixer):
        def first_rates(self, sizes):
            return {"a": 1, "b": 0}

        def next_rates(self, feedback):
            return {"a": 0, "b": 1}

    curves = {"a": Curve(100, 2, 1, 50), "b": Curve(400, 2, 1, 50)}
    budget = simulate(Switch(), curves, steps=250, warmup_steps=0, interval=100).budget()

    assert budget.to_dict("list") == {
        "examples": [100, 400], "intended %": [40, 60], "drawn %": [40, 60], "passes": [8, 3]
    }  # fmt: skip


def test_fitted_curves_predict_the_losses_of_another_rule():
    fitted = fitted_curves(simulated("uniform", interval=250))
    mixer = mixer_for(MtftParameters(mixing="temperature"))

    predicted, actual = (simulate(mixer, curves).validation.mean() for curves in (fitted, PRESETS))

    assert predicted.to_dict() == pytest.approx(actual.to_dict(), rel=0.05)
    assert fitted["noisy"].source_gain == 0
    assert fitted["tiny, overfitting"].overfitting == pytest.approx(0.12, abs=0.03)


def test_a_rule_that_needs_gradients_is_refused():
    with pytest.raises(CondsumError, match="only real training"):
        simulate(Aligned(), PRESETS)


@pytest.mark.parametrize("tasks", [PAPER_SIZES, [f"own_{number}" for number in range(22)]])
def test_no_two_of_22_tasks_have_a_like_colour(tasks):
    colours = [bytes.fromhex(colour[1:]) for colour in task_colours(tasks).values()]

    assert min(dist(*pair) for pair in combinations(colours, 2)) > 30
