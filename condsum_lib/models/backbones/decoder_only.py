"""A language model with no encoder. It reads the source and a line break, or else a chat, and goes on."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache, GenerationConfig

from condsum_lib.models.backbones.base import (
    Backbone,
    CachedStepper,
    Inputs,
    Sequences,
    Steps,
    Token,
    padding_mask,
    picked,
    refuse_past_positions,
)
from condsum_lib.models.backbones.fast.attention import ATTENTION
from condsum_lib.models.backbones.fast.cpu import reuse_freed_memory
from condsum_lib.models.backbones.fast.packing import can_pack, causal_states, shared_length
from condsum_lib.support.devices import long_tensor


class DecoderOnly(Backbone):
    def __init__(self, model: Any, tokenizer: Any, dtype: torch.dtype) -> None:
        super().__init__(model, tokenizer, dtype)
        self.start_token = self.separator = self.line_break()
        self.opening = []
        # A checkpoint's own settings, such as sampling, would fill every field that we leave unset.
        model.generation_config = GenerationConfig(eos_token_id=self.end_tokens, pad_token_id=self.end_token)
        rope = getattr(self.config, "rope_parameters", None) or {}
        if rope.get("rope_type") == "longrope":
            self.rope_switch = rope["original_max_position_embeddings"]
        self.packs = model.device.type == "cpu" and can_pack(model.config)
        if self.packs:
            model.set_attn_implementation(ATTENTION)
            reuse_freed_memory()

    def logits(self, states: Tensor) -> Tensor:
        logits, config = super().logits(states), self.config
        if divisor := getattr(config, "logits_scaling", None):  # Granite
            logits = logits / divisor
        if factor := getattr(config, "logit_scale", None):  # Cohere
            logits = logits * factor
        if cap := getattr(config, "final_logit_softcapping", None):  # Gemma 2
            logits = cap * torch.tanh(logits / cap)
        return logits

    def own_logits(self, source: Sequence[int], inputs: Sequence[int]) -> Tensor:
        ids = long_tensor([[*source, *inputs]], self.device)
        return self.model(input_ids=ids, use_cache=False).logits[0, len(source) :]

    def require_positions(self, source: int = 0, target: int = 0, setting: str = "max_target_tokens") -> None:
        limit = getattr(self.config, "max_position_embeddings", None)
        refuse_past_positions(source + target, limit, f"max_source_tokens with {setting}")

    def decoder_states(self, sources: Sequences, inputs: Inputs) -> Tensor:
        if self.packs:
            joined, shared = self.embedded(sources, inputs), shared_length(sources)
            with self.autocast():
                own_states = causal_states(self.model.get_decoder(), joined, shared)
            return torch.cat([own[len(s) - shared :] for own, s in zip(own_states, sources, strict=True)])
        with self.autocast():  # padding comes last, where causal attention hides it without a mask
            batch = self.decoder_inputs(sources, inputs)
            states = self.model.get_decoder()(**batch, use_cache=False).last_hidden_state
        return picked(states, [range(len(s), len(s) + len(i)) for s, i in zip(sources, inputs, strict=True)])

    def stepper(self, sources: Sequences, max_steps: int) -> Steps:
        is_near_switch = (
            self.rope_switch and len(sources[0]) <= self.rope_switch < len(sources[0]) + max_steps
        )
        return (_Rereading if is_near_switch else _Continuation)(self, sources)

    def compile_stacks(self) -> None:
        self.packs = False  # its Python loop over sequences would recompile for every batch
        super().compile_stacks()


class _Continuation(CachedStepper):
    """The sources are padded in front, so that all rows go on from the same column."""

    def __init__(self, backbone: Backbone, sources: Sequences) -> None:
        is_real = padding_mask(sources, backbone.device).flip(1)
        positions = (is_real.cumsum(1) - 1).clamp(min=0)
        cache = DynamicCache(config=backbone.config)
        super().__init__(backbone, cache, attention_mask=is_real, position_ids=positions)
        self.feed(backbone.decoder_inputs(sources, padding_side="left"))

    def step(self, tokens: Sequence[Token]) -> Tensor:
        self.inputs["attention_mask"] = pad(self.inputs["attention_mask"], (0, 1), value=1)
        self.inputs["position_ids"] = self.inputs["position_ids"][:, -1:] + 1
        return super().step(tokens)


class _Rereading(_Continuation):
    """One source that reaches LongRoPE's switch, where its cached keys no longer hold."""

    def __init__(self, backbone: Backbone, sources: Sequences) -> None:
        super().__init__(backbone, sources)
        (self._source,) = sources
        self._fed: list[list[Token]] = [[]]  # by beam

    def branch(self, parents: Sequences) -> None:
        super().branch(parents)
        self._fed = [self._fed[beam] for beam in parents[0]]

    def step(self, tokens: Sequence[Token]) -> Tensor:
        self._fed = [[*earlier, token] for earlier, token in zip(self._fed, tokens, strict=True)]
        length = len(self._source) + len(self._fed[0])
        if length - 1 != self.backbone.rope_switch:
            return super().step(tokens)
        positions = torch.arange(length, device=self.backbone.device).expand(len(tokens), -1)
        self.cache = DynamicCache(config=self.backbone.config)
        self.inputs = {"attention_mask": torch.ones_like(positions), "position_ids": positions}
        return self.feed(self.backbone.decoder_inputs([self._source] * len(tokens), self._fed))[:, -1]
