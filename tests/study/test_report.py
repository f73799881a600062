import json
import re
import shutil
from itertools import pairwise

import nbformat
import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from playwright.sync_api import expect
from plotly.offline import get_plotlyjs

from condsum_lib import lab
from condsum_lib.config import MtftParameters
from condsum_lib.lab.theme import Panels, plain, styled, with_slider
from condsum_lib.runs import Manifest, Run
from condsum_lib.study.cli import main
from condsum_lib.study.report.figures import narrow_layout

AWKWARD = "</script><script>window.ran = 1</script><!-- $x$ <b>&amp; {{ 7 * 7 }}"
WIDGET = {"application/vnd.jupyter.widget-view+json": {"model_id": "gone"}}


def shown(data):
    return new_output("display_data", data=data)


def figure(name="loss", y=(3, 2, 1), trace=go.Scatter):
    drawing = styled(go.Figure(trace(y=y, name=plain(name), showlegend=True, meta=name)), "Loss")
    return drawn(drawing)


def drawn(drawing):
    return shown({"application/vnd.plotly.v1+json": json.loads(drawing.to_json())})


def crowded_figures():
    """Dots beside long names and a legend; and a row of panels behind a slider."""
    names = ["mtft mixing=params/mine/rules.py:Inverse", "lead"]
    dots = go.Figure(go.Scatter(x=[30, 20], y=[0, 1], name="reads the references", showlegend=True))
    styled(dots.update_yaxes(tickvals=[0, 1], ticktext=names), "Scores")
    headings = [f"a heading of some length, {letter}" for letter in "abc"]
    panels = Panels("Rates", [headings])
    for heading in headings:
        panels.add(heading, [{"y": [1, 2, 3], "name": heading}])
    return [drawn(dots), drawn(with_slider({"1": panels.spec(), "2": panels.spec()}, "T"))]


def boxes(locator):
    return [element.bounding_box() for element in locator.all()]


def cell(*outputs, source="show()"):
    return new_code_cell(source, outputs=list(outputs), execution_count=1)


@pytest.fixture
def notebook(tmp_path):
    def write(name, *cells, source=None, parameters=None, **metadata):
        metadata["papermill"] = {"input_path": f"notebooks/{source or name}.ipynb", "parameters": parameters}
        metadata["condsum"] = {"provenance": {"device": "Abacus", "versions": {"torch": "0.1"}}}
        path = tmp_path / f"{name}.ipynb"
        content = new_notebook(cells=list(cells))
        content.metadata.update(metadata)
        path.write_text(nbformat.v4.writes(content), encoding="utf-8")
        return path

    return write


@pytest.fixture
def report(tmp_path):
    def write(*notebooks):
        target = tmp_path / "sent" / "report.html"
        assert main(["report", *map(str, notebooks), "-o", str(target)]) == 0
        return target

    return write


@pytest.fixture
def visit(browser):
    """Open a file with the network off. Any request, script error or refusal fails the test."""
    context = browser.new_context(offline=True, has_touch=True)
    page, problems = context.new_page(), []
    page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))

    def open_file(path):
        page.goto(path.as_uri())
        return page

    yield open_file
    context.close()
    assert problems == []


@pytest.mark.slow
def test_results_come_first_with_code_folded_and_every_figure_drawn(notebook, report, visit):
    sizes = notebook(
        "01_build_data", new_markdown_cell("# Data\n## Sizes"), cell(figure(), figure(trace=go.Bar))
    )
    scores = notebook("out", new_markdown_cell("# Results"), cell(figure()), source="06_compare_runs")

    file = report(sizes, scores)
    page = visit(file)

    expect(page.locator(".figure .trace .point")).to_have_count(9, timeout=30_000)
    assert page.locator("main h2").all_inner_texts() == ["Results", "Data", "Provenance"]
    assert page.locator("nav a").all_inner_texts() == ["Results", "Data", "Sizes", "Provenance"]
    assert page.evaluate("[...document.querySelectorAll('nav a')].every(a => document.querySelector(a.hash))")
    expect(page.get_by_text("show()").first).to_be_hidden()
    page.get_by_text("Code").first.click()
    expect(page.get_by_text("show()").first).to_be_visible()
    assert file.read_text(encoding="utf-8").count(get_plotlyjs()[:2000]) == 1


@pytest.mark.slow
def test_on_a_phone_the_verdict_is_first_and_figures_and_cards_fit(notebook, report, visit):
    item = {"dataset": "demo", "split": "test", "id": "1", "seed": None, "condition": "Why?", "rougeL": 1.0}
    item |= {"documents": ["It rained."], "references": ["Rain."], "prediction": "A summary."}
    cards = lab.item_cards(pd.DataFrame([item | {"system": name} for name in "abcd"]))
    outputs = [shown({"text/plain": "It wins."}), *crowded_figures(), shown({"text/html": cards.data})]
    page = visit(report(notebook("a" * 90, cell(*outputs))))
    expect(page.locator(".figure[data-drawn=yes]")).to_have_count(2, timeout=30_000)
    summaries = page.locator(".condsum-examples").get_by_text("A summary.")
    assert len({box["y"] for box in boxes(summaries)}) == 1

    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator(".figure[data-form=narrow]")).to_have_count(2, timeout=30_000)
    page.locator(".slider-rail-touch-rect").click(position={"x": 200, "y": 15})
    page.evaluate("scrollTo(0, 0)")

    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.get_by_text("It wins.").bounding_box()["y"] < page.locator("nav").bounding_box()["y"]
    assert len({box["x"] for box in boxes(summaries)}) == 1
    plots, headings = boxes(page.locator(".nsewdrag")), boxes(page.locator(".annotation-text"))
    assert min(plot["width"] for plot in plots) > 150
    assert all(above["y"] + above["height"] < below["y"] for above, below in pairwise(headings))

    touch = page.context.new_cdp_session(page)
    x, y = plots[0]["x"] + 50, plots[0]["y"] + plots[0]["height"] - 10
    for step, kind in enumerate(["touchStart", *["touchMove"] * 5]):
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y - 30 * step}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function("() => scrollY > 50")


@pytest.mark.slow
def test_a_printed_report_loses_nothing_and_a_long_word_wraps(notebook, report, visit):
    wide = lab.table(pd.DataFrame({f"metric{number}": [10.25] for number in range(20)}))
    long = lab.table(pd.DataFrame({"summary": ["x" * 400], "words": [1]}))
    tall = f'<div id="tall" style="max-height:2em;overflow-y:auto">{"A line.<br>" * 9}<mark>x</mark></div>'
    outputs = [*(shown({"text/html": html}) for html in (wide.data, long.data, tall)), figure()]
    runs = [notebook(f"s{n}", cell(*outputs), source="03_train_mtft", parameters={"seed": n}) for n in (0, 1)]
    page = visit(report(*runs))
    assert page.locator("table", has_text="xxx").first.bounding_box()["width"] <= 960

    page.set_viewport_size({"width": 703, "height": 1000})  # A4, less its margins
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")

    expect(page.locator(".figure[data-drawn=yes]")).to_have_count(2, timeout=30_000)
    assert max(box["x"] + box["width"] for box in boxes(page.locator("table, .figure"))) <= 703
    assert page.locator("#tall").first.bounding_box()["height"] > 200
    expect(page.locator("#provenance .default", has_text="batch_size")).to_be_visible()
    expect(page.locator("mark").first).to_have_css("print-color-adjust", "exact")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    expect(page.locator("details[open]")).to_have_count(0)


@pytest.mark.slow
def test_every_figure_is_exported_at_a_columns_width(notebook, tmp_path, capsys):
    pytest.importorskip("kaleido")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    source = notebook("06_compare_runs", cell(*crowded_figures()))

    assert main(["figures", str(source)]) == 0

    for name in ("scores", "rates"):
        file = tmp_path / "figures" / f"06_compare_runs-{name}"
        points = re.search(rb"/MediaBox \[0 0 ([\d.]+)", file.with_suffix(".pdf").read_bytes())[1]
        assert float(points) / 72 == pytest.approx(3.25, abs=0.05)
        assert 'width="312"' in file.with_suffix(".svg").read_text(encoding="utf-8")
    assert "Rates (T = 1)" in file.with_suffix(".svg").read_text(encoding="utf-8")
    (tmp_path / "paper").mkdir()
    (tmp_path / "paper" / f"{file.name}.svg").write_text("My own drawing.")
    assert main(["figures", str(source), "-o", str(tmp_path / "paper")]) == 2
    assert "It is untouched" in capsys.readouterr().err


@pytest.mark.slow
def test_text_stays_text_wherever_it_stands(notebook, report, visit):
    outputs = [
        figure(AWKWARD),
        shown({"text/html": lab.table(pd.DataFrame({"summary": [AWKWARD]})).data}),
        shown({"text/plain": AWKWARD}),
        shown({"text/markdown": f"Quoted: {AWKWARD}"}),
        new_output("stream", text=AWKWARD),
        new_output("error", ename="ValueError", evalue=AWKWARD),
    ]
    page = visit(report(notebook("a", cell(*outputs, source=repr(AWKWARD)), parameters={"model": AWKWARD})))

    expect(page.locator(".legendtext")).to_have_text(AWKWARD, timeout=30_000)
    for place in (".condsum-table td", ".highlight", "pre.error", ".cause", "#provenance .given"):
        expect(page.locator(place)).to_contain_text(AWKWARD)
    expect(page.locator("section > pre:not(.error)")).to_have_text([AWKWARD, AWKWARD])
    expect(page.locator(".prose")).to_contain_text("<script>window.ran = 1</script><!-- $x$ <b>")
    assert page.locator("math, b").count() == 0
    assert page.evaluate("window.ran") is None


@pytest.mark.slow
def test_formulas_are_mathml(notebook, report, visit):
    prose = r"""Rates $r_m = \frac{a_m}{b}$, $\text{if <b> & c}$, a price of \$5 and a broken $x_$.

$$\begin{aligned} a &= 1 \\ b &< 2 \end{aligned}$$"""
    page = visit(report(notebook("a", new_markdown_cell(prose))))

    above, below = (part.bounding_box() for part in page.locator("mfrac > *").all())
    assert above["y"] < below["y"]
    assert page.locator("mtext").text_content().split() == ["if", "<b>", "&", "c"]
    assert page.locator("math[display=block] mtr").all_text_contents() == ["a=1", "b<2"]
    assert "$5" in page.locator(".prose").inner_text()
    assert page.locator(".prose code").inner_text() == "x_"


@pytest.mark.slow
def test_a_notebooks_own_html_neither_runs_nor_fetches_nor_breaks_the_page(notebook, report, visit):
    html = '<script src="helper.js"></script><script>window.ran = 1</script>'
    html += '<img src="logo.png" alt="Logo"><details>'
    page = visit(
        report(
            notebook(
                "a", cell(shown({"text/html": html})), new_markdown_cell("![Afterwards](attachment:gone.png)")
            )
        )
    )

    expect(page.get_by_text("Logo")).to_be_visible()
    expect(page.get_by_text("Afterwards")).to_be_visible()
    assert page.evaluate("window.ran") is None


def test_whole_sources_give_way_where_the_report_would_be_too_large(notebook, report):
    def examples(text):
        return shown({"text/html": f'<div class="condsum-examples">{text}</div>'})

    page = report(
        notebook("a", cell(examples("A meeting. " * 800_000), examples("A short note.")))
    ).read_text("utf-8")

    assert "A set of examples is left out" in page
    assert "A short note." in page
    assert "A meeting." not in page


@pytest.mark.slow
def test_a_grid_of_thirty_runs_fits_in_an_email_and_draws_on_demand(notebook, report, visit):
    losses = np.random.default_rng(0).random(13_000)  # the paper's number of steps
    cells = [new_markdown_cell("# Training\nThe method."), cell(figure(y=losses), figure())]
    runs = [
        notebook(f"seed{seed}", *cells, source="03_train_mtft", parameters={"seed": seed})
        for seed in range(30)
    ]
    assert sum(run.stat().st_size for run in runs) + len(get_plotlyjs()) > 8_000_000

    file = report(*runs)
    page = visit(file)

    assert file.stat().st_size < 8_000_000
    assert page.get_by_text("The method.").count() == 1
    left_out = page.get_by_text("left out to keep this file small").count()
    assert left_out + page.locator(".figure").count() == 60
    expect(page.locator(".figure[data-drawn=yes]")).to_have_count(2, timeout=30_000)
    page.get_by_text("seed29").first.click()
    expect(page.locator(".figure[data-drawn=yes]")).to_have_count(4, timeout=30_000)


@pytest.mark.slow
def test_a_table_has_one_header_row_and_its_numbers_stand_right(notebook, report, visit):
    scores = {
        "system": ["a", "b"],
        "score": [9.5, 10.25],
        "interval": ["9 [8, 10]", "–"],
        "note": ["1st", "2 more"],
    }
    table = lab.table(pd.DataFrame(scores).set_index("system"))

    page = visit(report(notebook("a", cell(shown({"text/html": table.data})))))

    assert page.locator(".condsum-table thead th").all_inner_texts() == list(scores)
    cells = page.locator(".condsum-table tbody tr").first.locator("td")
    assert cells.evaluate_all("all => all.map(td => getComputedStyle(td).textAlign)") == [
        "left",
        "right",
        "right",
        "left",
    ]


def test_progress_bars_and_doubled_lines_are_dropped(notebook, report):
    bars = (
        "\rMap:   0%|      | 0/8 [00:00<?, ? examples/s]\rMap: 100%|██████| 8/8 [00:01<00:00, 7 examples/s]\n"
    )
    outputs = [
        new_output("stream", text="step 10 of 20\nworking\rdone\n"),
        new_output("stream", name="stderr", text=f"step 10 of 20\n{bars}\x1b[33mLow disk\x1b[0m\n"),
        shown({**WIDGET, "text/plain": "Loading weights:   0%|          | 0/131 [00:00<?, ?it/s]"}),
        shown({**WIDGET, "text/plain": "Generating train split: 0 examples [00:00, ? examples/s]"}),
    ]

    html = report(notebook("a", cell(*outputs))).read_text(encoding="utf-8")

    assert "<pre>step 10 of 20\ndone</pre>" in html
    assert "<summary>Warnings</summary><pre>Low disk</pre>" in html
    assert "interactive control" not in html


@pytest.mark.parametrize("state", [{"application/vnd.jupyter.widget-state+json": {"gone": {}}}, "nonsense"])
def test_a_widget_with_malformed_state_leaves_a_pointer_to_the_notebook(notebook, report, state):
    slider = shown({**WIDGET, "text/plain": "IntSlider(value=0)"})

    html = report(notebook("a", cell(slider), widgets=state)).read_text(encoding="utf-8")

    assert "Open the notebook in JupyterLab" in html
    assert "IntSlider" not in html


@pytest.mark.slow
def test_provenance_has_the_defaults_too_and_the_machine_that_ran_the_notebook(notebook, report, visit):
    page = visit(report(notebook("03_train_mtft", cell(), parameters={"gamma": 4})))

    assert page.locator("#provenance .given code").all_text_contents() == ["gamma", "4"]
    expect(page.locator("#provenance .default", has_text="batch_size")).to_have_count(1)
    expect(page.locator("#provenance")).to_contain_text("Abacus")
    expect(page.locator("#provenance")).to_contain_text("torch 0.1")


def test_a_copied_output_folder_lists_its_own_runs(notebook, report, root, tmp_path):
    original = root / "tests/release/ed79361/reports/study"
    shutil.copytree(original / "runs/mtft-seed1-34cde56d", tmp_path / "copy/runs/mtft-seed1-34cde56d")
    (tmp_path / "copy/executed").mkdir()

    file = report(notebook("copy/executed/03_train_mtft", cell(), parameters={"out_dir": str(original)}))

    assert set(re.findall(r"\w+-seed\d", file.read_text(encoding="utf-8"))) == {"mtft-seed1"}


@pytest.mark.parametrize(
    ("gammas", "names"),
    [({"a": [2, 4]}, ["mtft gamma=2", "mtft gamma=4"]), ({"a": [2], "b": [4]}, ["mtft", "mtft"])],
    ids=["one study", "two studies"],
)
def test_the_appendix_lists_every_run_under_its_name(notebook, report, tmp_path, gammas, names):
    for study, values in gammas.items():
        for gamma in values:
            manifest = Manifest(kind="mtft", parameters=MtftParameters(gamma=gamma).result_parameters())
            Run(tmp_path / study / f"runs/mtft-{gamma}").save(manifest)

    file = report(*(notebook(name, cell(), parameters={"out_dir": str(tmp_path / name)}) for name in gammas))

    listed = re.findall(r"<td>([^<]+)</td><td><code>(mtft-\d)</code>", file.read_text(encoding="utf-8"))
    assert listed == list(zip(names, ["mtft-2", "mtft-4"], strict=True))


def test_without_text_an_error_shows_no_message(notebook, report):
    error = new_output("error", ename="ValueError", evalue="a patient's note")

    file = report(notebook("05_evaluate", cell(error), parameters={"include_text": "false"}))

    assert "This report is partial" in file.read_text(encoding="utf-8")
    assert "patient" not in file.read_text(encoding="utf-8")


def test_a_section_that_needs_an_output_is_left_out_without_one(notebook, report):
    def heading(text):
        return new_markdown_cell(f"## {text}", metadata={"tags": ["only-with-output"]})

    cells = [
        heading("Sweeps"),
        cell(source="sweep()"),
        heading("Groups"),
        cell(shown({"text/plain": "Six."})),
    ]
    html = report(notebook("a", *cells)).read_text(encoding="utf-8")

    assert "sweep" not in html.lower()
    assert html.count("Groups") == 2  # with the contents


def test_a_lone_panels_heading_is_wrapped_to_a_narrow_figure():
    panels = Panels("Who helps whom", [[heading := "a heading that is too long for a column " * 2]])
    panels.add(heading, [{"y": [1, 2]}])

    (note,) = narrow_layout(panels.spec(), 312)["annotations"]

    assert note["text"].replace("<br>", " ") == heading.strip()
    assert max(map(len, note["text"].split("<br>"))) < 30


def test_a_notebook_that_stopped_half_way_is_marked(notebook, report):
    html = report(notebook("a", cell(), new_code_cell("never_ran()"))).read_text(encoding="utf-8")

    assert '<span class="badge unfinished">' in html


def test_text_that_was_turned_off_in_a_cell_hides_warnings_and_the_other_notebooks_examples(notebook, report):
    warning = new_output("stream", name="stderr", text="cannot parse a patient's note")
    quoting = cell(shown({"text/plain": "a patient's note"}), source="include_text = True  # the default")
    trained = cell(warning, shown({"text/plain": "the loss fell"}))

    file = report(
        notebook("01_build_data", quoting),
        notebook("03_train_mtft", trained),
        notebook("06_compare_runs", cell(source="include_text = False")),
    )

    assert "patient" not in file.read_text(encoding="utf-8")
    assert "the loss fell" in file.read_text(encoding="utf-8")
