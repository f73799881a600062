"""Reading parameters from a running notebook, where a variable outlives the line that set it.

IPython keeps the text of every cell that has run, as `In`. That shows which names papermill injected, which
the parameters cell sets, and which it once set.
"""

import ast
import sys
from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel

from condsum_lib.errors import CondsumError
from condsum_lib.support.progress import say

_INJECTED_HEADER = "# Parameters\n"
_FROM_PAPERMILL = {"PAPERMILL_INPUT_PATH", "PAPERMILL_OUTPUT_PATH"}
_SHARED = ("data_dir", "out_dir", "seed")
_TYPO_LIKENESS = 0.8  # "gama" is 0.89 like "gamma"


def given_values(namespace: Mapping[str, Any], fields: Collection[str]) -> dict[str, Any]:
    """The values to validate. A name that papermill injected, and no cell declares, is among them.

    The parameters cell may declare parameters of the user's own, unless one looks like a typo.
    """
    values = {name: namespace[name] for name in fields if name in namespace}
    declared, injected, parameters_cell = set(_FROM_PAPERMILL), set[str](), ""
    set_by_parameters_cell: set[str] = set()  # by any version of it, and by no cell since
    for cell in namespace.get("In", []):
        names = _names(cell, ast.Store)
        if cell.startswith(_INJECTED_HEADER):
            values |= {name: namespace.get(name) for name in names - declared}
            injected |= names
            set_by_parameters_cell -= names
        elif _is_parameters_cell(names, fields):
            parameters_cell = cell
            declared |= names
            set_by_parameters_cell |= names
        else:
            declared |= names
            set_by_parameters_cell -= names
    in_parameters_cell = _names(parameters_cell, ast.Store)
    _check_own_names(in_parameters_cell - {*fields, *injected, *_names(parameters_cell, ast.Load)}, fields)
    for name in sorted((set_by_parameters_cell - in_parameters_cell) & values.keys()):
        say(f"{name} is no longer in the parameters cell, so it has its default value.")
        del values[name]
    return values


def _is_parameters_cell(names: set[str], fields: Collection[str]) -> bool:
    """The history has no tags. That cell sets most parameters, and most of those that notebooks share."""
    return all(len(names.intersection(group)) > len(group) / 2 for group in (fields, _SHARED))


def _check_own_names(names: set[str], fields: Collection[str]) -> None:
    for name in sorted(names):
        if nearest := get_close_matches(name.lower(), fields, n=1, cutoff=_TYPO_LIKENESS):
            raise CondsumError(
                f"Unknown parameter {name!r}. Did you mean {nearest[0]!r}? If it is a variable of your own, "
                "give it a less similar name."
            )
        say(f"{name} is not one of this notebook's parameters, so only your own cells can read it.")


def _names(cell: str, use: type[ast.expr_context]) -> set[str]:
    try:
        nodes = ast.walk(ast.parse(cell))
    except SyntaxError:  # the history keeps cells that failed
        return set()
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


@dataclass
class _Snapshot:
    """Parameters, and the notebook's variables as they were when those were read."""

    params: BaseModel
    namespace: Mapping[str, Any]
    variables: dict[str, Any]

    def complaint(self, among: Collection[str]) -> str | None:
        now = _plain_variables(self.params, self.namespace)
        changed = [name for name in now if name in among and (name, now[name]) not in self.variables.items()]
        if not changed:
            return None
        settings = ", ".join(f"{name} = {now[name]!r}" for name in changed)
        return (
            f"The notebook set {settings} after it had read its parameters. For that to count, run the cell "
            "with `from_notebook` again, and the cells after it."
        )


_latest: _Snapshot | None = None


def watch_for_changes(params: BaseModel, namespace: Mapping[str, Any]) -> None:
    """From here on, warn under any cell that sets a parameter, since that comes too late."""
    global _latest
    if "get_ipython" not in namespace:
        return
    _latest = _Snapshot(params, namespace, deepcopy(_plain_variables(params, namespace)))
    events = namespace["get_ipython"]().events
    if _warn not in events.callbacks["post_run_cell"]:
        events.register("post_run_cell", _warn)


def require_latest(params: BaseModel) -> None:
    """Refuse the notebook's parameters if a later cell has set one of them to something else."""
    if _latest and _latest.params is params and (complaint := _latest.complaint(type(params).model_fields)):
        raise CondsumError(complaint)


def _warn(result: Any) -> None:
    if _latest and result and (complaint := _latest.complaint(_names(result.info.raw_cell, ast.Store))):
        print(complaint, file=sys.stderr)


def _plain_variables(params: BaseModel, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """A variable that holds anything else, as in `model = AutoModel...`, is not meant as a parameter."""
    fields = type(params).model_fields
    return {name: namespace[name] for name in fields if name in namespace and _is_plain(namespace[name])}


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | int | float)
