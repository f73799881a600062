"""Readers for NIST's DUC and TAC sets. An item has all its references, and documents in NIST's order."""

import html
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree

from condsum_lib.data.readers.formats import RawSplit
from condsum_lib.data.records import Record, one_line
from condsum_lib.support.files import visible


def duc2004(raw: RawSplit) -> Iterator[Record]:
    documents, models = raw.paths
    references = _references(models, key=lambda name: ".".join(name[-2:]))
    for file in visible(documents, "*/*"):
        yield {"id": file.name, "documents": [_story(file)], "references": references[file.name]}


def duc2007(raw: RawSplit) -> Iterator[Record]:
    topics, documents, models = raw.paths
    references = _references(models, key=lambda name: name[0])
    for topic in _inside("topic", _read(topics)):
        number, question, listed = (_inside(tag, topic)[0].strip() for tag in ("num", "narr", "docs"))
        yield {
            "id": number,
            "condition": _plain(question),
            "documents": [_story(documents / number / name) for name in listed.split()],
            "references": references[number[:-1]],
        }


def tac(raw: RawSplit) -> Iterator[Record]:
    """Only document set A, as in the paper: the summaries of set B are updates to it."""
    topics, documents, models = raw.paths
    references = _references(models, key=lambda name: name[0])
    for topic in ElementTree.parse(topics).iter("topic"):
        number, docset = topic.attrib["id"], topic.findall("docsetA")[0]
        folder = documents / number / docset.attrib["id"]
        yield {
            "id": number,
            "condition": topic.findtext("narrative") or topic.findtext("title", ""),
            "documents": [_story(folder / doc.attrib["id"]) for doc in docset.iter("doc")],
            "references": references[docset.attrib["id"].replace(number, number[:-1])],
        }


def _references(folder: Path, key: Callable[[list[str]], str]) -> dict[str, list[str]]:
    """Reference texts, by a key made of the dot-separated parts of their file names."""
    references = defaultdict(list)
    for file in visible(folder):
        references[key(file.name.split("."))].append(_read(file))
    return references


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace")  # a few of NIST's files hold stray bytes


def _inside(tag: str, sgml: str) -> list[str]:
    return re.findall(rf"<{tag}>(.*?)</{tag}>", sgml, flags=re.DOTALL)


def _story(file: Path) -> str:
    return _plain(" ".join(_inside("TEXT", _read(file))))


def _plain(sgml: str) -> str:
    """Text without tags, and without the newswire's typesetting entities (`&QL;`)."""
    return one_line(re.sub(r"&\w+;", "", html.unescape(re.sub(r"</?\w[^<>]*>", " ", sgml))))
