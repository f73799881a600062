"""Decoding for MODABS: as many summaries as the count head says, none empty and none repeated."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from condsum_lib.config.training import Precision
from condsum_lib.files import resolve
from condsum_lib.models.decoding import greedy, length_sorted_batches
from condsum_lib.models.modabs import Modabs, Source
from condsum_lib.models.objective import Record

# Taken off a token's logit for each earlier summary that opened the same way and went on with that token.
_REPEAT_PENALTY = 2.0


class AspectSummarizer:
    """Finds a text's aspects and summarizes each, with a trained MODABS model."""

    def __init__(self, model: Modabs) -> None:
        self.model = model

    @classmethod
    def load(cls, model: str | Path, precision: Precision = "auto") -> Self:
        return cls(Modabs.load(resolve(model), precision))

    def summarize(self, records: Iterable[Record]) -> list[list[str]]:
        """Each record's summaries, from its `sentences`. Many records at once decode faster."""
        model = self.model
        sources = [model.encode_source(record["sentences"]) for record in records]
        slots = _Slots(model, self._counts(sources) if model.layout.counts_aspects else None)
        outputs = greedy(
            model.backbone, [s.tokens for s in sources], model.max_target_tokens, slots.constrain
        )
        return [slots.texts(tokens) for tokens in outputs]

    @torch.inference_mode()
    def _counts(self, sources: Sequence[Source]) -> dict[int, int]:
        """The median of each predicted distribution, which minimises the absolute count error."""
        counts: dict[int, int] = {}
        for rows in length_sorted_batches([source.tokens for source in sources], max_tokens=2048):
            batch = [sources[row] for row in rows]
            states = self.model.backbone.teacher_forced([s.tokens for s in batch], [[0]] * len(batch))
            below_half = self.model.count_logits(states, batch).softmax(-1).cumsum(-1) < 0.5
            counts.update(zip(rows, (below_half.sum(-1) + 1).tolist(), strict=True))
        return counts


class _Slots:
    """The rules of a slot sequence. With no counts, the model's end token decides how many there are."""

    def __init__(self, model: Modabs, counts: dict[int, int] | None) -> None:
        self.tokenizer, self.layout, self.counts = model.backbone.tokenizer, model.layout, counts
        self.separator, self.end = model.separator, self.tokenizer.eos_token_id

    def constrain(self, rows: Sequence[int], written: Sequence[Sequence[int]], logits: Tensor) -> Tensor:
        logits = logits.cpu()  # many small edits follow
        for row, tokens, scores in zip(rows, written, logits, strict=True):
            *earlier, current = self._split(tokens)
            for summary in earlier:
                if len(summary) > len(current) and summary[: len(current)] == current:
                    scores[summary[len(current)]] -= _REPEAT_PENALTY
            closer = self._closer(row, len(earlier) + 1, scores)
            closing_score = torch.logaddexp(scores[self.separator], scores[self.end])
            scores[self.separator] = scores[self.end] = -torch.inf
            if len(current) >= self.layout.max_summary_tokens:
                scores[closer] = torch.inf
            elif closing_score > scores.max() and self._is_new(current, earlier):
                scores[closer] = closing_score
        return logits

    def texts(self, tokens: Sequence[int]) -> list[str]:
        """The summaries. A slot that filled up while it was still blank or a repeat is left out."""
        slots = self._split(tokens)
        return [self._text(slot) for i, slot in enumerate(slots) if self._is_new(slot, slots[:i])]

    def _closer(self, row: int, nth: int, scores: Tensor) -> int:
        if self.counts is not None:
            is_last = nth >= self.counts[row]
        else:
            is_last = nth >= self.layout.max_aspects or bool(scores[self.end] > scores[self.separator])
        return self.end if is_last else self.separator

    def _is_new(self, slot: list[int], earlier: list[list[int]]) -> bool:
        own, *others = (re.findall(r"\w+", self._text(tokens).casefold()) for tokens in [slot, *earlier])
        return bool(own) and own not in others

    def _text(self, slot: list[int]) -> str:
        return self.tokenizer.decode(slot, skip_special_tokens=True).strip()

    def _split(self, tokens: Sequence[int]) -> list[list[int]]:
        slots: list[list[int]] = [[]]
        for token in tokens:
            if token == self.separator:
                slots.append([])
            else:
                slots[-1].append(token)
        return slots
