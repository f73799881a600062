"""Parameters of the notebook that plans a mixture."""

from typing import Annotated, Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from condsum_lib.config.base import FromYaml, Name, Parameters
from condsum_lib.config.training import MixingRule, MtftParameters
from condsum_lib.errors import CondsumError

_SET_BY_THE_PLANNER = {"out_dir", "seed", "run_name", "mixing", "weights", "target_task"}


class PlannerParameters(Parameters):
    """The notebook plan_mixture."""

    training: Annotated[dict[str, Any], FromYaml] = Field(
        {}, description="notebook 03's parameters; a proxy run lasts one epoch"
    )
    proxy_runs: int = Field(32, ge=8, description="how many random mixtures to train on")
    concentration: PositiveFloat = Field(0.7, description="the Dirichlet's α: lower is more lopsided")
    proxy_examples: int = Field(32, ge=1, description="validate a proxy run on this many per task")
    target_task: Name | None = Field(None, description="a held-out task, whose loss is predicted too")
    target_examples: int = Field(64, ge=1, description="how many of its examples the planner may read")
    compare: Annotated[dict[MixingRule, PositiveInt], FromYaml] = Field(
        {}, description="rules to compare with the recommendation, and seeds for each"
    )
    test_examples: int = Field(256, ge=1, description="how many unseen target examples that comparison reads")

    def run_parameters(self, **changes: Any) -> MtftParameters:
        """The parameters of one of its runs."""
        return MtftParameters.check({**self.training, "out_dir": self.out_dir, "seed": self.seed, **changes})

    @model_validator(mode="after")
    def _runs_can_be_trained(self) -> Self:
        if taken := self.training.keys() & _SET_BY_THE_PLANNER:
            raise ValueError(f"The planner sets each run's {min(taken)}. Remove it from training.")
        if self.compare and not self.target_task:
            raise ValueError("Rules are compared by their loss on a target_task. Set one, or empty compare.")
        if "fixed" in self.compare:
            raise ValueError(
                "The recommendation is the comparison's fixed mixture. Remove fixed from compare."
            )
        try:
            run = self.run_parameters(target_task=self.target_task)
        except CondsumError as error:
            raise ValueError(f"In training: {error}") from None
        if run.num_processes > 1 or run.accelerate_config:
            raise ValueError("The planner trains in one process. Remove num_processes and accelerate_config.")
        return self
