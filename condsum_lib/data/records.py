"""The two record shapes: what makes a record usable, how texts are compared, and how records are stored."""

import hashlib
import json
import re
import string
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa
from pydantic import BaseModel

from condsum_lib.errors import CondsumError

if TYPE_CHECKING:
    from datasets import Dataset

Record = dict[str, Any]
Summary = str | list[str]  # a list holds one summary per aspect
Kind = Literal["conditional", "aspects"]

MAX_RECORD_CHARACTERS = 2_000_000

_TEXT, _TEXTS = pa.string(), pa.list_(pa.string())
SCHEMAS = {
    "conditional": pa.schema(
        {
            "id": _TEXT,
            "condition": _TEXT,
            "documents": _TEXTS,
            "references": _TEXTS,
            "choices": _TEXTS,
            "topic": _TEXT,
        }
    ),
    "aspects": pa.schema(
        {"id": _TEXT, "sentences": _TEXTS, "references": _TEXTS, "sentence_aspects": pa.list_(pa.int32())}
    ),
}
# What people often call a field. Other keys are the user's own business.
_OTHER_NAMES = {
    "condition": ["question", "query", "aspect", "prompt", "instruction"],
    "documents": ["text", "texts", "source", "context", "article", "input", "docs", "sentences"],
    "choices": ["options"],
    "sentences": ["text", "documents"],
}
_SUBSTANTIAL_BYTES = 160  # about 30 words
_BATCH = 256
_PUNCTUATION = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))

# "ﬁ" in text from a PDF is typography. NFKC would undo it, but would also turn 10⁶ into 106.
LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_PLAIN_FORMS = {
    "'": "‘’‚‛ʼ",
    '"': "“”„‟",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2212",  # hyphens, dashes and the minus sign
    "...": "…",
    " ": "\u00a0\u2007\u2009\u202f",  # no-break and thin spaces
    # The soft hyphen, and the marks of width and direction, which are never drawn.
    "": "\u00ad\u200b\u2060\ufeff\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069",
}
_TYPOGRAPHY = LIGATURES | {ord(mark): form for form, marks in _PLAIN_FORMS.items() for mark in marks}


class Skipped(BaseModel):
    """The rows left out for one reason: how many, and where the first few are."""

    count: int = 0
    examples: list[str] = []


class SkipLog(dict[str, Skipped]):
    def add(self, reason: str, where: str) -> None:
        skipped = self.setdefault(reason, Skipped())
        skipped.count += 1
        if len(skipped.examples) < 3:
            skipped.examples.append(where)

    def sentences(self) -> list[str]:
        return [f"Skipped {rows.count:,}: {why} (first in {rows.examples[0]})." for why, rows in self.items()]


def source_text(record: Record) -> str:
    return " ".join(record["sentences"]) if "sentences" in record else "\n".join(record["documents"])


def too_large(where: str) -> CondsumError:
    return CondsumError(
        f"{where} holds more than {MAX_RECORD_CHARACTERS:,} characters, the limit for one record. "
        "Split it into several records, or remove it."
    )


def check_record(record: object, kind: Kind) -> None:
    """Refuse a record that a model would misread, or read only a part of."""
    if not isinstance(record, Mapping):
        source = "sentences" if kind == "aspects" else "documents"
        raise CondsumError(
            f"A record is a dictionary, not a {type(record).__name__}. Give a list of records, such as "
            f'[{{"{source}": ["It rained."]}}].'
        )
    fields = ["sentences"] if kind == "aspects" else ["condition", "documents", "choices"]
    for field in fields:
        if record.get(field) is not None:
            _check_field(field, record[field])
        elif key := _key_meant_as(field, record):
            raise CondsumError(f"A record has {key!r}, which no model reads. Did you mean {field!r}?")
    if all(record.get(field) is None for field in fields):
        raise CondsumError(f"A record has nothing to read. Give it {' or '.join(map(repr, fields))}.")


def _check_field(field: str, value: object) -> None:
    if field == "condition":
        if not isinstance(value, str):
            raise CondsumError(f"A record's condition is one text, not a {type(value).__name__}.")
    elif isinstance(value, str):
        fix = "`condsum_lib.data.split_sentences` makes one" if field == "sentences" else "Write [text]"
        raise CondsumError(f"A record's {field!r} is a list of {field}, not one text. {fix}.")
    elif not isinstance(value, Sequence) or not all(isinstance(text, str) for text in value):
        raise CondsumError(f"A record's {field!r} is a list of texts, not {value!r:.60}.")


def _key_meant_as(field: str, record: Mapping[Any, Any]) -> str | None:
    """The key, if any, that is another name for a missing field, or a misspelling of one."""
    for key in record:
        if key != field and get_close_matches(str(key).lower(), [field, *_OTHER_NAMES[field]], cutoff=0.85):
            return key
    return None


def one_line(text: str) -> str:
    return " ".join(text.split())


def without_typography(text: str) -> str:
    """The form in which texts that read the same are the same.

    >>> without_typography("It’s ﬁne: 10⁶ m²\\n")
    "It's fine: 10⁶ m²"
    """
    return (text if text.isascii() else unicodedata.normalize("NFC", text.translate(_TYPOGRAPHY))).strip()


def tidy(record: Mapping[str, Any], kind: Kind) -> Record:
    """A reader's record with every field present, no empty texts and regular white space."""

    def lines(field: str) -> list[str]:
        return list(filter(None, map(one_line, record.get(field, ()))))

    if kind == "aspects":  # sentences and references line up with `sentence_aspects`, so none is removed
        return {
            "sentences": [one_line(sentence) for sentence in record["sentences"]],
            "references": [one_line(reference) for reference in record["references"]],
            "sentence_aspects": list(record.get("sentence_aspects", ())),
        }
    return {
        "condition": one_line(record.get("condition", "")),
        "documents": list(filter(None, map(_tidy_document, record.get("documents", ())))),
        "references": lines("references"),
        "choices": lines("choices"),
        "topic": one_line(record.get("topic", "")),
    }


def _tidy_document(text: str) -> str:
    """Line breaks stay, as they mark turns, and so does one blank line, as it ends a heading or paragraph."""
    return re.sub(r"\n{3,}", "\n\n", "\n".join(map(one_line, text.splitlines()))).strip()


def size(record: Mapping[str, Any]) -> int:
    """A record's length in characters."""
    lists = [record.get(field, ()) for field in ("documents", "sentences", "references", "choices")]
    return len(record.get("condition", "")) + sum(len(text) for texts in lists for text in texts)


def words(text: str) -> list[bytes]:
    """The form in which texts are compared: no case, punctuation or spacing.

    >>> words("It’s FINE.") == words("it 's fine .")
    True
    """
    return without_typography(text).casefold().encode().translate(_PUNCTUATION).split()


def text_key(text: str) -> bytes:
    """A short key that copies of a text share.

    Hold-outs are drawn by it and runs store it, so it must never change, not even to ignore more typography.
    """
    letters = re.sub("[‘’“”–—]", "", text).casefold().encode().translate(_PUNCTUATION).split()
    return hashlib.blake2b(b"".join(letters), digest_size=12).digest()


def compared_documents(documents: list[str]) -> list[str]:
    """The texts that identify an input: its substantial documents and, if it has others, the whole of it.

    Unrelated inputs share short documents, as two meetings share the turn "Yeah."

    >>> compared_documents(["Shall we start?", "Yeah."])
    ['Shall we start? Yeah.']
    """
    substantial = [document for document in documents if len(document.encode()) >= _SUBSTANTIAL_BYTES]
    return documents if substantial == documents else [*substantial, " ".join(documents)]


def write_records(records: Iterable[Record], path: Path, kind: Kind) -> tuple[int, str]:
    """Stream records into an Arrow file. Returns their number, and a hash of their content alone."""
    count, content, remaining = 0, hashlib.sha256(), iter(records)
    with pa.OSFile(str(path), "wb") as sink, pa.ipc.new_stream(sink, SCHEMAS[kind]) as writer:
        while batch := list(islice(remaining, _BATCH)):
            writer.write_batch(pa.RecordBatch.from_pylist(batch, SCHEMAS[kind]))
            count += len(batch)
            for record in batch:
                content.update(json.dumps(record, sort_keys=True).encode())
    return count, content.hexdigest()[:16]


def open_records(path: Path) -> "Dataset":
    from datasets import Dataset  # slow to import

    return Dataset.from_file(str(path), in_memory=False)


def each(dataset: "Dataset") -> Iterator[Record]:
    """A dataset's records, read in batches: several times quicker than one by one."""
    for batch in dataset.iter(_BATCH):
        yield from (dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True))
