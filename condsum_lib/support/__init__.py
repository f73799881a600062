"""What every layer needs, and none of it about summarization: files, processes, devices and plug-ins."""

import ast
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent.parent
# Python keeps no text of what it has imported, and a stamp must describe the code that really ran.
SOURCES_AS_IMPORTED = {file: file.read_bytes() for file in PACKAGE.rglob("[!.]*.py")}


def lazy_names(package: str) -> Callable[[str], Any]:
    """A `__getattr__` (PEP 562) that does each of a package's `if TYPE_CHECKING` imports on first use."""
    source = SOURCES_AS_IMPORTED[PACKAGE.joinpath(*package.split(".")[1:], "__init__.py")]
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)]
    modules = {alias.name: str(node.module) for node in imports for alias in node.names}

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(modules[name]), name)

    return find
