"""Running a model over many sources, in batches that fit its device."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

from condsum_lib.errors import CondsumError
from condsum_lib.models.backbones.base import Backbone, Sequences
from condsum_lib.support.progress import say

_T = TypeVar("_T")

_CPU_BYTES, _CPU_ROWS = 2**30, 128
_GPU_SHARE, _GPU_ROWS = 1 / 8, 512  # a pass takes several times what `Backbone.bytes_per_row` counts


def in_batches(
    backbone: Backbone,
    sources: Sequences,
    compute: Callable[[list[int]], Sequence[_T]],
    new_tokens: int = 0,
    beams: int = 1,
) -> list[_T]:
    """Call `compute` on the row numbers of each batch, and return a result per source, in their order.

    A batch holds sources of similar length, so that little of it is padding. One that runs out of memory is
    tried again at half the size.
    """
    room, most_rows = _limits(backbone.device)
    waiting = sorted(range(len(sources)), key=lambda row: -len(sources[row]))
    results: dict[int, _T] = {}
    while waiting:
        longest = len(sources[waiting[0]])
        row_bytes = backbone.bytes_per_row(longest, new_tokens, beams)
        batch = waiting[: max(1, min(most_rows, room // row_bytes))]
        try:
            results.update(zip(batch, compute(batch), strict=True))
            waiting = waiting[len(batch) :]
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise CondsumError(
                    f"One source of {longest:,} tokens does not fit in memory. Lower max_source_tokens or "
                    "num_beams, or choose a smaller model."
                ) from None
            room = len(batch) // 2 * row_bytes
            say(f"Out of memory: going on with {len(batch) // 2} sources at a time.")
    return [results[row] for row in range(len(sources))]


def _limits(device: torch.device) -> tuple[int, int]:
    """The most bytes, and the most rows, that a batch may hold."""
    if device.type != "cuda":
        return _CPU_BYTES, _CPU_ROWS
    return int(_GPU_SHARE * torch.cuda.get_device_properties(device).total_memory), _GPU_ROWS
