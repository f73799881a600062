"""Figures of a mixing law: how well it fits, who helps whom, and what it predicts for any mixture."""

from collections.abc import Mapping

import ipywidgets as widgets
import pandas as pd
import plotly.graph_objects as go

from condsum_lib.config import ExploreParameters
from condsum_lib.errors import CondsumError
from condsum_lib.lab.mixing import bar_height, diagonal_line, task_axis, task_bars
from condsum_lib.lab.theme import MUTED, Panels, Spec, plain, task_colours, with_slider
from condsum_lib.lab.widgets import Explorer, NumberSlider, control
from condsum_lib.mixing.law import MixingLaw

_COLUMNS = 4
_OWN = "your own"


def fit_figure(law: MixingLaw, label: str = "") -> go.Figure:
    headings = {name: f"{_loss_name(law, name)}: ρ = {law.spearman[name]:.2f}" for name in law.losses}
    ordered, colours = list(headings.values()), task_colours(law.losses)
    rows = [ordered[start : start + _COLUMNS] for start in range(0, len(ordered), _COLUMNS)]
    mean = law.spearman[list(law.losses)].mean()
    title = f"Predicted against measured loss, on {len(law.run_ends)} runs left out in turn{label}"
    panels = Panels(f"{title}: mean Spearman ρ = {mean:.2f}", rows, row_height=170)
    for name, heading in headings.items():
        measured, predicted = (
            table[name][law.run_ends].round(4).tolist() for table in (law.losses, law.left_out)
        )
        points = {"x": measured, "y": predicted, "mode": "markers", "marker": {"color": colours[name]}}
        points["hovertemplate"] = "measured %{x}, predicted %{y}<extra></extra>"
        panels.add(heading, [diagonal_line(min(measured), max(measured)), points])
        panels.axes(heading, x={"title": {"text": "measured", "font": {"size": 11}, "standoff": 2}})
    for row in rows:
        panels.axes(row[0], y={"title": {"text": "predicted", "font": {"size": 11}}})
    panels.layout["showlegend"] = False
    return go.Figure(panels.spec())


def effects_figure(law: MixingLaw, steps: int | None, label: str = "") -> go.Figure:
    effects = law.effects(steps)
    heading = "the change in each column's loss, if a tenth of a uniform mixture goes to the row's task"
    panels = Panels(
        f"Who helps whom {_after(steps)}{label}", [[heading]], row_height=2 * bar_height(law.tasks)
    )
    cells = {
        "type": "heatmap",
        "x": [plain(_loss_name(law, name)) for name in effects],
        "y": [plain(task) for task in law.tasks],
        "z": effects.round(4).to_numpy().tolist(),
        "texttemplate": "%{z:+.3f}",
        "hovertemplate": "more %{y}: %{z:+.4f} on %{x}<extra></extra>",
    }
    # A task helps itself most, and that would leave every other cell pale.
    limit = effects.abs().stack().quantile(0.9)
    scale = {"colorscale": "RdBu", "reversescale": True, "zmin": -limit, "zmax": limit, "showscale": False}
    panels.add(heading, [cells | scale])
    panels.axes(heading, x={"type": "category", "showgrid": False}, y=task_axis(law.tasks, labelled=True))
    return go.Figure(panels.spec())


def recommendations(law: MixingLaw, steps: int | None) -> pd.DataFrame:
    """For each loss, and for their mean, the weights to give notebook 03, or why there are none."""
    advice = {}
    for target in law.spearman.index:
        try:
            weights = law.recommend(target, steps)
            advice[target] = f"weights = {weights}" if len({*weights.values()}) > 1 else 'mixing = "uniform"'
        except CondsumError as error:
            advice[_loss_name(law, target)] = str(error)
    return pd.DataFrame({f"for the lowest {_after(steps)}": [*advice], "train with": [*advice.values()]})


def mixture_sliders(
    law: MixingLaw, params: ExploreParameters, steps: int | None, label: str = ""
) -> Explorer:
    """A slider per task, over the losses that the law predicts for that mixture."""
    presets = {"uniform": dict.fromkeys(law.tasks, round(1 / len(law.tasks), 3))}
    presets |= {
        f"best for {name}": law.recommend(name, steps) for name in law.spearman.index if law.is_trusted(name)
    }
    stops = [percent / 100 for percent in range(101)]
    sliders = {task: NumberSlider(task, weight, stops) for task, weight in presets["uniform"].items()}
    preset = control(widgets.Dropdown, "mixture", options=[*presets, _OWN])

    def move_sliders() -> None:
        for task, weight in presets.get(preset.value, {}).items():
            sliders[task].value = weight

    def draw(**_: object) -> Spec:
        weights = {task: slider.value for task, slider in sliders.items()}
        if presets.get(preset.value) != weights:
            preset.value = next((name for name in presets if presets[name] == weights), _OWN)
        return _predictions(law, weights, steps, label) | {
            "trainings": [{"mixing": "fixed", "weights": weights}]
        }

    def fallback() -> go.Figure:
        specs = {name: _predictions(law, weights, steps, label) for name, weights in presets.items()}
        return with_slider(specs, "mixture")

    preset.observe(lambda _: explorer.update(move_sliders), "value")  # first, or `draw` would undo the choice
    explorer: Explorer = Explorer("planner", params, {"start from": preset, **sliders}, draw, fallback)
    return explorer


def _predictions(law: MixingLaw, weights: Mapping[str, float], steps: int | None, label: str) -> Spec:
    mixtures = pd.DataFrame([weights, dict.fromkeys(weights, 1)])
    predicted, uniform = law.predict(mixtures, steps).to_numpy()
    spread = law.uncertainty(mixtures, steps).iloc[0]
    shares, changes = "share of batches", "predicted loss ± 1 s.d., against the uniform mixture's"
    panels = Panels(
        f"What the law predicts {_after(steps)}{label}",
        [[shares, changes]],
        int(1.5 * bar_height(law.losses)),
    )
    total, colours = sum(weights.values()), task_colours([*law.tasks, *law.losses])
    task_bars(panels, shares, {task: weight / total for task, weight in weights.items()}, ".1%")
    names = [
        plain(f"{_loss_name(law, name)}: {loss:.3f} ± {spread[name]:.3f}")
        for name, loss in zip(law.losses, predicted, strict=True)
    ]
    points = {
        "x": (predicted - uniform).round(4).tolist(),
        "y": list(range(len(names))),
        "error_x": {"array": spread.round(4).tolist(), "color": MUTED},
        "mode": "markers",
        "marker": {"color": [colours[name] for name in law.losses], "size": 10},
        "hovertemplate": "%{x:+.3f}<extra></extra>",
        "showlegend": False,
    }
    panels.add(changes, [points])
    ticks = {"tickvals": points["y"], "ticktext": names, "range": [len(names) - 0.5, -0.5], "side": "right"}
    panels.axes(changes, x={"tickformat": "+~g", "rangemode": "tozero"}, y=ticks | {"zeroline": False})
    return panels.spec()


def _after(steps: int | None) -> str:
    return "at the proxy runs' length" if steps is None else f"after {steps:,} steps"


def _loss_name(law: MixingLaw, name: str) -> str:
    return name if law.is_trusted(name) else f"{name} (poor fit)"
