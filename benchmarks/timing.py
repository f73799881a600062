"""Timing implementations in rounds. Each has its own process, so none inherits another's settings."""

import os
import resource
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from multiprocessing import get_context
from typing import Any

import torch

from condsum_lib.config.training import Precision
from condsum_lib.errors import CondsumError
from condsum_lib.support.devices import compute_dtype, default_device
from condsum_lib.support.progress import say

# Does one round's work, and returns the seconds that count and whatever it produced.
Implementation = Callable[[Sequence[Any]], tuple[float, Any]]

_implementation: Implementation  # of this worker process


@dataclass
class Timings:
    seconds: list[float] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    peak_gb: float = 0.0


def time_in_rounds(
    factories: Mapping[str, Callable[[], Implementation]],
    warm_up: Sequence[Any],
    rounds: Sequence[Sequence[Any]],
) -> dict[str, Timings]:
    """Alternating spreads any drift in the machine's speed over all implementations."""
    timings = {name: Timings() for name in factories}
    context = get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.comparisons"])  # so that torch is imported once
    with ExitStack() as stack:
        workers = {name: stack.enter_context(ProcessPoolExecutor(1, context)) for name in factories}
        for name, make in factories.items():
            _result(name, workers[name].submit(_start_worker, make, warm_up))
        for number, work in enumerate(rounds, start=1):
            for name, timing in timings.items():
                seconds, outputs, timing.peak_gb = _result(name, workers[name].submit(_run_round, work))
                timing.seconds.append(seconds)
                timing.outputs.append(outputs)
            times = ", ".join(f"{name} {timing.seconds[-1]:.2f} s" for name, timing in timings.items())
            say(f"Round {number}: {times}")
    return timings


def now() -> float:
    """The time, once the device has finished what it was given."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = now()
    result = work()
    return now() - start, result


def matmul_rate(precision: Precision = "auto") -> float:
    """The FLOP/s of a large matrix product: the best of ten."""
    size = 8192 if torch.cuda.is_available() else 2048
    matrix = torch.randn(size, size, dtype=compute_dtype(precision), device=default_device())
    return 2 * size**3 / min(timed(lambda: matrix @ matrix.T)[0] for _ in range(10))


def _result(name: str, future: Future[Any]) -> Any:
    try:
        return future.result()
    except BrokenExecutor as error:
        raise CondsumError(
            f"The process that times {name!r} was killed. The usual cause is too little memory."
        ) from error


def _start_worker(make: Callable[[], Implementation], warm_up: Sequence[Any]) -> None:
    global _implementation
    # One GPU each: with several in sight, the Trainer would use DataParallel.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    _implementation = make()
    if warm_up:
        _implementation(warm_up)


def _run_round(work: Sequence[Any]) -> tuple[float, Any, float]:
    return *_implementation(work), _peak_bytes() / 1e9


def _peak_bytes() -> int:
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
