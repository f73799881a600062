"""Readers for sets with one reference per aspect."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby

from condsum_lib.data.disorder import narrowest, segmented
from condsum_lib.data.readers.formats import RawSplit
from condsum_lib.data.readers.text_files import lines
from condsum_lib.data.records import Record


def wikihow(raw: RawSplit) -> Iterator[Record]:
    """An article is a sample and each step an aspect. The official lists of titles decide the split."""
    listed = {
        title.strip(): split
        for split, path in zip(("validation", "test"), raw.paths[1:], strict=True)
        for title in lines(path)
    }
    for title, rows in groupby(raw.rows("title", "headline", "text"), key=lambda row: row["title"]):
        key = "".join(filter(str.isalnum, title))
        steps = [(row.text("text").rstrip(";"), row.text("headline")) for row in rows]  # a stray ; is common
        yield {"id": key, "split": listed.get(key, "train"), **segmented(steps)}


def oasum(raw: RawSplit) -> Iterator[Record]:
    """A page is a sample, with its narrowest aspects. A line is an aspect; a page's lines may be apart."""
    remaining = Counter(row["title"] for row in raw.rows("title"))
    pages: dict[str, dict[str, tuple[str, list[int]]]] = defaultdict(dict)
    for row in raw.rows("title", "document", "aspect", "aspect_sents", "summary"):
        title = row["title"]
        pages[title][row["aspect"]] = (row.text("summary"), list(map(int, row["aspect_sents"])))
        remaining[title] -= 1
        if remaining[title]:
            continue
        page = pages.pop(title)
        kept = [page[name] for name in narrowest(page)]
        owner = {index: aspect for aspect, (_, indices) in enumerate(kept) for index in indices}
        yield {
            "id": title,
            "sentences": row["document"],
            "references": [summary for summary, _ in kept],
            "sentence_aspects": [owner.get(index, -1) for index in range(len(row["document"]))],
        }


def released(raw: RawSplit) -> Iterator[Record]:
    """The CSVs of Disordered-DABS, already shuffled. `sentence id` is not read: its order is unknown."""
    for row in raw.rows("id", "article", "highlights"):
        sentences = re.split(r"\[SENSEP]|\[SEP]", row["article"])
        references = row["highlights"].replace("[SENSEP]", " ").split("[SEP]")
        yield {
            "id": row["id"],
            "sentences": list(filter(str.strip, sentences)),
            "references": list(filter(str.strip, references)),
        }


def aclsum(raw: RawSplit) -> Iterator[Record]:
    for row in raw.rows("id", "sentences", "summary"):
        yield {
            "id": row["id"],
            "sentences": row.texts("sentences.abstract", "sentences.introduction", "sentences.conclusion"),
            "references": row.texts("summary.challenge", "summary.approach", "summary.outcome"),
        }
