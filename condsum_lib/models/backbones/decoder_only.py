"""A language model with no encoder. It reads the source and a line break, or else a chat, and goes on."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache, GenerationConfig

from condsum_lib.data.tokens import Frame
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

_REQUEST, _REPLY = "REQUEST", "REPLY"  # they mark where a chat template puts each turn


class DecoderOnly(Backbone):
    def __init__(self, model: Any, tokenizer: Any, dtype: torch.dtype) -> None:
        super().__init__(model, tokenizer, dtype)
        self.start_token = self.separator = self.line_break()
        self.opening = []
        self.packs = model.device.type == "cpu" and can_pack(model.config)
        if self.packs:
            model.set_attn_implementation(ATTENTION)
            reuse_freed_memory()

    def use_chat_template(self) -> None:
        if self.tokenizer.chat_template:
            request, reply = {"role": "user", "content": _REQUEST}, {"role": "assistant", "content": _REPLY}
            before, after = self._around(_REQUEST, [request], add_generation_prompt=True)
            self.frame = Frame(before, after[:-1])
            if after:  # the prompt's last token is the one that predicts the reply's first
                self.start_token = after[-1]
            _, closing = self._around(_REPLY, [request, reply])
            special = {token for token, piece in self.tokenizer.added_tokens_decoder.items() if piece.special}
            self.end_token = next((token for token in closing if token in special), self.end_token)
        # A checkpoint's own settings, such as sampling, would be saved with the trained model.
        self.model.generation_config = GenerationConfig(
            eos_token_id=self.end_token, pad_token_id=self.end_token
        )

    def _around(self, content: str, messages: list[dict[str, str]], **options: bool) -> Frame:
        chat = self.tokenizer.apply_chat_template(messages, tokenize=False, enable_thinking=False, **options)
        before, _, after = chat.rpartition(content)
        return Frame(*self.tokenizer([before.rstrip(" "), after], add_special_tokens=False).input_ids)

    def logits(self, states: Tensor) -> Tensor:
        logits, config = super().logits(states), self.model.config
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
        limit = getattr(self.model.config, "max_position_embeddings", None)
        refuse_past_positions(source + target, limit, f"max_source_tokens with {setting}")

    def decoder_states(self, sources: Sequences, inputs: Inputs) -> Tensor:
        joined = [
            torch.cat(parts) for parts in zip(self.embedded(sources), self.embedded(inputs), strict=True)
        ]
        if self.packs:
            shared = shared_length(sources)
            with self.autocast():
                own_states = causal_states(self.model.get_decoder(), joined, shared)
            return torch.cat([own[len(s) - shared :] for own, s in zip(own_states, sources, strict=True)])
        with self.autocast():  # padding comes last, where causal attention hides it without a mask
            vectors = pad_sequence(joined, batch_first=True)
            states = self.model.get_decoder()(inputs_embeds=vectors, use_cache=False).last_hidden_state
        return picked(states, [range(len(s), len(s) + len(i)) for s, i in zip(sources, inputs, strict=True)])

    def stepper(self, sources: Sequences, max_steps: int) -> Steps:
        return _Continuation(self, sources)

    def compile_stacks(self) -> None:
        self.packs = False  # its Python loop over sequences would recompile for every batch
        super().compile_stacks()


class _Continuation(CachedStepper):
    """The sources are padded in front, so that all rows go on from the same column."""

    def __init__(self, backbone: Backbone, sources: Sequences) -> None:
        is_real = padding_mask(sources, backbone.device).flip(1)
        positions = (is_real.cumsum(1) - 1).clamp(min=0)
        cache = DynamicCache(config=backbone.model.config)
        super().__init__(backbone, cache, attention_mask=is_real, position_ids=positions)
        self.feed(pad_sequence(list(backbone.embedded(sources)), batch_first=True, padding_side="left"))

    def step(self, tokens: Sequence[Token]) -> Tensor:
        self.inputs["attention_mask"] = pad(self.inputs["attention_mask"], (0, 1), value=1)
        self.inputs["position_ids"] = self.inputs["position_ids"][:, -1:] + 1
        return super().step(tokens)
