"""The two methods: an objective to train each, and a summarizer to use what was trained."""

from pathlib import Path

from condsum_lib.config.training import Precision
from condsum_lib.files import resolve
from condsum_lib.models.aspects import AspectSummarizer
from condsum_lib.models.modabs import LAYOUT_FILE, ModabsObjective
from condsum_lib.models.mtft import ConditionalSummarizer, MtftObjective

__all__ = ["AspectSummarizer", "ConditionalSummarizer", "ModabsObjective", "MtftObjective", "load_summarizer"]


def load_summarizer(
    model: str | Path, precision: Precision = "auto"
) -> AspectSummarizer | ConditionalSummarizer:
    """The summarizer for a run's `model/` folder, or for any T5 or BART checkpoint."""
    is_modabs = (resolve(model) / LAYOUT_FILE).is_file()
    return (AspectSummarizer if is_modabs else ConditionalSummarizer).load(model, precision)
