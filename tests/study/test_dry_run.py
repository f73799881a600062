"""`condsum run --dry-run`: what it promises, and what it refuses."""

import re

import pytest
from transformers import BertConfig

from condsum_lib.config import MtftParameters
from condsum_lib.models import objective_for
from condsum_lib.samplers import sampler_for
from condsum_lib.training import fit, mtft_tasks, resolved

MTFT, MODABS = "03_train_mtft", "04_train_modabs"
SOFT = "class Soft(Mixer):\n    def __init__(self, tau): pass"


def test_it_lists_the_stages_and_writes_nothing(whole_project, capsys):
    whole_project.grid("seeds: [0, 1]")

    assert (
        whole_project.run(
            "--dry-run", "--only", MTFT, "--set", "model=lab/absent", "--set", "steps_per_epoch=25"
        )
        == 0
    )

    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == f"run   {MTFT} seed=0 (new): 100 steps, disk unknown until the model is here"
    assert "Training: up to 200 steps in 2 runs." in lines
    assert not whole_project.out.exists()


def test_its_steps_and_disk_are_those_of_the_real_run(project, tiny_model, out_dir, capsys):
    settings = {"model": tiny_model, "tasks": ["demo_yes_no"], "epochs": 3, "steps_per_epoch": None}
    project.stage(MTFT, MtftParameters(**settings).model_dump_json(exclude_unset=True))
    assert project.run("--dry-run", "--out", str(out_dir)) == 0
    printed = capsys.readouterr().out

    params = resolved(MtftParameters(out_dir=str(out_dir), **settings))
    tasks, on_disk = mtft_tasks(params), []

    def weigh(run):
        on_disk.append(sum(file.stat().st_size for file in run.checkpoint_dir.glob("*")))

    run = fit(objective_for(params, tasks), tasks, sampler_for(params, tasks), params, weigh)

    def stated(what):
        number, unit = re.search(rf"([\d.]+) (kB|MB) of {what}", printed).groups()
        return float(number) * {"kB": 1e3, "MB": 1e6}[unit]

    assert f"up to {run.manifest.result['steps']:.0f} steps" in printed
    assert stated("models") == pytest.approx((run.model_dir / "model.safetensors").stat().st_size, rel=0.05)
    assert stated("checkpoints") == pytest.approx(max(on_disk), rel=0.1)


@pytest.mark.parametrize(
    ("notebook", "parameters", "cause"),
    [
        (MTFT, "mixing: gone.py:Mine", "gone.py is missing"),
        (MTFT, "mixing: rules.py:Mien", "Did you mean 'Mine'?"),
        (MTFT, "mixing: broken.py:Mine", "SyntaxError"),
        (MTFT, "mixing: Mine", "defines no class Mine"),
        (MTFT, "objective: rules.py:Mine", "no Objective named Mine"),
        (MTFT, "mixing: {class: 'rules.py:Soft', tua: 1}", "unexpected keyword argument 'tua'"),
        ("02_explore_mixing", "rules: [uniform, 'gone.py:Mine']", "gone.py is missing"),
        (MODABS, "extra_terms: {'rules.py:Mine': 1}", "no LossTerm named Mine"),
        ("05_evaluate", "systems: {mine: 'rules.py:Mine'}", "no System named Mine"),
        ("05_evaluate", "systems: {mine: {model: m, template: '{text}'}}", "a template uses"),
        (MODABS, "model: bert", "is a bert model"),
        (MODABS, "model: T5\nas_led: true", "as_led turns BART into LED"),
    ],
)
def test_it_refuses_what_could_not_train(project, tiny_models, capsys, notebook, parameters, cause):
    (project.root / "rules.py").write_text(
        "from condsum_lib.mixing import Mixer\nclass Mine(Mixer): pass\n" + SOFT
    )
    (project.root / "broken.py").write_text("class Mine(:")
    BertConfig().save_pretrained(project.root / "bert")
    project.stage(notebook, parameters.replace("T5", tiny_models["t5"]))

    assert project.run("--dry-run") == 2
    assert cause in capsys.readouterr().err


def test_a_rule_in_the_notebook_and_a_baseline_that_only_counts_tokens_pass(project):
    BertConfig().save_pretrained(project.root / "bert")
    project.stage(MTFT, "mixing: Mine", body="class Mine(Mixer): pass")
    project.stage(MODABS, "system: lead\nmodel: bert")

    assert project.run("--dry-run") == 0


def test_it_knows_the_models_and_files_of_a_users_systems(project, tiny_models, capsys):
    file = project.study / "mine.py"
    file.write_text("from condsum_lib import System\nclass Mine(System): summarize = None")
    models = f"hub: {{model: lab/absent}}, here: {{model: {tiny_models['t5']}}}"
    project.stage("05_evaluate", f"systems: {{mine: 'mine.py:Mine', {models}}}")

    assert project.run("--dry-run") == 0
    lacking = [line for line in capsys.readouterr().out.splitlines() if line.startswith("lacks")]
    assert lacking == ["lacks the model lab/absent (`condsum fetch` gets it)"]

    assert project.run() == 0
    file.write_text(file.read_text() + "  # edited")
    assert project.run("--dry-run") == 0
    assert "05_evaluate (input files changed)" in capsys.readouterr().out
