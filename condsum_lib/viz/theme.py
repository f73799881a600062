"""One look for every figure."""

import html
from collections.abc import Iterable

import plotly.graph_objects as go
from plotly.colors import qualitative

PALETTE = [*qualitative.D3, *qualitative.Dark24[10:]]
MUTED = "#9aa3ad"

# Plotly's stock templates add 7 KB to every figure of a report.
_AXIS = {"gridcolor": "#e8ebee", "zerolinecolor": "#c9ced4", "automargin": True, "title": {"standoff": 8}}
_TEMPLATE = go.layout.Template(
    layout={
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": "#24292f"},
        "title": {"x": 0, "xref": "paper", "font": {"size": 15}},
        "colorway": PALETTE,
        "plot_bgcolor": "white",
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "margin": {"l": 60, "r": 20, "t": 60, "b": 50},
    }
)


def styled(figure: go.Figure, title: str, height: int = 380) -> go.Figure:
    return figure.update_layout(template=_TEMPLATE, title=plain(title), height=height)


def plain(text: str) -> str:
    """Text that plotly shows as written: it would otherwise read tags, and TeX between dollars."""
    return html.escape(text, quote=False).replace("$", "&#36;")


def colours(names: Iterable[str]) -> dict[str, str]:
    """A colour per name. The same names get the same colours, in whatever order they come."""
    return {name: PALETTE[index % len(PALETTE)] for index, name in enumerate(sorted(set(names)))}
