"""What CONTRIBUTING.md says of the library's shape. `make lint` checks the direction of imports."""

import ast
import tomllib
from collections import defaultdict


def test_a_class_or_function_name_has_one_meaning(root):
    homes = defaultdict(list)
    for file in sorted((root / "condsum_lib").rglob("*.py")):
        for statement in ast.parse(file.read_bytes()).body:
            if isinstance(statement, ast.ClassDef | ast.FunctionDef) and not statement.name.startswith("_"):
                homes[statement.name].append(file.name)

    # `cs.train` wraps its namesake, and each of migrate's functions is named for what it upgrades.
    twins = {name: files for name, files in homes.items() if len(set(files) - {"api.py", "migrate.py"}) > 1}
    assert twins == {}


def test_the_architecture_page_names_every_layer(root):
    page = (root / "CONTRIBUTING.md").read_text()
    contract = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]
    layers = " ".join(contract["layers"]).replace("|", "").removeprefix("__main__").split()

    assert [layer for layer in layers if f"`{layer}/`" not in page and f"`{layer}.py`" not in page] == []


def test_only_the_migration_knows_of_earlier_releases(root):
    words = ("ed79361", "2f08165", "first release", "version 1")
    files = [
        file
        for file in (root / "condsum_lib").rglob("*.py")
        if any(word in file.read_text() for word in words)
    ]

    assert [file.name for file in files] == ["migrate.py"]
