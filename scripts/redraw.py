"""How long notebook 02's explorers take to redraw 22 tasks, from a key press to the painted figure.

Start `jupyter lab --expose-app-in-browser` in the checkout, and pass this script the URL that it prints.
"""

import shutil
import sys
from statistics import median

from playwright.sync_api import Locator, Page, sync_playwright

KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
PRESS = """([handle, plot, key]) => new Promise(done => {
  const start = performance.now();
  const painted = () => done(performance.now() - start);
  plot.once("plotly_afterplot", () => requestAnimationFrame(() => setTimeout(painted)));
  handle.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
})"""


def redraws(page: Page, cell: Locator, slider: str) -> list[float]:
    handle = cell.locator(".widget-slider", has=page.get_by_text(slider, exact=True)).locator(".noUi-handle")
    parts = [handle.element_handle(), cell.locator(".jupyter-widgets .js-plotly-plot").element_handle()]
    times = []
    for key in ["ArrowRight"] * 10 + ["ArrowLeft"] * 10:
        page.wait_for_timeout(400)
        times.append(page.evaluate(PRESS, [*parts, key]))
    return times


def reveal(page: Page, source: str) -> Locator:
    """JupyterLab draws only the cells in view."""
    page.evaluate(
        """source => {
          const notebook = jupyterapp.shell.currentWidget.content;
          const index = notebook.widgets.findIndex(cell => cell.model.sharedModel.source.includes(source));
          return notebook.scrollToItem(index, "start");
        }""",
        source,
    )
    return page.locator(".jp-CodeCell", has_text=source).first


def main(url: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1300, "height": 1300})
        page.goto(url.replace("/lab?", "/doc/tree/notebooks/02_explore_mixing.ipynb?"))
        page.wait_for_function(
            f"() => {KERNEL}?.connectionStatus == 'connected' && {KERNEL}.status == 'idle'"
        )
        page.evaluate("() => jupyterapp.commands.execute('notebook:run-all-cells')")
        for source, slider in {"lab.static_rules": "T", "lab.simulator": "γ"}.items():
            cell = reveal(page, source)
            if source == "lab.simulator":
                cell.get_by_label("curves").select_option("presets on the paper's tasks")
            times = redraws(page, cell, slider)
            print(f"{source}: median {median(times):.0f} ms, slowest {max(times):.0f} ms")


if __name__ == "__main__":
    main(sys.argv[1])
