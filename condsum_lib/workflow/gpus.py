"""Which GPUs `--gpus` means, and whether torch can compute on them."""

import os
from collections.abc import Sequence

from condsum_lib.errors import CondsumError
from condsum_lib.support.workers import Workers


def usable_gpus(names: Sequence[str]) -> list[str]:
    """What to set CUDA_VISIBLE_DEVICES to for each. Without this check, torch would fall back to the CPU."""
    gpus = [_among_the_visible(name) for name in names]
    with Workers() as workers:
        probes = [workers.start({"CUDA_VISIBLE_DEVICES": gpu}).submit(_why_unusable) for gpu in gpus]
        for name, probe in zip(names, probes, strict=True):
            if cause := probe.result():
                raise CondsumError(f"GPU {name} cannot be used. {cause}")
    return gpus


def _among_the_visible(name: str) -> str:
    """A scheduler assigns GPUs through CUDA_VISIBLE_DEVICES. Numbers then count within it, as torch's do."""
    inherited = os.environ.get("CUDA_VISIBLE_DEVICES")
    if inherited is None:
        return name
    visible = [gpu.strip() for gpu in inherited.split(",") if gpu.strip()]
    if name.isdecimal() and int(name) < len(visible):
        return visible[int(name)]
    if not name.isdecimal() and name in visible:
        return name
    raise CondsumError(
        f"GPU {name} is not among the {len(visible)} that CUDA_VISIBLE_DEVICES={inherited!r} leaves visible. "
        "--gpus counts those from 0."
    )


def _why_unusable() -> str | None:
    import torch

    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA. Install a CUDA build, or leave out --gpus."
    try:
        torch.cuda.init()
    except RuntimeError as error:
        return (
            f"Check with nvidia-smi that it exists, and that the driver supports CUDA {torch.version.cuda}, "
            f"which this torch was built for. torch says: {str(error).splitlines()[0]}"
        )
    try:
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        major, minor = torch.cuda.get_device_capability()
        return (
            f"Its architecture is sm_{major}{minor}, and this torch was built for "
            f"{', '.join(torch.cuda.get_arch_list())}. torch says: {str(error).splitlines()[0]}"
        )
    return None
