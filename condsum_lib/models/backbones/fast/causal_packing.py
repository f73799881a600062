"""Run a decoder-only model on a batch with no padding, as `packing` does T5 and BART.

The tokens that every example starts with, such as a chat's system prompt and a task's instruction, have the
same states in each. So only the first example computes them.
"""

from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

# Their layers mix tokens through plain causal attention alone. Others may add biases, caps or recurrence.
_FAMILIES = {"llama", "mistral", "qwen2", "qwen3", "granite"}


def can_pack(config: Any) -> bool:
    return config.model_type in _FAMILIES and not getattr(config, "sliding_window", None)


def shared_length(sources: Sequence[Sequence[int]]) -> int:
    """How many tokens all sources start with.

    >>> shared_length([[5, 6, 7, 9], [5, 6, 8, 9]]), shared_length([[5, 6], [5]])
    (2, 1)
    """
    columns = zip(*sources, strict=False)
    return len([*takewhile(lambda tokens: len(set(tokens)) == 1, columns)])


def causal_states(decoder: Any, sequences: Sequence[Tensor], shared: int) -> Sequence[Tensor]:
    """Each sequence's states after its first `shared` input vectors, which all have in common."""
    pieces = [sequences[0][:shared], *(vectors[shared:] for vectors in sequences)]
    positions = [torch.arange(shared), *(torch.arange(shared, len(vectors)) for vectors in sequences)]
    lengths = [len(piece) for piece in pieces]
    states = decoder(
        inputs_embeds=torch.cat(pieces).unsqueeze(1),
        position_ids=torch.cat(positions).unsqueeze(1),
        attend=partial(_attend, lengths),
        use_cache=False,
    ).last_hidden_state
    return states.squeeze(1).split(lengths)[1:]


def _attend(
    lengths: list[int], module: Any, query: Tensor, key: Tensor, value: Tensor, dropout: float
) -> Tensor:
    shared, *examples = zip(*(part.squeeze(2).split(lengths) for part in (query, key, value)), strict=True)
    outputs: list[Tensor] = []
    for own in examples:
        q, k, v = (torch.cat(pair).transpose(0, 1)[None] for pair in zip(shared, own, strict=True))
        attended = scaled_dot_product_attention(  # [1, head, token, width]
            q, k, v, dropout_p=dropout, is_causal=True, scale=1.0, enable_gqa=True
        )
        outputs.append(attended[0, :, lengths[0] if outputs else 0 :].transpose(0, 1))
    return torch.cat(outputs).unsqueeze(1)
