"""Greedy decoding repeats itself. This keeps every summary of a text different, and none blank."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from condsum_lib.data.records import one_line
from condsum_lib.data.tokens import to_text
from condsum_lib.models.aspects import wording

# Subtracted from the logit of any token that would continue another summary's prefix.
_REPEAT_PENALTY = 2.0


@dataclass(frozen=True)
class RepetitionGuard:
    tokenizer: Any
    max_tokens: int
    closers: list[int]

    def next_token(
        self,
        logits: Tensor,
        current: list[int],
        finished: Sequence[list[int]],
        unfinished: Sequence[list[int]] = (),
    ) -> int | None:
        """The `current` summary's next token, or None to close it. The others are of the same text."""
        if len(current) == self.max_tokens:
            return None
        scores = logits.clone()
        for other in (*finished, *unfinished):
            if len(other) > len(current) and other[: len(current)] == current:
                scores[other[len(current)]] -= _REPEAT_PENALTY
        closing = scores[self.closers].logsumexp(0)
        scores[self.closers] = -torch.inf
        if closing > scores.max() and self._is_new(current, finished):
            return None
        is_last_token = len(current) + 1 == self.max_tokens  # and so the last chance to differ
        while is_last_token and scores.max() > -torch.inf:
            if self._is_new([*current, int(scores.argmax())], finished):
                break
            scores[scores.argmax()] = -torch.inf
        return int(scores.argmax())

    def text(self, tokens: list[int]) -> str:
        return one_line(to_text(self.tokenizer, tokens))

    def _is_new(self, tokens: list[int], others: Sequence[list[int]]) -> bool:
        own = wording(self.text(tokens))
        return bool(own) and all(own != wording(self.text(other)) for other in others)
