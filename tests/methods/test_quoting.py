"""With `quote`, a generative model picks whole sentences of its input."""

import pytest

from condsum_lib import CondsumError
from condsum_lib.config import Decoding, EvaluateParameters
from condsum_lib.data import Prompt, split_sentences
from condsum_lib.data.tokens import to_tokens
from condsum_lib.models import ConditionalSummarizer

SENTENCES = ["The ferry leaves at noon.", "Winters are mild.", "The market sells pears.", "Buses run late."]
RECORD = {"condition": "How do people get around?", "documents": [" ".join(SENTENCES)]}
PROMPT = Prompt(name="town")


@pytest.fixture(params=["t5", "bart", "llama"])
def untrained(request, tiny_models, tiny_llama):
    return ConditionalSummarizer.load({**tiny_models, "llama": tiny_llama}[request.param], "fp32")


def quoted(summarizer, source_tokens=200, **settings):
    (summary,) = summarizer.summarize([RECORD], PROMPT, Decoding(quote=True, **settings), source_tokens)
    return split_sentences(summary)


def length(summarizer, sentences):
    return sum(len(to_tokens(summarizer.tokenizer, f" {sentence}")) for sentence in sentences)


def test_even_random_weights_write_only_sentences_of_the_source_in_its_order(untrained):
    found = quoted(untrained, min_new_tokens=30)

    assert found == [sentence for sentence in SENTENCES if sentence in found]
    assert length(untrained, found) >= 30


def test_it_ends_when_the_sentences_run_out(untrained):
    assert quoted(untrained, min_new_tokens=200, max_new_tokens=200) == SENTENCES


def test_no_sentence_is_begun_that_would_pass_the_limit(untrained):
    limit = length(untrained, SENTENCES) - 1

    found = quoted(untrained, min_new_tokens=limit, max_new_tokens=limit)

    assert len(found) == 3
    assert set(found) < set(SENTENCES)


def test_a_sentence_that_truncation_cut_is_not_offered(untrained):
    whole = len(untrained.backbone.source(PROMPT, RECORD, 200, "right"))

    assert quoted(untrained, whole - 2, min_new_tokens=200, max_new_tokens=200) == SENTENCES[:-1]


@pytest.mark.slow
def test_a_model_that_was_taught_to_copy_picks_the_sentence_for_each_question(training, tmp_path):
    taught = training(memorize=True)
    task, _, _ = taught.examples(1)
    asked = {"What about the ferry?": SENTENCES[0], "And the weather?": SENTENCES[1], "Food?": SENTENCES[2]}
    records = [RECORD | {"condition": question, "references": [answer]} for question, answer in asked.items()]
    taught.examples = lambda count: (task, records, [taught.objective.encode(task, r) for r in records])
    taught.overfit(tmp_path / "model")

    summarizer = ConditionalSummarizer.load(tmp_path / "model", "fp32")

    assert summarizer.summarize(records, task.prompt, Decoding(quote=True)) == [*asked.values()]


@pytest.mark.parametrize("other", [{"num_beams": 2}, {"no_repeat_ngram_size": 3}, {"backend": "ctranslate2"}])
def test_settings_that_it_would_ignore_are_refused(other):
    with pytest.raises(CondsumError, match="quote is greedy"):
        EvaluateParameters.check({"quote": True, **other})
