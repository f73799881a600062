"""What notebooks 03 and 04 show of a finished run."""

import re

import pytest

from condsum_lib.data import Task
from condsum_lib.lab.training import (
    WorkedExample,
    before_and_after,
    example_card,
    training_targets,
    worked_example,
)
from condsum_lib.models import load_summarizer
from condsum_lib.resolution import Defaults

LEARN = {"tasks": ["demo_facets"], "steps_per_epoch": 10, "epochs": 1, "learning_rate": 5e-3}


def preview(setup):
    return before_and_after(setup.fit(), setup.tasks, setup.params)


def example_of(setup):
    task = setup.tasks["demo_aspects"]
    return worked_example(setup.fit(), training_targets(setup.objective, task), task, setup.params)


@pytest.fixture(autouse=True)
def no_test_split_is_read(monkeypatch, out_dir):
    split = Task.split

    def checked(task, name):
        assert name != "test"
        return split(task, name)

    monkeypatch.setattr(Task, "split", checked)


@pytest.mark.slow
def test_before_is_the_starting_model_and_after_the_runs_even_once_it_is_finished(training):
    setup = training(**LEARN)
    shown, task = preview(setup), setup.tasks["demo_facets"]
    records, run = task.spread("validation", 3), setup.fit()
    decoding = Defaults(str(run.model_dir), run.manifest).decoding_for(task)
    again = training(**LEARN, include_text=False)

    for column, model in {"before": setup.params.model, "after": run.model_dir}.items():
        expected = load_summarizer(model, "fp32").summarize(records, task.prompt, decoding)
        assert [text[:100] for text in shown[column]] == [" ".join(text.split())[:100] for text in expected]
    assert list(shown["before"]) != list(shown["after"])
    assert again.fit() == setup.fit()
    assert preview(again).equals(shown)


def test_the_items_come_from_sound_tasks_with_long_references(training):
    shown = preview(training(epochs=1, steps_per_epoch=1))

    assert list(shown.index) == ["demo_overviews", "demo_facets", "demo_answers"]


@pytest.mark.slow
def test_a_continued_extractive_run_starts_from_its_parents_extracts(training):
    parent = training(**LEARN, extractive=True)
    first = preview(parent)

    second = preview(training(**LEARN, extractive=True, model=str(parent.fit().path)))

    assert list(second["before"]) == list(first["after"])
    assert all(row.after[:15] in row.input for row in second.itertuples())


@pytest.mark.slow
def test_mtft_that_continues_a_modabs_run_shows_that_runs_backbone(training):
    parent = training("modabs", epochs=1).fit()

    assert preview(training(**LEARN, model=str(parent.path))).shape == (3, 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "closers"), [("slots", "<extra_id_0> <extra_id_0> </s>"), ("split", "</s> </s> </s>")]
)
def test_the_target_holds_each_reference_in_order_and_its_closing_token(training, layout, closers):
    example = example_of(training("modabs", epochs=1, layout=layout, max_summary_tokens=40))
    target = "".join(example.targets)

    assert len(example.targets) == (1 if layout == "slots" else 3)
    assert re.findall("<.+?>", target) == closers.split()
    assert [text.strip() for text in re.split("<.+?>", target)[:-1]] == example.references
    assert sorted(summary for summary, _ in example.aligned() if summary) == sorted(example.summaries)


@pytest.mark.parametrize(("system", "targets"), [("classifier", ["3 aspects"]), ("lead", [])])
def test_a_baseline_shows_its_own_target_and_summaries(training, system, targets):
    example = example_of(training(system, epochs=1))

    assert example.targets == targets
    assert example.sentences[0].startswith(example.summaries[0])


def test_the_chat_model_is_not_asked(training, monkeypatch):
    monkeypatch.setattr("condsum_lib.baselines.prompting.Endpoint", lambda *_: pytest.fail("asked"))

    example = example_of(training("prompting"))

    assert example.summaries is None
    assert "may cost money" in example_card(example, "notes").data


def test_the_card_pairs_summaries_with_references_and_keeps_text_as_text():
    references, summaries = ["pour <i>tea</i>", "boil water"], ["boil it", "<u>smile</u>", "pour tea"]
    example = WorkedExample(["<s>Pour.", "Boil."], [0, -1], references, ["tea</s>"], summaries)
    card = example_card(example, "notes").data

    assert example.aligned() == [
        ("pour tea", references[0]),
        ("boil it", references[1]),
        ("<u>smile</u>", ""),
    ]
    assert "finds 3, and the true count is 2." in card
    assert not re.search("</?[ius]>", card)
