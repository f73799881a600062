"""What a file gives with no settings: `python scripts/measure_defaults.py DATA_DIR OUT_DIR [NAME ...]`.

DATA_DIR holds aclsum, debatepedia and scitldr as they were published. Each goes in as own data, so none
of the catalog's prompts or limits is used.
"""

import sys
from pathlib import Path
from typing import Any

import condsum_lib as cs
from condsum_lib.data.catalog import Source
from condsum_lib.data.readers.formats import RawSplit
from condsum_lib.data.readers.general import aligned_lines
from condsum_lib.data.records import Record, SkipLog

TEST_ITEMS = {"aclsum": 300, "debatepedia": 300, "scitldr": 200}


def debates(folder: Path, split: str) -> list[Record]:
    paths = [folder / f"{split}_{part}" for part in ("content", "summary", "query")]
    return list(aligned_lines(RawSplit(split, paths, Source(files={}), SkipLog())))


def entries(data_dir: Path) -> dict[str, dict[str, Any]]:
    sections = [f"{{sentences.{section}}}" for section in ("abstract", "introduction", "conclusion")]
    debatepedia = data_dir / "debatepedia"
    return {
        "aclsum": {
            "path": str(data_dir / "aclsum"),
            "each": "summary",
            "columns": {"condition": "key", "documents": sections, "references": "summary"},
        },
        "debatepedia": {
            "rows": {"train": debates(debatepedia, "valid"), "test": debates(debatepedia, "test")}
        },
        "scitldr": {
            "path": str(data_dir / "scitldr" / "SciTLDR-A"),
            "columns": {"documents": "{source}", "references": "target"},
        },
    }


def main(data_dir: str, out_dir: str, *names: str) -> None:
    own = entries(Path(data_dir).resolve())
    for name in names or own:
        out = str(Path(out_dir) / name)
        cs.build(out_dir=out, own={"mine": own[name]})
        cs.train("mtft", out_dir=out)
        scores = cs.evaluate(out_dir=out, test_items=TEST_ITEMS[name])
        shown = scores[scores.metric.isin(["rougeL", "condition_gain"])]
        print(name, shown.pivot_table("value", "system", "metric").round(1), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
