"""Which device and precision to compute in, and how to get token ids there."""

from collections.abc import Sequence

import torch
from torch import Tensor


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def compute_dtype(precision: str) -> torch.dtype:
    """What "bf16", "fp32" or "auto" comes to. Never fp16, in which T5 overflows."""
    use_bf16 = _has_native_bf16() if precision == "auto" else precision == "bf16"
    return torch.bfloat16 if use_bf16 else torch.float32


def tune_gpu(precision: str) -> None:
    """These settings hold for the whole process."""
    if torch.cuda.is_available():
        torch.set_float32_matmul_precision("highest" if precision == "fp32" else "high")  # "high" is TF32
        # cuDNN's attention, which an H100 prefers, builds a plan for each new shape, and ours vary.
        torch.backends.cuda.enable_cudnn_sdp(False)


def _has_native_bf16() -> bool:
    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def long_tensor(values: Sequence[int | Sequence[int]], device: torch.device) -> Tensor:
    """Integers on a device. From pinned memory, the copy does not make the host wait for the GPU."""
    on_host = torch.tensor(values, dtype=torch.long, pin_memory=device.type == "cuda")
    return on_host.to(device, non_blocking=True)


def padded(rows: Sequence[Sequence[int]], value: int, device: torch.device, width: int = 0) -> Tensor:
    width = max(width, *map(len, rows))
    return long_tensor([[*row, *[value] * (width - len(row))] for row in rows], device)
