"""Which device and precision to compute in, and how to get token ids there."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from condsum_lib.errors import CondsumError

_NO_GPU = ("", "-1", "NoDevFiles")  # as CUDA_VISIBLE_DEVICES; Slurm writes the last


def default_device() -> torch.device:
    """The GPU, if any. One that torch cannot use is an error, or a job would spend days on its CPU."""
    if os.getenv("CUDA_VISIBLE_DEVICES") in _NO_GPU:
        return torch.device("cpu")
    if torch.cuda.is_available() and _has_kernels():
        return torch.device("cuda")
    if torch.cuda.is_available() or _card() or os.getenv("SLURM_GPUS_ON_NODE", "0") != "0":
        raise CondsumError(
            f"There is a GPU, but torch {torch.__version__} cannot use it. To compute on the CPU, set "
            f'CUDA_VISIBLE_DEVICES="". {_remedy(*_card())}'
        )
    return torch.device("cpu")


def _has_kernels() -> bool:
    """torch calls a card available though it has no code for it, as CUDA 13's builds do a V100."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))  # none for AMD's
    major, minor = torch.cuda.get_device_capability()
    return not built or any(
        (int(high), int(low)) <= (major, minor) and (kind == "compute" or int(high) == major)
        for kind, high, low in built
    )


@cache
def _card() -> tuple[str, ...]:
    """The first NVIDIA card's name, compute capability and driver, or nothing."""
    if not shutil.which("nvidia-smi"):
        return ()
    query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    found = re.match(r"(.+), (\d+\.\d+), (\d+)", subprocess.run(query, capture_output=True, text=True).stdout)
    return found.groups() if found else ()


def _remedy(name: str = "", capability: str = "0", driver: str = "0") -> str:
    """CUDA 13 needs driver 580 and capability 7.5. CUDA 12.6 needs 525, and a card before Blackwell."""
    if not name:
        return "nvidia-smi shows none, so check the driver, or that the container was given the card."
    card, needs_13 = f"It is a {name} with driver {driver}.", float(capability) >= 10
    if int(driver) < (least := 580 if needs_13 else 525):
        return f"{card} Have the driver updated to {least} or later."
    build = "cu130" if int(driver) >= 580 and float(capability) >= 7.5 else "cu126"
    release = torch.__version__.partition("+")[0]
    if build == "cu126" and torch.__version__ >= "2.15":
        release = "2.14.0"  # the last that is built for CUDA 12
    if build == f"cu{torch.version.cuda}".replace(".", ""):
        return (
            f"{card} This build suits it, so check CUDA_VISIBLE_DEVICES, and that nvidia-smi shows no fault."
        )
    index = f"https://download.pytorch.org/whl/{build}"
    return f"{card} Install the build that suits it: pip install torch=={release}+{build} --index-url {index}"


def compute_dtype(precision: str) -> torch.dtype:
    """What "bf16", "fp32" or "auto" comes to. Never fp16, in which T5 overflows."""
    use_bf16 = _has_native_bf16() if precision == "auto" else precision == "bf16"
    return torch.bfloat16 if use_bf16 else torch.float32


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
