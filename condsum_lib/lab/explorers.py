"""The mixing lab of notebook 02, and notebook 03's picture of a run."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import ipywidgets as widgets
import plotly.graph_objects as go
from IPython.display import display

from condsum_lib.config import ExploreParameters, MtftParameters
from condsum_lib.config.training import MIXING_PARAMETERS
from condsum_lib.errors import CondsumError
from condsum_lib.lab import mixing as figures
from condsum_lib.lab.simulation import Curve, simulate
from condsum_lib.lab.theme import Panels, Spec, with_slider
from condsum_lib.lab.widgets import (
    Explorer,
    LiveFigure,
    NumberSlider,
    control,
    highlight_menu,
    is_attended,
    offer,
    refresh_explorers,
    static_output,
)
from condsum_lib.mixing import Mixer, mixer_for
from condsum_lib.mixing.mixers import MIXERS
from condsum_lib.mixing.trace import Trace
from condsum_lib.runs import Run, named_runs
from condsum_lib.runs.history import (
    alignment_map,
    is_example,
    remarks,
    runs_to_replay,
    task_ranking,
    trace_of,
)
from condsum_lib.runs.plan import PLAN
from condsum_lib.support.files import file_states
from condsum_lib.support.plugins import Plugin, brief, from_root, is_built_in

_SIMULATED_RULES = [rule for rule in MIXERS if rule not in ("fixed", "aligned")]
_POWERS_OF_TWO = [round(2 ** (n / 4), 2) for n in range(-4, 17)]
_MIXING_SETTINGS = [*MIXING_PARAMETERS, "steps_per_epoch", "warmup_epochs", "epochs", "batch_size"]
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
        settings |= {"tasks": list(sizes)} if sizes != size_sets[source] else {}
        figure = figures.static_rates(sizes, rates, steps * params.batch_size, f" ({source})")
        return figure | {"trainings": [settings]}

    def fallback() -> go.Figure:
        name, slider = list(numbers.items())[-1]
        values = sorted({1, 1.5, 2, 3, 4, 8, 16, slider.value})
        specs = {f"{value:g}": explorer.figure(**{name: value}) for value in values}
        return with_slider(specs, name, f"{slider.value:g}")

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
    explorer = Explorer(rule, params, controls, draw, fallback)
    return explorer


def simulator(scenarios: Mapping[str, Mapping[str, Curve]], params: ExploreParameters, *own: Any) -> Explorer:
    """The rules of `params.rules` and `own` side by side, on any of the named sets of learning curves.

    Every rule that a cell defines is offered too.
    """

    def draw(
        scenario: str, rules: Sequence[str], gamma: float, warmup_steps: int, interval: int, focus: str
    ) -> Spec:
        if not rules:
            raise CondsumError("Pick at least one rule.")
        warmup = math.ceil(warmup_steps / interval)
        epochs = max(1, round(params.steps / interval) - warmup)  # as a training has only whole ones
        settings = params.model_dump(include={"cap", "temperature", "max_passes", "batch_size"})
        settings |= {"gamma": gamma, "steps_per_epoch": interval, "warmup_epochs": warmup, "epochs": epochs}
        budget = {"warmup_steps": warmup_steps, "interval": interval, "batch_size": params.batch_size}
        budget |= {"steps": (warmup + epochs) * interval, "seed": params.seed}
        traces, trainings, problems = {}, [], []
        for rule in rules:
            try:
                training = MtftParameters.check({"mixing": named.get(rule, rule), **settings})
                traces[rule] = simulate(mixer_for(training), scenarios[scenario], **budget)
                trainings.append(_mixing_settings(training.result_parameters()))
            except CondsumError as error:  # the other rules can still be drawn
                problems.append(str(error))
        if not traces:
            raise CondsumError(" ".join(problems))
        noisy = [task for task, curve in scenarios[scenario].items() if curve.source_gain == 0]
        figure = figures.simulations(traces, noisy, focus if focus in scenarios[scenario] else None)
        return figure | {"problem": " ".join(problems), "trainings": trainings}

    def fallback() -> go.Figure:
        values = sorted({0, 1, 2, 4, 8, params.gamma})
        specs = {f"{gamma:g}": explorer.figure(gamma=gamma) for gamma in values}
        if problem := max(spec["problem"] for spec in specs.values()):
            raise CondsumError(problem)
        return with_slider(specs, "γ", f"{params.gamma:g}")

    def refresh() -> None:
        earlier = dict(rules.options)
        offer(rules, {name: name for name in [*_SIMULATED_RULES, *named, *_rules_of_cells()]})
        rules.value += tuple(name for name, _ in rules.options if name not in earlier)

    given = ExploreParameters.check({"rules": [*params.rules, *own]}).rules
    named = {brief(rule.data if isinstance(rule, Plugin) else rule): rule for rule in given}
    rules = control(widgets.SelectMultiple, "rules", rows=8)
    refresh()
    rules.value = list(named)
    unit = max(1, params.steps // 52)  # 250 of the paper's 13,000 steps, so the sliders start at its schedule
    curves = control(widgets.Dropdown, "curves", options=list(scenarios))
    intervals = range(unit, 16 * unit + 1, unit)
    controls = {
        "scenario": curves,
        "rules": rules,
        "gamma": NumberSlider("γ", params.gamma, [n / 4 for n in range(33)]),
        "warmup_steps": NumberSlider("warm-up steps", 12 * unit, range(0, params.steps + 1, unit)),
        "interval": NumberSlider("update every", 4 * unit, intervals, least=math.ceil(unit / 10)),
        "focus": highlight_menu(curves, lambda: scenarios[curves.value]),
    }
    explorer = Explorer("simulator", params, controls, draw, fallback, refresh)
    return explorer


def replay(params: ExploreParameters, label: str = "") -> Explorer:
    """The runs that `params.runs` matches, or else examples, alone or overlaid. Play rereads them."""
    found = _Runs(params)

    def draw(runs: Sequence[str], focus: str) -> Spec:
        chosen = {name: found.by_name[name] for name in runs or [min(found.by_name)]}
        traces, notes = [], list(found.remarks)
        for name, run in chosen.items():
            status = found.statuses[run]
            traces.append(replace(trace_of(run), name=name if status == "finished" else f"{name} ({status})"))
            if status == "running":  # so says a killed run too
                written = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(run.history_file.stat().st_mtime))
                notes.append(f"{name} reached step {traces[-1].steps:,} at {written}.")
        trainings = [_mixing_settings(run.manifest.parameters) for run in chosen.values()]
        figure = figures.run_curves(traces, _label_of(next(iter(chosen.values())), label), focus or None)
        return figure | {"notes": notes, "trainings": trainings}

    def fallback() -> go.Figure:
        names = list(found.by_name)[:_FALLBACK_RUNS]
        return with_slider({str(n): draw([name], "") for n, name in enumerate(names, 1)}, "run")

    def refresh() -> None:
        found.reread()
        offer(runs, found.options(found.by_name))

    runs = control(widgets.SelectMultiple, "runs", rows=8)
    runs.layout.width = "600px"
    refresh()
    examples = {
        run.manifest.parameters["mixing"]: name for name, run in found.by_name.items() if is_example(run)
    }
    runs.value = [examples[rule] for rule in ("temperature", "adaptive") if examples] or runs.value
    focus = highlight_menu(runs, lambda: [task for name in runs.value for task in found.trace(name).rates])
    # The browser's clock drives this, so the kernel needs no thread.
    tick = widgets.Play(interval=3000, max=10**9, show_repeat=False, tooltip="Follow runs that are going")
    tick.layout.margin = "2px 0 2px 130px"
    tick.observe(refresh_explorers, "value")
    return Explorer("replay", params, {"runs": runs, "focus": focus, "tick": tick}, draw, fallback, refresh)


def updates(params: ExploreParameters, label: str = "") -> Explorer:
    """Each term of a replayed run's rule, at a chosen update, whose rates it gives as fixed weights."""
    found = _Runs(params)

    def draw(run: str | None, update: int) -> Spec:
        if run is None:
            panels = Panels("No run has finished an epoch.", [[""]], row_height=10)
            panels.axes("", x={"visible": False}, y={"visible": False})
            return panels.spec()
        trace = found.trace(run)
        weights = {task: round(rate, 4) for task, rate in trace.updates[update]["rates"].items()}
        figure = figures.update_terms(trace, update, _label_of(found.by_name[run], label))
        return figure | {"trainings": [{"mixing": "fixed", "weights": weights}]}

    def fallback() -> go.Figure:
        numbers = range(1, update.max + 1, math.ceil(update.max / _FALLBACK_UPDATES))
        return with_slider({str(n): draw(run.value, n) for n in numbers}, "update", str(numbers[-1]))

    def fit_slider(change: object = None) -> None:
        """It goes to a new run's last update, and follows a running one until it is moved."""
        follows = change or update.value == update.max
        update.max = len(found.trace(run.value).updates) - 1 if run.value else 1
        update.value = update.max if follows else update.value

    def refresh() -> None:
        found.reread()
        updated = [name for name in found.by_name if len(found.trace(name).updates) > 1]
        adaptive_first = sorted(updated, key=lambda name: not found.trace(name).updates[-1]["terms"])
        offer(run, found.options(adaptive_first))
        fit_slider()

    run, update = (
        control(widgets.Dropdown, "run"),
        control(widgets.IntSlider, "update", value=1, min=1, max=1),
    )
    run.layout.width = "600px"
    refresh()
    run.observe(fit_slider, "value")
    return Explorer("updates", params, {"run": run, "update": update}, draw, fallback, refresh)


class _Runs:
    """The runs to replay, as of the last `reread`."""

    def __init__(self, params: ExploreParameters) -> None:
        self._out_dir, self._pattern = params.out_path, params.runs
        self._files: object = None

    def reread(self) -> None:
        runs = runs_to_replay(self._out_dir, self._pattern)
        files = file_states([self._out_dir / PLAN, *(run.manifest_file for run in runs)])
        if files == self._files:  # checking each run against its study is too slow to do every few seconds
            return
        self._files, self.remarks = files, remarks(self._out_dir, self._pattern)
        # Only its study knows that a run whose process died has failed.
        known = {each.run: each.status for each in named_runs(self._out_dir, self._pattern)}
        self.statuses = {run: known.get(run, run.manifest.status) for run in runs}
        names = [trace_of(run).name for run in runs]  # a glob may match several studies, each with its names
        distinct = {
            name if names.count(name) == 1 else f"{name} in {from_root(run.out_dir)}": run
            for name, run in zip(names, runs, strict=True)
        }
        self.by_name = dict(sorted(distinct.items()))

    def trace(self, name: str) -> Trace:
        return replace(trace_of(self.by_name[name]), name=name)

    def options(self, names: Iterable[str]) -> dict[str, str]:
        return {f"{self.statuses[self.by_name[name]]}: {name}": name for name in names}


def _rules_of_cells() -> list[str]:
    classes = {
        name: value for name, value in vars(sys.modules["__main__"]).items() if isinstance(value, type)
    }
    rules = [name for name, cls in classes.items() if issubclass(cls, Mixer) and not is_built_in(cls)]
    return [name for name in rules if name[0].isupper()]


def _mixing_settings(parameters: Mapping[str, Any]) -> dict[str, Any]:
    settings = {name: parameters[name] for name in _MIXING_SETTINGS if name in parameters}
    return {name: value for name, value in settings.items() if value or name != "target_task"}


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


def _label_of(run: Run, label: str) -> str:
    """A label describes the user's data, which the examples did not train on."""
    return " (example)" if is_example(run) else label
