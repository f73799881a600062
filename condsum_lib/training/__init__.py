"""One training loop for every method."""

from condsum_lib.data.tasks import modabs_task, mtft_tasks
from condsum_lib.resolution import resolved
from condsum_lib.training.fitting import fit, train

__all__ = ["fit", "modabs_task", "mtft_tasks", "resolved", "train"]
