from condsum_lib.config import MtftParameters
from condsum_lib.runs import Manifest
from condsum_lib.runs.names import system_names


def names(*runs):
    return system_names([
        Manifest(kind="mtft", parameters=MtftParameters(**run).result_parameters())
        for run in runs
    ])  # fmt: skip


def test_a_name_shows_only_what_differs_and_matters():
    assert names({}, {"seed": 1}, {"gamma": 4}, {"mixing": "uniform"}, {"run_name": "mine", "gamma": 1}) == [
        "mtft mixing=self-adaptive gamma=2",
        "mtft mixing=self-adaptive gamma=2",
        "mtft mixing=self-adaptive gamma=4",
        "mtft mixing=uniform",
        "mtft mine",
    ]


def test_runs_whose_short_names_collide_stay_apart():
    everything, first, second = names({}, {"tasks": list("abcd")}, {"tasks": list("abce")})

    assert everything == "mtft"
    assert first != second
    assert first.startswith("mtft tasks=(4) #")


def test_an_extractive_run_says_so_once():
    assert names({"extractive": True}) == ["mtft extractive"]
    assert names({}, {"extractive": True}) == ["mtft", "mtft extractive"]
    assert names({}, {"extractive": True, "run_name": "extractive"}) == ["mtft", "mtft extractive"]
    assert len(set(names({}, {"extractive": True}, {"extractive": True, "run_name": "extractive"}))) == 3


def test_seeds_share_a_name_whatever_their_accumulation_or_unread_settings():
    assert (
        names({"mixing": "uniform"}, {"mixing": "uniform", "seed": 1, "accumulation": 4, "gamma": 9})
        == ["mtft"] * 2
    )


def test_a_users_rule_is_not_named_after_the_built_in_rules_settings():
    assert names({"gamma": 4}, {"mixing": "Mine"}) == ["mtft mixing=self-adaptive", "mtft mixing=Mine"]
