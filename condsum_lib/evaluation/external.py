"""The user's own systems: a file of predictions, or a plug-in, whose mistakes get a clear error."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from reprlib import repr as brief_repr
from typing import Any
from weakref import WeakKeyDictionary

from condsum_lib.config import EvaluateParameters
from condsum_lib.config.evaluation import ModelEntry
from condsum_lib.data import Task
from condsum_lib.data.readers.summary_files import read_summaries
from condsum_lib.data.records import Record, Summary
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.models import ModelSystem
from condsum_lib.models.derived import ModelBasedSystem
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


class OwnClass:
    """The class that an entry of `systems` is, or names. One instance serves every dataset."""

    def __init__(self, name: str, plugin: Plugin) -> None:
        self.name, self.plugin, self._failure = name, plugin, f"The system {name} cannot be used"
        with blaming(self._failure):
            cls = plugin.load(System)
            if inspect.isabstract(cls):
                raise CondsumError(f"{cls.__name__} must define `summarize(self, records)`.")
            if cls.takes not in ("conditional", "aspects", None):
                raise CondsumError(f'It has `takes = {cls.takes!r}`. Use "conditional", "aspects" or None.')
        self.cls, self.files = cls, _source_files(cls)

    @cached_property
    def instance(self) -> Any:
        with blaming(self._failure):
            return self.plugin.build(System, shallow=True)

    @cached_property
    def model(self) -> ModelEntry | None:
        """The one that it starts from."""
        if not issubclass(self.cls, ModelBasedSystem):
            return None
        instance = self.instance
        with blaming(self._failure):
            return ModelEntry.check({"model": instance.model})

    def release(self) -> None:
        if "instance" in vars(self):
            vars(self).pop("instance").release()


class OwnSystem(System):
    """Its summaries are never cached: they may depend on a file or a service that no hash covers.

    The `base` that it may start from is prompted, decoded and cached as an entry of `systems` is.
    """

    role = "external"

    def __init__(self, own: OwnClass, task: Task, out_dir: Path, base: ModelSystem | None = None) -> None:
        self.name, self.own, self.task, self.base = own.name, own, task, base
        self.folder, self.entry = shared_folder(out_dir, f"system-{own.name}"), own.plugin.data
        self.setting = f"the class {own.plugin}" + (f", on {base.describe()}" if base else "")
        self.takes_new_conditions = own.cls.takes_new_conditions
        self.checkpoint = base.checkpoint if base else own.name
        self.stamp = base.stamp.model_copy(deep=True) if base else Stamp(kind="scores")
        self.stamp.parameters |= own.plugin.arguments
        self.stamp.inputs["class"] = own.plugin.name
        self.stamp.files |= file_hashes(own.files, out_dir)

    def summarize(self, records: Sequence[Record]) -> list[Summary]:
        inputs, instance = [_as_input(record) for record in records], self.own.instance
        if self.base:
            instance.generate = self.base.summarize_with
        fields = ", ".join(inputs[0])
        with blaming(f"The system {self.name} failed on {self.task.name}, whose records hold {fields}"):
            returned: Any = instance.summarize(inputs)
            is_list = isinstance(returned, Iterable) and not isinstance(returned, str | bytes | Mapping | set)
            summaries = list(returned) if is_list else []  # a generator's code runs only now
        if len(summaries) != len(records):
            count = f"{len(summaries)} summaries for {len(records)} records"
            advice = "`summarize` must return a list, with a summary per record."
            raise self._misfit(count if is_list else brief_repr(returned), advice)
        return [self._checked(summary, record) for summary, record in zip(summaries, records, strict=True)]

    def release(self) -> None:
        self.own.release()
        if self.base:
            self.base.release()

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
