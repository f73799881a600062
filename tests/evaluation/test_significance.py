"""Every claim of a difference, on simulated systems whose true scores are known.

`CONDSUM_TRIALS=2000 pytest tests/evaluation/test_significance.py -s` prints the rates in docs/evaluation.md.
"""

import os
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binom

from condsum_lib.evaluation.comparison import Comparison, star_note
from condsum_lib.evaluation.metrics import metric_named
from condsum_lib.evaluation.metrics.base import mean_rows
from condsum_lib.evaluation.results import Dataset, Result
from condsum_lib.evaluation.scoreboard import SystemResult
from condsum_lib.evaluation.statistics import Resampling
from condsum_lib.evaluation.tables import starred_cell

TRIALS, ALPHA, METRIC = int(os.getenv("CONDSUM_TRIALS", "300")), 0.05, "coco_rougeL"
DOCUMENTS, ITEMS_EACH = 30, 2
GROUPS = np.repeat(range(DOCUMENTS), ITEMS_EACH).tolist()
DATASET = Dataset.model_construct(
    name="set",
    validation_sets=[],
    aspects=False,
    synthetic=False,
    ids=list(map(str, range(len(GROUPS)))),
    groups=GROUPS,
)


def system(rng, name, seeds, seed_sd, true_score=40, role="trained"):
    """A system suits some documents better than others, and a seed's luck shifts all of its scores."""
    by_item = true_score + rng.normal(0, 5, DOCUMENTS)[GROUPS]
    runs = [by_item + rng.normal(0, seed_sd) + rng.normal(0, 1, len(GROUPS)) for _ in range(seeds)]
    results = [Result.model_construct(dataset=DATASET, rows={METRIC: mean_rows(run)}) for run in runs]
    scored = SystemResult(name, role, results=results)
    return scored, scored.mean(METRIC) - by_item.mean() + true_score  # its score on endless other items


def comparison_of(*systems, seed=0):
    """Validation data sees each seed's luck in full, which is the hardest case for the test."""
    trained = [(scored, score) for scored, score in systems if scored.role == "trained"]
    board = SimpleNamespace(
        ranking=lambda dataset, metric: sorted(trained, key=lambda pair: -pair[1]),
        system_results=lambda dataset: [scored for scored, _ in systems],
        validation_sets=lambda dataset: [dataset],
    )
    return Comparison(
        board, DATASET, Resampling(seed, resamples=1000 if len(systems) > 2 else 200), metric_named(METRIC)
    )


def share_of_trials(happens):
    rng = np.random.default_rng(0)
    share = np.mean([happens(rng, trial) for trial in range(TRIALS)])
    print(f"\n{os.environ['PYTEST_CURRENT_TEST'].split('::')[1]}: {share:.1%}")
    return share


def assert_rare(happens, rate=ALPHA):
    assert share_of_trials(happens) <= binom.ppf(0.999, TRIALS, rate) / TRIALS


def has_a_star(*systems, seed):
    return min(comparison_of(*systems, seed=seed).p_values(METRIC).values()) < ALPHA


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seeds", "seed_sd"),
    [
        ((1, 1), 0),
        ((3, 1), 10),
        ((5, 1), 10),
        ((10, 1), 10),
        ((3, 3), 10),
        ((10, 2), 10),
        ((10, 10), 3),  # the seeds add as much noise to the mean as the items do
        ((1,) * 6, 0),
        ((10,) * 8, 30),
    ],
    ids=str,
)
def test_identical_systems_rarely_get_a_star(seeds, seed_sd):
    def happens(rng, trial):
        systems = [system(rng, f"run {number}", count, seed_sd) for number, count in enumerate(seeds)]
        return has_a_star(*systems, seed=trial)

    assert_rare(happens)


def test_a_baseline_as_good_as_the_winner_rarely_gets_a_star():
    def happens(rng, trial):
        return has_a_star(system(rng, "run", 3, 10), system(rng, "lead", 1, 0, role="baseline"), seed=trial)

    assert_rare(happens)


@pytest.mark.parametrize("documents", [6, 10, 30])
def test_an_interval_rarely_misses_a_gain_of_zero(documents):
    def happens(rng, trial):
        gains = mean_rows(rng.normal(0, 5, documents))
        low, high = Resampling(trial, resamples=1000).interval("condition_gain", gains, range(documents))
        return not low <= 0 <= high

    assert_rare(happens, rate=0.065)  # a bootstrap interval is only approximate


def test_three_seeds_find_a_real_lead():
    def happens(rng, trial):
        return has_a_star(system(rng, "better", 3, 1, true_score=46), system(rng, "worse", 3, 1), seed=trial)

    assert share_of_trials(happens) > 0.85


@pytest.mark.parametrize(
    ("seeds", "judgement", "note"),
    [
        ((1, 1), "like these (p = 0.005). The model's luck in training is not measured", "is not measured"),
        ((5, 1), "other seeds, if the system with one seed varies no more", "items and of training."),
        ((3, 3), "on other test items and with other seeds (p", "items and of training."),
        ((1, 5, 1), "the runner-up", "only in rows with several seeds"),
    ],
)
def test_the_verdict_and_the_star_say_which_noise(seeds, judgement, note):
    rng = np.random.default_rng(0)
    systems = [system(rng, f"run {n}", count, 1, true_score=90 - 30 * n) for n, count in enumerate(seeds)]
    comparison = comparison_of(*systems)

    assert judgement in comparison.verdict().trust
    assert note in star_note(comparison)


@pytest.mark.parametrize(
    ("documents", "gap", "judgement"),
    [(6, 50, "which is undecided"), (12, 50, "which should hold"), (12, 0, "which may be chance")],
)
def test_a_gap_that_too_few_documents_cannot_test_is_not_called_noise(documents, gap, judgement):
    rng = np.random.default_rng(0)
    rivals = [system(rng, f"rival {n}", 1, 0) for n in range(3)]
    comparison = comparison_of(system(rng, "best", 1, 0, true_score=40 + gap), *rivals)
    regrouped = DATASET.model_copy(update={"groups": [group % documents for group in GROUPS]})

    assert judgement in replace(comparison, dataset=regrouped).verdict().trust


def test_a_tie_is_not_a_win():
    twins = [system(np.random.default_rng(0), name, 1, 0) for name in ("first", "second")]

    verdict = comparison_of(*twins).verdict()

    assert "2 tie on the validation items of set, so it is first only by name" in verdict.tried
    assert verdict.trust.startswith("It ties with the runner-up (second).")


def with_means(scored, **means):
    for result in scored[0].results:
        result.rows |= {name: mean_rows(np.full(len(GROUPS), mean)) for name, mean in means.items()}
    return scored


@pytest.mark.parametrize(
    ("means", "caution", "trust"),
    [
        ({"condition_gain": 0.4}, "ignoring the question: the right one earns it 0.4 ROUGE-L more", ""),
        ({"source_cut": 0.8}, "It read only part of 80% of the sources", ""),
        ({"faithfulness": 60}, "finds 40% of its sentences unsupported", ""),
        (
            {"condition_gain": 9, "source_cut": 0.05, "faithfulness": 100},
            "",
            "only part of 5% of the sources",
        ),
    ],
)
def test_what_should_stop_a_reader_is_a_caution(means, caution, trust):
    verdict = comparison_of(with_means(system(np.random.default_rng(0), "run", 1, 0), **means)).verdict()

    assert caution in verdict.caution
    assert bool(caution) == bool(verdict.caution)
    assert trust in verdict.trust


def test_scores_that_print_alike_get_no_star():
    rng = np.random.default_rng(0)
    scores = {"first": 0.04, "second": 0.01, "third": -1}
    comparison = comparison_of(
        *(with_means(system(rng, n, 1, 0, 90 * s), **{METRIC: s}) for n, s in scores.items())
    )

    assert comparison.p_values(METRIC)["second"] < ALPHA
    assert [starred_cell(comparison, each, comparison.metric) for each in comparison.systems] == [
        "0.0",
        "0.0",
        "-1.0*",
    ]
