"""One training loop for every method."""

from condsum_lib.training.inputs import modabs_task, mtft_tasks
from condsum_lib.training.loop import fit

__all__ = ["fit", "modabs_task", "mtft_tasks"]
