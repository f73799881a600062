import pytest

from condsum_lib import CondsumError
from condsum_lib.config import Decoding
from condsum_lib.data import Prompt
from condsum_lib.models import load_summarizer

MALFORMED = [
    ([{"documents": "It rained."}], "a list of documents, not one text"),
    ([{"documents": [["It rained."]]}], "a list of texts"),
    ([{"question": "Wet?", "documents": ["It rained."]}], "has 'question'.* Did you mean 'condition'"),
    ([{"Conditon": "Wet?", "documents": ["It rained."]}], "Did you mean 'condition'"),
    ([{"condition": "Wet?", "document": "It rained."}], "Did you mean 'documents'"),
    ([{"condition": ["Wet?"], "documents": ["It rained."]}], "condition is one text"),
    ([{"condition": "Wet?", "choices": "yes"}], "a list of choices"),
    ([{"body": "It rained."}], "nothing to read"),
    (["It rained."], "is a dictionary, not a str"),
    ({"documents": ["It rained."]}, "Give a list of records"),
]


@pytest.mark.parametrize("extractive", [False, True])
def test_a_conditional_model_refuses_a_malformed_record(training, tmp_path, extractive):
    training(extractive=extractive).objective.save(tmp_path / "model")
    summarizer, settings = load_summarizer(tmp_path / "model"), (Prompt(name=""), Decoding(max_new_tokens=2))

    for records, cause in MALFORMED:
        with pytest.raises(CondsumError, match=cause):
            summarizer.summarize(records, *settings)
    # A record may lack a condition, and hold keys of the user's own.
    plain, annotated = {"documents": ["It rained."]}, {"documents": ("It rained.",), "id": 7, "url": "x"}
    assert summarizer.summarize([annotated], *settings) == summarizer.summarize([plain], *settings)


def test_an_aspect_model_refuses_a_malformed_record(training):
    summarizer = load_summarizer(training("lead").fit().model_dir)

    for record, cause in [
        ({"sentences": "It rained."}, "split_sentences"),
        ({"documents": ["It rained."]}, "Did you mean 'sentences'"),
        ({"sentences": ["It rained.", None]}, "a list of texts"),
        ("It rained.", "is a dictionary"),
    ]:
        with pytest.raises(CondsumError, match=cause):
            summarizer.summarize([record])
