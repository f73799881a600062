"""One training loop for every method."""

from condsum_lib.training.fitting import fit
from condsum_lib.training.inputs import modabs_task, mtft_tasks

__all__ = ["fit", "modabs_task", "mtft_tasks"]
