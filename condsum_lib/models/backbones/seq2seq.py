"""Encoder-decoders, and T5 and BART among them, which have fast paths."""

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

from condsum_lib.config.training import Backend
from condsum_lib.devices import padded
from condsum_lib.fast import packing
from condsum_lib.fast.converted import ConvertedModel
from condsum_lib.fast.stepping import Stepper
from condsum_lib.fast.tuning import tune_for_cpu
from condsum_lib.models.backbones.base import Backbone, Inputs, Sequences, Steps, picked, require_room


class EncoderDecoder(Backbone):
    def __init__(self, model: Any, tokenizer: Any, dtype: torch.dtype) -> None:
        super().__init__(model, tokenizer, dtype)
        self.start_token = model.config.decoder_start_token_id
        self.opening = tokenizer("").input_ids[:-1]
        self.separator = tokenizer.convert_tokens_to_ids(tokenizer.mask_token or "<extra_id_0>")
        # A checkpoint's own settings (beams, a minimum length) would fill every field that we leave unset.
        model.generation_config = GenerationConfig(
            decoder_start_token_id=self.start_token,
            forced_bos_token_id=self.opening[0] if self.opening else None,
            eos_token_id=self.end_token,
            pad_token_id=tokenizer.pad_token_id,
        )

    @abstractmethod
    def encode(self, sources: Sequences) -> Tensor:
        """The encoder's states, padded: [row, token, hidden]."""

    def decoder_states(self, sources: Sequences, inputs: Inputs) -> Tensor:
        vectors = pad_sequence(list(self.embedded(inputs)), batch_first=True)
        rows, width, _ = vectors.shape
        causal = self._additive(vectors.new_ones(width, width).tril().bool())
        with self.autocast():
            states = self.model.get_decoder()(
                inputs_embeds=vectors,
                attention_mask=causal.expand(rows, 1, -1, -1),
                encoder_hidden_states=self.encode(sources),
                encoder_attention_mask=self.source_mask(sources).expand(-1, -1, width, -1),
                use_cache=False,
            ).last_hidden_state
        return picked(states, [range(len(tokens)) for tokens in inputs])

    def source_mask(self, sources: Sequences) -> Tensor:
        """What hides the sources' padding from attention: [row, 1, 1, token]."""
        is_real = padded([[1] * len(source) for source in sources], 0, self.device).bool()
        return self._additive(is_real[:, None, None])

    def _additive(self, visible: Tensor) -> Tensor:
        # Transformers takes a 4-D mask as it is. It would inspect a 2-D one, and so wait for the GPU.
        return torch.zeros_like(visible, dtype=self.dtype).masked_fill(~visible, torch.finfo(self.dtype).min)


class T5OrBart(EncoderDecoder):
    def __init__(self, model: Any, tokenizer: Any, dtype: torch.dtype) -> None:
        super().__init__(model, tokenizer, dtype)
        self._converted: dict[Backend, ConvertedModel] = {}
        self.packs = model.device.type == "cpu"
        if self.packs:
            tune_for_cpu(model)

    def require_positions(self, source: int = 0, target: int = 0, setting: str = "max_target_tokens") -> None:
        limit = getattr(self.model.config, "max_position_embeddings", None)  # T5 has none
        require_room(source, limit, "max_source_tokens")
        require_room(target, limit, setting)

    def decoder_states(self, sources: Sequences, inputs: Inputs) -> Tensor:
        if not self.packs:
            return super().decoder_states(sources, inputs)
        with self.autocast():
            return packing.decoder_states(self.model, sources, inputs)

    def encode(self, sources: Sequences) -> Tensor:
        if self.packs:  # one at a time, which keeps the activations in the CPU's cache
            return pad_sequence([packing.encode(self.model, [s]) for s in sources], batch_first=True)
        ids = padded(sources, self.tokenizer.pad_token_id, self.device)
        return self.model.get_encoder()(ids, attention_mask=self.source_mask(sources)).last_hidden_state

    def stepper(self, sources: Sequences, max_steps: int) -> Steps:
        return Stepper(self.model, self.encode(sources), self.source_mask(sources), max_steps)

    def compile_stacks(self) -> None:
        self.packs = False  # its Python loop over sequences would recompile for every batch
        self.model.get_encoder().compile(dynamic=True)
        super().compile_stacks()

    def converted(self, backend: Backend) -> ConvertedModel:
        """The checkpoint that this was loaded from, in CTranslate2's form. It is converted once."""
        if backend not in self._converted:
            self._converted[backend] = ConvertedModel(self.model, self.tokenizer, backend)
        return self._converted[backend]
