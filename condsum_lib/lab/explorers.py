"""The mixing lab of notebook 02, and notebook 03's picture of a run."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import ipywidgets as widgets
import plotly.graph_objects as go
from IPython.display import display

from condsum_lib.config import ExploreParameters, MtftParameters
from condsum_lib.errors import CondsumError
from condsum_lib.lab import mixing as figures
from condsum_lib.lab.simulation import Curve, simulate
from condsum_lib.lab.theme import Spec, with_slider
from condsum_lib.lab.widgets import (
    Explorer,
    LiveFigure,
    NumberSlider,
    control,
    highlight_menu,
    is_attended,
    static_output,
)
from condsum_lib.mixing import mixer_for
from condsum_lib.mixing.mixers import MIXERS
from condsum_lib.runs import Run
from condsum_lib.runs.history import alignment_map, is_example, runs_to_replay, task_ranking, trace_of
from condsum_lib.support.plugins import Plugin, brief, from_root

_SIMULATED_RULES = [rule for rule in MIXERS if rule not in ("fixed", "aligned")]
_POWERS_OF_TWO = [round(2 ** (n / 4), 2) for n in range(-4, 17)]
_FALLBACK_RUNS, _FALLBACK_UPDATES = 16, 30  # a report has room for this many frames


def static_rules(
    size_sets: Mapping[str, Mapping[str, int]], params: ExploreParameters, rule: str = "temperature"
) -> Explorer:
    """A rule that reads only sizes, temperature or unimax, on any of the named sets of them."""

    def draw(source: str, tasks: Sequence[str], steps: int, **numbers: float) -> Spec:
        selected = {task: size for task, size in size_sets[source].items() if task in tasks}
        sizes, epochs = selected or size_sets[source], math.gcd(steps, 10)
        length = {"steps_per_epoch": steps // epochs, "warmup_epochs": 0, "epochs": epochs}
        settings = {"mixing": rule, **numbers, **length, "batch_size": params.batch_size}
        rates = mixer_for(MtftParameters.check(settings)).first_rates(sizes)
        return figures.static_rates(sizes, rates, steps * params.batch_size, f" ({source})")

    def fallback() -> go.Figure:
        name, chosen = list(numbers)[-1], {name: control.value for name, control in controls.items()}
        values = sorted({1, 1.5, 2, 3, 4, 8, 16, chosen[name]})
        specs = {f"{value:g}": draw(**chosen | {name: value}) for value in values}
        return with_slider(specs, name, f"{chosen[name]:g}")

    source = control(widgets.Dropdown, "sizes", options=list(size_sets))
    tasks = control(widgets.SelectMultiple, "tasks", rows=7)

    def offer_tasks(change: object = None) -> None:
        tasks.options = tasks.value = list(size_sets[source.value])

    offer_tasks()
    source.observe(offer_tasks, "value")
    numbers = {
        "cap": NumberSlider("cap", params.cap, [round(2 ** (n / 4)) for n in range(20, 77)], least=1),
        "temperature": NumberSlider("T", params.temperature, _POWERS_OF_TWO, least=0.1),
    }
    if rule == "unimax":
        numbers = {"max_passes": NumberSlider("max passes", params.max_passes, _POWERS_OF_TWO, least=0.1)}
    steps = NumberSlider("steps", params.steps, range(500, 50_001, 500), least=1)
    controls = {"source": source, "tasks": tasks, **numbers, "steps": steps}
    return Explorer(controls, draw, fallback)


def simulator(scenarios: Mapping[str, Mapping[str, Curve]], params: ExploreParameters, *own: Any) -> Explorer:
    """The rules of `params.rules` and `own`, side by side, on any of the named sets of learning curves."""

    def draw(scenario: str, rules: Sequence[str], gamma: float, focus: str | None, **timing: int) -> Spec:
        if not rules:
            raise CondsumError("Pick at least one rule.")
        settings = params.model_dump(include={"cap", "temperature", "max_passes", "batch_size"})
        settings |= {"gamma": gamma, "steps_per_epoch": params.steps, "warmup_epochs": 0, "epochs": 1}
        budget = {"steps": params.steps, "batch_size": params.batch_size, "seed": params.seed, **timing}
        traces, problems = {}, []
        for rule in rules:
            try:
                mixer = mixer_for(MtftParameters.check({"mixing": named.get(rule, rule), **settings}))
                traces[rule] = simulate(mixer, scenarios[scenario], **budget)
            except CondsumError as error:  # the other rules can still be drawn
                problems.append(str(error))
        if not traces:
            raise CondsumError(" ".join(problems))
        noisy = [task for task, curve in scenarios[scenario].items() if curve.source_gain == 0]
        figure = figures.simulations(traces, noisy, focus if focus in scenarios[scenario] else None)
        return figure | {"problem": " ".join(problems)}

    def fallback() -> go.Figure:
        values = sorted({0, 1, 2, 4, 8, params.gamma})
        chosen = {name: control.value for name, control in controls.items()}
        specs = {f"{gamma:g}": draw(**{**chosen, "gamma": gamma}) for gamma in values}
        if problem := max(spec.pop("problem") for spec in specs.values()):
            raise CondsumError(problem)
        return with_slider(specs, "γ", f"{params.gamma:g}")

    given = ExploreParameters.check({"rules": [*params.rules, *own]}).rules
    named = {brief(rule.data if isinstance(rule, Plugin) else rule): rule for rule in given}
    shown = list(named)
    unit = max(1, params.steps // 52)  # 250 of the paper's 13,000 steps, so the sliders start at its schedule
    offered = list(dict.fromkeys([*_SIMULATED_RULES, *shown]))
    curves = control(widgets.Dropdown, "curves", options=list(scenarios))
    intervals = range(unit, 16 * unit + 1, unit)
    controls = {
        "scenario": curves,
        "rules": control(widgets.SelectMultiple, "rules", options=offered, value=shown, rows=8),
        "gamma": NumberSlider("γ", params.gamma, [n / 4 for n in range(33)]),
        "warmup_steps": NumberSlider("warm-up steps", 12 * unit, range(0, params.steps + 1, unit)),
        "interval": NumberSlider("update every", 4 * unit, intervals, least=math.ceil(unit / 10)),
        "focus": highlight_menu(curves, lambda: scenarios[curves.value]),
    }
    return Explorer(controls, draw, fallback)


def replay(params: ExploreParameters, label: str = "") -> Explorer:
    """The runs that `params.runs` matches, or else examples, alone or overlaid. Play rereads them."""
    found: dict[str, Run] = {}

    def draw(runs: Sequence[str], focus: str | None, tick: int) -> Spec:
        names = [name for name in runs if name in found] or [min(found)]
        traces = [replace(trace_of(found[name]), name=name) for name in names]
        return figures.run_curves(traces, _label_of(found[names[0]], label), focus)

    def fallback() -> go.Figure:
        names = sorted(found)[:_FALLBACK_RUNS]
        return with_slider({str(n): draw([name], None, 0) for n, name in enumerate(names, 1)}, "run")

    def refresh(change: object = None) -> None:
        found.clear()
        found.update(_by_name(runs_to_replay(params.out_path, params.runs)))
        if tuple(names := sorted(found)) != runs.options:
            chosen, runs.options = runs.value, names
            runs.value = [name for name in chosen if name in names] or names[:1]

    runs = control(widgets.SelectMultiple, "runs", rows=8)
    # The browser's clock drives this, so the kernel needs no thread.
    tick = widgets.Play(interval=3000, max=10**9, show_repeat=False, tooltip="Follow runs that are going")
    refresh()
    tick.observe(refresh, "value")
    focus = highlight_menu(
        runs, lambda: [task for name in runs.value for task in trace_of(found[name]).rates]
    )
    return Explorer({"runs": runs, "focus": focus, "tick": tick}, draw, fallback)


def updates(runs: Sequence[Run], label: str = "") -> Explorer:
    """Each term of a run's rule, at a chosen update. The runs must have finished an epoch."""

    def draw(run: Run, update: int) -> Spec:
        trace = trace_of(run)
        return figures.update_terms(trace, min(update, len(trace.updates) - 1), _label_of(run, label))

    def fallback() -> go.Figure:
        numbers = range(1, update.max + 1, math.ceil(update.max / _FALLBACK_UPDATES))
        return with_slider({str(n): draw(run.value, n) for n in numbers}, "update", str(numbers[-1]))

    def fit_slider(change: object = None) -> None:
        update.max = update.value = len(trace_of(run.value).updates) - 1

    def has_static_rule(run: Run) -> bool:
        return not trace_of(run).updates[-1]["terms"]

    adaptive_first = sorted(runs, key=has_static_rule)
    run = control(widgets.Dropdown, "run", options=[(trace_of(run).name, run) for run in adaptive_first])
    update = control(widgets.IntSlider, "update", value=1, min=1)
    fit_slider()
    run.observe(fit_slider, "value")
    return Explorer({"run": run, "update": update}, draw, fallback)


def run_figure(run: Run, label: str = "") -> go.Figure:
    return go.Figure(_run_spec(run, label))


def _run_spec(run: Run, label: str) -> Spec:
    if run.manifest.method.is_multi_task:
        return figures.run_curves([trace_of(run)], label)
    return figures.one_task_curves(trace_of(run), label)


def alignment_figure(run: Run, label: str = "") -> go.Figure:
    title = trace_of(run).name + _label_of(run, label)
    return go.Figure(figures.task_alignment(task_ranking(run), alignment_map(run), title))


@contextmanager
def watching(label: str = "") -> Iterator[Callable[[Run], None] | None]:
    """A `watch` for `fit` that draws the run as it trains, if anyone is there to see it."""
    if not is_attended():
        yield None
        return
    live, next_drawing, watched = LiveFigure(), 0.0, None
    display_handle = display(live, display_id=True)

    def watch(run: Run) -> None:
        nonlocal next_drawing, watched
        watched = run
        if (start := time.monotonic()) >= next_drawing:
            live.show(_run_spec(run, label))
            # Drawing should take 2% of the time at most, but one slow drawing must not stall the picture.
            next_drawing = start + min(max(2, 50 * (time.monotonic() - start)), 20)

    last_output: dict[str, Any] = {"text/html": ""}
    try:
        yield watch
    except BaseException:  # the next cell will not draw the run, so this one shows how far it came
        if watched:
            last_output = static_output(run_figure(watched, label))
        raise
    finally:
        display_handle.update(last_output, raw=True)
        live.close()


def _by_name(runs: Sequence[Run]) -> dict[str, Run]:
    """A glob may match the runs of several studies, and each study names its own."""
    names = [trace_of(run).name for run in runs]
    return {
        name if names.count(name) == 1 else f"{name} in {from_root(run.out_dir)}": run
        for name, run in zip(names, runs, strict=True)
    }


def _label_of(run: Run, label: str) -> str:
    """A label describes the user's data, which the examples did not train on."""
    return " (example)" if is_example(run) else label
