"""A loss term of the user's own, for MODABS."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from condsum_lib.errors import CondsumError
from condsum_lib.plugins import load_class

__all__ = ["LossTerm", "Slots"]


@dataclass(frozen=True)
class Slots:
    """One text's summaries under teacher forcing, a slot each. Padding holds zeros."""

    states: Tensor  # [slot, token, hidden]: the state that predicts each token; in `split`, its slice
    logits: Tensor  # [slot, token, vocabulary]
    labels: Tensor  # [slot, token]: the reference's tokens, then the one that closes it
    mask: Tensor  # [slot, token]: false on padding

    @classmethod
    def padded(cls, lengths: Sequence[int], states: Tensor, logits: Tensor, labels: Tensor) -> Self:
        flat = (states, logits, labels, torch.ones_like(labels, dtype=torch.bool))
        return cls(*(pad_sequence(list(values.split(lengths)), batch_first=True) for values in flat))


class LossTerm:
    """Subclass this, and give the class a weight in notebook 04's `extra_terms`."""

    def __call__(self, slots: Slots) -> Tensor:
        """One text's loss, as a scalar tensor. The term is its mean over the batch's texts."""
        raise CondsumError(f"{type(self).__name__} needs a method `__call__(self, slots)`.")


def load_terms(specs: Iterable[str]) -> dict[str, LossTerm]:
    """Each term under its class's name, which is what the history calls it."""
    return {spec.rpartition(":")[2]: load_class(spec, LossTerm)() for spec in specs}


def term_value(term: LossTerm, slots: Slots) -> Tensor:
    value = term(slots)
    if not isinstance(value, Tensor) or value.dim():
        given = f"a tensor of shape {list(value.shape)}" if isinstance(value, Tensor) else repr(value)
        raise CondsumError(f"{type(term).__name__} must return a scalar tensor, not {given}.")
    return value
