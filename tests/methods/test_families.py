"""Every family of model trains, with or without LoRA, and what it saves is a plain checkpoint."""

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from condsum_lib import CondsumError
from condsum_lib.config import Decoding
from condsum_lib.models import ConditionalSummarizer, load_summarizer
from condsum_lib.models.backbones import inference_backbone
from condsum_lib.models.backbones.decoder_only import DecoderOnly
from condsum_lib.models.backbones.seq2seq import led_from_bart
from condsum_lib.models.decoding import decode
from condsum_lib.training.steps import Learner

TOKENS = {"vocab_size": 301, "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 3}
CAUSAL = {
    "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2,
    "num_key_value_heads": 2, "initializer_range": 0.5,
}  # fmt: skip
SEQ2SEQ = {
    "mt5": {"d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 2, "num_heads": 4},
    "pegasus": {
        "d_model": 64, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64,
        "scale_embedding": True, "init_std": 0.1,
    },
}  # fmt: skip


def saved(folder, auto_class, tokenizer, kind, **settings):
    torch.manual_seed(0)
    auto_class.from_config(AutoConfig.for_model(kind, **TOKENS | settings)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def family(request, tiny_models, narrow_bart, tiny_llama, tmp_path):
    name, folder = request.param, tmp_path / "pretrained"
    if name in SEQ2SEQ:
        settings = {**SEQ2SEQ[name], "decoder_start_token_id": 0}
        return saved(folder, AutoModelForSeq2SeqLM, tiny_models["t5"], name, **settings)
    if name == "led":
        led_from_bart(AutoModelForSeq2SeqLM.from_pretrained(narrow_bart)).save_pretrained(folder)
        AutoTokenizer.from_pretrained(narrow_bart).save_pretrained(folder)
        return str(folder)
    if name == "chat":
        settings = {**CAUSAL, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
        settings["eos_token_id"] = [1, 4]  # the second ends a turn
        return saved(
            folder, AutoModelForCausalLM, tiny_llama, "llama", **settings | {"initializer_range": 0.2}
        )
    return tiny_models[name]


def by_transformers(folder, prompt):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    if tokenizer.chat_template:
        inputs = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt"
        )
        model, skipped = AutoModelForCausalLM.from_pretrained(folder), inputs.input_ids.shape[1]
    else:
        inputs = tokenizer(prompt, return_tensors="pt")
        model, skipped = AutoModelForSeq2SeqLM.from_pretrained(folder), 0
        if model.config.model_type == "led":
            inputs["global_attention_mask"] = (torch.arange(inputs.input_ids.shape[1]) == 0)[None].long()
    tokens = model.generate(**inputs, max_new_tokens=40)[0, skipped:]
    return tokenizer.decode(tokens, skip_special_tokens=True).strip()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "lora_rank"),
    [("chat", None), ("chat", 8), ("t5", 8), ("bart", 8), ("led", 8), ("mt5", None), ("pegasus", 8)],
    indirect=["family"],
)
def test_a_family_overfits_and_plain_transformers_reloads_it(training, family, lora_rank, tmp_path):
    setup = training(
        model=family, lora_rank=lora_rank, memorize=True, steps_per_epoch=50, max_target_tokens=40
    )
    task, references = setup.tasks["demo_facets"], ["a rose garden", "the new metro"]
    records = [{"documents": [text], "references": [text]} for text in references]
    examples, learner = (
        [setup.objective.encode(task, r) for r in records],
        Learner(setup.objective, setup.params),
    )
    for _ in range(setup.params.total_steps):
        learner.step(examples)
    setup.objective.save(folder := tmp_path / "model")

    for summarizer in (
        load_summarizer(folder, "fp32"),
        ConditionalSummarizer(setup.objective.backbone.eval()),
    ):
        for beams in (1, 2):
            decoding = Decoding(max_new_tokens=40, num_beams=beams)
            assert (
                summarizer.summarize(records, task.prompt_in(setup.params.prompt_style), decoding)
                == references
            )
    assert [
        by_transformers(folder, task.prompt_in(setup.params.prompt_style).render(record))
        for record in records
    ] == references


def test_a_chat_models_loss_is_on_the_reply_alone(training, tiny_llama):
    setup = training(model=tiny_llama, dropout=0)
    task, (record,), examples = setup.examples(1)
    backbone = setup.objective.backbone
    chat = [
        {"role": "user", "content": task.prompt_in("instruction").render(record)},
        {"role": "assistant", "content": record["references"][0]},
    ]
    whole, asked = (
        backbone.tokenizer.apply_chat_template(turns, return_tensors="pt").input_ids
        for turns in (chat, chat[:1])
    )
    labels = whole.clone()
    labels[:, : asked.shape[1]] = -100

    loss = Learner(setup.objective, setup.params).validate(examples)["loss"]

    assert loss == pytest.approx(backbone.model(whole, labels=labels).loss.item(), rel=1e-5)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("granite", {"logits_scaling": 8.0, "embedding_multiplier": 12.0}),
        ("cohere", {"logit_scale": 0.125}),
        ("gemma2", {"final_logit_softcapping": 2.0, "head_dim": 16}),
    ],
)
def test_logits_that_a_model_scales_or_caps_are_its_own(tiny_llama, tmp_path, monkeypatch, kind, settings):
    folder = saved(tmp_path, AutoModelForCausalLM, tiny_llama, kind, **CAUSAL, **settings)
    backbone = inference_backbone(folder, "fp32")

    ours = backbone.logits(backbone.decoder_states([[5, 6, 7]], [[8, 9]]))
    torch.testing.assert_close(ours, backbone.model(torch.tensor([[5, 6, 7, 8, 9]])).logits[0, 3:])
    monkeypatch.delattr(DecoderOnly, "logits")
    with pytest.raises(CondsumError, match="differ from the model's own"):
        inference_backbone(folder, "fp32")


def test_a_model_with_convolutions_among_its_layers_decodes_as_generate_does(tiny_llama, tmp_path):
    settings = CAUSAL | {"num_hidden_layers": 2, "layer_types": ["conv", "full_attention"]}
    folder = saved(tmp_path, AutoModelForCausalLM, tiny_llama, "lfm2", **settings)
    backbone, sources = inference_backbone(folder, "fp32"), [[5, 6, 7, 8], [9]]

    for source, tokens in zip(
        sources, decode(backbone, sources, Decoding(max_new_tokens=4, num_beams=2)), strict=True
    ):
        prompt = torch.tensor([[*source, backbone.start_token]])
        assert backbone.model.generate(prompt, max_new_tokens=4, num_beams=2)[0, -4:].tolist() == tokens


def test_a_model_that_does_not_read_our_cache_is_refused_before_it_trains(training, tiny_llama, tmp_path):
    settings = {"hidden_size": 32, "num_hidden_layers": 1, "initializer_range": 0.5}
    folder = saved(tmp_path / "mamba", AutoModelForCausalLM, tiny_llama, "mamba", **settings)

    with pytest.raises(CondsumError, match="differ from the model's own"):
        training(model=folder, precision="fp32")
    with pytest.raises(CondsumError, match="Leave out lora_rank"):
        training(model=folder, lora_rank=2)


def test_a_mixture_of_experts_is_saved_with_all_its_adapters_merged(training, tiny_llama, tmp_path):
    folder = saved(
        tmp_path / "experts", AutoModelForCausalLM, tiny_llama, "mixtral", **CAUSAL, num_local_experts=2
    )
    backbone = training(model=folder, lora_rank=2, precision="fp32").objective.backbone.eval()
    for weight in backbone.parameters():
        if weight.requires_grad:
            weight.data.normal_(std=0.1)

    backbone.save(tmp_path / "model")

    tokens = torch.tensor([[5, 6, 7]])
    merged = AutoModelForCausalLM.from_pretrained(tmp_path / "model")
    torch.testing.assert_close(merged(tokens).logits, backbone.model(tokens).logits, atol=1e-3, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "precision"), [("mtft", "bf16"), ("mtft", "fp32"), ("modabs", "fp32")])
def test_a_lora_run_stores_only_what_trains_and_resumes_exactly(
    training, tiny_llama, tmp_path, kind, precision
):
    settings = {
        "model": tiny_llama,
        "lora_rank": 2,
        "precision": precision,
        "steps_per_epoch": 2,
        "dropout": 0.1,
    }
    whole = training(kind, **settings, run_name="whole").fit()
    stored = {}

    def interrupt(run):
        if (file := run.checkpoint_dir / "state.pt").exists():
            stored.update(torch.load(file)["learner"]["objective"])
            raise KeyboardInterrupt

    setup = training(kind, **settings)
    with pytest.raises(KeyboardInterrupt):
        setup.fit(interrupt)
    resumed = training(kind, **settings).fit()

    (backbone,) = setup.objective.backbones()
    assert backbone.model.lm_head.weight.dtype == backbone.dtype
    assert {("lora_" in name, weight.dtype) for name, weight in stored.items() if "backbone" in name} == {
        (True, torch.float32)
    }
    weights = [(folder / "model.safetensors").read_bytes() for folder in (whole.model_dir, resumed.model_dir)]
    assert weights[0] == weights[1]
    assert b"lora_" not in weights[0]
    assert b"base_layer" not in weights[0]


@pytest.mark.slow
def test_modabs_overfits_with_lora(training, tmp_path):
    setup = training("modabs", lora_rank=16, memorize=True, steps_per_epoch=60)
    record = {"sentences": ["a rose garden", "the new metro"], "references": ["garden", "metro"]}
    examples, learner = [setup.objective.encode(None, record)], Learner(setup.objective, setup.params)
    for _ in range(setup.params.total_steps):
        learner.step(examples)
    setup.objective.save(tmp_path)

    assert load_summarizer(tmp_path, "fp32").summarize([record], count=2) == [record["references"]]


@pytest.mark.slow
@pytest.mark.parametrize("mixing", ["progress", "aligned"])
def test_the_mixers_that_probe_the_model_work_with_lora(training, tiny_llama, mixing):
    target = {"target_task": "demo_answers", "target_examples": 2} if mixing == "aligned" else {}
    setup = training(model=tiny_llama, lora_rank=2, mixing=mixing, epochs=1, steps_per_epoch=2, **target)
    first_rates = dict(setup.sampler.rates)
    setup.fit()

    assert setup.sampler.rates != pytest.approx(first_rates)


@pytest.mark.parametrize("family", ["pegasus"], indirect=True)
def test_a_method_refuses_a_model_that_lacks_the_part_that_it_builds_on(training, family, tiny_llama):
    with pytest.raises(CondsumError, match="count head needs T5"):
        training("modabs", model=family)
    with pytest.raises(CondsumError, match="needs an encoder"):
        training(model=tiny_llama, extractive=True)
