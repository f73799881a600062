"""Files of summaries: text with one item a line, or JSONL with `id` and `summary`."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from rouge_score_rs.tokenizers import UnicodeTokenizer

from condsum_lib.config.data import FileOptions
from condsum_lib.data.readers.formats import file_rows
from condsum_lib.data.readers.rows import item_lines, suffix_of
from condsum_lib.data.records import MAX_RECORD_CHARACTERS, Summary, too_large
from condsum_lib.errors import CondsumError

# ROUGE-L's time grows with the square of an item's length, and alignment's with that of its aspects.
MAX_WORDS, MAX_CHARACTERS, MAX_ASPECTS = 10_000, 100_000, 200


def parts(summary: str | Sequence[str]) -> list[str]:
    """A summary's texts: one per aspect, or at most one. Blanks are padding, and are left out."""
    texts = [summary] if isinstance(summary, str) else summary
    return [text for text in texts if text.strip()]


@dataclass(frozen=True)
class SummaryFile:
    path: Path
    summaries: dict[str, Summary]  # by id, or by line number in a text file
    has_ids: bool

    @property
    def has_aspects(self) -> bool:
        return any(isinstance(summary, list) for summary in self.summaries.values())

    def matching(self, ids: Sequence[str], owner: str, aspects: bool, by_id: bool = True) -> list[Summary]:
        """The summaries of `owner`'s items, in their order. Any mismatch is refused."""
        if by_id and self.has_ids:
            # pandas writes 5 as 5.0 once its column has had a gap, in the dataset or in the predictions.
            unused = {key.removesuffix(".0"): key for key in self.summaries.keys() - set(ids)}
            ids = [key if key in self.summaries else unused.pop(key.removesuffix(".0"), key) for key in ids]
            missing, extra = set(ids) - self.summaries.keys(), unused.values()
            problems = [f"lacks {_some(missing)}"] if missing else []
            problems += [f"adds {_some(extra)}"] if extra else []
            if problems:
                raise CondsumError(f"{self.path} needs the ids of {owner}, but {' and '.join(problems)}.")
            return [self._shaped(key, aspects) for key in ids]
        keys = list(self.summaries)
        if len(keys) < len(ids) or any(parts(self.summaries[key]) for key in keys[len(ids) :]):
            raise CondsumError(
                f"{self.path} has {len(self.summaries)} items, but {owner} has {len(ids)}. "
                "Give one line per item; an empty line is an empty summary."
            )
        return [self._shaped(key, aspects) for key in keys[: len(ids)]]  # a file may end in blank lines

    def _shaped(self, key: str, aspects: bool) -> Summary:
        summary = self.summaries[key]
        if not parts(summary):
            return [] if aspects else ""
        if isinstance(summary, list) != aspects:
            wanted = "a list of aspect summaries, in JSONL" if aspects else "one string"
            raise CondsumError(f"{self.path}, item {key}: the summary must be {wanted}, like the references.")
        return summary


def _some(ids: Collection[str]) -> str:
    """How many ids there are, and the first five."""
    shown = ", ".join(map(repr, sorted(ids)[:5]))
    return f"{len(ids)} ({shown}, ...)" if len(ids) > 5 else f"{len(ids)} ({shown})"


def read_summaries(path: Path) -> SummaryFile:
    if suffix_of(path) in (".csv", ".tsv", ".xlsx"):  # its header and ids would be scored as words
        raise CondsumError(f"{path} is a table. Give a text file with one summary a line, or JSONL.")
    lines = list(item_lines(path))
    # JSON under another name must not be scored as if it were prose.
    is_json = suffix_of(path) in (".jsonl", ".json") or bool(re.match(r'\s*\{\s*"', "".join(lines[:1])))
    file = SummaryFile(path, {}, has_ids=is_json)
    for number, line in enumerate(lines, start=1):
        if file.has_ids and not line.strip():
            continue
        where = f"{path}, line {number}"
        key, summary = _parse(line, where) if file.has_ids else (str(number), line)
        if key in file.summaries:
            raise CondsumError(f"{where}: id {key!r} is used twice. Keep one.")
        _check_length(summary, where)
        file.summaries[key] = summary
    return file


def read_sources(path: Path) -> SummaryFile:
    """What was summarized: text with one item a line, or any table with `document`, and perhaps `id`."""
    if suffix_of(path) in (".txt", ".source", ".src"):
        items = [("", line) for line in item_lines(path)]
    else:
        rows = file_rows(path, ["document"], FileOptions())
        items = [(row.text("id"), "\n\n".join(row.texts("document"))) for row in rows]
    file = SummaryFile(path, {}, has_ids=any(key for key, _ in items))
    for number, (key, document) in enumerate(items, start=1):
        if (key := key or str(number)) in file.summaries:
            raise CondsumError(f"{path}: id {key!r} is used twice. Keep one.")
        if len(document) > MAX_RECORD_CHARACTERS:
            raise too_large(f"{path}, item {key}")
        file.summaries[key] = document
    return file


def _check_length(summary: Summary, where: str) -> None:
    texts = [summary] if isinstance(summary, str) else summary
    lengths = {
        "words": (len(UnicodeTokenizer().tokenize(" ".join(texts))), MAX_WORDS),
        "characters": (sum(map(len, texts)), MAX_CHARACTERS),
        "aspects": (len(texts), MAX_ASPECTS),
    }
    for unit, (length, limit) in lengths.items():
        if length > limit:
            raise CondsumError(
                f"{where}: the summary has {length:,} {unit}, and the limit is {limit:,}. Check that each "
                "line holds one summary."
            )


def _parse(line: str, where: str) -> tuple[str, Summary]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    match record:
        case {"id": str() | int() | float() as key, "summary": str() | list() as summary}:
            if all(isinstance(text, str) for text in summary):
                return str(key), summary
    raise CondsumError(
        f'{where}: expected JSON with "id" and "summary" (a string or a list of strings), one object a line.'
    )
