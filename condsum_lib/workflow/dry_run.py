"""`condsum run --dry-run`: what would run and what it would cost. Nothing is written or downloaded."""

import re
import shutil
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from condsum_lib.config import EvaluateParameters
from condsum_lib.config.training import TrainingParameters
from condsum_lib.errors import CondsumError
from condsum_lib.support.plugins import load_class
from condsum_lib.systems import System, system_of
from condsum_lib.systems.entries import check_entries
from condsum_lib.workflow.listing import size_text
from condsum_lib.workflow.notebooks import read_notebook
from condsum_lib.workflow.resources import holds_one_of, resources
from condsum_lib.workflow.runner import preview
from condsum_lib.workflow.stage import Stage
from condsum_lib.workflow.study import Study

_MODEL_BYTES = 4  # per weight, in fp32
# Per weight: two checkpoints, each with the weights and AdamW's two moments, and two sets of best weights.
_CHECKPOINT_BYTES = (2 * 3 + 2) * _MODEL_BYTES


class _Cost(NamedTuple):
    steps: int | None  # None until the data is built
    weights: int | None  # None until the model is fetched


def dry_run_lines(study: Study, selected: Sequence[Stage]) -> list[str]:
    reasons = preview(study, selected)
    due = [stage for stage, reason in reasons.items() if reason]
    costs = check_stages(due)
    lines = []
    for stage, reason in reasons.items():
        cost = f": {_cost_text(costs[stage])}" if stage in costs else ""
        lines.append(
            f"run   {stage.label} ({reason}){cost}" if reason else f"skip  {stage.label} (up to date)"
        )
    for resource in resources(selected):
        if not resource.is_here:
            lines.append(f"lacks {resource.name}" + (" (`condsum fetch` gets it)" if resource.fetch else ""))
    if costs:
        lines += _totals(list(costs.values()), study.out_path)
    return [*lines, f"Nothing was run. The output would go to {study.out_path}"]


def check_stages(stages: Sequence[Stage]) -> dict[Stage, _Cost]:
    """Refuse a missing plug-in or an unsupported model. Returns the cost of each stage that trains."""
    # A grid names the same few classes and models many times.
    require_plugin, weights = cache(_require_plugin), cache(_weights)
    costs = {}
    for stage in stages:
        params = stage.params
        try:
            for spec, role in stage.plugins.items():
                require_plugin(spec, role, stage.source)
            if isinstance(params, EvaluateParameters):
                check_entries(params)
            elif isinstance(params, TrainingParameters) and system_of(params).fine_tunes:
                as_led = params.result_parameters().get("as_led", False)
                costs[stage] = _Cost(_steps(params), weights(params.model, as_led))
        except CondsumError as error:
            raise CondsumError(f"{stage.label}: {error}") from None
    return costs


def _require_plugin(spec: str, role: str, notebook: Path) -> None:
    if ":" not in spec:  # only the notebook's own cells can define it
        code = "\n".join(cell.source for cell in read_notebook(notebook).cells if cell.cell_type == "code")
        if not re.search(rf"\b(class|import)\b.*\b{spec}\b|^{spec} *=", code, re.MULTILINE):
            raise CondsumError(
                f"{notebook} defines no class {spec}. Add it there, or name it as file.py:{spec}."
            )
        return
    load_class(spec, _base_class(role))


def _base_class(role: str) -> type:
    if role == "system":
        return System
    if role == "rule":
        from condsum_lib.mixing import Mixer

        return Mixer
    if role == "metric":
        from condsum_lib.evaluation.metrics import Metric

        return Metric
    from condsum_lib.losses import LossTerm  # slow to import

    return LossTerm


def _steps(params: TrainingParameters) -> int | None:
    if params.steps_per_epoch:
        return params.total_steps
    try:
        tasks = system_of(params).tasks(params).values()
    except CondsumError:  # notebook 01 has yet to build them
        return None
    return params.for_examples(sum(task.sizes["train"] for task in tasks)).total_steps


def _weights(model: str, as_led: bool) -> int | None:
    if not holds_one_of(model, ["config.json"]):
        return None
    from condsum_lib.models.backbones import weight_count  # slow to import

    return weight_count(model, as_led)


def _cost_text(cost: _Cost) -> str:
    steps = f"{cost.steps:,} steps" if cost.steps else "steps unknown until the data is built"
    disk = size_text(cost.weights * _MODEL_BYTES) if cost.weights else "disk unknown until the model is here"
    return f"{steps}, {disk}"


def _totals(costs: Sequence[_Cost], out: Path) -> Iterator[str]:
    steps = [cost.steps for cost in costs if cost.steps]
    weights = [cost.weights for cost in costs if cost.weights]
    if steps:
        yield f"Training: up to {sum(steps):,} steps{_among(len(steps), len(costs))}."
    if weights:
        free = shutil.disk_usage(next(folder for folder in (out, *out.parents) if folder.exists())).free
        models, checkpoints = sum(weights) * _MODEL_BYTES, max(weights) * _CHECKPOINT_BYTES
        yield (
            f"Disk: {size_text(models)} of models{_among(len(weights), len(costs))}, and "
            f"{size_text(checkpoints)} of checkpoints while a run trains. Data is not counted. "
            f"{size_text(free)} is free."
        )


def _among(known: int, runs: int) -> str:
    if known < runs:
        return f" in {known} of the {runs} runs"
    return f" in {runs} runs" if runs > 1 else " in 1 run"
