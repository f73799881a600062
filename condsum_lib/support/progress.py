"""Progress lines that reach both JupyterLab and papermill's terminal, without flooding either."""

import os
import sys
import time
from datetime import timedelta
from io import UnsupportedOperation


def say(message: str) -> None:
    """Write one line to the terminal's stderr and, in a kernel, to the cell as well."""
    if not type(sys.stdout).__module__.startswith("ipykernel"):
        print(message, file=sys.stderr, flush=True)
        return
    print(message, flush=True)
    try:
        # A kernel that copies descriptor 2 into the cell keeps the terminal's descriptor here.
        terminal = sys.stderr.fileno()
    except UnsupportedOperation:
        terminal = 2
    os.write(terminal, f"{message}\n".encode())


class ProgressLog:
    """Reports how far a job is and the time left: after 15 s, then about 50 times, 15 s to 10 min apart."""

    def __init__(self, label: str, total: int, done: int = 0) -> None:
        self.label, self.total = label, total
        self._done_at_start = done
        self._started = self._last_said = time.monotonic()

    def update(self, done: int, detail: str = "") -> None:
        now = time.monotonic()
        seconds_each = (now - self._started) / max(1, done - self._done_at_start)
        is_first = self._last_said == self._started
        if now - self._last_said < (15 if is_first else max(15, min(600, seconds_each * self.total / 50))):
            return
        self._last_said = now
        left = timedelta(seconds=round(seconds_each * (self.total - done)))
        say(", ".join(filter(None, [f"{self.label}: {done:,}/{self.total:,}", detail, f"{left} left"])))
