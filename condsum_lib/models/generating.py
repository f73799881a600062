"""Sampling, a user's logits processors and several candidates; and reranking.

Each record is generated alone and from its own seed, so its summary depends on no other record.
"""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from inspect import signature
from pkgutil import resolve_name
from reprlib import repr as brief_repr
from statistics import fmean
from typing import Any

import torch
from rouge_score_rs import RougeScorer
from rouge_score_rs.tokenizers import UnicodeTokenizer
from torch import Tensor

from condsum_lib.config import Decoding
from condsum_lib.config.evaluation import FAITHFULNESS_MODEL
from condsum_lib.data.records import Record
from condsum_lib.errors import CondsumError
from condsum_lib.models.backbones.base import Backbone, Sequences
from condsum_lib.models.decoding import decode
from condsum_lib.models.system import without_answers
from condsum_lib.support.devices import long_tensor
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
        backbone = self._backbone
        inputs = input_ids[:, self.prompt_length - 1 - len(backbone.opening) :].tolist()
        states = backbone.decoder_states([self._source_of(record)] * len(inputs), inputs)
        return backbone.logits(states.unflatten(0, (len(inputs), -1))[:, -1]).log_softmax(-1)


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
    processors = [(plugin, plugin.build(shallow=True)) for plugin in settings.logits_processors]
    draws = settings.candidates if settings.num_beams == 1 else 1

    def candidates(row: int) -> list[list[int]]:
        source = sources[row]
        read = [] if backbone.model.config.is_encoder_decoder else source
        prompt = [*read, backbone.start_token, *backbone.opening]
        item = Item(without_answers(records[row]), backbone.tokenizer, len(prompt), backbone, source_of)
        steps = {}

        def process(rows: Sequence[int], written: Sequences, scores: Tensor) -> Tensor:
            """Each draw has its own processors, since draws end at different times. Beams share theirs."""
            ids = long_tensor([[*prompt, *own] for own in written], scores.device)
            for start in range(0, len(rows), settings.num_beams):
                draw, beams = rows[start], slice(start, start + settings.num_beams)
                if not written[0]:  # a batch starts again if memory runs out
                    steps[draw] = [_for_item(plugin, made, item) for plugin, made in processors]
                for step in steps[draw]:
                    scores[beams] = step(ids[beams], scores[beams].clone())
            return scores

        with torch.random.fork_rng([backbone.device] if backbone.device.type == "cuda" else []):
            torch.manual_seed(int(digest([settings.seed, source])[:15], 16))
            blank = [*blanks[row : row + 1]] * draws
            return decode(backbone, [source] * draws, settings, [minimums[row]] * draws, blank, process)

    return [candidates(row) for row in range(len(records))]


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
            for other in [*candidates[:place], *candidates[place + 1 :]] or [text]  # beams may leave only one
            for score in _ROUGE.score(other, text).values()
        )
        for place, text in enumerate(candidates)
    ]


def _faithfulness(model: str, candidates: Sequence[str], record: Record) -> list[float]:
    metric = resolve_name("condsum_lib.evaluation.metrics.faithfulness:Faithfulness")  # of a higher layer
    return metric(model).score_batch(candidates, [record] * len(candidates))
