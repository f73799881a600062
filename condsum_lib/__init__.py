"""Conditional summarization: MTFT and MODABS.

    import condsum_lib as cs

    cs.build(out_dir="out", datasets=["demo"])
    run = cs.train("mtft", out_dir="out")
    cs.evaluate(out_dir="out")
    cs.load(run).summarize(text, question="How do people get around?")

The names that the manual shows are public. Everything else may change.
"""

from typing import TYPE_CHECKING

from condsum_lib.support import lazy_names

if TYPE_CHECKING:
    from condsum_lib.api import build, evaluate, predictions, train
    from condsum_lib.baselines.chat import Endpoint, cached_replies
    from condsum_lib.errors import CondsumError
    from condsum_lib.evaluation.metrics.base import Metric
    from condsum_lib.evaluation.metrics.outputs import score
    from condsum_lib.models.derived import ModelBasedSystem
    from condsum_lib.models.loading import load
    from condsum_lib.models.system import System
else:
    # Each is imported on first use, so that importing the package takes no time.
    __getattr__ = lazy_names(__name__)

__version__ = "0.2.0"
__all__ = [
    "CondsumError",
    "Endpoint",
    "Metric",
    "ModelBasedSystem",
    "System",
    "build",
    "cached_replies",
    "evaluate",
    "load",
    "predictions",
    "score",
    "train",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
