"""Both methods: an objective to train each, and a summarizer to use the result."""

from typing import TYPE_CHECKING

from condsum_lib.support import lazy_names

if TYPE_CHECKING:
    from condsum_lib.models.aspects import Aspect, AspectSummarizer
    from condsum_lib.models.loading import load_summarizer
    from condsum_lib.models.modabs import ModabsObjective
    from condsum_lib.models.mtft import ConditionalSummarizer, MtftObjective
    from condsum_lib.models.objective import Objective, objective_for
else:
    __getattr__ = lazy_names(__name__)  # they import torch, which `system` and its readers do without

__all__ = [
    "Aspect",
    "AspectSummarizer",
    "ConditionalSummarizer",
    "ModabsObjective",
    "MtftObjective",
    "Objective",
    "load_summarizer",
    "objective_for",
]
