"""The papers' loss terms, and the class that a user's own term extends.

Each built-in term is a sum, not a mean, so that micro-batches add up to the whole batch.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Literal, Self

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from condsum_lib.errors import CondsumError
from condsum_lib.support.devices import long_tensor
from condsum_lib.support.plugins import blaming

Limit = Literal["sigmoid", "tanh"]


def token_cross_entropy(log_probs: Tensor, targets: Tensor) -> Tensor:
    """Summed over real target tokens: `log_probs` is [token, vocabulary], with no padding in it."""
    return F.nll_loss(log_probs, targets, reduction="sum")


def count_cross_entropy(logits: Tensor, counts: Tensor) -> Tensor:
    """Summed over examples. Class 0 stands for one aspect (MODABS, equation 3)."""
    return F.cross_entropy(logits, counts - 1, reduction="sum")


def pairwise_divergence(log_probs: Tensor, lengths: Sequence[int]) -> Tensor:
    """KL(i ‖ j) for every ordered pair of one example's n summaries: n × (n − 1) values (equation 2).

    `log_probs` holds the summaries' tokens one after another. Two summaries are compared position by
    position, as far as the shorter one goes, and the mean is taken. Empty slots and padding never enter.

    KL(p ‖ q) = p · log p − p · log q, so one matrix product compares all tokens, and no
    aspect × aspect × token × vocabulary tensor is built.
    """
    n, device = len(lengths), log_probs.device
    slot = long_tensor([i for i, length in enumerate(lengths) for _ in range(length)], device)
    position = long_tensor([t for length in lengths for t in range(length)], device)
    p_log_q = log_probs.exp() @ log_probs.T  # [token, token]
    token_kl = p_log_q.diagonal()[:, None] - p_log_q
    same_position = (position[:, None] == position).float()
    in_slot = F.one_hot(slot, n).float()  # [token, slot]
    total = in_slot.T @ (token_kl * same_position) @ in_slot  # [slot, slot]
    mean = total / (in_slot.T @ same_position @ in_slot)
    off_diagonal = long_tensor([i * n + j for i in range(n) for j in range(n) if i != j], device)
    return mean.flatten()[off_diagonal]


def bounded(divergence: Tensor, limit: Limit, scale: float) -> Tensor:
    """The paper's limit function. Both choices saturate within a few nats, so the input is scaled down."""
    return torch.sigmoid(divergence / scale) if limit == "sigmoid" else torch.tanh(divergence / scale)


def is_saturated(bounded_divergence: Tensor) -> Tensor:
    """Pairs so near the limit that their gradient is under 4% of the function's steepest."""
    return bounded_divergence > 0.99


@dataclass(frozen=True)
class Slots:
    """One text's summaries under teacher forcing, a slot each, so MTFT has one. Padding holds zeros."""

    states: Tensor  # [slot, token, hidden]: the state that predicts each token; in `split`, its slice
    logits: Tensor  # [slot, token, vocabulary]
    labels: Tensor  # [slot, token]: the reference's tokens, then the one that closes it
    mask: Tensor  # [slot, token]: false on padding
    again: Callable[[], "Slots"] | None = None  # the same text in a second pass, with other dropout

    @classmethod
    def padded(cls, lengths: Sequence[int], states: Tensor, logits: Tensor, labels: Tensor) -> Self:
        def by_slot(values: Tensor) -> Tensor:
            return pad_sequence(list(values.split(lengths)), batch_first=True)

        mask = torch.ones_like(labels, dtype=torch.bool)
        return cls(by_slot(states.float()), by_slot(logits), by_slot(labels), by_slot(mask))


class LossTerm:
    """Subclass this, and give the class a weight in `extra_terms`."""

    per_token = False  # whether it sums over tokens, and so is divided by the batch's tokens, not its texts

    def __call__(self, slots: Slots) -> Tensor:
        """One text's loss, as a scalar tensor."""
        raise CondsumError("It needs a method `__call__(self, slots)`.")


def term_counts(terms: Mapping[str, LossTerm], texts: int, tokens: int) -> dict[str, int]:
    return {name: tokens if term.per_token else texts for name, term in terms.items()}


def term_sums(
    terms: Mapping[str, LossTerm], texts: Sequence[Slots], forward: Callable[[], Sequence[Slots]]
) -> dict[str, Tensor]:
    """Each term's sum over a micro-batch. `forward` makes the second pass, once, if a term asks for it."""
    second_pass = cache(forward)
    texts = [replace(slots, again=partial(lambda n: second_pass()[n], n)) for n, slots in enumerate(texts)]
    sums = {}
    for name, term in terms.items():
        with blaming(f"The loss term {name} failed", torch.OutOfMemoryError):
            sums[name] = torch.stack([_scalar(term(slots)) for slots in texts]).sum()
    return sums


def _scalar(value: object) -> Tensor:
    if not isinstance(value, Tensor) or value.dim():
        given = f"a tensor of shape {list(value.shape)}" if isinstance(value, Tensor) else repr(value)
        raise CondsumError(f"It must return a scalar tensor, not {given}.")
    return value
