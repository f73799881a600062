"""A figure that Python can redraw in place, and controls that redraw it."""

from collections.abc import Callable, Mapping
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
from condsum_lib.viz.panels import Spec
from condsum_lib.viz.tables import note

# An explorer is three outputs: this style, its widget and its static figure. The widget dies with its kernel,
# so a reopened notebook hides it. The static figure shows until the widget has drawn.
_WIDGET_OR_STATIC = """<style class="condsum-explorer">
.jp-OutputArea-child:has(.condsum-explorer),
.jp-OutputArea-child:has(.condsum-explorer) + :not(:has(.widget-vbox)),
.jp-OutputArea-child:has(.condsum-explorer) + :has(.js-plotly-plot) + * { display: none }
</style>"""


def is_attended() -> bool:
    """Whether a person ran this cell. Papermill and nbconvert tell the kernel that nobody can answer it."""
    kernel = getattr(get_ipython(), "kernel", None)
    return bool(kernel and kernel.get_parent().get("content", {}).get("allow_stdin"))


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
        display({"text/html": _WIDGET_OR_STATIC}, raw=True)
        display(self._widget())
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
