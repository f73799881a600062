"""What the training loop needs to know of a method, and how the parameters make one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from torch import Tensor, nn

from condsum_lib.config.training import TrainingParameters
from condsum_lib.data import Task
from condsum_lib.data.records import Record
from condsum_lib.losses import LossTerm
from condsum_lib.models.backbones.base import Backbone

Example = TypeVar("Example")


class MadeFrom(NamedTuple):
    """What a system was made from, as its `origin`. `fit` refuses to store it under any other name."""

    params: TrainingParameters
    data: dict[str, str] | None  # the fingerprint of the task that it was fitted to, if any
    weights: dict[str, float] | None  # of its loss terms


class Ready(Protocol):
    """A system with nothing to train."""

    def save(self, folder: Path) -> None: ...


class Objective(nn.Module, ABC, Generic[Example]):
    """A model with its loss: Σ weight × (a term's sum over the batch) / (that term's count in the batch).

    Counts are known before the forward pass, so uneven micro-batches give the whole batch's
    gradient. A term with no weight is only logged.
    """

    weights: dict[str, float]
    plugins: Mapping[str, LossTerm] = {}  # the user's own terms, by the names that the history gives them
    is_fresh = True  # until a step has changed the model

    @abstractmethod
    def encode(self, task: Task, record: Record) -> Example:
        """A record as the tokens, or whatever else, that `forward` needs."""

    @abstractmethod
    def counts(self, examples: Sequence[Example]) -> dict[str, int]:
        """For each loss term, what its sum over these examples is divided by, such as their tokens."""

    @abstractmethod
    def forward(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        """Each loss term, summed over a micro-batch."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the run's `model/` folder."""

    def add_extra_terms(self, params: TrainingParameters) -> None:
        self.plugins = {term.name: term.build(LossTerm) for term in params.extra_terms}
        self.weights |= {term.name: weight for term, weight in params.extra_terms.items()}

    def target_text(self, example: Example) -> list[str]:
        """An example's target sequences as text, special tokens included, for notebook 04 to show."""
        return []

    def backbones(self) -> list[Backbone]:
        return [module for module in self.modules() if isinstance(module, Backbone)]

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        return [{"params": list(self.parameters()), "lr": learning_rate}]

    def total(self, means: Mapping[str, Any]) -> Any:
        """The loss, from each term's mean as a tensor or a number."""
        return sum(weight * means[term] for term, weight in self.weights.items())

    def minimised(self, shares: Mapping[str, Tensor], part: float) -> Tensor:
        """What gets the gradient for a micro-batch that holds the fraction `part` of the batch."""
        return self.total(shares)


def objective_for(params: TrainingParameters, tasks: Mapping[str, Task], cls: type | None = None) -> Any:
    """What `fit` makes a run of: the user's `objective`, or else one of `cls`, or else the method's own.

    It remembers what it was made from, so that `fit` can check.
    """
    method = params.method
    arguments = [params] if method.is_multi_task else [params, *tasks.values()]
    if own := params.plugins("objective"):
        objective = own[0].build(Objective, *arguments)
        # An instance came with parameters of its own, which may differ.
        params = getattr(objective, "params", params).model_copy(update={"objective": params.objective})
    else:
        objective = (cls or resolve_name(method.objective))(*arguments)
    data = {name: task.fingerprint for name, task in tasks.items()}
    objective.origin = MadeFrom(params, data, dict(objective.weights) if method.fine_tunes else None)
    return objective
