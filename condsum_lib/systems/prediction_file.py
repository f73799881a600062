"""Summaries that another program wrote into a file."""

from collections.abc import Sequence

from condsum_lib.config import EvaluateParameters
from condsum_lib.data import Task
from condsum_lib.data.readers.summary_files import read_summaries
from condsum_lib.data.records import Record, Summary
from condsum_lib.runs.origins import Origin, content_hashes
from condsum_lib.support.files import resolve
from condsum_lib.systems.base import System, shared_folder

_PREFIX = "external "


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
        self.origin = Origin(files=content_hashes(file.path))

    def summarize(self, records: Sequence[Record]) -> list[Summary]:
        return [self.summaries[record["id"]] for record in records]


def given_name(system: str) -> str:
    """An external system's name as the parameters give it, from its name in tables."""
    return system.removeprefix(_PREFIX)
