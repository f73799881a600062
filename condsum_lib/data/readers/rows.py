"""Opening a raw file, and a row of one: cells found by column name, and read as text."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from io import TextIOWrapper
from pathlib import Path
from typing import IO, Any, TextIO, cast
from unicodedata import normalize

from condsum_lib.data.records import MAX_RECORD_CHARACTERS, too_large
from condsum_lib.data.transcripts import as_turns
from condsum_lib.errors import CondsumError, suggest

_MAX_LINE = 6 * MAX_RECORD_CHARACTERS  # JSON may spend six characters on one
_LONGEST_LABEL = 100
_PLACEHOLDER = re.compile(r"\{([^{}]+)}")
# What spreadsheets save, in several languages, where a lookup found nothing and where a formula failed.
_NOT_AVAILABLE = {"#N/A", "#N/D", "#N/B", "#NV", "#Н/Д"}
_FORMULA_ERROR = re.compile(  # "- a list item" becomes #NAME?
    r"#[¡¿]?(NAME|NOM|NOME|NOMBRE|REF|BEZUG|VALUE|VALEUR|VALOR|WERT|DIV/0|NUM|ZAHL|NULL|SPILL|CALC|FIELD"
    r"|BLOCKED|BUSY|CONNECT|UNKNOWN|ERROR)[!?]|Err:5\d\d"
)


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


def document_text(path: Path, encoding: str) -> str:
    """A file that is one document: text or captions. One that is too long is refused before it is read."""
    if len(text := whole_text(path, encoding, MAX_RECORD_CHARACTERS + 1)) > MAX_RECORD_CHARACTERS:
        raise too_large(str(path))
    return as_turns(text, str(path)).strip()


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


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """Column names match whatever their case and spacing."""
    return " ".join(normalize("NFC", name).replace("_", " ").casefold().split())


def columns_in(template: str) -> list[str]:
    """The columns that a template such as "{title}: {question}" reads. A plain name reads itself."""
    return _PLACEHOLDER.findall(template) if _is_template(template) else [template]


def _is_template(name: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(name)) or len(_PLACEHOLDER.findall(name)) > 1  # unlike "Text {en}"


def no_column(where: str, column: str, present: Iterable[str]) -> CondsumError:
    is_question = column.endswith("?") or len(column.split()) > 3
    constant = (
        " To ask every row one question, give it as `question`, beside `columns`." if is_question else ""
    )
    return CondsumError(f"{where} has no column {column!r}. {suggest(column, present)}{constant}")


@dataclass(frozen=True)
class Unreadable:
    """A cell that has no certain text. It is an error only if its column is used."""

    why: str


class Row:
    def __init__(self, cells: dict[str, Any], where: str) -> None:
        self.where = where
        self.cells = cells

    def __getitem__(self, column: str) -> Any:
        """A cell, or None if the row lacks it. `answers.text` reaches into nested objects and lists."""
        return self._find(self.cells, column)

    def _find(self, holder: Any, column: str) -> Any:
        if isinstance(holder, list):
            return [self._find(item, column) for item in holder]
        if not isinstance(holder, dict):
            return None
        key = column_key(column)
        matches = [value for name, value in holder.items() if column_key(name) == key]
        if len(matches) > 1:
            raise CondsumError(f"{self.where} has two columns named {column!r}. Rename one.")
        if matches:
            return matches[0]
        if "." not in column:
            return None
        outer, _, inner = column.rpartition(".")
        return self._find(self._find(holder, outer), inner)

    @property
    def names(self) -> list[str]:
        return [column_key(name) for name in self.cells if name]

    def has(self, column: str) -> bool:
        return not {column_key(column), column_key(column.partition(".")[0])}.isdisjoint(self.names)

    def labels(self) -> dict[str, str]:
        """The cells that are short enough to name a category."""
        return {
            column_key(name): text
            for name, cell in self.cells.items()
            if name and isinstance(cell, str | int | float) and cell == cell  # NaN is a gap
            if 0 < len(text := str(cell).strip()) <= _LONGEST_LABEL
        }

    def each(self, path: str, columns: Sequence[str] = ()) -> Iterator["Row"]:
        """A row for each element of a list, with the keys of the element and of the objects around it.

        >>> article = Row({"paragraphs": [{"text": "It rained.", "qas": [{"q": "Wet?"}, {"q": "Dry?"}]}]}, "")
        >>> [(row["q"], row["paragraphs.qas.q"], row["text"]) for row in article.each("paragraphs.qas")]
        [('Wet?', 'Wet?', 'It rained.'), ('Dry?', 'Dry?', 'It rained.')]

        An inner key hides an outer one of the same name, unless `columns` names the inner one by its path.
        The values of an object are elements too, and each has its name as `key`.

        >>> paper = Row({"summary": {"aim": "A", "result": "B"}}, "")
        >>> [(row["key"], row["summary"]) for row in paper.each("summary")]
        [('aim', 'A'), ('result', 'B')]
        """
        key, _, deeper = path.partition(".")
        if not deeper and not isinstance(self[key], list | dict | None):
            raise CondsumError(
                f"{self.where}, column {key!r} is not a list or an object, which `each` needs."
            )
        named = self[key] if isinstance(self[key], dict) and not deeper else {}
        elements = [*named.values()] or _flattened(self[key] or None)
        names = [{"key": name, f"{key}.key": name} for name in named] or [{}] * len(elements)
        # An element that lacks a key of its siblings must not inherit an outer value in its place.
        blanks = {name: None for element in elements if isinstance(element, dict) for name in element}
        by_path = {column_key(".".join(column.split(".")[-2:])) for column in columns}
        unhidden = {name: cell for name, cell in self.cells.items() if column_key(f"{key}.{name}") in by_path}
        for number, (element, name) in enumerate(zip(elements, names, strict=True), 1):
            inner = Row(element if isinstance(element, dict) else {}, f"{self.where}, {key} {number}")
            for row in inner.each(deeper, columns) if deeper else [inner]:
                narrowed = {key: row.cells if isinstance(element, dict) else element}
                yield Row(_merged(self.cells, narrowed, blanks, name, row.cells, unhidden), row.where)

    def texts(self, *columns: str) -> list[str]:
        """The non-empty texts in these columns or templates. A cell may hold a list of them."""
        found = []
        for column in columns:
            if _is_template(column):
                found.append("\n".join(self._filled(column)))
            else:
                found += self._as_texts(self[column], column)
        return list(filter(None, found))

    def text(self, column: str | None) -> str:
        return " ".join(self.texts(column)) if column else ""

    def one_text(self, column: str) -> str:
        """The text of a column that may not hold several, as a question's may not."""
        texts = self._filled(column) if _is_template(column) else self.texts(column)
        if len(texts) > 1:
            listed = max(columns_in(column), key=lambda name: len(self.texts(name)))
            raise CondsumError(
                f"{self.where}, column {column!r} holds a list of {len(texts)} texts, and an example has one "
                f"condition. To make an example of each, set `each: {listed.rpartition('.')[0] or listed}`."
            )
        return "".join(texts)

    def _filled(self, template: str) -> list[str]:
        """A template with the cells in their places. Where they are lists, once for each element."""
        columns, pattern = columns_in(template), _PLACEHOLDER.sub("%s", template.replace("%", "%%"))
        cells = [self[column] for column in columns]
        lengths = {len(cell) for cell in cells if isinstance(cell, list)} or {1}
        if len(lengths) > 1:
            raise CondsumError(f"{self.where}: the lists in {template!r} differ in length.")
        texts = []
        for column, cell in zip(columns, cells, strict=True):
            elements = cell if isinstance(cell, list) else [cell] * max(lengths)
            texts.append([" ".join(self._as_texts(element, column)) for element in elements])
        return [pattern % line for line in zip(*texts, strict=True) if any(line)]

    def _as_texts(self, value: Any, column: str) -> list[str]:
        if isinstance(value, str):
            text = value.strip()
            if _FORMULA_ERROR.fullmatch(text):
                value = Unreadable(f"the error {text}. Mend the cell, or empty it to skip the row")
            elif not text.isascii() and re.search("[\ud800-\udfff]", text):
                value = Unreadable("half of a surrogate pair, which is no character. Remove it")
            else:
                return [] if text in _NOT_AVAILABLE else [as_turns(text, f"{self.where}, column {column!r}")]
        if isinstance(value, list | tuple):
            return [text for item in value for text in self._as_texts(item, column)]
        if isinstance(value, int | float):
            return [str(value)] if value == value else []  # NaN is how pandas writes a gap
        if value is None:
            return []
        why = value.why if isinstance(value, Unreadable) else f"a {type(value).__name__}, not text"
        if isinstance(value, dict) and value:
            paths = [f"{column}.{key}" for key in value]
            template = ": ".join(f"{{{path}}}" for path in paths[:2])
            why += f". Name one of its keys, as in {paths[0]}, or several, as in {template!r}"
        raise CondsumError(f"{self.where}, column {column!r} holds {why}.")


def _merged(*layers: dict[str, Any]) -> dict[str, Any]:
    """The cells of all the layers. A later cell replaces an earlier one of the same column."""
    by_column = {column_key(name): (name, cell) for layer in layers for name, cell in layer.items()}
    return dict(by_column.values())


def _flattened(value: Any) -> list[Any]:
    if isinstance(value, list):
        return [leaf for element in value for leaf in _flattened(element)]
    return [] if value is None else [value]
