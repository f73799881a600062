"""The lab's menus and sliders."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import ipywidgets as widgets
import traitlets

_THOUSANDS_SEPARATOR = r"(?<=\d)[, ](?=\d{3}(?!\d))"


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
