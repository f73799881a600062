"""A first look at a finished run, for notebooks 03 and 04. It reads validation items, never test items."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from statistics import fmean
from typing import Any

import pandas as pd

from condsum_lib.config import Decoding, ModabsParameters, MtftParameters
from condsum_lib.data import Task
from condsum_lib.data.attribution import sentence_aspects
from condsum_lib.data.records import Record, one_line
from condsum_lib.evaluation.metrics.alignment import align_in_order
from condsum_lib.models import AspectSummarizer, ConditionalSummarizer, load_summarizer
from condsum_lib.models.objective import Objective, Ready
from condsum_lib.runs import Run

_ITEMS = 3
_MAX_NEW_TOKENS = 64
_SHOWN_CHARACTERS = 400
_CANDIDATE_TEXTS, _IDEAL_ASPECTS = 20, 3


def before_and_after(run: Run, tasks: Mapping[str, Task], params: MtftParameters) -> pd.DataFrame:
    """A few items, summarized by the model that the run started from and by the one that it kept."""
    items = _conditional_items(list(tasks.values()))
    columns = {
        "input": [task.prompt.render(record) for task, record in items],
        "reference": [record["references"][0] for _, record in items],
        "before": _summaries(params.model, items, params),
        "after": _summaries(str(run.model_dir), items, params),
    }
    return pd.DataFrame(columns, pd.Index([task.name for task, _ in items], name="task")).map(_excerpt)


def _conditional_items(tasks: Sequence[Task]) -> list[tuple[Task, Record]]:
    """An item from each task in turn. Tasks with long references come first, since a label shows little."""
    sound = [task for task in tasks if not task.shuffled_from] or tasks
    by_task = [[(task, record) for record in task.spread("validation", _ITEMS)] for task in sound]
    by_task.sort(key=_mean_reference_length, reverse=True)
    in_turn = chain.from_iterable(zip_longest(*by_task))
    return [item for item in in_turn if item][:_ITEMS]


def _mean_reference_length(items: Sequence[tuple[Task, Record]]) -> float:
    return fmean(len(record["references"][0]) for _, record in items)


def _summaries(model: str, items: Sequence[tuple[Task, Record]], params: MtftParameters) -> list[str]:
    summarizer = load_summarizer(model, params.precision)
    if not isinstance(summarizer, ConditionalSummarizer):  # MTFT continues only the backbone of such a run
        summarizer = ConditionalSummarizer.load(model, params.precision)
    decoding = Decoding.check({"max_new_tokens": min(_MAX_NEW_TOKENS, params.max_target_tokens)})
    return [
        summarizer.summarize([record], task.prompt, decoding, params.max_source_tokens, params.truncation)[0]
        for task, record in items
    ]


def _excerpt(text: str) -> str:
    text = one_line(text)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]} […]"


@dataclass(frozen=True)
class WorkedExample:
    """One shuffled text on its way through an aspect system."""

    sentences: list[str]
    sentence_aspects: list[int]  # each sentence's reference, or -1
    references: list[str]
    targets: list[str]  # the sequences that training would predict; empty if the system trains no model
    summaries: list[str] | None  # None if asking the system would cost money
    language: str = "en"

    def aligned(self) -> list[tuple[str, str]]:
        """(summary, reference) pairs as the metrics align them, in the references' order. "" is no match."""
        return align_in_order(self.summaries or [], self.references, self.language)


def worked_example(
    run: Run, objective: Objective[Any] | Ready, task: Task, params: ModabsParameters
) -> WorkedExample:
    record = min(task.spread("validation", _CANDIDATE_TEXTS), key=_effort_to_read)
    targets = (
        objective.target_text(objective.encode(task, record)) if isinstance(objective, Objective) else []
    )
    summaries = None
    if not run.manifest.system_class.is_paid:
        summarizer = load_summarizer(run.model_dir, params.precision)
        assert isinstance(summarizer, AspectSummarizer)
        (summaries,) = summarizer.summarize([record])
    return WorkedExample(
        record["sentences"], sentence_aspects(record), record["references"], targets, summaries, task.language
    )


def _effort_to_read(record: Record) -> tuple[int, int]:
    """The best example has about three aspects, and is short."""
    return abs(len(record["references"]) - _IDEAL_ASPECTS), sum(map(len, record["sentences"]))
