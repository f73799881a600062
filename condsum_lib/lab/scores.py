"""Scores with their intervals, sweeps, aspect counts, and result tables."""

import html
import math
import re
import textwrap
from collections.abc import Sequence
from itertools import cycle

import pandas as pd
import plotly.graph_objects as go
from IPython.display import HTML
from plotly.subplots import make_subplots
from sklearn.metrics import confusion_matrix

from condsum_lib.errors import CondsumError, suggest
from condsum_lib.evaluation.comparison import Comparison
from condsum_lib.evaluation.export import ScoreLine
from condsum_lib.evaluation.metrics import metric_named
from condsum_lib.evaluation.papers import aspect_counts, count_errors
from condsum_lib.evaluation.scoreboard import SystemResult
from condsum_lib.lab.tables import NO_MATH
from condsum_lib.lab.theme import MUTED, PALETTE, Panels, plain, styled
from condsum_lib.support.plugins import brief

_ROLES = {
    "trained": ("trained", PALETTE[0]),
    "external": ("your own", PALETTE[2]),
    "untuned": ("untuned", PALETTE[1]),
    "baseline": ("baseline", MUTED),
    "bound": ("reads the references", "#24292f"),
}
_MARK = re.compile(r"\((out of date|contaminated)")
_SETTING = re.compile(r" (\w+)=(\S+)")
_PANELS_ACROSS = 3
_LONGEST_NAME = 40  # characters on one line of a figure
_DIAGONAL = {"color": MUTED, "width": 1, "dash": "dot"}


def verdict_card(comparison: Comparison) -> HTML:
    """The result in bold. Beneath it, any caution, what was tried, and how far to trust it."""
    result, tried, trust, caution = map(html.escape, comparison.verdict())
    parts = {"⚠ Caution": caution, "What was tried": tried, "How far to trust it": trust}
    body = "".join(
        f'<div style="margin-top:.3em;font-size:.9em"><em>{heading}.</em> {text}</div>'
        for heading, text in parts.items()
        if text
    )
    style = f"border-left:4px solid {PALETTE[1 if caution else 0]};padding-left:16px;overflow-wrap:anywhere"
    return HTML(
        f'<div class="{NO_MATH}" style="{style};line-height:1.45"><strong>{result}</strong>{body}</div>'
    )


def score_figure(comparison: Comparison) -> go.Figure:
    """Each system's score for the metric that chose the winner, with its bootstrap interval."""
    metric = comparison.metric
    name = comparison.board.layout.name(metric.name, metric.label)
    axis = f"{name} (lower is better)" if metric.lower_is_better else name
    return _dots(
        comparison, comparison.shown, metric.name, f"Scores on {comparison.dataset.label}", plain(axis)
    )


def gain_figure(comparison: Comparison) -> go.Figure | None:
    """What each system earns by reading the condition. None where items have no conditions to swap."""
    if not any(system.has("condition_gain") for system in comparison.systems):
        return None
    title = f"Condition gain on {comparison.dataset.label}"
    return _dots(
        comparison, comparison.systems, "condition_gain", title, "ROUGE-L, right condition minus another"
    )


def swept_parameters(scores: pd.DataFrame) -> list[str]:
    """The numeric parameters that differ between systems, in the lines of `scores.csv`."""
    numeric = scores.drop(columns=list(ScoreLine._fields)).select_dtypes("number")
    return [name for name in numeric if numeric[name].nunique() > 1]


def sweep_figure(scores: pd.DataFrame, parameter: str, metric: str | None = None) -> go.Figure:
    """Test score against a parameter, from the lines of `scores.csv`: each seed, their mean and their s.d.

    A test set has a panel, and systems that differ only in that parameter have a line.
    """
    varied = scores.columns.drop(list(ScoreLine._fields))
    if parameter not in varied:
        raise CondsumError(f"The systems do not differ in {parameter!r}. {suggest(parameter, varied)}")
    scores = scores.dropna(subset=parameter)
    headlines = scores.metric.str.extract("(.+)_validation$")[0].groupby(scores.dataset).first()
    points = scores[scores.metric == (metric or scores.dataset.map(headlines).fillna("rougeL"))]
    if points.empty:
        raise CondsumError(f"There is no metric {metric!r}. {suggest(str(metric), set(scores.metric))}")
    lines = _line_names(points, parameter, varied.drop(parameter))
    values, colours = points[parameter].drop_duplicates(), dict(zip(sorted(set(lines)), cycle(PALETTE)))
    axis = {"title": {"text": plain(parameter)}, "type": "category"}
    if is_numeric := parameter in scores.select_dtypes("number"):
        is_wide = 0 < 10 * values.min() < values.max()
        axis |= {"type": "log" if is_wide else "linear", "tickvals": values.tolist(), "tickformat": "~g"}
    points = points.assign(
        line=lines, x=points[parameter] if is_numeric else points[parameter].map(str).map(plain)
    )

    names = list(dict.fromkeys(points.dataset))
    rows = [names[start : start + _PANELS_ACROSS] for start in range(0, len(names), _PANELS_ACROSS)]
    panels, in_legend = Panels(f"Test score against {parameter}", rows, 260), set()
    for (name, line), seeds in points.groupby(["dataset", "line"]):
        spread, colour = seeds.groupby("x").value.agg(["mean", "std"]).round(2), colours[str(line)]
        shared = {"name": _label(str(line), 28), "legendgroup": line, "marker": {"color": colour, "size": 8}}
        means = {"x": spread.index.tolist(), "y": spread["mean"].tolist(), "mode": "lines+markers"}
        means |= {"error_y": {"array": spread["std"].tolist(), "thickness": 1.5}}
        dots = {"x": seeds.x.tolist(), "y": seeds.value.round(2).tolist(), "mode": "markers", "opacity": 0.35}
        dots |= {
            "showlegend": False,
            "hovertext": ("seed " + seeds.seed.astype("string")).fillna("").tolist(),
        }
        panels.add(str(name), [shared | dots, shared | means | {"showlegend": line not in in_legend}])
        panels.axes(str(name), axis, {"title": {"text": plain(metric_named(seeds.metric.iloc[0]).label)}})
        in_legend.add(line)
    return go.Figure(panels.spec())


def _line_names(points: pd.DataFrame, parameter: str, others: pd.Index) -> pd.Series:
    """Each system's name less the swept value. If the user named each value apart, its other settings."""

    def settings(row: pd.Series) -> str:
        words = [f"{name}={brief(value)}" for name, value in row[others].dropna().items()]
        return " ".join([*words, *_MARK.findall(row.system)]) or "your systems"

    names = points.system.str.replace(rf" {re.escape(parameter)}=\S+", "", regex=True)
    by_settings = points.apply(settings, axis=1)
    is_joined = points[parameter].groupby(names).nunique().max() > 1
    is_ambiguous = points.groupby(["dataset", parameter, by_settings]).system.nunique().max() > 1
    return names if is_joined or is_ambiguous else by_settings


def count_error_figure(comparison: Comparison) -> go.Figure:
    """MODABS's Figure 4: how far the number of predicted aspects is from the references'."""
    shares, figure = count_errors(comparison), go.Figure()
    for system, values in shares.items():
        figure.add_bar(x=shares.index.tolist(), y=values.round(2).tolist(), name=_label(system))
    figure.update_xaxes(title="predicted minus reference aspects", dtick=1 + len(shares) // 20)
    figure.update_yaxes(title="% of items", rangemode="tozero")
    return styled(figure, f"Error in the number of aspects: {comparison.dataset.label}")


def count_confusion_figure(comparison: Comparison) -> go.Figure:
    """A matrix per system. A count above every reference's is shown as the largest."""
    counts = aspect_counts(comparison)
    labels = list(range(max(frame.reference.max() for frame in counts.values()) + 1))
    rows, columns = math.ceil(len(counts) / _PANELS_ACROSS), min(len(counts), _PANELS_ACROSS)
    titles, axes = [_label(system, 28) for system in counts], {"x_title": "predicted", "y_title": "reference"}
    figure = make_subplots(rows, columns, subplot_titles=titles, vertical_spacing=0.28 / rows, **axes)
    for place, frame in enumerate(counts.values()):
        matrix = confusion_matrix(frame.reference, frame.predicted.clip(upper=labels[-1]), labels=labels)
        row, column = divmod(place, columns)
        figure.add_heatmap(
            z=matrix.tolist(),
            coloraxis="coloraxis",
            hovertemplate="%{z} items: %{x} predicted, %{y} in the reference<extra></extra>",
            row=row + 1,
            col=column + 1,
        )
        figure.add_shape(
            type="line", x0=0, y0=0, x1=labels[-1], y1=labels[-1], line=_DIAGONAL, row=row + 1, col=column + 1
        )
    figure.update_layout(
        coloraxis={"colorscale": ["white", PALETTE[0], "#0b2540"], "colorbar_title": "items"}
    )
    styled(figure, f"Predicted against reference counts: {comparison.dataset.label}", 130 + 250 * rows)
    return figure.update_annotations(font_size=13).update_layout(margin={"t": 90, "b": 70, "l": 80})


def _label(system: str, width: int = _LONGEST_NAME) -> str:
    return "<br>".join(map(plain, textwrap.wrap(system, width, break_on_hyphens=False)))


def _short_names(names: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Of the settings that all these names have, only the values that differ; and whose values they are.

    >>> _short_names(["mtft mixing=my.py:A gamma=2 seeds=3", "mtft mixing=my.py:B gamma=4 seeds=3"])[1]
    ['mixing', 'gamma']
    """
    settings = {name: dict(_SETTING.findall(name)) for name in names if _SETTING.search(name)}
    shared = pd.DataFrame(settings, dtype=object).T.dropna(axis="columns")
    differing = shared.loc[:, shared.nunique() > 1]
    for key, values in differing.items():  # a folder or a file that they all name says nothing
        if len(places := set(values.str.extract("(.*[/:])", expand=False).fillna(""))) == 1:
            differing[key] = values.str.removeprefix(*places)
    short = {}
    for name in settings if len(differing.columns) else ():
        rest = _SETTING.sub(lambda setting: "" if setting[1] in shared else setting[0], name)
        short[name] = f"{rest}: {', '.join(differing.loc[name])}"
    return short, list(differing.columns)


def _dots(
    comparison: Comparison, systems: Sequence[SystemResult], metric: str, title: str, axis: str
) -> go.Figure:
    """A dot and an interval per system, coloured by its role. Long names give way to their values."""
    lines = [
        (system.label, system.role, system.mean(metric), *comparison.interval(system, metric))
        for system in systems
        if system.has(metric)
    ]
    estimates = pd.DataFrame(lines, columns=["system", "role", "value", "low", "high"])
    names, runs = estimates.system.tolist(), estimates.system[estimates.role == "trained"].tolist()
    short, settings = _short_names(runs)
    if settings and max(map(len, runs)) > _LONGEST_NAME:
        names, title = [short.get(name, name) for name in names], f"{title}, by {', '.join(settings)}"
    figure = go.Figure()
    for role, rows in estimates.replace({"role": {"matched": "baseline"}}).groupby("role", sort=False):
        name, colour = _ROLES[str(role)]
        above, below = (rows.high - rows.value).round(2).tolist(), (rows.value - rows.low).round(2).tolist()
        figure.add_scatter(
            x=rows.value.round(2).tolist(),
            y=rows.index.tolist(),
            mode="markers",
            cliponaxis=False,  # a score of zero stands on the axis
            name=name,
            marker={"color": colour, "size": 10, "symbol": "diamond-open" if role == "bound" else "circle"},
            error_x={"array": above, "arrayminus": below, "thickness": 1.5, "width": 3, "color": colour},
            hovertext=rows.system.map(plain).tolist(),
            hovertemplate="%{hovertext}: %{x}<extra></extra>",
        )
    labels = list(map(_label, names))
    figure.update_yaxes(tickvals=estimates.index.tolist(), ticktext=labels, ticklabelstandoff=6)
    figure.update_yaxes(range=[len(labels) - 0.5, -0.5], zeroline=False)
    figure.update_xaxes(title=axis, rangemode="tozero")
    row_height = 24 + 14 * max((label.count("<br>") for label in labels), default=0)
    return styled(figure, title, height=120 + row_height * len(labels))
