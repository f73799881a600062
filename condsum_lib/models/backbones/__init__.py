"""Encoder-decoders and decoder-only models behind one small interface, and how a checkpoint becomes one."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from transformers import (
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    BitsAndBytesConfig,
    PretrainedConfig,
)

from condsum_lib.config.training import Precision, TrainingParameters
from condsum_lib.data.records import each
from condsum_lib.data.tasks import training_tasks
from condsum_lib.data.tokens import add_characters, unknown_characters
from condsum_lib.errors import CondsumError
from condsum_lib.models.backbones import lora
from condsum_lib.models.backbones.base import Backbone
from condsum_lib.models.backbones.decoder_only import DecoderOnly
from condsum_lib.models.backbones.fast.attention import ATTENTION
from condsum_lib.models.backbones.fast.cpu import transpose_weights
from condsum_lib.models.backbones.seq2seq import Led, PlainEncoderDecoder, T5OrBart, led_from_bart
from condsum_lib.support.devices import compute_dtype, default_device
from condsum_lib.support.pretrained import adapter_base, base_of, load_config, load_pretrained, load_tokenizer

_FAMILIES: dict[str, type[Backbone]] = {"t5": T5OrBart, "bart": T5OrBart, "led": Led}

_NOISE = 0.5  # as a share of the embeddings' spread


def training_backbone(params: TrainingParameters, as_led: bool = False) -> Backbone:
    """Weights that train are fp32, whatever the checkpoint stores. It computes in `params.precision`."""
    params.require_resolved()
    dtype = compute_dtype(params.precision)
    # New characters' embeddings must train, and FSDP shards weights of one type.
    only_adapters_train = params.lora_rank and not params.add_characters and not params.accelerate_config
    stored, in_4bit = dtype if only_adapters_train else torch.float32, params.load_in_4bit
    model = _load_model(params.model, stored, params.dropout, as_led, in_4bit)
    if not (params.lora_rank or lora.is_plain(model)):
        raise CondsumError(
            f"Only adapters can train on {params.model}, as on any quantized model. Set lora_rank."
        )
    if _has_vision(model.config):
        model.requires_grad_(False)
        for part in (model.get_decoder(), model.get_output_embeddings()) if not params.lora_rank else ():
            part.requires_grad_()
    tokenizer = load_tokenizer(params.model)
    has_new_tokens = params.add_characters and _learn_characters(model, tokenizer, params)
    if params.lora_rank:
        lora.add_adapters(model, params.lora_rank, params.seed, train_embeddings=has_new_tokens)
    backbone = _checked_backbone(model, tokenizer, dtype)
    if params.gradient_checkpointing:
        # Transformers renamed this within the range of versions that we support.
        getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)()
    if params.compile_model:
        backbone.compile_stacks()
    elif params.cuda_graphs and not params.gradient_checkpointing and isinstance(backbone, T5OrBart):
        backbone.replay_as_graphs()
    return backbone


def inference_backbone(name: str | Path, precision: Precision, in_4bit: bool = False) -> Backbone:
    dtype = compute_dtype(precision)
    model = _load_model(str(name), dtype, in_4bit=in_4bit)
    if _family(model.config) is T5OrBart:
        transpose_weights(model)
    return _checked_backbone(model, load_tokenizer(name), dtype).eval()


def fetch_model(name: str) -> None:
    """Download all that loading a model reads. Its weights are checked, but take no memory."""
    config, base = load_config(name), base_of(name)
    load_pretrained(_auto_class(config).from_pretrained, base, config=config, device_map="meta")
    load_tokenizer(name)
    if base != name:
        from peft import load_peft_weights

        load_pretrained(lambda found: load_peft_weights(str(found), device="cpu"), name)


def weight_count(name: str, as_led: bool) -> int:
    """The size of a checkpoint that suits the training. Nothing is downloaded or allocated."""
    name = adapter_base(name) or name
    config = load_pretrained(AutoConfig.from_pretrained, name, local_files_only=True)
    with torch.device("meta"):
        model = _auto_class(config, as_led).from_config(config)
    # `T5Config` always ties the output layer, though Flan-T5 has its own. Only the saved file tells.
    saved, _ = load_pretrained(PretrainedConfig.get_config_dict, name, local_files_only=True)
    has_own_output_layer = False in (saved.get("tie_word_embeddings"), saved.get("scale_decoder_outputs"))
    output_layer = model.get_output_embeddings().weight
    if has_own_output_layer and output_layer is model.get_input_embeddings().weight:
        return model.num_parameters() + output_layer.numel()
    return model.num_parameters()


def _auto_class(config: Any, as_led: bool = False) -> Any:
    if _family(config, as_led) is not DecoderOnly:
        return AutoModelForSeq2SeqLM
    return AutoModelForImageTextToText if _has_vision(config) else AutoModelForCausalLM


def _has_vision(config: Any) -> bool:
    """Such a model stays whole, so that it and its adapters keep the layout that other tools expect."""
    is_whole = any(name.endswith("ForConditionalGeneration") for name in config.architectures or ())
    return is_whole and not config.is_encoder_decoder and type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING


def _family(config: Any, as_led: bool = False) -> type[Backbone]:
    if as_led and config.model_type != "bart":
        raise CondsumError(
            f"as_led turns BART into LED, but {config.name_or_path} is a {config.model_type} model."
        )
    if config.is_encoder_decoder and type(config) in MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
        return _FAMILIES.get(config.model_type, PlainEncoderDecoder)
    is_causal = any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in config.architectures or ())
    if is_causal or _has_vision(config):
        return DecoderOnly
    raise CondsumError(
        f"{config.name_or_path} is a {config.model_type} model, which writes no text. Choose an "
        "encoder-decoder such as T5 or BART, or a decoder-only model."
    )


def _load_model(
    name: str, dtype: torch.dtype, dropout: float | None = None, as_led: bool = False, in_4bit: bool = False
) -> Any:
    config, base = load_config(name), base_of(name)
    if dropout is not None:
        _set_dropout(config, dropout)
    options = {"attn_implementation": ATTENTION if _family(config, as_led) is T5OrBart else None}
    options |= _quantization(config, dtype, in_4bit)
    model = load_pretrained(_auto_class(config).from_pretrained, base, config=config, dtype=dtype, **options)
    for layer in model.modules():  # bitsandbytes would repack its weights into a form that cannot train
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False
    if base != name:
        if len(tokenizer := load_tokenizer(name)) > len(load_tokenizer(base)):
            _make_room(model, tokenizer)
        model = lora.with_saved_adapter(model, name)
    try:
        return (led_from_bart(model).to(dtype).eval() if as_led else model).to(default_device())
    except torch.OutOfMemoryError:
        raise CondsumError(
            f"{name} does not fit on the GPU. Train it with lora_rank and load_in_4bit, or choose a smaller "
            "model."
        ) from None


def _set_dropout(config: Any, dropout: float) -> None:
    for field, value in vars(config).copy().items():
        if isinstance(value, PretrainedConfig):  # T5Gemma's stacks, say, each have their own
            _set_dropout(value, dropout)
        elif re.search("dropout|pdrop", field):
            setattr(config, field, dropout)


def _quantization(config: Any, dtype: torch.dtype, in_4bit: bool) -> dict[str, Any]:
    """QLoRA's settings (Dettmers et al., 2023), unless the checkpoint is stored with its own."""
    stored = getattr(config, "quantization_config", None) or {}
    if not (in_4bit or stored.get("quant_method") == "bitsandbytes"):
        return {}
    if not find_spec("bitsandbytes"):
        raise CondsumError("A model in 4 bits needs bitsandbytes: pip install bitsandbytes")
    nf4 = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
    )
    return {"device_map": default_device(), **({} if stored else {"quantization_config": nf4})}


def _checked_backbone(model: Any, tokenizer: Any, dtype: torch.dtype) -> Backbone:
    backbone = _family(model.config)(model.eval(), tokenizer, dtype)
    backbone.require_own_logits()
    return backbone


def _learn_characters(model: Any, tokenizer: Any, params: TrainingParameters) -> bool:
    """Give both the characters that the training data needs, and say whether any was missing."""
    tasks = training_tasks(params).values()
    records = (row for task in tasks for split in ("train", "validation") for row in each(task.split(split)))
    missing = unknown_characters(tokenizer, records).counts
    if not missing:
        return False
    new_tokens = add_characters(tokenizer, missing)
    _make_room(model, tokenizer)
    # In pretraining, the unknown token stood where these characters did. The noise tells them apart.
    generator = torch.Generator().manual_seed(params.seed)
    for table in (model.get_input_embeddings().weight.data, model.get_output_embeddings().weight.data):
        noise = torch.randn(len(new_tokens), table.shape[1], generator=generator).to(table)
        table[new_tokens] = table[tokenizer.unk_token_id] + _NOISE * table[: new_tokens.start].std(0) * noise
    return True


def _make_room(model: Any, tokenizer: Any) -> None:
    """Give each token an embedding."""
    if len(tokenizer) <= model.get_input_embeddings().num_embeddings:
        return
    # Flan-T5's config says that its output layer is tied. It is not, and resizing would overwrite it.
    declared = model.config.tie_word_embeddings
    is_tied = model.get_output_embeddings().weight is model.get_input_embeddings().weight
    model.config.tie_word_embeddings = is_tied
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.config.tie_word_embeddings = declared
