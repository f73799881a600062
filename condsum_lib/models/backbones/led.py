"""LED, the MODABS paper's backbone: BART with windowed attention in its encoder, for long sources."""

import math
import re
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import LEDConfig, LEDForConditionalGeneration

from condsum_lib.models.backbones.base import Sequences
from condsum_lib.models.backbones.seq2seq import EncoderDecoder
from condsum_lib.support.devices import padded

_PROJECTIONS = {"q": "query", "k": "key", "v": "value"}


class Led(EncoderDecoder):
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
