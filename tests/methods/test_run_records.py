"""What a run records of where it came from, and what that lets us tell after its study is edited."""

import json
import shutil
from pathlib import Path

import pytest

import condsum_lib as cs
from condsum_lib.config import DataParameters, PlaygroundParameters
from condsum_lib.data import Prompt, Task, build_tasks
from condsum_lib.lab.examples import marked_summary
from condsum_lib.lab.playground import _Form, playground, runs_to_try
from condsum_lib.models import ConditionalSummarizer, load_summarizer
from condsum_lib.runs.contamination import contaminating_tasks
from condsum_lib.runs.history import robustness
from condsum_lib.runs.names import named_runs, run_label, system_names
from condsum_lib.runs.status import freshness
from condsum_lib.study.summarize import SummaryRequest, summary_lines

BRIEF = {"epochs": 1, "warmup_epochs": 0, "steps_per_epoch": 1}


def rows(numbers, ending=""):
    """Every row asks the same question, as in many a spreadsheet."""
    return [
        {
            "ask": "What is it about?",
            "text": " ".join(f"word{n}x{i}" for i in range(20)) + ending,
            "gist": f"Gist {n}.",
        }
        for n in numbers
    ]


@pytest.fixture
def build(out_dir, tmp_path):
    def build(overlap="drop", **datasets):
        own = {}
        for name, (records, settings) in datasets.items():
            (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
            columns = {"condition": "ask", "documents": "text", "references": "gist"}
            own[name] = {"path": str(tmp_path / f"{name}.jsonl"), "columns": columns, **settings}
        return build_tasks(DataParameters(out_dir=str(out_dir), datasets=[], own=own, overlap=overlap))

    return build


NOTES = rows(range(30)), {"compared": ["documents"]}


def exam(records):
    return records, {"role": "evaluate", "compared": ["documents"]}


@pytest.fixture
def run(build, training):
    build(notes=NOTES)
    return training(**BRIEF).fit()


@pytest.mark.parametrize(
    ("edit", "found"),
    [
        ({"notes": NOTES, "exam": exam(rows(range(50, 60)))}, []),
        ({"notes": NOTES, "exam": exam(rows(range(10)))}, ["notes"]),
        ({"notes": NOTES, "exam": exam(rows(range(10))), "overlap": "keep"}, ["notes"]),
        ({"renamed": NOTES, "exam": exam(rows(range(10)))}, ["notes"]),
        ({"renamed": NOTES, "exam": exam(rows(range(10), " and a little more"))}, ["notes"]),
        ({"exam": exam(rows(range(10)))}, ["notes"]),
        ({"notes": (rows(range(60)), NOTES[1]), "exam": exam(rows(range(50, 60)))}, []),
    ],
    ids=["apart", "added", "kept", "renamed", "near copies", "removed", "shares only newer rows"],
)
def test_a_test_set_that_holds_a_runs_training_rows_is_found(run, build, edit, found):
    built = build(**edit)

    assert contaminating_tasks(run, built["exam"], built) == found


def test_a_run_is_clean_on_its_own_held_out_rows_until_they_are_split_anew(build, training):
    notes = build(notes=(rows(range(30)), {"test_share": 0.2}))["notes"]
    run = training(**BRIEF).fit()
    assert contaminating_tasks(run, notes, {"notes": notes}) == []

    built = build(renamed=(rows(range(30)), {"test_share": 0.2}))
    assert contaminating_tasks(run, built["renamed"], built) == []
    assert contaminating_tasks(run, built["renamed"], built, "train") == ["notes"]

    built = build(notes=(rows(range(30)), {"test_share": 0.5}))
    assert contaminating_tasks(run, built["notes"], built) == ["notes"]


def test_a_run_with_no_row_hashes_is_judged_by_its_fingerprints(build, training):
    earlier = exam(rows(range(5)))
    build(notes=NOTES, earlier=earlier)
    run = training(**BRIEF).fit()
    run.save(run.manifest.model_copy(update={"has_rows": False}))
    shutil.rmtree(run.rows_dir)

    built = build(notes=NOTES, earlier=earlier, later=exam(rows(range(10, 20))), apart=exam(rows([50])))

    found = {name: contaminating_tasks(run, built[name], built) for name in ("earlier", "later", "apart")}
    assert found == {"earlier": [], "later": ["notes"], "apart": []}


def test_a_continued_run_answers_for_its_parents_rows_after_the_parent_is_gone(
    run, build, training, tiny_models
):
    built = build(letters=(rows(range(50, 80)), NOTES[1]), exam=exam(rows(range(10))))
    child = training(model=str(run.path), **BRIEF).fit()
    assert training(model=str(run.model_dir), **BRIEF).fit() == child
    shutil.rmtree(run.path)

    assert [list(each.data) for each in child.manifest.lineage] == [["letters"], ["notes"]]
    assert child.manifest.base_model == tiny_models["t5"]
    assert system_names([child.manifest]) == [f"mtft from={run.path.name}"]
    assert contaminating_tasks(child, built["exam"], built) == ["notes"]


def test_a_copied_model_keeps_its_lineage(run, training, tmp_path):
    from_copy = training(model=str(shutil.copytree(run.model_dir, tmp_path / "copy")), **BRIEF).fit()

    assert from_copy.manifest.parent.name == run.path.name


def test_every_spelling_of_a_parent_names_one_run_whatever_its_folder_is_called(run, training, monkeypatch):
    monkeypatch.chdir(run.path.parents[2])
    relative = f"out/runs/{run.path.name}"
    spellings = [str(run.path), str(run.model_dir), relative, f"./{relative}/model/"]
    setups = [training(model=spelling, **BRIEF) for spelling in spellings]
    assert {setup.params.model for setup in setups} == {f"{relative}/model"}

    child = setups[0].fit()
    stored = child.manifest_file.read_text().replace(f"{relative}/model", str(run.model_dir))
    child.manifest_file.write_text(stored)
    old_folder = child.path.rename(child.path.with_name("mtft-seed0-00000000"))

    assert setups[-1].fit().path == old_folder


def test_a_model_folder_is_one_model_by_an_absolute_or_a_relative_path(
    run, training, tiny_models, monkeypatch
):
    folder = Path(tiny_models["t5"])
    monkeypatch.chdir(folder.parent)

    assert training(model=folder.name, **BRIEF).fit() == run


def test_the_build_is_read_once_until_it_changes(run, build, monkeypatch):
    build(notes=NOTES, first=exam(rows([50])), second=exam(rows([60])))
    opened, load_task = [], Task.load
    monkeypatch.setattr(Task, "load", lambda path: opened.append(path.name) or load_task(path))

    assert [freshness(run).state for _ in range(3)] == ["current"] * 3
    assert sorted(opened) == ["first", "notes", "second"]
    build(notes=(rows(range(40)), NOTES[1]))
    assert freshness(run).state == "out of date"


@pytest.mark.parametrize(
    ("rows_are", "state"), [("in the study", "contaminated"), ("sent", "contaminated"), ("lost", "unchecked")]
)
def test_a_run_that_continues_a_copied_model_is_not_taken_for_zero_shot(
    run, build, training, tmp_path, rows_are, state
):
    copy = shutil.copytree(run.model_dir, tmp_path / "copy")
    if rows_are == "sent":
        shutil.copytree(run.rows_dir, copy / "rows")
    if rows_are != "in the study":
        shutil.rmtree(run.path)
    build(letters=(rows(range(50, 80)), NOTES[1]), exam=exam(rows(range(10))))

    found = freshness(training(model=str(copy), **BRIEF).fit())

    assert found.state == state
    assert "notes" in found.reason


def test_an_edited_rule_or_model_folder_is_a_changed_input(training, tiny_models, tmp_path):
    rules, model = tmp_path / "rules.py", shutil.copytree(tiny_models["t5"], tmp_path / "t5")
    rules.write_text("from condsum_lib.mixing.mixers import Progress\nclass Mine(Progress):\n    pass\n")
    run = training(mixing=f"{rules}:Mine", model=str(model), **BRIEF).fit()
    assert freshness(run).is_current
    assert "class Mine" in (run.path / "code.json").read_text()

    shutil.copy(run.model_dir / "model.safetensors", model)
    assert freshness(run).reason == "t5 has changed since it trained."

    rules.write_text(rules.read_text() + "raise SystemExit\n")
    assert freshness(run).reason == "rules.py has changed since it trained."


def test_a_finished_run_keeps_no_checkpoint_and_a_deleted_model_is_named(run, training):
    assert not run.checkpoint_dir.exists()
    shutil.rmtree(run.model_dir)

    for use in (
        training(**BRIEF).fit,
        lambda: load_summarizer(run.path),
        lambda: training(model=str(run.path)),
    ):
        with pytest.raises(cs.CondsumError, match="If its model/ was deleted, restore that"):
            use()
    assert run.finished


def test_a_deleted_model_is_restored_from_a_checkpoint_that_is_still_there(training, monkeypatch):
    monkeypatch.setattr("condsum_lib.training.fitting.drop_checkpoint", lambda run: None)
    run = training(**BRIEF).fit()
    files = {name: (run.model_dir / name).read_bytes() for name in ("model.safetensors", "training.json")}
    shutil.rmtree(run.model_dir)

    training(**BRIEF).fit(lambda run: pytest.fail("it trained"))

    assert {name: (run.model_dir / name).read_bytes() for name in files} == files


def test_tasks_opened_before_a_rebuild_or_for_other_parameters_are_refused(build, training):
    build(notes=NOTES, letters=(rows(range(50, 80)), NOTES[1]))
    setup = training(tasks=["notes"])
    setup.tasks = training(tasks=["letters"]).tasks
    with pytest.raises(cs.CondsumError, match="but the parameters say"):
        setup.fit()

    setup = training(tasks=["notes"])
    build(notes=(rows(range(30), " corrected"), NOTES[1]))
    with pytest.raises(cs.CondsumError, match="rebuilt since it was opened"):
        setup.fit()


def test_the_comparison_of_rules_leaves_out_a_run_on_earlier_data(build, training, out_dir):
    letters = rows(range(50, 80)), NOTES[1]
    build(notes=NOTES, letters=letters)
    training(**BRIEF).fit()
    build(notes=(rows(range(40)), NOTES[1]), letters=letters)
    training(seed=1, **BRIEF).fit()

    assert robustness(named_runs(out_dir), ["letters"])["seed"].tolist() == [1]


@pytest.fixture
def asked(monkeypatch):
    """What each call of a summarizer was given: its prompt, and its limits on the summary and the source."""
    calls = []

    def summarize(self, records, prompt, decoding, limit, *others):
        if "references" not in records[0]:  # as it is when training chooses a decoding
            calls.append((prompt, decoding.max_new_tokens, limit))
        return ["A summary."] * len(records)

    monkeypatch.setattr(ConditionalSummarizer, "summarize", summarize)
    return calls


def test_a_model_keeps_its_prompt_and_limits_through_a_rebuild_and_a_copy(build, training, asked, tmp_path):
    build(notes=(NOTES[0], {"prompt_name": "first", "max_summary_tokens": 9}))
    run = training(max_source_tokens=48, **BRIEF).fit()
    build(notes=(NOTES[0], {"prompt_name": "second"}))

    for model in (run, shutil.copytree(run.model_dir, tmp_path / "copy")):
        cs.load(model).summarize("Some text.")

    assert asked == [(Prompt(name="first"), 9, 48)] * 2


def test_a_minimum_length_needs_no_maximum(run):
    model, text = cs.load(run), "Winters bring thick fog."
    model.summarizer.backbone.text = lambda tokens: f"{len(tokens)} tokens"  # random weights write padding

    assert model.summarize(text, min_new_tokens=200) == "200 tokens"
    with pytest.raises(cs.CondsumError, match="min_new_tokens cannot exceed max_new_tokens"):
        model.summarize(text, min_new_tokens=200, max_new_tokens=199)


def test_the_user_names_the_task_of_a_model_that_learnt_several(training, asked, tmp_path, capsys):
    setup = training(**BRIEF)
    run, text = setup.fit(), tmp_path / "text.txt"
    text.write_text("Some text.")

    for task in ("demo_facets", "demo_questions", "recipes", None):
        assert list(summary_lines(SummaryRequest(str(run.path), task=task), [text])) == ["A summary."]

    names = [setup.tasks["demo_facets"].prompt.name, "guide", "recipes", "chiqa s2a extract"]
    assert [prompt.name for prompt, *_ in asked] == names
    assert "For another, name a task: " in capsys.readouterr().err
    with pytest.raises(cs.CondsumError, match="Did you mean 'demo_facets'"):
        cs.load(run).summarize("Some text.", task="demo_facet")


def test_the_playground_prefers_a_current_run_and_marks_another(
    run, build, training, asked, out_dir, monkeypatch
):
    build(notes=(rows(range(40)), NOTES[1]))
    current = training(seed=1, **BRIEF).fit()
    params = PlaygroundParameters(out_dir=str(out_dir))
    monkeypatch.setattr(
        "huggingface_hub.constants.HF_HUB_CACHE", str(out_dir)
    )  # no entailment model is there

    assert runs_to_try(params) == [current, run]
    assert "out of date" not in playground([current], params).data
    assert "This run is out of date" in playground([run], params).data
    form = _Form([current, run], params)
    assert form._task.options == ("notes",)
    assert "out of date" not in form._result.value
    form._run.value = run
    assert "This run is out of date" in form._result.value
    assert form._run.options == (("mtft", current), (run_label(run), run))
    assert run_label(run).startswith("mtft #")
    assert not any(each.path.name in label for label, each in form._run.options)


def test_the_playground_drops_an_answer_when_any_input_changes(run, asked, out_dir, monkeypatch):
    monkeypatch.setattr("condsum_lib.lab.playground.unsupported_sentences", lambda summary, *_: [summary])
    form = _Form([run], PlaygroundParameters(out_dir=str(out_dir), faithfulness_model="an/nli-model"))
    assert marked_summary("A summary.", ["A summary."]) in form._result.value

    for box, value in [
        (form._text, "New."),
        (form._question, "Why?"),
        (form._task, "x"),
        (form._mark, False),
    ]:
        box.value = value
        assert form._result.value == ""
        form._button.click()
        assert "A summary." in form._result.value
    assert marked_summary("A summary.", ["A summary."]) not in form._result.value
