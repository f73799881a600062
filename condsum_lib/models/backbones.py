"""T5 and BART behind one small interface: token ids in, decoder states and logits out."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModelForSeq2SeqLM, GenerationConfig

from condsum_lib.config.training import Backend, Precision, TrainingParameters
from condsum_lib.devices import compute_dtype, default_device, long_tensor, padded
from condsum_lib.errors import CondsumError
from condsum_lib.fast import packing
from condsum_lib.fast.attention import ATTENTION
from condsum_lib.fast.converted import ConvertedModel
from condsum_lib.fast.tuning import tune_for_cpu
from condsum_lib.pretrained import load_pretrained, load_tokenizer

Sequences = Sequence[Sequence[int]]

_DROPOUT_FIELDS = {"t5": ["dropout_rate"], "bart": ["dropout", "attention_dropout", "activation_dropout"]}


class Backbone(nn.Module):
    """A pretrained encoder-decoder with its tokenizer."""

    def __init__(self, model: Any, tokenizer: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self.tokenizer, self.dtype = model, tokenizer, dtype
        self._converted: dict[Backend, ConvertedModel] = {}
        self.packs = model.device.type == "cpu"
        if self.packs:
            tune_for_cpu(model)
        self.start_token: int = model.config.decoder_start_token_id
        self.end_token: int = tokenizer.eos_token_id
        # What the tokenizer puts before every text: <s> for BART, nothing for T5.
        self.opening: list[int] = tokenizer("").input_ids[:-1]
        # A checkpoint's own settings (beams, a minimum length) would fill every field that we leave unset.
        model.generation_config = GenerationConfig(
            decoder_start_token_id=self.start_token,
            forced_bos_token_id=self.opening[0] if self.opening else None,
            eos_token_id=self.end_token,
            pad_token_id=tokenizer.pad_token_id,
        )

    @classmethod
    def for_training(cls, params: TrainingParameters) -> Self:
        """Weights are fp32, whatever the checkpoint stores; `params.precision` is what it computes in."""
        model = _load_model(params.model, torch.float32, params.dropout)
        if params.gradient_checkpointing:
            # Transformers renamed this within the range of versions that we support.
            getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)()
        backbone = cls(model, load_tokenizer(params.model), compute_dtype(params.precision))
        if params.compile_model:
            backbone.packs = False  # its Python loop over sequences would recompile for every batch
            model.get_encoder().compile(dynamic=True)
            model.get_decoder().compile(dynamic=True)
        return backbone

    @classmethod
    def for_inference(cls, name: str | Path, precision: Precision) -> Self:
        dtype = compute_dtype(precision)
        return cls(_load_model(str(name), dtype), load_tokenizer(name), dtype).eval()

    @property
    def device(self) -> torch.device:
        return self.model.device

    def require_positions(self, tokens: int, setting: str) -> None:
        limit = getattr(self.model.config, "max_position_embeddings", None)  # T5 has none
        if limit is not None and tokens > limit:
            raise CondsumError(
                f"{setting} needs {tokens:,} positions, but this model has {limit:,}. Lower it, or use T5."
            )

    def teacher_forced(self, sources: Sequences, targets: Sequences) -> Tensor:
        """The decoder state that predicts each target token: [token, hidden], one example after another."""
        inputs = [[self.start_token, *target[:-1]] for target in targets]
        with self.autocast():
            if self.packs:
                return packing.decoder_states(self.model, sources, inputs)
            return self._padded_decoder_states(sources, inputs)

    def logits(self, states: Tensor) -> Tensor:
        """Project states onto the vocabulary, as the model's own forward does. The result is fp32."""
        if getattr(self.model.config, "scale_decoder_outputs", False):
            states = states * self.model.config.d_model**-0.5
        with self.autocast():
            logits = self.model.lm_head(states).float()
        return logits + self.model.final_logits_bias if hasattr(self.model, "final_logits_bias") else logits

    def encode(self, sources: Sequences) -> tuple[Tensor, Tensor]:
        """The padded encoder states, [row, token, hidden], and the attention mask that hides the padding."""
        is_real = padded([[1] * len(source) for source in sources], 0, self.device).bool()
        mask = self._additive(is_real[:, None, None])
        if self.packs:  # one at a time, which keeps the activations in the CPU's cache
            return pad_sequence([packing.encode(self.model, [s]) for s in sources], batch_first=True), mask
        ids = padded(sources, self.tokenizer.pad_token_id, self.device)
        return self.model.get_encoder()(input_ids=ids, attention_mask=mask).last_hidden_state, mask

    def converted(self, backend: Backend) -> ConvertedModel:
        """The checkpoint that this was loaded from, in CTranslate2's form. It is converted once."""
        if backend not in self._converted:
            self._converted[backend] = ConvertedModel(self.model, self.tokenizer, backend)
        return self._converted[backend]

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def _padded_decoder_states(self, sources: Sequences, inputs: Sequences) -> Tensor:
        encoded, source_mask = self.encode(sources)
        ids = padded(inputs, self.tokenizer.pad_token_id, self.device)
        width = ids.shape[1]
        states = self.model.get_decoder()(
            input_ids=ids,
            attention_mask=self._additive(ids.new_ones(1, 1, width, width).tril().bool()),
            encoder_hidden_states=encoded,
            encoder_attention_mask=source_mask,
            use_cache=False,
        ).last_hidden_state
        real = chain(*(range(row * width, row * width + len(tokens)) for row, tokens in enumerate(inputs)))
        return states.flatten(0, 1)[long_tensor(list(real), self.device)]

    def _additive(self, visible: Tensor) -> Tensor:
        # Transformers takes a 4-D mask as it is. It would inspect a 2-D one, and so wait for the GPU.
        return torch.zeros_like(visible, dtype=self.dtype).masked_fill(~visible, torch.finfo(self.dtype).min)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype != self.model.dtype)


def _load_model(name: str, dtype: torch.dtype, dropout: float | None = None) -> Any:
    config = load_pretrained(AutoConfig, name)
    if config.model_type not in _DROPOUT_FIELDS:
        raise CondsumError(f"{name} is a {config.model_type} model. Choose a T5 or BART checkpoint.")
    if dropout is not None:
        config.update(dict.fromkeys(_DROPOUT_FIELDS[config.model_type], dropout))
    options = {"config": config, "dtype": dtype, "attn_implementation": ATTENTION}
    return load_pretrained(AutoModelForSeq2SeqLM, name, **options).to(default_device())
