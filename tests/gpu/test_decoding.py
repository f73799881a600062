from functools import partial

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, NoRepeatNGramLogitsProcessor

from condsum_lib.config import Decoding
from condsum_lib.models.backbones import inference_backbone
from condsum_lib.models.decoding import decode

pytestmark = pytest.mark.gpu

# Random weights would write one token for ever.
VARIED = {"min_new_tokens": 8, "max_new_tokens": 8, "no_repeat_ngram_size": 2}
# Repeating a token costs them nothing, so beams that differ only in what they repeat would tie exactly.
UNTIED = {**VARIED, "no_repeat_ngram_size": 1, "num_beams": 3}


@pytest.fixture
def sources(workload, model):
    backbone = inference_backbone(model, "fp32")
    texts = [record["documents"][0] for _, record in workload.questions(4)]
    return backbone.tokenizer(texts, truncation=True, max_length=512).input_ids


def after_prompt(size, prompt_length, ids, scores):
    """`generate` would count a decoder-only model's prompt as written, which we do not."""
    return NoRepeatNGramLogitsProcessor(size)(ids[:, prompt_length:], scores)


def generated(model, backbone, sources, no_repeat_ngram_size, **settings):
    """What the stock model writes for each source alone."""
    is_seq2seq = backbone.model.config.is_encoder_decoder
    stock = (AutoModelForSeq2SeqLM if is_seq2seq else AutoModelForCausalLM).from_pretrained(model)
    stock, written = stock.to(backbone.device), []
    for source in sources:
        ids = torch.tensor([source], device=backbone.device)
        start = ids.new_tensor([[backbone.start_token, *backbone.opening]])
        if is_seq2seq:
            inputs = {"input_ids": ids, "decoder_input_ids": start, "forced_eos_token_id": None}
        else:
            inputs = {"input_ids": torch.cat([ids, start], dim=1)}
        if stock.config.model_type == "led":
            inputs["global_attention_mask"] = (torch.arange(len(source)) == 0).long()[None].to(ids.device)
        unrepeated = partial(
            after_prompt, no_repeat_ngram_size, 0 if is_seq2seq else inputs["input_ids"].shape[1]
        )
        written.append(stock.generate(**inputs, **settings, logits_processor=[unrepeated])[0, -8:].tolist())
    return written


def test_greedy_decoding_equals_generate_in_fp32(model, sources):
    backbone = inference_backbone(model, "fp32")

    written = decode(backbone, sources, Decoding(**VARIED))

    assert written == generated(model, backbone, sources, **VARIED)
    assert all(len(set(tokens)) > 2 for tokens in written)


def test_beam_search_equals_generate_in_fp32(model, sources):
    backbone = inference_backbone(model, "fp32")

    written = decode(backbone, sources, Decoding(**UNTIED))

    assert written == generated(model, backbone, sources, **UNTIED)


@torch.inference_mode()
def test_bf16_states_stay_near_fp32_ones(model, sources):
    states = []
    for precision in ("bf16", "fp32"):
        backbone = inference_backbone(model, precision)
        stepper = backbone.stepper(sources, 2)
        stepper.step([backbone.start_token] * len(sources))
        stepper.drop({1})
        states.append(stepper.step([10] * len(stepper.rows)).float())

    assert torch.cosine_similarity(*states).min() > 0.99


@pytest.mark.cuda
@pytest.mark.parametrize("model", ["t5"], indirect=True)
def test_a_full_gpu_halves_the_batch_and_keeps_the_tokens(model, sources, cap_memory, capsys):
    backbone, many = inference_backbone(model, "fp32"), sources * 32

    expected = cap_memory(lambda: decode(backbone, many, Decoding(**VARIED)))

    assert decode(backbone, many, Decoding(**VARIED)) == expected
    assert "Out of memory" in capsys.readouterr().err
