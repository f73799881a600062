"""A grid's search, and the stage that takes its winner."""

import json
from pathlib import Path

import pandas as pd
import pytest

from condsum_lib import CondsumError
from condsum_lib.config import EvaluateParameters, ModabsParameters, SearchParameters
from condsum_lib.evaluation import Evaluation, hand_over, rank_candidates
from condsum_lib.runs import find_runs
from condsum_lib.study.kernel import execute
from condsum_lib.study.runner import run_stages, write_plan
from condsum_lib.study.study import load_study
from condsum_lib.training import train

MODABS, CHOOSE = "04_train_modabs", "choose_winner"
GRID = """
    choose_winner: {metric: rouge2}
    04_train_modabs:
      - {winner_of: lambda, count_weight: 1}
      - {search: lambda, train_share: 0.2, divergence_weight: [0, 0.5]}
"""
WINNER = json.dumps({"parameters": {"divergence_weight": 0.5, "count_weight": 0}})


@pytest.fixture
def searching(project):
    project.stage(MODABS, body="assert globals().get('divergence_weight') != 0, 'no luck'")
    project.stage(CHOOSE, body=f"assert metric == 'rouge2'\nwrite('searches/lambda.json', {WINNER!r})")
    (project.study / f"{CHOOSE}.yaml").unlink()
    project.grid(GRID)
    return project


@pytest.mark.slow
def test_the_winner_reaches_the_later_stage_though_a_candidate_fails(searching):
    assert searching.run("--only", MODABS) == 1
    assert searching.executions() == [MODABS, MODABS, CHOOSE, MODABS]
    later = searching.plan()["stages"][-1]["parameters"]
    assert (later["divergence_weight"], later["count_weight"]) == (0.5, 1)
    assert later["train_share"] == ModabsParameters().train_share
    assert searching.statuses() == ["failed", "finished", "finished", "finished"]


def test_no_stage_trains_on_a_winner_that_was_not_chosen_for_this_grid(searching):
    stale = searching.out / "searches/lambda.json"
    stale.parent.mkdir(parents=True)
    stale.write_text(json.dumps({"parameters": {"accumulation": 99}}))
    study = load_study(searching.study, {"metric": "rougeL"})

    run_stages(study, study.stages[-1:])  # as a job does whose chooser was cancelled

    assert searching.executions() == []
    assert (study.stages[2].params.metric, study.stages[2].params.axes) == ("rougeL", ["divergence_weight"])
    assert "winner of lambda cannot be used" in execute(study.stages[-1]).message


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("winner_of: lambda", "winner_of: lamda", "none of its other runs has `search: lamda`"),
        ("count_weight: 1", "search: again", "cannot be in a search too"),
        ("rouge2", "rogue2", "Did you mean 'rouge2'"),
        ("{metric: rouge2}", "rouge2", "must be a mapping"),
    ],
)
def test_a_broken_search_is_refused_before_anything_runs(searching, old, new, advice):
    searching.grid(GRID.replace(old, new))

    with pytest.raises(CondsumError, match=advice):
        load_study(searching.study, {})


def test_the_candidate_that_scores_best_on_validation_wins_and_none_meets_the_test_set(
    searching, out_dir, tiny_models
):
    searching.grid(
        f"seeds: [0, 1]\n{MODABS}: [{{system: lead, search: cut, max_summary_tokens: [2, 40, 3]}}]"
    )
    study = load_study(searching.study, {"model": tiny_models["t5"]}, Path(out_dir))
    write_plan(study)
    for stage in study.stages[:3]:  # one seed of 40, and both of 3, never ran
        train(stage.params)
    search = SearchParameters(out_dir=str(out_dir), search="cut", axes=["system"], validation_items=8)

    ranking = rank_candidates(search)

    assert ranking[["max_summary_tokens", "seeds"]].to_numpy().tolist() == [[40, 1], [2, 2], [3, 0]]
    assert pd.isna(ranking["rouge1"].iloc[-1])
    assert (
        hand_over(ranking, search)
        == json.loads(search.winner_file.read_text())["parameters"]
        == {"system": "lead", "max_summary_tokens": 40}
    )
    assert len(find_runs(out_dir)) == 3
    evaluation = Evaluation(EvaluateParameters(out_dir=out_dir, test_sets=["demo_aspects"], test_items=2))
    assert not any(system.role == "trained" for _, systems in evaluation.work for system in systems)
    assert evaluation.complete().runs == []
