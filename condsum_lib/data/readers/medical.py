"""Readers for the medical sets. Those named `nlm_` read the MTFT authors' preprocessed files."""

import io
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from condsum_lib.data.readers.formats import RawSplit
from condsum_lib.data.readers.rows import lines
from condsum_lib.data.readers.tables import workbook_rows
from condsum_lib.data.records import Record


def nlm_collection(raw: RawSplit) -> Iterator[Record]:
    """MEDIQA-AnS, CQaD-S, Cochrane and MedlinePlus: the documents are one text, or texts by name."""
    mapping = raw.source.columns
    for row in raw.rows(*mapping.documents, "summary"):
        held = row[mapping.documents[0]]
        texts = held.values() if isinstance(held, dict) else [held]  # MEDIQA's are [text, rating]
        yield {
            "id": row["key"],
            "condition": row.text(mapping.condition),
            "documents": [text[0] if isinstance(text, list) else text for text in texts],
            "references": row.texts("summary"),
        }


def nlm_bioasq(raw: RawSplit) -> Iterator[Record]:
    for row in raw.rows("question", "snippets"):
        shared = {"condition": row["question"], "group": row["question"]}
        if raw.source.variant == "single":
            for snippet in row["snippets"]:
                yield shared | {"documents": [snippet["article"]], "references": [snippet["snippet"]]}
        else:
            abstracts = {snippet["pmid"]: snippet["article"] for snippet in row["snippets"]}
            yield shared | {"documents": list(abstracts.values()), "references": row.texts("ideal_answer")}


def bioasq_snippets(raw: RawSplit) -> Iterator[Record]:
    for row in raw.rows("body", "ideal_answer"):
        yield {
            "id": row["id"],
            "condition": row["body"],
            "group": row["body"],
            "documents": list(dict.fromkeys(row.texts("snippets.text"))),
            "references": row.texts("ideal_answer"),
        }


def _ebm_tasks(
    variant: str, question: str, answer: str, findings: list[tuple[str, list[str]]]
) -> Iterator[Record]:
    """One part of an answer, with its justifications and the abstracts that each cites."""
    shared = {"condition": question, "group": question}
    if variant == "justifications":
        for finding, abstracts in findings:
            yield shared | {"topic": answer, "documents": abstracts, "references": [finding]}
    else:
        texts = [finding for finding, _ in findings]
        if variant == "answers":
            texts = [abstract for _, abstracts in findings for abstract in abstracts]
        references = [] if answer.strip() == "other" else [answer]  # the corpus's bin for stray findings
        yield shared | {"documents": list(dict.fromkeys(texts)), "references": references}


def nlm_ebm(raw: RawSplit) -> Iterator[Record]:
    for row in raw.rows("question", "answers"):
        for answer in row["answers"]:
            findings = [(text, list(abstracts.values())) for text, abstracts in answer["justifications"]]
            yield from _ebm_tasks(raw.source.variant, row["question"], answer["answer_text"], findings)


def ebm(raw: RawSplit) -> Iterator[Record]:
    """The corpus's own XML. The variant `findings` reads the justifications, so it needs no abstracts."""

    def abstracts(finding: ElementTree.Element) -> list[str]:
        names = [Path(ref.get("abstract", "")).name for ref in finding.iter("ref")]
        files = [file for folder in raw.paths[1:] for name in names if (file := folder / name).is_file()]
        sections = (ElementTree.parse(file).iter("AbstractText") for file in files)
        return [" ".join("".join(section.itertext()) for section in abstract) for abstract in sections]

    for record in ElementTree.parse(raw.paths[0]).iter("record"):
        for answer in record.iter("snip"):
            findings = [(long.findtext("longtext", ""), abstracts(long)) for long in answer.iter("long")]
            question, text = record.findtext("question", ""), answer.findtext("sniptext", "")
            yield from _ebm_tasks(raw.source.variant, question, text, findings)


def pubmedqa(raw: RawSplit) -> Iterator[Record]:
    held_out = json.loads(raw.paths[1].read_bytes())
    for row in raw.rows("QUESTION", "CONTEXTS", "LONG_ANSWER"):
        yield {
            "id": row["key"],
            "split": "validation" if row["key"] in held_out else "train",
            "condition": row["QUESTION"],
            "documents": [row.text("CONTEXTS")],
            "references": [row["LONG_ANSWER"]],
        }


def mediqa2021(raw: RawSplit) -> Iterator[Record]:
    workbook, *text_files = raw.paths
    questions, summaries = (
        dict(line.split("||", 1) for line in lines(p) if line.strip()) for p in text_files
    )
    answers = defaultdict(list)
    for row in workbook_rows(workbook, ["Answer"], raw.source, _without_strict_namespaces(workbook)):
        answers[row.text("question_id") or row.text("QuestionID")].append(row.text("Answer"))
    for key, question in questions.items():
        yield {"id": key, "condition": question, "documents": answers[key], "references": [summaries[key]]}


def _without_strict_namespaces(workbook: Path) -> io.BytesIO:
    """MEDIQA 2021's validation answers are Strict Open XML, in which openpyxl finds no sheets."""
    copy = io.BytesIO()
    with ZipFile(workbook) as source, ZipFile(copy, "w") as target:
        for name in source.namelist():
            xml = source.read(name)
            for area in (b"spreadsheetml", b"officeDocument"):
                xml = xml.replace(
                    b"purl.oclc.org/ooxml/" + area, b"schemas.openxmlformats.org/" + area + b"/2006"
                )
            target.writestr(name, xml)
    return copy
