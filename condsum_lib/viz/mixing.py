"""Figures of mixing rates. Their sliders need no kernel, so they work in a report too."""

from collections.abc import Mapping

import pandas as pd
import plotly.graph_objects as go

from condsum_lib.viz.theme import colours, plain, styled

__all__ = ["rates_over_time", "rates_with_slider"]


def rates_with_slider(
    rates: Mapping[float, Mapping[str, float]], setting: str, start: float, title: str
) -> go.Figure:
    """A bar per task. `rates` maps each value of the setting to the rates that it gives."""
    tasks, values = list(rates[start]), sorted(rates)
    colour = colours(tasks)
    bars = go.Bar(
        y=[plain(task) for task in tasks],
        x=list(rates[start].values()),
        orientation="h",
        marker_color=[colour[task] for task in tasks],
        texttemplate="%{x:.1%}",
        textposition="outside",
        hoverinfo="skip",
    )
    steps = [
        {
            "label": f"{value:g}",
            "method": "restyle",
            "args": [{"x": [[rates[value][task] for task in tasks]]}],
        }
        for value in values
    ]
    slider = {"steps": steps, "active": values.index(start), "currentvalue": {"prefix": f"{setting} = "}}
    highest = max(max(each.values()) for each in rates.values())
    figure = go.Figure(bars).update_layout(
        sliders=[{**slider, "pad": {"t": 50}}],
        xaxis={"title": "share of batches", "tickformat": ".0%", "range": [0, highest * 1.12]},
        yaxis={"autorange": "reversed", "type": "category", "ticksuffix": " "},
    )
    return styled(figure, title, height=240 + 26 * len(tasks))


def rates_over_time(rates: pd.DataFrame, title: str) -> go.Figure:
    """Stacked bands, from `history.rates_by_step`."""
    figure = go.Figure()
    for task, colour in colours(rates.columns).items():
        figure.add_scatter(
            x=rates.index.tolist(),
            y=rates[task].round(5).tolist(),
            name=plain(task),
            stackgroup="rates",
            mode="lines",
            line={"shape": "hv", "width": 0.5, "color": "white"},
            fillcolor=colour,
        )
    figure.update_layout(
        xaxis_title="step",
        yaxis={"title": "share of batches", "tickformat": ".0%", "hoverformat": ".1%", "range": [0, 1]},
        hovermode="x unified",
    )
    return styled(figure, title, height=max(380, 130 + 20 * len(rates.columns)))
