"""T5's ReLU feed-forward layer on a CPU, computed from its active units alone.

ReLU zeroes about 95% of a trained T5's hidden units. Of the layer's six matrix products, forward and
backward, only the first needs the inactive ones. `embedding_bag` serves as the sparse product.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from condsum_lib.models.backbones.fast.dropout import ReluDropout, keep_mask

_MOST_ACTIVE = 0.12  # past this share of the units, a dense product is as fast


class ReluFeedForward(nn.Module):
    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.wi, self.wo, self.p = stock.wi, stock.wo, stock.dropout.p

    def forward(self, states: Tensor) -> Tensor:
        hidden, p = self.wi(states), self.p if self.training else 0
        if (active := self._few_active(hidden)) is None:
            output = self.wo(ReluDropout.apply(hidden, p) if p else hidden.relu_())
        else:
            kept = active[keep_mask(active.shape, p).bool()] if p else active
            weights, values = (self.wi.weight, self.wo.weight), hidden.detach().take(kept)
            output = _SparseProducts.apply(states.flatten(0, -2), *weights, kept, values).view_as(states)
        return output / (1 - p) if p else output

    def _few_active(self, hidden: Tensor) -> Tensor | None:
        """The flat indices of the positive entries, or None where dense products are the better choice."""
        # The sparse products read `.weight`, and so would skip an adapter.
        has_adapter = type(self.wi) is not nn.Linear or type(self.wo) is not nn.Linear
        if has_adapter or hidden.dtype != torch.float32 or torch.compiler.is_compiling():
            return None
        is_active = hidden.detach().numpy() > 0  # numpy finds these four times as fast as torch
        if np.count_nonzero(is_active) > _MOST_ACTIVE * is_active.size:
            return None
        return torch.from_numpy(np.flatnonzero(is_active))


class _SparseProducts(torch.autograd.Function):
    """The layer's output and gradients, given the `values` of `states @ wi.T` at its `active` entries."""

    @staticmethod
    def forward(
        context: Any, states: Tensor, wi: Tensor, wo: Tensor, active: Tensor, values: Tensor
    ) -> Tensor:
        tokens, units, wo_by_unit = active // len(wi), active % len(wi), wo.T.contiguous()
        context.save_for_backward(states, wi, wo_by_unit, tokens, units, values)
        return _product(tokens, units, values, wo_by_unit, len(states))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        states, wi, wo_by_unit, tokens, units, values = context.saved_tensors
        grad_output = gradients[0].contiguous()
        # This is grad_output @ wo, at the active entries alone.
        grad_values = torch.ops.aten._embedding_bag_per_sample_weights_backward(
            grad_output, wo_by_unit, units, _starts(tokens, len(states)), tokens, mode=0
        )
        narrow_units = units.numpy().astype(np.min_scalar_type(len(wi)))  # which numpy sorts by radix
        order = torch.from_numpy(narrow_units.argsort(kind="stable"))
        transposed = units.take(order), tokens.take(order)
        grad_states = _product(tokens, units, grad_values, wi, len(states))
        grad_wi = _product(*transposed, grad_values.take(order), states, len(wi))
        grad_wo = _product(*transposed, values.take(order), grad_output, len(wi)).T
        return grad_states, grad_wi, grad_wo, None, None


def _product(rows: Tensor, columns: Tensor, values: Tensor, dense: Tensor, height: int) -> Tensor:
    """A sparse matrix, whose entries are sorted by row, times a dense one."""
    return embedding_bag(
        columns, dense.detach(), _starts(rows, height), mode="sum", per_sample_weights=values
    )


def _starts(rows: Tensor, height: int) -> Tensor:
    return torch.searchsorted(rows, torch.arange(height))
