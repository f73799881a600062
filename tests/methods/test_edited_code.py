"""Which run stands for a user's rule, after the rule or something that it reads has changed."""

import sys
from pathlib import Path

import pytest

from condsum_lib.mixing import Mixer
from condsum_lib.runs.status import freshness
from condsum_lib.study.due import begin, why_run
from condsum_lib.study.stage import Stage

BRIEF = {"epochs": 1, "warmup_epochs": 0, "steps_per_epoch": 1, "tasks": ["demo_yes_no"]}
RULE = """
from condsum_lib.mixing import Mixer
{above}
class Mine(Mixer):
    def next_rates(self, feedback):
        {body}
        return feedback.rates
"""


@pytest.fixture
def in_a_cell(monkeypatch):
    def define(body, above=""):
        cell = {"__name__": "__main__", "Mixer": Mixer}
        exec(RULE.format(above=above, body=body), cell)
        monkeypatch.setattr(sys.modules["__main__"], "Mine", cell["Mine"], raising=False)
        return cell

    return define


def test_editing_a_module_that_a_rule_imports_outdates_its_run_and_stage(
    training, tmp_path, monkeypatch, root
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("rule_weights.py").write_text("def weight():\n    return 1\n")
    Path("rules.py").write_text(RULE.format(above="from rule_weights import weight", body="weight()"))
    setup = training(mixing="rules.py:Mine", **BRIEF)
    stage = Stage(root / "notebooks/03_train_mtft.ipynb", setup.params)
    end = begin(stage, [stage])
    run = setup.fit()
    end(None)
    assert (freshness(run).state, why_run(stage, [stage])) == ("current", None)

    Path("rule_weights.py").write_text("def weight():\n    return 100\n")

    assert freshness(run).reason == "rule_weights.py has changed since it trained."
    assert why_run(stage, [stage]) == "input files changed"


def test_of_two_versions_of_a_cells_rule_the_one_last_asked_for_is_current(training, in_a_cell):
    def train(body):
        in_a_cell(body)
        return training(mixing="Mine", **BRIEF).fit()

    first, second = train("print(1)"), train("print(2)")
    assert [freshness(run).state for run in (first, second)] == ["out of date", "current"]

    assert train("print(1)") == first
    assert [freshness(run).state for run in (first, second)] == ["current", "out of date"]


def test_one_rule_under_two_settings_gives_two_current_runs(training, in_a_cell):
    in_a_cell("pass")
    runs = set()
    for strength in (1, 2):
        setup = training(mixing="Mine", **BRIEF)
        setup.sampler.mixer.strength = strength
        runs.add(setup.fit())

    assert [freshness(run).state for run in runs] == ["current", "current"]


def test_what_a_rule_logs_makes_no_new_run_but_what_the_user_changes_does(training, in_a_cell):
    cell = in_a_cell("LOG.append(SCALE)", above="LOG, SCALE = [], 1")
    setup = training(mixing="Mine", **BRIEF | {"epochs": 2})
    first = setup.fit()
    assert cell["LOG"]

    assert setup.fit() == first
    cell["SCALE"] = 2
    assert training(mixing="Mine", **BRIEF | {"epochs": 2}).fit() != first
