"""The user's own systems: a file of predictions, or a plug-in, whose mistakes get a clear error."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from reprlib import repr as brief_repr
from typing import Any
from weakref import WeakKeyDictionary

from condsum_lib.config import EvaluateParameters
from condsum_lib.data import Task
from condsum_lib.data.readers.summary_files import read_summaries
from condsum_lib.data.records import Record, Summary
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.models import ModelSystem
from condsum_lib.models.system import System, as_aspects, as_conditional, shared_folder, without_answers
from condsum_lib.support.files import resolve
from condsum_lib.support.plugins import Plugin, blaming, is_built_in
from condsum_lib.support.stamp import Stamp, content_hash, file_hashes

_first_hashes: WeakKeyDictionary[type, list[str]] = WeakKeyDictionary()

_PREFIX = "external "  # of the name of a file of predictions


class PredictionFile(System):
    """A file answers for the items that were sampled, or for the whole test split."""

    role = "external"
    takes_new_conditions = False

    def __init__(self, name: str, task: Task, sampled_ids: Sequence[str], params: EvaluateParameters) -> None:
        file = read_summaries(resolve(params.predictions[name][task.name]))
        is_for_the_sample = file.has_ids and file.summaries.keys() == set(sampled_ids)
        ids = list(sampled_ids if is_for_the_sample else task.split("test")["id"])
        summaries = file.matching(ids, f"{task.name}'s test split", task.kind == "aspects")
        self.summaries = dict(zip(ids, summaries, strict=True))
        self.name, self.setting = _PREFIX + name, f"read from {file.path.name}"
        self.folder = shared_folder(params.out_path, f"external-{name}")
        self.stamp = Stamp(kind="scores", files=file_hashes([file.path], params.out_path))

    def summarize(self, records: Sequence[Record]) -> list[Summary]:
        return [self.summaries[record["id"]] for record in records]


def given_name(system: str) -> str:
    """An external system's name as the parameters give it, from its name in tables."""
    return system.removeprefix(_PREFIX)


class OwnSystem(System):
    """Its summaries are never cached: they may depend on a file or a service that no hash covers."""

    role = "external"

    def __init__(
        self, name: str, plugin: Plugin, cls: type[System], task: Task, params: EvaluateParameters
    ) -> None:
        self.name, self.plugin, self.task = name, plugin, task
        self.folder, self.entry = shared_folder(params.out_path, f"system-{name}"), plugin.data
        files = file_hashes(_source_files(cls), params.out_path)
        self.stamp = Stamp(kind="scores", parameters=plugin.arguments, files=files)
        self.setting = f"the class {plugin}"
        self.takes_new_conditions = cls.takes_new_conditions

    def summarize(self, records: Sequence[Record]) -> list[Summary]:
        inputs = [_as_input(record) for record in records]
        with blaming(f"The system {self.name} cannot be used"):
            instance = self._built()
        fields = ", ".join(inputs[0])
        with blaming(f"The system {self.name} failed on {self.task.name}, whose records hold {fields}"):
            returned: Any = instance.summarize(inputs)
            is_a_list = isinstance(returned, Iterable) and not isinstance(
                returned, str | bytes | Mapping | set
            )
            summaries = list(returned) if is_a_list else []  # a generator's code runs only now
        if not is_a_list:
            raise self._misfit(
                brief_repr(returned), "`summarize` must return a list, with a summary per record."
            )
        if len(summaries) != len(records):
            raise self._misfit(
                f"{len(summaries)} summaries for {len(records)} records", "Return one for each."
            )
        return [self._checked(summary, record) for summary, record in zip(summaries, records, strict=True)]

    def release(self) -> None:
        if _instance.cache_info().currsize:
            _instance(self.plugin).release()
            _instance.cache_clear()

    def _built(self) -> System:
        return _instance(self.plugin)

    def _checked(self, summary: object, record: Record) -> Summary:
        wants_aspects = self.task.kind == "aspects"
        if isinstance(summary, str):
            return as_aspects(summary, self.task.language) if wants_aspects else str(summary)
        is_aspects = isinstance(summary, list | tuple) and all(isinstance(text, str) for text in summary)
        if is_aspects and wants_aspects:
            return [str(text) for text in summary]  # type: ignore[attr-defined]
        advice = (
            "A summary there is a list of strings." if wants_aspects else "A summary there is one string."
        )
        if is_aspects:
            advice += ' If the class is only for aspect datasets, give it `takes = "aspects"`.'
        raise self._misfit(f"{brief_repr(summary)} for item {record['id']}", advice)

    def _misfit(self, returned: str, advice: str) -> CondsumError:
        return CondsumError(f"The system {self.name} returned {returned} on {self.task.name}. {advice}")


class OwnModelBasedSystem(OwnSystem):
    """Its model is prompted, decoded and cached as an entry of `systems` is, and is part of its stamp."""

    def __init__(self, plugin: Plugin, cls: type[System], base: ModelSystem) -> None:
        super().__init__(base.name, plugin, cls, base.task, base.params)
        self.base, self.setting = base, f"{self.setting}, on {base.describe()}"
        parameters, files = base.stamp.parameters | plugin.arguments, base.stamp.files | self.stamp.files
        self.stamp = base.stamp.model_copy(update={"parameters": parameters, "files": files})

    def release(self) -> None:
        super().release()
        self.base.release()

    def _built(self) -> System:
        instance: Any = super()._built()
        instance.generate = self.base.summarize_with
        return instance


@lru_cache(maxsize=1)  # one serves every dataset, since it may load a model
def _instance(plugin: Plugin) -> System:
    return plugin.build(System, shallow=True)


def own_class(name: str, plugin: Plugin) -> type[System]:
    """The class that an entry of `systems` is, or names."""
    with blaming(f"The system {name} cannot be used"):
        cls: Any = plugin.load(System)
    if inspect.isabstract(cls):
        raise CondsumError(
            f"The system {name} must define `summarize(self, records)`. {cls.__name__} does not."
        )
    if cls.takes not in ("conditional", "aspects", None):
        raise CondsumError(
            f'The system {name} has `takes = {cls.takes!r}`. Use "conditional", "aspects" or None.'
        )
    return cls


def _as_input(record: Record) -> Record:
    """A copy without the references. An aspect record also gets the fields that a conditional one has."""
    shown = {"id": record["id"], **deepcopy(without_answers(record))}
    if "sentences" in record:
        shown |= as_conditional(record)
    return shown


def _source_files(cls: type) -> list[Path]:
    """Each file that defines the class or a base. A class from a notebook's cell has none."""
    own_classes = [base for base in cls.__mro__ if issubclass(base, System) and not is_built_in(base)]
    files = [getattr(inspect.getmodule(base), "__file__", None) for base in own_classes]
    paths = [Path(file).resolve() for file in files if file]
    hashes = list(map(content_hash, paths))
    # An imported class stays as it was, so its scores must not be recorded under the edited file's hash.
    if _first_hashes.setdefault(cls, hashes) != hashes:
        raise CondsumError(f"{cls.__name__}'s file has been edited since it was imported. Import it afresh.")
    return paths
