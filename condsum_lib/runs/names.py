"""What tables call a run: its kind, then what sets it apart from the others. Seeds share a name."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from condsum_lib.config.training import PLUGIN, RULE_SETTINGS, MtftParameters, inert_settings
from condsum_lib.runs.folder import Manifest
from condsum_lib.support.files import digest

# Runs of earlier releases lack these, so their defaults must not set a run apart.
_ADDED_LATER = {
    name: MtftParameters.model_fields[name].default
    for name in ("train_share", "search", "extractive", "lora_rank", "add_characters")
}

_Settings = dict[str, Any]


def system_names(manifests: Sequence[Manifest]) -> list[str]:
    """A name per run. Two runs share one only if they differ in nothing but their seed."""
    runs = list(zip(manifests, _settings(manifests), strict=True))
    named = [(_brief_name(manifest, own, runs), _version(manifest, own, runs)) for manifest, own in runs]
    versions_per_name = Counter(name for name, _ in set(named))
    return [name if versions_per_name[name] == 1 else f"{name} #{version}" for name, version in named]


def _brief_name(manifest: Manifest, own: _Settings, runs: Sequence[tuple[Manifest, _Settings]]) -> str:
    """The system, the `run_name`, and the settings in which runs that share those two differ."""
    system, run_name = manifest.system_class, own.get("run_name")
    peers = [
        _shown(settings)
        for other, settings in runs
        if other.kind == manifest.kind and settings.get("run_name") == run_name
    ]
    words = [system.label, run_name] if run_name else [system.label]
    for key, value in _shown(own).items():
        if_absent = _ADDED_LATER.get(key, value)
        if value is not None and any(peer.get(key, if_absent) != value for peer in peers):
            words.append(f"{key}={_brief(value)}")
    # These are not the paper's method, so a name says so even where no peer differs.
    if manifest.objective:
        words.append(f"objective={manifest.objective}")
    if manifest.parent:
        words.append(f"from={manifest.parent.name}")
    if system.variant and system.variant not in " ".join(words):
        words.append(system.variant)
    if own.get("target_task"):
        words.append("few-shot")
    return " ".join(words)


def _shown(settings: _Settings) -> _Settings:
    """A user's rule seldom reads the built-in rules' settings, so they show only in its version."""
    hidden = RULE_SETTINGS if re.fullmatch(PLUGIN, settings.get("mixing", "")) else set()
    return {key: value for key, value in settings.items() if key not in hidden}


def _settings(manifests: Sequence[Manifest]) -> list[_Settings]:
    """Each run's settings that count. The seed does not, nor does a setting that the run never read.

    The first release trained runs that differ only in an unread setting. These keep it, and so stay apart.
    """
    counted = [_without(manifest, _unread(manifest)) for manifest in manifests]
    identities = [digest([m.kind, own, m.data, m.inputs]) for m, own in zip(manifests, counted, strict=True)]
    copies = Counter(zip(identities, (m.parameters.get("seed") for m in manifests), strict=True))
    repeated = {identity for (identity, _), count in copies.items() if count > 1}
    return [
        _without(manifest, set()) if identity in repeated else own
        for manifest, own, identity in zip(manifests, counted, identities, strict=True)
    ]


def _unread(manifest: Manifest) -> set[str]:
    system, parameters = manifest.system_class, manifest.parameters
    return inert_settings(parameters) | {name for name in parameters if not system.trains_with(name)}


def _without(manifest: Manifest, ignored: set[str]) -> _Settings:
    settings = {
        key: value
        for key, value in manifest.parameters.items()
        if key not in {"seed", *ignored} and (key, value) not in _ADDED_LATER.items()
    }
    return settings | {"model": manifest.base_model} if manifest.parent else settings


def _brief(value: Any) -> str:
    if isinstance(value, Mapping):
        return _brief([f"{key}:{_brief(item)}" for key, item in value.items()])
    if isinstance(value, list):
        if len(value) > 3:
            return f"({len(value)})"
        return ",".join(map(_brief, value)) or "none"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _version(manifest: Manifest, own: _Settings, runs: Sequence[tuple[Manifest, _Settings]]) -> str:
    """A hash of everything but the seed."""
    seeds = [other for other, settings in runs if settings == own and other.inputs]
    inputs = manifest.inputs
    if seeds and not inputs:  # a run that never began has no inputs, and borrows another seed's
        inputs = seeds[0].inputs
    # A seed from the first release has a shorter hash of the same plug-in.
    if old_seeds := [other for other in seeds if not other.tasks and other.has_inputs(inputs)]:
        inputs = old_seeds[0].inputs
    return digest([own, manifest.data, inputs])[:6]
