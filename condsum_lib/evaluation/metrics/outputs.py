"""Scoring any system's output outside a study: lists or files in, a number per metric out."""

from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from condsum_lib.config.data import language_code
from condsum_lib.data.readers.summary_files import SummaryFile, parts, read_sources, read_summaries
from condsum_lib.data.records import Record, Summary
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.metrics import (
    MetricSpec,
    check_names,
    default_metrics,
    load_metrics,
    metric_rows,
    prepare,
)
from condsum_lib.evaluation.metrics.rouge import marker_remark
from condsum_lib.support.progress import say


def score(
    predictions: Iterable[Summary],
    references: Iterable[str | Sequence[str]] | None = None,
    metrics: Sequence[MetricSpec] | None = None,
    sources: Iterable[str | Sequence[str]] | None = None,
    *,
    language: str = "",
    **settings: Any,
) -> dict[str, float]:
    """Each metric's score, from 0 to 100. By default, the metrics that need no download.

    An item's references are one text or several. If the predictions are lists of aspect summaries, so are
    the references. A metric finds an item's source, one text or several, in `record["documents"]`.
    `faithfulness` needs sources and no references. The metrics' `settings` are `bertscore_model`, `vectors`,
    `faithfulness_model` and `faithfulness_items`, which scores faithfulness on a seeded sample.
    `language` is a code such as "de" or "zh", and says what words and sentences are. Without one, letters of
    every script count. With "en", ROUGE reads only a-z and 0-9, exactly as rouge-score does.

    >>> score(["the cat sat", "a dog"], ["the cat sat", ["a cat", "a bird"]], metrics=["rouge1"])
    {'rouge1': 75.0}
    """
    summaries = _items(predictions, "predictions")
    given = {"references": references, "sources": sources}
    sides = {name: _items(side, name) for name, side in given.items() if side is not None}
    count = _item_count(summaries, *sides.values()) or len(summaries)
    for name, items in sides.items():
        if len(items) != len(summaries) and min(len(items), len(summaries)) < count:
            raise CondsumError(
                f"There are {len(summaries)} predictions, but {len(items)} {name}. Give one per item."
            )
    summaries = summaries[:count] if sides else summaries
    if len({isinstance(summary, str) for summary in summaries}) > 1:
        raise CondsumError("predictions mixes texts and lists of aspect summaries. Give one kind.")
    records: list[Record] = [{"id": str(row)} for row in range(len(summaries))]
    if references is not None:
        for record, texts in zip(records, sides["references"], strict=False):
            record["references"] = parts(texts)
            if not record["references"]:
                raise CondsumError(f"references[{record['id']}] is empty. Every item needs a reference.")
    if sources is not None:
        for record, texts in zip(records, sides["sources"], strict=False):
            record["documents"] = parts(texts)
    return _scores(summaries, records, metrics, language, **settings)


def score_files(
    predictions: Path,
    references: Sequence[Path],
    metrics: Sequence[MetricSpec] | None = None,
    *,
    language: str = "",
    sources: Path | None = None,
    **settings: Any,
) -> dict[str, float]:
    """As `score`, for files."""
    check_names(metrics or [])
    files = [read_summaries(path) for path in references]
    predicted = read_summaries(predictions)
    first = files[0] if files else predicted
    ids = list(first.summaries)
    if files and not first.has_ids:
        ids = ids[: _item_count(*(list(file.summaries.values()) for file in [predicted, *files]))]
    if not ids:
        raise CondsumError(f"{first.path} holds no {'references' if files else 'predictions'}.")
    records: list[Record] = [{"id": key} for key in ids]
    if files:
        for record, texts in zip(records, _read_references(files, ids), strict=True):
            record["references"] = texts
    if sources:
        documents = read_sources(sources).matching(ids, str(first.path), False, first.has_ids)
        for record, document in zip(records, documents, strict=True):
            record["documents"] = [document]
    summaries = predicted.matching(ids, str(first.path), first.has_aspects, first.has_ids)
    return _scores(summaries, records, metrics, language, **settings)


def signatures(
    metrics: Sequence[MetricSpec], references: Sequence[Path] = (), *, language: str = "", **settings: Any
) -> dict[str, str]:
    """How each metric is computed, given `score`'s keywords. The references tell if aspects are aligned."""
    loaded = load_metrics(metrics, **settings)
    aspects = any(not metric.for_summaries for metric in loaded) or any(
        read_summaries(path).has_aspects for path in references
    )
    return {metric.name: metric.signature(aspects, language and language_code(language)) for metric in loaded}


def _scores(
    summaries: Sequence[Summary],
    records: Sequence[Record],
    specs: Sequence[MetricSpec] | None,
    language: str,
    **settings: Any,
) -> dict[str, float]:
    """Empty predictions, and markers that would be scored as text, are reported on stderr."""
    language = language and language_code(language)
    if isinstance(specs, str) or not isinstance(specs, Iterable | None):
        raise CondsumError(f"metrics must be a list, such as ['rouge1', 'bleu4'], and not {specs!r}.")
    aspects = not isinstance(summaries[0], str)
    metrics = load_metrics(list(specs or ()), **settings) or default_metrics(aspects)
    for metric in metrics:
        if not metric.applies_to(aspects):
            shape = "single summaries, not lists of aspects" if aspects else "lists of aspects, not one text"
            raise CondsumError(f"{metric.name} scores {shape}. Leave it out.")
        if metric.needs_references and "references" not in records[0]:
            raise CondsumError(f"{metric.name} needs references. Give them, or choose other metrics.")
        if metric.needs_source and "documents" not in records[0]:
            raise CondsumError(f"{metric.name} needs each item's source. Give `sources`, or --sources.")
    prepare(metrics)
    records = [{"condition": "", "references": [], "language": language} | record for record in records]
    for metric in metrics:
        if (size := len(metric.sampled_rows(records))) < len(records):
            say(f"{metric.name} is scored on a seeded sample of {size:,} of the {len(records):,} items.")
    if empty := sum(not parts(summary) for summary in summaries):
        say(f"{empty} of {len(summaries)} predictions are empty, and score zero.")
    if remark := marker_remark(summaries, [record["references"] for record in records]):
        say(remark)
    rows = metric_rows(metrics, summaries, records)
    return {metric.name: float(metric.pool(rows[metric.name].sum(axis=0))) for metric in metrics}


def _items(given: Any, argument: str) -> list[Summary]:
    """An argument as a list in which each item is a text or a list of texts."""
    if not _is_list(given):
        raise CondsumError(
            f"{argument} must be a list with an entry for each item, not a {type(given).__name__}. "
            "For a single item, write [text]."
        )
    items = [list(item) if _is_list(item) else item for item in given]
    if not items:
        raise CondsumError(f"{argument} is empty, so there is nothing to score.")
    for row, item in enumerate(items):
        if not all(isinstance(text, str) for text in (item if isinstance(item, list) else [item])):
            raise CondsumError(f"{argument}[{row}] is {item!r:.60}. It must be a text or a list of texts.")
    return items


def _is_list(value: object) -> bool:
    """A text would be read letter by letter, a mapping or table by its keys, and a set in any order."""
    is_table = hasattr(value, "columns")
    return isinstance(value, Iterable) and not (is_table or isinstance(value, str | bytes | Mapping | Set))


def _item_count(*sides: Sequence[Summary]) -> int:
    """Blanks at the end of every side are no items: splitting a text into lines leaves one."""
    return max((row for side in sides for row, item in enumerate(side, 1) if parts(item)), default=0)


def _read_references(files: Sequence[SummaryFile], ids: Sequence[str]) -> list[list[str]]:
    first = files[0]
    if first.has_aspects and len(files) > 1:
        raise CondsumError("Aspect summaries are aligned with one list of references. Give one such file.")
    columns = [file.matching(ids, str(first.path), first.has_aspects, first.has_ids) for file in files]
    references = [[text for summary in row for text in parts(summary)] for row in zip(*columns, strict=True)]
    if [] in references:
        raise CondsumError(f"{first.path}, item {ids[references.index([])]}: no reference. Add one.")
    return references
