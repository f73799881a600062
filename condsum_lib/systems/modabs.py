"""MODABS. `models/modabs/` holds the method."""

from typing import TYPE_CHECKING

from condsum_lib.systems.aspects import AspectSystem

if TYPE_CHECKING:
    pass


class Modabs(AspectSystem):
    kind = "modabs"
    label = "modabs"
    method_of = "MODABS"
    accepts = ("count",)
    description = "greedy, as many summaries as it finds aspects"
    own_parameters = (
        "layout", "summary_weight", "divergence_weight", "count_weight", "divergence_limit",
        "divergence_scale", "learn_weights", "extra_terms", "head_rate_factor",
    )  # fmt: skip
    objective_class = "condsum_lib.models.modabs:ModabsObjective"
    summarizer_class = "condsum_lib.models.modabs:ModabsSummarizer"
