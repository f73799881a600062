"""One look for every figure."""

import html
import zlib
from collections.abc import Iterable
from colorsys import hls_to_rgb
from functools import cache

import plotly.graph_objects as go
from plotly.colors import qualitative

from condsum_lib.data.catalog import catalog

PALETTE = [*qualitative.D3, *qualitative.Dark24[10:]]
MUTED = "#9aa3ad"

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
    """A task's colour in every figure, whichever tasks stand beside it.

    Hues step by the golden angle, in five lightnesses. That keeps the catalog's tasks apart; others take the
    step that their name hashes to.
    """
    known = [
        name for name, entry in catalog().items() if (entry.kind, entry.role) == ("conditional", "train")
    ]
    step = known.index(task) if task in known else zlib.crc32(task.encode())
    channels = hls_to_rgb((0.58 + 0.381966 * step) % 1, (0.45, 0.66, 0.3, 0.55, 0.76)[step % 5], 0.62)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def colours(names: Iterable[str]) -> dict[str, str]:
    """A colour per name. The same names get the same colours, in whatever order they come."""
    return {name: PALETTE[index % len(PALETTE)] for index, name in enumerate(sorted(set(names)))}
