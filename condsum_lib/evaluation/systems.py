"""Systems: whatever gives predictions for a dataset's items. Runs, their backbones, baselines and files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from condsum_lib.config import Decoding, EvaluateParameters
from condsum_lib.config.evaluation import DEFAULT_MAX_NEW_TOKENS
from condsum_lib.config.training import Precision, Truncation
from condsum_lib.data import Prompt, split_sentences
from condsum_lib.data.records import Record
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation import baselines
from condsum_lib.evaluation.cache import Predict, cached
from condsum_lib.evaluation.items import Items, source_text
from condsum_lib.evaluation.metrics import Summary
from condsum_lib.evaluation.results import Role, shared_folder
from condsum_lib.evaluation.sharding import sharded, stop_workers
from condsum_lib.evaluation.summary_files import read_summaries
from condsum_lib.files import digest, resolve
from condsum_lib.naming import system_names
from condsum_lib.progress import say
from condsum_lib.runs import Manifest, Run, find_runs

_UNTUNED_MAX_TOKENS = 1024  # BART's positions; no untuned model was trained on more
_SAVE_EVERY = {"cpu": 64, "cuda": 1024}  # items, for each worker
_ASPECT_SETTINGS = {
    "modabs": "greedy, as many summaries as it finds aspects",
    "cluster": "greedy, a summary of each BERTopic cluster",
    "keywords": "greedy, a summary of the text for each BERTopic cluster's keywords",
    "classifier": "the first sentences, as many as it counts aspects",
    "lead": "as lead, with each sentence cut to the summaries' length limit",
}


@dataclass(frozen=True)
class System:
    """One row of a table, for one dataset."""

    name: str  # starts with its kind
    role: Role
    predict: Predict
    folder: Path  # where its scores go
    setting: str  # for the reader: how it makes its summaries


def runs_to_score(params: EvaluateParameters) -> dict[Run, str]:
    """The runs that the glob matches, finished or not, and their systems' names. A search's are left out."""
    runs = find_runs(params.out_path, params.runs) if params.runs else []
    if params.runs and not runs and not params.predictions:
        raise CondsumError(
            f"No run matches {params.runs!r} in {params.out_path / 'runs'}. Run notebook 03_train_mtft or "
            "04_train_modabs first, or set runs to None to score only the baselines."
        )
    runs = [run for run in runs if not run.manifest.parameters.get("search")]
    return dict(zip(runs, system_names([run.manifest for run in runs]), strict=True))


def systems_for(items: Items, runs: dict[Run, str], params: EvaluateParameters) -> list[System]:
    """Every system to score on these items. Validation items only choose among trained systems."""
    suited = [run for run in runs if is_scored_on(run.manifest, items.task.name, items.aspects)]
    trained = [
        _trained(run, runs[run], items, params)
        for run in suited
        if run.finished and not learnt_another_build(run.manifest, items.task.name, items.task.fingerprint)
    ]
    if items.split != "test":
        return trained
    untuned = [_untuned(run.manifest, items, params) for run in suited if "epochs" in run.manifest.parameters]
    return [
        *_external(items, params),
        *(_aspect_baselines if items.aspects else _conditional_baselines)(items, params),
        *{system.folder: system for system in untuned}.values(),
        *trained,
    ]


def is_scored_on(manifest: Manifest, dataset: str, aspects: bool) -> bool:
    """MTFT is scored on every conditional dataset; other runs, on the data that they learnt."""
    return not aspects if manifest.kind == "mtft" else dataset in manifest.data


def learnt_another_build(manifest: Manifest, dataset: str, build: str) -> bool:
    """Such a run gets no score, since what is now held out may have been among its training rows."""
    return manifest.data.get(dataset, build) != build


def untuned_name(manifest: Manifest) -> str:
    """The name of the system that is this run's backbone before training."""
    model, tokens, truncation = _backbone(manifest)
    unusual = manifest.kind == "mtft" and (tokens, truncation) != (512, "right")
    return f"untuned {Path(model).name}" + (f" {tokens} tokens {truncation}" if unusual else "")


def _backbone(manifest: Manifest) -> tuple[str, int | None, Truncation]:
    parameters = manifest.parameters
    return parameters["model"], parameters.get("max_source_tokens"), parameters.get("truncation", "right")


def _trained(run: Run, name: str, items: Items, params: EvaluateParameters) -> System:
    task, model, folder = items.task, str(run.model_dir), run.path / "eval"
    predict: Predict
    if run.manifest.kind == "prompting":
        return _prompted(run, name, items)
    if items.aspects:
        settings: list[Any] = []
        predict = partial(_summarize_aspects, model, params.precision)
        setting = _ASPECT_SETTINGS[run.manifest.kind]
    else:
        _, tokens, truncation = _backbone(run.manifest)
        settings = [task.prompt, params.decoding(task.max_summary_tokens), tokens, truncation]
        predict = partial(_summarize, model, params.precision, *settings)
        setting = _describe(*settings[1:])
        if run.manifest.parameters.get("extractive"):
            settings.append(params.recall_weight)
            setting = f"source sentences, for the best expected F with β = {params.recall_weight:g}"
    predict = _decoded(predict, folder, [params.precision, *settings], f"{name} on {task.name}", params)
    return System(name, "trained", predict, folder, setting)


def _prompted(run: Run, name: str, items: Items) -> System:
    """Each reply costs money, so it is saved as it comes, and as it was written."""
    load, label = partial(_load, str(run.model_dir), "auto"), f"{name} on {items.task.name}"

    def ask(records: Sequence[Record]) -> list[str]:
        return [load().reply(record["sentences"]) for record in records]

    def predict(records: Sequence[Record]) -> list[list[str]]:
        replies = cached(ask, run.path / "eval", "replies", label, save_every=1)(records)
        summaries = list(map(load().parse, replies))
        say(f"{label}: {summaries.count([]):,} of {len(summaries):,} replies are malformed.")
        return summaries

    model, shots = run.manifest.parameters["chat_model"], run.manifest.parameters["shots"]
    setting = f"{model}, {shots}-shot, temperature 0; a reply that holds no list counts as empty"
    return System(name, "trained", predict, run.path / "eval", setting)


def _untuned(manifest: Manifest, items: Items, params: EvaluateParameters) -> System:
    task, name = items.task, untuned_name(manifest)
    model, tokens, truncation = _backbone(manifest)
    if items.aspects:  # greedy, like the trained model beside it
        prompt, tokens = Prompt(name=""), min(tokens or task.max_source_tokens or 512, _UNTUNED_MAX_TOKENS)
        whole = min((task.max_summary_tokens or 1) * (task.max_aspects or 1), DEFAULT_MAX_NEW_TOKENS)
        decoding = Decoding.check({"max_new_tokens": whole})
    else:
        prompt, decoding = task.prompt, params.decoding(task.max_summary_tokens)
    settings: list[Any] = [prompt, decoding, tokens, truncation]
    folder = shared_folder(params.out_path, f"untuned-{digest([name, model])[:8]}")
    # A folder's weights can change under the same name.
    files = sorted(
        (file.name, file.stat().st_size, file.stat().st_mtime) for file in resolve(model).glob("*")
    )
    predict = _decoded(
        partial(_summarize, model, params.precision, *settings),
        folder,
        [params.precision, files, *settings],
        f"{name} on {task.name}",
        params,
    )
    setting = _describe(*settings[1:])
    if items.aspects:
        predict, setting = partial(_sentences_as_aspects, predict), f"{setting}; each sentence is an aspect"
    return System(name, "untuned", predict, folder, setting)


def _decoded(
    predict: Predict, folder: Path, settings: object, label: str, params: EvaluateParameters
) -> Predict:
    from condsum_lib.devices import default_device  # imports torch, which scoring files does not need

    workers, items = params.num_processes, _SAVE_EVERY[default_device().type]
    return cached(sharded(predict, workers), folder, repr(settings), label, items * workers)


@lru_cache(maxsize=1)
def _load(model: str, precision: Precision) -> Any:
    from condsum_lib.models import load_summarizer  # slow to import, and a cached evaluation needs no model

    return load_summarizer(model, precision)


def release_model() -> None:
    _load.cache_clear()
    stop_workers()


def _summarize(
    model: str,
    precision: Precision,
    prompt: Prompt,
    decoding: Decoding,
    tokens: int,
    truncation: Truncation,
    records: Sequence[Record],
) -> list[str]:
    return _load(model, precision).summarize(records, prompt, decoding, tokens, truncation)


def _summarize_aspects(model: str, precision: Precision, records: Sequence[Record]) -> list[list[str]]:
    return _load(model, precision).summarize(records)


def _sentences_as_aspects(predict: Predict, records: Sequence[Record]) -> list[list[str]]:
    summaries = predict([{"condition": "", "documents": [source_text(record)]} for record in records])
    return [list(dict.fromkeys(split_sentences(str(summary)))) for summary in summaries]


def _describe(decoding: Decoding, tokens: int, truncation: Truncation) -> str:
    search = f"{decoding.num_beams} beams, length penalty {decoding.length_penalty:g}"
    pieces = [
        search if decoding.num_beams > 1 else "greedy",
        f"{decoding.min_new_tokens} to {decoding.max_new_tokens} new tokens",
        f"no repeated {decoding.no_repeat_ngram_size}-gram" if decoding.no_repeat_ngram_size else "",
        f"input cut to {tokens} tokens ({truncation})",
        f"decoded by {decoding.backend}" if decoding.backend != "torch" else "",
    ]
    return ", ".join(filter(None, pieces))


def _rule(
    params: EvaluateParameters, name: str, role: Role, rule: Callable[[Record], Summary], how: str
) -> System:
    return System(
        name, role, lambda records: list(map(rule, records)), shared_folder(params.out_path, name), how
    )


def _conditional_baselines(items: Items, params: EvaluateParameters) -> Iterator[System]:
    words, rule = params.lead_words or baselines.typical_words(items.task), partial(_rule, params)
    yield rule("lead", "baseline", partial(baselines.lead, words=words), f"the first {words} words")
    yield rule("copy", "baseline", lambda record: " ".join(source_text(record).split()), "the whole source")
    if any(record["condition"] for record in items.records):
        how = f"the sentences nearest the condition by TF-IDF, until they hold {words} words"
        yield rule("question-matched", "baseline", partial(baselines.question_matched, words=words), how)
        yield rule("echo", "baseline", lambda record: record["condition"], "the condition itself")
    yield rule(
        "oracle", "bound", baselines.oracle, "source sentences, chosen greedily to match the references"
    )


def _aspect_baselines(items: Items, params: EvaluateParameters) -> Iterator[System]:
    rule = partial(_rule, params)
    how = "the first sentences; their count is regressed on the source's length, on training data"
    yield rule("lead", "baseline", baselines.aspect_lead(items), how)
    yield rule("copy", "baseline", lambda record: record["sentences"], "every sentence is an aspect")
    yield rule("oracle", "bound", baselines.aspect_oracle, "the source sentence nearest each reference")


def _external(items: Items, params: EvaluateParameters) -> Iterator[System]:
    """A file answers for the items that were sampled, or for the whole test split."""
    task, sampled = items.task, [record["id"] for record in items.records]
    for name, files in params.predictions.items():
        if task.name in files:
            file = read_summaries(resolve(files[task.name]))
            ids = (
                sampled
                if file.has_ids and file.summaries.keys() == set(sampled)
                else task.split("test")["id"]
            )
            summaries = file.matching(list(ids), f"{task.name}'s test split", items.aspects)
            predict = partial(_look_up, dict(zip(ids, summaries, strict=True)))
            folder = shared_folder(params.out_path, f"external-{name}")
            yield System(f"external {name}", "external", predict, folder, f"read from {file.path.name}")


def _look_up(summaries: dict[str, Summary], records: Sequence[Record]) -> list[Summary]:
    return [summaries[record["id"]] for record in records]
