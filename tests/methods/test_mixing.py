import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from condsum_lib import CondsumError
from condsum_lib.config import MtftParameters
from condsum_lib.mixing import Mixer, mixer_for
from condsum_lib.mixing import rates as mixing
from condsum_lib.samplers import TaskSampler

names = st.text("abcdef", min_size=1, max_size=2)
sizes = st.dictionaries(names, st.integers(1, 10**7), min_size=1)
losses = st.dictionaries(names, st.floats(0, 1e3), min_size=1)


@pytest.mark.parametrize(
    ("rates", "weights"),
    [
        (mixing.proportional_rates({"a": 10**6, "b": 2**12, "c": 2**12}), [4, 1, 1]),
        (mixing.temperature_rates({"a": 10**6, "b": 2**10, "c": 4}, 2), [128, 32, 2]),
        (mixing.temperature_rates({"a": 81, "b": 16}, 4), [3, 2]),
        # c gives its 20. Half of the other 980 is more than b's 400, so a gets the remaining 580.
        (mixing.unimax_rates({"a": 10**6, "b": 200, "c": 10}, 1000, 2), [580, 400, 20]),
        (mixing.unimax_rates({"a": 10**6, "b": 200, "c": 10}, 60, 2), [1, 1, 1]),
        (mixing.unimax_rates({"a": 30, "b": 10}, 1000, 2), [3, 1]),
        (mixing.adaptive_rates({"a": 1, "b": 2, "c": 3}, 2), [1, 4, 9]),
        (mixing.adaptive_rates({"a": 0, "b": 0}, 2), [1, 1]),
        # The mean loss is 3, so the blends are 1.5, 4 and 3. Exploration past 1 counts as 1.
        (mixing.self_adaptive_rates({"a": 1, "b": 4, "c": 4}, {"a": 0.75, "b": 9, "c": 0}, 2), [2.25, 16, 9]),
        (mixing.self_adaptive_rates({"a": 1, "b": 3}, {"a": 1, "b": 1, "never drawn": 0}, 1), [1, 3, 2]),
    ],
)
def test_rates_equal_values_worked_by_hand(rates, weights):
    assert list(rates.values()) == pytest.approx([weight / sum(weights) for weight in weights])


@given(sizes, st.floats(0.01, 100))
def test_temperature_keeps_the_order_of_sizes_and_flattens_as_it_grows(sizes, temperature):
    rates, flatter = (mixing.temperature_rates(sizes, t) for t in (temperature, 2 * temperature))
    by_size = [rates[task] for task in sorted(sizes, key=sizes.get)]

    assert math.fsum(rates.values()) == pytest.approx(1)
    assert by_size == sorted(by_size)
    assert max(flatter.values()) <= max(rates.values()) + 1e-12


@given(sizes, st.integers(1, 10**8), st.floats(0.1, 100))
def test_unimax_draws_a_task_less_than_another_only_to_keep_within_the_passes(sizes, budget, max_passes):
    rates = mixing.unimax_rates(sizes, budget, max_passes)
    limit = max(max_passes, budget / sum(sizes.values()))

    for task, rate in rates.items():
        passes = budget * rate / sizes[task]
        assert passes <= limit * (1 + 1e-9)
        assert rate == pytest.approx(max(rates.values())) or passes == pytest.approx(limit)


@given(losses, st.floats(0, 500))
def test_self_adaptive_runs_from_uniform_to_adaptive_as_tasks_are_explored(losses, gamma):
    unseen, seen = (mixing.self_adaptive_rates(losses, dict.fromkeys(losses, e), gamma) for e in (0, 1))

    assert unseen == pytest.approx(dict.fromkeys(losses, 1 / len(losses)))
    assert seen == pytest.approx(mixing.adaptive_rates(losses, gamma))


@given(st.dictionaries(names, st.tuples(st.floats(-5, 5), st.floats(-1, 1)), min_size=1))
def test_progress_and_aligned_rates_starve_no_task(measures):
    falls, gains = ({task: pair[i] for task, pair in measures.items()} for i in (0, 1))

    for rates in (mixing.progress_rates(falls, gains), mixing.aligned_rates(gains)):
        assert math.fsum(rates.values()) == pytest.approx(1)
        assert min(rates.values()) >= 0.1 / len(measures)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: mixing.proportional_rates({}), "at least one task"),
        (lambda: mixing.proportional_rates({"a": 0, "b": 1}), "'a' has no examples"),
        (lambda: mixing.temperature_rates({"a": 1}, 0), "temperature must be above 0"),
        (lambda: mixing.unimax_rates({"a": 1}, 10, 0), "max_passes must be above 0"),
        (lambda: sampler({"a": 1}, mixing="unimax"), "needs the training's length"),
        (lambda: mixing.adaptive_rates({"a": math.nan}, 1), "loss of task 'a'"),
        (lambda: mixing.adaptive_rates({"a": 1}, -1), "gamma must be"),
        (lambda: mixing.self_adaptive_rates({"a": 1}, {"b": 1}, 1), "no exploration ratio"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(CondsumError, match=cause):
        call()


def sampler(sizes, **settings):
    params = MtftParameters(**{"mixing": "self-adaptive", "warmup_epochs": 0} | settings)
    return TaskSampler(sizes, mixer_for(params), batch_size=3, seed=1, warmup_epochs=params.warmup_epochs)


def test_draws_follow_the_rates_and_each_task_cycles_on_its_own():
    source = sampler(
        {"large": 100, "small": 7, "off": 5}, mixing="fixed", weights={"large": 3, "small": 1, "off": 0}
    )
    draws = [source.draw(step) for step in range(2000)]
    small = [row for task, rows in draws if task == "small" for row in rows]
    passes = [small[start : start + 7] for start in range(0, 70, 7)]

    assert Counter(task for task, _ in draws) == pytest.approx({"large": 1500, "small": 500}, abs=60)
    assert all(sorted(rows) == list(range(7)) for rows in passes)
    assert len(set(map(tuple, passes))) > 5


@pytest.mark.parametrize(("steps_per_epoch", "budget"), [(20, 3 * 20 * 3), (None, 3 * 34 * 3)])
def test_unimaxs_budget_is_all_steps_times_the_batch_size(steps_per_epoch, budget):
    length = {"steps_per_epoch": steps_per_epoch, "warmup_epochs": 1, "epochs": 2, "batch_size": 3}

    rates = sampler({"large": 95, "small": 5}, mixing="unimax", max_passes=4, **length).rates

    assert rates["small"] == pytest.approx(4 * 5 / budget)


@pytest.mark.parametrize("rule", ["auto", "temperature", "unimax", "rules.py:Mine"])
def test_max_passes_is_in_the_stamp_of_unimax_alone(rule):
    assert ("max_passes" in MtftParameters(mixing=rule).result_parameters()) == (rule == "unimax")


def test_rates_hold_through_warm_up_and_then_follow_the_losses():
    source = sampler({"a": 900, "b": 100}, mixing="adaptive", gamma=1, warmup_epochs=2)

    rates = [source.end_epoch({"a": 1, "b": 4})["rates"] for _ in range(2)]

    assert rates == [pytest.approx({"a": 0.75, "b": 0.25}), pytest.approx({"a": 0.2, "b": 0.8})]


def test_a_task_that_an_epoch_never_drew_keeps_its_last_loss():
    source = sampler({"a": 3, "b": 3}, mixing="self-adaptive", gamma=1)
    for task, loss in [("a", 1), ("a", 3), ("b", 6)]:
        source.take(task, 3)
        source.observe(task, loss)
    source.end_epoch({})
    source.observe("a", 4)

    assert source.end_epoch({})["rates"] == pytest.approx({"a": 0.4, "b": 0.6})


@pytest.mark.parametrize(
    "weights", [None, {"a": 1}, {"a": 1, "b": -1}, {"a": 1, "b": math.nan}, {"a": 0, "b": 0}]
)
def test_a_rule_that_returns_unusable_weights_is_named(weights):
    class Careless(Mixer):
        def next_rates(self, feedback):
            return weights

    with pytest.raises(CondsumError, match="Careless"):
        TaskSampler({"a": 1, "b": 1}, Careless(), batch_size=1, seed=0).end_epoch({})
