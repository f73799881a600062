"""What a file gives with no settings: `python scripts/measure_defaults.py DATA_DIR OUT_DIR [NAME ...]`.

DATA_DIR holds aclsum, debatepedia and scitldr as they were published. Each goes in as own data, so nothing
that the catalog knows of it is used.
"""

import sys
from pathlib import Path
from typing import Any

import condsum_lib as cs

TEST_ITEMS = {"aclsum": 300, "debatepedia": 300, "scitldr": 200}


def debates(folder: Path, split: str) -> list[dict[str, str]]:
    files = {"condition": "query", "documents": "content", "references": "summary"}
    columns = [
        (folder / f"{split}_{file}").read_text(encoding="utf-8").splitlines() for file in files.values()
    ]
    return [
        {
            field: line.removeprefix("<s>").removesuffix("<eos>")
            for field, line in zip(files, lines, strict=True)
        }
        for lines in zip(*columns, strict=True)
    ]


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
