"""What every layer needs, and none of it about summarization: files, processes, devices and plug-ins."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

# Names that a package offers without importing their modules until they are used (PEP 562).


def lazy_names(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for `package`. `modules` gives the module that defines each name."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(modules[name]), name)

    return find
