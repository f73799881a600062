"""What is chosen by decoding validation items: the checkpoint, under `select_by`, and how to decode."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from accelerate.utils import broadcast_object_list, gather_object

from condsum_lib.config import Decoding
from condsum_lib.config.training import BY_LOSS, TrainingParameters
from condsum_lib.data import Task
from condsum_lib.data.records import Summary
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.metrics import BUILT_IN, load_metrics, metric_rows, prepare
from condsum_lib.evaluation.metrics.base import Metric
from condsum_lib.models.aspects import AspectSummarizer
from condsum_lib.models.backbones.base import Backbone
from condsum_lib.models.counting import CountingModel
from condsum_lib.models.extractive import ExtractiveSummarizer, SentenceScorer
from condsum_lib.models.modabs import ModabsSummarizer
from condsum_lib.models.mtft import ConditionalSummarizer
from condsum_lib.models.objective import Objective
from condsum_lib.resolution import Defaults
from condsum_lib.runs.folder import DecodingChoice, Manifest
from condsum_lib.support.progress import say
from condsum_lib.training.steps import Learner

_Summarizer = ConditionalSummarizer | AspectSummarizer

_ITEMS = 48  # over all tasks
# ROUGE would often choose against beams and context-aware decoding, which make a summary more faithful, so
# every candidate has both. Of two that tie, the earlier wins, so the less forced come first.
_CANDIDATES = (
    DecodingChoice(num_beams=3),
    DecodingChoice(num_beams=3, no_repeat_ngram_size=3),
    DecodingChoice(num_beams=3, no_repeat_ngram_size=3, min_length=1),
)
_ROUGE = [BUILT_IN[name] for name in ("rouge1", "rouge2", "rougeL")]


class ValidationSample:
    """Some of a task's validation items. Their sources are cut once, however often they are decoded."""

    def __init__(self, task: Task, count: int, defaults: Defaults) -> None:
        self.task, self.defaults, self.records = task, defaults, task.spread("validation", count)
        self._sources: list[list[int]] = []

    def summaries(
        self, summarizer: _Summarizer, decoding: Decoding, rows: slice = slice(None)
    ) -> Sequence[Summary]:
        records, defaults = self.records[rows], self.defaults
        # A model in training has fp32 weights, whatever it computes in.
        if isinstance(summarizer, ModabsSummarizer):
            with summarizer.model.backbone.autocast():
                return summarizer.summarize(records)
        assert isinstance(summarizer, ConditionalSummarizer)
        prompt, backbone = self.task.prompt_in(defaults.prompt_style), summarizer.backbone
        if isinstance(summarizer, ExtractiveSummarizer):
            return summarizer.summarize(records, prompt, decoding, defaults.source_tokens)
        cut = defaults.source_tokens, defaults.truncation({self.task.language})
        self._sources = self._sources or [backbone.source(prompt, record, *cut) for record in self.records]
        with backbone.autocast():
            return summarizer.summarize(records, prompt, decoding, *cut, self._sources[rows])

    def score(self, summaries: Sequence[Summary], metrics: Sequence[Metric]) -> float:
        """The mean of these metrics, each as notebook 05 computes it."""
        rows = metric_rows(metrics, summaries, self.records)
        return fmean(float(metric.pool(rows[metric.name].sum(axis=0))) for metric in metrics)


def selection_metric(params: TrainingParameters) -> Metric | None:
    """The metric that chooses the checkpoint, unless the loss does."""
    if params.result_parameters().get("select_by", BY_LOSS) == BY_LOSS:
        return None
    (metric,) = load_metrics([params.select_by])
    if not metric.applies_to(aspects=not params.method.is_multi_task):
        raise CondsumError(f"select_by cannot be {metric.name}, which does not score this kind of dataset.")
    return metric


class CheckpointScorer:
    """Scores a model in training on the items of its validation loss. The workers share the decoding."""

    def __init__(
        self, metric: Metric, manifest: Manifest, tasks: Mapping[str, Task], learner: Learner
    ) -> None:
        self.metric, self.learner, params = metric, learner, learner.params
        defaults, tokenizer = Defaults(params.model, manifest), learner.objective.backbones()[0].tokenizer
        self.samples = {
            name: ValidationSample(task, params.validation_examples, defaults) for name, task in tasks.items()
        }
        self.decodings = {
            name: defaults.decoding(defaults.lengths(task, tokenizer), task.max_summary_tokens)
            if params.method.is_multi_task
            else Decoding()
            for name, task in tasks.items()
        }
        if learner.accelerator.is_main_process:
            prepare([metric])

    def scores(self) -> dict[str, float]:
        """By task. Only the first worker scores, so that all agree whatever the metric does."""
        accelerator, scores = self.learner.accelerator, {}
        summarizer = _summarizer_of(self.learner.whole_objective().eval())
        for name, sample in self.samples.items():
            share = math.ceil(len(sample.records) / accelerator.num_processes)
            rows = slice(accelerator.process_index * share, (accelerator.process_index + 1) * share)
            summaries = gather_object(list(sample.summaries(summarizer, self.decodings[name], rows)))
            if accelerator.is_main_process:
                scores[name] = sample.score(summaries, [self.metric])
        return broadcast_object_list([scores])[0]


def checkpoint_scorer(
    manifest: Manifest, tasks: Mapping[str, Task], learner: Learner
) -> CheckpointScorer | None:
    metric = selection_metric(learner.params)
    return CheckpointScorer(metric, manifest, tasks, learner) if metric else None


def _summarizer_of(objective: Objective[Any]) -> _Summarizer:
    """Of the first model that an objective holds. A later one may be a teacher."""
    kinds = CountingModel | SentenceScorer | Backbone
    model = next(module for module in objective.modules() if isinstance(module, kinds))
    if isinstance(model, CountingModel):
        return ModabsSummarizer(model)
    return ExtractiveSummarizer(model) if isinstance(model, SentenceScorer) else ConditionalSummarizer(model)


def choose_decoding(
    model: Path, manifest: Manifest, tasks: Mapping[str, Task], params: TrainingParameters
) -> None:
    """Store each task's lengths in the manifest, and the setting with the best mean ROUGE over the tasks."""
    summarizer, defaults = ConditionalSummarizer.load(model, params.precision), Defaults(str(model), manifest)
    for name, task in tasks.items():
        manifest.tasks[name].lengths = defaults.lengths(task)
    count = min(params.validation_examples, math.ceil(_ITEMS / len(tasks)))
    samples = {name: ValidationSample(task, count, defaults) for name, task in tasks.items()}

    @cache  # on a task of short answers, two candidates come to the same decoding
    def score(name: str, decoding: Decoding) -> float:
        return samples[name].score(samples[name].summaries(summarizer, decoding), _ROUGE)

    scores = []
    for candidate in _CANDIDATES:
        manifest.decoding = candidate
        scores.append(fmean(score(name, defaults.decoding_for(task)) for name, task in tasks.items()))
    manifest.decoding = _CANDIDATES[scores.index(max(scores))]
    items = sum(len(sample.records) for sample in samples.values())
    say(
        f"Decoding: {manifest.decoding}. Of {len(scores)} settings it has the best mean ROUGE on {items} "
        f"validation items, {max(scores):.1f}, where the worst has {min(scores):.1f}."
    )
