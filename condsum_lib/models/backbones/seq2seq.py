"""Encoder-decoders: T5 and BART, which have fast paths, LED, and any other that transformers loads."""

import math
import re
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    DynamicCache,
    EncoderDecoderCache,
    GenerationConfig,
    LEDConfig,
    LEDForConditionalGeneration,
)

from condsum_lib.config.decoding import Backend
from condsum_lib.models.backbones import lora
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
from condsum_lib.models.backbones.fast import packing
from condsum_lib.models.backbones.fast.converted import ConvertedModel
from condsum_lib.models.backbones.fast.cpu import keep_gradients_dense, tune_for_cpu
from condsum_lib.models.backbones.fast.graphs import Graphed, graph_width
from condsum_lib.models.backbones.fast.stepping import Stepper
from condsum_lib.support.devices import long_tensor, padded

_PROJECTIONS = {"q": "query", "k": "key", "v": "value"}


class EncoderDecoder(Backbone):
    def __init__(self, model: Any, tokenizer: Any, dtype: torch.dtype) -> None:
        super().__init__(model, tokenizer, dtype)
        declared = model.generation_config.decoder_start_token_id
        self.start_token = model.generation_config.bos_token_id if declared is None else declared
        self.opening = [token for token in self.frame.before if token != self.start_token]
        positions = getattr(model.config, "max_position_embeddings", None)  # T5 has no limit
        self.source_positions = self.target_positions = positions
        sentinel = tokenizer.convert_tokens_to_ids(tokenizer.mask_token or "<extra_id_0>")
        # bart-large-cnn's tokenizer knows <mask>, but its model has no embedding for it.
        is_embedded = sentinel is not None and sentinel < model.get_input_embeddings().num_embeddings
        self.separator = sentinel if is_embedded else self.line_break()
        # A checkpoint's own settings (beams, a minimum length) would fill every field that we leave unset.
        model.generation_config = GenerationConfig(
            decoder_start_token_id=self.start_token,
            forced_bos_token_id=self.opening[0] if self.opening else None,
            eos_token_id=self.end_tokens,
            pad_token_id=tokenizer.pad_token_id,
        )

    def require_positions(self, source: int = 0, target: int = 0, setting: str = "max_target_tokens") -> None:
        refuse_past_positions(source, self.source_positions, "max_source_tokens")
        refuse_past_positions(target, self.target_positions, setting)

    @abstractmethod
    def encode(self, sources: Sequences) -> Tensor:
        """The encoder's states, padded: [row, token, hidden]."""

    def decoder_states(self, sources: Sequences, inputs: Inputs) -> Tensor:
        vectors = pad_sequence(self.embedded(inputs), batch_first=True)
        with self.autocast():
            states = self._decode(vectors, self.encode(sources), self.source_mask(sources))
        return picked(states, [range(len(tokens)) for tokens in inputs])

    def logits(self, states: Tensor) -> Tensor:
        if getattr(self.model.config, "scale_decoder_outputs", False):
            states = states * self.model.config.d_model**-0.5
        logits = super().logits(states)
        return logits + self.model.final_logits_bias if hasattr(self.model, "final_logits_bias") else logits

    def stepper(self, sources: Sequences, max_steps: int) -> Steps:
        return CachedStepper(
            self,
            EncoderDecoderCache(DynamicCache(), DynamicCache()),
            encoder_hidden_states=self.encode(sources),
            encoder_attention_mask=self.source_mask(sources),
        )

    def own_logits(self, source: Sequence[int], inputs: Sequence[int]) -> Tensor:
        ids = long_tensor([inputs], self.device)
        return self.model(**self.encoder_inputs([source]), decoder_input_ids=ids, use_cache=False).logits[0]

    def encoder_inputs(self, sources: Sequences, width: int = 0) -> dict[str, Tensor]:
        """The sources, padded, as the model's own `forward` takes them."""
        return {
            "input_ids": padded(sources, self.tokenizer.pad_token_id, self.device, width),
            "attention_mask": padding_mask(sources, self.device, width),
        }

    def _decode(self, vectors: Tensor, encoded: Tensor, source_mask: Tensor) -> Tensor:
        rows, width, _ = vectors.shape
        causal = self._additive(vectors.new_ones(width, width).tril().bool())
        return self.model.get_decoder()(
            inputs_embeds=vectors,
            attention_mask=causal.expand(rows, 1, -1, -1),
            encoder_hidden_states=encoded,
            encoder_attention_mask=source_mask.expand(-1, -1, width, -1),
            use_cache=False,
        ).last_hidden_state

    def source_mask(self, sources: Sequences, width: int = 0) -> Tensor:
        """What hides the sources' padding from attention: [row, 1, 1, token]."""
        is_real = padding_mask(sources, self.device, width).bool()
        return self._additive(is_real[:, None, None])

    def _additive(self, visible: Tensor) -> Tensor:
        # Transformers takes a 4-D mask as it is. It would inspect a 2-D one, and so wait for the GPU.
        return torch.zeros_like(visible, dtype=self.dtype).masked_fill(~visible, torch.finfo(self.dtype).min)


class T5OrBart(EncoderDecoder):
    def __init__(self, model: Any, tokenizer: Any, dtype: torch.dtype) -> None:
        super().__init__(model, tokenizer, dtype)
        self._converted: dict[Backend, ConvertedModel] = {}
        self._graphed: Graphed | None = None
        self.packs = model.device.type == "cpu"
        if self.packs:
            tune_for_cpu(model)

    def decoder_states(self, sources: Sequences, inputs: Inputs) -> Tensor:
        if self._graphed and self.training and torch.is_grad_enabled():
            return self._replayed(self._graphed, sources, inputs)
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
        if not lora.is_plain(self.model):  # `Stepper` reads the weights themselves
            return super().stepper(sources, max_steps)
        return Stepper(self.model, self.encode(sources), self.source_mask(sources), max_steps)

    def bytes_per_row(self, source_tokens: int, new_tokens: int, beams: int = 1) -> int:
        config = self.model.config
        size = super().bytes_per_row(source_tokens, beams * new_tokens)  # the beams share their source
        if config.model_type == "t5" and not self.packs:  # its bias has an entry for every pair of tokens
            size += config.num_heads * source_tokens**2 * self.dtype.itemsize
        return size

    def compile_stacks(self) -> None:
        self.packs = False  # its Python loop over sequences would recompile for every batch
        self.model.get_encoder().compile(dynamic=True)
        super().compile_stacks()

    def replay_as_graphs(self) -> None:
        config = self.model.config.to_dict()
        # A recording would always skip the same layers.
        if self.device.type != "cuda" or config.get("encoder_layerdrop") or config.get("decoder_layerdrop"):
            return
        if lora.has_adapters(self.model):  # a recording computes a gradient for every weight
            return
        stacks = {*self.model.get_encoder().parameters(), *self.model.get_decoder().parameters()}
        stacks -= {
            stack.embed_tokens.weight for stack in (self.model.get_encoder(), self.model.get_decoder())
        }
        weights = {name: weight for name, weight in self.model.named_parameters() if weight in stacks}
        self._graphed = Graphed(self._both_stacks, self.model, weights)

    def _replayed(self, graphed: Graphed, sources: Sequences, inputs: Inputs) -> Tensor:
        source_width = graph_width(max(map(len, sources)), self.source_positions)
        width = graph_width(max(map(len, inputs)), self.target_positions)
        ids = padded(sources, self.tokenizer.pad_token_id, self.device, source_width)
        vectors = pad_sequence(self.embedded(inputs), batch_first=True)
        states = graphed(
            self.model.get_encoder().embed_tokens(ids),
            self.source_mask(sources, source_width),
            pad(vectors, (0, 0, 0, width - vectors.shape[1])),
        )
        return picked(states, [range(len(tokens)) for tokens in inputs])

    def _both_stacks(self, source_vectors: Tensor, source_mask: Tensor, vectors: Tensor) -> Tensor:
        with self.autocast():
            encoded = self.model.get_encoder()(inputs_embeds=source_vectors, attention_mask=source_mask)
            return self._decode(vectors, encoded.last_hidden_state, source_mask)

    def drop_graphs(self) -> bool:
        had_some, self._graphed = self._graphed is not None, None
        return had_some

    def drop_fast_paths(self) -> None:
        self.packs, self._graphed = False, None
        keep_gradients_dense(self.model)

    def converted(self, backend: Backend) -> ConvertedModel:
        """The checkpoint that this was loaded from, in CTranslate2's form. It is converted once."""
        if backend not in self._converted:
            with TemporaryDirectory() as merged:
                if not self.model.name_or_path:
                    self.save(Path(merged))
                checkpoint = self.model.name_or_path or merged
                self._converted[backend] = ConvertedModel(checkpoint, self.model, self.tokenizer, backend)
        return self._converted[backend]


class Led(EncoderDecoder):
    """The MODABS paper's backbone: BART with windowed attention in its encoder, for long sources."""

    def __init__(self, model: Any, tokenizer: Any, dtype: torch.dtype) -> None:
        super().__init__(model, tokenizer, dtype)
        self._window = max(model.config.attention_window)
        self.source_positions = model.config.max_encoder_position_embeddings // self._window * self._window
        self.target_positions = model.config.max_decoder_position_embeddings
        self._encodes_singly = True  # so that a short source does not pay for a long one's windows

    def encode(self, sources: Sequences) -> Tensor:
        if not self._encodes_singly:
            return self._encode_together(sources)
        return pad_sequence([self._encode_together([source])[0] for source in sources], batch_first=True)

    def drop_fast_paths(self) -> None:
        self._encodes_singly = False

    def encoder_inputs(self, sources: Sequences, width: int = 0) -> dict[str, Tensor]:
        longest = max(map(len, sources))
        width = math.ceil(longest / self._window) * self._window
        # Without a global token, the global projections would get no gradient.
        is_global = padded([[1]] * len(sources), 0, self.device, width)
        return super().encoder_inputs(sources, width) | {"global_attention_mask": is_global}

    def _encode_together(self, sources: Sequences) -> Tensor:
        encoded = self.model.get_encoder()(**self.encoder_inputs(sources))
        return encoded.last_hidden_state[:, : max(map(len, sources))]


def led_from_bart(bart: Any, positions: int = 16_384) -> Any:
    """LED as its authors made it (Beltagy et al., 2020). Up to half of BART's positions, it equals BART."""
    window = bart.config.max_position_embeddings
    shared = LEDConfig().to_diff_dict().keys() - {"model_type"}
    config = LEDConfig(
        **{name: value for name, value in bart.config.to_dict().items() if name in shared},
        attention_window=window,
        max_encoder_position_embeddings=positions,
        max_decoder_position_embeddings=window,
    )
    weights = {}
    for name, weight in bart.state_dict().items():
        name = re.sub(r"^model\.", "led.", name)
        if "embed_positions" in name:  # BART never reads its first two rows
            weights[name] = weight[2:][torch.arange(positions if ".encoder." in name else window) % window]
        elif match := re.fullmatch(r"(led\.encoder.*self_attn)\.([qkv])_proj\.(\w+)", name):
            layer, projection, kind = match.groups()
            for reach in ("", "_global"):
                weights[f"{layer}.longformer_self_attn.{_PROJECTIONS[projection]}{reach}.{kind}"] = weight
        else:
            weights[name.replace("out_proj", "output") if ".encoder." in name else name] = weight
    led = LEDForConditionalGeneration(config)
    led.load_state_dict(weights)
    return led


class PlainEncoderDecoder(EncoderDecoder):
    """Any other encoder-decoder that transformers loads, such as mT5 or Pegasus, through its own `forward`.

    We know nothing of its output layer, so its "states" are its logits already.
    """

    has_states = False

    def encode(self, sources: Sequences) -> Tensor:
        return self.model.get_encoder()(**self.encoder_inputs(sources)).last_hidden_state

    def decoder_states(self, sources: Sequences, inputs: Inputs) -> Tensor:
        ids = padded(inputs, self.tokenizer.pad_token_id, self.device)  # type: ignore[arg-type]
        with self.autocast():
            logits = self.model(**self.encoder_inputs(sources), decoder_input_ids=ids, use_cache=False).logits
        return picked(logits, [range(len(tokens)) for tokens in inputs])

    def logits(self, states: Tensor) -> Tensor:
        return states.float()

    def stepper(self, sources: Sequences, max_steps: int) -> Steps:
        return _WholeModelStepper(self, sources)


class _WholeModelStepper(CachedStepper):
    def __init__(self, backbone: PlainEncoderDecoder, sources: Sequences) -> None:
        inputs, cache = backbone.encoder_inputs(sources), EncoderDecoderCache(DynamicCache(), DynamicCache())
        encoded = backbone.model.get_encoder()(**inputs)
        self._as_output = type(encoded)
        super().__init__(backbone, cache, encoded=encoded.last_hidden_state, mask=inputs["attention_mask"])

    def step(self, tokens: Sequence[Token]) -> Tensor:
        return self.backbone.model(
            encoder_outputs=self._as_output(last_hidden_state=self.inputs["encoded"]),
            attention_mask=self.inputs["mask"],
            decoder_input_ids=long_tensor(tokens, self.backbone.device)[:, None],
            **self.caching,
        ).logits[:, 0]
