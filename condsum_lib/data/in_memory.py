"""Datasets that are given as rows in memory. They are saved as JSONL, and read like any other file."""

import json
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import Any, get_args

from condsum_lib.config.base import Checked, Name
from condsum_lib.config.data import Split
from condsum_lib.errors import CondsumError
from condsum_lib.support.files import write_text


class _FileName(Checked):
    """Both parts of a file's name are the user's, so they are checked before anything is written."""

    own: Name
    split: Split


def with_rows_saved(own: Mapping[str, Any], out_dir: Path) -> dict[str, Any]:
    """The `own` parameter, with a `path` in place of any rows. Rows may come by split, as paths may."""
    entries = {}
    for name, given in own.items():
        entry = dict(given) if isinstance(given, Mapping | Checked) else {"rows": given}
        if entry and entry.keys() <= set(get_args(Split)):
            entry = {"rows": entry}
        if "rows" not in entry:
            entries[name] = given
            continue
        if "path" in entry:
            raise CondsumError(f"{name} has both rows and a path. Give one.")
        rows = entry.pop("rows")
        rows_by_split = rows if isinstance(rows, Mapping) else {"train": rows}
        paths = {}
        for split, members in rows_by_split.items():
            _FileName.check({"own": name, "split": split})
            paths[split] = out_dir / "rows" / f"{name}.{split}.jsonl"
            write_text(paths[split], _json_lines(name, members))
        entries[name] = entry | {"path": paths}
    return entries


def _json_lines(name: str, rows: Any) -> str:
    if hasattr(rows, "notna"):  # a DataFrame, which has several ways to write a gap
        if rows.ndim != 2 or rows.columns.has_duplicates:
            raise CondsumError(f"The rows of {name} need a DataFrame in which each column has its own name.")
        rows = rows.astype(object).where(rows.notna(), None).to_dict("records")
    if isinstance(rows, str | Mapping) or not isinstance(rows, Iterable):
        raise CondsumError(
            f"The rows of {name} are a DataFrame or a list of dictionaries. For a file, give a `path`."
        )
    lines = []
    for number, row in enumerate(rows, 1):
        try:
            lines.append(json.dumps(row, default=_plain) + "\n")
        except TypeError as error:
            raise CondsumError(f"Row {number} of {name} cannot be saved: {error}.") from None
    return "".join(lines)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"it holds a {type(value).__name__}, which is not text")
