import html
import re
import shutil
import sys

import nbformat
import pytest
import yaml

from condsum_lib import CondsumError, lab
from condsum_lib.config import ExploreParameters, MtftParameters
from condsum_lib.lab.mixing import run_curves
from condsum_lib.lab.widgets import NumberSlider, lines_to_paste, refresh_explorers
from condsum_lib.mixing import Mixer, fit_mixing_law, mixer_for
from condsum_lib.runs import Run, history


def copy_example(out_dir, rule):
    return shutil.copytree(history.EXAMPLE / f"runs/mtft-example-{rule}", out_dir / f"runs/mtft-own-{rule}")


def offered(menu):
    return [label for label, _ in menu.options]


def pasted(explorer):
    """The parameters that its lines give, which must be the same in a notebook and in a study."""
    text = lines_to_paste(explorer.figure()["trainings"])
    blocks = [html.unescape(block) for block in re.findall(r"<pre.*?>(.*?)</pre>", text, re.S)]
    found = []
    for cell, file in zip(blocks[: len(blocks) // 2], blocks[len(blocks) // 2 :], strict=True):
        exec(cell, {}, variables := {})
        assert variables == yaml.safe_load(file)
        found.append(MtftParameters.check(variables))
    return found


def test_replay_shows_the_examples_until_a_run_of_ones_own_starts(tmp_path):
    explorer = lab.replay(ExploreParameters(out_dir=tmp_path), " (synthetic data)")
    assert explorer.figure()["layout"]["title"]["text"] == "2 runs (example)"
    assert [each["mixing"] for each in explorer.figure()["trainings"]] == ["temperature", "adaptive"]
    assert "these are examples" in explorer.figure()["notes"][0]
    updates = lab.updates(ExploreParameters(out_dir=tmp_path))

    copy_example(tmp_path, "uniform")
    explorer.controls["tick"].value += 1

    assert explorer.figure()["layout"]["title"]["text"] == "mtft (synthetic data)"
    assert not any("examples" in note for note in explorer.figure()["notes"])
    assert offered(updates.controls["run"]) == ["finished: mtft"]


def test_replay_tells_running_finished_and_failed_runs_apart_as_they_change(tmp_path):
    run = Run(copy_example(tmp_path, "uniform"))
    explorer = lab.replay(ExploreParameters(out_dir=tmp_path))

    for status, title in [("running", "mtft (running)"), ("failed", "mtft (failed)"), ("finished", "mtft")]:
        manifest = run.manifest.model_copy(update={"status": status})
        run.manifest_file.unlink()
        run.save(manifest)
        explorer.controls["tick"].value += 1

        assert offered(explorer.controls["runs"]) == [f"{status}: mtft"]
        assert explorer.figure()["layout"]["title"]["text"] == title


def test_updates_waits_for_a_runs_first_epoch_and_then_follows_it(tmp_path):
    file = copy_example(tmp_path, "self-adaptive") / "history.jsonl"
    whole = file.read_text()
    file.write_text("".join(whole.splitlines(keepends=True)[:10]))
    explorer = lab.updates(ExploreParameters(out_dir=tmp_path))
    assert explorer.fallback().layout.title.text == "No run has finished an epoch."

    file.write_text(whole)
    refresh_explorers()

    last = Run(file.parent).history("rates")[-1]
    assert pasted(explorer)[0].weights == pytest.approx(last["rates"], abs=1e-4)


def test_pasted_lines_train_the_rates_that_are_drawn():
    sizes = {"large": 10**5, "no": 100, "left_out": 5}  # YAML would read a bare no as false
    explorer = lab.static_rules({"sizes": sizes}, ExploreParameters(), "unimax")
    for name, value in {"tasks": ["large", "no"], "max_passes": 2.5, "steps": 125}.items():
        explorer.controls[name].value = value

    (params,) = pasted(explorer)

    rates = mixer_for(params).first_rates({task: sizes[task] for task in params.tasks})
    assert list(rates.values()) == explorer.figure()["data"][0]["x"] == [0.75, 0.25]


def test_the_simulator_and_replay_give_each_rules_settings_and_schedule(tmp_path):
    params = ExploreParameters(out_dir=tmp_path, rules=["unimax", "adaptive"], gamma=4)
    unimax, adaptive = pasted(lab.simulator({"presets": lab.PRESETS}, params))
    run = Run(copy_example(tmp_path, "self-adaptive"))
    (replayed,) = pasted(lab.replay(params))

    assert (unimax.mixing, unimax.total_steps) == ("unimax", 13_000)
    assert (adaptive.gamma, adaptive.warmup_epochs, adaptive.steps_per_epoch) == (4, 3, 1000)
    assert (replayed.mixing, replayed.total_steps) == ("self-adaptive", len(run.history("step")))


def test_the_planner_names_a_preset_only_while_its_sliders_are_there():
    law = fit_mixing_law(*history.proxy_results(history.EXAMPLE))
    explorer = lab.mixture_sliders(law, ExploreParameters(), 200)
    preset, squad = explorer.controls["start from"], explorer.controls["squad"]

    preset.value = "best for debatepedia"
    assert (preset.value, pasted(explorer)[0].weights) == (
        "best for debatepedia",
        law.recommend("debatepedia", 200),
    )

    squad.value = 0.125
    assert preset.value == "your own"
    assert pasted(explorer)[0].weights == law.recommend("debatepedia", 200) | {"squad": 0.125}


def test_the_simulator_offers_and_shows_a_rule_that_a_cell_defines_later(monkeypatch):
    explorer = lab.simulator({"presets": lab.PRESETS}, ExploreParameters(rules=["uniform"]))
    rule = type("BySize", (Mixer,), {"first_rates": lambda self, sizes: sizes})
    monkeypatch.setattr(sys.modules["__main__"], "BySize", rule, raising=False)

    refresh_explorers()

    assert [str(params.mixing) for params in pasted(explorer)] == ["uniform", "BySize"]


def test_an_examples_alignment_is_called_few_shot_and_an_example():
    (run,) = history.started_runs(history.EXAMPLE, "*aligned")

    assert lab.alignment_figure(run).layout.title.text.endswith("=debatepedia few-shot (example)")


def test_replay_calls_runs_by_what_sets_them_apart(tmp_path):
    for gamma in (2, 4):
        copy = copy_example(tmp_path, "self-adaptive")
        run = Run(copy.rename(copy.with_name(f"mtft-{gamma}")))
        manifest = run.manifest
        manifest.parameters["gamma"] = gamma
        run.manifest_file.unlink()
        run.save(manifest)

    explorer = lab.replay(ExploreParameters(out_dir=tmp_path))

    assert offered(explorer.controls["runs"]) == ["finished: mtft gamma=2", "finished: mtft gamma=4"]
    assert explorer.figure()["layout"]["title"]["text"] == "mtft gamma=2"
    by_name = lab.replay(ExploreParameters(out_dir=tmp_path, runs="mtft gamma=4"))
    assert offered(by_name.controls["runs"]) == ["finished: mtft gamma=4"]


def test_replay_offers_both_of_two_studies_runs_of_one_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for study in "ab":
        copy_example(tmp_path / study, "uniform")

    explorer = lab.replay(ExploreParameters(out_dir="a", runs=f"{tmp_path}/*/runs/*"))

    assert offered(explorer.controls["runs"]) == ["finished: mtft in a", "finished: mtft in b"]


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("history.jsonl", b'"event"', b"event"),
        ("history.jsonl", b'"event"', b'"kind"'),
        ("history.jsonl", b'"event"', b"\xff"),
        ("history.jsonl", b'"sizes"', b'"other"'),
        ("history.jsonl", b'"seen"', b'"other"'),
        ("history.jsonl", b'"loss":', b'"loss":"high","other":'),
        ("manifest.json", b"{", b""),
    ],
)
def test_a_damaged_run_is_named_and_left_out(tmp_path, file, old, new):
    sound, damaged = copy_example(tmp_path, "uniform"), copy_example(tmp_path, "self-adaptive") / file
    damaged.write_bytes(damaged.read_bytes().replace(old, new, 1))

    assert [run.path for run in history.runs_to_replay(tmp_path)] == [sound]
    assert history.remarks(tmp_path)[0].startswith("mtft-own-self-adaptive is left out.")


def test_curves_are_fitted_though_a_damaged_line_was_removed(tmp_path):
    file = copy_example(tmp_path, "uniform") / "history.jsonl"
    file.write_text(re.sub(r'.*"validation".*\n', "", file.read_text(), count=1))

    (run,) = history.started_runs(tmp_path)

    assert lab.fitted_curves(history.trace_of(run)).keys() == run.manifest.data.keys()


def test_overlaid_runs_differ_in_their_markers():
    traces = [history.trace_of(run) for run in history.started_runs(history.EXAMPLE)[:2]]

    points = [trace for trace in run_curves(traces, "")["data"] if trace["mode"] == "markers"]

    assert [trace["marker"]["symbol"] for trace in points] == ["circle", "x"]


def test_the_notebooks_rule_stands_alone_and_a_slip_in_it_spares_the_other_rules(root, tmp_path):
    cells = nbformat.read(root / "notebooks/02_explore_mixing.ipynb", 4).cells
    (rule,) = [cell.source for cell in cells if "class Wary" in cell.source]
    (tmp_path / "rules.py").write_text(rule.replace("feedback.training_losses", "feedback.train_losses"))

    explorer = lab.simulator({"presets": lab.PRESETS}, ExploreParameters(), f"{tmp_path}/rules.py:Wary")
    figure = explorer.figure()

    assert re.search(
        r"Wary failed. AttributeError: .*\n    trained = feedback.train_losses", figure["problem"]
    )
    assert [heading["text"] for heading in figure["layout"]["annotations"][:2]] == ExploreParameters().rules
    with pytest.raises(CondsumError, match="Wary failed"):
        explorer.fallback()


@pytest.mark.parametrize(
    ("stops", "typed", "value"),
    [
        ([8, 64], "20,000", 20_000),
        ([8, 64], "1e6", 10**6),
        ([2.83, 3.36], "3", 3),
        ([2.83, 3.36], "2,5", 2.5),
        ([2.83, 3.36], "0,125", 0.125),
        ([2.83, 3.36], "1,500", 8),
        ([8, 64], "0,125", 8),
        ([8, 64], "9.5", 8),
        ([8, 64], "0", 8),
        ([8, 64], "inf", 8),
    ],
)
def test_a_typed_number_is_taken_exactly_or_refused_aloud(stops, typed, value):
    number = NumberSlider("cap", 8, stops, least=0.1)
    _, box, hint = number.children

    box.value = typed

    assert number.value == value
    assert bool(hint.value) == (value == 8)
