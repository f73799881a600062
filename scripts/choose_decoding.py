"""Sweep decoding on validation data alone: `python scripts/choose_decoding.py RUN_FOLDER [DATASET ...]`.

This chose the settings of params/query-focused. Notebook 05 can sweep too, but it also scores the test sets.
"""

import glob
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import condsum_lib as cs
from condsum_lib.baselines.extracts import Echo, Lead
from condsum_lib.config import EvaluateParameters
from condsum_lib.data import open_tasks
from condsum_lib.evaluation.items import Items
from condsum_lib.evaluation.selection import systems_for
from condsum_lib.models.system import System
from condsum_lib.runs import Run, named_runs

ITEMS = 140
METRICS = ["rouge1", "rouge2", "coco_rougeL"]
CANDIDATES: dict[str, list[dict[str, Any]]] = {
    "qmsum": [
        {"min_new_tokens": 60, "no_repeat_ngram_size": 3},
        {"min_new_tokens": 75, "no_repeat_ngram_size": 2},
        {"min_new_tokens": 75, "no_repeat_ngram_size": 3},
        {"min_new_tokens": 75, "no_repeat_ngram_size": 3, "num_beams": 3},
    ],
    "squality": [{"min_new_tokens": 260, "no_repeat_ngram_size": 3}],
    # This stands in for MEDIQA-AnS too, which has no validation split.
    "mediqa2021": [
        {"source_budget": 320, "max_new_tokens": 302, "no_repeat_ngram_size": 12},
        {"source_budget": 320, "max_new_tokens": 302, "min_new_tokens": 200, "no_repeat_ngram_size": 6},
        {"quote": True, "max_new_tokens": 302, "min_new_tokens": 250},
        {"quote": True, "max_new_tokens": 302, "min_new_tokens": 250, "source_budget": 340},
        {"quote": True, "max_new_tokens": 380, "min_new_tokens": 330, "source_budget": 420},
    ],
    # These references are a sentence or two, so the length is held at that of a news summary.
    "cnn_topics": [
        {"min_new_tokens": 60, "no_repeat_ngram_size": 6, "source_budget": 128},
        {"min_new_tokens": 60, "no_repeat_ngram_size": 6, "source_budget": 200},
        {"min_new_tokens": 60, "quote": True},
        {"min_new_tokens": 60, "quote": True, "source_budget": 160},
    ],
}


def scores(system: System, items: Items) -> dict[str, float]:
    summaries = [str(summary) for summary in system.predict(items.records)]
    found = cs.score(summaries, items.references, metrics=METRICS)
    found["words"] = sum(len(summary.split()) for summary in summaries) / len(summaries)
    if siblings := items.siblings:
        references = [items.references[row] for row in siblings]
        right, other = (
            cs.score([summaries[row] for row in rows], references, metrics=["rougeL"])["rougeL"]
            for rows in (siblings, siblings.values())
        )
        found["gain"] = right - other
    return found


def sweep(run: Run, dataset: str) -> Iterator[dict[str, Any]]:
    out_dir = run.path.parent.parent
    task = open_tasks(out_dir)[dataset]
    items = Items.sample(task, "validation", ITEMS)
    for rule in (Lead, Echo):
        yield {"system": rule.name, **scores(rule(task, EvaluateParameters()), items)}
    (named,) = named_runs(out_dir, glob.escape(run.path.name))
    for settings in CANDIDATES[dataset]:
        params = EvaluateParameters.check({"out_dir": str(out_dir), **settings})
        (system,) = systems_for(items, {run: named}, params)
        yield {"system": system.setting, **scores(system, items)}


if __name__ == "__main__":
    folder, *datasets = sys.argv[1:]
    for name in datasets or CANDIDATES:
        print(
            name,
            pd.DataFrame(sweep(Run(Path(folder).resolve()), name)).round(1).to_string(index=False),
            sep="\n",
        )
