"""One look for every figure, and figures of several panels."""

import html
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any

import plotly.graph_objects as go
from plotly.colors import qualitative

from condsum_lib.data.catalog import expand

PALETTE = [*qualitative.D3, *qualitative.Dark24[10:]]
MUTED = "#9aa3ad"
# Each lies as far from the others as it can: in CIEDE2000, 21 among the first 22, and 15 among all.
_TASK_COLOURS = [
    "#f03c4b", "#00870f", "#005ac3", "#ffc32d", "#ff78e1", "#5a9687", "#4b3c00", "#00e187", "#78004b",
    "#ffb4b4", "#0f4b2d", "#964bc3", "#00b4ff", "#9696ff", "#870000", "#a59678", "#96b400", "#006978",
    "#a55a00", "#ff873c", "#967887", "#00e1e1", "#e11e87", "#5a4b69", "#c3d2a5", "#787800", "#e1c3f0",
    "#4b1e96", "#785a4b", "#c38700", "#964b5a", "#0087ff", "#ffc396", "#5a694b", "#c38778", "#5a2d2d",
]  # fmt: skip

# Plotly's stock templates add 7 KB to every figure of a report.
_AXIS = {"gridcolor": "#e8ebee", "zerolinecolor": "#c9ced4", "automargin": True, "title": {"standoff": 8}}
TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": "#24292f"},
        "title": {"x": 0.01, "xref": "container", "font": {"size": 15}},
        "colorway": PALETTE,
        "plot_bgcolor": "white",
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "margin": {"l": 60, "r": 20, "t": 60, "b": 50},
    }
}

Spec = dict[str, Any]
_HEADING, _ROW_GAP, _COLUMN_GAP = 70, 75, 0.07  # pixels, pixels, and a share of the width
_SAME_IN_EACH_FRAME = ("template", "height", "margin", "legend")


def styled(figure: go.Figure, title: str, height: int = 380) -> go.Figure:
    return figure.update_layout(template=TEMPLATE, title=plain(title), height=height)


def plain(text: str) -> str:
    """Text that plotly shows as written: it would otherwise read tags, and TeX between dollars."""
    return html.escape(text, quote=False).replace("$", "&#36;")


@cache
def _task_colour(task: str) -> str:
    """The paper's 22 tasks have a colour each. Any other task has the one that its name hashes to."""
    papers = expand(["mtft_training"])
    place = papers.index(task) if task in papers else zlib.crc32(task.encode())
    return _TASK_COLOURS[place % len(papers)]


def task_colours(tasks: Iterable[str]) -> dict[str, str]:
    """Each task's own colour, unless another of these tasks has taken it."""
    chosen: dict[str, str] = {}
    for task in sorted(set(tasks)):
        free = (colour for colour in (_task_colour(task), *_TASK_COLOURS) if colour not in chosen.values())
        chosen[task] = next(free, _task_colour(task))
    return chosen


class Panels:
    """Rows of panels, each known by its heading. Plain dicts, as plotly validates too slowly for a slider."""

    def __init__(self, title: str, rows: Sequence[Sequence[str]], row_height: int = 220) -> None:
        height = len(rows) * (row_height + _ROW_GAP) - _ROW_GAP
        self.data: list[Spec] = []
        self.layout: Spec = {
            "template": TEMPLATE,
            "title": {"text": plain(title), "y": 1, "yanchor": "top", "pad": {"t": 12}},
            "height": height + _HEADING + 50,
            "margin": {"t": _HEADING},
            "legend": {"font": {"size": 11}, "tracegroupgap": 0, "traceorder": "normal"},
            "annotations": [],
            "barmode": "stack",
        }
        # Plotly names its axes x, x2, x3 and so on.
        self._numbers = {heading: "" if n == 1 else str(n) for n, heading in enumerate(chain(*rows), 1)}
        for row, headings in enumerate(rows):
            top, stride = 1 - row * (row_height + _ROW_GAP) / height, (1 + _COLUMN_GAP) / len(headings)
            for column, heading in enumerate(headings):
                x_domain = [column * stride, min(1, (column + 1) * stride - _COLUMN_GAP)]
                self._place(heading, x_domain, [max(0, top - row_height / height), top])

    def add(self, heading: str, traces: Iterable[Spec]) -> None:
        number = self._numbers[heading]
        self.data += [{"type": "scatter", **t, "xaxis": f"x{number}", "yaxis": f"y{number}"} for t in traces]

    def axes(self, heading: str, x: Mapping[str, Any] = {}, y: Mapping[str, Any] = {}) -> None:
        self.layout[f"xaxis{self._numbers[heading]}"] |= x
        self.layout[f"yaxis{self._numbers[heading]}"] |= y

    def spec(self) -> Spec:
        return {"data": self.data, "layout": self.layout}

    def _place(self, heading: str, x_domain: list[float], y_domain: list[float]) -> None:
        number = self._numbers[heading]
        self.layout[f"xaxis{number}"] = {"domain": x_domain, "anchor": f"y{number}", "tickfont": {"size": 11}}
        self.layout[f"yaxis{number}"] = {"domain": y_domain, "anchor": f"x{number}", "tickfont": {"size": 11}}
        corner = {"x": x_domain[0], "y": y_domain[1], "xref": "paper", "yref": "paper"}
        text = {"text": plain(heading), "showarrow": False, "xanchor": "left", "yanchor": "bottom"}
        self.layout["annotations"].append({**corner, **text})


def with_slider(specs: Mapping[str, Spec], setting: str, start: str | None = None) -> go.Figure:
    """One figure per value of a setting, behind a slider that needs no kernel. They share their panels."""
    labels, most_traces = list(specs), max(len(spec["data"]) for spec in specs.values())
    start = start or labels[0]
    if len(specs) == 1:
        return go.Figure(specs[start])
    frames = {
        label: {
            "name": str(number),
            # A frame is merged into the figure, so it must hide what another frame added.
            "data": [{**trace, "visible": True} for trace in spec["data"]]
            + [{"visible": False}] * (most_traces - len(spec["data"])),
            "layout": {key: value for key, value in spec["layout"].items() if key not in _SAME_IN_EACH_FRAME},
        }
        for number, (label, spec) in enumerate(specs.items())
    }
    no_animation = {
        "mode": "immediate",
        "frame": {"duration": 0, "redraw": True},
        "transition": {"duration": 0},
    }
    slider = {
        "steps": [
            {"label": plain(label), "method": "animate", "args": [[frame["name"]], no_animation]}
            for label, frame in frames.items()
        ],
        "active": labels.index(start),
        "currentvalue": {"prefix": f"{setting} = "},
        "pad": {"t": 45},
    }
    layout = specs[start]["layout"]
    layout = {**layout, "sliders": [slider], "height": layout["height"] + 90}
    return go.Figure(frames[start]["data"], layout, list(frames.values()))
