import numpy as np
import pandas as pd
import pytest

from condsum_lib import CondsumError, lab
from condsum_lib.config import MtftParameters, PlannerParameters
from condsum_lib.mixing import fit_mixing_law
from condsum_lib.runs import find_runs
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
    advice = lab.recommendations(law).set_index("for the lowest")["recommendation"]

    assert advice["unrelated (poor fit)"].startswith("The fit is too poor")
    assert advice["target"].startswith("weights = ")


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (lambda mixtures, losses: (mixtures[:5], losses[:5]), "at least 8 runs"),
        (lambda mixtures, losses: (mixtures, losses[:9]), "10 mixtures, but 9 rows"),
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

    mixtures, losses = planner.train_proxies(params)
    outcome = planner.compare_rules(params, {"demo_facets": 1, "demo_yes_no": 0})

    (recommended,) = [
        run for run in find_runs(out_dir / "planner", "mtft-seed1-*") if not run.history("alignment")
    ]
    assert [line["task"] for line in recommended.history("step")] == ["demo_facets"] * 3
    assert list(outcome["mixing"]) == ["recommended", "aligned"]
    assert (outcome["target_loss"] != outcome["test_loss"]).all()
    assert list(losses) == ["demo_facets", "demo_yes_no", "demo_answers"]
    assert set((3 * mixtures).round(2).stack()) <= {0, 1, 2, 3}
    assert losses.groupby(mixtures["demo_facets"]).mean()["demo_yes_no"].is_monotonic_increasing
    assert {file.suffix for file in (out_dir / "planner/runs").glob("*/[!.]*")} == {".json", ".jsonl"}
    monkeypatch.delattr(planner, "Learner")
    assert planner.train_proxies(params)[1].equals(losses)
