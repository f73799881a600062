"""The metrics by name, a user's own among them, and their rows for some predictions.

`base` has the interface, and each family of metrics has a file.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from condsum_lib.config.base import PLUGIN
from condsum_lib.config.evaluation import BERTSCORE_MODEL, FAITHFULNESS_MODEL
from condsum_lib.data.readers.summary_files import parts
from condsum_lib.data.records import Record, without_typography
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.evaluation.metrics.alignment import AspectCountError, align
from condsum_lib.evaluation.metrics.base import Metric, ReferenceMetric
from condsum_lib.evaluation.metrics.bleu import Bleu, Meteor
from condsum_lib.evaluation.metrics.embeddings import (
    BertScore,
    EmbeddingAverage,
    GreedyMatching,
    VectorExtrema,
)
from condsum_lib.evaluation.metrics.faithfulness import Faithfulness
from condsum_lib.evaluation.metrics.rouge import CocoRougeL, Rouge, RougeLsum
from condsum_lib.support.code_hashes import plugin_hash
from condsum_lib.support.plugins import Plugin, blaming, is_built_in, map_leaves

MetricSpec = object  # a built-in's name, or a plug-in in any of its forms


def built_in(
    bertscore_model: str | Path = BERTSCORE_MODEL,
    vectors: str | Path | None = None,
    faithfulness_model: str | Path = FAITHFULNESS_MODEL,
    faithfulness_items: int | None = None,
    seed: int = 0,
) -> dict[str, Metric]:
    """Every built-in metric by name, in the order of columns."""
    vectors = Path(vectors) if vectors else None
    metrics = [
        Rouge("1"),
        Rouge("2"),
        Rouge("L"),
        RougeLsum(),
        CocoRougeL(),
        *(Bleu(order) for order in (1, 2, 3, 4)),
        Meteor(),
        BertScore(str(bertscore_model)),
        EmbeddingAverage(vectors),
        VectorExtrema(vectors),
        GreedyMatching(vectors),
        AspectCountError(),
        Faithfulness(str(faithfulness_model), faithfulness_items, seed),
    ]
    return {metric.name: metric for metric in metrics}


BUILT_IN = built_in()
_FOR_ASPECTS = ("rouge1", "rouge2", "rougeL", "abs_aspect_diff")
_BLEU = ("bleu1", "bleu2", "bleu3", "bleu4")
_FOR_SUMMARIES = ("rouge1", "rouge2", "rougeL", "rougeLsum", "coco_rougeL", *_BLEU)
# What stands beside the metrics in results and tables.
_OTHER_NAMES = ("condition_gain", "words", "copied", "empty", "aspect_diff")
_OTHER_LABELS = ("System", "Words", "Copied %", "Empty", "Condition gain", "Validation")


def default_metrics(aspects: bool) -> list[Metric]:
    """Those that are always computed. They need no download."""
    return [BUILT_IN[name] for name in (_FOR_ASPECTS if aspects else _FOR_SUMMARIES)]


def metric_named(name: str, **stored: Any) -> Metric:
    """The metric of a stored column. A user's own is shown from what was `stored`, without its code."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    metric = Metric()
    vars(metric).update({"name": name, "label": name} | stored)
    return metric


def metric_code(metric: Metric) -> list[str]:
    """The library's code that decides its rows. A user's own code is in the metric's signature."""
    ours = next(cls for cls in type(metric).__mro__ if is_built_in(cls))
    return [f"{__name__}:{metric_rows.__name__}", f"{ours.__module__}:{ours.__name__}"]


def check_names(specs: Iterable[MetricSpec]) -> list[str | Plugin]:
    """Each as a built-in metric's name or a plug-in, once. Nothing is loaded."""
    checked: list[str | Plugin] = []
    for spec in specs:
        if isinstance(spec, Plugin) and spec.name.isupper() and spec.name.lower() in BUILT_IN:
            spec = spec.name
        if isinstance(spec, str) and spec not in BUILT_IN:
            if spec.isupper() and spec.lower() in BUILT_IN:  # METEOR has the form of a class's name
                raise CondsumError(f"There is no metric {spec!r}. Did you mean {spec.lower()!r}?")
            if not re.fullmatch(PLUGIN, spec):
                raise CondsumError(f"There is no metric {spec!r}. {suggest(spec, BUILT_IN)}")
        checked.append(spec if isinstance(spec, str) and spec in BUILT_IN else Plugin.of(spec))
    return list(dict.fromkeys(checked))


def load_metrics(specs: Sequence[MetricSpec], **settings: Any) -> list[Metric]:
    """`settings` are those of `built_in`."""
    known = built_in(**settings)
    taken = {*_OTHER_NAMES, *_OTHER_LABELS, *known, *(metric.label for metric in known.values())}
    metrics = []
    for spec in check_names(specs):
        if isinstance(spec, str):
            metrics.append(known[spec])
            continue
        metric = _own_metric(spec)
        if taken & {metric.name, metric.label}:
            raise CondsumError(f"Another column has the name or label of {metric.name}. Rename that class.")
        taken |= {metric.name, metric.label}
        metrics.append(metric)
    return metrics


def prepare(metrics: Iterable[Metric]) -> None:
    """Fail now, rather than after the decoding, if a resource is missing."""
    for metric in metrics:
        size = metric.sample_size
        if size is not None and not (isinstance(size, int) and size >= 1):
            raise CondsumError(f"The sample of {metric.name} must be 1 or more items, not {size!r}.")
        with _blaming_if_own(metric):
            metric.prepare()


def metric_rows(
    metrics: Iterable[Metric], predictions: Sequence[Any], records: Sequence[Record]
) -> dict[str, np.ndarray]:
    """An [item, count] array per metric. Predictions are all texts, or all lists of aspects.

    An item outside a metric's sample has a row of zeros, which adds nothing when rows are pooled.
    """
    records = [_record_without_typography(record) for record in records]
    predictions = map_leaves(without_typography, list(predictions))
    metrics = list(metrics)
    aspects = not isinstance(predictions[0], str)
    texts = ["\n\n".join(parts(summary)) for summary in predictions] if aspects else predictions
    if aspects and any(metric.needs_references for metric in metrics):
        aligned = [
            align(summary, record["references"], record.get("language", ""))
            for summary, record in zip(predictions, records, strict=True)
        ]
    rows = {}
    for metric in metrics:
        with _blaming_if_own(metric):
            sample = metric.sampled_rows(records)
            sampled_records = [records[row] for row in sample]
            if aspects and metric.needs_references:
                counts = metric.aspect_rows([aligned[row] for row in sample], sampled_records)
            else:
                counts = metric.rows([texts[row] for row in sample], sampled_records)
        rows[metric.name] = np.zeros((len(records), counts.shape[1]))
        rows[metric.name][sample] = counts
    return rows


def _record_without_typography(record: Record) -> Record:
    texts = {field: record[field] for field in ("references", "documents", "sentences") if record.get(field)}
    record = record | {field: map_leaves(without_typography, value) for field, value in texts.items()}
    return record | {"references": parts(record["references"])}


def _own_metric(plugin: Plugin) -> Metric:
    with blaming(f"The metric {plugin.spec} cannot be used"):
        metric: Metric = plugin.build(Metric, shallow=True)
    cls = type(metric)
    if cls.score is Metric.score and cls.score_batch is Metric.score_batch:
        raise CondsumError(f"The metric {metric.name} needs score(self, prediction, references, record).")
    # Stored scores are pooled without the user's code, and the signature must hold the source's hash.
    if cls.pool is not Metric.pool or cls.signature not in (Metric.signature, ReferenceMetric.signature):
        raise CondsumError(f"The metric {metric.name} cannot replace `pool` or `signature`. Remove that.")
    metric.source_hash = plugin_hash(plugin, metric)  # now, since scoring may change the object's state
    if plugin.arguments != Plugin(cls).arguments:  # what a bare class holds leaves its column's name alone
        for unnamed in {"name", "label"} - vars(metric).keys():
            setattr(metric, unnamed, getattr(metric, unnamed) + str(plugin).removeprefix(plugin.name))
    return metric


def _blaming_if_own(metric: Metric) -> AbstractContextManager[None]:
    return nullcontext() if is_built_in(type(metric)) else blaming(f"The metric {metric.name} failed")
