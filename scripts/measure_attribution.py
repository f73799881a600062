"""How often a summary is traced to its own aspect: `python scripts/measure_attribution.py DATA_DIR OUT_DIR`.

The summaries are the references of D-WikiHow's validation texts, where each sentence's aspect is known.
"""

import sys
from collections.abc import Iterator

import pandas as pd

import condsum_lib as cs
from condsum_lib.data import Task
from condsum_lib.data.aspects import supporting_sentences


def named_sentences(task: Task) -> Iterator[dict[str, float]]:
    """For each sentence that a summary is traced to, whether it is right, and how often a guess would be."""
    for record in task.split("validation").to_list():
        owners = record["sentence_aspects"]
        for aspect, named in enumerate(supporting_sentences(record["sentences"], record["references"])):
            for sentence in named:
                yield {"right": owners[sentence] == aspect, "by chance": owners.count(aspect) / len(owners)}


if __name__ == "__main__":
    data_dir, out_dir = sys.argv[1:]
    tasks = cs.build(data_dir=data_dir, out_dir=out_dir, datasets=["d_wikihow"])
    print(pd.DataFrame(named_sentences(tasks["d_wikihow"])).mean().round(3).to_string())
