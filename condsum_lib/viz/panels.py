"""Figures of several panels, as plain dicts, since plotly's validation is too slow for a slider."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import plotly.graph_objects as go

from condsum_lib.viz.theme import TEMPLATE, plain

Spec = dict[str, Any]
_HEADING, _ROW_GAP, _COLUMN_GAP = 70, 75, 0.07  # pixels, pixels, and a share of the width
_SAME_IN_EACH_FRAME = ("template", "height", "margin", "legend")


class Panels:
    """Rows of headed panels. A panel is known by its heading."""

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
