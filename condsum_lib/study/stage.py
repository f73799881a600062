"""One execution of one notebook."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from condsum_lib.config import EvaluateParameters, ExploreParameters, PlannerParameters, SearchParameters
from condsum_lib.config.base import Parameters
from condsum_lib.config.training import PLUGIN, TrainingParameters
from condsum_lib.errors import CondsumError
from condsum_lib.support.files import digest
from condsum_lib.support.formats import read_json


@dataclass(frozen=True, eq=False)
class Stage:
    source: Path
    given: Parameters
    varied: tuple[str, ...] = ()  # the names that the grid set
    winner_of: SearchParameters | None = None
    pinned: frozenset[str] = frozenset()  # the names that a winner cannot change

    @property
    def notebook(self) -> str:
        return self.source.stem

    @property
    def params(self) -> Parameters:
        """As given; and once its search has a winner, with that one's settings."""
        try:
            return self.final_params()
        except CondsumError:  # the search has yet to choose, perhaps anew
            return self.given

    def final_params(self) -> Parameters:
        if not self.winner_of:
            return self.given
        try:
            advice = "Its search must finish first."
            winner = read_json(self.winner_of.winner_file, advice, lambda file: dict(file["parameters"]))
            inherited = {name: value for name, value in winner.items() if name not in self.pinned}
            return self.given.check(self.given.model_dump(exclude_unset=True) | inherited)
        except CondsumError as error:
            raise CondsumError(f"The winner of {self.winner_of.search} cannot be used. {error}") from None

    @property
    def parameters(self) -> dict[str, Any]:
        """What papermill injects: the values that were given, each as its proper type."""
        return self.params.model_dump(mode="json", exclude_unset=True)

    @property
    def metrics(self) -> list[str]:
        """The metrics that the stage names."""
        if isinstance(self.given, SearchParameters):
            return [self.given.metric]
        return self.given.extra_metrics if isinstance(self.given, EvaluateParameters) else []

    @property
    def plugins(self) -> dict[str, str]:
        """The user's classes that the stage names, each with its role, such as "rule" or "system"."""
        params, roles = self.params, dict[str, str]()
        if isinstance(params, ExploreParameters):
            roles = dict.fromkeys(params.rules, "rule")
        elif isinstance(params, PlannerParameters):
            roles = dict.fromkeys(params.compare, "rule")
        elif isinstance(params, TrainingParameters):
            used = params.result_parameters()
            roles = {used.get("mixing", ""): "rule"} | dict.fromkeys(used.get("extra_terms", ()), "loss term")
        elif isinstance(params, EvaluateParameters | SearchParameters):
            roles = dict.fromkeys(self.metrics, "metric")
        if isinstance(params, EvaluateParameters):
            roles |= dict.fromkeys(params.system_specs, "system")
        return {spec: role for spec, role in roles.items() if re.fullmatch(PLUGIN, spec)}

    @cached_property
    def run_key(self) -> str | None:
        """The same for two trainings that differ only in settings which their one run does not read."""
        if isinstance(self.given, TrainingParameters) and not self.winner_of:
            return digest([self.given.kind, self.given.result_parameters()])
        return None

    @property
    def label(self) -> str:
        values = self.given.model_dump(mode="json")
        settings = [f"{name}={_brief(values[name])}" for name in self.varied]
        if self.winner_of:
            settings.append(f"winner_of={self.winner_of.search}")
        return " ".join([self.notebook, *settings])

    @property
    def executed(self) -> Path:
        """Where the executed notebook goes."""
        name = self.notebook
        if self.label != name:  # the hash tells apart labels that clean up to the same text
            name = re.sub(r"[^\w.=+]+", "-", self.label, flags=re.ASCII)[:100] + f"-{digest(self.label)[:6]}"
        return self.given.out_path / "executed" / f"{name}.ipynb"


def _brief(value: Any) -> str:
    """A value as a label shows it.

    >>> _brief(4.0), _brief(["a", "b"])
    ('4', '[a,b]')
    """
    if isinstance(value, list):
        return f"[{','.join(map(_brief, value))}]"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
