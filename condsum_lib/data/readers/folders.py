"""Which files a `path` stands for, and the split that each belongs to.

`datasets` knows its own layouts, so it is asked about those. It does not read the cells of text files, since
it would turn 007 into 7 and NA into a gap.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import and_
from pathlib import Path

from condsum_lib.config.data import SPLIT_NAMES, OwnData
from condsum_lib.data.readers.formats import tables_in
from condsum_lib.data.readers.rows import columns_in, whole_text
from condsum_lib.errors import CondsumError
from condsum_lib.support.files import matching

_BY_HAND = "Say which files hold each split, as in `path: {train: a.jsonl, test: b.jsonl}`."


def files_by_split(spec: OwnData) -> dict[str, list[Path]]:
    """Files that are not named for splits are all "train", from which the others are then held out."""
    if isinstance(spec.path, dict):
        return {split: list(_files(matching(pattern), spec)) for split, pattern in spec.path.items()}
    paths = matching(str(spec.path))
    declared = _declared_splits(paths[0], spec) if len(paths) == 1 and not spec.reader else {}
    files = list(declared or _files(paths, spec))
    if spec.columns.split:
        return {"train": files}
    splits = declared or dict(zip(files, _named_splits(files), strict=True))
    named = [file for file in files if splits[file]]
    # Among many meetings, one may be called "dev sync". A bare `test.jsonl` or `test/` is no such chance.
    root = os.path.commonpath(files)
    parts = {part.lower().partition(".")[0] for file in named for part in file.relative_to(root).parts}
    if 2 * len(named) < len(files) and parts.isdisjoint(SPLIT_NAMES):
        return {"train": files}
    for file in files:
        if not splits[file]:
            raise CondsumError(f"{file} is named for no one split, though others beside it are. {_BY_HAND}")
    return {split: [file for file in files if splits[file] == split] for split in splits.values()}


def _named_splits(files: Sequence[Path]) -> list[str]:
    """The split of each file, from its outermost folder or name that has one. Words that all share have none.

    >>> _named_splits([Path("my_test/Train-1.csv"), Path("my_test/dev/a.csv"), Path("my_test/a.csv")])
    ['train', 'validation', '']
    """
    root = os.path.commonpath([file.parent for file in files])
    paths = [[Counter(_words(part)) for part in file.relative_to(root).parts] for file in files]
    shared = reduce(and_, (parts[-1] for parts in paths))
    return [_first_split([*parts[:-1], parts[-1] - shared]) for parts in paths]


def split_in(name: str) -> str:
    """Ours for a split of the Hub, such as `train_sft`, or "" if there is none."""
    return _first_split([_words(name)])


def _first_split(names: Iterable[Iterable[str]]) -> str:
    for words in names:
        if named := {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}:
            return named.pop() if len(named) == 1 else ""
    return ""


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _files(paths: Sequence[Path], spec: OwnData) -> Iterator[Path]:
    names = [*spec.columns.documents, *spec.columns.references] or ["documents", "references"]
    columns = [column for name in names for column in columns_in(name)]
    for path in paths:
        # A user's reader is handed the folder itself.
        yield from (tables_in(path, columns) or [path]) if path.is_dir() and not spec.reader else [path]


def _declared_splits(folder: Path, spec: OwnData) -> dict[Path, str]:
    """The split of each file of a Hub download, if its card lists them, perhaps by configuration."""
    card = folder / "README.md"
    if not card.is_file() or not re.search(r"^configs:", whole_text(card), re.MULTILINE):
        return {}
    import datasets  # slow to import

    try:
        files = datasets.load_dataset_builder(str(folder), spec.hub_config).config.data_files
    except Exception as error:  # `datasets` lets through the errors of every parser
        cause = str(error).partition("\nExample of usage")[0].replace("\n", " ")
        raise CondsumError(f"{card}: {cause}. Set `hub_config`, or name the files in `path`.") from error
    return {Path(file): split_in(split) for split, listed in files.items() for file in listed}
