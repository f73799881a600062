import json
import math
import pickle
import random
import re
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch

from condsum_lib import CondsumError, Endpoint
from condsum_lib.config.base import Auto, NameOrPlugin, OwnPlugin, Parameters
from condsum_lib.mixing import Mixer
from condsum_lib.study.stage import grid_points
from condsum_lib.support.code_hashes import describe, plugin_hash
from condsum_lib.support.plugins import Plugin, blaming

SOFT = """
from condsum_lib.mixing import Mixer

class Soft(Mixer):
    def __init__(self, tau=1.0):
        self.tau, self.epochs = tau, []

    def next_rates(self, feedback):
        self.epochs.append(feedback)
        losses = feedback.validation_losses
        return {task: (loss + len(self.epochs)) ** self.tau for task, loss in losses.items()}

hot = Soft(4)
"""


class Soft(Mixer):
    def __init__(self, tau=1.0):
        self.tau, self.epochs = tau, []


@dataclass(frozen=True, slots=True)
class Frozen:
    tau: float

    def __call__(self, number):
        return number**self.tau


def soft(tau):
    class Soft(Mixer):
        def first_rates(self, sizes):
            return {task: size**tau for task, size in sizes.items()}

    return Soft


def power(number, tau=1):
    return number**tau


class Holder(Parameters):
    reader: OwnPlugin | None = None
    rule: Auto[NameOrPlugin] = "auto"
    metrics: list[NameOrPlugin] = []


@pytest.mark.parametrize(
    "given",
    [
        Soft(0.5),
        Soft(np.float64(0.5)),
        partial(Soft, tau=0.5),
        partial(Soft, 0.5),
        {"class": Soft, "tau": 0.5},
        "{class: Soft, tau: 0.5}",
        soft(0.5),
        type("Soft", (Soft,), {"tau": 0.5}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_every_form_has_one_name_and_one_stamp(given):
    params = Holder.check({"reader": given, "rule": given, "metrics": ["rougeL", given]})
    data = {"class": "Soft", "tau": 0.5}

    assert str(params.rule) == "Soft tau=0.5"
    stored = json.loads(params.model_dump_json(exclude_unset=True))
    assert stored == {"reader": data, "rule": data, "metrics": ["rougeL", data]}
    assert Holder.check(params.model_dump()) == params


def test_without_arguments_a_stamp_holds_the_name_alone():
    params = Holder.check({"reader": power, "rule": "rules.py:Soft", "metrics": [Soft, {"class": "Soft"}]})

    stored = params.model_dump(mode="json", exclude_unset=True)
    assert stored == {"reader": "power", "rule": "rules.py:Soft", "metrics": ["Soft", "Soft"]}
    assert plugin_hash(Plugin(Soft), Soft()) == describe(Soft()).hash


@pytest.mark.parametrize(
    "form", [Frozen, lambda tau: partial(power, tau=tau), lambda tau: {"class": power, "tau": tau}]
)
def test_arguments_reach_a_callable_and_its_hash(form):
    plugins = [pickle.loads(pickle.dumps(Plugin(form(tau)))) for tau in (2, 2, 3)]
    hashes = [plugin_hash(plugin, plugin.build()) for plugin in plugins]

    assert [plugin.build()(2) for plugin in plugins] == [4, 4, 8]
    assert hashes[0] == hashes[1] != hashes[2]


def test_a_file_may_hold_the_class_or_an_instance(tmp_path):
    (tmp_path / "rules.py").write_text(SOFT)

    assert Plugin({"class": f"{tmp_path}/rules.py:Soft", "tau": 3}).build(Mixer).tau == 3
    assert Plugin(f"{tmp_path}/rules.py:hot").build(Mixer).tau == 4


def test_no_use_leaves_state_in_the_users_instance():
    instance = Soft(2)
    Plugin(instance).build(Mixer).epochs.append(1)

    assert instance.epochs == []


def test_a_key_that_an_instance_holds_is_in_no_name_or_stamp():
    class Judge:
        def __init__(self, model, api_key):
            self.model, self.api_key = model, api_key

    assert Plugin(Judge("small", "abc")).data == {"class": "Judge", "model": "small"}


class Client:
    def __init__(self, password="", headers=None, token=""):
        self.login, self.headers, self.token = password, headers, token


@pytest.mark.parametrize(
    "held", [{"password": "hunter2"}, {"headers": {"Authorization": "hunter2"}}, {"token": "hunter2"}]
)
def test_a_secret_stays_out_however_an_instance_holds_it(held):
    assert "hunter2" not in repr(Plugin(Client(**held)))


@pytest.mark.parametrize("argument", [{"api_key": "abc"}, {"login": "sk-" + "a" * 30}])
def test_a_secret_is_refused_as_an_argument(argument):
    with pytest.raises(CondsumError, match=r"read its secret from os\.environ"):
        Holder.check({"rule": {"class": "rules.py:Soft", **argument}})
    assert Plugin({"class": "Ban", "token": "the", "prompt": "Keep no secret"}).arguments["token"] == "the"


@pytest.mark.parametrize(
    "make",
    [
        lambda n: torch.nn.CrossEntropyLoss(label_smoothing=n / 10),
        np.random.default_rng,
        random.Random,
        lambda n: re.compile(f"a{n}"),
        lambda n: [math.sqrt, math.log][n - 1],
        lambda n: f"{'A long prompt. ' * 10}{n}",
    ],
)
def test_an_object_that_follows_from_an_argument_tells_two_settings_apart(make):
    class Keeps:
        def __init__(self, made):
            self.made = made

    class Derives:
        def __init__(self, number):
            self.made = make(number)

    for names in (
        [str(Plugin(Keeps(make(n)))) for n in (1, 1, 2)],
        [str(Plugin(Derives(n))) for n in (1, 1, 2)],
    ):
        assert names[0] == names[1] != names[2]


def test_two_judges_differ_by_the_model_that_they_ask(monkeypatch):
    monkeypatch.setattr("condsum_lib.baselines.chat._connect", object)

    class Judge:
        def __init__(self, model):
            self.endpoint = Endpoint(model)

    small, again, large = (str(Plugin(Judge(model))) for model in ("small", "small", "large"))

    assert small == again != large


def test_numbers_reach_a_plugin_as_they_were_written():
    params = Holder.check({"rule": "{class: Soft, tau: 1e-3, cap: .inf, style: e1}"})

    stored = params.model_dump(mode="json")["rule"]
    assert stored == {"class": "Soft", "tau": 0.001, "cap": math.inf, "style": "e1"}


def test_a_terms_weight_is_an_axis_in_either_form():
    grid = {"03_train_mtft": [{"extra_terms": {"terms.py:RDrop": [0.1, 0.5]}}]}

    assert [point["extra_terms"] for point in grid_points("03_train_mtft", grid)] == [
        {"terms.py:RDrop": 0.1},
        {"terms.py:RDrop": 0.5},
    ]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"class": Soft, "tua": 1}, "Soft tua=1 cannot be built.*unexpected keyword argument 'tua'"),
        ({"class": Soft(), "tau": 2}, "An instance has its arguments already"),
        (power, r"power is not a subclass of Mixer. Define it as `class power\(Mixer\)`"),
        ({"tau": 1}, "A plug-in is file.py:Name"),
        (3, "A plug-in is file.py:Name"),
        ("Absent", "This notebook has no Mixer named Absent"),
    ],
)
def test_a_mistake_is_named(given, message):
    with pytest.raises(CondsumError, match=message):
        Plugin(given).build(Mixer)


def test_an_error_quotes_the_users_line_and_not_a_packages():
    def parse(text):
        return json.loads(text)

    with pytest.raises(CondsumError) as raised, blaming("It failed"):
        parse("{")

    line = parse.__code__.co_firstlineno + 1
    assert str(raised.value).endswith(f"(line {line} of test_plugins.py)\n    return json.loads(text)")


def test_a_class_with_no_source_text_is_hashed_by_its_code():
    def digest(power):
        prompt = {"__name__": "__main__", "Mixer": Mixer}
        exec(
            f"class Mine(Mixer):\n def first_rates(self, s): return {{t: s[t] ** {power} for t in s}}", prompt
        )
        return describe(prompt["Mine"]()).hash

    assert digest(1) == digest(1) != digest(2)
