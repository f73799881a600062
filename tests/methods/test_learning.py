"""Gradients are right, and models learn what they are shown."""

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from condsum_lib import CondsumError
from condsum_lib.config import Decoding
from condsum_lib.models import load_summarizer
from condsum_lib.training.steps import Learner

KINDS = ["mtft", "modabs"]


@pytest.mark.parametrize("kind", KINDS)
def test_four_parts_of_two_give_the_gradient_of_one_batch_of_eight(training, tiny_model, kind):
    whole, parts = (training(kind, model=tiny_model, batch_size=8, accumulation=n, dropout=0) for n in (1, 4))

    torch.testing.assert_close(parts.gradients(), whole.gradients(), atol=1e-5, rtol=1e-4)


def fits(room):
    def check(module, arguments):
        if len(arguments[0]) > room:
            raise torch.OutOfMemoryError

    return check


def test_running_out_of_memory_halves_the_parts_and_keeps_the_gradient(training):
    roomy, cramped, hopeless = (training(batch_size=8, dropout=0) for _ in range(3))

    cramped.objective.register_forward_pre_hook(fits(3))
    hopeless.objective.register_forward_pre_hook(fits(0))

    torch.testing.assert_close(cramped.gradients(), roomy.gradients(), atol=1e-5, rtol=1e-4)
    with pytest.raises(CondsumError, match="gradient_checkpointing"):
        hopeless.gradients()


def test_validation_survives_a_full_memory(training):
    setup = training(batch_size=8)
    roomy, cramped = (Learner(setup.objective, setup.params) for _ in range(2))
    _, _, examples = setup.examples(8)
    expected = roomy.validate(examples)
    setup.objective.register_forward_pre_hook(fits(3))

    assert cramped.validate(examples) == pytest.approx(expected)
    assert (cramped.micro_batch_size, roomy.micro_batch_size) == (2, 8)


@pytest.mark.slow
def test_a_compiled_model_gives_the_same_gradient(training):
    # Tracing is ours to get right. Generating C++ from the trace is torch's, and takes minutes.
    with torch.compiler.set_stance(force_backend="eager"):
        compiled = training(batch_size=8, dropout=0, compile_model=True).gradients()

    torch.testing.assert_close(compiled, training(batch_size=8, dropout=0).gradients(), atol=1e-5, rtol=1e-4)


def test_weights_are_fp32_whatever_the_checkpoint_stores_or_the_step_computes_in(training, tmp_path):
    halved = training().objective.to(torch.bfloat16)
    halved.save(tmp_path / "halved")
    setup = training(model=str(tmp_path / "halved"), precision="bf16", batch_size=8)

    assert {gradient.dtype for gradient in setup.gradients().values()} == {torch.float32}


@pytest.mark.slow
def test_plain_transformers_reproduces_what_mtft_memorized(training, tiny_model, tmp_path):
    folder = tmp_path / "model"
    task, records = training(model=tiny_model, warmup_epochs=0, memorize=True).overfit(folder)
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer([task.prompt.render(record) for record in records], padding=True, return_tensors="pt")
    expected = [record["references"][0] for record in records]

    plain = tokenizer.batch_decode(model.generate(**inputs, max_new_tokens=60), skip_special_tokens=True)

    assert [text.strip() for text in plain] == expected
    assert load_summarizer(folder, "fp32").summarize(records, task.prompt, Decoding()) == expected


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model": "no/such/folder"}, "Cannot load the model 'no/such/folder'"),
        ({"tasks": ["demo_facet"]}, "Did you mean 'demo_facets'"),
        ({"mixing": "fixed", "weights": {"demo_facets": 1}}, "weights lacks"),
        ({"target_task": "demo_aspects"}, "kind 'aspects'"),
    ],
)
def test_a_bad_setting_is_named(training, settings, cause):
    with pytest.raises(CondsumError, match=cause):
        training(**settings)


def test_a_source_longer_than_barts_positions_is_refused(training, tiny_models):
    with pytest.raises(CondsumError, match="max_source_tokens needs 2,000 positions"):
        training(model=tiny_models["bart"], max_source_tokens=2000)
