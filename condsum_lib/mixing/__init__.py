"""How often each task is drawn: the formulas, the mixers that apply them, and mixing laws."""

from typing import TYPE_CHECKING

from condsum_lib.mixing.mixers import Feedback, Mixer, mixer_for
from condsum_lib.mixing.rates import (
    adaptive_rates,
    fixed_rates,
    proportional_rates,
    self_adaptive_rates,
    temperature_rates,
    unimax_rates,
)
from condsum_lib.support import lazy_names

if TYPE_CHECKING:
    from condsum_lib.mixing.law import fit_mixing_law
else:
    __getattr__ = lazy_names(__name__)  # scikit-learn imports slowly

__all__ = [
    "Feedback",
    "Mixer",
    "adaptive_rates",
    "fit_mixing_law",
    "fixed_rates",
    "mixer_for",
    "proportional_rates",
    "self_adaptive_rates",
    "temperature_rates",
    "unimax_rates",
]
