"""Conditional summarization: MTFT and MODABS.

    import condsum_lib as cs

    cs.build(out_dir="out", datasets=["demo"])
    run = cs.train("mtft", out_dir="out")
    cs.evaluate(out_dir="out")
    cs.load(run).summarize(text, question="How do people get around?")

These names and the `__all__` lists of the modules are the public surface; everything else may change.
"""

from typing import TYPE_CHECKING

from condsum_lib.support import lazy_names

if TYPE_CHECKING:
    from condsum_lib.api import build, evaluate, train
    from condsum_lib.errors import CondsumError
    from condsum_lib.evaluation.metrics.base import Metric
    from condsum_lib.evaluation.metrics.outputs import score
    from condsum_lib.models.loading import load
    from condsum_lib.systems.base import System
else:
    # Each is imported on first use, so that importing the package takes no time.
    __getattr__ = lazy_names(
        __name__,
        {
            "build": "condsum_lib.api",
            "train": "condsum_lib.api",
            "evaluate": "condsum_lib.api",
            "load": "condsum_lib.models.loading",
            "score": "condsum_lib.evaluation.metrics.outputs",
            "System": "condsum_lib.systems.base",
            "Metric": "condsum_lib.evaluation.metrics.base",
            "CondsumError": "condsum_lib.errors",
        },
    )

__version__ = "0.2.0"
__all__ = ["CondsumError", "Metric", "System", "build", "evaluate", "load", "score", "train"]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
