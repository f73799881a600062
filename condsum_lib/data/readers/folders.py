"""Which files a `path` stands for, and the split that each belongs to.

`datasets` knows its own layouts, so it is asked about those. It does not read the cells of text files, since
it would turn 007 into 7 and NA into a gap.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import and_
from pathlib import Path

from condsum_lib.config.data import SPLIT_NAMES, OwnData
from condsum_lib.data.readers.formats import TABLES, is_saved_dataset, text_columns
from condsum_lib.data.readers.rows import column_key, columns_in, suffix_of, whole_text
from condsum_lib.errors import CondsumError
from condsum_lib.support.files import matching, visible

_BY_HAND = "Say which files hold each split, as in `path: {train: a.jsonl, test: b.jsonl}`."
_ABOUT_THE_DATA = re.compile(r"(readme|licen[cs]e|metadata|dataset_(infos?|dict))\..*|~\$.*", re.IGNORECASE)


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
    if not any(splits.values()):
        return {"train": files}
    for file, split in splits.items():
        if not split:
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

    def split_of(parts: list[Counter[str]]) -> str:
        for words in [*parts[:-1], parts[-1] - shared]:
            if named := {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}:
                return named.pop() if len(named) == 1 else ""
        return ""

    return list(map(split_of, paths))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _files(paths: Sequence[Path], spec: OwnData) -> Iterator[Path]:
    for path in paths:
        # A user's reader is handed the folder itself.
        yield from (_tables_in(path, spec) or [path]) if path.is_dir() and not spec.reader else [path]


def _tables_in(folder: Path, spec: OwnData) -> list[Path]:
    """The files of rows under a folder, and the folders that are one table each."""
    documents = [column for name in spec.columns.documents or ["documents"] for column in columns_in(name)]
    text_folders = set(map(column_key, text_columns(folder)))
    if is_saved_dataset(folder) or not text_folders.isdisjoint(map(column_key, documents)):
        return [folder]
    entries = [entry for entry in visible(folder) if not _ABOUT_THE_DATA.fullmatch(entry.name)]
    files = [entry for entry in entries if entry.is_file() and suffix_of(entry) in TABLES]
    found = [*files, *(table for sub in entries if sub.is_dir() for table in _tables_in(sub, spec))]
    if tables := [table for table in found if suffix_of(table) != ".txt"]:
        found = tables  # beside other formats, a .txt file is a note
    elif text_folders:
        return [folder]  # its reader will say which column it lacks
    stems = [table.with_name(table.name.removesuffix(".gz")).with_suffix("") for table in found]
    if len(set(stems)) < len(stems):
        twice = Counter(stems).most_common(1)[0][0]
        raise CondsumError(f"{twice} is there in two formats. Name one, as in `path: {folder.name}/*.jsonl`.")
    return found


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
    return {Path(file): SPLIT_NAMES.get(split, "") for split, listed in files.items() for file in listed}
