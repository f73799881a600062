import csv
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import condsum_lib as cs
from condsum_lib import CondsumError
from condsum_lib.data.catalog import catalog
from condsum_lib.evaluation import (
    Scoreboard,
    TableLayout,
    compare,
    leaderboards,
    modabs_tables,
    mtft_tables,
    run_table,
    save_results,
    score_table,
    signature_table,
)
from condsum_lib.evaluation.export import Table, export
from condsum_lib.evaluation.metrics import BUILT_IN
from condsum_lib.evaluation.papers import PUBLISHED, count_errors
from condsum_lib.evaluation.tables import all_scores, leaderboard
from condsum_lib.lab import count_error_figure, gain_figure, result_table, score_figure
from condsum_lib.runs.plan import save_plan

OWN = """
import condsum_lib as cs

class Terse(cs.System):
    def summarize(self, records):
        return [["Zzz"] if "sentences" in record else "Zzz" for record in records]

class Wrong(cs.Metric):
    lower_is_better = True

    def score(self, prediction, references, record):
        return prediction not in references
"""


@pytest.fixture
def as_in_papers(monkeypatch):
    """Have the papers report on the demo's test sets."""
    for table in ("mtft_table1", "mtft_table2"):
        monkeypatch.setitem(PUBLISHED, f"{table}_demo_questions", PUBLISHED[f"{table}_mediqa_ans"])
    monkeypatch.setitem(PUBLISHED, "modabs_table1_demo_aspects", {"modabs": {"rouge1": 1.0}})


def by_name(tables):
    return {table.name: table.cells.set_index(table.cells.columns[0]) for table in tables}


def verdict_of(comparison):
    return " ".join(comparison.verdict())


def test_validation_data_chooses_the_winner_even_if_it_loses_on_test(study):
    study.add_run(gamma=1, validation=1.0, test=0.3), study.add_run(gamma=4, validation=0.3, test=1.0)
    study.evaluate()
    verdict = verdict_of(study.comparisons()[0])

    assert "mtft gamma=1 scores" in verdict
    assert "Of 2 candidates, it did best on the validation items of demo_questions." in verdict
    assert "trails the runner-up (mtft gamma=4)" in verdict
    assert "should hold on other test items like these" in verdict
    assert "(synthetic)" in verdict


def test_a_trained_baseline_can_be_the_strongest(study):
    study.add_run("modabs"), study.add_run("cluster", test=0.9, validation=0.5)
    study.evaluate(test_sets=["demo_aspects"])
    verdict = study.comparisons()[0].verdict()

    assert "the strongest baseline, cluster" in verdict.result
    assert "runner-up" not in verdict.trust


def test_a_table_footnotes_the_datasets_that_were_left_out(study):
    missing = {"datasets": ["demo", "medlineplus", "bioasq_multi"], "missing": "skip", "download": False}
    cs.build(out_dir=study.out, data_dir=study.out / "none", **missing)
    study.add_run()
    study.evaluate()

    assert "Missing, and left out: medlineplus; bioasq_multi." in leaderboard(study.comparisons()[0]).notes


@pytest.mark.slow
def test_a_lead_that_seeds_could_explain_is_within_noise(study):
    for seed, (first, second) in enumerate([(1.0, 0.2), (0.6, 0.9)]):
        (
            study.add_run(gamma=1, seed=seed, test=first),
            study.add_run(gamma=4, seed=seed, test=second, validation=0),
        )
    study.evaluate()
    comparison = study.comparisons()[0]
    winner, rival = comparison.systems[:2]
    rows = [system.rows("coco_rougeL") for system in (winner, rival)]

    assert comparison.resampling.p_value("coco_rougeL", *rows, comparison.dataset.groups) < 0.01
    assert comparison.p_values("coco_rougeL")[rival.label] > 0.05
    assert "but may be luck in training" in comparison.verdict().trust
    values = study.scores().value["demo_questions", winner.label, "rougeL"]
    cell = leaderboard(comparison).cells["ROUGE-L"][0]
    assert cell == f"{values.mean():.1f} ± {values.std():.1f}"


@pytest.mark.slow
def test_a_copy_of_a_run_is_not_a_second_seed(study):
    run = study.add_run()
    study.evaluate(test_sets=["demo_questions"])
    before = study.scores(), verdict_of(study.comparisons()[0])
    shutil.copytree(run.path, f"{run.path}-backup")
    shutil.copytree(run.path, f"{run.path}-unscored", ignore=shutil.ignore_patterns("eval"))

    assert study.scores().equals(before[0])
    assert verdict_of(study.comparisons()[0]) == before[1]
    assert Scoreboard(study.out).remarks == [
        "mtft has 3 runs with seed 0, such as copies. They count as one."
    ]


def test_seeds_that_score_exactly_alike_do_not_measure_the_noise_of_training(study):
    study.add_run(seed=0), study.add_run(seed=1)
    study.evaluate(test_sets=["demo_questions"])

    assert "luck in training is not measured" in verdict_of(study.comparisons()[0])


def test_a_dataset_without_validation_items_borrows_the_training_tasks(study):
    task = study.tasks["demo_questions"]
    only_test = task.model_copy(update={"stored": {"test": task.stored["test"]}})
    (task.path / "task.json").write_text(only_test.as_json())
    study.add_run(gamma=1, validation=0), study.add_run(gamma=4, test=0)
    study.evaluate()

    verdict = study.comparisons()[0].verdict()
    assert "gamma=4 scores" in verdict.result
    assert "it did best on the validation items of the training tasks" in verdict.tried


def test_failed_unfinished_and_missing_runs_show_as_such(study, as_in_papers):
    study.add_run(gamma=1), study.add_run(gamma=2, status="running"), study.add_run(gamma=3, status="running")
    stages = [
        {
            "notebook": "03_train_mtft",
            "parameters": {"gamma": gamma, "model": "google-t5/t5-small"},
            "status": status,
            "error": "a quoted text",
        }
        for gamma, status in [(1, "finished"), (2, "running"), (3, "failed"), (4, "pending"), (5, "failed")]
    ]
    stages.append({"notebook": "04_train_modabs", "parameters": {}, "status": "pending", "error": None})
    save_plan(study.out, "study", stages, as_written=[])
    study.evaluate()
    questions, aspects = comparisons = study.comparisons()
    cells = leaderboard(questions).cells.set_index("System")["ROUGE-L"]

    assert [cells[f"mtft gamma={gamma}"] for gamma in range(1, 6)] == [
        "100.0",
        "running",
        "failed",
        "missing",
        "failed",
    ]
    assert leaderboard(aspects).cells.iloc[0].tolist()[:2] == ["modabs", "missing"]
    assert "no winner" in verdict_of(aspects)
    assert "missing" in by_name(mtft_tables(comparisons))["mtft_table2_demo_questions"]["BLEU-4"].tolist()
    assert "missing" in by_name(modabs_tables(comparisons))["modabs_table2"].iloc[0].tolist()
    assert "a quoted text" in run_table(questions.board).markdown()
    assert "a quoted text" not in run_table(questions.board, include_text=False).markdown()


@pytest.mark.parametrize("kind", ["mtft", "modabs", None])
def test_a_study_of_one_method_or_none_is_reported(study, as_in_papers, kind, tmp_path):
    if kind:
        study.add_run(kind)
    study.evaluate(runs="*" if kind else None)
    comparisons = study.comparisons()
    board, tables = comparisons[0].board, [*mtft_tables(comparisons), *modabs_tables(comparisons)]
    export([*map(leaderboard, comparisons), *tables, run_table(board), signature_table(board)], tmp_path)

    assert {table.name.split("_")[0] for table in tables} == {kind} - {None}
    assert [comparison.winner is not None for comparison in comparisons] == [kind == "mtft", kind == "modabs"]
    assert all("lead" in score_figure(comparison).layout.yaxis.ticktext for comparison in comparisons)


@pytest.mark.slow
def test_mtft_tables_stand_beside_the_published_figures(study, as_in_papers):
    tasks = ["demo_answers", "demo_facets", "demo_yes_no"]
    for size, skill in [(3, 1.0), (2, 0.5), (1, 0.8)]:
        study.add_run(tasks=tasks[:size], test=skill, validation=size / 3)
    study.add_run(tasks=tasks, mixing="proportional", seed=0, test=0.4, validation=0)
    study.add_run(tasks=tasks, mixing="proportional", seed=1, test=0.9, validation=0)
    study.evaluate()
    tables = by_name(mtft_tables(study.comparisons()))
    first, second, fourth = (tables[f"mtft_table{n}_demo_questions"] for n in (1, 2, 4))

    assert first.loc["T5 +MTFT", ["COCO ROUGE-L", "COCO ROUGE-L (published)"]].tolist() == ["100.00", "40.21"]
    assert first.loc["T5", "COCO ROUGE-L"].endswith("*")
    assert second["BLEU-4 (published)"][:2].to_dict() == {
        "proportional": "33.658",
        "self-adaptive, γ = 2": "35.315",
    }
    assert tables["mtft_table3"].iloc[0, 0].endswith("(2 seeds)")
    assert fourth.index.tolist() == ["All tasks", "− demo_yes_no", "− demo_facets", "No task (untuned)"]
    scores = fourth["COCO ROUGE-L"].str.rstrip("*").astype(float)
    assert fourth["Δ"][1:].astype(float).tolist() == pytest.approx(np.diff(scores), abs=0.011)


def test_only_zero_shot_systems_stand_beside_the_published_figures(study, as_in_papers):
    study.add_run(target_task="demo_questions"), study.add_run(test=0.5, validation=0.5)
    study.evaluate()
    comparisons = study.comparisons()
    tables = by_name(mtft_tables(comparisons))
    first, second = (tables[f"mtft_table{n}_demo_questions"] for n in (1, 2))
    columns = ["COCO ROUGE-L", "COCO ROUGE-L (published)"]

    assert first.loc["T5 +MTFT (few-shot)", columns].tolist() == ["100.00", "–"]
    assert first.loc["T5 +MTFT", columns[1]] == "40.21"
    assert second.loc["self-adaptive, γ = 2 (few-shot)", columns].tolist() == ["100.00", "–"]
    assert "as a few-shot system" in verdict_of(comparisons[0])


@pytest.mark.slow
def test_mixing_rules_are_compared_on_runs_that_are_otherwise_alike(study):
    study.add_run(mixing="uniform", test=0, validation=0.5), study.add_run(mixing="progress", validation=0.5)
    study.add_run(mixing="uniform", epochs=9), study.add_run(mixing="rule.py:Mine", epochs=7)
    study.evaluate()
    [table] = [t for t in mtft_tables(study.comparisons()) if t.name == "mtft_table2_demo_questions"]
    scores = table.cells.set_index("System")["COCO ROUGE-L"].str.rstrip("*").astype(float)

    assert scores["uniform"] < 50 < scores["rule.py:Mine"]  # not the longer training's 100
    assert [note.split()[2] for note in table.notes if "other settings" in note] == ["rule.py:Mine"]


def test_a_rule_with_arguments_has_a_row_for_each_value_in_the_table_of_mixing_rules(study):
    for tau in (1, 2):
        study.add_run(mixing={"class": "rule.py:Soft", "tau": tau})
    study.evaluate(test_sets=["demo_questions"])
    rows = by_name(mtft_tables(study.comparisons()))["mtft_table2_demo_questions"].index

    assert list(rows[:2]) == ["Soft tau=1", "Soft tau=2"]


def test_modabs_tables_and_count_errors(study, as_in_papers):
    study.add_run("modabs"), study.add_run("modabs", count_weight=0, test=0, validation=0)
    study.evaluate()
    comparisons = study.comparisons()
    tables, shares = by_name(modabs_tables(comparisons)), count_errors(comparisons[1])

    assert tables["modabs_table1_demo_aspects"].loc["modabs", "ROUGE-1"] == "100.0"
    assert tables["modabs_table4_demo_aspects"]["ROUGE-1"].to_dict() == {"+KLD": "0.00*", "All": "100.00"}
    assert shares.loc[0, "modabs count_weight=0.5"] == 100
    assert shares.loc[-3:-1, "modabs count_weight=0"].sum() == 100  # it writes one summary; there are 2 to 4
    assert len(count_error_figure(comparisons[1]).data) == len(shares.columns)


def test_every_published_table_has_a_known_dataset_and_known_columns():
    for name, figures in PUBLISHED.items():
        _, _, dataset = [*name.split("_", 2), None][:3]
        columns = {column for row in figures.values() for column in row}

        assert dataset is None or dataset in catalog()
        assert columns <= (BUILT_IN if dataset else catalog()).keys()


@pytest.fixture
def own(tmp_path):
    """Notebook 05's parameters for a user's system, and a metric for which lower is better."""
    (file := tmp_path / "own.py").write_text(OWN)
    return {"systems": {"my-system": f"{file}:Terse"}, "extra_metrics": [f"{file}:Wrong"]}


def test_a_metric_for_which_lower_is_better_chooses_the_winner_and_words_the_verdict(study, own):
    study.add_run(gamma=1, validation=0.2, test=0.2), study.add_run(gamma=4, validation=1.0, test=1.0)
    study.evaluate(**own)
    questions, _ = compare(Scoreboard(study.out), resamples=1000, metric="Wrong")
    verdict, table = verdict_of(questions), leaderboard(questions)

    assert "gamma=4 scores 0.0 Wrong (lower is better) on 64 test items, 100.0 better than" in verdict
    assert "Of 3 candidates" in verdict
    assert (0, "Wrong") in table.bold
    assert "leads the runner-up (mtft gamma=1)" in verdict
    assert "leads your system (my-system) by 100.0" in verdict
    assert table.cells.columns[:3].tolist() == ["System", "Wrong", "95% interval"]
    assert table.cells.set_index("System").loc["my-system", "Wrong"] == "100.0*"
    assert "For Wrong, lower is better." in table.notes
    assert score_figure(questions).layout.xaxis.title.text == "Wrong (lower is better)"
    with pytest.raises(CondsumError, match=r"no metric 'wrong'\. Did you mean 'Wrong'"):
        compare(questions.board, metric="wrong")


@pytest.mark.slow
def test_a_users_system_and_metric_are_in_the_tables_and_figures_without_their_file(
    study, as_in_papers, own, tmp_path
):
    study.add_run(), study.add_run("modabs")
    study.evaluate(**own)
    (tmp_path / "own.py").unlink()
    questions, aspects = comparisons = study.comparisons()
    board = questions.board
    tables = by_name([
        *map(leaderboard, comparisons),
        *(score_table(board, dataset) for dataset in board.datasets),
        *mtft_tables(comparisons),
        *modabs_tables(comparisons),
    ])  # fmt: skip

    assert "my-system" in tables.pop("modabs_table2").index
    assert [float(cells.loc["my-system", "Wrong"].rstrip("*")) for cells in tables.values()] == [100] * 6
    assert {"my-system", "Wrong"} <= set(signature_table(board).cells["Name"])
    assert study.scores().value["demo_questions", "my-system", "Wrong"] == 100
    assert "my-system" in gain_figure(questions).layout.yaxis.ticktext
    assert "my-system" in count_errors(aspects)


def test_with_no_run_the_baselines_are_tested_against_the_users_system(study, own):
    study.evaluate(runs=None, test_sets=["demo_questions"], **own)
    [comparison] = study.comparisons()
    table = leaderboard(comparison)

    assert "my-system scores 0.0 ROUGE-L" in verdict_of(comparison)
    assert "worse than the strongest baseline, copy" in comparison.verdict().result
    assert "The baseline is the whole source." in comparison.verdict().tried
    assert table.cells.set_index("System").loc["lead", "ROUGE-L"].endswith("*")
    assert table.notes[0].startswith("* differs from my-system")
    assert table.notes[0].endswith("beyond the noise of the test items.")


def test_a_missing_seed_belongs_to_the_system_of_its_other_seeds(study):
    study.add_run(mixing="Mine", inputs={"mixer": "0"})
    study.plan({"mixing": "Mine", "seed": 0}, {"mixing": "Mine", "seed": 1})
    study.evaluate()

    assert "mtft, seed 1 (missing)" in " ".join(leaderboard(study.comparisons()[0]).notes)


def test_runs_of_another_study_bring_their_baselines(study, tmp_path):
    study.add_run()
    study.evaluate()
    moved = shutil.move(study.out, tmp_path / "moved")

    assert {"mtft", "lead"} <= set(Scoreboard(tmp_path / "here", f"{moved}/runs/*").scores().system)


def test_scores_csv_has_the_fixed_columns(study):
    study.add_run(seed=3)
    study.evaluate()
    save_results(study.comparisons(), [], study.out)
    lines = (study.out / "scores.csv").read_text().splitlines()

    assert lines[:2] == ["dataset,system,seed,metric,value,n", "demo_questions,mtft,3,rouge1,100.0,64"]
    assert any(line.startswith("demo_aspects,lead,,abs_aspect_diff,") for line in lines)


def test_scores_csv_holds_every_figure_of_the_tables(study):
    for seed, skill in enumerate([0.4, 0.9]):
        study.add_run(seed=seed, test=skill)
    study.add_run(tasks=["demo_facets"], test=0.2, validation=0.5)
    study.evaluate(test_sets=["demo_questions"])
    [comparison] = study.comparisons()
    [ablation] = mtft_tables([comparison])
    scores = all_scores([comparison], [ablation])

    def rounded(values):
        return {f"{value:z.{digits}f}" for value in values for digits in (0, 1, 2)}

    def figures(cells):
        return set(re.findall(r"-?\d+\.?\d*", " ".join(cells)))

    for system, *cells in leaderboard(comparison).cells.to_numpy():
        assert figures(cells) <= rounded(scores.value[scores.system == system]), system
    assert figures(ablation.cells.iloc[:, 2:].stack()) <= rounded(scores.value)
    # A program that pivots the file gets a row for each run and each baseline, and no others.
    runs = ["dataset", "system", "seed"]
    assert len(scores.pivot(index=runs, columns="metric")) == len(
        comparison.board.scores()[runs].drop_duplicates()
    )
    assert scores.columns.tolist() == [*runs, "metric", "value", "n", "tasks"]
    assert set(scores.n[scores.metric == "rougeL_validation"]) == {
        len(comparison.board.validation_sets(comparison.dataset)[0].ids)
    }


def test_a_user_chooses_rows_columns_and_names_and_the_tests_stay_the_same(study):
    study.add_run(mixing="my/rules.py:Inverse"), study.add_run(mixing="uniform", test=0.5, validation=0)
    study.evaluate(test_sets=["demo_questions"], test_items=16, validation_items=4)
    [plain] = study.comparisons()

    def laid_out(**layout):
        return compare(Scoreboard(study.out, layout=TableLayout(**layout)), resamples=1000)

    names = {"mtft mixing=my/rules.py:Inverse": "Inverse", "lead": "Lead", "coco_rougeL": "R-L"}
    [chosen] = laid_out(rows=["lead", "mtft*"], columns=["bleu1", "COCO ROUGE-L", "words"], names=names)
    [table], [mixing] = leaderboards([chosen]), mtft_tables([chosen])

    assert table.cells.columns.tolist() == ["System", "BLEU-1", "R-L", "Words"]
    assert table.cells["System"].tolist() == ["Lead", "Inverse", "mtft mixing=uniform"]
    assert list(score_figure(chosen).layout.yaxis.ticktext) == table.cells["System"].tolist()
    assert chosen.p_values("rouge1")["Lead"] == plain.p_values("rouge1")["lead"]
    texts = [table.latex(), mixing.latex(), verdict_of(chosen), all_scores([chosen]).system.to_csv()]
    assert all("Inverse" in text and "rules.py" not in text for text in texts)
    for layout, message in [
        ({"rows": ["laed"]}, "rows holds 'laed'.*Did you mean 'lead'"),
        ({"columns": ["rouge9"]}, "columns holds 'rouge9'"),
        ({"names": {"mtft*": "Ours"}}, "names holds 'mtft"),
        ({"names": {"lead": "copy"}}, "Two systems would be called 'copy'"),
        ({"names": {"rouge1": "Words"}}, "Two columns"),
    ]:
        with pytest.raises(CondsumError, match=message):
            leaderboards(laid_out(**layout))


def test_by_default_a_table_is_small_explains_its_rows_and_goes_into_a_paper(study):
    study.add_run()
    study.evaluate(test_sets=["demo_questions"], test_items=24, validation_items=2)
    [comparison] = study.comparisons()
    table = leaderboard(comparison)
    [every] = leaderboards(compare(Scoreboard(study.out, layout=TableLayout(rows=["*"])), resamples=200))

    assert table.cells.System.tolist() == ["mtft", "untuned t5-small", "lead", "copy", "oracle"]
    assert list(table.cells)[1:] == [
        "ROUGE-L",
        "95% interval",
        "ROUGE-1",
        "ROUGE-2",
        "Words",
        "Condition gain",
    ]
    assert "copy: the whole source." in table.notes
    assert table.latex().count(r"\textbf{100.0}") == table.latex().count(r"\textbf") == 3
    assert set(every.cells.System) == set(all_scores([comparison]).system) > {"lead at the length of mtft"}
    assert "It is t5-small after multi-task fine-tuning (MTFT) on 4 tasks." in comparison.verdict().tried
    assert comparison.verdict().caution == ""


def test_latex_has_minus_signs_and_no_note_on_a_mark_that_is_absent():
    lines = [{"System": "a-1 rate=1e-4", "Gain": "-0.9 [-2.6, -0.1]"}]
    latex = Table.of("t", "Gains", lines, ["* differs.", "± is the s.d.", "A caveat."]).latex()

    assert "a-1 rate=1e-4 & $-$0.9 {[}$-$2.6, $-$0.1{]}" in latex
    assert r"\caption{Gains. A caveat.}" in latex


def test_a_grids_long_names_give_way_to_the_values_that_differ(study):
    for rule in ("Soft", "Hard"):
        for rate in (0.001, 0.002):
            study.add_run(mixing=f"params/my_study/my_rules.py:{rule}", learning_rate=rate)
    study.evaluate(test_sets=["demo_questions"], test_items=4, validation_items=2)
    layout = score_figure(study.comparisons()[0]).layout

    assert layout.title.text.endswith("by learning_rate, mixing")
    assert layout.yaxis.ticktext[:3] == ("mtft: 0.001, Hard", "mtft: 0.001, Soft", "mtft: 0.002, Hard")


def test_a_papers_table_and_names_are_kept_for_its_data_and_models(study, request):
    for mixing in ("uniform", "proportional"):
        study.add_run(model="google/flan-t5-small", mixing=mixing)
    study.add_run("modabs")
    study.evaluate(test_items=8, validation_items=4)
    comparisons = study.comparisons()

    assert [table.caption.split(":")[0] for table in mtft_tables(comparisons)] == ["Mixing rules"]
    assert modabs_tables(comparisons) == []

    request.getfixturevalue("as_in_papers")
    first, second = mtft_tables(comparisons)
    assert second.caption.startswith("MTFT Table 2, mixing rules")
    assert first.cells["System"].tolist()[:2] == ["flan-t5-small", "flan-t5-small +MTFT"]
    assert not any("published" in column for column in first.cells)


def test_the_table_of_runs_says_why_a_finished_run_has_no_score(study):
    study.add_run(gamma=1)
    study.evaluate(test_sets=["demo_questions"], test_items=8, validation_items=4)
    study.add_run(gamma=4)
    unscored, scored = run_table(Scoreboard(study.out)).cells.to_dict("records")

    assert (unscored["Status"], scored["Status"]) == ("finished but not scored", "finished")
    assert "demo_questions. Run notebook 05_evaluate" in unscored["Reason"]
    assert "No run matches runs='mtfs*'" in Scoreboard(study.out, "mtfs*").remarks[0]


@pytest.mark.slow
@pytest.mark.skipif(not os.getenv("CONDSUM_TEST_LATEX"), reason="set CONDSUM_TEST_LATEX=1; it needs pdflatex")
def test_every_table_compiles_and_can_be_referred_to(study, as_in_papers, tmp_path):
    study.add_run(seed=0), study.add_run(seed=1), study.add_run(mixing="my_rules.py:Mine")
    study.add_run(tasks=["demo_facets"]), study.add_run("modabs"), study.add_run("modabs", count_weight=0)
    study.evaluate(test_items=16, validation_items=4)
    names = {"lead": r"[β ≤ λ] 5% & $x_1^2$ \input{é} #~", "copy": "*Σ|<b>"}
    board = Scoreboard(study.out, layout=TableLayout(names=names))
    comparisons = compare(board, resamples=200)
    tables = [*leaderboards(comparisons), *mtft_tables(comparisons), *modabs_tables(comparisons)]
    tables += [signature_table(board), run_table(board)]
    tables.append(replace(run_table(Scoreboard(study.out, runs=None)), name="no_runs"))
    export(tables, tmp_path)
    body = "".join(rf"Table~\ref{{tab:{t.name}}} \input{{{t.name}}}\clearpage " for t in tables)
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    (tmp_path / "paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")

    for _ in range(2):  # the second pass resolves the references
        command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
        assert done.returncode == 0, done.stdout
    assert not re.search("undefined|multiply|too large", done.stdout)


def test_users_text_stays_text_in_every_export(tmp_path):
    texts = ["=SUM(A1)", r"\input{x} 5% a_b", "<script>$x$|[a](b)", "-0.5"]
    table = Table("t", r"\bad <b>", pd.DataFrame({"@name": texts}), [r"* \note"])
    export([table], tmp_path)

    with (tmp_path / "t.csv").open() as stream:
        assert [row[0] for row in csv.reader(stream)] == ["'@name", "'=SUM(A1)", *texts[1:]]
    latex = (tmp_path / "t.tex").read_text()
    assert r"\textbackslash{}input\{x\} 5\% a\_b" in latex
    assert r"\label{tab:t}" in latex
    assert not any(command in latex for command in (r"\input", r"\bad", r"\note", "$x$"))
    assert r"| \<script\>\$x\$\|\[a\](b) |" in (tmp_path / "t.md").read_text()
    assert not any(tag in result_table(table).data for tag in ("<script>", "<b>"))
