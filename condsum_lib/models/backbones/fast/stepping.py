"""Step a decoder one token at a time, and let finished rows leave the batch.

The keys and values live here rather than in transformers' cache, which copies itself whole to add a token,
drop a row or reorder beams. The stock decoder sees a single token on each call, as it does in `packing`.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from condsum_lib.models.backbones.base import Token
from condsum_lib.models.backbones.fast.attention import bias_by_offset, embed
from condsum_lib.support.devices import long_tensor


class Stepper:
    def __init__(self, model: Any, encoded: Tensor, source_mask: Tensor, max_steps: int) -> None:
        """`encoded` is [row, token, hidden], and `source_mask` is additive: [row, 1, 1, token]."""
        self.decoder, self.max_steps = model.get_decoder(), max_steps
        self.rows = list(range(len(encoded)))  # which of the original rows stands in each place
        self._encoded, self._source_mask = encoded, source_mask.to(encoded.dtype)
        self._blank_source = encoded.new_zeros(1, 1, encoded.shape[-1])  # all that the stock layers project
        self._bias = bias_by_offset(self.decoder, max_steps)
        self._memory: dict[Any, tuple[Tensor, Tensor]] = {}  # keys and values, by self-attention module
        self._position = 0
        # Which beam's key and value each beam reads at each position: [row, beam, position].
        self._ancestors = encoded.new_zeros(len(encoded), 1, max_steps, dtype=torch.long)

    def step(self, tokens: Sequence[Token]) -> Tensor:
        """Feed each remaining row its next token, and return the states: [row, hidden]."""
        ids = long_tensor(tokens, self._encoded.device)
        self._own_mask = self._mask_own_tokens()
        states = self.decoder(
            inputs_embeds=embed(self.decoder, ids, ids.new_full([len(ids)], self._position)),
            encoder_hidden_states=self._blank_source,
            attend=self._attend,
            use_cache=False,
        ).last_hidden_state
        self._position += 1
        return states[:, 0]

    def branch(self, parents: Sequence[Sequence[int]]) -> None:
        """No key or value moves. A beam attends to all of its row's, through a mask of its own ancestors."""
        chosen = long_tensor(parents, self._encoded.device)
        self._ancestors = self._ancestors[: len(parents)].take_along_dim(chosen[:, :, None], dim=1)

    def drop(self, finished: set[int]) -> None:
        """Remove these original rows. The last rows move into the gaps, so little is copied."""
        remaining = len(self.rows) - len(finished)
        gaps = [place for place in range(remaining) if self.rows[place] in finished]
        movers = [place for place in range(remaining, len(self.rows)) if self.rows[place] not in finished]
        for gap, mover in zip(gaps, movers, strict=True):
            self.rows[gap] = self.rows[mover]
        if gaps:
            to, source = long_tensor([gaps, movers], self._encoded.device)
            for stored in (self._encoded, self._source_mask, self._ancestors, *chain(*self._memory.values())):
                stored[to] = stored[source]
        del self.rows[remaining:]

    def _mask_own_tokens(self) -> Tensor:
        """What self-attention adds to its scores at this step: [row, head, beam, position × beam]."""
        seen = self._position + 1
        ancestors = self._ancestors[: len(self.rows), :, :seen]
        beams = torch.arange(ancestors.shape[1], device=ancestors.device)
        ancestors[:, :, -1] = beams
        bias = (
            0.0 if self._bias is None else self._bias[:, None, self.max_steps - seen : self.max_steps, None]
        )
        return torch.where(ancestors[:, None, :, :, None] == beams, bias, -torch.inf).flatten(-2)

    def _attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
        def by_row(projected: Tensor) -> Tensor:  # [row × beam, head, 1, width] -> [row, head, beam, width]
            return projected.squeeze(2).unflatten(0, (len(self.rows), -1)).transpose(1, 2)

        if module.is_causal:
            attended = self._attend_to_own_tokens(module, by_row(query), by_row(key), by_row(value))
        else:
            attended = self._attend_to_source(module, by_row(query)) + value  # a blank's value is the bias
        return attended.transpose(1, 2).flatten(0, 1).unsqueeze(1)

    def _attend_to_own_tokens(self, module: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        rows, heads, beams, width = key.shape
        if self._position == 0:
            shape = (rows, heads, self.max_steps * beams, width)
            self._memory[module] = key.new_empty(shape), value.new_empty(shape)
        keys, values = (stored[:rows, :, : (self._position + 1) * beams] for stored in self._memory[module])
        keys[:, :, -beams:], values[:, :, -beams:] = key, value
        return (query @ keys.mT).add_(self._own_mask).softmax(-1) @ values

    def _attend_to_source(self, module: Any, query: Tensor) -> Tensor:
        """q · (K x) is (q K) · x, and a mean of V x is V of the mean. So project one query, not every token.

        All layers, heads and beams then read the one copy of the encoder's states. The keys' bias adds the
        same to every score, so the softmax ignores it.
        """
        rows, heads, beams, width = query.shape
        projections = (module.k_proj, module.v_proj) if hasattr(module, "k_proj") else (module.k, module.v)
        to_keys, to_values = (linear.weight.view(heads, width, -1) for linear in projections)
        widened = torch.einsum("rhbw,hwd->rbhd", query, to_keys).flatten(1, 2)[:, None]
        source = self._encoded[:rows, None]
        # Each beam's heads pass as positions of one wide head: [row, 1, beam × head, hidden].
        # With so few positions, two plain products take a third of the fused kernel's time in bf16.
        means = (widened @ source.mT).add_(self._source_mask[:rows]).softmax(-1) @ source
        return torch.einsum("rbhd,hwd->rhbw", means[:, 0].unflatten(1, (beams, heads)), to_values)
