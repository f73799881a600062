"""Copies the numbers that notebook 02 shows on a fresh clone: `python scripts/example_runs.py OUT_DIR`.

OUT_DIR is the output of params/mixing-sizes. The copy has its proxy runs' tables, and one run of each rule.
"""

import json
import shutil
import sys
from pathlib import Path

from condsum_lib.runs.history import EXAMPLE, PLANNER, started_runs
from condsum_lib.support.stamp import FORMAT_VERSION

KEPT_OF_A_STEP = ("event", "step", "task", "loss")


def shortened(line: str) -> str:
    fields = json.loads(line, parse_float=lambda text: float(f"{float(text):.5g}"))
    if fields["event"] in ("step", "validation"):
        fields = {name: fields[name] for name in KEPT_OF_A_STEP}
    return json.dumps(fields, separators=(",", ":")) + "\n"


def main(planner: Path) -> None:
    for run in [run for run in started_runs(planner, "mtft-seed1-*") if run.finished]:
        manifest = run.manifest.model_dump(include={"kind", "status", "parameters", "data"})
        manifest["parameters"]["tasks"] = list(manifest["data"])  # the same for all, so no name shows it
        copy = EXAMPLE / "runs" / f"mtft-example-{manifest['parameters']['mixing']}"
        copy.mkdir(parents=True, exist_ok=True)
        (copy / "manifest.json").write_text(json.dumps({"format_version": FORMAT_VERSION, **manifest}) + "\n")
        (copy / "history.jsonl").write_text(
            "".join(map(shortened, run.history_file.read_text().splitlines()))
        )
    for name in ("mixtures-by-step.csv", "losses-by-step.csv"):
        shutil.copyfile(planner / name, EXAMPLE / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]) / PLANNER)
