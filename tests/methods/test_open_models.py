"""Today's open models, as tiny random ones of their architectures, with the real templates that TRL ships."""

import re
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    PreTrainedTokenizerFast,
)

import condsum_lib as cs
from condsum_lib.config import Decoding
from condsum_lib.data import Prompt
from condsum_lib.models import load_summarizer
from condsum_lib.models.backbones import inference_backbone
from condsum_lib.models.chat import source_frame
from condsum_lib.models.decoding import decode
from condsum_lib.models.extractive import ExtractiveSummarizer
from condsum_lib.training.steps import Learner

TEMPLATES = Path(find_spec("trl").origin).with_name("chat_templates")
SIZES = {
    "vocab_size": 320, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "head_dim": 16,
    "num_attention_heads": 2, "num_key_value_heads": 2, "initializer_range": 0.3, "pad_token_id": 0,
}  # fmt: skip
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SLIDING = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
TEXT_AND_VISION = {
    "gemma3": (SLIDING, VISION | {"image_size": 28, "patch_size": 14}),
    "gemma4": (
        SLIDING | {"vocab_size_per_layer_input": 320, "hidden_size_per_layer_input": 8, "global_head_dim": 16,
                   "final_logit_softcapping": 3.0},
        VISION | {"num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 8},
    ),
    "qwen3_5": (
        {"layer_types": ["linear_attention", "full_attention"], "linear_key_head_dim": 8,
         "linear_value_head_dim": 8, "linear_num_key_heads": 2, "linear_num_value_heads": 2},
        {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32},
    ),
    "mistral3": ({"model_type": "mistral"}, VISION | {"model_type": "pixtral", "head_dim": 8}),
}  # fmt: skip
RECORD, PLAIN = (
    {"documents": ["It rained."], "references": ["Rain."]},
    Prompt(name="", template="{documents}"),
)


@pytest.fixture
def checkpoint(tmp_path):
    """Saves a model with a tokenizer of bytes. `ends` are the end tokens of its generation config."""

    def save(template=None, ends=("<eos>",), kind="llama", auto_class=AutoModelForCausalLM, **config):
        text = (TEMPLATES / f"{template}.jinja").read_text() if template else None
        markers = sorted({*re.findall(r"<[|｜]\w[\w▁]*[|｜]?>|<\w+(?:\||_of_turn)>", text or ""), *ends})
        pieces = ["<pad>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
        backend = Tokenizer(models.BPE({piece: token for token, piece in enumerate(pieces)}, []))
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
        named = {"pad_token": "<pad>", "bos_token": "<bos>", "eos_token": ends[0]}
        tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=text, **named)
        tokenizer.add_tokens(markers, special_tokens=True)
        tokenizer.add_tokens(["<think>", "</think>"])
        torch.manual_seed(0)
        model = auto_class.from_config(AutoConfig.for_model(kind, **config or SIZES))
        model.generation_config.update(
            eos_token_id=tokenizer.convert_tokens_to_ids(list(ends)), bos_token_id=tokenizer.bos_token_id
        )
        model.save_pretrained(tmp_path / "pretrained")
        tokenizer.save_pretrained(tmp_path / "pretrained")
        return str(tmp_path / "pretrained")

    return save


def scripted(summarizer, text):
    """Make the model write this text, and then exclamation marks."""
    backbone = summarizer.backbone
    tokens = iter(summarizer.tokenizer(text + "!" * 99, add_special_tokens=False).input_ids)
    backbone.logits = lambda states: 50 * torch.eye(320, device=states.device)[[next(tokens)] * len(states)]
    return summarizer


def prompt_of(folder):
    backbone = load_summarizer(folder, "fp32").backbone
    return backbone.tokenizer.decode([*backbone.source(PLAIN, RECORD, 512, "right"), backbone.start_token])


@pytest.mark.parametrize("num_beams", [1, 2])
@pytest.mark.parametrize("end", ["<|end_of_text|>", "<|eom_id|>", "<|eot_id|>"])
def test_each_declared_end_token_ends_a_summary_but_not_before_its_minimum(checkpoint, end, num_beams):
    folder = checkpoint("llama3_1", ["<|eot_id|>", "<|end_of_text|>", "<|eom_id|>"])

    def summary(**settings):
        summarizer = scripted(load_summarizer(folder, "fp32"), f"Rain.{end}")
        return summarizer.summarize(
            [RECORD], PLAIN, Decoding(max_new_tokens=9, num_beams=num_beams, **settings)
        )

    assert summary() == ["Rain."]
    assert summary(min_new_tokens=9)[0].endswith("!!!")


def test_a_base_model_is_not_given_a_template_that_it_cannot_end(checkpoint, training, tmp_path):
    folder = checkpoint("qwen2_5_base", ["<|endoftext|>"], "qwen2")
    objective = training(model=folder, lora_rank=2).objective
    objective.save(tmp_path / "model")

    assert objective.backbone.tokenizer.decode(objective.backbone.target("Rain.", 9)) == "Rain.<|endoftext|>"
    assert prompt_of(folder) == prompt_of(tmp_path / "model") == "It rained.\n"


def test_an_instruction_tuned_model_keeps_a_template_whose_end_it_does_not_declare(checkpoint, tmp_path):
    folder = Path(checkpoint("gemma", kind="gemma2")).rename(tmp_path / "gemma-2-9b-it")

    assert prompt_of(folder).endswith("It rained.<end_of_turn>\n<start_of_turn>model\n")


@pytest.mark.parametrize(
    ("template", "end", "ending"),
    [
        ("deepseek_r1_distill", "<｜end▁of▁sentence｜>", "<｜Assistant｜><think>\n\n</think>\n\n"),
        ("qwen3_thinking_2507", "<|im_end|>", "assistant\n<think>\n\n</think>\n\n"),
        ("qwen3", "<|im_end|>", "assistant\n<think>\n\n</think>\n\n"),
        ("gptoss", "<|return|>", "assistant<|channel|>final<|message|>"),
        ("llama3", "<|eot_id|>", "assistant<|end_header_id|>\n\n"),
    ],
)
def test_a_prompt_ends_where_the_answer_begins(checkpoint, template, end, ending):
    assert prompt_of(checkpoint(template, [end])).endswith(ending)


@pytest.mark.parametrize(
    ("template", "end", "written", "summary"),
    [
        ("deepseek_r1_distill_v2", "<｜end▁of▁sentence｜>", "<think>Hm.</think>\nRain.", "Rain."),
        ("qwen3", "<|im_end|>", "Hm.</think>Rain.", "Rain."),
        ("qwen3", "<|im_end|>", "<think>Hm.", ""),
        ("gemma4", "<turn|>", "<|channel>thought\nHm.<channel|>Rain.", "Rain."),
    ],
)
def test_thoughts_are_no_part_of_a_summary(checkpoint, template, end, written, summary):
    summarizer = scripted(load_summarizer(checkpoint(template, [end]), "fp32"), written + end)

    assert summarizer.summarize([RECORD], PLAIN, Decoding()) == [summary]


@pytest.mark.parametrize(("template", "end"), [("llama3_2", "<|eot_id|>"), ("gptoss", "<|return|>")])
def test_a_prompt_is_the_same_on_any_day(checkpoint, monkeypatch, template, end):
    class Later(datetime):
        @classmethod
        def now(cls):
            return cls(2099, 1, 1)

    today = prompt_of(folder := checkpoint(template, [end]))
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", Later)

    assert prompt_of(folder) == today


def test_a_templates_tokens_count_towards_what_is_cut(checkpoint):
    loaded = cs.load(folder := checkpoint("llama3_2", ["<|eot_id|>"]))

    assert source_frame(folder, loaded.summarizer.tokenizer) == loaded.summarizer.backbone.frame
    assert [bool(loaded.length_remark({"documents": ["a" * n]}, "x")) for n in (300, 490)] == [False, True]


def uncached(model, tokens, count):
    for _ in range(count):
        ids = torch.tensor([tokens], device=model.device)
        tokens = [*tokens, int(model(ids, use_cache=False).logits[0, -1].argmax())]
    return tokens[-count:]


def test_phi_changes_its_rotations_for_each_source_when_that_passes_the_original_length(checkpoint):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [9.0] * 8, "rope_theta": 100.0}
    lengths = {"max_position_embeddings": 64, "original_max_position_embeddings": 16}
    backbone = inference_backbone(checkpoint(kind="phi3", **SIZES, **lengths, rope_parameters=rope), "fp32")
    sources = [list(range(9, 9 + length)) for length in (3, 11, 13, 15, 20)]
    prompts = [[*source, backbone.start_token] for source in sources]
    beams = {"max_new_tokens": 8, "num_beams": 2}

    assert decode(backbone, sources, Decoding(max_new_tokens=8)) == [
        uncached(backbone.model, prompt, 8) for prompt in prompts
    ]
    assert decode(backbone, sources, Decoding(**beams)) == [
        backbone.model.generate(ids, **beams, use_cache=False)[0, -8:].tolist()
        for ids in (torch.tensor([prompt], device=backbone.device) for prompt in prompts)
    ]


def test_t5gemma_gets_its_template_and_the_dropout_that_is_asked_for(checkpoint, training, tmp_path):
    stacks = {"encoder": SIZES | SLIDING, "decoder": SIZES | SLIDING, "vocab_size": 320}
    folder = checkpoint("gemma", ["<eos>", "<end_of_turn>"], "t5gemma", AutoModelForSeq2SeqLM, **stacks)
    setup = training(model=folder, dropout=0.25)
    backbone = setup.objective.backbone
    asked = [{"role": "user", "content": "It rained."}]
    source = backbone.tokenizer.apply_chat_template(asked, add_generation_prompt=True).input_ids

    assert {layer.p for layer in backbone.modules() if isinstance(layer, torch.nn.Dropout)} == {0.25}
    assert backbone.source(PLAIN, RECORD, 512, "right") == source
    assert backbone.tokenizer.decode(backbone.target("Rain.", 9)) == "Rain.<end_of_turn>"
    backbone.eval().save(tmp_path / "model")
    saved = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "model")
    expected = saved.generate(torch.tensor([source]), max_new_tokens=8)[:, 1:].tolist()
    assert decode(backbone, [source], Decoding(max_new_tokens=8)) == expected
    scorer = training(model=folder, extractive=True).objective.marker
    windows = scorer.windows("", ["Fog."], 64)
    assert ExtractiveSummarizer(scorer).scorer.windows("", ["Fog."], 64) == windows


@pytest.mark.parametrize("lora_rank", [None, 2])
@pytest.mark.parametrize("kind", TEXT_AND_VISION)
def test_a_text_and_vision_model_trains_and_decodes_its_language_model(
    checkpoint, training, tmp_path, kind, lora_rank
):
    text, vision = TEXT_AND_VISION[kind]
    parts = {"text_config": SIZES | text, "vision_config": vision}
    folder = checkpoint(kind=kind, auto_class=AutoModelForImageTextToText, **parts)
    setup = training(model=folder, lora_rank=lora_rank, learning_rate=1e-2)
    records = [RECORD, {"documents": ["Fog."], "references": ["It is foggy."]}]
    examples = [setup.objective.encode(setup.tasks["demo_facets"], record) for record in records]
    learner = Learner(setup.objective, setup.params)
    losses = [learner.step(examples)["loss"].item() for _ in range(4)]
    setup.objective.save(tmp_path / "model")

    before, after = map(AutoModelForImageTextToText.from_pretrained, (folder, tmp_path / "model"))
    changed = [
        name for name, weight in after.named_parameters() if (weight != before.get_parameter(name)).any()
    ]
    trained = [name for name, weight in setup.objective.named_parameters() if weight.requires_grad]
    assert losses[-1] < losses[0]
    assert changed
    assert all("language_model" in name or "lm_head" in name for name in [*changed, *trained])
    backbone, sources = inference_backbone(tmp_path / "model", "fp32"), [list(range(9, 21)), [30, 31]]
    assert decode(backbone, sources, Decoding(max_new_tokens=5, min_new_tokens=5)) == [
        uncached(after, [*source, backbone.start_token], 5) for source in sources
    ]
