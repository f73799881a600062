"""The stamp: what a stored thing was made from. Tasks, runs, scores and executed stages each carry one.

Whether any of them is out of date is one question, `stored.changes(present)`. The maker of a thing has the
whole `present` stamp. A reader gets what can be seen of it from `stored.now(...)`.
"""

import glob
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from pydantic import BaseModel, Field

from condsum_lib import __version__
from condsum_lib.errors import CondsumError
from condsum_lib.support.code_hashes import syntax_hash
from condsum_lib.support.files import (
    digest,
    file_hash,
    matching,
    project_holding,
    project_root,
    resolve,
    visible,
    write_text,
)
from condsum_lib.support.pretrained import adapter_base

# Raise this when a stored format changes, and teach `migrate` the old one.
FORMAT_VERSION = 2
MODEL_MANIFEST, MODEL_CARD = "training.json", "README.md"
RELEASED_LIBRARY = Path(__file__).with_name("released") / "library.json"  # scripts/hash_library.py writes it
EVERY_FILE = "/**/*"  # after a folder of raw data; a bare folder is a model's
_EDITED = "+edited"

T = TypeVar("T")
_at_rest: ContextVar[dict[Path, str]] = ContextVar("at_rest")


class Change(NamedTuple):
    part: str  # the field of the stamp
    name: str

    def __str__(self) -> str:
        """Its subject, for a sentence that goes on "has changed"."""
        if self.part == "library":
            return "condsum's catalog" if self.name.startswith("catalog:") else "condsum's code"
        return Path(self.name.removesuffix(EVERY_FILE)).name if self.part == "files" else self.name


def release_of(library: Mapping[str, str]) -> str:
    """This version, marked if any of these parts of the library is not as it was released."""
    is_as_released = all(_released_library().get(name, "") == found for name, found in library.items())
    return __version__ if is_as_released else __version__ + _EDITED


class Stamp(BaseModel):
    kind: str
    parameters: dict[str, Any] = {}  # those that shape it, with every default filled in
    data: dict[str, str] = {}  # the fingerprint of each task that it was made from
    inputs: dict[str, str] = {}  # a hash of each other thing, by its role: a model, a user's class
    files: dict[str, str] = {}  # a hash of those that lie on disk, by path, so that any reader can check
    library: dict[str, str] = {}  # a hash of each part of condsum that decides it
    release: str = Field(default_factory=lambda fields: release_of(fields.get("library", {})))

    @property
    def is_edited(self) -> bool:
        return self.release.endswith(_EDITED)

    @property
    def key(self) -> str:
        """A name for what it describes, which is the same on any machine."""
        return digest([self.kind, self.parameters, self.data, self.inputs, self.library])

    def changes(self, present: "Stamp") -> list[Change]:
        """What differs. With nothing, the stored thing is current.

        An edit of the library is a change, and an upgrade is not. A file that is absent, as on a colleague's
        machine, has not changed.

        >>> stored = Stamp(kind="mtft", parameters={"gamma": 2}, library={"loss": "a"}, release="0.0.1")
        >>> stored.changes(Stamp(kind="mtft", parameters={"gamma": 4}))
        [Change(part='parameters', name='gamma')]
        """
        is_upgrade = self.release != present.release and not (self.is_edited or present.is_edited)
        changes = [] if self.kind == present.kind else [Change("kind", "its kind")]
        for part in ("parameters", "data", "inputs", "files", *([] if is_upgrade else ["library"])):
            then, now = getattr(self, part), getattr(present, part)
            names = [name for name in then | now if part != "files" or (name in then and name in now)]
            changes += [Change(part, name) for name in names if then.get(name) != now.get(name)]
        return changes

    def now(self, folder: Path, library: Mapping[str, str], **known: Mapping[str, Any]) -> Self:
        """This stamp as it would be made now, as far as its files, the library and the known parts tell."""
        paths = {name: (folder.resolve() / name).resolve() for name in self.files}
        files = {name: found for name, path in paths.items() if (found := content_hash(path))}
        present = {"files": files, "library": dict(library), "release": release_of(library), **known}
        return self.model_copy(update=present)


def file_hashes(paths: Iterable[Path], out_dir: Path) -> dict[str, str]:
    """A stamp's `files`. A path that is not there, as a Hub id is not, has no hash."""
    return {stored_path(path, out_dir): found for path in paths if (found := content_hash(path))}


def stored_path(path: Path, out_dir: Path) -> str:
    """Within one project it starts at `out_dir`, so that a copy of the project checks the copy's files."""
    path, out_dir = path.resolve(), out_dir.resolve()
    project = project_holding(out_dir) or project_root()
    is_near = path.is_relative_to(out_dir) or all(each.is_relative_to(project) for each in (path, out_dir))
    return Path(os.path.relpath(path, out_dir) if is_near else path).as_posix()


def content_hash(path: Path) -> str:
    """Of a file, of a model's folder, or of the files that a glob matches. Empty if there is none."""
    known = _at_rest.get({})
    if path not in known:
        known[path] = _content_hash(path)
    return known[path]


@contextmanager
def files_at_rest() -> Iterator[None]:
    """Within this block each path is read once, though every run asks about the same datasets."""
    token = _at_rest.set(_at_rest.get({}))
    try:
        yield
    finally:
        _at_rest.reset(token)


def _content_hash(path: Path) -> str:
    if path.is_file():
        return syntax_hash(path.read_bytes()) if path.suffix == ".py" else file_hash(path)[:16]
    if path.is_dir():
        files = [file for file in visible(path) if file.is_file() and not is_model_card(file)]
        hashes = {file.name: file_hash(file) for file in files}
        if (adapted := adapter_base(path)) and resolve(adapted).is_dir():
            hashes["/base"] = content_hash(resolve(adapted))
        return digest(hashes)
    # The folders that exist are no part of the pattern, whatever brackets their names hold.
    base = next(folder for folder in path.absolute().parents if folder.exists())
    pattern = path.absolute().relative_to(base)
    files = [file for file in matching(str(Path(glob.escape(str(base)), pattern))) if file.is_file()]
    matches = [(os.path.relpath(file, base), file_hash(file)) for file in files]
    return digest(matches) if matches else ""


def is_model_card(file: Path) -> bool:
    """Scores and the user's edits change the card of a model that condsum trained, but not the model."""
    return file.name == MODEL_CARD and file.with_name(MODEL_MANIFEST).is_file()


def versioned_json(content: Mapping[str, Any]) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2, ensure_ascii=False) + "\n"


def write_versioned(file: Path, content: Mapping[str, Any]) -> None:
    write_text(file, versioned_json(content))


def read_json(
    file: Path,
    advice: str,
    parse: Callable[[Any], T] = dict,  # type: ignore[assignment]
    upgrade: Callable[[dict[str, Any], Path], dict[str, Any]] | None = None,
) -> T:
    """What `parse` makes of a stored file. `advice` tells the user what to do if the file is damaged.

    `upgrade` is the function of `migrate` for this kind of file, if its format has ever changed.
    """
    try:
        content = json.loads(file.read_bytes())
        version = content.pop("format_version", 1)
        if version <= FORMAT_VERSION:
            return parse(upgrade(content, file) if upgrade and version < FORMAT_VERSION else content)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise CondsumError(f"{file} is {'damaged' if file.exists() else 'missing'}. {advice}") from error
    raise CondsumError(f"{file} was written by a newer condsum. Upgrade to open it.")


@cache
def _released_library() -> dict[str, str]:
    return json.loads(RELEASED_LIBRARY.read_bytes())
