import json
import pickle
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

from condsum_lib import CondsumError
from condsum_lib.config.base import Auto, NameOrPlugin, OwnPlugin, Parameters
from condsum_lib.mixing import Mixer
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
