"""From raw files to tasks: the catalog, readers, prompts and disordered-dataset builders."""

from condsum_lib.data.build import build_tasks
from condsum_lib.data.prompts import Prompt
from condsum_lib.data.records import source_text
from condsum_lib.data.sentences import split_sentences
from condsum_lib.data.tasks import Task, left_out, open_tasks
from condsum_lib.data.truncation import encode_source

__all__ = [
    "Prompt",
    "Task",
    "build_tasks",
    "encode_source",
    "left_out",
    "open_tasks",
    "source_text",
    "split_sentences",
]
