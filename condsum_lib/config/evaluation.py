"""Parameters of notebooks 05 and 06."""

from condsum_lib.config.base import Parameters


class EvaluateParameters(Parameters):
    """Notebook 05."""


class CompareParameters(Parameters):
    """Notebook 06."""
