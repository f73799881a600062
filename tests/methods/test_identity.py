"""Nothing from an earlier cell trains under it, and no unread setting moves it."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from condsum_lib import CondsumError
from condsum_lib.config import ModabsParameters
from condsum_lib.mixing import Mixer
from condsum_lib.models import MtftObjective, objective_for
from condsum_lib.runs import find_runs
from condsum_lib.runs.names import system_names
from condsum_lib.support.code_hashes import describe

BRIEF = {"epochs": 1, "warmup_epochs": 0, "steps_per_epoch": 2}
RULE = """
from condsum_lib.mixing import Mixer

class Mine(Mixer):
    def first_rates(self, sizes):
        return {task: size ** 1 for task, size in sizes.items()}
"""
TERM = """
from condsum_lib.losses import LossTerm

class Mine(LossTerm):
    def __call__(self, slots):
        return slots.states.mean() ** 1
"""


@pytest.mark.parametrize(
    ("kind", "source", "holder"),
    [("mtft", RULE, "sampler"), ("modabs", TERM, "objective")],
    ids=["rule", "term"],
)
def test_a_class_loaded_before_its_file_was_edited_is_refused(
    training, out_dir, tmp_path, kind, source, holder
):
    file = tmp_path / "rules.py"
    file.write_text(source)
    setup = training(
        kind, **{"mixing": f"{file}:Mine"} if kind == "mtft" else {"extra_terms": {f"{file}:Mine": 1}}
    )
    file.write_text(source.replace("** 1", "** 2"))

    with pytest.raises(CondsumError, match=f"has been edited since the {holder} was made"):
        setup.fit()
    assert find_runs(out_dir) == []


def test_a_class_imported_before_its_file_was_edited_is_refused(tmp_path, monkeypatch):
    (tmp_path / "imported_rules.py").write_text(RULE)
    monkeypatch.syspath_prepend(tmp_path)
    rule = __import__("imported_rules").Mine()
    assert describe(rule).hash == describe(rule).hash
    (tmp_path / "imported_rules.py").write_text(RULE.replace("** 1", "** 0.5"))

    with pytest.raises(CondsumError, match="Restart the kernel"):
        describe(rule)


@pytest.mark.parametrize(
    ("kind", "earlier"),
    [("mtft", {"dropout": 0.5}), ("modabs", {"count_weight": 0}), ("lead", {"max_summary_tokens": 5})],
)
def test_an_objective_from_earlier_parameters_is_refused(training, kind, earlier):
    setup = training(kind)
    setup.objective = training(kind, **earlier).objective

    with pytest.raises(CondsumError, match=f"The objective's {next(iter(earlier))} is"):
        setup.fit()


def test_an_objective_for_earlier_data_or_with_weights_set_by_hand_is_refused(training):
    setup = training("modabs")
    setup.objective.weights["count"] = 0
    with pytest.raises(CondsumError, match="changed by hand"):
        setup.fit()

    earlier = setup.tasks["demo_aspects"].model_copy(update={"max_summary_tokens": 5})
    setup.objective = objective_for(setup.params, {"demo_aspects": earlier})
    with pytest.raises(CondsumError, match="made for other data"):
        setup.fit()


class Scaled(MtftObjective):
    def __init__(self, params, factor=10):
        super().__init__(params)
        self.factor = factor

    def forward(self, examples):
        return {"summary": self.factor * super().forward(examples)["summary"]}


def fit_scaled(training, *factor, **settings):
    setup = training(**BRIEF, **settings)
    setup.objective = Scaled(setup.params, *factor)
    run = setup.fit()
    assert setup.fit() == run
    return run


@pytest.mark.slow
def test_a_subclass_of_an_objective_is_a_run_of_its_own(training):
    runs = [training(**BRIEF).fit(), fit_scaled(training), fit_scaled(training, 3)]

    assert len(set(runs)) == 3
    assert system_names([run.manifest for run in runs[:2]]) == ["mtft", "mtft objective=Scaled"]


@pytest.mark.slow
def test_workers_train_the_subclass(training):
    stock = training(**BRIEF, dropout=0).fit()
    shared = fit_scaled(training, dropout=0, num_processes=2)

    assert shared.history("step")[0]["loss"] == pytest.approx(10 * stock.history("step")[0]["loss"], rel=1e-4)


def test_a_subclass_that_workers_cannot_make_is_refused(training):
    class Local(MtftObjective):
        pass

    setup = training(num_processes=2)
    setup.objective = Local(setup.params)

    with pytest.raises(CondsumError, match="workers cannot see"):
        setup.fit()


@pytest.mark.parametrize(
    "value",
    [
        "[{0}]",
        "{{{0}}}",
        "np.array([{0}])",
        "torch.tensor([{0}])",
        "pd.Series([{0}])",
        "{{'a': lambda loss, power={0}: loss ** power}}",
        "(lambda power: lambda loss: loss ** power)({0})",
        "partial(pow, exp={0})",
        "Settings({0})",
    ],
)
def test_a_rules_digest_follows_the_values_that_it_reads(value):
    def digest(number):
        cell = {"__name__": "__main__", "Mixer": Mixer, "np": np, "pd": pd, "torch": torch}
        exec("from functools import partial\nclass Settings:\n  def __init__(self, n): self.n = n", cell)
        exec(f"VALUE = {value.format(number)}", cell)
        exec("class Biased(Mixer):\n    def next_rates(self, feedback): return VALUE", cell)
        return describe(cell["Biased"]()).hash, cell  # the cell lives on, so no address is used twice

    results = [digest(1), digest(1), digest(2)]

    assert results[0][0] == results[1][0] != results[2][0]


def test_a_rule_with_lambdas_and_sets_has_one_digest_in_every_process(tmp_path):
    table = "TABLE = {'a': lambda size: size, 'b': [{'x', 'y', 'z'}, object()]}\n"
    (tmp_path / "rules.py").write_text(table + RULE.replace("size ** 1", "TABLE['a'](size)"))
    script = (
        "from condsum_lib.support.code_hashes import describe;"
        "from condsum_lib.support.plugins import Plugin;"
        f"print(describe(Plugin({str(tmp_path / 'rules.py:Mine')!r}).build()).hash)"
    )

    digests = {
        subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    }

    assert len(digests) == 1


def interrupt_after_an_epoch(run):
    if run.history("validation"):
        raise KeyboardInterrupt


@pytest.mark.slow
def test_raising_accumulation_or_an_unread_setting_resumes_the_run(training, out_dir):
    with pytest.raises(KeyboardInterrupt):
        training(mixing="uniform").fit(interrupt_after_an_epoch)
    steps = []

    setup = training(mixing="uniform", accumulation=4, gamma=7, cap=5, target_examples=3)
    run = setup.fit(lambda run: steps.append(len(run.history("step"))))

    assert (find_runs(out_dir), steps[0]) == ([run], 5)


def test_leaving_the_chat_model_open_names_the_same_run_as_its_default():
    unnamed, other, default = (
        ModabsParameters(system="prompting", chat_model=model).result_parameters()
        for model in (None, "gpt-3.5-turbo", ModabsParameters().chat_model_name)
    )

    assert unnamed == default != other
