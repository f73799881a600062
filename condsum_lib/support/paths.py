"""Taking this machine's folders out of what is shared: the report, `training.json` and the model card.

A slash does not make a path: a document may well mention /usr/bin or /r/news. So only the folders that
condsum knows of are removed: the project, the home folder, Python's own, and those that parameters name.
"""

import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from condsum_lib.support import PACKAGE
from condsum_lib.support.files import project_root

ELSEWHERE = "…"  # stands for a folder outside the project

# A page holds a path as HTML or JSON escapes it, and as a figure's line breaks or highlighting divide it.
_ESCAPE = r"(?:&|\\u0026)#?\w+;|(?:\\u[0-9a-fA-F]{4}){1,2}"
_MARKUP = r" ?(?:<br>|\\u003cbr\\u003e|</span><span[^>]*>)?"
_SLASH = r"(?:/|\\u002f)" if os.sep == "/" else r"(?:/|\\{1,2})"
_START = r"(?=[/\\~]|[A-Z]:)(?:(?<![\w.+~…-])|(?<=\\[nt])|(?<=\\u00..))"  # not within a word or a URL
_END = r"(?![\w-]|\.\w)"
# Tracebacks and warnings name these, also in a notebook that ran on another machine.
_PYTHON_FOLDER = r"(?:site-packages|dist-packages|ipykernel_\d+)"
_PYTHON = rf"""(?:~|[A-Z]:)?(?:{_SLASH}[^\s/\\<>"']{{1,60}}){{1,15}}?{_SLASH}{_PYTHON_FOLDER}"""


def without_paths(text: str, parameters: object = ()) -> str:
    """A page or a file in which paths start at the project, and those outside it at "…".

    `parameters` may hold paths at any depth of lists and mappings. Each of those keeps its last name.

    >>> without_paths("/scratch/me/t5 on /scratch/me/sets/a.csv, 1/2 of /r/news", {"model": "/scratch/me/t5"})
    '…/t5 on …/sets/a.csv, 1/2 of /r/news'
    """
    project, home = project_root(), Path.home()
    named = {path for path in _paths_in(parameters, project) if len(path.parts) > 2} - {home}
    above = [folder for path in [project, *named] for folder in path.parents if len(folder.parts) > 2]
    folders = [home, home.resolve(), PACKAGE.parent, *filter(Path.is_absolute, map(Path, sys.path)), *above]
    kept = dict.fromkeys(folders, 0) | {path: _names_to_keep(path, named) for path in named}
    rules = {_pattern(path, names): path for path, names in kept.items() if path.name}
    if project.name:
        rules = {pattern: path for pattern, path in rules.items() if not path.is_relative_to(project)}
        rules[f"(?P<project>{_pattern(project)}(?P<slash>{_SLASH})?)"] = project
    longest_first = sorted(rules, key=lambda pattern: -len(rules[pattern].parts))

    def shortened(found: re.Match[str]) -> str:
        if found.lastgroup != "project":
            return ELSEWHERE
        return "" if found["slash"] else "."

    return re.sub(f"{_START}(?:{'|'.join([_PYTHON, *longest_first])})", shortened, text)


def _paths_in(value: object, project: Path) -> Iterator[Path]:
    """Each absolute path as it was written, and where any path leads, through links."""
    if isinstance(value, str | Path):
        path = project / os.path.expanduser(value)  # noqa: PTH111 - Path's raises on a text such as "~5 words"
        if Path(value).is_absolute():
            yield Path(value)
        if os.path.exists(path):  # noqa: PTH110 - and on a long one
            yield path.resolve()
    elif isinstance(value, Mapping | list | tuple):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _paths_in(item, project)


def _names_to_keep(path: Path, named: Collection[Path]) -> int:
    """Two if that tells models apart, unless the second is near enough to the root to be a user's name."""
    has_namesake = any(other.name == path.name and other.parent.name != path.parent.name for other in named)
    return 2 if has_namesake and len(path.parts) > 4 else 1


def _pattern(path: Path, kept: int = 0) -> str:
    """Matches the path in any spelling, and consumes all but its last `kept` names."""
    folder, home = path.parents[kept - 1] if kept else path, Path.home()
    spellings = [str(folder)]
    if not kept and folder != home and folder.is_relative_to(home):
        spellings.append(str("~" / folder.relative_to(home)))  # as IPython's tracebacks have it
    # Without a slash after it, a project in /code would match the tag </code>.
    end = _END if len(path.parts) > 2 else _SLASH
    rest = _MARKUP + _spelt(str(path).removeprefix(str(folder))) if kept else ""
    return f"(?:{'|'.join(map(_spelt, spellings))})(?={rest}{end})"


def _spelt(text: str) -> str:
    def character(mark: str) -> str:
        if mark == os.sep:
            return _SLASH
        return mark if mark.isascii() and mark.isalnum() else rf"(?:{_ESCAPE}|\\?{re.escape(mark)})"

    return _MARKUP.join(map(character, text.replace(" ", "")))  # a line break may take a space
