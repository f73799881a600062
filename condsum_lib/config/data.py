"""Parameters of notebook 01."""

from condsum_lib.config.base import Parameters


class DataParameters(Parameters):
    """Notebook 01."""
