"""Sampling, a user's logits processors and several candidates, by transformers' `generate`; and reranking.

Each record is generated alone and from its own seed, so its summary depends on no other record.
"""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from inspect import signature
from itertools import takewhile
from pkgutil import resolve_name
from reprlib import repr as brief_repr
from statistics import fmean
from typing import Any

import torch
from rouge_score_rs import RougeScorer
from rouge_score_rs.tokenizers import UnicodeTokenizer
from torch import Tensor
from transformers import LogitsProcessorList

from condsum_lib.config import Decoding
from condsum_lib.config.evaluation import FAITHFULNESS_MODEL
from condsum_lib.data.records import Record
from condsum_lib.errors import CondsumError
from condsum_lib.models.backbones.base import Backbone
from condsum_lib.models.decoding import constrain, in_batches, require_room
from condsum_lib.models.system import without_answers
from condsum_lib.support.files import digest
from condsum_lib.support.plugins import Plugin, blaming

_ROUGE = RougeScorer(["rouge1", "rouge2", "rougeL"], tokenizer=UnicodeTokenizer())


@dataclass(frozen=True)
class Item:
    """What is being summarized. A logits processor gets it if it has a parameter named `item`."""

    record: Record
    tokenizer: Any
    prompt_length: int  # how many of `input_ids` the model did not write
    _backbone: Backbone
    _source_of: Callable[[Record], list[int]]

    def logits(self, record: Record, input_ids: Tensor) -> Tensor:
        """The next token's logits, had the model read that record and written the same: [row, vocabulary].

        They are normalized, since an offset in one row would favour its beam over the others.
        """
        return self.logits_after(self._source_of(record), input_ids)

    def logits_after(self, source: Sequence[int], input_ids: Tensor) -> Tensor:
        backbone = self._backbone
        inputs = input_ids[:, self.prompt_length - 1 - len(backbone.opening) :].tolist()
        states = backbone.decoder_states([source] * len(inputs), inputs)
        return backbone.logits(states.unflatten(0, (len(inputs), -1))[:, -1]).log_softmax(-1)


@torch.inference_mode()
def generate(
    backbone: Backbone,
    records: Sequence[Record],
    sources: Sequence[list[int]],
    source_of: Callable[[Record], list[int]],
    settings: Decoding,
    minimums: Sequence[int],
    blanks: Sequence[list[int]],
) -> list[list[list[int]]]:
    """The tokens of each record's candidates, without the start and end tokens."""
    require_room(backbone, sources, settings)
    processors = [(plugin, plugin.build(shallow=True)) for plugin in settings.logits_processors]
    options = settings.model_dump(include={"max_new_tokens", "num_beams", "do_sample"})
    if settings.num_beams > 1:
        options |= {"length_penalty": settings.length_penalty, "early_stopping": True}
    if settings.do_sample:  # by default, `generate` would keep only 50 tokens
        options |= {"temperature": settings.sampling_temperature, "top_p": settings.top_p, "top_k": 0}

    def candidates(row: int) -> list[list[int]]:
        inputs = backbone.generation_inputs(sources[row])
        start = inputs.get("decoder_input_ids", inputs["input_ids"]).shape[1]
        item = Item(without_answers(records[row]), backbone.tokenizer, start, backbone, source_of)

        def ours(input_ids: Tensor, scores: Tensor) -> Tensor:
            written = input_ids[:, start:].tolist()
            prior = item.logits_after(blanks[row], input_ids) if blanks else None
            least = [minimums[row]] * len(written)
            return constrain(backbone, settings, least, written, scores.clone(), prior)

        steps = LogitsProcessorList([*(_for_item(plugin, made, item) for plugin, made in processors), ours])
        with torch.random.fork_rng([backbone.device] if backbone.device.type == "cuda" else []):
            torch.manual_seed(int(digest([settings.seed, sources[row]])[:15], 16))
            with backbone.autocast():
                written = backbone.model.generate(
                    **inputs, **options, logits_processor=steps, num_return_sequences=settings.candidates
                )
        return [
            [*takewhile(lambda token: token not in backbone.end_tokens, own)]
            for own in written[:, start:].tolist()
        ]

    return in_batches(backbone, sources, lambda rows: [*map(candidates, rows)])


def _for_item(plugin: Plugin, processor: Any, item: Item) -> Callable[[Tensor, Tensor], Tensor]:
    """A copy, so that what it notes about one item does not reach the next."""
    failure = f"The logits processor {plugin} failed"
    with blaming(failure):
        own = partial(
            copy(processor), **({"item": item} if "item" in signature(processor).parameters else {})
        )

    def process(input_ids: Tensor, scores: Tensor) -> Tensor:
        with blaming(failure, torch.OutOfMemoryError):
            changed = own(input_ids, scores)
        if (
            not isinstance(changed, Tensor)
            or changed.shape != scores.shape
            or not changed.amax(-1).isfinite().all()
        ):
            raise CondsumError(
                f"{failure}. It must return scores of the shape that it gets, with no NaN or +inf, and with "
                "some token left."
            )
        return changed

    return process


def best_candidates(
    candidates: Sequence[list[str]], records: Sequence[Record], settings: Decoding
) -> list[str]:
    """Each record's candidate with the highest score. Of those that tie, the first."""
    if settings.candidates == 1:
        return [only for (only,) in candidates]
    if isinstance(settings.rerank, Plugin):
        score = settings.rerank.build(shallow=True)
    else:
        model = settings.faithfulness_model or FAITHFULNESS_MODEL
        score = consensus if settings.rerank == "consensus" else partial(_faithfulness, model)
    best = []
    for texts, record in zip(candidates, records, strict=True):
        with blaming(f"The reranker {settings.rerank} failed"):
            scores = score([*texts], without_answers(record))
            if not _is_a_score_each(scores, texts):
                raise CondsumError(f"It returned {brief_repr(scores)}. Return a number for each candidate.")
        best.append(texts[max(range(len(texts)), key=scores.__getitem__)])
    return best


def _is_a_score_each(scores: Any, candidates: Sequence[str]) -> bool:
    try:
        return len(scores) == len(candidates) and not any(map(math.isnan, scores))
    except TypeError:
        return False


def consensus(candidates: Sequence[str], record: Record) -> list[float]:
    """Each candidate's mean ROUGE against the others, as in minimum Bayes risk decoding.

    >>> consensus(["It rained.", "It rained.", "Fog."], {})
    [0.5, 0.5, 0.0]
    """
    return [
        fmean(
            score.fmeasure
            for other in [*candidates[:place], *candidates[place + 1 :]]
            for score in _ROUGE.score(other, text).values()
        )
        for place, text in enumerate(candidates)
    ]


def _faithfulness(model: str, candidates: Sequence[str], record: Record) -> list[float]:
    metric = resolve_name("condsum_lib.evaluation.metrics.faithfulness:Faithfulness")  # of a higher layer
    return metric(model).score_batch(candidates, [record] * len(candidates))
