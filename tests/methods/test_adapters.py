"""A PEFT adapter's folder stands wherever a model's does, and gives what peft gives."""

import json
import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from peft import IA3Config, LoraConfig, PeftModel, PromptTuningConfig, get_peft_model
from safetensors.torch import load_file
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    BitsAndBytesConfig,
)

import condsum_lib as cs
from condsum_lib import CondsumError
from condsum_lib.config import Decoding, MtftParameters
from condsum_lib.models.backbones import inference_backbone, weight_count
from condsum_lib.models.decoding import decode
from condsum_lib.study.cli import main
from condsum_lib.study.dry_run import fetch_all, resources
from condsum_lib.support.stamp import content_hash

LINEAR = {"target_modules": "all-linear", "init_lora_weights": False}
BRIEF = {
    "tasks": ["demo_answers"], "epochs": 1, "warmup_epochs": 0, "validation_examples": 1,
    "max_source_tokens": 32,
}  # fmt: skip
KINDS = {
    "lora": lambda: LoraConfig(**LINEAR),
    "dora": lambda: LoraConfig(**LINEAR, use_dora=True),
    "ia3": lambda: IA3Config(init_ia3_weights=False),
    "lora on a tied layer": lambda: LoraConfig(target_modules=["lm_head"], init_lora_weights=False),
}


@pytest.fixture
def bases(tiny_models, tiny_llama):
    return {**tiny_models, "llama": tiny_llama}


def stock(folder):
    is_seq2seq = AutoConfig.from_pretrained(folder).is_encoder_decoder
    return (AutoModelForSeq2SeqLM if is_seq2seq else AutoModelForCausalLM).from_pretrained(folder)


def adapter(base, folder, config=None):
    torch.manual_seed(0)
    get_peft_model(stock(base), config or LoraConfig(**LINEAR, lora_alpha=64)).save_pretrained(folder)
    return folder


def logits(model):
    ids = torch.tensor([[5, 6, 7, 8]], device=model.device)
    targets = {"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
    return model(input_ids=ids, **targets).logits.cpu()


@pytest.mark.filterwarnings("ignore:.*(tie_word_embeddings|save_embedding_layers)")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("family", ["t5", "bart", "llama"])
def test_an_adapter_gives_pefts_logits_also_once_saved_again(bases, tmp_path, family, kind):
    folder = adapter(bases[family], tmp_path / "adapter", KINDS[kind]())
    expected = logits(PeftModel.from_pretrained(stock(bases[family]), folder))

    backbone = inference_backbone(folder, "fp32")
    backbone.save(tmp_path / "saved")

    assert not torch.allclose(expected, logits(stock(bases[family])), atol=1e-2)
    torch.testing.assert_close(logits(backbone.model), expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(logits(stock(tmp_path / "saved")), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["t5", "llama"])
def test_load_and_the_command_write_what_peft_generates(bases, tmp_path, family, capsys):
    folder, text = adapter(bases[family], tmp_path / "adapter"), "The town has a rose garden."
    tokenizer, model = AutoTokenizer.from_pretrained(bases[family]), stock(bases[family])
    prompt = f"news summarize: {text}" + ("<mask>" if family == "llama" else "")
    inputs = tokenizer(prompt, return_tensors="pt", add_special_tokens=family == "t5")
    plain = {"max_new_tokens": 6, "no_repeat_ngram_size": 0, "num_beams": 1}
    tokens = PeftModel.from_pretrained(model, folder).generate(**inputs, **plain, min_length=0)[0, -6:]
    plain["source_contrast"] = 0
    (tmp_path / "text.txt").write_text(text)
    flags = [f"--decoding={name}={value}" for name, value in plain.items()]

    assert main(["summarize", f"--model={folder}", "--task=news", *flags, str(tmp_path / "text.txt")]) == 0

    expected = tokenizer.decode(tokens, skip_special_tokens=True).strip()
    assert expected
    assert (
        capsys.readouterr().out.strip() == cs.load(folder).summarize(text, task="news", **plain) == expected
    )


@pytest.mark.filterwarnings("ignore:.*save_embedding_layers")
def test_an_adapters_own_tokenizer_is_used_with_its_new_tokens(tiny_llama, tmp_path):
    tokenizer, model = AutoTokenizer.from_pretrained(tiny_llama), stock(tiny_llama)
    tokenizer.add_tokens(["µg"])
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    adapted = get_peft_model(model, LoraConfig(**LINEAR))
    adapted.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)

    backbone = inference_backbone(tmp_path, "fp32")

    assert backbone.tokenizer.tokenize("µg") == ["µg"]
    torch.testing.assert_close(logits(backbone.model), logits(adapted), atol=1e-4, rtol=1e-4)


def test_ctranslate2_decodes_with_the_adapter(tiny_models, tmp_path):
    backbone, sources = inference_backbone(adapter(tiny_models["t5"], tmp_path), "fp32"), [[7, 8, 9, 1]]
    ours, converted = (Decoding(max_new_tokens=4, backend=backend) for backend in ("torch", "ctranslate2"))
    unadapted = decode(inference_backbone(tiny_models["t5"], "fp32"), sources, ours)

    assert decode(backbone, sources, converted) == decode(backbone, sources, ours) != unadapted


@pytest.mark.parametrize("lora_rank", [None, 2])
def test_a_training_starts_from_the_adapted_model(training, tiny_models, tmp_path, lora_rank):
    folder = adapter(tiny_models["t5"], tmp_path / "adapter")
    expected = logits(PeftModel.from_pretrained(stock(tiny_models["t5"]), folder))
    setup = training(model=str(folder), lora_rank=lora_rank, **BRIEF)
    model = setup.objective.backbone.model.eval()
    torch.testing.assert_close(logits(model), expected, atol=1e-4, rtol=1e-4)

    run = setup.fit()

    assert all(weight.requires_grad for weight in model.parameters()) == (lora_rank is None)
    assert not torch.allclose(logits(model.eval()), expected, atol=1e-3)
    torch.testing.assert_close(logits(stock(run.model_dir)), logits(model), atol=1e-4, rtol=1e-4)


def test_an_adapter_that_cannot_be_used_is_refused_with_the_cause(bases, tmp_path):
    def refusal(config=None, **changes):
        shutil.rmtree(tmp_path / "adapter", ignore_errors=True)
        file = adapter(bases["t5"], tmp_path / "adapter", config) / "adapter_config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))
        with pytest.raises(CondsumError) as caught:
            cs.load(file.parent)
        return str(caught.value)

    assert "must name a whole model" in refusal(base_model_name_or_path=None)
    assert "must name a whole model" in refusal(base_model_name_or_path=str(tmp_path / "adapter"))
    assert "names its base. Cannot load" in refusal(base_model_name_or_path=str(tmp_path / "gone"))
    assert "size mismatch" in refusal(r=3)
    assert "missing adapter keys" in refusal(base_model_name_or_path=bases["bart"], target_modules=["fc1"])
    assert "learns a prompt" in refusal(PromptTuningConfig(task_type="SEQ_2_SEQ_LM", num_virtual_tokens=2))


def test_an_adapter_is_built_with_scored_and_outdated_by_its_base(tiny_models, out_dir, tmp_path):
    base = shutil.copytree(tiny_models["t5"], tmp_path / "base")
    folder = str(adapter(base, tmp_path / "adapter"))
    cs.build(out_dir=str(tmp_path / "built"), tokenizer=folder, datasets=["demo_facets"])
    settings = {"test_items": 2, "validation_items": 2, "max_new_tokens": 3}
    scores = cs.evaluate(out_dir=str(out_dir), runs=None, systems={"tuned": folder}, **settings)
    before = content_hash(tmp_path / "adapter")
    (base / "model.safetensors").write_bytes(b"other weights")

    assert "tuned" in set(scores["system"])
    assert content_hash(tmp_path / "adapter") != before


def test_a_dry_run_and_fetch_know_an_adapters_base(tiny_models, tmp_path):
    base = shutil.copytree(tiny_models["t5"], tmp_path / "base")
    folder = str(adapter(base, tmp_path / "adapter"))
    stages = [SimpleNamespace(params=MtftParameters(model=folder, truncation="right"))]

    assert [found.is_here for found in resources(stages)] == [True, True]
    assert weight_count(folder, as_led=False) == weight_count(str(base), as_led=False)
    fetch_all(stages)
    (base / "model.safetensors").unlink()
    assert [found.is_here for found in resources(stages)] == [True, False]
    with pytest.raises(CondsumError, match="still lacks"):
        fetch_all(stages)


def with_random_updates(backbone):
    torch.manual_seed(0)
    for weight in backbone.parameters():
        if weight.requires_grad:
            weight.data += 0.05 * torch.randn_like(weight)
    return backbone.eval()


@pytest.mark.parametrize("family", ["t5", "llama"])
def test_a_lora_run_holds_its_adapter_beside_the_merged_weights(training, bases, tmp_path, family):
    backbone = with_random_updates(training(model=bases[family], lora_rank=2).objective.backbone)
    expected = logits(backbone.model)

    backbone.save(tmp_path / "model")

    adapted = PeftModel.from_pretrained(stock(bases[family]), tmp_path / "model/adapter")
    for model in (adapted, stock(tmp_path / "model"), backbone.model):
        torch.testing.assert_close(logits(model), expected, atol=1e-4, rtol=1e-4)
    assert str(Path(bases[family]).parent) not in (tmp_path / "model/adapter/adapter_config.json").read_text()


def test_merged_weights_keep_the_type_that_they_were_held_in(training, tiny_llama, tmp_path):
    training(model=tiny_llama, lora_rank=2, precision="bf16").objective.save(tmp_path)

    assert {weight.dtype for weight in load_file(tmp_path / "model.safetensors").values()} == {torch.bfloat16}


@pytest.mark.slow
@pytest.mark.parametrize(("family", "precision"), [("t5", "fp32"), ("llama", "bf16")])
def test_a_model_in_4_bits_trains_and_its_run_loads_and_trains_on(training, bases, family, precision):
    settings = {"precision": precision, "lora_rank": 2, **BRIEF}
    setup = training(model=bases[family], load_in_4bit=True, learning_rate=1e-2, **settings)
    model = setup.objective.backbone.model
    before = logits(model.eval())

    run = setup.fit()

    after = logits(model.eval())
    close = partial(torch.testing.assert_close, atol=1e-4 if precision == "fp32" else 0.02, rtol=0)
    assert not torch.allclose(after, before, atol=0.05)
    assert all("lora_" in name for name in setup.objective.backbone.state_dict() if "rotary" not in name)
    assert torch.uint8 in {weight.dtype for weight in load_file(run.model_dir / "model.safetensors").values()}
    close(logits(inference_backbone(run.model_dir, precision).model), after)
    close(logits(stock(run.model_dir)), after, atol=0.04)  # on a CPU, bitsandbytes then computes in bf16
    continued = training(model=str(run.path), **settings)
    close(logits(continued.objective.backbone.model.eval()), after)
    reloaded = inference_backbone(continued.fit().model_dir, precision).model
    close(logits(reloaded), logits(continued.objective.backbone.model.eval()))
    assert not torch.equal(logits(reloaded), after)
    with pytest.raises(CondsumError, match="Set lora_rank"):
        training(model=str(run.path))
    with pytest.raises(CondsumError, match="lora_rank must be 2"):
        training(model=str(run.path), lora_rank=4)


def test_an_adapter_stays_apart_from_a_quantized_base(tiny_llama, tmp_path):
    in_4bit = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    AutoModelForCausalLM.from_pretrained(tiny_llama, quantization_config=in_4bit).save_pretrained(
        tmp_path / "base"
    )
    AutoTokenizer.from_pretrained(tiny_llama).save_pretrained(tmp_path / "base")
    folder = adapter(tmp_path / "base", tmp_path / "adapter")

    expected = logits(PeftModel.from_pretrained(stock(tmp_path / "base"), folder))
    torch.testing.assert_close(logits(inference_backbone(folder, "fp32").model), expected, atol=0.02, rtol=0)
