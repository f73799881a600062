"""What tables call a run: its kind, then what sets it apart from the others. Seeds share a name."""

from collections.abc import Mapping, Sequence
from typing import Any

from condsum_lib.files import digest
from condsum_lib.runs import Manifest

__all__: list[str] = []

# The built-in mixing rules that read each setting.
_READ_BY = {
    "cap": {"proportional", "temperature", "adaptive", "self-adaptive"},
    "temperature": {"temperature", "adaptive", "self-adaptive"},
    "gamma": {"adaptive", "self-adaptive"},
    "weights": {"fixed"},
}
# Runs of earlier releases lack these, so their defaults must not set a run apart.
_ADDED_LATER = {"train_share": 1.0, "search": None, "extractive": False}


def system_names(manifests: Sequence[Manifest]) -> list[str]:
    """A name per run. Two runs share one only if they differ in nothing but their seed."""
    brief = [_brief_name(manifest, manifests) for manifest in manifests]
    versions = [_version(manifest, manifests) for manifest in manifests]
    named = set(zip(brief, versions, strict=True))
    return [
        name if sum(name == other for other, _ in named) == 1 else f"{name} #{version}"
        for name, version in zip(brief, versions, strict=True)
    ]


def _brief_name(manifest: Manifest, manifests: Sequence[Manifest]) -> str:
    own, label = _settings(manifest), manifest.parameters.get("run_name")
    peers = [
        _settings(m) for m in manifests if (m.kind, m.parameters.get("run_name")) == (manifest.kind, label)
    ]
    differing = [
        f"{key}={_brief(value)}"
        for key, value in own.items()
        if value is not None and any(peer.get(key, _ADDED_LATER.get(key, value)) != value for peer in peers)
    ]
    kind = "lead within the limit" if manifest.kind == "lead" else manifest.kind  # every table has a "lead"
    name = " ".join(filter(None, [kind, label, *differing]))
    # These are not the paper's method, so a name says so even where no peer differs.
    extractive = own.get("extractive") and "extractive" not in name
    return name + " extractive" * bool(extractive) + " few-shot" * bool(own.get("target_task"))


def _settings(manifest: Manifest) -> dict[str, Any]:
    rule = manifest.parameters.get("mixing")
    unread = {key for key, rules in _READ_BY.items() if rule not in rules}
    return {
        key: value for key, value in _without_later_defaults(manifest).items() if key not in {"seed", *unread}
    }


def _without_later_defaults(manifest: Manifest) -> dict[str, Any]:
    return {
        key: value for key, value in manifest.parameters.items() if (key, value) not in _ADDED_LATER.items()
    }


def _brief(value: Any) -> str:
    if isinstance(value, list | Mapping):
        items = [f"{key}:{_brief(value[key])}" for key in value] if isinstance(value, Mapping) else value
        return f"({len(items)})" if len(items) > 3 else ",".join(map(_brief, items)) or "none"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _version(manifest: Manifest, manifests: Sequence[Manifest]) -> str:
    """A hash of everything but the seed. A run that never began has no inputs, and borrows another seed's."""
    seeds = [m for m in manifests if _settings(m) == _settings(manifest)]
    inputs = manifest.inputs or next((m.inputs for m in seeds if m.inputs), {})
    return digest([{**_without_later_defaults(manifest), "seed": None}, manifest.data, inputs])[:6]
