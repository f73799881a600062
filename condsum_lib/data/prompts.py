"""How a record becomes the text that a model reads."""

from collections.abc import Iterable, Mapping
from functools import cache
from string import Formatter
from typing import Any

from pydantic import field_validator

from condsum_lib.config.base import Checked
from condsum_lib.data.records import check_record

SUMMARIZE = "question: {condition} summarize: {documents}"
ANSWER = "question: {condition} context: {documents} choice#: {choices}"
SUMMARIZE_INSTRUCTION = "Summarize this text. Text: {documents} Focus on this question: {condition} Summary:"
ANSWER_INSTRUCTION = "Text: {documents} Answer this question: {condition} Choice #: {choices} Answer:"
_FIELDS = ("condition", "documents", "choices", "topic")


class Prompt(Checked):
    """A task's name, if it has one, then labelled fields. An empty field is left out, and its label with it.

    >>> Prompt(name="news").render({"condition": "", "documents": ["It rained.", "It stopped."]})
    'news summarize: It rained. It stopped.'
    >>> Prompt(name="quiz", template=ANSWER).render({"condition": "Wet?", "choices": ["yes", "no"]})
    'quiz question: Wet? choice1: yes choice2: no'
    """

    name: str
    template: str = SUMMARIZE
    first_choice: int = 1  # the label before {choices} is repeated for each, with its number in place of #

    @field_validator("template")
    @classmethod
    def _has_known_fields(cls, template: str) -> str:
        fields = [field for _, field in _parts(template) if field is not None]
        if not fields or len(set(fields)) < len(fields) or not set(fields) <= set(_FIELDS):
            raise ValueError(
                "a template uses {condition}, {documents}, {choices} or {topic}, each at most once"
            )
        return template

    def render(self, record: Mapping[str, Any]) -> str:
        before, documents, after = self.around_documents(record)
        return " ".join(filter(None, [before, *documents, after]))

    def around_documents(self, record: Mapping[str, Any]) -> tuple[str, list[str], str]:
        """The text before the documents, the documents, and the text after them."""
        check_record(record, "conditional")
        before, documents, after = [self.name], [], list[str]()
        pieces = before
        for label, field in _parts(self.template):
            if field is None:
                pieces.append(label)
            elif not (value := record.get(field)):
                continue
            elif field == "documents":
                before.append(label)
                documents, pieces = list(value), after
            elif field == "choices":
                for number, choice in enumerate(value, self.first_choice):
                    pieces += [label.replace("#", str(number)), choice]
            else:
                pieces += [label, value]
        return " ".join(filter(None, before)), documents, " ".join(filter(None, after))


def aspect_source(sentences: Iterable[str]) -> str:
    """The text that MODABS reads."""
    return "summarize: " + " ".join(sentences)


@cache
def _parts(template: str) -> list[tuple[str, str | None]]:
    return [(label.strip(), field) for label, field, _, _ in Formatter().parse(template)]
