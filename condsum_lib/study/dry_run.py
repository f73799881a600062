"""What a study would run, cost and need: `condsum run --dry-run` and `condsum fetch`."""

import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from condsum_lib.config import DataParameters, EvaluateParameters, PlannerParameters, SearchParameters
from condsum_lib.config.base import AUTO, Parameters
from condsum_lib.config.training import BY_LOSS, TrainingParameters
from condsum_lib.data.retrieval import downloaded_weights, encoder_for, load_sentence_encoder
from condsum_lib.data.tasks import training_tasks
from condsum_lib.data.truncation import needs_encoder
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.selection import check_entries
from condsum_lib.resolution import training_length
from condsum_lib.runs.folder import manifest_of
from condsum_lib.study.listing import size_text
from condsum_lib.study.project import read_notebook
from condsum_lib.study.runner import preview
from condsum_lib.study.stage import Stage
from condsum_lib.study.study import Study
from condsum_lib.support.files import resolve
from condsum_lib.support.plugins import Plugin, plugins_in
from condsum_lib.support.pretrained import VOCABULARIES, WEIGHTS, has_file, load_tokenizer
from condsum_lib.support.progress import say

# By parameter, the class that its plug-ins extend. Some are slow to import.
_BASES = {
    **dict.fromkeys(["mixing", "rules", "compare"], "condsum_lib.mixing:Mixer"),
    **dict.fromkeys(["extra_metrics", "metric", "select_by"], "condsum_lib:Metric"),
    "extra_terms": "condsum_lib.losses:LossTerm",
    "systems": "condsum_lib:System",
    "objective": "condsum_lib.models:Objective",
}
_MODEL_BYTES = 4  # per weight, in fp32
# Per weight: two checkpoints, each with the weights and AdamW's two moments, and two sets of best weights.
_CHECKPOINT_BYTES = (2 * 3 + 2) * _MODEL_BYTES


class _Cost(NamedTuple):
    steps: int | None  # None until the data is built
    weights: int | None  # None until the model is fetched


def dry_run_lines(study: Study, selected: Sequence[Stage]) -> list[str]:
    reasons = preview(study, selected)
    costs = check_stages([stage for stage, reason in reasons.items() if reason])
    lines = []
    for stage, reason in reasons.items():
        cost = f": {_cost_text(costs[stage])}" if stage in costs else ""
        lines.append(f"{'run ' if reason else 'skip'}  {stage.label} ({reason or 'up to date'}){cost}")
    for resource in resources(selected):
        if not resource.is_here:
            verb = "wants" if resource.is_optional else "lacks"
            lines.append(f"{verb} {resource.name}" + (" (`condsum fetch` gets it)" if resource.fetch else ""))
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
            for plugin, parameter in stage.plugins:
                require_plugin(plugin, parameter, stage.source)
            if isinstance(params, EvaluateParameters):
                check_entries(params)
            elif isinstance(params, TrainingParameters) and params.method.fine_tunes:
                as_led = params.result_parameters().get("as_led", False)
                costs[stage] = _Cost(_steps(params), weights(params.model, as_led))
        except CondsumError as error:
            raise CondsumError(f"{stage.label}: {error}") from None
    return costs


def _require_plugin(plugin: Plugin, parameter: str, notebook: Path) -> None:
    if plugin.file:
        plugin.load(resolve_name(_BASES[parameter]) if parameter in _BASES else None)
        return
    name = plugin.name  # only the notebook's own cells can define it
    code = "\n".join(cell.source for cell in read_notebook(notebook).cells if cell.cell_type == "code")
    if not re.search(rf"\b(class|def|import)\b.*\b{name}\b|^{name} *=", code, re.MULTILINE):
        raise CondsumError(f"{notebook} defines no class {name}. Add it there, or name it as file.py:{name}.")


def _steps(params: TrainingParameters) -> int | None:
    examples = 1  # steps that are given do not depend on it
    if params.steps_per_epoch in (AUTO, None):
        try:
            examples = sum(task.sizes["train"] for task in training_tasks(params).values())
        except CondsumError:  # notebook 01 has yet to build them
            return None
    return params.with_choices(training_length(params, examples)).for_examples(examples).total_steps


def _weights(model: str, as_led: bool) -> int | None:
    if not has_file(model, ["config.json"]):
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


# What a study needs from outside


class Resource(NamedTuple):
    name: str
    is_here: bool
    fetch: Callable[[], object] | None = None  # None if the user has to supply it
    is_optional: bool = False  # the study goes on without it


def resources(stages: Sequence[Stage]) -> list[Resource]:
    study = [_work_of(stage.params) for stage in stages]
    needed = [*_sentence_encoders(study), *(found for params in study for found in _needed_by(params))]
    needed += [_file(plugin.file) for plugin, _ in plugins_in(study) if plugin.file]
    return list({found.name: found for found in needed}.values())


def fetch_all(stages: Sequence[Stage]) -> None:
    """Fetch whatever can be, then name all that could not."""
    problems = []
    for name, is_here, fetch, is_optional in resources(stages):
        try:
            if fetch:
                say(f"{'Checking' if is_here else 'Fetching'} {name}")
                fetch()
            elif not is_here:
                problems.append(name)
        except CondsumError as error:
            if is_optional:
                say(f"The study can run without {name}. {error}")
            else:
                problems.append(str(error))
    if problems:
        raise CondsumError("The study still lacks:\n" + "\n".join(problems))


def _work_of(params: Parameters) -> Parameters:
    """A planner trains, and a search evaluates."""
    if isinstance(params, PlannerParameters):
        return params.run_parameters()
    return params.evaluation if isinstance(params, SearchParameters) else params


def _needed_by(params: Parameters) -> Iterator[Resource]:
    if isinstance(params, DataParameters):
        yield from _datasets(params)
        yield _tokenizer(params.tokenizer)
    elif isinstance(params, TrainingParameters):
        yield _tokenizer(params.model)
        if params.accelerate_config:
            yield _file(params.accelerate_config)
        if params.method.fine_tunes:
            yield _model(params.model, _fetch_model)
        if encoder := params.result_parameters().get("sentence_encoder"):
            from condsum_lib.baselines.topics import load_encoder  # slow to import

            yield _model(encoder, load_encoder)
        if params.select_by != BY_LOSS:
            yield from _for_scoring(EvaluateParameters.check({"extra_metrics": [params.select_by]}))
    elif isinstance(params, EvaluateParameters):
        for model in params.system_models:
            if manifest_of(resolve(model)):  # condsum trained it; a baseline's folder may hold no weights
                yield Resource(f"the model {model}", resolve(model).is_dir())
            else:
                yield _model(model, _fetch_model)
        yield from _for_scoring(params)


def _sentence_encoders(study: Sequence[Parameters]) -> list[Resource]:
    """For semantic truncation and the semantic baseline, in each language of the study's data."""
    settings = [*study, *(entry for params in study for entry in getattr(params, "systems", {}).values())]
    baselines = [params.semantic_baseline for params in study if isinstance(params, EvaluateParameters)]
    cuts = [getattr(each, "truncation", "") for each in settings]
    is_needed = any(baselines) or any(map(needs_encoder, cuts))
    if not is_needed and None not in baselines and AUTO not in cuts:
        return []
    languages = {"en", *(own.language for params in study for own in getattr(params, "own", {}).values())}
    return [
        _model(name, load_sentence_encoder)._replace(
            is_here=bool(downloaded_weights(name)), is_optional=not is_needed
        )
        for name in map(encoder_for, sorted(languages))
    ]


def _datasets(params: DataParameters) -> Iterator[Resource]:
    from condsum_lib.data.sources import plan_study

    try:
        planned, _ = plan_study(params)
    except CondsumError as error:
        yield Resource(str(error), is_here=False)
        return
    for name, dataset in planned.items():
        is_here = bool(dataset.lacks) or not dataset.source.absent_paths(params.data_path)
        yield Resource(f"the dataset {name}", is_here, partial(dataset.fetch, params.data_path))


def _for_scoring(params: EvaluateParameters) -> Iterator[Resource]:
    from condsum_lib.evaluation.metrics.bleu import require_meteor
    from condsum_lib.evaluation.metrics.embeddings import load_bertscorer
    from condsum_lib.evaluation.metrics.faithfulness import CHAT, load_checker

    if "bertscore" in params.extra_metrics:
        yield _model(params.bertscore_model, load_bertscorer)
    rerankers = [getattr(each, "rerank", None) for each in (params, *params.systems.values())]
    if "faithfulness" in [*params.extra_metrics, *rerankers] and not params.faithfulness_model.startswith(
        CHAT
    ):
        yield _model(params.faithfulness_model, load_checker)
    if "meteor" in params.extra_metrics:
        try:
            require_meteor()
        except CondsumError as error:
            yield Resource(str(error), is_here=False)
    predictions = [file for files in params.predictions.values() for file in files.values()]
    for file in filter(None, [params.vectors, *predictions]):
        yield _file(file)


def _file(name: str) -> Resource:
    return Resource(f"the file {resolve(name)}", resolve(name).is_file())


def _tokenizer(name: str) -> Resource:
    return Resource(f"the tokenizer of {name}", has_file(name, VOCABULARIES), partial(load_tokenizer, name))


def _model(name: str, load: Callable[[str], object]) -> Resource:
    return Resource(f"the model {name}", has_file(name, WEIGHTS), partial(load, name))


def _fetch_model(name: str) -> None:
    from condsum_lib.models.backbones import fetch_model  # slow to import

    fetch_model(name)
