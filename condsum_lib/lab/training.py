"""What notebooks 03 and 04 show of a finished run. It reads validation items, never test items.

The notebooks let go of the objective first, so that one model is in memory at a time.
"""

import gc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import chain, zip_longest
from statistics import fmean
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from IPython.display import HTML
from plotly.subplots import make_subplots

from condsum_lib.baselines.two_step import grid_search
from condsum_lib.config import ModabsParameters, MtftParameters
from condsum_lib.config.training import TrainingParameters
from condsum_lib.data import Task
from condsum_lib.data.aspects import sentence_aspects
from condsum_lib.data.records import Record, one_line
from condsum_lib.evaluation.metrics.alignment import align_in_order
from condsum_lib.lab.examples import aspect_badge, coloured_sentences
from condsum_lib.lab.tables import note, table, text_block
from condsum_lib.lab.theme import MUTED, PALETTE, styled
from condsum_lib.models import AspectSummarizer, ConditionalSummarizer, load_summarizer
from condsum_lib.models.backbones import inference_backbone
from condsum_lib.models.objective import Objective, Ready
from condsum_lib.resolution import Defaults
from condsum_lib.runs import Run
from condsum_lib.runs.folder import method_in

_ITEMS = 3
_SHOWN_CHARACTERS = 400
_CANDIDATE_TEXTS, _IDEAL_ASPECTS = 20, 3


def choices_table(params: TrainingParameters) -> HTML:
    """What was left at auto, what it came to, and why."""
    rows = [(name, str(getattr(params, name)), reason) for name, reason in params.reasons.items()]
    frame = pd.DataFrame(rows, columns=["parameter", "value", "why"])
    return (
        table(frame, "Chosen from the data and the model") if rows else note("No parameter is left at auto.")
    )


def before_and_after(run: Run, tasks: Mapping[str, Task], params: MtftParameters) -> pd.DataFrame:
    """A few items, summarized by the model that the run started from and by the one that it kept."""
    items = _conditional_items(list(tasks.values()))
    columns = {
        "input": [task.prompt_in(params.prompt_style).render(record) for task, record in items],
        "reference": [record["references"][0] for _, record in items],
        "before": _summaries(params.model, run, items, params),
        "after": _summaries(str(run.model_dir), run, items, params),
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


def _summaries(
    model: str, run: Run, items: Sequence[tuple[Task, Record]], params: MtftParameters
) -> list[str]:
    gc.collect()  # a model's hooks refer to it, so the last one may linger
    if (method := method_in(model)) and method.is_multi_task:  # it has more than a backbone
        summarizer = load_summarizer(model, params.precision)
    else:  # of an aspect model too, MTFT continues only the backbone
        summarizer = ConditionalSummarizer(inference_backbone(model, params.precision, params.load_in_4bit))
    defaults, cut = Defaults(model, run.manifest), (params.max_source_tokens, params.truncation)
    return [
        summarizer.summarize(
            [record], task.prompt_in(params.prompt_style), defaults.decoding_for(task), *cut
        )[0]
        for task, record in items
    ]


def _excerpt(text: str) -> str:
    text = one_line(text)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]} […]"


def term_curves(run: Run, terms: Mapping[str, str], title: str) -> go.Figure | HTML:
    """A panel for each of `terms` that a run logged, averaged over tasks. It maps each to its heading."""
    training, validation = pd.DataFrame(run.history("step")), pd.DataFrame(run.history("validation"))
    if not (terms := {term: heading for term, heading in terms.items() if term in training}):
        return note(f"A {run.manifest.kind} run has no such terms.")
    figure = make_subplots(cols=len(terms), subplot_titles=list(terms.values()))
    lines = [("training", training, MUTED, "lines"), ("validation", validation, PALETTE[0], "lines+markers")]
    for column, term in enumerate(terms, start=1):
        for name, frame, colour, mode in lines:
            style = {"name": name, "legendgroup": name, "line_color": colour, "mode": mode}
            figure.add_scatter(**_averaged(frame, term), **style, showlegend=column == 1, row=1, col=column)
    figure.update_xaxes(title="step").update_yaxes(rangemode="tozero").update_annotations(font_size=13)
    return styled(figure, title, height=340).update_layout(margin_t=80)


def _averaged(frame: pd.DataFrame, column: str, points: int = 60) -> dict[str, list[float]]:
    """Means of neighbouring steps, so that a long run's figure is no larger than a short one's."""
    frame = frame[["step", column]].groupby("step", as_index=False).mean()
    group = pd.RangeIndex(len(frame)) * points // max(1, len(frame))
    means = frame.groupby(group).mean()
    return {"x": means["step"].round().tolist(), "y": [float(f"{value:.4g}") for value in means[column]]}


@dataclass(frozen=True)
class WorkedExample:
    """One shuffled text on its way through an aspect system."""

    sentences: list[str]
    sentence_aspects: list[int]  # each sentence's reference, or -1
    references: list[str]
    targets: list[str]  # the sequences that training would predict; empty if the system trains no model
    summaries: list[str] | None  # None if asking the system would cost money
    language: str = ""

    def aligned(self) -> list[tuple[str, str]]:
        """(summary, reference) pairs as the metrics align them, in the references' order. "" is no match."""
        return align_in_order(self.summaries or [], self.references, self.language)


def training_targets(objective: Objective[Any] | Ready, task: Task) -> list[str]:
    """What the objective makes of the worked example's references."""
    if not isinstance(objective, Objective):
        return []
    return objective.target_text(objective.encode(task, _easiest_text(task)))


def worked_example(run: Run, targets: list[str], task: Task, params: ModabsParameters) -> WorkedExample:
    record, summaries = _easiest_text(task), None
    if not run.manifest.method.is_paid:
        gc.collect()
        summarizer = load_summarizer(run.model_dir, params.precision)
        assert isinstance(summarizer, AspectSummarizer)
        (summaries,) = summarizer.summarize([record])
    language = record.get("language", "")
    return WorkedExample(
        record["sentences"], sentence_aspects(record), record["references"], targets, summaries, language
    )


def _easiest_text(task: Task) -> Record:
    """The best example has about three aspects, and is short."""
    return min(
        task.spread("validation", _CANDIDATE_TEXTS),
        key=lambda text: (abs(len(text["references"]) - _IDEAL_ASPECTS), sum(map(len, text["sentences"]))),
    )


def example_card(example: WorkedExample, dataset: str) -> HTML:
    aspects = [[aspect] if aspect >= 0 else [] for aspect in example.sentence_aspects]
    sentences = coloured_sentences(zip(example.sentences, aspects, strict=True))
    text = f'<div style="max-height:16em;overflow-y:auto">{sentences}</div>'
    body = _headed(f"A shuffled text of {dataset}", text)
    if example.targets:
        targets = [f"<code>{escape(target)}</code>" for target in example.targets]
        body += _headed("The training target", "<br>".join(targets))
    if example.summaries is None:
        count = "A request may cost money, so this notebook does not ask the system."
    else:
        count = f"The system finds {len(example.summaries)}, and the true count is {len(example.references)}."
    body += _headed("The count of aspects", count)
    body += _headed("The aligned summaries", _alignment_table(example))
    return HTML(text_block(body))


def _headed(heading: str, html: str) -> str:
    return f'<p style="margin:1em 0 0.3em"><strong>{escape(heading)}</strong></p>{html}'


def _alignment_table(example: WorkedExample) -> str:
    cell = 'style="text-align:left"'
    rows = []
    for aspect, (summary, reference) in enumerate(example.aligned()):
        numbered = f"{aspect_badge(aspect)} {escape(reference)}" if reference else "–"
        rows.append(f"<tr><td {cell}>{numbered}</td><td {cell}>{escape(summary) or '–'}</td></tr>")
    head = f"<thead><tr><th {cell}>reference</th><th {cell}>summary</th></tr></thead>"
    return f"<table>{head}<tbody>{''.join(rows)}</tbody></table>"


def topic_search_table(run: Run, label: str) -> HTML | None:
    """The best of BERTopic's settings, if the run searched them."""
    trials = grid_search(run).head(10)
    return table(trials, f"The best of BERTopic's settings on {label}") if len(trials) else None
