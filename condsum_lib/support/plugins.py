"""Plug-ins: a user's own class or function, found by name in a file or in the running notebook."""

import linecache
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from inspect import isclass
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any

from condsum_lib.errors import CondsumError, suggest
from condsum_lib.support import PACKAGE
from condsum_lib.support.files import project_root, resolve

PLUGIN_MODULE = "condsum_plugin_"  # then the name of its file
LOADED_LINES = "__condsum_source__"  # on a plug-in's module and class: the file's text when it was run

_passed: ContextVar[Mapping[str, object]] = ContextVar("passed")


def load_class(spec: str, base: type) -> Any:
    """The subclass of `base` that `file.py:Class` names. A bare `Class` is one of the running notebook."""

    def is_subclass(value: object) -> bool:
        return isclass(value) and issubclass(value, base) and value is not base

    cls, namespace = _find(spec, is_subclass, base.__name__, f"class {{}}({base.__name__})")
    if LOADED_LINES in namespace:
        setattr(cls, LOADED_LINES, namespace[LOADED_LINES])
    return cls


def load_function(spec: str) -> Callable[..., Any]:
    """The function that `file.py:function` names. A bare name is one of the running notebook."""
    return _find(spec, callable, "function", "def {}(...)")[0]


@contextmanager
def findable(plugins: Mapping[str, object]) -> Iterator[None]:
    """Within this block, a bare name also finds these plug-ins, wherever they were defined."""
    token = _passed.set(plugins)
    try:
        yield
    finally:
        _passed.reset(token)


@contextmanager
def blaming(failure: str) -> Iterator[None]:
    """Report an error in the user's code after `failure`. No traceback is shown, so this says where."""
    try:
        yield
    except CondsumError as error:
        raise CondsumError(f"{failure}. {error}") from error
    except (Exception, SystemExit) as error:
        frames = [f for f in extract_tb(error.__traceback__) if not Path(f.filename).is_relative_to(PACKAGE)]
        place = f" (line {frames[0].lineno} of {Path(frames[0].filename).name})" if frames else ""
        raise CondsumError(f"{failure}. {type(error).__name__}: {error}{place}") from error


def beside_study(parameters: Any, study: Path) -> Any:
    """Parameters in which each `file.py:Name` that lies in the study's folder has its path from the root.

    A file at the project's root comes first, so a name that a stored run used keeps its meaning.
    """

    def located(value: Any) -> Any:
        if not isinstance(value, str) or not re.fullmatch(r"[^\n\0]{1,200}\.py:\w+", value):
            return value
        file, _, name = value.rpartition(":")
        if resolve(file).is_file() or not (study / file).is_file():
            return value
        return f"{from_root(study / file)}:{name}"

    return map_leaves(located, parameters)


def from_root(path: Path) -> str:
    """A path as parameters give it: relative to the project's root, if it lies inside the project."""
    path, root = path.resolve(), project_root().resolve()
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """Apply `change` to every key and value inside nested lists and dictionaries."""
    if isinstance(value, dict):
        return {change(key): map_leaves(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_leaves(change, item) for item in value]
    return change(value)


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("condsum_lib.")


def _find(
    spec: str, is_wanted: Callable[[object], bool], what: str, header: str
) -> tuple[Any, Mapping[str, Any]]:
    """A plug-in, and the namespace that holds it. `header` shows how its definition would begin."""
    file, _, name = spec.rpartition(":")
    namespace = vars(_execute(file, spec)) if file else {**vars(sys.modules["__main__"]), **_passed.get({})}
    offered = [key for key, value in namespace.items() if is_wanted(value) and not key.startswith("__")]
    if name in offered:
        return namespace[name], namespace
    can_suggest = offered and name not in namespace
    advice = suggest(name, offered) if can_suggest else f"Define `{header.format(name)}` first."
    raise CondsumError(f"{file or 'This notebook'} has no {what} named {name}. {advice}")


def _execute(name: str, spec: str) -> ModuleType:
    """Run the file afresh, since `import` would keep serving it as it was before an edit."""
    file = resolve(name)
    if not file.is_file():
        raise CondsumError(
            f"{file} is missing. A relative path starts at the folder that holds params/, or, under "
            "`condsum run`, at the study's folder."
        )
    module = sys.modules[PLUGIN_MODULE + file.stem] = ModuleType(PLUGIN_MODULE + file.stem)
    module.__file__ = str(file)
    vars(module)[LOADED_LINES] = linecache.updatecache(str(file))
    with blaming(f"{spec} cannot be loaded"):
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module
