"""A user's own class: found by name, and hashed so that editing it makes a new run."""

import dis
import linecache
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from condsum_lib.errors import CondsumError, suggest
from condsum_lib.files import digest, resolve

__all__: list[str] = []

_CONSTANTS = (int, float, str, tuple, list, dict)


def load_class(spec: str, base: type) -> Any:
    """The subclass of `base` that `file.py:Class` names. A bare `Class` is one of the running notebook."""
    file, _, name = spec.rpartition(":")
    members = vars(_execute(resolve(file)) if file else sys.modules["__main__"])
    classes = {key: value for key, value in members.items() if isinstance(value, type)}
    offered = {key: value for key, value in classes.items() if issubclass(value, base) and value is not base}
    if name not in offered:
        advice = suggest(name, offered) if offered else f"Define `class {name}({base.__name__})` first."
        raise CondsumError(f"{file or 'This notebook'} has no {base.__name__} named {name}. {advice}")
    return offered[name]


def source_digest(plugin: object) -> str:
    """A hash of an object's settings, the files or cells that define its methods, and the names they read."""
    own_classes = [cls for cls in type(plugin).__mro__[:-1] if not cls.__module__.startswith("condsum_lib.")]
    found: dict[str, Any] = {}
    for cls in own_classes:
        for name, value in vars(cls).items():
            if not name.startswith("_") or isinstance(value, FunctionType):
                _gather(f"{cls.__name__}.{name}", value, found)
    for name, value in vars(plugin).items():
        _gather(f"self.{name}", value, found)
    return digest(found)


def _gather(name: str, value: object, found: dict[str, Any]) -> None:
    if isinstance(value, _CONSTANTS):
        found[name] = repr(value)
    elif isinstance(value, set | frozenset):  # its order differs from one process to the next
        found[name] = sorted(map(repr, value))
    elif isinstance(value, np.ndarray | np.generic):  # a long one's repr leaves out its middle
        found[name] = repr(value.tolist())
    elif isinstance(value, FunctionType) and name not in found:
        found[name] = linecache.getlines(value.__code__.co_filename)  # IPython registers each cell there
        for used in _global_names(value.__code__):
            other = value.__globals__.get(used)
            if getattr(other, "__globals__", value.__globals__) is value.__globals__:  # not an import
                _gather(used, other, found)


def _global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _global_names(instruction.argval)


def _execute(file: Path) -> ModuleType:
    """Run the file afresh, since `import` would keep serving it as it was before an edit."""
    if not file.is_file():
        raise CondsumError(f"{file} is missing. A relative path starts at the folder that holds params/.")
    module = sys.modules[f"condsum_plugin_{file.stem}"] = ModuleType(f"condsum_plugin_{file.stem}")
    module.__file__ = str(file)
    linecache.updatecache(str(file))
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module
