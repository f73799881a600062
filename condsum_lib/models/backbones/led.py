"""LED, the MODABS paper's backbone: BART with windowed attention in its encoder, for long sources."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache, EncoderDecoderCache, LEDConfig, LEDForConditionalGeneration

from condsum_lib.devices import long_tensor
from condsum_lib.models.backbones.base import Sequences, Steps, require_room
from condsum_lib.models.backbones.cached import CachedStepper
from condsum_lib.models.backbones.seq2seq import EncoderDecoder

_PROJECTIONS = {"q": "query", "k": "key", "v": "value"}


class Led(EncoderDecoder):
    def require_positions(self, source: int = 0, target: int = 0, setting: str = "max_target_tokens") -> None:
        config = self.model.config
        whole_windows = config.max_encoder_position_embeddings // self._window * self._window
        require_room(source, whole_windows, "max_source_tokens")
        require_room(target, config.max_decoder_position_embeddings, setting)

    def encode(self, sources: Sequences) -> Tensor:
        # One at a time, so that a short source does not pay for a long one's windows.
        return pad_sequence([self._encode_one(source) for source in sources], batch_first=True)

    def stepper(self, sources: Sequences, max_steps: int) -> Steps:
        return CachedStepper(
            self,
            EncoderDecoderCache(DynamicCache(), DynamicCache()),
            encoder_hidden_states=self.encode(sources),
            encoder_attention_mask=self.source_mask(sources),
        )

    @property
    def _window(self) -> int:
        return max(self.model.config.attention_window)

    def _encode_one(self, source: Sequence[int]) -> Tensor:
        padding = [self.tokenizer.pad_token_id] * (-len(source) % self._window)
        ids = long_tensor([[*source, *padding]], self.device)
        places = torch.arange(ids.shape[1], device=self.device)[None]
        # Without a global token, the global projections would get no gradient.
        masks = {
            "attention_mask": (places < len(source)).long(),
            "global_attention_mask": (places == 0).long(),
        }
        return self.model.get_encoder()(ids, **masks).last_hidden_state[0, : len(source)]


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
