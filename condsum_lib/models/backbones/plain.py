"""Any other encoder-decoder that transformers loads, such as mT5 or Pegasus, through its own `forward`.

We know nothing of its output layer, so its "states" are its logits already.
"""

from collections.abc import Sequence

from torch import Tensor
from transformers import DynamicCache, EncoderDecoderCache

from condsum_lib.models.backbones.base import Inputs, Sequences, Steps, picked
from condsum_lib.models.backbones.cached import CachedStepper
from condsum_lib.models.backbones.seq2seq import EncoderDecoder
from condsum_lib.models.backbones.slices import Token
from condsum_lib.support.devices import long_tensor, padded


class PlainEncoderDecoder(EncoderDecoder):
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
            **self._caching,
        ).logits[:, 0]
