"""Executing one stage through papermill, and saying why it failed."""

import logging
import os
import re
import shlex
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import nbformat
import papermill
import zmq
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from papermill.iorw import LocalHandler, papermill_io

from condsum_lib.errors import FULL_DISK, CondsumError, tells_of_a_full_disk
from condsum_lib.runs.folder import provenance
from condsum_lib.runs.plan import STAGE_VARIABLE
from condsum_lib.study.project import read_notebook
from condsum_lib.study.stage import Stage
from condsum_lib.support.files import require_replaceable, write_text
from condsum_lib.support.plugins import from_root
from condsum_lib.support.stamp import FORMAT_VERSION

_CLEANUP_SECONDS = 30
_MEMORY_HINT = (
    "The usual cause is too little memory: lower batch_size or max_source_tokens, raise accumulation, "
    "or set gradient_checkpointing. Then repeat the command."
)
# How Python words the error for a module or a name that the library lacks.
_NO_SUCH_NAME = re.compile(
    r"(No module named|cannot import name '\w+' from|module) 'condsum_lib[\w.]*'( has no attribute '\w+')?"
)

_provenance = cache(provenance)


@dataclass(frozen=True)
class Failure:
    message: str
    users_mistake: bool = False


class OwnKernel(AsyncKernelManager):
    """A kernel on this very interpreter, whatever kernels the user has registered."""

    def __init__(self, **options: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)
        if sys.platform == "linux":
            # Jupyter frees its TCP ports before the kernel binds them, so a parallel stage may take one.
            # An abstract socket (@) has a name of its own, and leaves no file behind.
            self.transport, self.ip = "ipc", f"@condsum-{uuid4().hex}"
        if zmq.has("curve"):
            self.transport_encryption = "auto"  # other users of the machine can reach either kind of socket

    async def shutdown_kernel(self, now: bool = False, restart: bool = False) -> None:  # type: ignore[override]
        """Interrupt a cell that is still running, and let it clean up.

        Jupyter's own order would close the kernel under that cell, and can startle an idle kernel into
        logging an error.
        """
        if not await self._is_idle_within(1):
            await self.interrupt_kernel()
            await self._is_idle_within(_CLEANUP_SECONDS)
        await self.request_shutdown()
        await self.finish_shutdown()

    async def _is_idle_within(self, seconds: float) -> bool:
        client = self.client()
        client.start_channels(iopub=False, stdin=False, hb=False, control=False)
        try:
            await client.kernel_info(reply=True, timeout=seconds)  # the reply queues behind a running cell
        except TimeoutError:
            return False
        finally:
            client.stop_channels()
        return True


class _OwnWriter(LocalHandler):
    """Papermill saves after each cell. So saved, a notebook is always whole, and an edit of it is kept."""

    def write(self, buf: str, path: str) -> None:
        write_text(Path(path), buf)


def execute(stage: Stage, target: Path | None = None) -> Failure | None:
    """Run the stage's notebook into `target`, or `stage.executed`. It keeps what ran before a failure."""
    target = target or stage.executed
    try:
        stage.final_params()
        require_replaceable(target)
    except CondsumError as error:
        return Failure(str(error), users_mistake=True)
    notebook = read_notebook(stage.source)
    notebook.metadata.pop("papermill", None)
    notebook.metadata["condsum"] = {
        "format_version": FORMAT_VERSION,
        "notebook": stage.notebook,
        "label": stage.label,
        "provenance": _provenance(),
    }
    papermill_io.register(str(target), _OwnWriter())
    # Papermill would log each failure that we word ourselves, and asyncio each task that Ctrl-C cuts short.
    for noisy in ("papermill", "asyncio"):
        logging.getLogger(noisy).setLevel(logging.CRITICAL)
    try:
        papermill.execute_notebook(
            notebook,
            str(target).replace("{", "{{").replace("}", "}}"),  # papermill formats the path
            stage.parameters,
            kernel_name="python3",
            language="python",
            kernel_manager_class=OwnKernel,
            # Progress lines go straight to the terminal, rather than into the cell a second time.
            extra_arguments=["--IPKernelApp.capture_fd_output=False", *_startup_arguments(stage)],
            start_timeout=300,
            progress_bar=False,
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == CondsumError.__name__:
            return Failure(error.evalue, users_mistake=True)
        if tells_of_a_full_disk(error.evalue):
            return Failure(FULL_DISK, users_mistake=True)
        if lacking := _NO_SUCH_NAME.match(error.evalue):
            project = shlex.quote(from_root(stage.source.parent.parent))
            return Failure(
                f"{stage.source.name} uses a name that this release of condsum lacks ({lacking[0]}). "
                f"To refresh the notebooks, run `condsum init --update {project}`.",
                users_mistake=True,
            )
        return Failure(f"Cell {error.exec_count} raised {error.ename}: {error.evalue}\nSee {target}")
    except CondsumError as error:  # the notebook could not be saved
        return Failure(str(error), users_mistake=True)
    except DeadKernelError:
        return _record_death(target)
    except RuntimeError as error:  # how jupyter_client reports a kernel that never answered
        return Failure(f"The kernel did not start: {error}. Check that `python -m ipykernel` runs.")
    return None


def _startup_arguments(stage: Stage) -> list[str]:
    lines = [f"__import__('os').environ[{STAGE_VARIABLE!r}] = {stage.executed.stem!r}"]
    if "SLURM_JOB_ID" in os.environ:
        # Slurm warns every process of a job that its time is nearly up. A kernel would die of that, unsaved.
        lines.append("import signal; signal.signal(signal.SIGUSR2, signal.SIG_IGN)")
    return [f"--IPKernelApp.exec_lines={line}" for line in lines]


def _record_death(target: Path) -> Failure:
    """Papermill leaves no trace of a dead kernel in the notebook, so put an error under its cell."""
    notebook = read_notebook(target)
    started = [
        cell for cell in notebook.cells if cell.cell_type == "code" and cell.metadata.papermill.start_time
    ]
    cell = started[-1]
    first_line = cell.source.strip().partition("\n")[0]
    message = f"The kernel died in cell {len(started)} (`{first_line}`). {_MEMORY_HINT}"
    cell.outputs.append(nbformat.v4.new_output("error", ename="DeadKernelError", evalue=message))
    write_text(target, nbformat.writes(notebook))
    return Failure(message)
