"""What a user's own object does, as a hash, so that editing its code or settings makes a new run."""

import dis
import linecache
import re
import sys
import sysconfig
from collections.abc import Container, Iterator
from dataclasses import is_dataclass
from functools import partial
from pathlib import Path
from reprlib import recursive_repr
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from condsum_lib.errors import CondsumError
from condsum_lib.support.files import digest
from condsum_lib.support.plugins import LOADED_LINES, is_built_in, load_class

_CONSTANTS = (int, float, str, tuple, list, dict)


def is_as_named(plugin: object, spec: str, base: type) -> bool:
    """Whether an object is of the class that `spec` names now, and not of one from before an edit."""
    actual, named = type(plugin), load_class(spec, base)
    if actual.__qualname__ != named.__qualname__:
        return False
    if LOADED_LINES in vars(actual):
        return vars(actual)[LOADED_LINES] == vars(named).get(LOADED_LINES)
    actual_code = _Dependencies(thorough=False).read_classes(actual)
    named_code = _Dependencies(thorough=False).read_classes(named)
    return actual_code == named_code


def describe(plugin: object, ignored: Container[str] = ()) -> dict[str, Any]:
    """An object's settings, the files or cells that define its methods, and the values that they read."""
    return _Dependencies(thorough=True).read(plugin, ignored)


def source_digest(plugin: object, ignored: Container[str] = ()) -> str:
    """A hash of `describe`. The part before any hyphen is all that a version-1 run recorded."""
    basic, thorough = _Dependencies(thorough=False).read(plugin, ignored), describe(plugin, ignored)
    return digest(basic) if basic == thorough else f"{digest(basic)}-{digest(thorough)}"


def class_digest(cls: type) -> str:
    """A hash of a class's code and of what that reads, without any instance's settings."""
    return digest([cls.__name__, _Dependencies(thorough=True).read_classes(cls)])


def source_files(plugin: object, ignored: Container[str] = ()) -> list[Path]:
    """The user's files whose text is part of `source_digest`."""
    dependencies = _Dependencies(thorough=True)
    dependencies.read(plugin, ignored)
    return sorted(dependencies.files)


def function_digest(function: object) -> str:
    """A hash of the file or cell that defines a function, and of the values that it reads."""
    reader = _Dependencies(thorough=True)
    reader.read_value("function", function)
    return digest(reader.found)


class _Dependencies:
    """Collects what an object's behaviour depends on, by name.

    A basic reading covers plain values and functions of the same file or notebook. A thorough one also
    looks inside containers, closures, tensors, and the user's other objects, classes and modules.
    """

    def __init__(self, thorough: bool) -> None:
        self.thorough = thorough
        self.found: dict[str, Any] = {}
        self.files: set[Path] = set()
        self._visited: dict[int, object] = {}  # holding each object keeps its id from being reused

    def read(self, plugin: object, ignored: Container[str]) -> dict[str, Any]:
        self.read_classes(type(plugin))
        for name, value in vars(plugin).items():
            if name not in ignored:
                self.read_value(f"self.{name}", value)
        lines = vars(type(plugin)).get(LOADED_LINES)
        if self.thorough and lines and lines not in self.found.values():  # a class with no method
            self.found[type(plugin).__name__] = lines
        return self.found

    def read_classes(self, cls: type) -> dict[str, Any]:
        ours = {parent for base in cls.__mro__ if is_built_in(base) for parent in base.__mro__}
        for base in cls.__mro__[:-1]:
            if base not in ours:
                self._read_members(base)
        return self.found

    def _read_members(self, cls: type) -> None:
        hidden = "__" if self.thorough else "_"
        for name, value in vars(cls).items():
            if not name.startswith(hidden) or isinstance(value, FunctionType):
                self.read_value(f"{cls.__name__}.{name}", value)

    def read_value(self, name: str, value: object) -> None:
        if isinstance(value, _CONSTANTS):
            self.found[name] = _stable_repr(value)
        elif isinstance(value, set | frozenset):
            self.found[name] = sorted(map(_stable_repr, value))
        elif isinstance(value, np.ndarray | np.generic):  # a long one's repr leaves out its middle
            self.found[name] = _stable_repr(value.tolist())
        elif isinstance(value, FunctionType) and name not in self.found:
            self._read_function(name, value)
        if self.thorough and not isinstance(value, int | float | str) and id(value) not in self._visited:
            self._visited[id(value)] = value
            self._read_inside(name, value)

    def _read_function(self, name: str, function: FunctionType) -> None:
        self.found[name] = _source_lines(function)
        if _is_users(function) and function.__code__.co_filename == function.__globals__.get("__file__"):
            self.files.add(Path(function.__code__.co_filename))
        for used in _global_names(function.__code__):
            other = function.__globals__.get(used)
            is_imported = getattr(other, "__globals__", function.__globals__) is not function.__globals__
            if not is_imported or (self.thorough and _is_users(other)):
                self.read_value(used, other)

    def _read_inside(self, name: str, value: Any) -> None:
        if isinstance(value, type):
            if _is_users(value):
                self.read_classes(value)
        elif isinstance(value, ModuleType):
            if _is_users(value):
                members = {key: member for key, member in vars(value).items() if not key.startswith("__")}
                self.read_value(name, members)
        elif isinstance(value, dict | list | tuple):
            entries = value.items() if isinstance(value, dict) else enumerate(value)
            for key, member in entries:
                if not isinstance(member, int | float | str):  # the container's own text shows those
                    self.read_value(f"{name}[{_stable_repr(key)}]", member)
        elif type(value).__module__.startswith("pandas") and hasattr(value, "to_csv"):
            self.found[name] = digest(value.to_csv())
        elif type(value).__module__.startswith("torch") and hasattr(value, "tolist"):
            self.found[name] = digest(repr(value.tolist()))
        else:
            for key, part in _members_of(value).items():
                self.read_value(f"{name}.{key}", part)


def _members_of(value: Any) -> dict[str, Any]:
    """What a function, or another object that the user made, holds."""
    if isinstance(value, FunctionType):
        if not _is_users(value):
            return {"wrapped": getattr(value, "__wrapped__", None)}
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        unbound = CellType()
        closed_over = {
            name: cell.cell_contents for name, cell in cells if name != "__class__" and cell != unbound
        }
        defaults = {"defaults": value.__defaults__, "keyword defaults": value.__kwdefaults__}
        # A file has many lambdas, so its text does not say which this is.
        line = {"line": value.__code__.co_firstlineno} if value.__name__ == "<lambda>" else {}
        return closed_over | defaults | line
    if isinstance(value, partial):
        return {"function": value.func, "arguments": value.args, "keywords": value.keywords}
    if isinstance(value, MethodType):
        return {"function": value.__func__, "self": value.__self__}
    if isinstance(value, property):
        return {"function": value.fget}
    if isinstance(value, SimpleNamespace) or is_dataclass(value) or _is_users(type(value)):
        return {"class": type(value), **getattr(value, "__dict__", {})}
    if callable(value) or isinstance(value, classmethod):
        return {"wrapped": getattr(value, "__wrapped__", None)}
    return {}


def _is_users(value: Any) -> bool:
    """Whether a function, class or module is from a cell or a file of the user's, and not from a package."""
    if isinstance(value, FunctionType):
        name = value.__globals__.get("__name__", "")
    else:
        name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    if name == "__main__":
        return True
    file = getattr(sys.modules.get(name), "__file__", None)
    if not file or name.partition(".")[0] == "condsum_lib":
        return False
    is_installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return not is_installed and not Path(file).is_relative_to(sysconfig.get_path("stdlib"))


@recursive_repr()
def _stable_repr(value: Any) -> str:
    """As `repr`, without what differs from one process to the next: addresses, and the order of a set."""
    if type(value) is dict:
        return "{" + ", ".join(f"{_stable_repr(k)}: {_stable_repr(v)}" for k, v in value.items()) + "}"
    if type(value) is list:
        return "[" + ", ".join(map(_stable_repr, value)) + "]"
    if type(value) is tuple and value:
        return "(" + ", ".join(map(_stable_repr, value)) + (",)" if len(value) == 1 else ")")
    if isinstance(value, set | frozenset) and len(value) > 1:
        return "{" + ", ".join(sorted(map(_stable_repr, value))) + "}"
    if isinstance(value, ModuleType):
        return value.__name__
    return repr(value) if isinstance(value, str) else re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def _source_lines(function: FunctionType) -> list[str]:
    """The text that a function was made from. Its file may hold another by now."""
    file = function.__code__.co_filename
    if file == function.__globals__.get("__file__") and function.__module__ != "__main__":
        if LOADED_LINES in function.__globals__:
            return function.__globals__[LOADED_LINES]
        if _is_users(function):
            _require_unedited(function)
    # IPython registers each cell with linecache. The plain prompt keeps no text, which leaves the bytecode.
    return linecache.getlines(file) or [_bytecode(code) for code in _code_objects(function.__code__)]


def _bytecode(code: CodeType) -> str:
    constants = [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
    return _stable_repr([code.co_code, code.co_names, constants])


def _require_unedited(function: FunctionType) -> None:
    """Python keeps no text of an imported module, so see whether its file still compiles to the function."""
    file = function.__code__.co_filename
    linecache.checkcache(file)
    try:
        compiled = list(_code_objects(compile("".join(linecache.getlines(file)), file, "exec")))
    except SyntaxError:
        compiled = []
    if function.__code__ not in compiled:
        raise CondsumError(f"{file} has been edited since it was imported. Restart the kernel.")


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def _global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _global_names(instruction.argval)
