"""A run beside the SQuALITY authors' systems: `python scripts/score_squality_authors.py RUN_FOLDER DATA_DIR`.

The authors published their outputs for 20 test stories. The run must have been scored on all of `squality`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import bootstrap

from condsum_lib.data import open_tasks
from condsum_lib.evaluation.metrics.rouge import rouge
from condsum_lib.evaluation.results import up_to_date_results
from condsum_lib.runs import Run

SYSTEMS = ("bart", "bart-dpr")
METRICS = ("rouge1", "rouge2", "rougeL")


def our_summaries(run: Path) -> dict[str, str]:
    results, _ = up_to_date_results(run.parent.parent, [Run(run)])
    (result,) = (
        result
        for _, result in results
        if (result.dataset.name, result.dataset.split, result.role) == ("squality", "test", "trained")
    )
    return dict(zip(result.dataset.ids, map(str, result.predictions), strict=True))


def item_scores(run: Path, data_dir: Path) -> pd.DataFrame:
    records = open_tasks(run.parent.parent)["squality"].split("test").to_list()
    references, ours = {record["id"]: record["references"] for record in records}, our_summaries(run)
    stories = pd.read_json(data_dir / "squality/human-eval/all-responses.jsonl", lines=True)
    rows = []
    for story, questions in zip(stories["passage-id"], stories["questions"], strict=True):
        for index, answers in questions.items():
            item = f"{story}-{int(index) + 1}"  # the dataset numbers its questions from 1
            summaries = {"ours": ours[item]} | {system: answers[system]["response"] for system in SYSTEMS}
            for system, summary in summaries.items():
                scores = 100 * np.array(rouge(summary, references[item], METRICS, "en"))
                rows.append([story, system, *scores, len(summary.split())])
    return pd.DataFrame(rows, columns=["story", "system", *METRICS, "words"])


if __name__ == "__main__":
    scores = item_scores(*(Path(argument).resolve() for argument in sys.argv[1:]))
    print(scores.drop(columns="story").groupby("system").mean().round(1))
    by_story = scores.pivot_table("rouge1", "story", "system")
    for system in SYSTEMS:
        gaps = by_story["ours"] - by_story[system]
        low, high = bootstrap([gaps], np.mean, rng=0).confidence_interval
        print(f"ROUGE-1, ours minus {system}: {gaps.mean():+.1f} [{low:+.1f}, {high:+.1f}]")
