"""A figure that Python can redraw in place, and the menus and sliders that redraw it."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as widgets
import plotly.graph_objects as go
import traitlets
from IPython import get_ipython
from IPython.display import display
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from condsum_lib.errors import CondsumError
from condsum_lib.lab.tables import note
from condsum_lib.lab.theme import Spec

# An explorer is three outputs: this style, its widget and its static figure. The widget dies with its kernel,
# so a reopened notebook hides it. The static figure shows until the widget has drawn.
_WIDGET_OR_STATIC = """<style class="condsum-explorer">
.jp-OutputArea-child:has(.condsum-explorer),
.jp-OutputArea-child:has(.condsum-explorer) + :not(:has(.widget-vbox)),
.jp-OutputArea-child:has(.condsum-explorer) + :has(.js-plotly-plot) + * { display: none }
</style>"""

_THOUSANDS_SEPARATOR = r"(?<=\d)[, ](?=\d{3}(?!\d))"


def is_attended() -> bool:
    """Whether a person ran this cell. Papermill and nbconvert tell the kernel that nobody can answer it."""
    kernel = getattr(get_ipython(), "kernel", None)
    return bool(kernel and kernel.get_parent().get("content", {}).get("allow_stdin"))


def display_widget(box: widgets.VBox) -> None:
    display({"text/html": _WIDGET_OR_STATIC}, raw=True)
    display(box)


def static_output(figure: go.Figure) -> dict[str, Any]:
    """A figure as a notebook stores it, which needs no kernel."""
    return {"application/vnd.plotly.v1+json": figure.to_plotly_json(), "text/plain": "A figure"}


class LiveFigure(anywidget.AnyWidget):
    """Unlike plotly's FigureWidget, this takes a whole figure in one message, for plotly.js to diff.

    If a busy browser needs over two seconds to load an anywidget, that widget gets no later message. So this
    one is small, and reads plotly.js and the figure from plain widgets, which are never displayed.
    """

    _esm = Path(__file__).with_name("live.js").read_text(encoding="utf-8")
    sources = traitlets.Dict().tag(sync=True)

    def __init__(self) -> None:
        self._figure = widgets.Label("{}")
        super().__init__(sources={"library": _plotly_js().model_id, "figure": self._figure.model_id})

    def show(self, figure: Spec) -> None:
        self._figure.value = to_json_plotly(figure)


@cache
def _plotly_js() -> widgets.Label:
    return widgets.Label(get_plotlyjs())


class Explorer:
    """A figure with controls in JupyterLab. Elsewhere, a static fallback whose slider needs no kernel."""

    def __init__(
        self,
        controls: Mapping[str, widgets.Widget],
        draw: Callable[..., Spec],
        fallback: Callable[[], go.Figure],
    ) -> None:
        """`draw` takes each control's value, under the control's name. A figure's "problem" is shown too."""
        self.controls, self.draw, self.fallback = controls, draw, fallback

    def figure(self) -> Spec:
        return self.draw(**{name: control.value for name, control in self.controls.items()})

    def _ipython_display_(self) -> None:
        if not is_attended():
            display(static_output(self.fallback()), raw=True)
            return
        display_widget(self._widget())
        with suppress(CondsumError):  # the widget shows the problem, beside the controls that may solve it
            display(static_output(self.fallback()), raw=True)

    def _widget(self) -> widgets.Widget:
        live, problem = LiveFigure(), widgets.HTML(style={"text_color": "#b42318"})

        def redraw(change: object = None) -> None:
            try:
                figure = self.figure()
                message = figure.pop("problem", "")
                live.show(figure)
            except Exception as error:  # it would otherwise go to a hidden log
                message = str(error) if isinstance(error, CondsumError) else repr(error)
            problem.value = note(message).data if message else ""

        for control in self.controls.values():
            control.observe(redraw, "value")
        redraw()
        lists = [control for control in self.controls.values() if isinstance(control, widgets.SelectMultiple)]
        others = [control for control in self.controls.values() if control not in lists]
        return widgets.VBox([widgets.HBox([widgets.VBox(others), *lists]), problem, live])


class NumberSlider(widgets.HBox):
    """A slider over some values, with a box that takes any number from `least` up, exactly as it is typed.

    A plain slider would round the typed number to its own steps, and read 20,000 as 20.
    """

    value = traitlets.Any()

    def __init__(self, name: str, value: float, stops: Sequence[float], least: float = 0) -> None:
        """If the stops are whole numbers, so is the value."""
        self._stops, self._least, self._is_whole = stops, least, isinstance(stops[-1], int)
        self._slider = control(widgets.IntSlider, name, max=len(stops) - 1, readout=False)
        self._box = widgets.Text(continuous_update=False, layout={"width": "80px"})
        self._hint = widgets.Label(style={"text_color": "#b42318"}, layout={"flex": "none"})
        super().__init__([self._slider, self._box, self._hint])
        self.value = value
        self._slider.observe(self._on_slide, "value")
        self._box.observe(self._on_type, "value")

    @traitlets.observe("value")
    def _show(self, change: object) -> None:
        self._slider.value = self._nearest_stop()
        self._box.value = f"{self.value:,}".removesuffix(".0")

    def _on_slide(self, change: object) -> None:
        if self._slider.value != self._nearest_stop():
            self.value = self._stops[self._slider.value]

    def _on_type(self, change: object) -> None:
        try:
            number = float(re.sub(_THOUSANDS_SEPARATOR, "", self._box.value))
        except ValueError:
            number = math.nan
        if self._least <= number < math.inf and (number.is_integer() or not self._is_whole):
            self._hint.value = ""
            self.value = int(number) if self._is_whole else number
        else:
            kind = "a whole number" if self._is_whole else "a number"
            self._hint.value = f"Not used. Type {kind} ≥ {self._least:g}."

    def _nearest_stop(self) -> int:
        return min(range(len(self._stops)), key=lambda index: abs(self._stops[index] - self.value))


def control(kind: Any, name: str, **options: Any) -> Any:
    return kind(description=name, style={"description_width": "120px"}, layout={"width": "400px"}, **options)


def highlight_menu(source: widgets.Widget, tasks: Callable[[], Iterable[str]]) -> widgets.Dropdown:
    """A menu of `tasks()`, which change with the control `source`."""
    menu = control(widgets.Dropdown, "highlight")

    def offer(change: object = None) -> None:
        chosen, names = menu.value, sorted(set(tasks()))
        menu.options = [("all tasks", None), *zip(names, names, strict=True)]
        menu.index = names.index(chosen) + 1 if chosen in names else 0

    offer()
    source.observe(offer, "value")
    return menu
