"""Everything that we change in a model, and in its process, to suit a CPU. None of it is saved."""

import ctypes
import platform
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag
from transformers.models.t5.modeling_t5 import T5DenseActDense

_BF16_ONE = 0x3F80  # the bits of 1.0

_MOST_ACTIVE = 0.12  # past this share of the units, a dense product is as fast

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h


def keep_mask(shape: torch.Size, p: float) -> Tensor:
    """Ones, with zeros at a share `p` (to within 2⁻¹⁷), cut four at a time from 64-bit random words."""
    # Seeded from torch, so that `manual_seed` and gradient checkpointing both reproduce the mask.
    bits = np.random.SFC64(int(torch.randint(2**62, ())))
    draws = torch.from_numpy(bits.random_raw(shape.numel() // 4 + 1).view(np.int16))[: shape.numel()]
    threshold = min(round(p * 2**16), 2**16 - 1) - 2**15
    return draws.ge_(threshold).mul_(_BF16_ONE).view(torch.bfloat16).view(shape)


class FastDropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return values
        return (values * keep_mask(values.shape, self.p)).mul_(1 / (1 - self.p))


class ReluDropout(torch.autograd.Function):
    """ReLU, then unscaled dropout. The result's zeros say where no gradient passes, so no mask is kept."""

    @staticmethod
    def forward(context: Any, values: Tensor, p: float) -> Tensor:
        kept = (values * keep_mask(values.shape, p)).relu_()
        context.save_for_backward(kept)
        return kept

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.ops.aten.threshold_backward(gradient, context.saved_tensors[0], 0), None


# T5's ReLU feed-forward layer on a CPU, computed from its active units alone.
#
# ReLU zeroes about 95% of a trained T5's hidden units. Of the layer's six matrix products, forward and
# backward, only the first needs the inactive ones. `embedding_bag` serves as the sparse product.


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


def reuse_freed_memory() -> None:
    """Have the C allocator keep what a step frees. The process's memory then stays at its peak until it ends.

    By default glibc returns each large block to the kernel, which must map and zero it again, page by page,
    at the next step. On a CPU, and most of all in a virtual machine, that can take as long as the arithmetic.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)


def tune_for_cpu(model: Any) -> None:
    reuse_freed_memory()
    for name, module in list(model.named_modules()):
        if isinstance(module, T5DenseActDense) and isinstance(module.act, nn.ReLU):
            model.set_submodule(name, ReluFeedForward(module).train(module.training))
    for name, module in list(model.named_modules()):
        if type(module) is nn.Dropout:
            model.set_submodule(name, FastDropout(module.p).train(module.training))
    for stack in (model.get_encoder(), model.get_decoder()):
        # A tied output layer already makes this gradient dense. Each lookup need only add its own rows.
        stack.embed_tokens.sparse = stack.embed_tokens.weight is model.lm_head.weight
    for name, module in model.named_modules():
        if model.config.model_type == "t5" and name.endswith(".layer_norm"):
            module.register_forward_hook(_cast_once)


def transpose_weights(model: Any) -> None:
    """Store fp32 weights by input, as products with few rows read them fastest. For inference alone."""
    for module in model.modules():
        if isinstance(module, nn.Linear) and module.weight.is_cpu and module.weight.dtype == torch.float32:
            module.weight.data = module.weight.data.T.contiguous().T


def keep_gradients_dense(model: Any) -> None:
    """For a training that never uses the output layer, and so would be left with a sparse gradient."""
    for module in model.modules():
        if isinstance(module, nn.Embedding):
            module.sparse = False


def _cast_once(module: nn.Module, inputs: object, normed: Tensor) -> Tensor:
    """Only projections read T5's normed states, and autocast would make a copy for each of them."""
    return normed.to(torch.get_autocast_dtype("cpu")) if torch.is_autocast_enabled("cpu") else normed
