"""Both methods and MODABS's baselines: an objective to train each, and a summarizer to use the result."""

from pathlib import Path
from typing import Any

from condsum_lib.baselines.prompting import export_fine_tuning
from condsum_lib.baselines.two_step import grid_search
from condsum_lib.config import ModabsParameters, MtftParameters
from condsum_lib.config.training import Precision
from condsum_lib.data import Task
from condsum_lib.models.aspects import Aspect, AspectSummarizer
from condsum_lib.models.modabs import ModabsObjective
from condsum_lib.models.mtft import ConditionalSummarizer, MtftObjective
from condsum_lib.models.objective import Objective, Ready
from condsum_lib.support.pretrained import model_folder
from condsum_lib.systems import system_in, system_of

__all__ = [
    "Aspect",
    "AspectSummarizer",
    "ConditionalSummarizer",
    "ModabsObjective",
    "MtftObjective",
    "Objective",
    "aspect_system",
    "export_fine_tuning",
    "grid_search",
    "load_summarizer",
    "mtft_objective",
]


def mtft_objective(params: MtftParameters) -> Objective[Any]:
    """The paper's text-to-text objective, or the extractive one."""
    return system_of(params).objective(params, {})


def aspect_system(params: ModabsParameters, task: Task) -> Objective[Any] | Ready:
    """What `params.system` names, for `fit` to make a run of."""
    return system_of(params).objective(params, {task.name: task})


def load_summarizer(
    model: str | Path, precision: Precision = "auto"
) -> AspectSummarizer | ConditionalSummarizer:
    """The summarizer for a run, its `model/` folder, or a plain checkpoint."""
    return system_in(model).load(model_folder(str(model)), precision)
