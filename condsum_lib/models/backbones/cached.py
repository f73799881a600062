"""Stepping a decoder on transformers' own cache, for the models that have no fast path."""

from collections.abc import Sequence
from inspect import signature
from typing import Any

from torch import Tensor

from condsum_lib.models.backbones.base import Backbone, Sequences
from condsum_lib.models.backbones.slices import Token
from condsum_lib.support.devices import long_tensor


class CachedStepper:
    def __init__(self, backbone: Backbone, cache: Any, **inputs: Tensor) -> None:
        """`inputs` go to the decoder at every step. Each has an entry per row."""
        self.backbone, self.cache, self.inputs = backbone, cache, inputs
        self.rows = list(range(len(next(iter(inputs.values())))))
        self._beams = 1
        self._decoder = backbone.model.get_decoder()
        # Transformers renamed this within the range of versions that we support.
        is_renamed = "cache" in signature(self._decoder.forward).parameters
        self._caching = {"cache" if is_renamed else "past_key_values": cache, "use_cache": True}

    def step(self, tokens: Sequence[Token]) -> Tensor:
        (vectors,) = self.backbone.embedded([tokens])
        return self.feed(vectors[:, None])[:, 0]

    def feed(self, vectors: Tensor) -> Tensor:
        return self._decoder(inputs_embeds=vectors, **self.inputs, **self._caching).last_hidden_state

    def branch(self, parents: Sequences) -> None:
        places = [place * self._beams + beam for place, beams in enumerate(parents) for beam in beams]
        kept = long_tensor(places, self.backbone.device)
        # A row's beams differ only in their self-attention, so nothing else needs to be reordered.
        getattr(self.cache, "self_attention_cache", self.cache).reorder_cache(kept)
        if len(parents[0]) != self._beams:
            self._beams = len(parents[0])
            self.inputs = {name: values[kept] for name, values in self.inputs.items()}

    def drop(self, finished: set[int]) -> None:
        if not finished:
            return
        places = [place for place, row in enumerate(self.rows) if row not in finished]
        beams = [place * self._beams + beam for place in places for beam in range(self._beams)]
        kept = long_tensor(beams, self.backbone.device)
        self.cache.reorder_cache(kept)
        self.inputs = {name: values[kept] for name, values in self.inputs.items()}
        self.rows = [self.rows[place] for place in places]
