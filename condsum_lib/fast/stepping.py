"""Step a decoder one token at a time, and let finished rows leave the batch.

The keys and values live here rather than in transformers' cache, which copies itself whole to add a token
or drop a row. The stock decoder sees a single token on each call, as it does in `packing`.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from condsum_lib.devices import long_tensor
from condsum_lib.fast.attention import bias_by_offset, embed
from condsum_lib.slices import Token


class Stepper:
    def __init__(self, model: Any, encoded: Tensor, source_mask: Tensor, max_steps: int) -> None:
        """`encoded` is [row, token, hidden], and `source_mask` is additive: [row, 1, 1, token]."""
        self.decoder, self.max_steps = model.get_decoder(), max_steps
        self.rows = list(range(len(encoded)))  # which of the original rows stands in each place
        self._encoded, self._source_mask = encoded, source_mask
        self._bias = bias_by_offset(self.decoder, max_steps)
        self._memory: dict[Any, tuple[Tensor, Tensor]] = {}  # keys and values, by attention module
        self._position = 0

    def step(self, tokens: Sequence[Token]) -> Tensor:
        """Feed each remaining row its next token, and return the states: [row, hidden]."""
        ids = long_tensor(tokens, self._encoded.device)
        states = self.decoder(
            inputs_embeds=embed(self.decoder, ids, ids.new_full([len(ids)], self._position)),
            encoder_hidden_states=self._encoded,
            attend=self._attend,
            use_cache=False,
        ).last_hidden_state
        self._encoded = self._encoded[:1, :1].clone()  # its keys and values are stored: project no more of it
        self._position += 1
        return states[:, 0]

    def drop(self, finished: set[int]) -> None:
        """Remove these original rows. The last rows move into the gaps, so little is copied."""
        remaining = len(self.rows) - len(finished)
        gaps = [place for place in range(remaining) if self.rows[place] in finished]
        movers = [place for place in range(remaining, len(self.rows)) if self.rows[place] not in finished]
        for gap, mover in zip(gaps, movers, strict=True):
            self.rows[gap] = self.rows[mover]
            for stored in (self._source_mask, *(part for pair in self._memory.values() for part in pair)):
                stored[gap] = stored[mover]
        del self.rows[remaining:]

    def _attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
        look_up = self._own_tokens if module.is_causal else self._source_tokens
        keys, values, bias = look_up(module, key, value)  # [row, head, token, width]
        scores = query @ keys.mT
        if bias is not None:
            scores += bias
        return (scores.softmax(-1) @ values).transpose(1, 2)

    def _own_tokens(self, module: Any, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        rows, heads, _, width = key.shape
        if self._position == 0:
            shape = (rows, heads, self.max_steps, width)
            self._memory[module] = key.new_empty(shape), value.new_empty(shape)
        seen = self._position + 1
        keys, values = (stored[:rows, :, :seen] for stored in self._memory[module])
        keys[:, :, -1:], values[:, :, -1:] = key, value
        bias = None if self._bias is None else self._bias[:, None, self.max_steps - seen : self.max_steps]
        return keys, values, bias

    def _source_tokens(self, module: Any, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if self._position == 0:
            self._memory[module] = key.contiguous(), value.contiguous()
        rows = len(self.rows)
        keys, values = self._memory[module]
        return keys[:rows], values[:rows], self._source_mask[:rows]
