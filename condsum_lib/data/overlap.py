"""Which training rows share a text with an evaluation set, and which of a dataset's texts are near-copies?

Two texts overlap if at least half of the shorter one's word 8-grams occur in the other, whatever the
case and punctuation. Texts under eight words overlap only if they are equal, and only if the evaluation
set's is a condition or a document of three words or more: short answers ("True") are common property.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from condsum_lib.data.catalog import is_training_split
from condsum_lib.data.records import Record, compared_documents, each, open_records, words
from condsum_lib.data.tasks import Overlap, Task

_NGRAM_WORDS = 8
_MIN_WORDS = 3
_TRAINING_FIELDS = ("condition", "documents", "references", "choices")

_SKETCH_SIZE = 64  # a share of a text is then right to about six points
_FEWEST_LETTERS = 100  # about 20 words; in a shorter text, one word more or less may be the whole point
_FEWEST_SHARED = 8  # of a sketch; fewer can be chance
_MOST_COPIES = 20
_ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it mixes a number's bits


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


def sketch(text: str) -> bytes:
    """Of a text's runs of 16 bytes, which suit any script, those that hash lowest (bottom-k MinHash)."""
    letters = b"".join(words(text))
    if len(letters) < _FEWEST_LETTERS:
        return b""
    eights = np.ndarray(len(letters) - 7, "<u8", letters, strides=1)  # the eight bytes from each position
    hashes = eights[:-8] * _ODD
    hashes = ((hashes ^ hashes >> 32) + eights[8:]) * _ODD
    hashes = np.sort((hashes ^ hashes >> 32) * _ODD)
    return hashes[np.append(True, hashes[1:] != hashes[:-1])][:_SKETCH_SIZE].astype("<u4").tobytes()


def near_copies(sketches: Mapping[bytes, bytes]) -> dict[bytes, list[bytes]]:
    """By a text's key, those of the texts that share half of their wording with it, or with one of those.

    What over 20 texts have in common, or over a quarter of them, is a template and does not count. That
    also bounds the comparisons for each text, so the time is linear.
    """
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    most = min(max(len(sketches) // 4, 2), _MOST_COPIES)
    pairs = list(_similar_pairs(sketches, most))
    linked = DisjointSet(key for _, *keys in pairs for key in keys)
    copies: dict[bytes, list[bytes]] = {}
    # Forms that are filled from a few values chain into one large family, of which only the closest count.
    for least in (0.9, 0.7, 0.5):
        for share, first, second in pairs:
            if share >= least:
                linked.merge(first, second)
        for family in map(sorted, linked.subsets()):
            if len(family) <= most:
                copies |= dict.fromkeys(family, family)
    return copies


def _similar_pairs(sketches: Mapping[bytes, bytes], most: int) -> Iterator[tuple[float, bytes, bytes]]:
    """Each share of a half or more, with the two keys. Runs that over `most` texts hold are ignored."""
    runs = np.sort(np.frombuffer(b"".join(sketches.values()), "<u4"))
    repeated, common = (set(np.unique(runs[n:][runs[n:] == runs[:-n]]).tolist()) for n in (1, most))
    holders: dict[int, list[bytes]] = defaultdict(list)
    sizes = {}
    for key, sample in sketches.items():
        own = set(np.frombuffer(sample, "<u4").tolist()) - common
        sizes[key] = len(own)
        met = [holders[run] for run in own & repeated]
        for other, count in Counter(chain.from_iterable(met)).items():
            if count >= _FEWEST_SHARED and (share := count / max(len(own), sizes[other])) >= 0.5:
                yield share, key, other
        for keys in met:
            keys.append(key)
