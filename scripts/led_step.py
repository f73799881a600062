"""Peak memory of MODABS steps at D-CnnDM's size: `python scripts/led_step.py [PRECISION]`.

LED-base is built from bart-base, and reads one text of random tokens, with gradient checkpointing. It takes
two steps, since only the second runs beside AdamW's state. Reading the peak needs Linux.
"""

import json
import random
import resource
import sys
import time
from types import SimpleNamespace
from typing import Any

from benchmarks.limits import without_data
from condsum_lib.config import ModabsParameters
from condsum_lib.models import ModabsObjective
from condsum_lib.models.counting import EncodedSource
from condsum_lib.models.modabs import AspectExample
from condsum_lib.training.steps import Learner

LIMITS: Any = SimpleNamespace(max_source_tokens=11_264, max_aspects=12, max_summary_tokens=76, sizes={})


def tokens(count: int) -> list[int]:
    return random.choices(range(10, 50_000), k=count)


def main(precision: str = "fp32") -> None:
    random.seed(0)
    settings = {"model": "facebook/bart-base", "as_led": True, "gradient_checkpointing": True}
    params = without_data(ModabsParameters.check({**settings, "batch_size": 1, "precision": precision}))
    learner = Learner(ModabsObjective(params, LIMITS), params)
    slots = [tokens(LIMITS.max_summary_tokens + 1) for _ in range(LIMITS.max_aspects)]  # and a closing token
    sample = AspectExample(EncodedSource(tokens(LIMITS.max_source_tokens), sentences=400), slots)
    for step in (1, 2):
        started = time.perf_counter()
        loss = learner.step([sample])["loss"].item()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        seconds = time.perf_counter() - started
        print(json.dumps({"step": step, "loss": loss, "seconds": round(seconds), "peak_gb": round(peak, 2)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
