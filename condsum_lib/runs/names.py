"""A study's runs, each under one name: its method, then what sets it apart from the runs beside it.

Every list, legend, table and file takes its names from `named_runs`, and `runs=` takes them back.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from condsum_lib.config.base import AUTO
from condsum_lib.config.decoding import DecodingSettings
from condsum_lib.config.training import DEFAULT_SOURCE_TOKENS, TrainingParameters
from condsum_lib.runs.folder import Manifest, Run, find_runs, readable_manifests
from condsum_lib.runs.plan import last_requests, training_plan
from condsum_lib.runs.status import Freshness, shown_freshness
from condsum_lib.support.files import digest
from condsum_lib.support.plugins import brief
from condsum_lib.support.stamp import files_at_rest

MOST_UNTUNED_ASPECT_TOKENS = 1024  # BART's positions; no untuned model was trained on more
_DATA_PARAMETERS = ("tasks", "dataset", "target_task")
_DECODING = "|".join([*DecodingSettings.model_fields, "source_budget", "precision"])
# The last thing that a table has added to a name: a decoding setting, a description of them all, or a mark.
_TABLE_ADDITION = re.compile(rf" (({_DECODING})=\S+|\[.*\]|\([a-z, ]+\))$")


@dataclass(frozen=True, eq=False)
class NamedRun:
    """A run on disk, or one that the study planned and never began."""

    manifest: Manifest
    status: str  # the manifest's, or "missing"
    run: Run | None = None  # None if it is missing
    freshness: Freshness = field(default_factory=Freshness)  # whatever the test set
    system: str = ""  # the name that it shares with its other seeds
    label: str = ""  # that name, with its seed if there are several
    untuned: str = ""  # the name of the pretrained model that it started from, with its input cut alike

    @property
    def seed(self) -> int:
        return self.manifest.seed


@files_at_rest()
def named_runs(out_dir: Path, pattern: str | None = "*") -> list[NamedRun]:
    """The runs that a glob of folders matches, or else a name. The pattern changes no run's name.

    "*" is the whole study, with its missing runs, and the runs of other studies that it has scored.
    """
    matched = find_runs(out_dir, pattern) if pattern else []
    runs = _with_names(_study_runs(out_dir, matched))
    if pattern == "*":
        return runs
    if pattern and not matched:
        return _called(pattern, runs)
    paths = {run.path.resolve() for run in matched}
    return [each for each in runs if each.run and each.run.path.resolve() in paths]


def checked_runs(out_dir: Path, pattern: str | None) -> list[NamedRun]:
    """As `named_runs`, for scores. A damaged run is an error, since it would vanish from the tables."""
    for run in find_runs(out_dir, pattern) if pattern else ():
        _ = run.manifest
    return named_runs(out_dir, pattern)


def runs_matching(out_dir: Path, pattern: str) -> list[Run]:
    """As `find_runs`, and by name too."""
    return find_runs(out_dir, pattern) or [each.run for each in named_runs(out_dir, pattern) if each.run]


def run_labels(out_dir: Path, pattern: str = "*") -> dict[Run, str]:
    return {each.run: each.label for each in named_runs(out_dir, pattern) if each.run}


def run_label(run: Run) -> str:
    return run_labels(run.out_dir).get(run, run.path.name)


def _called(name: str, runs: Sequence[NamedRun]) -> list[NamedRun]:
    """The runs that a name or a glob of names means, less whatever a table has added to it."""
    found = [
        run for run in runs if any(own == name or fnmatchcase(own, name) for own in (run.system, run.label))
    ]
    shorter = _TABLE_ADDITION.sub("", name)
    return found if found or shorter == name else _called(shorter, runs)


def _study_runs(out_dir: Path, others: Sequence[Run]) -> list[NamedRun]:
    """Its own runs, those of others that it has scored or is asked for, and those that it only planned."""
    own, borrowed, planned = find_runs(out_dir), [], training_plan(out_dir).stages
    for request in last_requests(out_dir):
        borrowed += [Run((out_dir / folder).resolve()) for folder in request.borrowed]
    distinct: dict[Path, Run] = {}
    for run in [*own, *others, *borrowed]:
        distinct.setdefault(run.path.resolve(), run)
    manifests = readable_manifests(list(distinct.values()))
    runs = [NamedRun(each, each.status, run, shown_freshness(run, [])) for run, each in manifests.items()]
    begun = [manifests[run] for run in own if run in manifests]
    for stage in planned:
        if not any(manifest.has_parameters(stage.params) for manifest in begun):
            runs.append(NamedRun(_likely_manifest(stage.params, begun), "missing"))
        if stage.status == "failed":
            runs = [_with_failure(run, stage.params, stage.error) for run in runs]
    return runs


def _with_failure(run: NamedRun, failed: TrainingParameters, error: str | None) -> NamedRun:
    """A run whose process died still says that it is running. Only the plan knows that it failed."""
    if run.status == "finished" or not run.manifest.has_parameters(failed):
        return run
    manifest = run.manifest.model_copy(update={"error": run.manifest.error or error})
    return replace(run, status="failed", manifest=manifest)


def _likely_manifest(planned: TrainingParameters, manifests: list[Manifest]) -> Manifest:
    """What a missing run would have recorded, so that it gets the name of its other seeds."""
    for manifest in manifests:
        if manifest.has_parameters(planned, ignored=["seed"]):
            parameters = manifest.parameters | {"seed": planned.seed}
            return manifest.model_copy(update={"parameters": parameters, "result": {}, "error": None})
    parameters = planned.result_parameters()
    task_names = parameters.get("tasks") or [parameters.get("dataset")]
    data = {name: "" for name in task_names if name}
    for manifest in manifests:
        same_data = all(manifest.parameters.get(key) == parameters.get(key) for key in _DATA_PARAMETERS)
        if manifest.kind == planned.kind and same_data:
            data = manifest.data
    reasons = dict.fromkeys(planned.left_open, "")
    return Manifest(kind=planned.kind, parameters=parameters, data=data, reasons=reasons)


def _with_names(runs: list[NamedRun]) -> list[NamedRun]:
    """A run that is out of date lengthens no other's name, once a current one of its kind has finished."""
    manifests = [each.manifest for each in runs]
    names = dict(zip(runs, system_names(manifests), strict=True))
    up_to_date = [each for each in runs if not each.freshness.is_out_of_date]
    finished = {_family(each.manifest) for each in up_to_date if each.status == "finished"}
    successors = [each for each in up_to_date if _family(each.manifest) in finished]
    names.update(zip(successors, system_names([each.manifest for each in successors]), strict=True))
    seeds = Counter(name for name, _ in {(names[each], each.seed) for each in runs})
    labels = {each: names[each] + (f" seed={each.seed}" if seeds[names[each]] > 1 else "") for each in runs}
    copies = Counter(labels.values())
    return [
        replace(
            each,
            system=names[each],
            label=f"{labels[each]} in {each.manifest.name}" if copies[labels[each]] > 1 else labels[each],
            untuned=_untuned_name(each.manifest, manifests),
        )
        for each in runs
    ]


def system_names(manifests: Sequence[Manifest]) -> list[str]:
    """A name per run. Two runs share one only if they differ in nothing but their seed."""
    named = [(_brief_name(manifest, manifests), _version(manifest)) for manifest in manifests]
    versions_per_name = Counter(name for name, _ in set(named))
    return [name if versions_per_name[name] == 1 else f"{name} #{version}" for name, version in named]


def _family(manifest: Manifest) -> tuple[object, ...]:
    return manifest.kind, manifest.parameters.get("run_name"), manifest.parameters.get("search")


def _settings(manifest: Manifest) -> dict[str, Any]:
    settings = {name: value for name, value in manifest.parameters.items() if name != "seed"}
    return settings | {"model": manifest.base_model} if manifest.parent else settings


def _brief_name(manifest: Manifest, others: Sequence[Manifest]) -> str:
    method, own = manifest.method, _settings(manifest)
    peers = [other for other in others if _family(other) == _family(manifest)]
    words = [
        method.title or method.kind,
        own.get("run_name"),
        own.get("search") and f"search={own['search']}",
    ]
    settings = list(map(_settings, peers))
    for name, value in own.items():
        # What was chosen for all of them only follows from what the user set.
        is_given = any(name in peer.parameters and name not in peer.reasons for peer in peers)
        differs = any(peer.get(name, value) != value for peer in settings)
        if is_given and differs and name not in (method.variant, "objective"):
            words.append(_setting(name, value))
    # These are not the paper's method, so a name says so even where no peer differs.
    if manifest.objective:
        words.append(f"objective={manifest.objective}")
    if manifest.parent:
        words.append(f"from={manifest.parent.name}")
    if method.variant not in words:
        words.append(method.variant)
    if own.get("target_task"):
        words.append("few-shot")
    return " ".join(filter(None, words))


def _setting(name: str, value: Any) -> str:
    """What is switched off or left open goes without saying.

    >>> _setting("gamma", 4.0), _setting("tasks", ["a", "b"]), _setting("patience", None)
    ('gamma=4', 'tasks=a,b', '')
    """
    return "" if value is None or value is False else f"{name}={brief(value)}"


def _version(manifest: Manifest) -> str:
    """A hash of all but the seed. Seeds from two releases are one system."""
    library = manifest.is_edited and manifest.library
    return digest([_settings(manifest), manifest.data, manifest.inputs, library])[:6]


def _untuned_name(manifest: Manifest, others: Sequence[Manifest]) -> str:
    """It says how the input is cut where that is unusual, and gives the model's path where names collide."""
    model, parameters = manifest.base_model, manifest.parameters
    is_ambiguous = any(Path(o.base_model).name == Path(model).name and o.base_model != model for o in others)
    name = f"untuned {model if is_ambiguous else Path(model).name}"
    tokens, truncation = parameters.get("max_source_tokens"), parameters.get("truncation")
    if not manifest.method.is_multi_task:
        return f"{name} {min(tokens, MOST_UNTUNED_ASPECT_TOKENS)} tokens" if tokens else name
    chosen = {other.parameters["truncation"] for other in others if "truncation" in other.reasons} - {AUTO}
    is_usual = tokens == DEFAULT_SOURCE_TOKENS and (truncation in (AUTO, None) or chosen == {truncation})
    return name if is_usual else f"{name} {tokens} tokens {truncation or ''}".strip()
