"""Zero-shot is a claim to check: which training rows share a text with an evaluation set?

Two texts overlap if at least half of the shorter one's word 8-grams occur in the other, whatever the
case and punctuation. Texts under eight words overlap only if they are equal, and only if the evaluation
set's is a condition or a document of three words or more: short answers ("True") are common property.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from condsum_lib.data.catalog import is_training_split
from condsum_lib.data.records import Record, compared_documents, each, open_records, words
from condsum_lib.data.tasks import Overlap, Task

_NGRAM_WORDS = 8
_MIN_WORDS = 3
_TRAINING_FIELDS = ("condition", "documents", "references", "choices")


class TextIndex:
    """The distinct texts of evaluation sets. Each is known by a number, and has an owner: (set, field)."""

    def __init__(self, sets: Mapping[str, tuple[Iterable[Record], Sequence[str]]]) -> None:
        self.owners: list[tuple[str, str]] = []
        self._ngram_counts: list[int] = []
        self._texts_with: dict[int, list[int]] = {}  # by n-gram, the numbers of the texts that hold it
        for name, (records, fields) in sets.items():
            distinct = dict.fromkeys(pair for record in records for pair in _texts(record, fields))
            for field, text in distinct:
                if len(tokens := words(text)) >= _fewest_words(field):
                    self._add(_ngrams(tokens), (name, field))

    def _add(self, ngrams: set[int], owner: tuple[str, str]) -> None:
        for ngram in ngrams:
            self._texts_with.setdefault(ngram, []).append(len(self.owners))
        self.owners.append(owner)
        self._ngram_counts.append(len(ngrams))

    def matches(self, text: str) -> list[int]:
        """The numbers of the texts that overlap this one."""
        ngrams = _ngrams(words(text))
        known = self._texts_with.keys() & ngrams
        shared = Counter(number for ngram in known for number in self._texts_with[ngram])
        return [
            number for number, n in shared.items() if 2 * n >= min(len(ngrams), self._ngram_counts[number])
        ]


def find_overlaps(task: Task, index: TextIndex) -> dict[str, Overlap]:
    """By evaluation set, other than the task's own test split: the train and validation rows that overlap."""
    rows: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    matched: set[int] = set()
    matches = lru_cache(maxsize=256)(index.matches)  # a document may come with many questions
    allowed = {  # the splits of one corpus may share questions and answers, but no document
        number
        for number, (name, field) in enumerate(index.owners)
        if field != "documents" and is_training_split(task.name, name)
    }
    for split in ("train", "validation"):
        for row, record in enumerate(each(open_records(task.path / f"{split}.arrow"))):
            found = {number for _, text in _texts(record, _TRAINING_FIELDS) for number in matches(text)}
            found -= allowed
            matched |= found
            for name in {index.owners[number][0] for number in found} - {task.name}:
                rows[name][split].append(row)
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for (name, field), count in sorted(Counter(index.owners[number] for number in matched).items()):
        counts[name][field] = count
    return {name: Overlap(rows=rows[name], matched=counts[name]) for name in sorted(rows)}


def distinctive_texts(record: Record, fields: Sequence[str]) -> list[str]:
    """The texts of an evaluation record that are too long to be common property."""
    return [text for field, text in _texts(record, fields) if len(words(text)) >= _fewest_words(field)]


def _fewest_words(field: str) -> int:
    return _NGRAM_WORDS if field == "references" else _MIN_WORDS


def _texts(record: Record, fields: Sequence[str]) -> Iterator[tuple[str, str]]:
    for field in fields:
        texts = [record[field]] if field == "condition" else record[field]
        for text in compared_documents(texts) if field == "documents" else texts:
            yield field, text


def _ngrams(tokens: list[bytes]) -> set[int]:
    """Hashes of a text's word n-grams. A short text is one n-gram."""
    if len(tokens) < _NGRAM_WORDS:
        return {hash(tuple(tokens))}
    return set(map(hash, zip(*(tokens[start:] for start in range(_NGRAM_WORDS)), strict=False)))
