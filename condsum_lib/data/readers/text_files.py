"""Opening a raw file, which may be gzipped, and reading it as text."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import IO, TextIO, cast

from condsum_lib.data.records import MAX_RECORD_CHARACTERS, too_large
from condsum_lib.errors import CondsumError

_MAX_LINE = 6 * MAX_RECORD_CHARACTERS  # JSON may spend six characters on one


def suffix_of(path: Path) -> str:
    """
    >>> suffix_of(Path("train.JSONL.gz"))
    '.jsonl'
    """
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report an absent or damaged file by its name."""
    try:
        yield
    except CondsumError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise CondsumError(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from error
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise CondsumError(
            f"{path} cannot be read ({error}). Check that it is whole, and of the kind that its name says."
        ) from error


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def whole_text(path: Path, encoding: str = "utf-8", most: int = -1) -> str:
    """A file's text, or its first `most` characters."""
    with _open_text(path, encoding) as file:
        return _without_nul(file.read(most), str(path))


def item_lines(path: Path) -> Iterator[str]:
    """The items of a file that has one a line. Only a line feed ends one, so that such files stay aligned."""
    with reading(path):
        yield from (line.rstrip("\r\n") for line in lines(path, "UTF-8", newline="\n"))


def lines(path: Path, encoding: str = "utf-8", newline: str | None = None) -> Iterator[str]:
    """A file's lines. One that is far too long is refused before it has been read."""
    with _open_text(path, encoding, newline) as file:
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
            where = f"{path}, line {number}"
            if len(line) == _MAX_LINE:
                raise too_large(where)
            yield _without_nul(line, where).removeprefix("\ufeff")  # joined files keep their byte order marks


@contextmanager
def _open_text(path: Path, encoding: str, newline: str | None = None) -> Iterator[TextIO]:
    codec = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
    try:
        with TextIOWrapper(open_bytes(path), codec, newline=newline) as file:
            yield file
    except UnicodeError as error:
        raise CondsumError(
            f"{path} is not {encoding} text ({getattr(error, 'reason', error)}). Save it as UTF-8, or set a "
            "dataset's `encoding`: Excel's CSV is often cp1252, and its Unicode text utf-16."
        ) from None


def _without_nul(text: str, where: str) -> str:
    if "\0" in text:
        raise CondsumError(
            f"{where} holds a NUL character, so the file may be UTF-16 with no byte order mark. Save it as "
            "UTF-8, or give a dataset `encoding: utf-16-le`. If it is UTF-8 already, remove the character."
        )
    return text
