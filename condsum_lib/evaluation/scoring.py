"""One evaluation, from its parameters to stored scores. Notebook 05 and `cs.evaluate` both run this."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import product
from pathlib import Path

import numpy as np
from filelock import FileLock

from condsum_lib.config import EvaluateParameters
from condsum_lib.config.decoding import DecodingSettings
from condsum_lib.data.readers.summary_files import parts
from condsum_lib.data.records import Summary, source_text
from condsum_lib.data.sentences import split_words
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.evaluation.bounds import MatchedLead
from condsum_lib.evaluation.items import Items, catalog_name, items_to_score, stated_language
from condsum_lib.evaluation.metrics import (
    BUILT_IN,
    default_metrics,
    load_metrics,
    metric_code,
    metric_rows,
    prepare,
)
from condsum_lib.evaluation.metrics.base import Metric, mean_rows
from condsum_lib.evaluation.metrics.faithfulness import Faithfulness, copied_share
from condsum_lib.evaluation.metrics.rouge import marker_remark
from condsum_lib.evaluation.predictions import side_by_side
from condsum_lib.evaluation.ratings import write_rating_sheets
from condsum_lib.evaluation.results import Dataset, Result, read_result, result_file, run_folder
from condsum_lib.evaluation.scoreboard import Scoreboard, metrics_of
from condsum_lib.evaluation.selection import Work, remarks_on, runs_to_score, work_for
from condsum_lib.models.card import CardScores, write_card
from condsum_lib.models.system import System, Unfinished
from condsum_lib.runs.plan import Request, record_request
from condsum_lib.support import migrate
from condsum_lib.support.code_hashes import running_library_hashes
from condsum_lib.support.files import resolve, write_text
from condsum_lib.support.progress import say
from condsum_lib.support.stamp import Stamp, file_hashes, files_at_rest, stored_path

# These change what is shown or where it is computed, and no score.
_BOOKKEEPING = {"data_dir", "out_dir", "num_processes", "examples", "raters", "rated_items", "include_text"}

_GAIN_METRIC = "rougeL"

Rows = dict[str, np.ndarray]


class Evaluation:
    """Creating one finds the items and the systems, and checks the metrics. Nothing is decoded yet."""

    @files_at_rest()
    def __init__(self, params: EvaluateParameters) -> None:
        self.params, self._evaluator = params, Evaluator(params)
        splits = items_to_score(params)
        self.tests = [items for items in splits if items.split == "test"]
        self._runs = runs_to_score(params, [items.task for items in self.tests])
        self.work = work_for(splits, self._runs, params)
        self.remarks = remarks_on(self.work, self._runs, params)
        for items, metric in product(self.tests, self._evaluator.extra_metrics):
            if refusal := _refusal(metric, items):
                self.remarks.append(f"{items.task.name} has no {metric.name} score. {refusal}")

    def complete(self, swept: Collection[str] = ()) -> Scoreboard:
        """Score, and make this the request that tables follow. Also write model cards and rating sheets.

        The last request's rows stay if it differed only in `runs`, or in the `swept` decoding settings.
        """
        params, out_dir = self.params, self.params.out_path
        self._evaluator.score(self.work)
        record_request(out_dir, self._request(swept))
        board = Scoreboard(out_dir, params.runs)
        _add_scores_to_cards(board, out_dir)
        for items in self.tests if params.raters else ():
            dataset = next(dataset for dataset in board.datasets if dataset.name == items.task.name)
            results = {system.label: system.results[0] for system in side_by_side(board, dataset)}
            folder = write_rating_sheets(items, results, out_dir, params.raters, params.rated_items)
            say(f"The rating sheets for {items.task.name} are in {folder.relative_to(out_dir)}.")
        return board

    def _request(self, swept: Collection[str]) -> Request:
        out_dir, evaluator = self.params.out_path, self._evaluator
        varied = {*swept} & {"source_budget", *DecodingSettings.model_fields}
        asked = self.params.model_dump(mode="json", exclude={"runs", "extra_metrics", *varied, *_BOOKKEEPING})
        return Request(
            parameters=asked | {"extra_metrics": [metric.name for metric in evaluator.extra_metrics]},
            results=[file.relative_to(out_dir).as_posix() for file in evaluator.saved],
            borrowed=[stored_path(run.path, out_dir) for run in self._runs if run.out_dir != out_dir],
        )


class Evaluator:
    """Scores systems on a dataset's items. Creating one checks that each metric's resources are there."""

    def __init__(self, params: EvaluateParameters) -> None:
        self.params = params
        self.saved: list[Path] = []  # the file of each result so far
        vectors = resolve(params.vectors) if params.vectors else None
        settings = params.model_dump(
            include={"bertscore_model", "faithfulness_model", "faithfulness_items", "seed"}
        )
        self.extra_metrics = load_metrics(params.extra_metrics, vectors=vectors, **settings)
        scored = {m.name for m in [*default_metrics(False), *default_metrics(True), *self.extra_metrics]}
        if params.metric and params.metric not in scored:
            raise CondsumError(
                f"metric is {params.metric!r}, which is neither scored by default nor a column of "
                f"extra_metrics. {suggest(params.metric, scored)}"
            )
        prepare(self.extra_metrics)

    def score(self, work: Work) -> dict[System, Result]:
        """Predict, score and save each system's result. Whatever is unchanged is read back instead.

        A model does all its datasets before the next is loaded, so it loads once and is alone in memory.
        """
        by_model, results = defaultdict(list), dict[System, Result]()
        for items, systems in work:
            scorer = _Scorer(items, self)
            for system in systems:
                by_model[getattr(system, "checkpoint", system.name)].append((scorer, system))
        for jobs in by_model.values():
            names = " and ".join(dict.fromkeys(system.name for _, system in jobs))
            say(f"Scoring {names} on {sum(len(scorer.items.records) for scorer, _ in jobs):,} items")
            try:
                results |= {system: scorer.score(system) for scorer, system in jobs}
            finally:
                for _, system in jobs:
                    system.release()
        return results


class _Scorer:
    """The metrics of one set of items."""

    def __init__(self, items: Items, evaluator: Evaluator) -> None:
        task, params = items.task, evaluator.params
        self.items, self.params, self.saved = items, params, evaluator.saved
        by_name = {m.name: m for m in [*default_metrics(items.aspects), *evaluator.extra_metrics]}
        self.metrics = [m for m in by_name.values() if m.applies_to(items.aspects) and not _refusal(m, items)]
        self.signatures = {m.name: m.signature(items.aspects, stated_language(task)) for m in self.metrics}
        self.resources = {m.name: file_hashes(m.resources(), params.out_path) for m in self.metrics}
        self.code = running_library_hashes({name for metric in self.metrics for name in metric_code(metric)})
        self.dataset = Dataset(
            name=task.name,
            split=items.split,
            aspects=items.aspects,
            training=task.role == "train",
            synthetic=task.synthetic,
            note=" ".join(filter(None, [task.note, items.remark])),
            build=task.fingerprint,
            fingerprint=items.fingerprint,
            ids=[record["id"] for record in items.records],
            groups=items.groups,
            metric=params.metric if params.metric in self.signatures else None,
            validation_sets=params.validation_sets or [],
        )

    def score(self, system: System) -> Result:
        """Also save the result; and for a candidate, that of lead at its length."""
        items, summaries = self.items, list(system.summarize(self.items.records))
        if system.role == "external" and (remark := marker_remark(summaries, items.references)):
            say(f"{system.name}: {remark}")
        # A grid may give several entries one name, and each needs its own file.
        entry = {"entry": system.entry} if system.entry else {}
        variant = self.params.changed(system.stamp.parameters) | entry
        result = self._save(system, summaries, variant)
        if items.split == "test" and (system.role == "trained" or system.entry) and not items.aspects:
            matched = MatchedLead(system, summaries)
            self._save(matched, matched.summarize(items.records), variant)
        return result

    def _save(self, system: System, summaries: list[Summary], variant: dict[str, object]) -> Result:
        file = result_file(system.folder, self.dataset, system.role, variant)
        result = self._result(system, summaries, read_result(file) if file.exists() else None)
        system.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(system.folder / ".lock"):  # evaluations of different runs share the baselines
            write_text(file, result.model_dump_json())
        self.saved.append(file)
        return result

    def _result(self, system: System, summaries: list[Summary], old: Result | None) -> Result:
        items, rows = self.items, self._still_valid(old, summaries) if old else {}
        has_verdicts = any(isinstance(metric, Faithfulness) for metric in self.metrics)
        unsupported = old.unsupported if old and has_verdicts else {}
        if missing := [metric for metric in self.metrics if metric.name not in rows]:
            rows |= getattr(system, "metric_rows", metric_rows)(missing, summaries, items.scored_records)
        for metric in missing:
            if isinstance(metric, Faithfulness):  # its verdicts are stored, so showing them needs no model
                sample = [(summaries[row], items.records[row]) for row in metric.sampled_rows(items.records)]
                unsupported = {record["id"]: metric.unsupported(text, record) for text, record in sample}
        if items.split == "test" and system.role not in ("bound", "matched"):
            rows |= self._condition_gain(system, summaries, rows[_GAIN_METRIC][:, 0])
        rows |= _context(items, system, summaries)
        stamp = Stamp(
            **system.stamp.model_dump(exclude={"library", "data", "release"}),
            library=system.stamp.library | self.code,
            data={self.dataset.name: self.dataset.build},
        )
        # Evaluations that differ in ignored settings share a result.
        ignored_before = old.ignored if old and old.stamp == stamp else []
        return Result(
            dataset=self.dataset,
            system=system.name,
            role=system.role,
            setting=system.setting,
            stamp=stamp,
            entry=system.entry,
            ignored=sorted({*system.ignored(self.params), *ignored_before}),
            predictions=summaries,
            signatures=self.signatures,
            resources={metric: files for metric, files in self.resources.items() if files},
            own_metrics={m.name: m.display for m in self.metrics if m.name not in BUILT_IN},
            rows={metric: array.tolist() for metric, array in rows.items()},
            unsupported=unsupported,
        )

    def _still_valid(self, old: Result, summaries: list[Summary]) -> Rows:
        """The stored rows for which the items, the summaries and the metric are unchanged."""
        if old.dataset.fingerprint != self.items.fingerprint or old.predictions != summaries:
            return {}
        edited = {change.name for change in old.stamp.changes(Stamp(kind="scores", library=self.code))}
        return {
            metric.name: np.array(old.rows[metric.name])
            for metric in self.metrics
            if old.signatures.get(metric.name) == self.signatures[metric.name]
            and edited.isdisjoint(metric_code(metric))
        }

    def _condition_gain(self, system: System, summaries: list[Summary], scores: np.ndarray) -> Rows:
        """Each item's score under its own condition, minus its score under another."""
        swapped = {row: summaries[other] for row, other in self.items.siblings.items()}
        if borrowed := self.items.with_borrowed_conditions(self.params.swapped_items):
            if not system.takes_new_conditions:
                return {}
            swapped |= dict(zip(borrowed, system.summarize(list(borrowed.values())), strict=True))
        if not swapped:
            return {}
        chosen, rows = list(swapped), np.zeros((len(summaries), 2))
        records = [self.items.scored_records[row] for row in chosen]
        others = BUILT_IN[_GAIN_METRIC].rows([str(swapped[row]) for row in chosen], records)[:, 0]
        rows[chosen] = mean_rows(scores[chosen] - others)
        return {"condition_gain": rows}


def _refusal(metric: Metric, items: Items) -> str:
    return metric.refusal(items.task.language, catalog_name(items.task))


def _context(items: Items, system: System, summaries: list[Summary]) -> Rows:
    """Length, copying, emptiness and what was cut, which explain many a score."""
    texts = [" ".join(parts(summary)) for summary in summaries]
    sources = map(source_text, items.records)
    values: dict[str, list[float]] = {
        "words": [len(split_words(text, items.task.language)) for text in texts],
        "copied": [100 * share for share in map(copied_share, texts, sources)],
        "empty": [not text for text in texts],
        "unfinished": [isinstance(summary, Unfinished) for summary in summaries],
    }
    if items.split == "test" and (cuts := system.cuts(items.records)):
        values["source_cut"] = list(cuts)
    if items.aspects:
        counts = zip(map(parts, summaries), map(parts, items.references), strict=True)
        values["aspect_diff"] = [len(predicted) - len(wanted) for predicted, wanted in counts]
    return {name: mean_rows(column) for name, column in values.items()}


def _add_scores_to_cards(board: Scoreboard, out_dir: Path) -> None:
    """A card holds what the tables show of its run. Another study's run is only read."""
    scores = list(_card_scores(board))
    for named in board.runs:
        if named.run is None:
            continue
        folder = named.run.path / "eval"
        if folder.is_dir() and folder.resolve() == run_folder(out_dir, named.run).resolve():
            with FileLock(folder / ".lock"):  # a grid's evaluations may end together
                migrate.move_rows(named.run.path)
                write_card(named.run, [row for owner, row in scores if owner == (named.system, named.seed)])


def _card_scores(board: Scoreboard) -> Iterator[tuple[tuple[str, int | None], CardScores]]:
    """Each result, after the name and seed of its system."""
    for dataset in board.datasets:
        for system in board.system_results(dataset):
            mark = "" if system.freshness.is_current else system.freshness.label
            for seed, result in zip(system.seeds, system.results, strict=True):
                values = {result.metric(name).label: _value(result, name) for name in metrics_of([result])}
                notes = "; ".join(dict.fromkeys(filter(None, [mark, system.supervision, result.setting])))
                yield (system.name, seed), CardScores(dataset.label, len(dataset.ids), values, notes)


def _value(result: Result, metric: str) -> str:
    value, count = f"{result.value(metric):.{result.metric(metric).digits}f}", result.count(metric)
    return value if count == len(result.dataset.ids) else f"{value} on {count} items"
