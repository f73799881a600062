"""Hashes of what code does: the library's own, and a user's plug-in. Comments and layout do not count."""

import ast
import dis
import linecache
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from condsum_lib.errors import CondsumError
from condsum_lib.support import PACKAGE, SOURCES_AS_IMPORTED
from condsum_lib.support.files import digest
from condsum_lib.support.plugins import (
    LOADED_LINES,
    Plugin,
    closed_over,
    is_built_in,
    is_installed,
    stable_repr,
)

_INERT_FIELDS = {"annotation", "returns", "type_comment", "kind", "ctx"}
# These store, check and speed up a computation. An edit there leaves its result alone.
_PLUMBING = re.compile(r".*\.(errors|support|methods|config|runs|fast|checkpoints)\b")
_last_hashed: dict[str, tuple[str, dict[Path, bytes]]] = {}  # by root, with the sources that it was of
PLAIN_TYPES = (int, float, str, tuple, list, dict)


def syntax_hash(source: str | bytes) -> str:
    """
    >>> syntax_hash("x = (1 +\\n 2)  # three") == syntax_hash("x = 1 + 2") != syntax_hash("x = 2 + 1")
    True
    """
    try:
        return digest(_essence(ast.parse(source)))
    except (SyntaxError, ValueError):
        return digest(repr(source))


def _essence(node: Any) -> Any:
    """A syntax tree as JSON. Unlike `ast.dump`, it is the same in every version of Python."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        return [type(node).__name__, {name: _essence(value) for name, value in _fields(node)}]
    if isinstance(node, list):
        return [_essence(each) for each in node if not _is_docstring(each)]
    return node


def _fields(node: ast.AST) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in ast.iter_fields(node) if value and name not in _INERT_FIELDS]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


# The library's code is read from its files, so that asking about a run imports no torch.


def library_hashes(names: Iterable[str]) -> dict[str, str]:
    """For each "module:Class", a hash of that class and of all the library's code that it uses."""
    return {name: _reachable_hash(name, _source_on_disk) for name in names}


def running_library_hashes(names: Iterable[str]) -> dict[str, str]:
    """As `library_hashes`, for code that is about to run. This process may hold it as it was."""
    hashes = library_hashes(names)
    if any(found != _reachable_hash(name, SOURCES_AS_IMPORTED.get) for name, found in hashes.items()):
        raise CondsumError("condsum_lib has been edited since it was imported. Restart the kernel.")
    return hashes


def _source_on_disk(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None


class _Module(NamedTuple):
    hashes: Mapping[str, list[str]]  # of the statements that define each name
    uses: Mapping[str, set[str]]  # the names in those statements, such as "fmean" or "losses.divergence"
    imports: Mapping[str, tuple[str, str]]  # the module that each imported name is from, and its name there


def _reachable_hash(root: str, read: Callable[[Path], bytes | None]) -> str:
    """Empty if there is no such code, as when a later release has moved it."""
    if root in _last_hashed and all(read(file) == source for file, source in _last_hashed[root][1].items()):
        return _last_hashed[root][0]
    sources: dict[Path, bytes] = {}

    @cache
    def module_named(name: str) -> _Module | None:
        path = PACKAGE.joinpath(*name.split(".")[1:])
        for file in () if _PLUMBING.match(name) else (path / "__init__.py", path.with_suffix(".py")):
            if source := read(file):
                sources[file] = source
                return _parsed(source)
        return None

    module_name, _, class_name = root.partition(":")
    hashes, seen, waiting = set[str](), set[tuple[str, str]](), [(module_name, class_name)]
    while waiting:
        place, dotted = step = waiting.pop()
        if step in seen or not (module := module_named(place)):
            continue
        seen.add(step)
        name, dot, attribute = dotted.partition(".")
        if name in module.hashes:
            hashes.update(module.hashes[name])
            waiting += [(place, used) for used in module.uses[name]]
        elif name in module.imports:
            origin, imported = module.imports[name]
            waiting += [(origin, imported + dot + attribute), (f"{origin}.{imported}", attribute)]
    _last_hashed[root] = digest(sorted(hashes)) if hashes else "", sources
    return _last_hashed[root][0]


@cache
def _parsed(source: bytes) -> _Module:
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise CondsumError(f"A file of condsum_lib is not valid Python: {error}.") from None
    module = _Module(
        defaultdict(list),
        defaultdict(set),
        imports={
            alias.asname or alias.name: (node.module, alias.name)
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom) and node.module and node.module.startswith("condsum_lib")
            for alias in node.names
        },
    )
    for statement in tree.body:
        for name in _defined_names(statement):
            module.hashes[name].append(digest(_essence(statement)))
            module.uses[name].update(_used_names(statement))
    return module


def _defined_names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return [node.id for node in names if isinstance(node.ctx, ast.Store)]


def _used_names(node: Any) -> Iterator[str]:
    if isinstance(node, ast.Name):
        yield node.id
    elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        yield f"{node.value.id}.{node.attr}"
    elif isinstance(node, ast.AST | list):
        for part in node if isinstance(node, list) else dict(_fields(node)).values():
            yield from _used_names(part)


# A plug-in is read from its live objects, since a notebook's cell may define it and its settings.


def describe(plugin: object, ignored: Container[str] = ()) -> "Description":
    """What an instance, a class or a function of the user's depends on, less the ignored attributes."""
    description = Description()
    if isinstance(plugin, type):
        description.read_classes(plugin)
    elif isinstance(plugin, FunctionType | MethodType | partial):
        description.read_value("function", plugin)
    else:
        description.read_instance(plugin, ignored)
    return description


def plugin_hash(plugin: Plugin, built: object) -> str:
    """Of a plug-in's code, of the values that it reads and of its arguments. Take it before any use."""
    found = describe(built).hash
    return digest([plugin.arguments, found]) if plugin.arguments else found


def class_hash(cls: type) -> str:
    """What an edit of a class changes. A factory's classes differ in what they hold, and none is an edit."""
    if "<locals>" not in cls.__qualname__:
        return describe(cls).hash
    methods = {name: member for name, member in vars(cls).items() if isinstance(member, FunctionType)}
    return description_hash({name: _source_lines(method) for name, method in methods.items()})


def description_hash(found: Mapping[str, Any]) -> str:
    lists = {name: lines for name, lines in found.items() if isinstance(lines, list) and lines}
    sources = {name: "".join(lines) for name, lines in lists.items() if lines[0].endswith("\n")}
    essence = {**found, **{name: syntax_hash(source) for name, source in sources.items()}}
    for name, source in sources.items():
        if line := found.get(f"{name}.line"):  # which lambda this is, wherever comments have moved it to
            earlier = (n for n in ast.walk(ast.parse(source)) if getattr(n, "lineno", 0) < int(line))
            essence[f"{name}.line"] = sum(isinstance(node, ast.Lambda) for node in earlier)
    return digest(essence)


def is_as_named(built: object, plugin: Plugin, base: type) -> bool:
    """Whether an object is of the class that the plug-in names now, and not of one from before an edit."""
    actual, named = type(built), plugin.load(base)
    if actual is named:
        return True
    if LOADED_LINES in vars(actual):
        first, second = (syntax_hash("".join(vars(cls).get(LOADED_LINES, ()))) for cls in (actual, named))
    else:
        first, second = describe(actual).hash, describe(named).hash
    return (actual.__qualname__, first) == (named.__qualname__, second)


class Description:
    """By name: settings, the text of the files or cells that define methods, and what those read."""

    def __init__(self) -> None:
        self.found: dict[str, Any] = {}
        self.files: set[Path] = set()  # the user's, whose text is among `found`
        self.visited: dict[int, object] = {}  # holding each object keeps its id from being reused

    @property
    def hash(self) -> str:
        return description_hash(self.found)

    def read_instance(self, plugin: object, ignored: Container[str]) -> None:
        self.read_classes(type(plugin))
        slots = {name: getattr(plugin, name, None) for name in getattr(plugin, "__slots__", ())}
        for name, value in (slots | getattr(plugin, "__dict__", {})).items():
            if name not in ignored:
                self.read_value(f"self.{name}", value)
        lines = vars(type(plugin)).get(LOADED_LINES)
        if lines and lines not in self.found.values():  # a class with no method
            self.found[type(plugin).__name__] = lines

    def read_classes(self, cls: type) -> None:
        ours = {parent for base in cls.__mro__ if is_built_in(base) for parent in base.__mro__}
        for base in cls.__mro__[:-1]:
            for name, value in vars(base).items() if base not in ours else ():
                if not name.startswith("__") or isinstance(value, FunctionType):
                    self.read_value(f"{base.__name__}.{name}", value)

    def read_value(self, name: str, value: object) -> None:
        if isinstance(value, PLAIN_TYPES):
            self.found[name] = stable_repr(value)
        elif isinstance(value, set | frozenset):
            self.found[name] = sorted(map(stable_repr, value))
        elif isinstance(value, np.ndarray | np.generic):  # a long one's repr leaves out its middle
            self.found[name] = stable_repr(value.tolist())
        elif isinstance(value, FunctionType) and name not in self.found:
            self._read_function(name, value)
        if not isinstance(value, int | float | str) and id(value) not in self.visited:
            self.visited[id(value)] = value
            self._read_inside(name, value)

    def _read_function(self, name: str, function: FunctionType) -> None:
        self.found[name] = _source_lines(function)
        if _is_users(function) and function.__code__.co_filename == function.__globals__.get("__file__"):
            self.files.add(Path(function.__code__.co_filename))
        for used in global_names(function.__code__):
            other = function.__globals__.get(used)
            is_imported = getattr(other, "__globals__", function.__globals__) is not function.__globals__
            if not is_imported or _is_users(other):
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
                    self.read_value(f"{name}[{stable_repr(key)}]", member)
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
        defaults = {"defaults": value.__defaults__, "keyword defaults": value.__kwdefaults__}
        # A file has many lambdas, so its text does not say which this is.
        line = {"line": value.__code__.co_firstlineno} if value.__name__ == "<lambda>" else {}
        return closed_over(value) | defaults | line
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
    return file is not None and name.partition(".")[0] != "condsum_lib" and not is_installed(file)


def _source_lines(function: FunctionType) -> list[str]:
    """The text that a function was made from. Its file may hold another by now."""
    file = function.__code__.co_filename
    if file == function.__globals__.get("__file__") and function.__module__ != "__main__":
        if LOADED_LINES in function.__globals__:
            return function.__globals__[LOADED_LINES]
        if _is_users(function):
            _require_unedited(function)
    # IPython registers each cell with linecache. The plain prompt keeps no text, which leaves the bytecode.
    return linecache.getlines(file) or [
        stable_repr([code.co_code, code.co_names, [c for c in code.co_consts if not isinstance(c, CodeType)]])
        for code in _code_objects(function.__code__)
    ]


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


def global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from global_names(instruction.argval)
