"""One parameter model per notebook. The models own the types, ranges and defaults."""

from condsum_lib.config.base import Parameters
from condsum_lib.config.data import DataParameters
from condsum_lib.config.decoding import Decoding
from condsum_lib.config.evaluation import (
    CompareParameters,
    EvaluateParameters,
    PlaygroundParameters,
    SearchParameters,
)
from condsum_lib.config.training import ExploreParameters, ModabsParameters, MtftParameters, PlannerParameters

__all__ = [
    "CompareParameters",
    "DataParameters",
    "Decoding",
    "EvaluateParameters",
    "ExploreParameters",
    "ModabsParameters",
    "MtftParameters",
    "PlannerParameters",
    "PlaygroundParameters",
    "SearchParameters",
]

# A study's stages, in the order they run. 02 replays what 03 and the planner trained.
NOTEBOOKS: dict[str, type[Parameters]] = {
    "01_build_data": DataParameters,
    "03_train_mtft": MtftParameters,
    "plan_mixture": PlannerParameters,
    "02_explore_mixing": ExploreParameters,
    "04_train_modabs": ModabsParameters,
    "05_evaluate": EvaluateParameters,
    "06_compare_runs": CompareParameters,
}
