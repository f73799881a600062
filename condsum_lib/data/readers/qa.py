"""Readers for the question-answering sets. A binary task's target is True for its first choice."""

from collections.abc import Iterator
from xml.etree import ElementTree

from condsum_lib.data.readers.formats import RawSplit
from condsum_lib.data.readers.text_files import lines
from condsum_lib.data.records import Record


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
