"""The demo's losses and scores, as they were last pinned. `make demo` first, or this is skipped.

To pin them again: `python tests/release/test_demo.py OUT_DIR > tests/release/demo.json`.
"""

import csv
import json
import sys
from pathlib import Path

import pytest


def numbers(out):
    found = {}
    for file in sorted(out.glob("runs/*/manifest.json")):
        manifest = json.loads(file.read_bytes())
        lines = map(json.loads, file.with_name("history.jsonl").read_text().splitlines())
        found[manifest["kind"]] = [round(line["loss"], 6) for line in lines if "loss" in line]
        found["device"] = manifest["provenance"]["device"]
    with (out / "scores.csv").open(encoding="utf-8") as file:
        rows = csv.DictReader(file)
        found["scores"] = {
            "{dataset} | {system} | {metric}".format(**row): round(float(row["value"]), 6) for row in rows
        }
    return found


def test_the_demo_repeats_its_pinned_losses_and_scores(root):
    if not (root / "reports/demo/scores.csv").exists():
        pytest.skip("run `make demo` first")
    found, pinned = (
        numbers(root / "reports/demo"),
        json.loads(Path(__file__).with_name("demo.json").read_bytes()),
    )
    if found["device"] != pinned["device"]:
        pytest.skip(f"the demo trains in bf16, and is pinned on {pinned['device']}")

    assert found == pinned


if __name__ == "__main__":
    print(json.dumps(numbers(Path(sys.argv[1])), indent=0))
