"""Notebook 04's learning curves and worked example."""

from collections.abc import Mapping
from html import escape

import pandas as pd
import plotly.graph_objects as go
from IPython.display import HTML
from plotly.subplots import make_subplots

from condsum_lib.evaluation.previews import WorkedExample
from condsum_lib.runs import Run
from condsum_lib.viz.aspects import aspect_badge, coloured_sentences
from condsum_lib.viz.tables import note, text_block
from condsum_lib.viz.theme import MUTED, PALETTE, styled

__all__ = ["term_curves"]


def term_curves(run: Run, terms: Mapping[str, str], title: str) -> go.Figure | HTML:
    """A panel for each of `terms` that a one-task run logged. `terms` maps each to its heading."""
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
    group = pd.RangeIndex(len(frame)) * points // max(1, len(frame))
    means = frame[["step", column]].groupby(group).mean()
    return {"x": means["step"].round().tolist(), "y": [float(f"{value:.4g}") for value in means[column]]}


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
