"""Loss terms. Each is a sum, not a mean, so that the parts of a batch add up to the whole batch."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from condsum_lib.devices import long_tensor

__all__: list[str] = []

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
    n = len(lengths)
    slot = long_tensor([i for i, length in enumerate(lengths) for _ in range(length)], log_probs.device)
    position = long_tensor([t for length in lengths for t in range(length)], log_probs.device)
    cross = log_probs.exp() @ log_probs.T  # [token, token]
    compared = (position[:, None] == position).float()
    member = F.one_hot(slot, n).float()  # [token, slot]
    total = member.T @ ((cross.diagonal()[:, None] - cross) * compared) @ member  # [slot, slot]
    mean = total / (member.T @ compared @ member)
    return mean.flatten()[long_tensor([i * n + j for i in range(n) for j in range(n) if i != j], mean.device)]


def bounded(divergence: Tensor, limit: Limit, scale: float) -> Tensor:
    """The paper's limit function. Both are flat past a few nats, hence the scale."""
    return torch.sigmoid(divergence / scale) if limit == "sigmoid" else torch.tanh(divergence / scale)


def is_saturated(bounded_divergence: Tensor) -> Tensor:
    """Pairs so near the limit that they pass on almost no gradient (under 4% of the most)."""
    return bounded_divergence > 0.99
