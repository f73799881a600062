"""Plotly figures laid out for a phone or a paper's column, and exported as PDF and SVG."""

import math
import re
import shutil
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from condsum_lib.errors import CondsumError
from condsum_lib.study.project import read_notebook
from condsum_lib.support.files import replacing, require_replaceable

Spec = dict[str, Any]  # a figure or a part of one, as plotly's JSON has it

PLOTLY = "application/vnd.plotly.v1+json"
PHONE_WIDTH = 350  # pixels, like every length here
_FONT_SIZE, _LETTER_WIDTH, _LINE_HEIGHT = 11, 6.6, 15
_PANEL_HEIGHT, _BELOW_PANEL, _SLIDER_HEIGHT = 110, 45, 90
_CHARACTER = r"(?>&#?\w+;|<[^>]*>|.)"  # an entity or a tag is never split

_PIXELS_PER_INCH = 96
_WIDE_FROM = 6  # inches; at this width, panels have room to stand side by side


def narrow_layout(figure: Spec, width: int) -> Spec:
    layout, traces = deepcopy(figure.get("layout", {})), figure.get("data", [])
    letters = int(width / _LETTER_WIDTH)
    title = _wrapped(layout.get("title", {}).get("text", ""), letters - 5)
    panels = _panels(layout, traces)
    for _, x_axis, _ in panels:
        _fit_x_axis(x_axis, int(0.55 * letters))
    heights = [_fit_labels(y_axis, traces, name, int(0.5 * letters)) for name, _, y_axis in panels]
    heights = heights if len(panels) > 1 else [max([200, *heights])]
    plot_height, heading_height = _stack(layout, panels, heights, letters) if panels else (heights[0], 0)
    top = 14 + _LINE_HEIGHT * _line_count(title) + heading_height
    below = _BELOW_PANEL + _legend_height(traces, width) + (_SLIDER_HEIGHT if layout.get("sliders") else 0)
    return layout | {
        "font": layout.get("font", {}) | {"size": _FONT_SIZE},
        "title": {"text": title, "font": {"size": 12}, "x": 0, "xref": "container", "y": 1, "yanchor": "top",
                  "pad": {"t": 14 if _line_count(title) > 1 else 4}},
        "legend": {"orientation": "h", "traceorder": "normal", "x": 0, "xref": "container", "y": 0,
                   "yref": "container", "yanchor": "bottom", "font": {"size": _FONT_SIZE}},
        "margin": {"l": 60 if len(panels) > 1 else 40, "r": 14, "t": top, "b": _BELOW_PANEL},
        "width": None,
        "height": top + plot_height + below,
    }  # fmt: skip


def narrow_frames(figure: Spec, width: int) -> list[Spec]:
    """What each step of a slider changes in the narrow layout."""
    changes = [frame.get("layout", {}) for frame in figure.get("frames", [])]
    layouts = [narrow_layout(figure | {"layout": figure["layout"] | change}, width) for change in changes]
    return [{key: layout[key] for key in change} for layout, change in zip(layouts, changes, strict=True)]


def _panels(layout: Spec, traces: list[Spec]) -> list[tuple[str, Spec, Spec]]:
    """Each panel's y axis by name, and its two axes. A figure whose panels share an axis is left as it is."""
    x_numbers, y_numbers = ({key[5:] for key in layout if key.startswith(f"{xy}axis")} for xy in "xy")
    panels = [
        (f"y{n}", layout.get(f"xaxis{n}", {}), layout.get(f"yaxis{n}", {})) for n in x_numbers | y_numbers
    ]
    if len(panels) <= 1:
        return panels
    if x_numbers != y_numbers or not all("domain" in x and "domain" in y for _, x, y in panels):
        return []
    filled = {trace.get("yaxis", "y") for trace in traces}
    drawn = [(name, x, y) for name, x, y in panels if name in filled or _headings(layout, x, y)]
    return sorted(drawn, key=lambda panel: (-panel[2]["domain"][1], panel[1]["domain"][0]))


def _fit_x_axis(axis: Spec, letters: int) -> None:
    if title := axis.get("title", {}).get("text"):
        axis["title"] |= {"text": _wrapped(title, letters), "font": {"size": _FONT_SIZE}}
    if axis.get("dtick") == "D2":  # three labels a decade would overprint
        axis["tickangle"] = -45


def _fit_labels(axis: Spec, traces: list[Spec], name: str, letters: int) -> int:
    """Wrap the names along a y axis, and return the height that its panel needs."""
    if axis.get("type") == "category":
        rows = (row for trace in traces if trace.get("yaxis", "y") == name for row in trace.get("y", []))
        axis["tickvals"] = axis["ticktext"] = list(dict.fromkeys(rows))
        axis.pop("dtick", None)
    if not (labels := axis.get("ticktext")):
        return _PANEL_HEIGHT
    axis |= {"ticktext": [_wrapped(str(label), letters) for label in labels], "showticklabels": True}
    return len(labels) * (5 + 12 * max(map(_line_count, axis["ticktext"])))


def _stack(
    layout: Spec, panels: list[tuple[str, Spec, Spec]], heights: list[int], letters: int
) -> tuple[int, int]:
    """Move each panel, with its heading, below the last. Returns their height, and a heading's."""
    headings = [_headings(layout, x_axis, y_axis) for _, x_axis, y_axis in panels]
    wrapped = [_wrapped(heading["text"], int(0.6 * letters)) for found in headings for heading in found]
    heading_height = _LINE_HEIGHT * max(map(_line_count, wrapped), default=0) + 5
    total = sum(heights) + (len(panels) - 1) * (_BELOW_PANEL + heading_height)
    top = total
    for (_, x_axis, y_axis), height, found in zip(panels, heights, headings, strict=True):
        x_axis["domain"], y_axis["domain"] = [0, 1], [(top - height) / total, top / total]
        for heading in found:
            heading |= {"text": wrapped.pop(0), "x": 0, "y": top / total, "xanchor": "left", "align": "left"}
            heading["font"] = {"size": _FONT_SIZE}
        top -= height + _BELOW_PANEL + heading_height
    return total, heading_height


def _headings(layout: Spec, x_axis: Spec, y_axis: Spec) -> list[Spec]:
    """Plotly has no panel titles, only annotations that stand on a panel's top edge."""
    (left, right), (_, top) = x_axis.get("domain", (0, 1)), y_axis.get("domain", (0, 1))
    placed = [
        note for note in layout.get("annotations", []) if note.get("xref") == note.get("yref") == "paper"
    ]
    return [
        note for note in placed if left <= note.get("x", -1) < right and math.isclose(note.get("y", -1), top)
    ]


def _legend_height(traces: list[Spec], width: int) -> int:
    """Plotly sets a horizontal legend in columns as wide as its longest entry."""
    names = [str(trace["name"]) for trace in traces if trace.get("name") and trace.get("showlegend", True)]
    if not names:
        return 0
    longest = max(len(line) for name in names for line in name.split("<br>"))
    columns = max(1, width // (45 + _LETTER_WIDTH * longest))
    return 10 + math.ceil(len(names) / columns) * (4 + _LINE_HEIGHT * max(map(_line_count, names)))


def _wrapped(text: str, letters: int) -> str:
    """Plotly's text in lines that end, where they can, after a space or a mark in a name.

    >>> _wrapped("mtft<br>mixing=my/rules.py:A&amp;B", 12)
    'mtft mixing=<br>my/rules.py:<br>A&amp;B'
    """
    line = rf"{_CHARACTER}{{1,{letters}}}(?:$|(?<=[ /_=:])|(?<=,)(?!\d))|{_CHARACTER}{{{letters}}}"
    return "<br>".join(found.strip() for found in re.findall(line, text.replace("<br>", " ")))


def _line_count(text: str) -> int:
    return text.count("<br>") + 1


# `condsum figures`


def export_figures(notebooks: Sequence[Path], folder: Path, inches: float) -> list[Path]:
    """Write every figure in both formats, named after its notebook and its title."""
    figures: dict[str, Spec] = {}
    for path in notebooks:
        outputs = [output for cell in read_notebook(path).cells for output in cell.get("outputs", [])]
        for figure in (output.data[PLOTLY] for output in outputs if PLOTLY in output.get("data", {})):
            name = _unused_name(path, figure, figures)
            figures[name] = _for_paper(figure, inches)
    if not figures:
        raise CondsumError("There are no figures there. Give an output folder, or an executed notebook.")
    files = {folder / f"{name}.{form}": figure for name, figure in figures.items() for form in ("pdf", "svg")}
    for file in files:
        require_replaceable(file)
    with TemporaryDirectory() as drawn:
        _draw({Path(drawn, file.name): figure for file, figure in files.items()})
        for file in files:
            with replacing(file) as draft:
                shutil.copyfile(Path(drawn, file.name), draft)
    return list(files)


def _unused_name(notebook: Path, figure: Spec, taken: dict[str, Spec]) -> str:
    """A name that LaTeX's \\includegraphics takes as it is."""
    title = figure.get("layout", {}).get("title", {}).get("text", "")
    stem = "-".join(re.findall(r"\w+", f"{notebook.stem} {title[:60].lower()}", re.ASCII))
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    return name


def _for_paper(figure: Spec, inches: float) -> Spec:
    """The figure at this width. A slider is removed, and its current setting goes into the title."""
    layout, width = figure.setdefault("layout", {}), round(inches * _PIXELS_PER_INCH)
    for slider in layout.pop("sliders", []):
        prefix = slider.get("currentvalue", {}).get("prefix", "")
        step = slider["steps"][slider.get("active", 0)]
        title = layout.setdefault("title", {})
        title["text"] = f"{title.get('text', '')} ({prefix}{step.get('label', '')})"
    if inches < _WIDE_FROM:
        layout = narrow_layout(figure, width)
    return {"data": figure.get("data", []), "layout": {"height": 450, **layout, "width": width}}


def _draw(figures: dict[Path, Spec]) -> None:
    try:
        import kaleido
        from kaleido.errors import ChromeNotFoundError
    except ImportError:
        raise CondsumError("Exporting figures needs kaleido: pip install kaleido") from None
    jobs = [{"fig": figure, "path": path} for path, figure in figures.items()]
    try:
        # Left to itself, kaleido would download MathJax, which no figure needs.
        kaleido.write_fig_from_object_sync(jobs, kopts={"mathjax": False}, cancel_on_error=True)
    except ChromeNotFoundError:
        raise CondsumError(
            "Exporting figures needs Chrome or Chromium. Install either, or run `kaleido_get_chrome`."
        ) from None
