from pathlib import Path

import pytest

from condsum_lib import CondsumError
from condsum_lib.config import NOTEBOOKS
from condsum_lib.study import due
from condsum_lib.study.study import load_study

MTFT = "03_train_mtft"
HUNDRED = list(range(1, 101))
MILLION_RUNS = (
    f"seeds: {HUNDRED}\n{MTFT}: [{{gamma: {HUNDRED}, cap: {HUNDRED}}}]\n04_train_modabs: [{{seed: 0}}]"
)
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


def load(out=None, **settings):
    return load_study(Path("params/tiny"), settings, out)


def test_each_parameter_file_is_a_stage_in_notebook_order(project):
    for name in ("06_compare_runs", "01_build_data", MTFT):
        project.stage(name)
    (project.study / "README.md").write_text("Notes on this study.")

    assert [stage.label for stage in load().stages] == ["01_build_data", MTFT, "06_compare_runs"]


def test_a_file_for_a_notebook_that_is_no_stage_is_left_to_papermill(project):
    project.stage(MTFT)
    project.stage("benchmark")

    assert [stage.label for stage in load().stages] == [MTFT]


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("compile_model", "false", False),
        ("learning_rate", "1e-4", 0.0001),
        ("tasks", "[a,b]", ["a", "b"]),
        ("weights", "{a: 1e-1}", {"a": 0.1}),
        ("run_name", "007", "007"),
        ("run_name", "no", "no"),
        ("run_name", "null", None),
        ("patience", "None", None),
        ("epochs", "010", 10),
        ("model", "[old] models/{a}: b #1", "[old] models/{a}: b #1"),
    ],
)
def test_a_setting_means_what_it_says(project, name, text, value):
    project.stage(MTFT)

    passed = load(**{name: text}).stages[0].parameters[name]

    assert (passed, type(passed)) == (value, type(value))


def test_a_setting_reaches_only_the_notebooks_that_declare_it(whole_project):
    reached = [stage.notebook for stage in load(gamma="3").stages if "gamma" in stage.parameters]

    assert reached == [MTFT, "02_explore_mixing"]


def test_seeds_cross_with_the_overrides_of_training_notebooks_only(whole_project):
    whole_project.grid("""
        seeds: [1, 2]
        03_train_mtft:
          - {gamma: [1, 4]}
          - {mixing: uniform, seed: 7}
    """)

    stages = load().stages

    assert [stage.label for stage in stages] == [
        "01_build_data",
        "03_train_mtft gamma=1 seed=1",
        "03_train_mtft gamma=1 seed=2",
        "03_train_mtft gamma=4 seed=1",
        "03_train_mtft gamma=4 seed=2",
        "03_train_mtft mixing=uniform seed=7",
        "plan_mixture",
        "02_explore_mixing",
        "04_train_modabs seed=1",
        "04_train_modabs seed=2",
        "05_evaluate",
        "06_compare_runs",
    ]
    assert all(NOTEBOOKS[stage.notebook].check(stage.parameters) == stage.params for stage in stages)


@pytest.mark.parametrize(
    ("value", "runs"),
    [("[a, b]", [["a", "b"]]), ("[[a], [a, b]]", [["a"], ["a", "b"]]), ("[[a], null]", [["a"], None])],
)
def test_a_field_that_takes_a_list_expands_only_a_list_of_lists(project, value, runs):
    project.stage(MTFT)
    project.grid(f"{MTFT}: [{{tasks: {value}}}]")

    assert [stage.params.tasks for stage in load().stages] == runs


def test_a_setting_overrides_the_grid_and_merges_the_runs_it_makes_equal(project):
    project.stage(MTFT, "gamma: 9")
    project.grid(f"seeds: [1, 2]\n{MTFT}: [{{gamma: [1, 4]}}]")

    assert [(s.params.gamma, s.params.seed) for s in load(gamma="0.5").stages] == [(0.5, 1), (0.5, 2)]


def test_labels_that_clean_up_alike_still_get_their_own_files(project):
    project.stage(MTFT)
    project.grid(f"{MTFT}: [{{model: [a/b, a-b, ../../c]}}]")

    files = {stage.executed for stage in load().stages}

    assert len(files) == 3
    assert {file.parent for file in files} == {project.out / "executed"}


def test_the_output_goes_to_out_then_set_then_the_files_then_reports(project, monkeypatch):
    project.stage("01_build_data")
    assert load().out_path == project.out

    project.stage(MTFT, "out_dir: from-file")
    monkeypatch.chdir(project.root / "notebooks")
    assert {stage.params.out_path for stage in load().stages} == {project.root / "from-file"}
    assert load(out_dir="from-set").out_path == project.root / "from-set"
    assert load(Path("from-out"), out_dir="from-set").out_path == project.root / "notebooks" / "from-out"


def test_a_study_elsewhere_uses_the_notebooks_beside_it(project, tmp_path, monkeypatch):
    project.stage(MTFT)
    monkeypatch.chdir(tmp_path)

    assert load_study(project.study, {}).stages[0].source.parent == project.root / "notebooks"


@pytest.mark.parametrize(
    ("file", "content", "options", "advice"),
    [
        ("03_train_mtf.yaml", "", [], "Did you mean '03_train_mtft.yaml'?"),
        ("grid.yml", "", [], "Did you mean 'grid.yaml'?"),
        (
            "06_compare_runs.yaml",
            "sed: 1",
            [],
            "06_compare_runs: Unknown parameter 'sed'. Did you mean 'seed'?",
        ),
        ("04_train_modabs.yaml", "epochs: 0", [], "04_train_modabs: Parameter epochs cannot be 0"),
        ("05_evaluate.yaml", "a: [", [], "not valid YAML"),
        ("05_evaluate.yaml", "- seed", [], "must hold `name: value` lines"),
        ("grid.yaml", f"{MTFT}: [{{}}]\nseeds: [1]\n{MTFT}: [{{}}]", [], f"'{MTFT}' twice (lines 1 and 3)"),
        ("grid.yaml", f"{MTFT}: [{{gamma: 1, gamma: 2}}]", [], "'gamma' twice (line 1)"),
        ("05_evaluate.yaml", "seed: 1\n'seed': 2", [], "'seed' twice"),
        ("grid.yaml", "", ["--set", "weights={a: 1, a: 2}"], "'a' twice"),
        pytest.param(
            "grid.yaml", MILLION_RUNS, [], "makes 1,000,006 stages, and the limit is 2,000", id="grid"
        ),
        pytest.param("05_evaluate.yaml", ALIASES, [], "With its aliases expanded", id="aliases"),
        pytest.param("05_evaluate.yaml", "# a\n" * 50_000, [], "limit of 100,000 characters", id="long"),
        pytest.param("05_evaluate.yaml", "a: " + "[" * 50_000, [], "limit of 20 levels", id="deep"),
        ("05_evaluate.yaml", "test_sets: &loop [*loop]", [], "limit of 20 levels"),
        ("05_evaluate.yaml", "seed: 0x_", [], "not valid YAML"),
        ("grid.yaml", "seed: [1]", [], "Did you mean 'seeds'?"),
        ("grid.yaml", "seeds: []", [], "empty list"),
        ("grid.yaml", f"{MTFT}: {{gamma: [1]}}", [], "must be a list of overrides"),
        ("grid.yaml", f"{MTFT}: [{{gama: [1]}}]", [], "Did you mean 'gamma'?"),
        ("grid.yaml", f"{MTFT}: [{{gamma: [1, -1]}}]", [], "gamma cannot be -1"),
        ("grid.yaml", f"{MTFT}: [{{out_dir: x}}]", [], "Use --out"),
        ("grid.yaml", "", ["--set", "gama=1"], "Did you mean 'gamma'?"),
        ("grid.yaml", "", ["--set", "gamma"], "write KEY=VALUE"),
        ("grid.yaml", "", ["--set", "tasks=[a"], "Write it as [a, b]"),
        ("grid.yaml", "", ["--only", "05_evaluat"], "Did you mean '05_evaluate'?"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(whole_project, capsys, file, content, options, advice):
    (whole_project.study / file).write_text(content)

    assert whole_project.run(*options) == 2
    assert advice in capsys.readouterr().err
    assert not whole_project.out.exists()


def test_files_that_disagree_on_the_output_folder_are_refused(project, capsys):
    project.stage("01_build_data", "out_dir: a")
    project.stage(MTFT, "out_dir: b")

    assert project.run() == 2
    assert "disagree on out_dir: a, b" in capsys.readouterr().err


def test_a_merge_may_be_overridden_without_counting_as_a_doubled_key(project):
    project.stage(MTFT)
    project.grid(f"{MTFT}: [&first {{gamma: 1, cap: 5}}, {{<<: *first, gamma: 3}}]")

    assert [(stage.params.gamma, stage.params.cap) for stage in load().stages] == [(1, 5), (3, 5)]


def test_stages_that_share_a_run_take_turns(project):
    project.stage("04_train_modabs")
    project.grid("04_train_modabs: [{system: [lead, modabs], count_weight: [0, 1]}]")
    stages = load().stages

    assert [due.upstream(stage, stages) for stage in stages] == [[], [stages[0]], [], []]


def test_one_file_turns_the_text_off_unless_another_file_says_otherwise(project):
    project.stage("01_build_data")
    project.stage("05_evaluate", "include_text: false")
    project.stage("06_compare_runs", "include_text: true")

    assert [stage.given.include_text for stage in load_study(project.study, {}).stages] == [
        False,
        False,
        True,
    ]


def test_a_metric_is_checked_with_the_study_and_its_file_is_an_input(project):
    project.stage("05_evaluate", "extra_metrics: [meteorr]")
    with pytest.raises(CondsumError, match="Did you mean 'meteor'"):
        load_study(project.study, {})

    (file := project.study / "mine.py").write_text("# first")
    stages = load_study(project.study, {"extra_metrics": "[mine.py:Short]"}).stages
    due.begin(stages[0], stages)(None)
    assert due.why_run(stages[0], stages) is None
    file.write_text("# the second")
    assert due.why_run(stages[0], stages) == "input files changed"


def test_a_list_among_a_plugins_arguments_is_an_axis(project):
    project.stage(MTFT)
    (project.study / "rules.py").touch()
    rule, term = "{class: 'rules.py:Soft', tau: [0.5, 2], only: [[a, b]]}", "{class: Smooth, weight: [1, 3]}"
    (project.study / "grid.yaml").write_text(
        f"{MTFT}: [{{mixing: [uniform, {rule}]}}, {{extra_terms: {term}}}]"
    )

    stages = load().stages

    soft = "params/tiny/rules.py:Soft"
    assert [stage.parameters.get("mixing") or stage.parameters["extra_terms"] for stage in stages] == [
        "uniform",
        *({"class": soft, "tau": tau, "only": ["a", "b"]} for tau in (0.5, 2)),
        *({"Smooth": weight} for weight in (1, 3)),
    ]
    assert stages[1].label == f"{MTFT} mixing={soft} tau=0.5 only=[a,b]"
    assert load(mixing="{class: 'rules.py:Soft', tau: 4}").stages[0].parameters["mixing"] == {
        "class": soft,
        "tau": 4,
    }
