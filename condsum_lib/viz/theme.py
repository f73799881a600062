"""One look for every figure."""

import html
import zlib
from collections.abc import Iterable
from functools import cache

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
        "title": {"x": 0, "xref": "paper", "font": {"size": 15}},
        "colorway": PALETTE,
        "plot_bgcolor": "white",
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "margin": {"l": 60, "r": 20, "t": 60, "b": 50},
    }
}


def styled(figure: go.Figure, title: str, height: int = 380) -> go.Figure:
    return figure.update_layout(template=TEMPLATE, title=plain(title), height=height)


def plain(text: str) -> str:
    """Text that plotly shows as written: it would otherwise read tags, and TeX between dollars."""
    return html.escape(text, quote=False).replace("$", "&#36;")


@cache
def task_colour(task: str) -> str:
    """The paper's 22 tasks have a colour each. Any other task has the one that its name hashes to."""
    papers = expand(["mtft_training"])
    place = papers.index(task) if task in papers else zlib.crc32(task.encode())
    return _TASK_COLOURS[place % len(papers)]


def task_colours(tasks: Iterable[str]) -> dict[str, str]:
    """Each task's own colour, unless another of these tasks has taken it."""
    chosen: dict[str, str] = {}
    for task in sorted(set(tasks)):
        free = (colour for colour in (task_colour(task), *_TASK_COLOURS) if colour not in chosen.values())
        chosen[task] = next(free, task_colour(task))
    return chosen


def colours(names: Iterable[str]) -> dict[str, str]:
    """A colour per name. The same names get the same colours, in whatever order they come."""
    return {name: PALETTE[index % len(PALETTE)] for index, name in enumerate(sorted(set(names)))}
