"""How a trained model decodes: the best of a few settings, on its validation data."""

import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from statistics import fmean

from rouge_score_rs import RougeScorer
from rouge_score_rs.tokenizers import UnicodeTokenizer

from condsum_lib.config import Decoding
from condsum_lib.config.training import TrainingParameters
from condsum_lib.data import Task
from condsum_lib.models.mtft import ConditionalSummarizer
from condsum_lib.resolution import Defaults
from condsum_lib.runs.folder import DecodingChoice, Manifest
from condsum_lib.support.progress import say

_ITEMS = 48  # over all tasks
# Of two that tie, the earlier wins, so the cheaper and the less forced come first.
_CANDIDATES = (
    DecodingChoice(),
    DecodingChoice(no_repeat_ngram_size=3, min_length=1),
    DecodingChoice(num_beams=3, no_repeat_ngram_size=3),
    DecodingChoice(num_beams=3, no_repeat_ngram_size=3, min_length=1),
)
_ROUGE = RougeScorer(["rouge1", "rouge2", "rougeL"], tokenizer=UnicodeTokenizer())


def choose_decoding(
    model: Path, manifest: Manifest, tasks: Mapping[str, Task], params: TrainingParameters
) -> None:
    """Store each task's lengths in the manifest, and the setting with the best mean ROUGE over the tasks."""
    summarizer, defaults = ConditionalSummarizer.load(model, params.precision), Defaults(str(model), manifest)
    for name, task in tasks.items():
        manifest.tasks[name].lengths = defaults.lengths(task)
    count = min(params.validation_examples, math.ceil(_ITEMS / len(tasks)))

    @cache  # on a task of short answers, two candidates come to the same decoding
    def score(name: str, decoding: Decoding) -> float:
        task = tasks[name]
        records, cut = task.spread("validation", count), defaults.truncation({task.language})
        prompt = task.prompt_in(defaults.prompt_style)
        summaries = summarizer.summarize(records, prompt, decoding, defaults.source_tokens, cut)
        found = map(_ROUGE.score_multi, (record["references"] for record in records), summaries)
        return 100 * fmean(each.fmeasure for scores in found for each in scores.values())

    scores = []
    for candidate in _CANDIDATES:
        manifest.decoding = candidate
        scores.append(fmean(score(name, defaults.decoding_for(task)) for name, task in tasks.items()))
    manifest.decoding = _CANDIDATES[scores.index(max(scores))]
    items = sum(min(count, task.sizes["validation"]) for task in tasks.values())
    say(
        f"Decoding: {manifest.decoding}. Of {len(scores)} settings it has the best mean ROUGE on {items} "
        f"validation items, {max(scores):.1f}, where the worst has {min(scores):.1f}."
    )
