"""What a study needs from outside: whether each thing is here, and fetching it for a run with no network."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

from condsum_lib.config import (
    DataParameters,
    EvaluateParameters,
    Parameters,
    PlannerParameters,
    SearchParameters,
)
from condsum_lib.config.training import TrainingParameters
from condsum_lib.data.retrieval import encoder_for, load_sentence_encoder
from condsum_lib.data.truncation import needs_encoder
from condsum_lib.errors import CondsumError
from condsum_lib.runs.folder import manifest_of
from condsum_lib.support.files import resolve
from condsum_lib.support.pretrained import load_tokenizer
from condsum_lib.support.progress import say
from condsum_lib.systems import system_of
from condsum_lib.workflow.stage import Stage

_VOCABULARIES = ("tokenizer.json", "vocab.json", "vocab.txt", "spiece.model", "tokenizer.model")
_WEIGHTS = [
    f"{file}{index}" for file in ("model.safetensors", "pytorch_model.bin") for index in ("", ".index.json")
]


class Resource(NamedTuple):
    name: str
    is_here: bool
    fetch: Callable[[], object] | None = None  # None if the user has to supply it


def resources(stages: Sequence[Stage]) -> list[Resource]:
    study = [_work_of(stage.params) for stage in stages]
    needed = [found for params in study for found in _needed_by(params)] + _sentence_encoders(study)
    return list({found.name: found for found in needed}.values())


def fetch_all(stages: Sequence[Stage]) -> None:
    """Fetch whatever can be, then name all that could not. Each is loaded, which proves it whole."""
    problems = []
    for name, is_here, fetch in resources(stages):
        try:
            if fetch:
                say(f"{'Checking' if is_here else 'Fetching'} {name}")
                fetch()
            elif not is_here:
                problems.append(name)
        except CondsumError as error:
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
        for name, load in system_of(params).pretrained_models(params).items():
            yield _model(name, load)
    elif isinstance(params, EvaluateParameters):
        yield from _for_systems(params)
        yield from _for_scoring(params)


def _sentence_encoders(study: Sequence[Parameters]) -> list[Resource]:
    """For semantic truncation and the semantic baseline, in each language of the study's data."""
    settings = [*study, *(entry for params in study for entry in getattr(params, "systems", {}).values())]
    truncates_by_encoder = any(needs_encoder(getattr(each, "truncation", "")) for each in settings)
    if not truncates_by_encoder and not any(getattr(each, "semantic_baseline", False) for each in study):
        return []
    languages = {"en", *(own.language for params in study for own in getattr(params, "own", {}).values())}
    return [_model(encoder_for(language), load_sentence_encoder) for language in sorted(languages)]


def _datasets(params: DataParameters) -> Iterator[Resource]:
    from condsum_lib.data.plan import plan_study

    try:
        planned, _ = plan_study(params)
    except CondsumError as error:
        yield Resource(str(error), is_here=False)
        return
    for name, dataset in planned.items():
        is_here = all((params.data_path / path).exists() for path in dataset.source.paths)
        yield Resource(f"the dataset {name}", is_here, partial(dataset.fetch, params.data_path))


def _for_systems(params: EvaluateParameters) -> Iterator[Resource]:
    for model in params.system_models:
        if manifest_of(resolve(model)):  # condsum trained it; a baseline's folder may hold no weights
            yield Resource(f"the model {model}", resolve(model).is_dir())
        else:
            yield _model(model, _load_summarizer)
    for spec in params.system_specs:
        if file := spec.rpartition(":")[0]:
            yield _file(file)


def _for_scoring(params: EvaluateParameters) -> Iterator[Resource]:
    from condsum_lib.evaluation.metrics.bertscore import load_bertscorer
    from condsum_lib.evaluation.metrics.faithfulness import load_entailment_model
    from condsum_lib.evaluation.metrics.meteor import require_meteor

    if "bertscore" in params.extra_metrics:
        yield _model(params.bertscore_model, load_bertscorer)
    if "faithfulness" in params.extra_metrics:
        yield _model(params.faithfulness_model, load_entailment_model)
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
    return Resource(
        f"the tokenizer of {name}", holds_one_of(name, _VOCABULARIES), partial(load_tokenizer, name)
    )


def _model(name: str, load: Callable[[str], object]) -> Resource:
    return Resource(f"the model {name}", holds_one_of(name, _WEIGHTS), partial(load, name))


def holds_one_of(model: str, files: Sequence[str]) -> bool:
    if (folder := resolve(model)).is_dir():
        return any(Path(folder, file).is_file() for file in files)
    try:
        return any(isinstance(try_to_load_from_cache(model, file), str) for file in files)
    except HFValidationError:  # a folder that is not there
        return False


def _load_summarizer(name: str) -> object:
    from condsum_lib.models import load_summarizer  # slow to import

    return load_summarizer(name, "fp32")
