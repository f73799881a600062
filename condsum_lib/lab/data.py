"""What notebook 01 shows of built tasks: tables and figures."""

import math
import random
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean, median

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from condsum_lib.config.base import AUTO
from condsum_lib.config.data import DataParameters
from condsum_lib.data.sources import plan_study
from condsum_lib.data.splits import SPLITS
from condsum_lib.data.tasks import Task
from condsum_lib.data.tokens import own_frame, to_tokens
from condsum_lib.data.truncation import encode_source
from condsum_lib.data.writing import measure, model_input
from condsum_lib.lab.theme import PALETTE, plain, styled
from condsum_lib.resolution import default_truncation
from condsum_lib.support.pretrained import load_tokenizer

Tasks = Mapping[str, Task]

_COLUMNS = 3
_LEGEND = {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yref": "container", "yanchor": "top"}


def size_table(tasks: Tasks) -> pd.DataFrame:
    rows = [
        {
            "task": _label(task),
            "kind": task.kind,
            "role": task.role,
            **{split: task.sizes.get(split, 0) for split in SPLITS},
            "note": task.note,
        }
        for task in tasks.values()
    ]
    return pd.DataFrame(rows).set_index("task")


def origin_table(params: DataParameters) -> pd.DataFrame:
    """Whose each dataset is, and on what terms."""
    rows = []
    for name, planned in plan_study(params)[0].items():
        entry, caveat = planned.entry, "" if planned.source.tried else "not tried on the real files"
        origin = entry.origin if entry.title == name else f"{entry.title}: {entry.origin}"
        rows.append((name, origin, entry.licence, caveat))
    for name, original in params.shuffled_targets.items():
        rows.append((name, f"{original}, with shuffled targets", f"as {original}", ""))
    frame = pd.DataFrame(rows, columns=["task", "origin", "licence", "reader"]).set_index("task")
    return frame.loc[:, frame.any()]


def skip_table(tasks: Tasks) -> pd.DataFrame:
    """The rows that did not become examples, by reason."""
    rows = [
        (_label(task), reason, skipped.count, Path(skipped.examples[0]).name)
        for task in tasks.values()
        for reason, skipped in task.skipped.items()
    ]
    return pd.DataFrame(rows, columns=["task", "reason", "rows", "first seen in"])


def overlap_table(tasks: Tasks) -> pd.DataFrame:
    """Per training task and evaluation set: the rows that overlap, and how many of its texts they hold."""
    fields = ["condition", "documents", "references"]
    rows = [
        (
            _label(task),
            other,
            sum(map(len, overlap.rows.values())),
            "dropped" if task.dropped else "kept",
            *(overlap.matched.get(field, 0) for field in fields),
        )
        for task in tasks.values()
        for other, overlap in task.overlaps.items()
    ]
    held = ["its conditions", "its documents", "its references"]
    return pd.DataFrame(rows, columns=["training task", "evaluation set", "rows", "action", *held])


def token_lengths(tasks: Tasks, params: DataParameters) -> pd.DataFrame:
    """Per task: uncut `source` and `target` lengths of up to 1,000 examples, and the source's `limit`."""
    tokenizer = load_tokenizer(params.tokenizer)
    rows = {
        _label(task): measure(task, _main_split(task), tokenizer)
        | {"limit": _limit(task, params.max_source_tokens)}
        for task in tasks.values()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("task")


def length_table(lengths: pd.DataFrame) -> pd.DataFrame:
    rows = [
        {
            "measured": len(source),
            "median source": median(source),
            "longest source": max(source),
            "limit": limit,
            "truncated %": 100 * fmean(length > limit for length in source),
            "median target": median(target),
        }
        for source, target, limit in zip(lengths["source"], lengths["target"], lengths["limit"], strict=True)
    ]
    return pd.DataFrame(rows, index=lengths.index).astype({"median source": int, "median target": int})


def sample_prompts(tasks: Tasks, params: DataParameters) -> pd.DataFrame:
    """One example per task, decoded from the tokens that a model gets. A long one loses its middle."""
    tokenizer, rows = load_tokenizer(params.tokenizer), []
    for task in tasks.values():
        records = task.split(_main_split(task))
        record = records[random.Random(f"{params.seed}/{task.name}").randrange(len(records))]
        limit = _limit(task, params.max_source_tokens)
        if task.kind == "aspects":
            ids = own_frame(tokenizer).around(to_tokens(tokenizer, model_input(task, record)), limit)
        else:
            cut = (
                default_truncation({task.language}).value if params.truncation == AUTO else params.truncation
            )
            ids = encode_source(tokenizer, task.prompt_in("instruction"), record, limit, cut)
        target = " | ".join(record["references"]) if task.kind == "aspects" else record["references"][0]
        rows.append((_label(task), _abridged(str(tokenizer.decode(ids)), 560), _abridged(target, 280)))
    return pd.DataFrame(rows, columns=["task", "input", "target"]).set_index("task")


def plot_sizes(sizes: pd.DataFrame) -> go.Figure:
    """Examples per task and split. Dots, since a bar's length means nothing on a log scale."""
    ordered = sizes.sort_values(["train", "test"])
    figure = go.Figure()
    for split, symbol in {"train": "circle", "validation": "diamond-open", "test": "square"}.items():
        figure.add_scatter(
            x=[count or None for count in ordered[split]],
            y=[plain(name) for name in ordered.index],
            name=split,
            mode="markers",
            marker={"size": 11, "symbol": symbol},
            hovertemplate="%{y}: %{x:,}",
        )
    figure.update_xaxes(
        type="log", title="examples (log scale)", dtick="D2", tickformat=",", minorloglabels="complete"
    )
    figure.update_yaxes(type="category")
    return styled(figure, "Examples per task", height=150 + 26 * len(sizes)).update_layout(legend=_LEGEND)


def plot_lengths(lengths: pd.DataFrame) -> go.Figure:
    """A panel per task: histograms of source and target lengths, and the source's limit."""
    rows = math.ceil(len(lengths) / _COLUMNS)
    titles = [plain(name) for name in lengths.index]
    figure = make_subplots(
        rows, _COLUMNS, subplot_titles=titles, vertical_spacing=0.42 / rows, horizontal_spacing=0.07
    )
    longest = max(*lengths["limit"], *map(max, lengths["source"]), *map(max, lengths["target"]))
    doublings = math.ceil(math.log2(longest)) + 1
    edges = np.unique(np.round(2 ** np.arange(0, doublings + 0.1, 1 / 3)))  # three bins per doubling
    for panel, (_, task) in enumerate(lengths.iterrows()):
        cell = {"row": panel // _COLUMNS + 1, "col": panel % _COLUMNS + 1}
        for side, colour in zip(("source", "target"), PALETTE, strict=False):
            shares = np.histogram(task[side], edges)[0] / len(task[side])
            figure.add_scatter(
                x=edges[:-1].tolist(),
                y=shares.round(3).tolist(),
                mode="lines",
                line={"shape": "hv", "color": colour, "width": 1},
                fill="tozeroy",
                name=side,
                legendgroup=side,
                showlegend=panel == 0,
                hovertemplate="from %{x:,} tokens: %{y:.1%}",
                **cell,
            )
        figure.add_vline(task["limit"], line={"color": "black", "dash": "dash", "width": 1.5}, **cell)
    figure.update_xaxes(type="log", range=[0, math.log10(edges[-2])], dtick=1, tickformat="~s", tickangle=0)
    figure.update_yaxes(tickformat=".0%", nticks=4).update_annotations(font_size=13)
    title = "Lengths in tokens (dashed: the source's limit)"
    return styled(figure, title, height=110 + 150 * rows).update_layout(legend=_LEGEND, margin_t=90)


def _label(task: Task) -> str:
    marks = ["synthetic"] if task.synthetic else []
    if task.shuffled_from:
        marks.append("shuffled targets")
    return f"{task.name} ({', '.join(marks)})" if marks else task.name


def _main_split(task: Task) -> str:
    return "train" if task.role == "train" else "test"


def _limit(task: Task, max_source_tokens: int) -> int:
    return task.max_source_tokens if task.kind == "aspects" and task.max_source_tokens else max_source_tokens


def _abridged(text: str, most: int) -> str:
    """A long text without its middle, cut between words."""
    if len(text) <= most:
        return text
    head = text[: most * 2 // 3].rsplit(" ", 1)[0]
    tail = text[-most // 3 :].split(" ", 1)[-1]
    return f"{head} […] {tail}"
