"""Notebooks in real JupyterLab, as a person uses them."""

import os
import secrets
import shutil
import socket
import subprocess
import sys

import nbformat
import pytest
from playwright.sync_api import expect

from condsum_lib.config import ModabsParameters
from condsum_lib.models import aspect_system
from condsum_lib.runs import find_runs
from condsum_lib.samplers import TaskSampler
from condsum_lib.training import fit, modabs_task
from condsum_lib.workflow.cli import main

PATIENCE = 120_000  # ms


@pytest.fixture
def open_notebook(browser, tmp_path):
    main(["init", str(tmp_path)])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex()
    settings = (
        tmp_path / "jupyter/lab/user-settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
    )
    settings.parent.mkdir(parents=True)
    settings.write_text('{"windowingMode": "none"}')  # else cells out of view are not in the page
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--expose-app-in-browser"]
    options += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options],
        cwd=tmp_path,
        env={**os.environ, "JUPYTER_TOKEN": token, "JUPYTER_CONFIG_DIR": str(tmp_path / "jupyter")},
        stderr=subprocess.PIPE,
        text=True,
    )
    assert any("is running at" in line for line in server.stderr)
    page = browser.new_page(viewport={"width": 1300, "height": 1000})
    page.set_default_timeout(PATIENCE)

    def run_all(name):
        page.goto(f"http://127.0.0.1:{port}/doc/tree/notebooks/{name}.ipynb?token={token}")
        page.wait_for_function(
            f"() => {KERNEL}?.connectionStatus == 'connected' && {KERNEL}.status == 'idle'"
        )
        command(page, "notebook:run-all-cells")
        return page

    yield run_all
    page.close()
    server.terminate()
    server.communicate()


KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"


def command(page, name):
    page.evaluate("name => { jupyterapp.commands.execute(name) }", name)


def test_a_slider_changes_the_figure_with_no_data_or_model_at_hand(open_notebook):
    page = open_notebook("02_explore_mixing")
    page.get_by_text("No run here had a target_task.", exact=True).wait_for()
    title = page.locator(".jupyter-widgets .gtitle", has_text="Entropy")
    expect(title).to_contain_text("Entropy 3.99 bits", timeout=PATIENCE)

    slider = page.locator(".widget-slider", has=page.get_by_text("T", exact=True)).locator(".noUi-base")
    slider.click(position={"x": slider.bounding_box()["width"] - 1, "y": 1})

    expect(title).to_contain_text("Entropy 4.45 bits", timeout=PATIENCE)
    expect(page.locator(".jupyter-widgets .annotation-text", has_text="Wary")).to_have_count(1)


def test_the_playground_summarizes_pasted_text(open_notebook, built_demo, tiny_models, tmp_path):
    out = shutil.copytree(built_demo, tmp_path / "reports/demo/data").parent
    params = ModabsParameters(out_dir=str(out), system="lead", model=tiny_models["t5"], max_summary_tokens=40)
    task = modabs_task(params)
    sampler = TaskSampler({task.name: task.sizes["train"]}, batch_size=params.batch_size, seed=params.seed)
    fit(aspect_system(params, task), {task.name: task}, sampler, params)
    page = open_notebook("playground")
    text, result = page.locator(".widget-textarea textarea"), page.locator(".widget-html-content")

    for pasted, shown in [
        (" ", "The text is empty"),
        ("It costs <i>$5</i> or $6.", ": It costs <i>$5</i> or $6."),
    ]:
        expect(result).not_to_be_empty(timeout=PATIENCE)
        text.fill(pasted)
        expect(result).to_be_empty(timeout=PATIENCE)
        page.get_by_role("button", name="Summarize").click()
        expect(result).to_contain_text(shown, timeout=PATIENCE)


RULE = """
from condsum_lib.mixing import Mixer

class OnlyFacets(Mixer):
    def next_rates(self, feedback):
        return {task: task == "demo_facets" for task in feedback.rates}

mixing, model, epochs, steps_per_epoch, validation_examples = "OnlyFacets", {model!r}, 10_000, 5, 2
"""


def test_a_cells_rule_trains_live_and_resumes_after_an_interrupt(
    open_notebook, built_demo, tiny_models, tmp_path
):
    out = shutil.copytree(built_demo, tmp_path / "reports/demo/data").parent
    file = tmp_path / "notebooks/03_train_mtft.ipynb"
    notebook = nbformat.read(file, 4)
    notebook.cells.insert(2, nbformat.v4.new_code_cell(RULE.replace("{model!r}", repr(tiny_models["t5"]))))
    nbformat.write(notebook, file)

    page = open_notebook("03_train_mtft")
    page.wait_for_function("() => document.querySelector('.js-plotly-plot')?.data[0].x.at(-1) > 10")
    command(page, "notebook:interrupt-kernel")
    page.get_by_text("KeyboardInterrupt").first.wait_for()
    (run,) = find_runs(out)
    assert run.manifest.status == "interrupted"
    assert {line["task"] for line in run.history("step")[5:]} == {"demo_facets"}

    command(page, "notebook:run-all-cells")

    page.get_by_text(f"{run.path.name}: resuming after step").wait_for()
