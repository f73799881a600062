"""What the systems that load a model share: their origin, a cache of their summaries, and workers."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar

from condsum_lib.config import Decoding, EvaluateParameters
from condsum_lib.config.evaluation import ModelEntry
from condsum_lib.config.training import Precision
from condsum_lib.data import Task
from condsum_lib.data.records import Record, Summary
from condsum_lib.runs import Manifest
from condsum_lib.runs.folder import run_of
from condsum_lib.runs.origins import DECODER_VERSION, Origin
from condsum_lib.support.files import resolve
from condsum_lib.systems.base import Role, System
from condsum_lib.systems.cache import cached
from condsum_lib.systems.sharding import sharded, stop_workers

_SAVE_EVERY = {"cpu": 64, "cuda": 1024}  # items, for each worker
_DECODING_SETTINGS = ["source_budget", *Decoding.model_fields, "precision"]


class ModelSystem(System):
    """A model on one dataset. The model is loaded only for a record that is not in the cache."""

    summarizer_class: ClassVar[str]  # as "module:Class", since importing it imports torch
    accepts: ClassVar[tuple[str, ...]] = ()  # what it can be given beside a text: "question", "task", "count"

    def __init__(
        self,
        name: str,
        role: Role,
        folder: Path,
        entry: ModelEntry,
        weights: Origin,
        task: Task,
        params: EvaluateParameters,
    ) -> None:
        """`entry` names the model, and `weights` holds the hashes that change when its weights do."""
        self.name, self.role, self.folder, self.entry, self.task = name, role, folder, entry, task
        self.params = params.for_entry(entry)
        self.origin = self._origin(weights)
        # The name of an entry of `systems` is the user's, and does not say which model it is.
        self.setting = f"{_brief_name(entry.model)}: {self.describe()}" if weights.entry else self.describe()

    @classmethod
    def load(cls, model: str | Path, precision: Precision) -> Any:
        """The summarizer that a folder or a Hub id holds."""
        folder = resolve(model)
        return resolve_name(cls.summarizer_class).load(folder if folder.is_dir() else model, precision)

    @property
    def summarizer(self) -> Any:
        return _load(self.entry.model, self.params.precision)

    @property
    def reads(self) -> set[str]:
        """The settings, of notebook 05 and of its own entry, that shape its summaries."""
        return {"precision"}

    @property
    def cache_key(self) -> list[Any]:
        """What else shapes its summaries, beside its origin. A change here discards stored caches."""
        return []

    @property
    def progress_label(self) -> str:
        return f"{self.name} on {self.task.name}"

    @abstractmethod
    def describe(self) -> str:
        """How it makes its summaries, for the reader."""

    @abstractmethod
    def decode(self, records: Sequence[Record]) -> list[Summary]:
        """Run the model on records that are not in the cache."""

    def summarize(self, records: Sequence[Record]) -> list[Summary]:
        from condsum_lib.support.devices import default_device

        origin, workers = self.origin, self.params.num_processes
        key = [
            origin.resolved_settings,
            origin.decoder,
            origin.training,
            [*origin.files.values()],
            self.cache_key,
        ]
        if origin.entry:
            key.append(origin.entry)
        save_every = _SAVE_EVERY[default_device().type] * workers
        summarize = cached(sharded(self.decode, workers), self.folder, key, self.progress_label, save_every)
        return list(summarize(records))

    def ignored(self, params: EvaluateParameters) -> list[str]:
        unread = [name for name in params.changed(_DECODING_SETTINGS) if name not in self.reads]
        if isinstance(self.origin.entry, dict):
            unread += [name for name in self.origin.entry if name not in {"model", *self.reads, *unread}]
        return unread

    def release(self) -> None:
        _load.cache_clear()
        stop_workers()

    def _origin(self, weights: Origin) -> Origin:
        from condsum_lib.support.devices import compute_dtype  # imports torch

        from_the_notebook = self.reads - self.entry.decoding_settings.keys()
        recorded = {
            "settings": self.params.model_dump(include=from_the_notebook),
            "precision": "bf16" if compute_dtype(self.params.precision).itemsize == 2 else "fp32",
            "decoder": DECODER_VERSION,
        }
        return weights.model_copy(update=recorded)


def as_trained(entry: ModelEntry, manifest: Manifest) -> ModelEntry:
    """An entry whose input is cut as this run's was in training, unless the entry says otherwise."""
    trained_with = {name: manifest.parameters.get(name) for name in ("max_source_tokens", "truncation")}
    return entry.model_copy(update=trained_with | entry.model_dump(exclude_none=True))


def _brief_name(model: str) -> str:
    """A Hub id, or a folder's or a run's name without the path that leads to it."""
    folder = resolve(model)
    if run := run_of(folder):
        return run.path.name
    return folder.name if folder.is_dir() else model


@lru_cache(maxsize=1)
def _load(model: str, precision: Precision) -> Any:
    from condsum_lib.models import load_summarizer

    return load_summarizer(model, precision)
