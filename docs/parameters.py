"""Prints parameters.md: `python docs/parameters.py > docs/parameters.md`.

Defaults and descriptions come from the parameter models. Order and headings come from the notebooks.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import nbformat

from benchmarks.parameters import BenchmarkParameters
from condsum_lib import config

HEAD = """# Parameters

`docs/parameters.py` generates this page from the notebooks and the models in `condsum_lib/config`.
Values are YAML. [Studies](studies.md#parameters-under-papermill) says how to pass them."""
MODELS: dict[str, type[config.Parameters]] = {
    **dict(sorted(config.NOTEBOOKS.items())),
    "choose_winner": config.SearchParameters,
    "playground": config.PlaygroundParameters,
    "benchmark": BenchmarkParameters,
}


def groups(notebook: str) -> dict[str, list[str]]:
    """The names in a notebook's parameters cell, by the comment heading above them, or "" without one."""
    cells = nbformat.read(Path(__file__).parent.parent / "notebooks" / f"{notebook}.ipynb", 4).cells
    (cell,) = [cell for cell in cells if "parameters" in cell.metadata.get("tags", [])]
    found: dict[str, list[str]] = {}
    heading = ""
    for line in cell.source.splitlines():
        if line.startswith("# "):
            heading = line.removeprefix("# ")
        elif " = " in line:
            found.setdefault(heading, []).append(line.partition(" = ")[0])
    return found


def rows(model: type[config.Parameters], names: Iterable[str]) -> list[str]:
    fields = model.model_fields
    return [
        f"| `{name}` | `{json.dumps(fields[name].default)}` | {fields[name].description} |" for name in names
    ]


def table(body: Iterable[str]) -> str:
    return "\n".join(["\n| Name | Default | Meaning |", "|---|---|---|", *body])


def lines() -> Iterator[str]:
    everywhere = rows(config.Parameters, config.Parameters.model_fields)
    yield from (HEAD, "\n## Every notebook", table(everywhere))
    printed = set()
    for notebook, model in MODELS.items():
        yield f"\n## {notebook}"
        repeated = []
        for heading, names in groups(notebook).items():
            body = table(row for row in rows(model, names) if row not in everywhere)
            if heading and (heading, body) in printed:
                repeated.append(f"[{heading}](#{heading.lower().replace(' ', '-')})")
                continue
            printed.add((heading, body))
            yield f"\n### {heading}\n{body}" if heading else body
        if repeated:
            yield f"\nIt also takes these groups from above: {', '.join(repeated)}."


if __name__ == "__main__":
    print(*lines(), sep="\n")
