"""Each method is a record in `methods.py`, and each baseline a class. No other code asks for one by name."""

import ast
import subprocess
import sys
from typing import get_args

import nbformat
import pytest

from condsum_lib.config.training import AspectSystemName, training_parameters
from condsum_lib.evaluation.bounds import BASELINES, RULES
from condsum_lib.methods import METHODS

NAMES = {*METHODS, *BASELINES}
OBJECTS = {*(name.upper() for name in METHODS), *(cls.__name__ for cls in [*RULES, *BASELINES.values()])}
ALLOWED = {("condsum_lib/runs/folder.py", "EXTRACTIVE")}  # tells from a model's files which method saved it


def mentioned_names(node):
    """The systems that an expression names: as text, as a record or class, or inside a literal collection."""
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return [name for element in node.elts for name in mentioned_names(element)]
    if isinstance(node, ast.Constant) and node.value in NAMES:
        return [node.value]
    return [node.id] if isinstance(node, ast.Name) and node.id in OBJECTS else []


def operands(node):
    """What a node compares, matches or looks up by."""
    if isinstance(node, ast.Compare):
        return [node.left, *node.comparators]
    if isinstance(node, ast.MatchValue):
        return [node.value]
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.Call):
        called = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        return node.args if called in ("isinstance", "issubclass", "startswith", "get") else []
    if isinstance(node, ast.Dict):  # a table by system
        named = [key for key in node.keys if key and mentioned_names(key)]
        return named if len(named) > 1 else []
    return []


def branches(code):
    nodes = ast.walk(ast.parse(code))
    return [
        (node.lineno, name) for node in nodes for each in operands(node) for name in mentioned_names(each)
    ]


@pytest.mark.parametrize(
    "code",
    [
        "kind == 'mtft'",
        "system in ('cluster', 'keywords')",
        "parameters.get('extractive')",
        "isinstance(system, Oracle)",
        "method is EXTRACTIVE",
        "{'lead': 1, 'copy': 2}[name]",
        "match kind:\n case 'modabs': pass",
    ],
)
def test_the_search_finds_each_way_to_branch_on_a_name(code):
    assert branches(code)


def test_nothing_outside_the_records_branches_on_a_systems_name(root):
    library = root / "condsum_lib"
    sources = {
        file: file.read_text(encoding="utf-8")
        for file in library.rglob("*.py")
        if file != library / "methods.py"
    }
    for file in (root / "notebooks").glob("*.ipynb"):
        cells = nbformat.read(file, as_version=4).cells
        sources[file] = "\n".join(cell.source for cell in cells if cell.cell_type == "code")

    found = [
        f"{file.relative_to(root)}:{line} {name}"
        for file, code in sources.items()
        for line, name in branches(code)
        if (file.relative_to(root).as_posix(), name) not in ALLOWED
    ]
    assert found == []


@pytest.mark.parametrize("name", METHODS)
def test_a_systems_own_parameters_choose_it(name):
    assert training_parameters(METHODS[name], {}).method is METHODS[name]


def test_notebook_04_offers_every_aspect_system():
    assert set(get_args(AspectSystemName)) == {
        n for n, system in METHODS.items() if system.takes == "aspects"
    }


@pytest.mark.slow
def test_the_declarations_import_no_heavy_library():
    heavy = {"torch", "transformers", "sklearn"}
    code = f"import sys, condsum_lib.evaluation.selection; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
