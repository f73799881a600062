"""Scores with their intervals, aspect counts, and result tables."""

import html
import textwrap

import pandas as pd
import plotly.graph_objects as go
from IPython.display import HTML

from condsum_lib.evaluation.comparison import Comparison
from condsum_lib.evaluation.export import Table
from condsum_lib.evaluation.metrics import LABELS
from condsum_lib.viz.tables import note
from condsum_lib.viz.theme import MUTED, PALETTE, colours, plain, styled

__all__ = ["count_error_figure", "gain_figure", "result_table", "score_figure"]

_ROLES = {
    "trained": ("trained", PALETTE[0]),
    "external": ("from a file", PALETTE[2]),
    "untuned": ("untuned", PALETTE[1]),
    "baseline": ("baseline", MUTED),
    "bound": ("reads the references", "#d5dade"),
}
_PROSE_LENGTH = 24  # a column with a longer cell holds words, not numbers


def result_table(table: Table) -> HTML:
    """A table with its caption and notes. Words stand to the left and may wrap; numbers do neither."""
    styles = [
        "text-align:left;white-space:normal;min-width:9em"
        if place == 0 or name == "System" or table.cells[name].str.len().max() > _PROSE_LENGTH
        else "text-align:right;white-space:nowrap"
        for place, name in enumerate(table.cells.columns)
    ]

    def line(tag: str, cells: list[str], extra: str = "") -> str:
        pairs = zip(styles, cells, strict=True)
        return "".join(
            ["<tr>", *(f'<{tag} style="{s}{extra}">{html.escape(c)}</{tag}>' for s, c in pairs), "</tr>"]
        )

    head = line("th", list(table.cells.columns), ";white-space:normal")
    body = "".join(line("td", cells) for cells in table.cells.to_numpy().tolist())
    return HTML(
        f'<div class="condsum-table tex2jax_ignore mathjax_ignore"><p><strong>{html.escape(table.caption)}'
        f"</strong></p><table><thead>{head}</thead><tbody>{body}</tbody></table></div>"
        + (str(note(" ".join(table.notes)).data) if table.notes else "")
    )


def score_figure(comparison: Comparison) -> go.Figure:
    """Each system's headline score, with its bootstrap interval."""
    dataset = comparison.dataset
    return _bars(comparison.estimates(dataset.headline), dataset.label, LABELS[dataset.headline])


def gain_figure(comparison: Comparison) -> go.Figure | None:
    """What each system earns by reading the condition. None where items have no conditions to swap."""
    gains, title = comparison.estimates("condition_gain"), f"Condition gain on {comparison.dataset.label}"
    return None if gains.empty else _bars(gains, title, "ROUGE-1 with the right condition minus with another")


def count_error_figure(comparison: Comparison) -> go.Figure:
    """MODABS's Figure 4: how far the number of predicted aspects is from the references'."""
    shares, figure = comparison.count_errors(), go.Figure()
    for system, colour in colours(shares.columns).items():
        x, y = shares.index.tolist(), shares[system].round(2).tolist()
        figure.add_scatter(x=x, y=y, name=_label(system), mode="lines+markers", line_color=colour)
    figure.update_xaxes(title="predicted minus reference aspects", dtick=1 + len(shares) // 20)
    figure.update_yaxes(title="% of items", rangemode="tozero")
    return styled(figure, f"MODABS Figure 4, aspect counts: {comparison.dataset.label}")


def _label(system: str) -> str:
    return "<br>".join(map(plain, textwrap.wrap(system, 48, max_lines=2, placeholder=" …")))


def _bars(estimates: pd.DataFrame, title: str, axis: str) -> go.Figure:
    figure = go.Figure()
    for role, rows in estimates.replace({"role": {"matched": "baseline"}}).groupby("role", sort=False):
        name, colour = _ROLES[str(role)]
        above, below = (rows.high - rows.value).round(2).tolist(), (rows.value - rows.low).round(2).tolist()
        figure.add_bar(
            x=rows.value.round(2).tolist(),
            y=rows.index.tolist(),
            orientation="h",
            name=name,
            marker_color=colour,
            error_x={"array": above, "arrayminus": below, "thickness": 1.2, "width": 3, "color": "#24292f"},
            hovertext=rows.system.map(plain).tolist(),
            hovertemplate="%{hovertext}: %{x}<extra></extra>",
        )
    labels = estimates.system.map(_label).tolist()
    figure.update_yaxes(
        tickvals=estimates.index.tolist(), ticktext=labels, autorange="reversed", ticklabelstandoff=6
    )
    figure.update_yaxes(showgrid=False, zeroline=False).update_xaxes(title=axis).update_layout(
        barmode="overlay"
    )
    return styled(
        figure, title, height=130 + (38 if any("<br>" in label for label in labels) else 26) * len(labels)
    )
