"""The one module that knows of earlier releases."""

import json
from pathlib import Path


def was_shipped(name: str, hash: str) -> bool:
    """Whether `condsum init` could have written this content before it kept a record of its own.

    `name` starts at the project's root, and `hash` is the file's `study.project.content_hash`.
    """
    file = Path(__file__).parent / "released" / "shipped_files.json"
    return hash in json.loads(file.read_text(encoding="utf-8")).get(name, [])
