"""Readers for the general summarization sets."""

import re
from collections.abc import Iterator

from condsum_lib.data.demo import demo_corpus
from condsum_lib.data.readers.columns import columns
from condsum_lib.data.readers.formats import RawSplit, json_lines
from condsum_lib.data.readers.text_files import item_lines, lines
from condsum_lib.data.records import Record

# The transcribers' marks, such as {vocalsound}, and fillers with the punctuation that follows them.
_NOT_WORDS = re.compile(
    r"\{\w+\}|(?<![\w-])(?:[Uu]h-huh|[Mm]m-hmm|[Uu]h|[Uu]m|[Mm]m|[Hh]mm)(?![\w-])(?: [,.](?!\S))?"
)


def demo(raw: RawSplit) -> Iterator[Record]:
    yield from demo_corpus(raw.seed)[raw.source.variant][raw.split]


def cnn_dailymail(raw: RawSplit) -> Iterator[Record]:
    for row in raw.rows("id", "article", "highlights"):
        # Each highlight is a line. Copies differ in whether it ends in " ." or in nothing.
        highlights = filter(
            None, (line.strip().removesuffix(" .") for line in row["highlights"].splitlines())
        )
        summary = " ".join(line if line[-1] in ".!?" else f"{line}." for line in highlights)
        yield {"id": row["id"], "documents": [row["article"]], "references": [summary]}


def joined(raw: RawSplit) -> Iterator[Record]:
    """JSON lines whose one document is a list of sentences."""
    mapping = raw.source.columns
    for row in raw.rows(*mapping.documents, *mapping.references):
        document = " ".join(row.texts(*mapping.documents))
        yield {
            "id": row.text(mapping.id),
            "documents": [document],
            "references": row.texts(*mapping.references),
        }


def scientific_papers(raw: RawSplit) -> Iterator[Record]:
    for row in json_lines(raw.paths[0], [], raw.source):  # despite the .txt
        abstract = re.sub("</?S>", "", row.text("abstract_text"))
        yield {"id": row["article_id"], "documents": [row.text("article_text")], "references": [abstract]}


def aligned_lines(raw: RawSplit) -> Iterator[Record]:
    """A file of documents, one of summaries and perhaps one of questions, with an item a line."""
    for item in zip(*map(item_lines, raw.paths), strict=True):
        document, summary, *question = (
            line.strip().removeprefix("<s>").removesuffix("<eos>") for line in item
        )
        yield {"condition": "".join(question), "documents": [document], "references": [summary]}


def movie_rationales(raw: RawSplit) -> Iterator[Record]:
    """ERASER's own layout. As in the paper, the rationales are the input and the review is the target."""
    for row in raw.rows("annotation_id", "evidences"):
        rationales = [evidence["text"] for group in row["evidences"] for evidence in group]
        review = "".join(lines(raw.paths[1] / row["annotation_id"]))
        yield {"id": row["annotation_id"], "documents": rationales, "references": [review]}


def newts(raw: RawSplit) -> Iterator[Record]:
    for number, row in enumerate(raw.rows("article", "sentences1", "sentences2", "summary1", "summary2")):
        for topic in (1, 2):
            yield {
                "id": f"{number}-{topic}",
                "condition": row[f"sentences{topic}"],
                "documents": [row["article"]],
                "references": [row[f"summary{topic}"]],
            }


def qmsum(raw: RawSplit) -> Iterator[Record]:
    for record in columns(raw):
        yield record | {"documents": [_as_prose(transcript) for transcript in record["documents"]]}


def _as_prose(transcript: str) -> str:
    r"""A transcript without its marks and fillers, or the turns that held nothing else.

    >>> _as_prose("Ann: Um , the T_V_ {disfmarker} it 's red .\nBo: Mm-hmm . {vocalsound}")
    "Ann: the TV it's red."
    """
    text = _NOT_WORDS.sub("", transcript)
    text = re.sub(r"(?<=[A-Z])_", "", text)  # letters that were spelt out
    text = re.sub(r" +(?=[ ,.?!]|'(?:s|t|d|m|re|ve|ll)\b)", "", text)
    return "\n".join(turn.strip() for turn in text.splitlines() if not re.search(r"^[^:]*:\W*$", turn))
