"""One evaluation, from its parameters to stored scores. Notebook 05 and `cs.evaluate` both run this."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from condsum_lib.config import EvaluateParameters
from condsum_lib.config.decoding import DecodingSettings
from condsum_lib.data.readers.summary_files import parts
from condsum_lib.data.records import Summary, source_text
from condsum_lib.data.sentences import split_words
from condsum_lib.errors import CondsumError, suggest
from condsum_lib.evaluation.bounds import Human, MatchedLead
from condsum_lib.evaluation.items import Items, items_to_score, stated_language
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
from condsum_lib.evaluation.models import ModelSystem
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
from condsum_lib.support.files import resolve
from condsum_lib.support.plugins import is_plugin_data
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
        splits, self._runs = items_to_score(params), runs_to_score(params)
        self.tests = [items for items in splits if items.split == "test"]
        self.work = work_for(splits, self._runs, params)
        self.remarks = remarks_on(self.work, self._runs, params)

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
            for system in systems:
                model = system.checkpoint if isinstance(system, ModelSystem) else system.name
                by_model[model].append((items, system))
        for jobs in by_model.values():
            names = " and ".join(dict.fromkeys(system.name for _, system in jobs))
            say(f"Scoring {names} on {sum(len(items.records) for items, _ in jobs):,} items")
            try:
                results |= {system: self._score_system(items, system) for items, system in jobs}
            finally:
                for _, system in jobs:
                    system.release()
        for items, _ in work:
            if items.split == "test" and not items.aspects and min(map(len, items.references)) > 1:
                self._score_humans(items)
        return results

    def _score_system(self, items: Items, system: System) -> Result:
        predictions = system.predict(items.records)
        if system.role == "external" and (remark := marker_remark(predictions, items.references)):
            say(f"{system.name}: {remark}")
        rows = self._metric_rows(items, system, predictions)
        if items.split == "test" and system.role != "bound":
            rows |= self._condition_gain(items, system, predictions, rows[_GAIN_METRIC][:, 0])
        result = self._save(items, system, predictions, rows)
        if items.split == "test" and (system.role == "trained" or system.entry) and not items.aspects:
            matched = MatchedLead(system, predictions)
            leads = matched.predict(items.records)
            self._save(items, matched, leads, self._metric_rows(items, matched, leads))
        return result

    def _score_humans(self, items: Items) -> None:
        """The MTFT paper's Human row: each reference is scored against the item's other references."""
        summaries, records = [], []
        for record, texts in zip(items.scored_records, items.references, strict=True):
            summaries += texts
            records += [record | {"references": texts[:n] + texts[n + 1 :]} for n in range(len(texts))]
        ends = np.cumsum([len(texts) for texts in items.references])[:-1]
        human = Human(items.task, self.params)
        shown = human.predict(items.records)
        rows = self._still_valid(items, self._stored(items, human), shown)
        missing = [metric for metric in self._metrics(items) if metric.name not in rows]
        for metric, fold_rows in metric_rows(missing, summaries, records).items():
            rows[metric] = np.array([part.mean(axis=0) for part in np.split(fold_rows, ends)])
        self._save(items, human, shown, rows)

    def _metrics(self, items: Items) -> list[Metric]:
        by_name = {metric.name: metric for metric in [*default_metrics(items.aspects), *self.extra_metrics]}
        return [metric for metric in by_name.values() if metric.applies_to(items.aspects)]

    def _signatures(self, items: Items) -> dict[str, str]:
        return {m.name: m.signature(items.aspects, stated_language(items.task)) for m in self._metrics(items)}

    def _headline(self, items: Items) -> str | None:
        """The study's choice, where it applies."""
        return self.params.metric if self.params.metric in self._signatures(items) else None

    def _file(self, items: Items, system: System) -> Path:
        settings = system.stamp.parameters
        changed = settings if is_plugin_data(system.entry) else self.params.changed(settings)
        return result_file(system.folder, _described(items), system.role, changed)

    def _stored(self, items: Items, system: System) -> Result | None:
        file = self._file(items, system)
        return read_result(file) if file.exists() else None

    def _metric_rows(self, items: Items, system: System, predictions: list[Summary]) -> Rows:
        rows = self._still_valid(items, self._stored(items, system), predictions)
        if missing := [metric for metric in self._metrics(items) if metric.name not in rows]:
            rows |= metric_rows(missing, predictions, items.scored_records)
        return rows

    def _still_valid(self, items: Items, old: Result | None, predictions: list[Summary]) -> Rows:
        """The stored rows for which the items, the predictions and the metric are unchanged."""
        if not old or old.dataset.fingerprint != items.fingerprint or old.predictions != predictions:
            return {}
        edited = {
            change.name for change in old.stamp.changes(Stamp(kind="scores", library=self._code(items)))
        }
        signatures = self._signatures(items)
        return {
            metric.name: np.array(old.rows[metric.name])
            for metric in self._metrics(items)
            if old.signatures.get(metric.name) == signatures[metric.name]
            and edited.isdisjoint(metric_code(metric))
        }

    def _code(self, items: Items) -> dict[str, str]:
        return running_library_hashes(
            {name for metric in self._metrics(items) for name in metric_code(metric)}
        )

    def _unsupported(
        self, items: Items, old: Result | None, summaries: list[Summary]
    ) -> dict[str, list[str]]:
        """The verdicts behind the faithfulness scores, stored so that showing them needs no model."""
        for metric in self._metrics(items):
            if isinstance(metric, Faithfulness):
                if old and metric.name in self._still_valid(items, old, summaries):
                    return old.unsupported
                sample = [(summaries[row], items.records[row]) for row in metric.sampled_rows(items.records)]
                return {record["id"]: metric.unsupported(summary, record) for summary, record in sample}
        return {}

    def _condition_gain(
        self, items: Items, system: System, predictions: list[Summary], scores: np.ndarray
    ) -> Rows:
        """Each item's score under its own condition, minus its score under another."""
        swapped = {row: predictions[other] for row, other in items.siblings.items()}
        if borrowed := items.with_borrowed_conditions(self.params.swapped_items):
            if not system.takes_new_conditions:
                return {}
            swapped |= dict(zip(borrowed, system.predict(list(borrowed.values())), strict=True))
        if not swapped:
            return {}
        chosen, rows = list(swapped), np.zeros((len(predictions), 2))
        records = [items.scored_records[row] for row in chosen]
        others = BUILT_IN[_GAIN_METRIC].rows([str(swapped[row]) for row in chosen], records)[:, 0]
        rows[chosen] = mean_rows(scores[chosen] - others)
        return {"condition_gain": rows}

    def _save(self, items: Items, system: System, summaries: list[Summary], rows: Rows) -> Result:
        out_dir = self.params.out_path
        library, data = system.stamp.library | self._code(items), {items.task.name: items.task.fingerprint}
        stamp = Stamp(
            **system.stamp.model_dump(exclude={"library", "data", "release"}), library=library, data=data
        )
        resources = {m.name: file_hashes(m.resources(), out_dir) for m in self._metrics(items)}
        ignored, old = set(system.ignored(self.params)), self._stored(items, system)
        if old and old.stamp == stamp:  # evaluations that differ in ignored settings share a result
            ignored.update(old.ignored)
        result = Result(
            dataset=_described(items, self._headline(items), self.params.validation_sets or []),
            system=system.name,
            role=system.role,
            setting=system.setting,
            stamp=stamp,
            entry=system.entry,
            ignored=sorted(ignored),
            predictions=summaries,
            signatures=self._signatures(items),
            resources={metric: files for metric, files in resources.items() if files},
            own_metrics={m.name: m.display for m in self._metrics(items) if m.name not in BUILT_IN},
            rows={
                metric: array.tolist()
                for metric, array in (rows | _context(items, system, summaries)).items()
            },
            unsupported=self._unsupported(items, old, summaries),
        )
        system.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(system.folder / ".lock"):  # evaluations of different runs share the baselines
            result.save(file := self._file(items, system))
        self.saved.append(file)
        return result


def _described(items: Items, headline: str | None = None, validation_sets: Sequence[str] = ()) -> Dataset:
    task = items.task
    return Dataset(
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
        metric=headline,
        validation_sets=list(validation_sets),
    )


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
