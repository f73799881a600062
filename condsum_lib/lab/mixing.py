"""Figures of task mixing. `explorers` puts controls on them."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain, cycle
from typing import NamedTuple

import numpy as np
import pandas as pd

from condsum_lib.lab.theme import MUTED, Panels, Spec, plain, task_colours
from condsum_lib.mixing.trace import Trace

_SHARE = {"tickformat": ".0%", "hoverformat": ".1%", "rangemode": "tozero"}
_STEPS = {"title": {"text": "step", "font": {"size": 12}}}
# Colour is for tasks, so runs differ by these. Their lengths share no factor, so 35 runs get a pair each.
_DASHES = ["solid", "dash", "dot", "dashdot", "longdash"]
_SYMBOLS = ["circle", "x", "triangle-up", "square", "diamond", "star", "cross"]
_INK, _FADED = "#24292f", "#dfe3e7"


class _RunStyle(NamedTuple):
    name: str
    dash: str
    symbol: str

    @property
    def hover_note(self) -> str:
        return f"<extra>{plain(self.name)}</extra>"


def static_rates(sizes: Mapping[str, int], rates: Mapping[str, float], examples: int, label: str) -> Spec:
    tasks = sorted(sizes, key=lambda task: -sizes[task])
    entropy = sum(-rate * math.log2(rate) for rate in rates.values() if rate)
    title = f"Entropy {entropy:.2f} bits, like {2**entropy:.1f} equal tasks of {len(tasks)}{label}"
    shares, passes = "share of batches", f"passes over the task in {examples:,} examples"
    panels = Panels(title, [[shares, passes]], row_height=bar_height(tasks))
    repeats = [examples * rates[task] / sizes[task] for task in tasks]
    task_bars(panels, shares, {task: rates[task] for task in tasks}, ".1%")
    task_bars(panels, passes, dict(zip(tasks, repeats, strict=True)), ",.3~r", labelled=False)
    span = [math.log10(min(repeats)) - 0.5, math.log10(max(repeats)) + 0.9]
    panels.axes(passes, x={"type": "log", "range": span, "dtick": 1, "tickformat": "~g"})
    return panels.spec()


def simulations(traces: Mapping[str, Trace], unlearnable: Sequence[str], focus: str | None = None) -> Spec:
    """Each mixer's rates side by side, over the mean loss that they lead to."""
    loss = "simulated validation loss, " + (focus or "mean over tasks")
    caveat = f" ({', '.join(unlearnable)} cannot be learnt)" if unlearnable else ""
    panels = Panels(f"What-if simulation on made-up learning curves{caveat}", [list(traces), [loss]])
    for number, (trace, style) in enumerate(zip(traces.values(), _styles(traces), strict=True)):
        name, rates = style.name, trace.rates
        panels.add(name, _stacked_rates(rates, _focus_colours(rates, focus), in_legend=number == 0))
        panels.axes(name, x={"range": [0, trace.steps]}, y={**_SHARE, "range": [0, 1]})
        losses = trace.validation[focus] if focus else trace.validation.mean(axis="columns")
        panels.add(loss, [_run_line(losses, style)])
    panels.axes(loss, x=_STEPS)
    return panels.spec()


def run_curves(traces: Sequence[Trace], label: str, focus: str | None = None) -> Spec:
    """The rates and losses of real runs. A single run's rates are stacked, and several runs' are lines."""
    windows = " or ".join(f"{window:,}" for window in sorted({trace.window for trace in traces}))
    training = "training loss" if windows == "1" else f"training loss, as a mean over each {windows} steps"
    rows = [
        ["rates", "drawn against intended"],
        [training, "validation loss"],
        ["exploration ratio", "mean validation loss"],
    ]
    score = "validation " + " or ".join(sorted({trace.metric for trace in traces if trace.metric}))
    if any(trace.metric for trace in traces):
        rows[1:] = [
            [training, "exploration ratio"],
            ["validation loss", score],
            ["mean validation loss", f"mean {score}"],
        ]
    alone, names = len(traces) == 1, [trace.name for trace in traces]
    panels = Panels((names[0] if alone else f"{len(traces)} runs") + label, rows, row_height=190)
    colours = _focus_colours([task for trace in traces for task in trace.rates], focus)
    in_legend: set[str] = set()
    for trace, style in zip(traces, _styles(names), strict=True):
        rates = trace.rates
        if alone:
            panels.add("rates", _stacked_rates(rates, colours, in_legend=True))
        else:
            panels.add("rates", _lines(rates, colours, style, "hv", in_legend=set(rates) - in_legend))
            in_legend.update(rates)
        panels.add("drawn against intended", _drawn_against_intended(trace, colours, style))
        for heading, frame in [
            (training, trace.training),
            ("validation loss", trace.validation),
            ("exploration ratio", trace.exploration),
        ]:
            panels.add(heading, _lines(frame.reindex(columns=rates.columns), colours, style))
        mean = _run_line(trace.validation.mean(axis="columns"), style)
        panels.add("mean validation loss", [{**mean, "showlegend": not alone}])
        if trace.metric:
            panels.add(score, _lines(trace.scores.reindex(columns=rates.columns), colours, style))
            mean = _run_line(trace.scores.mean(axis="columns"), style)
            panels.add(f"mean {score}", [{**mean, "showlegend": False}])
    # A fixed range would grow with the run, and each change of it would undo the user's zoom.
    steps = {**_STEPS, "autorangeoptions": {"include": [0, max(1, *(trace.steps for trace in traces))]}}
    panels.axes("rates", x=steps, y={**_SHARE, "range": [0, 1]} if alone else _SHARE)
    panels.axes("drawn against intended", x=_SHARE, y=_SHARE)
    for heading in chain(*rows[1:]):
        panels.axes(heading, x=steps, y=_SHARE if heading == "exploration ratio" else {})
    panels.layout["uirevision"] = " ".join(names)  # other runs start unzoomed
    return panels.spec()


def one_task_curves(trace: Trace, label: str) -> Spec:
    """The losses of a run that mixes nothing, and the score that `select_by` asks for."""
    curves = {"training loss": trace.training, "validation loss": trace.validation}
    curves |= {f"validation {trace.metric}": trace.scores} if trace.metric else {}
    panels, (style,) = Panels(trace.name + label, [list(curves)], row_height=220), _styles([trace.name])
    for heading, frame in curves.items():
        panels.add(heading, [{**_run_line(frame.mean(axis="columns"), style), "showlegend": False}])
        panels.axes(heading, x=_STEPS)
    return panels.spec()


def update_terms(trace: Trace, update: int, label: str) -> Spec:
    """Each term of the rule at one update, between the rates before and after it."""
    terms, step = trace.terms(update), trace.updates[update]["step"]
    # Every update gets the same panels, though those during warm-up have no terms.
    headings = list(trace.terms(len(trace.updates) - 1))
    title = f"{trace.name}{label}: the update after step {step:,}"
    panels = Panels(title, [headings], row_height=bar_height(terms.index))
    for heading, values in terms.reindex(columns=headings).items():
        number_format = ".1%" if heading in ("rate before", "rate after") else ".3~g"
        task_bars(panels, heading, values.to_dict(), number_format, labelled=heading == headings[0])
    return panels.spec()


def task_alignment(ranking: pd.Series, cosines: pd.DataFrame, title: str) -> Spec:
    """The tasks in order of how well they align with a target, and how they align with each other."""
    tasks = list(ranking.index)
    towards, between = f"gradient cosine with {ranking.name}", "and between tasks"
    panels = Panels(title, [[towards, between]], row_height=max(260, bar_height(tasks)))
    task_bars(panels, towards, ranking.to_dict(), ".3f")
    names, pairs = [plain(task) for task in tasks], cosines.loc[tasks, tasks]
    cells = [[None if a == b else round(pairs.at[a, b], 4) for b in tasks] for a in tasks]
    scale = {"colorscale": "RdBu", "zmid": 0, "colorbar": {"thickness": 12}}
    panels.add(between, [{"type": "heatmap", "x": names, "y": names, "z": cells, "name": "", **scale}])
    panels.axes(between, x={"showgrid": False}, y=task_axis(tasks, labelled=False))
    panels.layout["height"] += 50
    return panels.spec()


def task_bars(
    panels: Panels, heading: str, by_task: Mapping[str, float], number_format: str, labelled: bool = True
) -> None:
    tasks, values, colours = list(by_task), list(by_task.values()), task_colours(by_task)
    bars = {
        "type": "bar",
        "orientation": "h",
        "y": [plain(task) for task in tasks],
        "x": _rounded(values),
        "marker": {"color": [colours[task] for task in tasks]},
        "texttemplate": f"%{{x:{number_format}}}",
        "textposition": "outside",
        "textfont": {"size": 11},
        "constraintext": "none",
        "cliponaxis": False,
        "hovertemplate": f"%{{y}}: %{{x:{number_format}}}<extra></extra>",
        "showlegend": False,
    }
    panels.add(heading, [bars])
    known = [0, *(value for value in values if not math.isnan(value))]
    room = 0.3 * (max(known) - min(known)) or 1  # for the numbers beside the bars
    span = [min(known) - room if min(known) < 0 else 0, max(known) + room]
    ticks = {"tickformat": ".0%" if "%" in number_format else "~g", "nticks": 4}
    panels.axes(heading, x={"range": span, **ticks}, y=task_axis(tasks, labelled))


def task_axis(tasks: Sequence[str], labelled: bool) -> Spec:
    order = {"type": "category", "range": [len(tasks) - 0.5, -0.5], "dtick": 1}
    return {**order, "showticklabels": labelled, "ticksuffix": " ", "showgrid": False}


def bar_height(tasks: Iterable[str]) -> int:
    return max(120, 20 * len(list(tasks)))


def diagonal_line(low: float, high: float) -> Spec:
    ends = [low, high]
    return {"x": ends, "y": ends, "mode": "lines", "line": {"color": MUTED, "width": 1}, "hoverinfo": "skip"}


def _stacked_rates(rates: pd.DataFrame, colours: Mapping[str, str], in_legend: bool) -> list[Spec]:
    """A stacked bar for each interval between updates. Unlike a filled area, a bar can tell its rate."""
    starts, lengths = rates.index[:-1].tolist(), np.diff(rates.index).tolist()
    return [
        {
            **_legend_entry(task, in_legend),
            "type": "bar",
            "x": starts,
            "y": _rounded(values[:-1]),
            "width": lengths,
            "offset": 0,
            "marker": {"color": colours[task], "line": {"width": 0}},
            "hovertemplate": "%{fullData.name}: %{y:.1%}<extra></extra>",
            "legendrank": 1 + rates.columns.get_loc(task),
        }
        for task, values in zip(rates.columns, rates.to_numpy().T.tolist(), strict=True)
    ][::-1]  # the first task on top


def _lines(
    frame: pd.DataFrame,
    colours: Mapping[str, str],
    style: _RunStyle,
    shape: str = "linear",
    in_legend: Container[str] = (),
) -> list[Spec]:
    steps, columns = frame.index.tolist(), zip(frame.columns, frame.to_numpy().T.tolist(), strict=True)
    faded_first = sorted(columns, key=lambda column: colours[column[0]] != _FADED)
    return [
        {
            **_legend_entry(task, task in in_legend),
            "x": steps,
            "y": _rounded(values),
            "mode": "lines+markers",
            "connectgaps": True,
            "line": {"color": colours[task], "dash": style.dash, "shape": shape, "width": 1.6},
            "marker": {"color": colours[task], "symbol": style.symbol, "size": 6, "maxdisplayed": 6},
            "hovertemplate": "%{fullData.name}: %{y} at step %{x}" + style.hover_note,
        }
        for task, values in faded_first
    ]


def _drawn_against_intended(trace: Trace, colours: Mapping[str, str], style: _RunStyle) -> list[Spec]:
    budget = trace.budget()
    intended, drawn = (_rounded(budget[column] / 100) for column in ("intended %", "drawn %"))
    diagonal = diagonal_line(0, max(filter(None, intended), default=1))
    points = {
        "x": intended,
        "y": drawn,
        "mode": "markers",
        "marker": {"color": [colours[task] for task in budget.index], "symbol": style.symbol, "size": 9},
        "text": [plain(task) for task in budget.index],
        "hovertemplate": "%{text}: intended %{x:.1%}, drawn %{y:.1%}" + style.hover_note,
    }
    return [{**diagonal, "showlegend": False}, {**points, "showlegend": False}]


def _run_line(losses: pd.Series, style: _RunStyle) -> Spec:
    return {
        "name": plain(style.name),
        "x": losses.index.tolist(),
        "y": _rounded(losses),
        "mode": "lines+markers",
        "line": {"color": _INK, "dash": style.dash},
        "marker": {"color": _INK, "symbol": style.symbol, "size": 8, "maxdisplayed": 6},
        "legendrank": 0,
    }


def _styles(names: Iterable[str]) -> list[_RunStyle]:
    return list(map(_RunStyle, names, cycle(_DASHES), cycle(_SYMBOLS)))


def _legend_entry(task: str, in_legend: bool) -> Spec:
    return {
        "name": plain(task),
        "legendgroup": task,
        "showlegend": in_legend,
        "hoverlabel": {"namelength": -1},
    }


def _focus_colours(tasks: Iterable[str], focus: str | None) -> dict[str, str]:
    return {task: colour if focus in (None, task) else _FADED for task, colour in task_colours(tasks).items()}


def _rounded(values: Iterable[float]) -> list[float | None]:
    return [None if math.isnan(value) else float(f"{value:.4g}") for value in values]
