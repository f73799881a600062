import pytest
import torch

from condsum_lib.runs.history import alignment_map, task_ranking, trace_of
from condsum_lib.runs.names import system_names
from condsum_lib.training import probes
from condsum_lib.training.steps import Learner


@pytest.mark.slow
def test_progress_mixing_starves_a_task_with_shuffled_targets(training):
    settings = {"steps_per_epoch": 40, "epochs": 4, "batch_size": 8, "learning_rate": 3e-3, "dropout": 0}

    run = training(mixing="progress", tasks=["demo_facets", "bad"], **settings).fit()

    gains = run.history("rates")[-1]["terms"]["source gain"]
    assert abs(gains["bad"]) < 0.1
    assert gains["demo_facets"] > 0.3
    assert trace_of(run).budget().at["bad", "drawn %"] < 25


def test_sketched_cosines_equal_those_of_the_whole_gradients(training):
    setup = training()
    learner, examples = Learner(setup.objective, setup.params), setup.examples(12)[2]
    learner.step(examples[:4])
    whole, sketched = [], []
    for batch in (examples[4:8], examples[8:]):
        sketched.append(probes._sketch(learner, batch))
        scaled = [w.grad / (s["exp_avg_sq"].sqrt() + 1e-8).sqrt() for w, s in learner.optimizer.state.items()]
        whole.append(torch.cat([gradient.flatten() for gradient in scaled]))

    expected, actual = (torch.cosine_similarity(*pair, dim=0).item() for pair in (whole, sketched))

    assert 0.1 < expected < 0.9
    assert actual == pytest.approx(expected, abs=0.01)


@pytest.mark.slow
def test_ranking_tasks_changes_no_step_and_marks_the_run_few_shot(training):
    tasks = ["bad", "demo_facets", "demo_yes_no"]
    plain, ranked = (training(tasks=tasks, target_task=target).fit() for target in (None, "demo_answers"))
    cosines = alignment_map(ranked)

    assert ranked.history("step") == plain.history("step")
    assert sorted(task_ranking(ranked).index) == tasks
    assert cosines.to_numpy() == pytest.approx(cosines.T.to_numpy(), abs=1e-6)
    assert [name.endswith("few-shot") for name in system_names([plain.manifest, ranked.manifest])] == [
        False,
        True,
    ]
