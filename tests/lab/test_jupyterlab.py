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

import condsum_lib as cs
from condsum_lib.runs import find_runs
from condsum_lib.study.cli import main

pytestmark = pytest.mark.slow

PATIENCE = 300_000  # ms
SETTINGS = {
    "notebook-extension/tracker": '{"windowingMode": "none"}',  # else cells out of view are not in the page
    "docmanager-extension/plugin": '{"autosave": false}',
}


@pytest.fixture
def open_notebook(browser, tmp_path):
    main(["init", str(tmp_path)])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex()
    for plugin, text in SETTINGS.items():
        file = tmp_path / f"jupyter/lab/user-settings/@jupyterlab/{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(text)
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

    def run_all(name, slowdown=1):
        page.goto(f"http://127.0.0.1:{port}/doc/tree/notebooks/{name}.ipynb?token={token}")
        page.wait_for_function(
            f"() => {KERNEL}?.connectionStatus == 'connected' && {KERNEL}.status == 'idle'"
        )
        throttle = page.context.new_cdp_session(page).send
        throttle("Emulation.setCPUThrottlingRate", {"rate": slowdown})
        command(page, "notebook:run-all-cells")
        page.stop_throttling = lambda: throttle("Emulation.setCPUThrottlingRate", {"rate": 1})
        return page

    yield run_all
    page.close()
    server.terminate()
    server.communicate()


KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
HIDDEN = "plot => plot.data.filter(trace => trace.visible == 'legendonly').map(trace => trace.name)"


def command(page, name):
    page.evaluate("name => { jupyterapp.commands.execute(name) }", name)


def run_cell(page, old, new):
    """Edit the cell that holds `old`, and run it."""
    page.evaluate(
        """([old, edited]) => {
          const notebook = jupyterapp.shell.currentWidget.content;
          const index = notebook.widgets.findIndex(cell => cell.model.sharedModel.source.includes(old));
          const cell = notebook.widgets[index].model.sharedModel;
          cell.source = cell.source.replace(old, edited);
          notebook.deselectAll();
          notebook.activeCellIndex = index;
          return jupyterapp.commands.execute("notebook:run-cell");
        }""",
        [old, new],
    )


def test_a_busy_browser_draws_every_figure_with_no_data_or_model_and_keeps_what_is_left(
    open_notebook, tmp_path
):
    page = open_notebook("02_explore_mixing", slowdown=2)
    page.locator(".jp-OutputArea .annotation-text", has_text="gradient cosine with").wait_for()
    expect(page.locator(".jupyter-widgets .gtitle")).to_have_count(6, timeout=PATIENCE)
    expect(page.locator(".jp-OutputArea .gtitle:visible")).to_have_count(9, timeout=PATIENCE)
    page.stop_throttling()
    expect(page.locator(".jupyter-widgets .annotation-text", has_text="Wary")).to_have_count(1)
    title = page.locator(".jupyter-widgets .gtitle", has_text="Entropy").first
    expect(title).to_contain_text("Entropy 3.99 bits")

    slider = page.locator(".widget-slider", has=page.get_by_text("T", exact=True)).locator(".noUi-base")
    slider.click(position={"x": slider.bounding_box()["width"] - 1, "y": 1})
    expect(title).to_contain_text("Entropy 4.45 bits", timeout=PATIENCE)

    cell = page.locator(".jp-CodeCell", has_text="lab.replay")
    replay = cell.locator(".jupyter-widgets .js-plotly-plot")
    replay.locator(".legendtoggle").first.click()
    page.wait_for_function(f"plot => ({HIDDEN})(plot).length", arg=replay.element_handle())
    hidden = replay.evaluate(HIDDEN)
    cell.get_by_label("highlight").select_option("scitldr")  # which redraws, as Play does
    page.wait_for_function(
        "plot => JSON.stringify(plot.data).includes('#dfe3e7')", arg=replay.element_handle()
    )
    assert replay.evaluate(HIDDEN) == hidden

    run_cell(page, "class Wary", "class Bold")
    expect(page.locator(".jupyter-widgets .annotation-text", has_text="Bold")).to_have_count(
        1, timeout=PATIENCE
    )

    planner = page.locator(".jp-CodeCell", has_text="lab.mixture_sliders")
    weight = planner.locator(".widget-hbox .widget-hbox", has_text="squad").locator("input")
    weight.fill("0,125")
    weight.press("Enter")
    planner.get_by_text("Left at: mixture = your own").wait_for(state="attached")

    page.evaluate("() => jupyterapp.shell.currentWidget.context.save()")
    page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    page.reload()
    page.get_by_text("model not found").first.wait_for(state="attached")
    # Plotly shows a picture until it is hovered.
    saved = page.locator(".jp-OutputArea").locator(".gtitle:visible, img.plot-img:visible")
    expect(saved).to_have_count(9, timeout=PATIENCE)
    expect(page.get_by_text("model not found").locator("visible=true")).to_have_count(0)
    expect(planner.get_by_text("'squad': 0.125")).to_be_visible()
    titles = "jupyterapp.shell.currentWidget.model.toString().match(/Entropy [0-9.]+/g)"
    assert page.evaluate(titles) == ["Entropy 4.45", "Entropy 4.05"]

    file = tmp_path / "notebooks/02_explore_mixing.ipynb"  # an edited parameter wins over what was left
    file.write_bytes(file.read_bytes().replace(b"temperature = 2.0  #", b"temperature = 1.0  #"))
    page = open_notebook("02_explore_mixing")
    expect(weight).to_have_value("0.125", timeout=PATIENCE)
    expect(title).to_contain_text("Entropy 3.46 bits", timeout=PATIENCE)
    planner.get_by_role("button", name="Reset", exact=True).click()
    expect(weight).to_have_value("0.167", timeout=PATIENCE)


def test_the_playground_summarizes_pasted_text(open_notebook, built_demo, tiny_models, tmp_path):
    out = shutil.copytree(built_demo, tmp_path / "reports/demo/data").parent
    cs.train("lead", out_dir=out, model=tiny_models["t5"], max_summary_tokens=40)
    page = open_notebook("playground")
    text, result = page.locator(".widget-textarea textarea"), page.locator(".widget-html-content")

    for pasted, shown in [
        (" ", "The text is empty"),
        ("It costs <i>$5</i> or $6.", ": It costs <i>$5</i> or $6."),
        (f"See https://example.org/{'a1' * 200} for more.", "for more."),
    ]:
        expect(result).not_to_be_empty(timeout=PATIENCE)
        text.fill(pasted)
        expect(result).to_be_empty(timeout=PATIENCE)
        page.get_by_role("button", name="Summarize").click()
        expect(result).to_contain_text(shown, timeout=PATIENCE)
    assert result.evaluate("answer => answer.scrollWidth") < page.viewport_size["width"]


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
    last_drawn = "document.querySelector('.js-plotly-plot')?.layout.xaxis.autorangeoptions.include[1]"
    page.wait_for_function(f"() => {last_drawn} == {len(run.history('step'))}")

    command(page, "notebook:run-all-cells")

    page.get_by_text(f"{run.path.name}: resuming after step").wait_for()
