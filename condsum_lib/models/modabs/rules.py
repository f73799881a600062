"""Greedy decoding repeats itself. These rules keep every summary of a text different, and none blank."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from condsum_lib.models.aspects import wording

# Taken off a token's logit for each other summary that opened the same way and went on with that token.
_REPEAT_PENALTY = 2.0


@dataclass(frozen=True)
class Rules:
    tokenizer: Any
    max_tokens: int
    closers: list[int]

    def next_token(
        self, logits: Tensor, current: list[int], closed: Sequence[list[int]], ahead: Sequence[list[int]] = ()
    ) -> int | None:
        """The token that goes on a summary, or None to close it. Those `ahead` are still being written."""
        if len(current) == self.max_tokens:
            return None
        scores = logits.clone()
        for other in (*closed, *ahead):
            if len(other) > len(current) and other[: len(current)] == current:
                scores[other[len(current)]] -= _REPEAT_PENALTY
        closing = scores[self.closers].logsumexp(0)
        scores[self.closers] = -torch.inf
        if closing > scores.max() and self._is_new(current, closed):
            return None
        while len(current) + 1 == self.max_tokens and scores.max() > -torch.inf:  # its last chance to differ
            if self._is_new([*current, int(scores.argmax())], closed):
                break
            scores[scores.argmax()] = -torch.inf
        return int(scores.argmax())

    def text(self, tokens: list[int]) -> str:
        return " ".join(self.tokenizer.decode(tokens, skip_special_tokens=True).split())

    def _is_new(self, tokens: list[int], others: Sequence[list[int]]) -> bool:
        own = wording(self.text(tokens))
        return bool(own) and all(own != wording(self.text(other)) for other in others)
