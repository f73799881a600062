"""Plug-ins: one way to name, build and label a user's own class or function, with its arguments.

`config.base` has the field types that hold one, and `code_hashes.plugin_hash` hashes what it builds.
"""

import linecache
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy, deepcopy
from functools import partial
from inspect import isclass, isroutine, signature
from numbers import Integral, Real
from pathlib import Path, PurePath
from reprlib import recursive_repr
from traceback import extract_tb
from types import CellType, FunctionType, ModuleType
from typing import Any

from pydantic import BaseModel

from condsum_lib.errors import CondsumError, suggest
from condsum_lib.support import PACKAGE
from condsum_lib.support.files import digest, project_root, resolve

PLUGIN_MODULE = "condsum_plugin_"  # then the name of its file
LOADED_LINES = "__condsum_source__"  # on a plug-in's module and class: the file's text when it was run
CLASS = "class"  # the key that makes a mapping a plug-in
# In the repr of some arguments: a text under a secret's name, or one that looks like an OpenAI or Hub key.
_SECRET = re.compile(
    r"(api.?key|password|secret|authorization|(hf|api|auth|access).?token)': '|'(sk-|hf_)[\w-]{20}", re.I
)
_SCIENTIFIC = r"[-+]?\d+\.?\d*[eE][-+]?\d\d?"  # YAML reads 1e-4 as text
_LONGEST_ARGUMENT = 100  # characters; a longer value that an object holds is shown as a hash


class Plugin:
    """A user's class or function with its arguments. Nothing is loaded or run until `build`.

    >>> soft = Plugin({"class": "rules.py:Soft", "tau": 0.5})
    >>> soft.name, soft.arguments, str(soft)
    ('Soft', {'tau': 0.5}, 'Soft tau=0.5')
    """

    def __init__(self, given: Any) -> None:
        self._keywords = dict(given) if isinstance(given, Mapping) else {CLASS: given}
        self._target = target = self._keywords.pop(CLASS, None)
        is_named = isinstance(target, str) and re.fullmatch(r"(.+\.py:)?\w+", target)
        is_object = not isinstance(target, str | Real | list | tuple | dict | None)
        if not (is_named or is_object) or not all(isinstance(key, str) for key in self._keywords):
            raise CondsumError(
                "A plug-in is file.py:Name, a class, a function, an instance or {class: ..., its arguments}."
            )
        self.spec: str = target if is_named else _name_of(_definition(target))
        if is_named:
            self._keywords = map_leaves(_as_number_if_scientific, self._keywords)
        held = {} if is_named else _held_arguments(target)
        self.arguments: dict[str, Any] = held | map_leaves(_as_data, self._keywords)
        if _SECRET.search(repr(self.arguments)):
            raise CondsumError(
                f"Arguments are stored and shown, so let {self.name} read its secret from os.environ."
            )

    @classmethod
    def of(cls, given: Any) -> "Plugin":
        return given if isinstance(given, Plugin) else cls(given)

    @property
    def name(self) -> str:
        return self.spec.rpartition(":")[2]

    @property
    def file(self) -> str:
        """As the parameters give it. Empty for an object, or for a name of the notebook."""
        return self.spec.rpartition(":")[0]

    @property
    def data(self) -> str | dict[str, Any]:
        """As a parameter file gives it, and a stamp records it."""
        return {CLASS: self.spec, **self.arguments} if self.arguments else self.spec

    def __str__(self) -> str:
        return " ".join([self.name, *(f"{name}={brief(value)}" for name, value in self.arguments.items())])

    def __repr__(self) -> str:
        return f"Plugin({self.data!r})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Plugin):
            return self.data == other
        are_named = isinstance(self._target, str) and isinstance(other._target, str)
        return self.data == other.data and (are_named or self._target is other._target)

    def __hash__(self) -> int:
        return hash(self.spec)

    def load(self, base: type | None = None) -> Any:
        """The class or function, without building it. A file is run afresh."""
        made = _definition(self._found(base))
        with blaming(f"{self} cannot be built"):
            if self._keywords:
                signature(made).bind_partial(**self._keywords)
        return made

    def build(self, base: type | None = None, *leading: Any, shallow: bool = False) -> Any:
        """A new instance of `base`; or with no base, of any class, or a function with its arguments bound.

        A class gets `leading` before its arguments. An instance is copied, so that no use leaves state in
        it. `shallow` shares what it holds, for a plug-in that may hold a model or a connection.
        """
        target, duplicate = self._found(base), copy if shallow else deepcopy
        with blaming(f"{self} cannot be built"):
            keywords = duplicate(self._keywords)
            if isclass(_definition(target)) and not _is_instance(target):
                return duplicate(target)(*leading, **keywords)
            if keywords and _is_instance(target):
                raise CondsumError("An instance has its arguments already. Give its class.")
            made = target if isroutine(target) else duplicate(target)
            return partial(made, **keywords) if keywords else made

    def require_importable(self) -> None:
        """Workers are other processes, which see only files and modules."""
        made = _definition(self._target)
        module = "__main__" if isinstance(self._target, str) else made.__module__
        if not self.file and (module.startswith(("__main__", PLUGIN_MODULE)) or "<" in made.__qualname__):
            raise CondsumError(
                f"{self.name} is defined in a cell or a function, which workers cannot see. Set "
                f"num_processes to 1, or save it in a file and name it as file.py:{self.name}."
            )

    def _found(self, base: type | None) -> Any:
        def fits(value: Any) -> bool:
            if base is None:
                return callable(value)
            return isclass(made := _definition(value)) and issubclass(made, base) and made is not base

        header = f"class {self.name}({base.__name__})" if base else f"def {self.name}(...)"
        if not isinstance(self._target, str):
            if fits(self._target):
                return self._target
            wanted = f"a subclass of {base.__name__}" if base else "callable"
            raise CondsumError(f"{self.name} is not {wanted}. Define it as `{header}`.")
        namespace = vars(_execute(self.file, self.spec) if self.file else sys.modules["__main__"])
        offered = [key for key, value in namespace.items() if fits(value) and not key.startswith("__")]
        if self.name not in offered:
            can_suggest = offered and self.name not in namespace
            advice = suggest(self.name, offered) if can_suggest else f"Define `{header}` first."
            what = base.__name__ if base else "function"
            raise CondsumError(f"{self.file or 'This notebook'} has no {what} named {self.name}. {advice}")
        if self.file and base:
            setattr(_definition(namespace[self.name]), LOADED_LINES, namespace[LOADED_LINES])
        return namespace[self.name]


def is_plugin_data(value: Any) -> bool:
    """Whether a parameter's value is `{class: ..., its arguments}`."""
    return isinstance(value, Mapping) and CLASS in value


def brief(value: Any) -> str:
    """A parameter's value, as a name shows it.

    >>> brief(4.0), brief(["a", "b"]), brief([{"class": "rules.py:Soft", "tau": 2.0}])
    ('4', 'a,b', 'Soft tau=2')
    """
    if is_plugin_data(value):
        return str(Plugin(value))
    if isinstance(value, Mapping):
        return brief([f"{key}:{brief(item)}" for key, item in value.items()])
    if isinstance(value, list):
        return f"({len(value)})" if len(value) > 3 else ",".join(map(brief, value)) or "none"
    return f"{value:g}" if isinstance(value, float) else str(value)


def with_arguments(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Stored parameters, with each plug-in's arguments beside them as parameters of their own.

    >>> with_arguments({"seed": 0, "mixing": {"class": "Soft", "tau": 0.5, "seed": 7}})
    {'seed': 0, 'mixing': 'Soft', 'tau': 0.5, 'Soft.seed': 7}
    """
    flat = dict(parameters)

    def lifted(value: Any) -> Any:
        if not is_plugin_data(value):
            return value
        plugin = Plugin(value)
        flat.update({f"{plugin.name}.{key}" if key in flat else key: value[key] for key in plugin.arguments})
        return plugin.spec

    for name, value in parameters.items():
        if name == "extra_terms" and isinstance(value, Mapping):  # a term's weight is swept like an argument
            value = [{CLASS: spec, "weight": weight} for spec, weight in value.items()]
        flat[name] = list(map(lifted, value)) if isinstance(value, list) else lifted(value)
    return flat


def closed_over(function: FunctionType) -> dict[str, Any]:
    cells, unbound = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True), CellType()
    return {name: cell.cell_contents for name, cell in cells if name != "__class__" and cell != unbound}


def _definition(target: Any) -> Any:
    """The class or function behind a partial or an instance."""
    if isinstance(target, partial):
        return _definition(target.func)
    return type(target) if _is_instance(target) else target


def _is_instance(target: Any) -> bool:
    return not (isclass(target) or isroutine(target) or isinstance(target, partial))


def _name_of(value: Any) -> str:
    return getattr(value, "__name__", type(value).__name__).strip("<>")  # as in <lambda>


def _held_arguments(target: Any) -> dict[str, Any]:
    """What an object was made with, as far as it tells: a partial's, an instance's or a factory's values."""
    held = _factory_arguments(_definition(target))
    if isinstance(target, partial):
        held |= dict(zip(signature(target.func).parameters, target.args, strict=False)) | target.keywords
    elif _is_instance(target) and isinstance(type(target).__init__, FunctionType):
        held |= _instance_arguments(target)
    arguments = {}
    for name, value in held.items():
        is_from_params = hasattr(target, "params") and is_built_in(type(value))  # as an objective's parts are
        if name.startswith("_") or is_from_params:
            continue
        data = map_leaves(_as_data, value)
        may_be_secret = isinstance(value, str) and name.lower().endswith(("key", "token"))
        if not _SECRET.search(repr({name: data})):
            arguments[name] = _hashed(data) if may_be_secret or len(repr(data)) > _LONGEST_ARGUMENT else data
    return arguments


def _instance_arguments(instance: Any) -> dict[str, Any]:
    declared = list(signature(type(instance).__init__).parameters)[1:]
    kept = {name: getattr(instance, name) for name in declared if hasattr(instance, name)}
    if len(kept) == len(declared):
        return kept
    # It holds an argument under another name, or only what follows from it. Such a text may be a secret,
    # and a collection may be its state.
    others = {
        name: _hashed(value) if isinstance(value, str) else value
        for name, value in getattr(instance, "__dict__", {}).items()
        if isinstance(value, str) or not isinstance(value, Collection | None)
    }
    return others | kept


def _factory_arguments(made: Any) -> dict[str, Any]:
    """The numbers and texts that a function has closed over, or that a class holds which a call made."""
    held: dict[str, Any] = {}
    if isinstance(made, FunctionType) and _is_users_file(made.__code__.co_filename):
        held = closed_over(made)
    elif isclass(made) and getattr(sys.modules.get(made.__module__), made.__qualname__, None) is not made:
        interface = {name for base in made.__mro__ if is_built_in(base) for name in vars(base)}
        for name, member in vars(made).items():
            if isinstance(member, FunctionType):
                held |= _factory_arguments(member)
            elif name not in interface:
                held[name] = member
    return {name: value for name, value in held.items() if isinstance(value, Real | str)}


def _as_number_if_scientific(value: Any) -> Any:
    return float(value) if isinstance(value, str) and re.fullmatch(_SCIENTIFIC, value) else value


def _as_data(value: Any) -> Any:
    """JSON has no form for an object. A function or a class gets its name, and any other also a hash."""
    if isinstance(value, bool | None):
        return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, str | os.PathLike):
        return str(path_as_text(value))
    if hasattr(value, "__name__"):
        return _name_of(value)
    state = None  # a repr may leave settings out, as those of torch's losses and of random generators do
    with suppress(TypeError):  # an open file has none
        state = getattr(value, "bit_generator", value).__getstate__()
    if isinstance(state, dict):
        state = {name: part for name, part in state.items() if not str(name).startswith("_")}
    return _name_of(value) + _hashed([value, state])


def _hashed(value: Any) -> str:
    return f"#{digest(stable_repr(value))[:6]}"


@recursive_repr()
def stable_repr(value: Any) -> str:
    """As `repr`, without what differs from one process to the next: addresses, and the order of a set."""
    if type(value) is dict:
        return "{" + ", ".join(f"{stable_repr(k)}: {stable_repr(v)}" for k, v in value.items()) + "}"
    if type(value) is list:
        return "[" + ", ".join(map(stable_repr, value)) + "]"
    if type(value) is tuple and value:
        return "(" + ", ".join(map(stable_repr, value)) + (",)" if len(value) == 1 else ")")
    if isinstance(value, set | frozenset) and len(value) > 1:
        return "{" + ", ".join(sorted(map(stable_repr, value))) + "}"
    if isinstance(value, ModuleType):
        return value.__name__
    return repr(value) if isinstance(value, str) else re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


@contextmanager
def blaming(failure: str, *passing: type[Exception]) -> Iterator[None]:
    """Report an error in the user's code after `failure`. No traceback is shown, so this gives their line."""
    try:
        yield
    except passing:
        raise
    except CondsumError as error:
        raise CondsumError(f"{failure}. {error}") from error
    except (Exception, SystemExit) as error:
        message = f"{failure}. {type(error).__name__}: {error}"
        for frame in [f for f in extract_tb(error.__traceback__) if _is_users_file(f.filename)][-1:]:
            place = Path(frame.filename).name if Path(frame.filename).is_file() else "its cell"
            message += f" (line {frame.lineno} of {place})\n    {frame.line}".rstrip()
        raise CondsumError(message) from error


def is_installed(file: str) -> bool:
    """Whether a source file is a package's or Python's own."""
    in_a_package = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return bool(in_a_package) or Path(file).is_relative_to(sysconfig.get_path("stdlib"))


def _is_users_file(file: str) -> bool:
    return not (is_installed(file) or Path(file).is_relative_to(PACKAGE) or file.startswith("<frozen"))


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


def plugins_in(value: Any, name: str = "") -> Iterator[tuple[Plugin, str]]:
    """Those anywhere inside some parameters, each with the name of the field that holds it."""
    if isinstance(value, Plugin):
        yield value, name
    elif isinstance(value, BaseModel):
        for field, part in value:
            yield from plugins_in(part, field)
    elif isinstance(value, dict | list | tuple):
        for part in value.items() if isinstance(value, dict) else value:
            yield from plugins_in(part, name)


def from_root(path: Path) -> str:
    """A path as parameters give it: relative to the project's root, if it lies inside the project."""
    path, root = path.resolve(), project_root().resolve()
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def path_as_text(value: Any) -> Any:
    """A path or a run, as a parameter file would name it. A model's name is part of its run's."""
    if isinstance(value, PurePath):
        return value.as_posix()
    return from_root(Path(value)) if isinstance(value, os.PathLike) else value


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """Apply `change` to every key and value inside nested lists and dictionaries."""
    if isinstance(value, dict):
        return {change(key): map_leaves(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_leaves(change, item) for item in value]
    return change(value)


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("condsum_lib.")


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
