"""Which results a study still asks for, and when a comparison must be made again."""

import pytest

from condsum_lib.config import MtftParameters
from condsum_lib.runs import Manifest
from condsum_lib.runs.plan import training_plan
from condsum_lib.study import due
from condsum_lib.study.runner import write_plan
from condsum_lib.study.study import load_study

MTFT, EVALUATE, COMPARE = "03_train_mtft", "05_evaluate", "06_compare_runs"


def dropped_rates(project, folder=None, **settings):
    """Plan the study as `condsum run` does, and see which learning rates are then out of date."""
    project.out.mkdir(parents=True, exist_ok=True)
    write_plan(load_study(folder or project.study, settings, project.out))

    def is_dropped(rate):
        trained = MtftParameters(learning_rate=rate).result_parameters()
        return training_plan(project.out).has_dropped(Manifest(kind="mtft", parameters=trained))

    return [rate for rate in (0.03, 0.002, 0.001) if is_dropped(rate)]


@pytest.fixture
def narrowed(project):
    project.stage(MTFT)
    project.stage(EVALUATE)
    project.grid(f"{MTFT}: [{{learning_rate: [0.03, 0.001]}}]")
    assert dropped_rates(project) == []
    project.grid(f"{MTFT}: [{{learning_rate: [0.001]}}]")
    assert dropped_rates(project) == [0.03]
    return project


def test_set_neither_revives_a_dropped_run_nor_drops_another(narrowed):
    assert dropped_rates(narrowed, learning_rate="0.002") == [0.03]
    assert dropped_rates(narrowed) == [0.03]
    assert dropped_rates(narrowed, learning_rate="0.03") == []


def test_files_that_are_valid_only_with_set_are_still_planned(narrowed):
    narrowed.stage(EVALUATE, "extra_metrics: [eacs]")
    assert dropped_rates(narrowed, vectors="glove.txt", learning_rate="0.002") == [0.03]


@pytest.mark.parametrize("files", [{EVALUATE: ""}, {MTFT: "learning_rate: 0.002"}])
def test_a_second_study_on_the_same_folder_drops_nothing_of_the_first(narrowed, files):
    (second := narrowed.study.with_name("second")).mkdir()
    for notebook, text in files.items():
        (second / f"{notebook}.yaml").write_text(text)

    assert dropped_rates(narrowed, second) == dropped_rates(narrowed) == [0.03]


def test_a_study_that_no_longer_trains_leaves_its_runs_as_they_were(narrowed):
    for name in (f"{MTFT}.yaml", "grid.yaml"):
        (narrowed.study / name).unlink()
    assert dropped_rates(narrowed) == [0.03]


@pytest.mark.parametrize(
    ("earlier", "parameters", "later"),
    [
        (EVALUATE, "predictions: {theirs: {exam: edited.py}}", COMPARE),
        (EVALUATE, "extra_metrics: ['edited.py:Short']", COMPARE),
        (MTFT, "mixing: edited.py:Veto", COMPARE),
        (MTFT, "mixing: edited.py:Veto", "02_explore_mixing"),
        ("plan_mixture", "training: {objective: edited.py:Focal}", "02_explore_mixing"),
    ],
)
def test_results_are_shown_again_once_a_file_behind_them_is_edited(project, earlier, parameters, later):
    project.stage(earlier, parameters)
    project.stage(later)
    (file := project.root / "edited.py").write_text("first")
    stages = load_study(project.study, {}).stages
    due.begin(stages[-1], stages)(None)
    assert due.why_run(stages[-1], stages) is None

    file.write_text("the second")
    assert due.why_run(stages[-1], stages) == "upstream input files changed"
