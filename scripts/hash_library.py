"""Records the library as released: `python scripts/hash_library.py`. A release also needs a new version.

Stamps tell an upgrade from an edit by these hashes. Do not run it for an experiment of your own: runs of
earlier releases would then pass for runs of your edited code.
"""

import json

from condsum_lib.data.catalog import catalog, entry_hashes
from condsum_lib.evaluation.bounds import RULES, Human
from condsum_lib.evaluation.metrics import BUILT_IN, metric_code
from condsum_lib.evaluation.metrics.base import Metric, ReferenceMetric
from condsum_lib.methods import METHODS
from condsum_lib.mixing.mixers import MIXERS
from condsum_lib.runs.folder import deciding_code
from condsum_lib.support.code_hashes import library_hashes
from condsum_lib.support.stamp import RELEASED_LIBRARY


def present_hashes() -> dict[str, str]:
    names = {method.summarizer for method in METHODS.values()}
    names |= {rule.code_name() for rule in RULES} | {Human.code_name()}
    names |= {
        name for metric in [Metric(), ReferenceMetric(), *BUILT_IN.values()] for name in metric_code(metric)
    }
    for method in METHODS.values():
        names.update(name for rule in MIXERS for name in deciding_code(method, {"mixing": rule}))
        names.update(deciding_code(method, {"select_by": "rougeL"}))
    return library_hashes(sorted(names)) | entry_hashes(*catalog())


if __name__ == "__main__":
    RELEASED_LIBRARY.write_text(json.dumps(present_hashes(), indent=1) + "\n", encoding="utf-8")
