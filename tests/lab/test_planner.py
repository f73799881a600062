import numpy as np
import pandas as pd
import pytest

from condsum_lib import CondsumError, lab
from condsum_lib.config import MtftParameters, PlannerParameters
from condsum_lib.mixing import fit_mixing_law
from condsum_lib.runs import find_runs
from condsum_lib.runs.history import proxy_results
from condsum_lib.training import planner


def random_mixtures(count, seed):
    return pd.DataFrame(np.random.default_rng(seed).dirichlet([1, 1, 1], count), columns=["a", "b", "c"])


def true_losses(mixtures):
    """The target gains twice as much from a as from b, so its best mixture is 4 to 1."""
    target = 3 - np.log(2 * mixtures["a"] ** 0.5 + mixtures["b"] ** 0.5)
    return (2 - np.log(mixtures + 0.05)).assign(target=target)


@pytest.fixture(scope="module")
def law():
    mixtures, noise = random_mixtures(24, 0), np.random.default_rng(0).normal(size=(24, 5))
    return fit_mixing_law(mixtures, true_losses(mixtures).assign(unrelated=1) + 0.01 * noise)


def test_a_law_predicts_unseen_mixtures_within_its_uncertainty_whatever_their_scale_or_column_order(law):
    unseen = random_mixtures(50, 1).set_axis(range(100, 150))

    errors = (law.predict(100 * unseen[["c", "a", "b"]]) - true_losses(unseen))["target"].abs()

    assert errors.mean() < 0.02
    assert (errors < law.uncertainty(unseen)["target"]).mean() > 0.8
    assert law.uncertainty(unseen)["target"].mean() < 0.05


def test_a_law_finds_who_helps_and_recommends_weights_that_notebook_03_takes(law):
    weights = MtftParameters(mixing="fixed", weights=law.recommend("target")).weights

    assert weights == pytest.approx({"a": 0.8, "b": 0.2, "c": 0}, abs=0.05)
    assert law.recommend() == pytest.approx(dict.fromkeys("abc", 1 / 3), abs=0.05)
    assert list(law.effects()["target"].sort_values().index) == ["a", "b", "c"]


def test_a_poor_fit_recommends_nothing(law):
    advice = dict(lab.recommendations(law, None).to_numpy())

    assert advice["unrelated (poor fit)"].startswith("The fit is too poor")
    assert advice["target"].startswith("weights = ")


def curves(loss, noise):
    """24 runs, each validated four times up to step 40."""
    mixtures = random_mixtures(24, 0).loc[np.repeat(range(24), 4)]
    steps = np.tile([10, 20, 30, 40], 24)
    losses = loss(mixtures, steps) + np.random.default_rng(0).normal(0, noise, len(steps))
    return mixtures, losses.to_frame("target"), steps


def with_a_small_task(mixtures, steps):
    """a is worth the most, but after 20 batches it teaches nothing new, and is memorized."""
    batches = mixtures.mul(steps, axis="index")
    learnt = 4 * batches["a"].clip(upper=20) ** 0.5 + batches["b"] ** 0.5 + batches["c"] ** 0.5
    return 5 - np.log(learnt) + 0.002 * (batches["a"] - 20).clip(lower=0)


def test_a_task_that_is_used_up_leads_a_short_training_and_not_a_long_one():
    law = fit_mixing_law(*curves(with_a_small_task, noise=0.01))
    short, long = law.recommend("target", 20), law.recommend("target", 400)
    at_length = with_a_small_task(pd.DataFrame([short, long, dict.fromkeys("abc", 1 / 3)]), 400)

    assert short["a"] > 0.6
    assert long["a"] < 0.3
    assert at_length.idxmin() == 1
    assert law.recommend("target") == law.recommend("target", 40)


@pytest.mark.parametrize("steps", [200, 20_000])
def test_a_long_training_is_not_given_to_the_task_that_wins_the_short_ones(steps):
    law = fit_mixing_law(*curves(lambda mixtures, _: 3 - 0.2 * mixtures["a"] ** 0.5, noise=0.02))

    assert law.recommend("target", steps)["a"] < law.recommend("target")["a"] > 0.7


def test_a_real_gain_moves_the_advice_from_uniform_and_noise_hardly_does():
    def advice(worth, sd, seed):
        mixtures, noise = random_mixtures(24, seed), np.random.default_rng(seed).normal(0, sd, 24)
        return fit_mixing_law(mixtures, (noise - np.log(mixtures**0.5 @ worth)).to_frame("t")).recommend("t")

    assert advice([1.3, 1, 1], 0, 0)["a"] == pytest.approx(1.3**2 / (1.3**2 + 2), abs=0.02)
    by_chance = [max(advice([1, 1, 1], 0.02, seed).values()) for seed in range(8)]
    assert min(by_chance) == 0.333
    assert max(by_chance) < 0.355


def test_steps_go_by_their_labels_and_a_far_greater_length_is_far_less_certain():
    mixtures, losses, steps = curves(lambda mixtures, steps: -np.log(mixtures**0.5 @ [2, 1, 1] * steps), 0.01)
    mixtures, losses = mixtures.reset_index(drop=True), losses.reset_index(drop=True)

    law = fit_mixing_law(mixtures, losses[::-1], pd.Series(steps)[::-1])

    assert law.spearman["target"] > 0.9
    far, truth = mixtures[:1], -np.log(mixtures[:1] ** 0.5 @ [2, 1, 1] * 13_000).item()
    assert abs(law.predict(far, 13_000).iat[0, 0] - truth) < 2 * law.uncertainty(far, 13_000).iat[0, 0]
    assert law.uncertainty(far, 40).iat[0, 0] < 0.05


@pytest.mark.parametrize("labels", ["run", "run and steps", "none"])
def test_a_law_is_not_trusted_for_knowing_a_runs_length_or_its_earlier_losses(labels):
    luck = np.repeat(np.random.default_rng(1).normal(0, 0.05, 24), 4)
    mixtures, losses, steps = curves(lambda mixtures, steps: 0 * mixtures["a"] - np.log(steps) + luck, 0)
    index = {"run": mixtures.index, "run and steps": [mixtures.index, steps], "none": range(96)}[labels]
    if labels != "none":
        mixtures += np.random.default_rng(0).uniform(0, 0.01, mixtures.shape)  # as drawn shares vary
    tables = [table.set_axis(index) for table in (mixtures, losses)]

    law = fit_mixing_law(*tables, steps)

    assert len(law.run_ends) == 24
    assert not law.is_trusted("target")


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (lambda mixtures, losses: (mixtures[:5], losses[:5]), "at least 8 runs"),
        (lambda mixtures, losses: (mixtures, losses[:9]), "10 mixtures, but 9 rows"),
        (lambda mixtures, losses: (mixtures, losses, [10, 20]), "one for each of the 10 rows"),
        (lambda mixtures, losses: (mixtures, losses, 0), "steps must be a number above 0"),
        (lambda mixtures, losses: (mixtures - 0.3, losses), "cannot be negative"),
        (lambda mixtures, losses: (mixtures, losses.assign(b=np.nan)), "'b' has a value that is missing"),
        (lambda mixtures, losses: (mixtures.assign(run="first"), losses), "'run' has a value"),
    ],
)
def test_unusable_tables_are_refused(spoil, advice):
    mixtures = random_mixtures(10, 0)

    with pytest.raises(CondsumError, match=advice):
        fit_mixing_law(*spoil(mixtures, true_losses(mixtures)))


@pytest.mark.slow
@pytest.mark.parametrize(("runs", "draws", "least"), [(32, 2, 0.9), (512, 1, 0.98)])
def test_it_ranks_regmixs_unseen_mixtures(real_data, runs, draws, least):
    mixtures, losses, unseen, measured = (
        pd.read_csv(real_data / f"regmix/{split}_{table}_1m.csv", index_col="index")
        for split in ("train", "test")
        for table in ("mixture", "pile_loss")
    )
    samples = [mixtures.sample(runs, random_state=seed) for seed in range(draws)]
    predictions = [fit_mixing_law(sample, losses.loc[sample.index]).predict(unseen) for sample in samples]

    assert np.mean([predicted.corrwith(measured, method="spearman") for predicted in predictions]) > least


@pytest.mark.slow
def test_the_planners_runs_keep_no_weights_are_not_trained_twice_and_are_tested_on_unseen_examples(
    out_dir, tiny_models, monkeypatch
):
    training = {"model": tiny_models["t5"], "tasks": ["demo_facets", "demo_yes_no"], "batch_size": 2}
    training |= {"epochs": 1, "steps_per_epoch": 3, "validation_examples": 2, "max_source_tokens": 32}
    sizes = {"proxy_runs": 8, "proxy_examples": 2, "target_examples": 2, "test_examples": 2}
    params = PlannerParameters(
        out_dir=out_dir, training=training, target_task="demo_answers", compare={"aligned": 1}, **sizes
    )

    planner.train_proxies(params)
    mixtures, losses, steps = proxy_results(out_dir / "planner")
    even = {"demo_facets": 0.5, "demo_yes_no": 0.5}
    outcome = planner.compare_rules(params, {"mine": {"demo_facets": 1, "demo_yes_no": 0}, "even": even})

    runs = {run.manifest.parameters["mixing"]: run for run in find_runs(out_dir / "planner", "mtft-seed1-*")}
    assert runs.keys() == {"fixed", "uniform", "aligned"}
    assert [line["task"] for line in runs["fixed"].history("step")] == ["demo_facets"] * 3
    assert list(outcome["mixing"]) == ["mine", "even", "aligned"]
    assert (outcome[["target_loss", "test_loss", "held_out_loss"]].nunique(axis="columns") == 3).all()
    assert list(losses) == ["demo_facets", "demo_yes_no", "demo_answers"]
    assert steps.tolist() == [1, 2, 3] * 8
    assert set(mixtures.mul(steps.to_numpy(), axis="index").round(2).stack()) <= {0, 1, 2, 3}
    ends = [pd.read_csv(out_dir / f"planner/{name}.csv") for name in ("mixtures", "losses")]
    assert ends[1].equals(losses[2::3].reset_index(drop=True))
    assert ends[1].groupby(ends[0]["demo_facets"]).mean()["demo_yes_no"].is_monotonic_increasing
    assert {file.suffix for file in (out_dir / "planner/runs").glob("*/[!.]*")} == {".json", ".jsonl"}
    monkeypatch.delattr(planner, "Learner")
    planner.train_proxies(params)
    assert proxy_results(out_dir / "planner")[1].equals(losses)


def test_the_held_out_loss_reads_no_example_that_the_planner_or_a_rule_has_read(out_dir, tiny_models):
    training = {"model": tiny_models["t5"], "tasks": ["demo_facets", "demo_yes_no"], "validation_examples": 3}
    params = PlannerParameters(out_dir=out_dir, training=training, proxy_examples=4, test_examples=12)

    (sample,) = planner._held_out_sample(params, planner.full_run(params)).values()

    for task, records in sample:
        read = {record["id"] for count in (3, 4) for record in task.spread("validation", count)}
        assert len({record["id"] for record in records} - read) == len(records) == 6
        probed = planner._without(task, sample).split("validation")["id"]
        assert sorted([*probed, *(record["id"] for record in records)]) == sorted(
            task.split("validation")["id"]
        )


def test_a_planners_folder_without_tables_by_step_gives_a_law_for_its_own_length(tmp_path):
    mixtures = random_mixtures(16, 0)
    mixtures.to_csv(tmp_path / "mixtures.csv", index=False)
    true_losses(mixtures).to_csv(tmp_path / "losses.csv", index=False)

    law = fit_mixing_law(*proxy_results(tmp_path))

    assert "at the proxy runs' length" in lab.effects_figure(law, None).layout.title.text
    with pytest.raises(CondsumError, match="give fit_mixing_law the steps"):
        law.recommend("target", 5000)
