"""Which rows a study's tables hold, as its grid of evaluations changes. The notebooks are the real ones."""

import shutil

import pandas as pd
import pytest

import condsum_lib as cs

pytestmark = pytest.mark.slow

EVALUATE, COMPARE = "05_evaluate", "06_compare_runs"


def test_each_point_of_the_grid_has_a_row_until_it_is_taken_out(project, root, built_demo, tiny_models):
    shutil.copytree(built_demo, project.out / "data")
    short = {"epochs": 1, "steps_per_epoch": 1, "validation_examples": 1, "tasks": ["demo_yes_no"]}
    cs.train("mtft", out_dir=project.out, model=tiny_models["t5"], **short)
    few = "test_sets: [demo_questions]\ntest_items: 2\nvalidation_items: 2\nuntuned_baseline: false"
    for name, parameters in {EVALUATE: few, COMPARE: "resamples: 100"}.items():
        project.stage(name, parameters)
        shutil.copy(root / f"notebooks/{name}.ipynb", project.root / "notebooks")

    def rows(limits, *options):
        project.grid(f"{EVALUATE}: [{{max_new_tokens: {limits}}}]")
        assert project.run(*options) == 0
        return {name for name in pd.read_csv(project.out / "scores.csv")["system"] if name.startswith("mtft")}

    assert rows([2, 3, 4]) == {f"mtft max_new_tokens={limit}" for limit in (2, 3, 4)}
    assert rows([2, 4]) == {"mtft max_new_tokens=2", "mtft max_new_tokens=4"}
    # Slurm too starts only the comparison, since the evaluation that is left is up to date.
    assert rows([4], "--only", COMPARE) == {"mtft"}
