"""Run a model on a batch with no padding at all. For CPUs, which pay for every padded position.

Outside attention, a transformer treats each token on its own. So the stock model is handed every token of
the batch as a sequence of one, and our attention function puts the real sequences back together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, takewhile
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from condsum_lib.models.backbones.base import Token
from condsum_lib.models.backbones.fast.attention import bias_by_offset, embed
from condsum_lib.models.backbones.fast.cpu import ReluDropout

TokenRows = Sequence[Sequence[Token]]

# Their layers mix tokens through plain causal attention alone. Others may add biases, caps or recurrence.
_FAMILIES = {"llama", "mistral", "qwen2", "qwen3", "granite"}


def encode(model: Any, sources: TokenRows) -> Tensor:
    """The encoder's last states, [token, hidden]."""
    return _run(model.get_encoder(), sources, source_lengths=None)


def decoder_states(model: Any, sources: TokenRows, decoder_inputs: TokenRows) -> Tensor:
    """The decoder's last states, [token, hidden]."""
    # Every layer projects these, and autocast would convert them anew each time.
    encoded = encode(model, sources).unsqueeze(1).to(_compute_dtype(model))
    source_lengths = [len(source) for source in sources]
    return _run(
        model.get_decoder(), decoder_inputs, source_lengths, encoder_hidden_states=encoded, use_cache=False
    )


def _run(stack: Any, sequences: TokenRows, source_lengths: list[int] | None, **inputs: Any) -> Tensor:
    lengths = [len(tokens) for tokens in sequences]
    embeddings = embed(stack, torch.tensor([*chain(*sequences)]), torch.cat([*map(torch.arange, lengths)]))
    attend = _PackedAttention(lengths, _biases(stack, lengths, causal=bool(source_lengths)), source_lengths)
    return stack(inputs_embeds=embeddings, attend=attend, **inputs).last_hidden_state.squeeze(1)


@dataclass(frozen=True)
class _PackedAttention:
    lengths: list[int]
    biases: list[Tensor | None]  # added to each sequence's self-attention scores
    source_lengths: list[int] | None  # set in a decoder

    def __call__(self, module: Any, query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
        is_cross = self.source_lengths is not None and not module.is_causal
        key_lengths = self.source_lengths if is_cross else self.lengths
        queries = query.squeeze(2).split(self.lengths)  # each [token, head, width]
        keys, values = key.squeeze(2).split(key_lengths), value.squeeze(2).split(key_lengths)
        outputs = []
        for q, k, v, bias in zip(queries, keys, values, self.biases, strict=True):
            scores = q.transpose(0, 1) @ k.permute(1, 2, 0)  # [head, query, key]
            if bias is not None and not is_cross:
                scores += bias
            weights = scores.softmax(-1)
            if dropout:
                weights = ReluDropout.apply(weights, dropout)  # they are positive, so ReLU changes nothing
            outputs.append((weights @ v.transpose(0, 1)).transpose(0, 1))
        joined = torch.cat(outputs).unsqueeze(1)
        return joined / (1 - dropout) if dropout else joined


def _biases(stack: Any, lengths: list[int], causal: bool) -> list[Tensor | None]:
    """Per sequence, [head, query, key]: T5's relative positions, and a decoder's causal mask."""
    longest = max(lengths)
    by_offset = bias_by_offset(stack, longest)
    if causal:
        later = torch.where(torch.arange(1 - longest, longest) > 0, -torch.inf, 0.0)[None]
        by_offset = later if by_offset is None else by_offset + later
    if by_offset is None:
        return [None] * len(lengths)
    windows = (by_offset[:, longest - n : longest + n - 1].unfold(-1, n, 1) for n in lengths)
    return [window.to(_compute_dtype(stack)).contiguous().flip(-2) for window in windows]


def _compute_dtype(model: Any) -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else model.dtype


# The same for a decoder-only model.
#
# The tokens that every example starts with, such as a chat's system prompt and a task's instruction, have the
# same states in each. So only the first example computes them.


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
