"""A figure that Python can redraw in place, and the menus and sliders that redraw it."""

import json
import math
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import redirect_stdout, suppress
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as widgets
import plotly.graph_objects as go
import traitlets
import yaml
from IPython import get_ipython
from IPython.display import display
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs
from pydantic import BaseModel

from condsum_lib.config import ExploreParameters
from condsum_lib.errors import CondsumError
from condsum_lib.lab.tables import note, text_block
from condsum_lib.lab.theme import Spec
from condsum_lib.support.files import write_json

# An explorer is four outputs: this style, its widget, and a static copy of its figure and of its text. The
# widget dies with its kernel, so a reopened notebook hides it. The copy shows until the widget has drawn.
_WIDGET_OR_STATIC = """<style class="condsum-explorer">
.jp-OutputArea-child:has(.condsum-explorer),
.jp-OutputArea-child:has(.condsum-explorer) + :not(:has(.widget-vbox)),
.jp-OutputArea-child:has(.condsum-explorer) + :has(.js-plotly-plot) + *,
.jp-OutputArea-child:has(.condsum-explorer) + :has(.js-plotly-plot) + * + * { display: none }
</style>"""
_CODE = (
    "margin:0;padding:6px 10px;border:1px solid #8886;border-radius:4px;font-size:12px;line-height:1.4;"
    "white-space:pre-wrap;word-break:normal;max-width:32em;user-select:all"
)
_REST = 0.5  # seconds that the controls must rest before the copy is made, so that no drag waits for it
_THOUSANDS = r"[1-9]\d{0,2}([, ]\d{3})+"


def is_attended() -> bool:
    """Whether a person ran this cell. Papermill and nbconvert tell the kernel that nobody can answer it."""
    kernel = getattr(get_ipython(), "kernel", None)
    return bool(kernel and kernel.get_parent().get("content", {}).get("allow_stdin"))


def display_widget(box: widgets.VBox) -> None:
    display({"text/html": _WIDGET_OR_STATIC}, raw=True)
    display(box)


def static_output(figure: go.Figure | Spec) -> dict[str, Any]:
    """A figure as a notebook stores it, which needs no kernel."""
    return {"application/vnd.plotly.v1+json": json.loads(to_json_plotly(figure)), "text/plain": "A figure"}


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


class _Kept(BaseModel):
    parameters: dict[str, Any]
    controls: dict[str, Any]  # those that were moved


class Explorer:
    """A figure with controls in JupyterLab. Elsewhere, a static fallback whose slider needs no kernel.

    What it shows is kept twice: in the notebook's outputs, to be seen without a kernel, and in a file, from
    which the controls start when the cell runs again.
    """

    def __init__(
        self,
        name: str,
        params: ExploreParameters,
        controls: Mapping[str, widgets.Widget],
        draw: Callable[..., Spec],
        fallback: Callable[[], go.Figure],
        refresh: Callable[[], None] | None = None,
    ) -> None:
        """`draw` takes each control's value by its name, and `refresh` rereads what the controls offer.

        A drawing may hold a "problem", "notes", and "trainings": notebook 03's parameters for what it shows.
        """
        self.controls, self.draw, self.fallback, self.refresh = controls, draw, fallback, refresh
        self._file = params.out_path / "lab" / f"{name}.json"
        self._parameters, self._start = params.model_dump(mode="json"), self.values
        self._view: _View | None = None
        self._lock, self._is_updating = threading.RLock(), False  # widgets' messages have their own thread
        self._keeping: threading.Timer | None = None
        for key in self._start:
            controls[key].observe(lambda _: self.update(), "value")
        _explorers[name] = self

    @property
    def values(self) -> dict[str, Any]:
        return {key: each.value for key, each in self.controls.items() if not isinstance(each, widgets.Play)}

    def figure(self, **changes: Any) -> Spec:
        return self.draw(**self.values | changes)

    def update(self, change: Callable[[], object] = lambda: None) -> None:
        """Make a change and then draw once, however many controls it moves."""
        with self._lock:
            if self._is_updating:
                return
            self._is_updating = True
            try:
                change()
                figure = self.figure()
            except Exception as error:  # it would otherwise go to a hidden log
                figure = {"problem": str(error) if isinstance(error, CondsumError) else repr(error)}
            finally:
                self._is_updating = False
            if self._view:
                self._view.show(figure)
                if self._keeping:
                    self._keeping.cancel()
                self._keeping = threading.Timer(_REST, self._keep, [self._view])
                self._keeping.start()

    def _ipython_display_(self) -> None:
        if not is_attended():
            display(*map(note, self.figure().get("notes", [])))
            display(static_output(self.fallback()), raw=True)
            return
        self._view = _View(self.controls.values(), reset=lambda: self.update(lambda: self._set(self._start)))
        with self._lock:
            self.update(self._restore)
            self._stored = self.values
        get_ipython().events.register("post_run_cell", _after_any_cell)

    def _set(self, values: Mapping[str, Any]) -> None:
        for key, control in self.controls.items():
            with suppress(KeyError, traitlets.TraitError):  # a run or a rule may have gone
                control.value = values[key]

    def _restore(self) -> None:
        """A control goes back to where it was left, unless its parameter has been edited since."""
        with suppress(OSError, ValueError):  # the next move replaces a damaged file
            kept = _Kept.model_validate_json(self._file.read_bytes())
            edited = [key for key, value in self._parameters.items() if kept.parameters.get(key) != value]
            self._set({key: value for key, value in kept.controls.items() if key not in edited})

    def _keep(self, view: "_View") -> None:
        with self._lock:
            view.copy_to_notebook()
            if (values := self.values) != self._stored:
                self._stored = values
                moved = {key: value for key, value in values.items() if value != self._start[key]}
                with suppress(OSError, CondsumError):  # someone else's study may be read-only
                    write_json(self._file, dict(_Kept(parameters=self._parameters, controls=moved)))


_explorers: dict[str, Explorer] = {}  # the latest of each name


def refresh_explorers(change: object = None) -> None:
    """Let every explorer see the runs and rules that there are by now."""
    for explorer in list(_explorers.values()):
        if explorer.refresh:
            explorer.update(explorer.refresh)


def _after_any_cell(result: object) -> None:
    with redirect_stdout(None):  # what a rule prints is no output of that cell
        refresh_explorers()


class _View:
    """Displays an explorer's outputs, and updates them in place."""

    def __init__(self, controls: Iterable[widgets.Widget], reset: Callable[[], None]) -> None:
        self._controls, self._live, self._text = list(controls), LiveFigure(), widgets.HTML()
        self._problem = widgets.HTML(style={"text_color": "#b42318"})
        button = widgets.Button(description="Reset", layout={"width": "80px", "margin": "2px 0 2px 130px"})
        button.on_click(lambda _: reset())
        lists = [control for control in self._controls if isinstance(control, widgets.SelectMultiple)]
        others = widgets.VBox([*(control for control in self._controls if control not in lists), button])
        display_widget(widgets.VBox([widgets.HBox([others, *lists]), self._problem, self._live, self._text]))
        self._copies = [display({"text/html": ""}, raw=True, display_id=True) for _ in ("figure", "text")]
        self._drawn: tuple[Spec, str] = {}, ""
        self._copied = self._drawn

    def show(self, figure: Spec) -> None:
        problem, text = figure.get("problem"), "".join(note(each).data for each in figure.get("notes", []))
        self._problem.value = note(problem).data if problem else ""
        self._text.value = text + lines_to_paste(figure.get("trainings", []))
        if "data" in figure:
            plot = {"data": figure["data"], "layout": figure["layout"]}
            self._live.show(plot)
            self._drawn = plot, note(self._caption()).data + self._problem.value + self._text.value

    def copy_to_notebook(self) -> None:
        if self._drawn != self._copied:
            plot, text = self._copied = self._drawn
            for copy, output in zip(self._copies, [static_output(plot), {"text/html": text}], strict=True):
                copy.update(output, raw=True)

    def _caption(self) -> str:
        """The figure itself names what the lists have chosen."""
        named = [each for each in self._controls if each.description and not isinstance(each.value, tuple)]
        settings = [f"{each.description} = {getattr(each, 'label', each.value)}" for each in named]
        return f"Left at: {'; '.join(settings)}. Run the notebook to go on from here."


def lines_to_paste(trainings: Sequence[Mapping[str, Any]]) -> str:
    """Each training's parameters as Python and as YAML. A click selects a whole block."""

    def as_yaml(name: str, value: Any) -> str:
        return yaml.safe_dump({name: value}, default_flow_style=True, sort_keys=False, width=math.inf)[1:-2]

    def blocks(heading: str, line: Callable[[str, Any], str]) -> str:
        texts = ["\n".join(line(*setting) for setting in training.items()) for training in trainings]
        code = "".join(f'<pre style="{_CODE}">{escape(text)}</pre>' for text in texts)
        return f'<div>{heading}<div style="display:flex;flex-wrap:wrap;gap:6px">{code}</div></div>'

    both = blocks("For notebook 03", "{} = {!r}".format) + blocks("For a study's 03_train_mtft.yaml", as_yaml)
    return (
        text_block(f'<div style="display:flex;flex-wrap:wrap;gap:4px 24px">{both}</div>') if trainings else ""
    )


class NumberSlider(widgets.HBox):
    """A slider over some values, with a box that takes any number from `least` up, exactly as it is typed.

    A plain slider would round the typed number to its own steps, and read 20,000 as 20.
    """

    value = traitlets.Union([traitlets.Int(), traitlets.Float()], default_value=None, allow_none=True)

    def __init__(self, name: str, value: float, stops: Sequence[float], least: float = 0) -> None:
        """If the stops are whole numbers, so is the value."""
        self._stops, self._least, self._is_whole = stops, least, isinstance(stops[-1], int)
        self._slider = control(widgets.IntSlider, name, max=len(stops) - 1, readout=False)
        self._box = widgets.Text(continuous_update=False, layout={"width": "80px"})
        self._hint = widgets.Label(style={"text_color": "#b42318"}, layout={"flex": "none"})
        super().__init__([self._slider, self._box, self._hint])
        self.description, self.value = name, value
        self._slider.observe(self._on_slide, "value")
        self._box.observe(self._on_type, "value")

    @traitlets.observe("value")
    def _show(self, change: object) -> None:
        self._slider.value = self._nearest_stop()
        self._box.value = f"{self.value:,}" if self._is_whole else f"{self.value:.10g}"
        self._hint.value = ""

    def _on_slide(self, change: object) -> None:
        if self._slider.value != self._nearest_stop():
            self.value = self._stops[self._slider.value]

    def _on_type(self, change: object) -> None:
        text = self._box.value.strip()
        if re.fullmatch(_THOUSANDS, text):  # as a fraction, 1,500 has two readings, and so is refused
            text = re.sub("[, ]", "", text) if self._is_whole else ""
        try:
            number = float(text if self._is_whole else text.replace(",", "."))
        except ValueError:
            number = math.nan
        if self._least <= number < math.inf and (number.is_integer() or not self._is_whole):
            self._hint.value = ""
            self.value = int(number) if self._is_whole else number
        else:
            kind = "a whole number" if self._is_whole else "a number"
            self._hint.value = f"Not used. Type {kind} ≥ {self._least:g}, without commas."

    def _nearest_stop(self) -> int:
        return min(range(len(self._stops)), key=lambda index: abs(self._stops[index] - self.value))


def control(kind: Any, name: str, **options: Any) -> Any:
    return kind(description=name, style={"description_width": "120px"}, layout={"width": "400px"}, **options)


def offer(menu: widgets.Dropdown | widgets.SelectMultiple, options: Mapping[str, Any]) -> None:
    """Give a menu these values by their labels. Its choice stays if it is among them, else is the first."""
    chosen, values = menu.value, list(options.values())
    if list(options.items()) != list(menu.options):
        menu.options = list(options.items())
        if isinstance(menu, widgets.SelectMultiple):
            menu.value = [value for value in chosen if value in values] or values[:1]
        elif values:
            menu.index = values.index(chosen) if chosen in values else 0


def highlight_menu(source: widgets.Widget, tasks: Callable[[], Iterable[str]]) -> widgets.Dropdown:
    """A menu of `tasks()`, which change with the control `source`."""
    menu = control(widgets.Dropdown, "highlight")

    def offer_tasks(change: object = None) -> None:
        if names := sorted(set(tasks())):
            offer(menu, {"all tasks": ""} | {name: name for name in names})

    offer_tasks()
    source.observe(offer_tasks, "value")
    return menu
