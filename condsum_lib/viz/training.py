"""Learning curves."""

from collections.abc import Mapping

import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from condsum_lib.runs import Run
from condsum_lib.viz.theme import MUTED, PALETTE, colours, plain, styled

__all__ = ["task_losses", "term_curves"]


def task_losses(run: Run, title: str) -> go.Figure:
    """Each task's training loss and validation loss, side by side on a log scale."""
    training, validation = pd.DataFrame(run.history("step")), pd.DataFrame(run.history("validation"))
    figure = make_subplots(cols=2, shared_yaxes=True, subplot_titles=["training", "validation"])
    for task, colour in colours(validation["task"]).items():
        style = {"name": plain(task), "legendgroup": task, "line_color": colour, "mode": "lines+markers"}
        drawn = _averaged(training[training["task"] == task], "loss", points=20)
        figure.add_scatter(**drawn, **style, marker_size=3, showlegend=False, row=1, col=1)
        figure.add_scatter(**_averaged(validation[validation["task"] == task], "loss"), **style, row=1, col=2)
    figure.update_xaxes(title="step").update_yaxes(type="log", dtick=1, minor_showgrid=True)
    figure.update_layout(yaxis_title="nats per target token")
    return _headed(figure, title, height=max(400, 150 + 20 * validation["task"].nunique()))


def term_curves(run: Run, terms: Mapping[str, str], title: str) -> go.Figure:
    """A panel per logged term of a one-task run. `terms` maps each to its heading."""
    training, validation = pd.DataFrame(run.history("step")), pd.DataFrame(run.history("validation"))
    figure = make_subplots(cols=len(terms), subplot_titles=list(terms.values()))
    lines = [("training", training, MUTED, "lines"), ("validation", validation, PALETTE[0], "lines+markers")]
    for column, term in enumerate(terms, start=1):
        for name, frame, colour, mode in lines:
            style = {"name": name, "legendgroup": name, "line_color": colour, "mode": mode}
            figure.add_scatter(**_averaged(frame, term), **style, showlegend=column == 1, row=1, col=column)
    return _headed(figure.update_xaxes(title="step").update_yaxes(rangemode="tozero"), title, height=340)


def _averaged(frame: pd.DataFrame, column: str, points: int = 60) -> dict[str, list[float]]:
    """Means of neighbouring steps, so that a long run's figure is no larger than a short one's."""
    group = pd.RangeIndex(len(frame)) * points // max(1, len(frame))
    means = frame[["step", column]].groupby(group).mean()
    return {"x": means["step"].round().tolist(), "y": [float(f"{value:.4g}") for value in means[column]]}


def _headed(figure: go.Figure, title: str, height: int) -> go.Figure:
    return styled(figure, title, height).update_annotations(font_size=13).update_layout(margin_t=80)
