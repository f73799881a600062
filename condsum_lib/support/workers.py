"""Worker processes. They start afresh, since a process that has touched CUDA cannot fork."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from typing import Any, Self

from condsum_lib.errors import CondsumError

_SECONDS_FOR_THE_CAUSE = 3
_SECONDS_TO_TIDY_UP = 0.5  # an idle worker ends by itself meanwhile, and frees its semaphores


class Workers:
    """Each worker watches a pipe that only this object holds open. So none outlives it, however it ends."""

    def __init__(self) -> None:
        self._context = multiprocessing.get_context("spawn")
        self._watched, self._held = self._context.Pipe(duplex=False)
        self._started: list[Executor] = []

    def start(self, environment: Mapping[str, str]) -> Executor:
        """One process, with these variables set before it imports torch."""
        worker = ProcessPoolExecutor(1, self._context, _initialize, (self._watched, environment))
        self._started.append(worker)
        return worker

    def close(self) -> None:
        self._held.close()
        with ThreadPoolExecutor(max(1, len(self._started))) as all_at_once:
            for worker in self._started:
                all_at_once.submit(worker.shutdown)
        self._watched.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def results(futures: Sequence[Future[Any]]) -> list[Any]:
    """Wait for them all. If one fails, so may its peers: raise the cause, not a lost connection."""
    wait(futures, return_when="FIRST_EXCEPTION")
    errors = [e for future in wait(futures, _SECONDS_FOR_THE_CAUSE).done if (e := future.exception())]
    if any(isinstance(error, BrokenProcessPool) for error in errors):
        raise CondsumError(
            "A worker process died. The usual cause is too little memory; in a script, it may be a missing "
            '`if __name__ == "__main__"`. Run this again: it goes on from what was saved.'
        )
    if errors:
        raise next((error for error in errors if isinstance(error, CondsumError)), errors[0])
    return [future.result() for future in futures]


def thread_share(count: int) -> dict[str, str]:
    """The variable that gives a worker its part of the cores."""
    import torch

    return {"OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // count))}


def gpus_for(count: int) -> list[str]:
    """The names of `count` visible GPUs, or nothing on a machine that has none."""
    import torch

    if 0 < (present := torch.cuda.device_count()) < count:
        raise CondsumError(f"num_processes is {count}, but only {present} GPUs are visible. Each needs one.")
    names = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(present)))
    return names.split(",")[:count] if present else []


def _initialize(watched: Connection, environment: Mapping[str, str]) -> None:
    def leave_once_closed() -> None:
        watched.poll(None)
        time.sleep(_SECONDS_TO_TIDY_UP)
        os._exit(1)

    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on
    threading.Thread(target=leave_once_closed, daemon=True).start()
