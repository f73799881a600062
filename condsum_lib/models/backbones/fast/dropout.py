"""Dropout for CPUs, where torch draws one random number per element and that takes most of the time."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_BF16_ONE = 0x3F80  # the bits of 1.0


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
