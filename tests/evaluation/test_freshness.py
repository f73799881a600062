"""A study is edited and run again. No table may then show a stale or leaked number as a current one."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import condsum_lib as cs
from condsum_lib import CondsumError
from condsum_lib.evaluation import Scoreboard, leaderboards, mtft_tables, run_table, save_results
from condsum_lib.evaluation.papers import PUBLISHED
from condsum_lib.lab import score_figure
from condsum_lib.runs import find_runs, freshness
from condsum_lib.study.cli import main
from condsum_lib.support import PACKAGE, SOURCES_AS_IMPORTED
from condsum_lib.support.stamp import file_hashes

COLUMNS = {"condition": "question", "documents": "document", "references": "summary"}
with_and_without_rows = pytest.mark.parametrize("has_rows", [True, False])


def rows(topic, numbers):
    def text(part, number, length):
        return " ".join(f"{topic}{part}{number}w{place}" for place in range(length))

    return [
        {"question": text("q", n, 4), "document": text("d", n, 12), "summary": text("s", n, 9)}
        for n in numbers
    ]


SHEET, OTHER = rows("a", range(20)), rows("b", range(20))
EXAM, LEAKY_EXAM = rows("c", range(6)), [*SHEET[:5], *rows("d", range(3))]


@pytest.fixture
def build(tmp_path, open_study):
    """Builds a study of spreadsheets. Those with "exam" in their names are test sets."""

    def built(out="study", overlap="drop", test_share=0.0, **sheets):
        own = {}
        for name, content in sheets.items():
            file = tmp_path / f"{Path(out).name}-{name}.csv"
            pd.DataFrame(content).to_csv(file, index=False)
            use = {"role": "evaluate"} if "exam" in name else {"test_share": test_share}
            own[name] = {"path": file, "columns": COLUMNS, **use}
        cs.build(out_dir=tmp_path / out, datasets=[], own=own, overlap=overlap)
        return open_study(tmp_path / out)

    return built


@pytest.fixture
def as_in_paper(monkeypatch):
    """Have the MTFT paper report on these sheets, so that they get its Table 1."""
    for name in ("exam", "leaky_exam", "mine", "renamed"):
        monkeypatch.setitem(PUBLISHED, f"mtft_table1_{name}", PUBLISHED["mtft_table1_mediqa_ans"])


def amend(run, **fields):
    run.save(run.manifest.model_copy(update=fields))


def edit_library(monkeypatch, name, addition):
    """As if a file of the library had been extended, and the kernel restarted. Nothing is written."""
    monkeypatch.setitem(SOURCES_AS_IMPORTED, PACKAGE / name, SOURCES_AS_IMPORTED[PACKAGE / name] + addition)
    monkeypatch.setattr("condsum_lib.support.code_hashes._source_on_disk", SOURCES_AS_IMPORTED.get)


def leaderboard(comparison):
    return leaderboards([comparison])[0]


def comparison_on(study, dataset):
    return next(comparison for comparison in study.comparisons() if comparison.dataset.name == dataset)


def scored(study, dataset, kind="mtft"):
    return {name for name in study.scores().loc[dataset].index.get_level_values(0) if name.startswith(kind)}


def test_asking_imports_no_torch():
    code = "import sys; from condsum_lib.runs import freshness; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@with_and_without_rows
def test_a_run_gets_no_score_on_a_later_test_set_that_holds_its_training_rows(build, has_rows):
    old = build(mine=SHEET, exam=EXAM).add_run(has_rows=has_rows)
    study = build(mine=SHEET, exam=EXAM, leaky_exam=LEAKY_EXAM)
    study.evaluate()
    comparison = comparison_on(study, "leaky_exam")

    assert (freshness(old).state, study.decoded) == ("contaminated", [])
    assert comparison.winner is None
    assert "rows of mine that share text with the test set leaky_exam" in comparison.verdict().caution

    study.add_run(has_rows=has_rows)
    study.evaluate()
    assert scored(study, "leaky_exam") == scored(study, "exam") == {"mtft"}
    assert run_table(Scoreboard(study.out)).caption == "Runs: 1 finished, 1 finished but contaminated"


@with_and_without_rows
def test_a_run_is_not_zero_shot_on_its_own_dataset_under_a_new_name(build, has_rows):
    study = build(mine=SHEET, test_share=0.2)
    old = study.add_run(has_rows=has_rows)
    study.plan({})
    study.evaluate()
    study = build(renamed=SHEET, test_share=0.2)
    study.evaluate()

    assert freshness(old).reason == "It trained on mine, which is no longer built."
    assert [dataset.name for dataset in Scoreboard(study.out).datasets] == ["renamed"]
    assert scored(study, "renamed") == set()


@with_and_without_rows
def test_a_kept_overlap_is_scored_but_marked_everywhere(as_in_paper, build, has_rows):
    study = build(mine=SHEET, exam=EXAM, leaky_exam=LEAKY_EXAM, overlap="keep")
    study.add_run(has_rows=has_rows)
    study.evaluate()
    comparison = comparison_on(study, "leaky_exam")

    assert (scored(study, "exam"), scored(study, "leaky_exam")) == ({"mtft"}, {"mtft (contaminated)"})
    assert "as a contaminated system" in " ".join(comparison.verdict())
    assert "`overlap: keep`" in " ".join(leaderboard(comparison).notes)
    assert "T5 +one task (contaminated)" in mtft_tables([comparison])[0].cells["System"].tolist()


@with_and_without_rows
def test_a_run_from_before_a_correction_of_the_sheet_cannot_win(build, has_rows):
    study = build(mine=SHEET, exam=EXAM)
    old = study.add_run(run_name="old", has_rows=has_rows)
    study.evaluate()
    study = build(mine=[row | {"summary": row["summary"] + " corrected"} for row in SHEET], exam=EXAM)
    assert scored(study, "exam") == set()  # even before notebook 05 has run again

    study.add_run(run_name="new", test=0, validation=0, has_rows=has_rows)
    study.evaluate()
    table = leaderboard(comparison_on(study, "exam"))

    assert freshness(old).state == "out of date"
    assert scored(study, "exam") == {"mtft new"}
    assert table.cells.iloc[1, :2].tolist() == ["mtft old (out of date)", "withheld"]
    assert "mtft old (out of date): It trained on mine, which has changed since." in table.notes


def test_without_its_data_no_run_reads_as_current(as_in_paper, build, capsys):
    study = build(mine=SHEET, exam=EXAM)
    study.add_run()
    study.evaluate()
    shutil.rmtree(study.out / "data")

    assert scored(study, "exam") == {"mtft (unchecked)"}
    assert main(["runs", str(study.out)]) == 0
    assert "finished, unchecked" in capsys.readouterr().out
    assert "could not be checked" in Scoreboard(study.out).remarks[0]
    assert mtft_tables(study.comparisons()) == []  # they would hide the mark


def test_after_a_sheet_is_edited_and_its_build_fails_no_run_reads_as_current(as_in_paper, build, capsys):
    study = build(mine=SHEET, exam=EXAM)
    study.add_run()
    study.evaluate()
    with pytest.raises(CondsumError, match="summary"):
        build(mine=[{"question": "Why?", "document": "Text.", "sumary": "Misspelt."}], exam=EXAM)

    assert scored(study, "exam") == {"mtft (out of date)"}
    assert main(["runs", str(study.out)]) == 0
    assert "finished, out of date" in capsys.readouterr().out
    assert "mine.csv has changed" in " ".join(Scoreboard(study.out).remarks)
    assert mtft_tables(study.comparisons()) == []


def test_a_run_is_out_of_date_if_it_continues_one_of_this_study_whose_data_has_changed(build):
    elsewhere = build(out="first", mine=SHEET).add_run()
    study = build(mine=SHEET, other=OTHER, exam=EXAM)
    parent = study.add_run(tasks=["mine"])
    children = [study.add_run(tasks=["other"], model=str(run.path)) for run in (parent, elsewhere)]
    build(mine=rows("e", range(20)), other=OTHER, exam=EXAM)

    assert [freshness(child).state for child in children] == ["out of date", "current"]
    assert (
        freshness(children[0]).reason == "A run that it continues trained on mine, which has changed since."
    )


def test_a_projects_own_files_are_checked_in_its_copy_and_from_any_folder(build, tmp_path, monkeypatch):
    project, copy = tmp_path / "project", tmp_path / "copy"
    for folder in ("params", "notebooks"):
        (project / folder).mkdir(parents=True)
    monkeypatch.chdir(project)
    files = {"rules.py": "rule = 1", "theirs.txt": "north\n" * len(EXAM), "vectors.txt": "north 1 0\n"}
    for name, text in files.items():
        (project / name).write_text(text)
    study = build(out="project/out", mine=SHEET, exam=EXAM)
    run = study.add_run(mixing="rules.py:Mine")
    amend(run, files=file_hashes([project / "rules.py"], study.out))
    study.plan({"mixing": "rules.py:Mine"})
    study.evaluate(
        predictions={"theirs": {"exam": "theirs.txt"}}, extra_metrics=["eacs"], vectors="vectors.txt"
    )
    shutil.copytree(project, copy)
    for name in files:
        (copy / name).write_text("edited")

    assert Scoreboard(study.out).remarks == []
    remarks = " ".join(Scoreboard(copy / "out").remarks)
    assert "theirs.txt has changed" in remarks
    assert "vectors.txt has changed" in remarks
    (copied_run,) = find_runs(copy / "out")
    assert freshness(copied_run).reason == "rules.py has changed since it trained."
    (copy / "rules.py").rename(copy / "renamed.py")
    assert freshness(copied_run).state == "unchecked"


def test_a_run_that_left_the_grid_and_lost_its_model_is_skipped(build):
    study = build(mine=SHEET, exam=EXAM)
    study.plan({"gamma": 4})
    study.plan({})
    retired, kept = study.add_run(gamma=4), study.add_run()
    shutil.rmtree(retired.model_dir)
    study.evaluate()

    assert {model for model, _ in study.decoded if "runs" in model} == {str(kept.model_dir)}
    assert study.evaluation().remarks == [
        "mtft gamma=4 is out of date and its model is gone, so it is not scored."
    ]


@pytest.mark.slow
def test_a_run_of_notebook_04_is_not_scored_on_another_build_of_its_data(study):
    study.add_run("modabs", run_name="before")
    study.evaluate(test_sets=["demo_aspects"])
    cs.build(out_dir=study.out, data_seed=1)
    with pytest.raises(CondsumError, match="the dataset demo_aspects has changed"):
        Scoreboard(study.out)
    study.add_run("modabs", run_name="after", validation=0, test=0)
    study.evaluate(test_sets=["demo_aspects"])

    assert scored(study, "demo_aspects", "modabs") == {"modabs after"}


def test_a_run_that_left_the_grid_is_marked_and_cannot_win_until_it_is_back(as_in_paper, build):
    study = build(mine=SHEET, exam=EXAM)
    study.add_run(gamma=1, validation=0), study.add_run(gamma=4)
    study.plan({"gamma": 1}, {"gamma": 4})
    study.evaluate()
    study.plan({"gamma": 1})
    (comparison,) = study.comparisons()

    assert scored(study, "exam") == {"mtft", "mtft gamma=4 (out of date)"}
    assert comparison.verdict().result.startswith("exam: mtft scores")
    assert [table.name for table in mtft_tables([comparison])] == ["mtft_table1_exam"]

    study.plan({"gamma": 1}, {"gamma": 4})
    assert study.comparisons()[0].winner.label == "mtft gamma=4"


def test_among_contaminated_runs_one_that_left_the_grid_cannot_win(build, capsys):
    study = build(mine=SHEET, leaky_exam=LEAKY_EXAM, overlap="keep")
    study.add_run(gamma=1, validation=0), study.add_run(gamma=4)
    study.plan({"gamma": 1}, {"gamma": 4})
    study.evaluate()
    study.plan({"gamma": 1})
    verdict = comparison_on(study, "leaky_exam").verdict()

    assert verdict.result.startswith("leaky_exam: mtft (contaminated) scores")
    assert "this one is contaminated" in verdict.caution
    assert main(["runs", str(study.out)]) == 0
    assert capsys.readouterr().out.count("out of date, contaminated") == 1


def test_runs_from_set_from_bare_papermill_and_from_a_colleague_stay_current(build):
    study = build(mine=SHEET, exam=EXAM)
    runs = [study.add_run(), study.add_run(mixing="uniform"), study.add_run(epochs=9)]
    study.plan({})
    study.plan({"mixing": "uniform"}, overridden=["mixing"])
    assert {freshness(run).state for run in runs} == {"current"}

    theirs = build(out="theirs", other=OTHER).add_run(epochs=7)
    shutil.copytree(theirs.path, study.out / "runs" / theirs.path.name)
    study.plan({})
    study.evaluate()
    assert run_table(Scoreboard(study.out)).caption == "Runs: 4 finished"


def test_a_run_from_set_is_out_of_date_only_once_a_setting_that_it_reads_is_edited(build):
    study = build(mine=SHEET, exam=EXAM)
    run = study.add_run(mixing="uniform")
    study.plan({"mixing": "uniform", "gamma": 4}, overridden=["mixing"])
    study.plan({"gamma": 8})
    assert freshness(run).is_current

    study.plan({"epochs": 9})
    assert freshness(run).reason == "The study's files no longer ask for it."


def test_a_plan_of_the_first_release_retires_only_what_its_grid_had(build):
    study = build(mine=SHEET, exam=EXAM)
    runs = [study.add_run(gamma=gamma, epochs=9) for gamma in (1, 4)]  # with --set epochs=9
    stages = [
        {
            "notebook": "03_train_mtft",
            "label": f"03_train_mtft gamma={n}",
            "parameters": {"gamma": n, "epochs": 9},
        }
        for n in (1, 4)
    ]
    (study.out / "plan.json").write_text(json.dumps({"format_version": 1, "stages": stages}))
    study.plan({"gamma": 1})

    assert [freshness(run).state for run in runs] == ["current", "out of date"]


def test_a_figure_keeps_the_mark_of_a_long_name(build):
    study, name = build(mine=SHEET, exam=EXAM), "long" * 11
    (
        study.add_run(run_name=name, gamma=1),
        study.add_run(run_name=name, gamma=4, learning_rate=0.00125, weight_decay=0.125),
    )
    study.plan(
        {"run_name": name, "gamma": 4, "learning_rate": 0.00125, "weight_decay": 0.125},
    )
    study.evaluate()
    study.plan({"run_name": name, "gamma": 1})

    assert score_figure(study.comparisons()[0]).layout.yaxis.ticktext[1].endswith("gamma=4 (out of date)")


def test_a_run_on_every_task_is_out_of_date_once_a_task_is_added(build):
    study = build(mine=SHEET, exam=EXAM)
    on_all, on_one = study.add_run(), study.add_run(tasks=["mine"])
    study.plan({}, {"tasks": ["mine"]})
    build(mine=SHEET, other=OTHER, exam=EXAM)

    assert (freshness(on_all).state, freshness(on_one).state) == ("out of date", "current")


def test_editing_a_rule_outdates_its_runs(build, tmp_path):
    study, rules = build(mine=SHEET, exam=EXAM), tmp_path / "rules.py"
    rules.write_text("second = 2")
    earlier = study.add_run(mixing=f"{rules}:Mine", inputs={"mixer": "first"})
    amend(earlier, code={"Mine": "first"})  # it has no hash of the file
    assert freshness(earlier).is_current

    later = study.add_run(mixing=f"{rules}:Mine", inputs={"mixer": "second"})
    amend(later, code={"Mine": "second"}, requested_at=1, files=file_hashes([rules], study.out))
    assert (freshness(earlier).state, freshness(later).state) == ("out of date", "current")

    rules.write_text("third = 3")
    assert freshness(later).reason == "rules.py has changed since it trained."


@pytest.mark.parametrize("name", ["mine", "renamed"])
def test_a_continued_run_is_supervised_on_its_parents_task_and_its_parent_is_not_untuned(
    as_in_paper, build, name
):
    parent = build(out="first", mine=SHEET, test_share=0.2).add_run()
    study = build(**{name: SHEET}, other=OTHER, exam=EXAM, test_share=0.2)
    study.add_run(model=str(parent.model_dir), tasks=["other"])
    study.evaluate()
    table = mtft_tables([comparison_on(study, name)])[0]

    assert [comparison_on(study, each).winner.supervision for each in (name, "exam")] == ["supervised", ""]
    assert table.cells["System"].tolist()[:2] == ["T5", "T5 +one task (supervised) (continued)"]
    assert scored(study, "exam", "untuned") == {"untuned t5-small"}
    assert str(parent.model_dir) not in {model for model, _ in study.decoded}


def test_what_a_parent_learnt_contaminates_its_child(build):
    parent = build(out="first", mine=SHEET).add_run()
    study = build(other=OTHER, exam=EXAM, leaky_exam=LEAKY_EXAM)
    child = study.add_run(model=str(parent.model_dir))
    study.evaluate()

    assert freshness(child).reason.startswith("It, or a run that it continues, trained on rows of mine")
    assert (len(scored(study, "exam")), scored(study, "leaky_exam")) == (1, set())


def test_a_dataset_that_leaves_the_build_or_the_test_sets_loses_its_verdict(build):
    sheets = {"mine": SHEET, "exam": EXAM, "second_exam": rows("e", range(4))}
    study = build(**sheets, third_exam=rows("f", range(4)))
    study.add_run()
    study.evaluate_stages({})
    build(**sheets)
    assert [comparison.dataset.name for comparison in study.comparisons()] == ["exam", "second_exam"]

    study.evaluate_stages({"test_sets": ["exam"]})
    assert [comparison.dataset.name for comparison in study.comparisons()] == ["exam"]


def test_an_untuned_model_that_is_not_wanted_is_not_decoded_and_leaves_the_tables(as_in_paper, build):
    study = build(mine=SHEET, exam=EXAM)
    study.add_run()

    def has_untuned_row():
        assert mtft_tables(study.comparisons())
        return "untuned t5-small" in study.scores().index.get_level_values("system")

    study.evaluate(untuned_baseline=False)
    assert "google-t5/t5-small" not in dict(study.decoded)
    assert not has_untuned_row()

    study.evaluate_stages({})
    assert has_untuned_row()

    study.evaluate_stages({"untuned_baseline": False})
    assert not has_untuned_row()


def test_the_tables_of_deleted_runs_go_and_the_users_files_stay(as_in_paper, build):
    study = build(mine=SHEET, exam=EXAM)
    study.add_run()
    uniform = study.add_run(mixing="uniform", model="facebook/bart-base")
    study.evaluate()
    folder = study.out / "tables"

    def exported():
        comparisons = study.comparisons()
        save_results(comparisons, [*mtft_tables(comparisons), run_table(Scoreboard(study.out))], study.out)
        return {file.name for file in folder.glob("[!.]*")}

    before = exported()
    (folder / "notes.md").write_text("Mine.")
    shutil.rmtree(uniform.path)

    assert before ^ exported() == {"notes.md", *(f"mtft_table2_exam.{form}" for form in ("csv", "md", "tex"))}
    assert scored(study, "exam", "untuned") == {"untuned t5-small"}


def test_each_decoding_setting_is_a_row_and_validation_chooses_among_them(as_in_paper, build, monkeypatch):
    study = build(mine=SHEET, exam=EXAM)
    study.add_run()
    cs.evaluate(out_dir=study.out, num_beams=4)
    first = len(study.decoded)
    monkeypatch.setattr(study.model_class, "summarize", lambda self, records, *_: ["Wrong."] * len(records))
    cs.evaluate(out_dir=study.out, num_beams=1)
    cs.evaluate(out_dir=study.out, num_beams=4)
    (comparison,) = study.comparisons()

    assert len(study.decoded) == first
    assert [(s.label, score) for s, score in comparison.ranking] == [
        ("mtft num_beams=4", 100),
        ("mtft num_beams=1", 0),
    ]
    assert scored(study, "exam", "untuned") == {f"untuned t5-small num_beams={n}" for n in (1, 4)}
    assert "The T5 row is untuned t5-small num_beams=4." in mtft_tables([comparison])[0].notes
    assert scored(study, "exam", "copy") == {"copy"}


def test_seeds_that_were_decoded_differently_are_not_averaged(build):
    study = build(mine=SHEET, exam=EXAM)
    study.add_run(seed=0), study.add_run(seed=1)
    study.evaluate_stages({"runs": "*seed0*"}, {"runs": "*seed1*", "num_beams": 4})
    trained = [row for row in study.comparisons()[0].systems if row.role == "trained"]

    assert sorted((s.seeds, s.absent) for s in trained) == [
        ([0], {1: "not scored"}),
        ([1], {0: "not scored"}),
    ]


def test_a_setting_keeps_its_row_while_the_study_asks_for_it(build):
    study = build(mine=SHEET, exam=EXAM)
    study.add_run()
    study.evaluate_stages({}, {"num_beams": 4})
    assert scored(study, "exam") == {"mtft", "mtft num_beams=4"}

    study.evaluate_stages({"num_beams": 4})
    assert scored(study, "exam") == {"mtft"}
    assert study.comparisons()[0].winner.results[0].setting.startswith("4 beams")


def test_an_evaluation_by_hand_replaces_the_last_unless_it_differs_only_in_runs(build):
    study, theirs = build(mine=SHEET, exam=EXAM), build(out="theirs", other=OTHER)
    study.add_run(run_name="a"), study.add_run(run_name="b"), theirs.add_run(run_name="c")
    study.evaluate_stages({}, {"num_beams": 4})
    study.evaluate(runs="mtft a", num_beams=2)
    assert scored(study, "exam") == {"mtft a"}

    study.evaluate(runs=f"{theirs.out}/runs/*", num_beams=2)
    study.evaluate(runs="mtft b", num_beams=2)
    assert scored(study, "exam") == {"mtft a", "mtft b", "mtft c"}

    study.evaluate(runs="mtft b")
    assert scored(study, "exam") == {"mtft b"}


def test_a_setting_that_a_system_ignores_is_said_to_be_ignored_and_decodes_nothing(study):
    runs = study.add_run("modabs"), study.add_run(extractive=True)
    few = {"test_items": 4, "validation_items": 4}
    study.evaluate(**few)
    study.decoded.clear()
    study.evaluate(num_beams=4, **few)
    questions, aspects = study.comparisons()

    assert not {str(run.model_dir) for run in runs} & {model for model, _ in study.decoded}
    assert "For each of modabs and untuned t5-small: It ignores num_beams." in leaderboard(aspects).notes
    assert "mtft extractive: It ignores num_beams." in leaderboard(questions).notes
    assert study.evaluation(length_penalty=2, test_sets=["demo_questions"]).remarks == [
        "On demo_questions, these ignore length_penalty: untuned t5-small; mtft extractive."
    ]


@pytest.mark.parametrize("change", ["decoder", "training", "precision"])
def test_summaries_are_decoded_again_when_what_made_them_has_changed(build, monkeypatch, change):
    import torch

    study = build(mine=SHEET, exam=EXAM)
    run = study.add_run()
    monkeypatch.setattr("condsum_lib.support.devices.compute_dtype", lambda precision: torch.float32)
    study.evaluate()
    first = [pair for pair in study.decoded if pair[0] == str(run.model_dir)]
    study.decoded.clear()
    if change == "precision":  # "auto", on another machine
        monkeypatch.setattr("condsum_lib.support.devices.compute_dtype", lambda precision: torch.bfloat16)
    else:
        if change == "training":
            study.add_run(test=0.5)  # the same run, with other weights
        else:
            edited = b"\nclass ConditionalSummarizer:\n    edited = True\n"
            edit_library(monkeypatch, "models/mtft.py", edited)
        assert scored(study, "exam") == set()
        assert "Run notebook 05_evaluate again" in Scoreboard(study.out).remarks[0]
    study.evaluate()

    assert [pair for pair in study.decoded if pair[0] == str(run.model_dir)] == first
    assert (scored(study, "exam"), Scoreboard(study.out).remarks) == ({"mtft"}, [])


def test_summaries_that_the_first_release_cached_are_decoded_again(root, tmp_path, monkeypatch, open_study):
    monkeypatch.chdir(shutil.copytree(root / "tests/release/ed79361", tmp_path / "project"))
    study = open_study(tmp_path / "project/reports/study")
    (run,) = study.out.glob("runs/modabs-*")
    assert list(run.glob("eval/decoded/*/*.json"))
    assert all(freshness(run).is_current for run in find_runs(study.out))
    tested, _ = study.evaluate(test_sets=["merged"], max_new_tokens=6, precision="fp32")

    assert sum(model == str(run / "model") for model, _ in study.decoded) >= len(tested.records)


def test_a_blank_reply_is_asked_for_again(tmp_path):
    replies = iter(["", "A reply."])

    def ask():
        return cs.cached_replies(lambda _: next(replies), [{"sentences": ["A text."]}], tmp_path, "a", "chat")

    assert [ask() for _ in range(3)] == [[""], ["A reply."], ["A reply."]]


def test_scores_follow_the_content_of_the_vectors_and_of_a_file_of_predictions(build, tmp_path):
    study, vectors, theirs = build(mine=SHEET, exam=EXAM), tmp_path / "vectors.txt", tmp_path / "theirs.txt"
    theirs.write_text("north\n" * len(EXAM))
    settings = {"runs": None, "extra_metrics": ["eacs"], "vectors": str(vectors)}
    settings["predictions"] = {"theirs": {"exam": str(theirs)}}
    vectors.write_text("north 1 0\nsouth 1 0\n")
    study.evaluate(**settings)
    assert study.scores().value["exam", "external theirs", "eacs"] == pytest.approx(100)

    vectors.write_text("north 1 0\nsouth 0 1\n")  # of the same name, size and shape
    assert "eacs" not in study.scores().index.get_level_values("metric")
    study.evaluate(**settings)
    assert study.scores().value["exam", "external theirs", "eacs"] == pytest.approx(100 / 2**0.5)

    theirs.write_text("south\n" * len(EXAM))
    assert scored(study, "exam", "external") == set()
    assert "theirs.txt has changed" in Scoreboard(study.out).remarks[0]


def test_another_studys_runs_are_scored_and_listed_here_and_that_study_is_only_read(build):
    theirs = build(out="theirs", mine=SHEET, exam=EXAM)
    theirs.add_run()
    before = {file: file.is_file() and file.read_bytes() for file in theirs.out.rglob("*")}
    study = build(other=OTHER, exam=EXAM, leaky_exam=LEAKY_EXAM)
    study.evaluate_stages({"runs": f"{theirs.out}/runs/*"})

    assert {file: file.is_file() and file.read_bytes() for file in theirs.out.rglob("*")} == before
    assert (scored(study, "exam"), scored(study, "leaky_exam")) == ({"mtft"}, set())
    assert run_table(Scoreboard(study.out)).caption == "Runs: 1 finished but contaminated"

    study.evaluate_stages({"runs": None})
    assert Scoreboard(study.out).runs == []
