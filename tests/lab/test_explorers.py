import re
import shutil

import nbformat
import pytest

from condsum_lib import CondsumError, lab
from condsum_lib.config import ExploreParameters
from condsum_lib.lab.mixing import run_curves
from condsum_lib.lab.widgets import NumberSlider
from condsum_lib.runs import Run, history


def copy_example(out_dir, rule):
    return shutil.copytree(history.EXAMPLE / f"runs/mtft-example-{rule}", out_dir / f"runs/mtft-own-{rule}")


def test_replay_shows_the_examples_until_a_run_of_ones_own_starts(tmp_path):
    explorer = lab.replay(ExploreParameters(out_dir=tmp_path), " (synthetic data)")
    assert re.fullmatch(r"mtft .*mixing=.* \(example\)", explorer.figure()["layout"]["title"]["text"])
    assert "these are examples" in history.remarks(tmp_path)[0]

    copy_example(tmp_path, "uniform")
    explorer.controls["tick"].value += 1

    assert explorer.figure()["layout"]["title"]["text"] == "mtft (synthetic data)"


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

    assert explorer.controls["runs"].options == ("mtft gamma=2", "mtft gamma=4")
    assert explorer.figure()["layout"]["title"]["text"] == "mtft gamma=2"
    by_name = lab.replay(ExploreParameters(out_dir=tmp_path, runs="mtft gamma=4"))
    assert by_name.controls["runs"].options == ("mtft gamma=4",)


def test_replay_offers_both_of_two_studies_runs_of_one_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for study in "ab":
        copy_example(tmp_path / study, "uniform")

    explorer = lab.replay(ExploreParameters(out_dir="a", runs=f"{tmp_path}/*/runs/*"))

    assert explorer.controls["runs"].options == ("mtft in a", "mtft in b")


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
        ([2.83, 3.36], "2,5", 8),
        ([8, 64], "9.5", 8),
        ([8, 64], "0", 8),
        ([8, 64], "inf", 8),
    ],
)
def test_a_typed_number_is_taken_exactly_or_refused_aloud(stops, typed, value):
    number = NumberSlider("cap", 8, stops, least=1)
    _, box, hint = number.children

    box.value = typed

    assert number.value == value
    assert bool(hint.value) == (value == 8)
