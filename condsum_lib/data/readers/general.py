"""Readers for the general sets: summarization, question answering, and one reference per aspect."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from xml.etree import ElementTree

from condsum_lib.data.demo import demo_corpus
from condsum_lib.data.disorder import narrowest, segmented
from condsum_lib.data.readers.columns import columns
from condsum_lib.data.readers.formats import RawSplit, json_lines
from condsum_lib.data.readers.rows import item_lines, lines
from condsum_lib.data.records import Record

# The transcribers' marks, such as {vocalsound}, and fillers with the punctuation that follows them.
_NOT_WORDS = re.compile(
    r"\{\w+\}|(?<![\w-])(?:[Uu]h-huh|[Mm]m-hmm|[Uu]h|[Uu]m|[Mm]m|[Hh]mm)(?![\w-])(?: [,.](?!\S))?"
)


# Readers for the summarization sets.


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


# Readers for the question-answering sets. A binary task's target is True for its first choice.


def copa(raw: RawSplit) -> Iterator[Record]:
    for item in ElementTree.parse(raw.paths[0]).iter("item"):
        yield {
            "id": item.attrib["id"],
            "condition": item.attrib["asks-for"],
            "documents": [item.findtext("p", "")],
            "choices": [item.findtext("a1", ""), item.findtext("a2", "")],
            "references": [str(item.attrib["most-plausible-alternative"] == "1")],
        }


def cosmos_qa(raw: RawSplit) -> Iterator[Record]:
    answers = [f"answer{number}" for number in range(4)]
    for row in raw.rows("id", "context", "question", "label", *answers):
        yield {
            "id": row["id"],
            "condition": row["question"],
            "documents": [row["context"]],
            "choices": row.texts(*answers),
            "references": [row[answers[int(row["label"])]]],
        }


def ibm_evidence(raw: RawSplit) -> Iterator[Record]:
    for row in raw.rows("evidence_1", "evidence_2", "evidence_1_stance", "evidence_2_stance", "label"):
        yield {
            "choices": [f"{row[f'evidence_{n}_stance'].lower()}: {row[f'evidence_{n}']}" for n in (1, 2)],
            "references": [str(row["label"] == "1")],
        }


def mc_taco(raw: RawSplit) -> Iterator[Record]:
    for line in lines(raw.paths[0]):  # no header, and quotation marks are text
        sentence, question, answer, label, category = line.rstrip("\n").split("\t")
        yield {
            "topic": category,
            "condition": question,
            "documents": [sentence],
            "choices": [answer],
            "references": [str(label == "yes")],
        }


def qa4mre(raw: RawSplit) -> Iterator[Record]:
    for topic in ElementTree.parse(raw.paths[0]).iter("topic"):
        for test in topic.iter("reading-test"):
            for question in test.iter("q"):
                answers = question.findall("answer")
                yield {
                    "topic": topic.attrib["t_name"],
                    "condition": question.findtext("q_str", ""),
                    "documents": [test.findtext("doc", "")],
                    "choices": [answer.text or "" for answer in answers],
                    "references": [answer.text or "" for answer in answers if answer.get("correct") == "Yes"],
                }


def qa4mre_hub(raw: RawSplit) -> Iterator[Record]:
    for row in raw.rows("topic_name", "question_str", "document_str", "answer_options", "correct_answer_str"):
        yield {
            "topic": row["topic_name"],
            "condition": row["question_str"],
            "documents": [row["document_str"]],
            "choices": row.texts("answer_options.answer_str"),
            "references": [row["correct_answer_str"]],
        }


# Readers for sets with one reference per aspect.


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
