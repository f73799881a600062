"""Our entry in transformers' attention interface. A model opts in with `attn_implementation=ATTENTION`.

A call that passes `attend=` is computed by that function. Any other, such as `generate`, is stock SDPA.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from condsum_lib.models.backbones.base import embedded

ATTENTION = "condsum"

# (attention module, scaled query, key, value, dropout) -> [row, token, head, width]
Attend = Callable[[Any, Tensor, Tensor, Tensor, float], Tensor]


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Any,
    attend: Attend | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if attend is None:
        return AttentionInterface()["sdpa"](module, query, key, value, mask, **options)
    scaled = query if options["scaling"] == 1 else query * options["scaling"]
    return attend(module, scaled, key, value, options["dropout"]), None


AttentionInterface.register(ATTENTION, _attention)
AttentionMaskInterface.register(ATTENTION, AttentionMaskInterface()["sdpa"])


def embed(stack: Any, tokens: Tensor, positions: Tensor) -> Tensor:
    """Inputs for an encoder or decoder that sees each token as a sequence of one: [token, 1, hidden]."""
    embeddings = embedded(stack.embed_tokens, tokens)
    if stack.config.model_type == "bart":
        # BART will add position 0 to every token, so add the difference to the real position.
        table = stack.embed_positions.weight[stack.embed_positions.offset :]
        embeddings = embeddings.float() + torch.embedding(table, positions) - table[0]
    return embeddings.to(stack.dtype).unsqueeze(1)


def bias_by_offset(stack: Any, length: int) -> Tensor | None:
    """T5's attention bias, [head, offset], for key minus query position from 1 − length to length − 1."""
    if stack.config.model_type != "t5":
        return None
    compute_bias = stack.block[0].layer[0].SelfAttention.compute_bias
    earlier, later = compute_bias(length, 1)[0, :, 1:, 0], compute_bias(1, length)[0, :, 0]
    return torch.cat([earlier.flip(-1), later], dim=-1)
