"""Random weights in the shapes of published models, for machines with no network."""

from collections import Counter
from pathlib import Path
from string import printable
from typing import Any

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, PreTrainedTokenizerFast

from condsum_lib.data.demo import demo_corpus
from condsum_lib.data.tokens import all_text
from condsum_lib.support.files import replacing

RANDOM_WORDS = [f"w{number}" for number in range(2000)]
_DEMO_WORDS = 300

_SPECIAL = {"pad": "<pad>", "eos": "</s>", "unk": "<unk>", "bos": "<s>", "mask": "<mask>"}
_PAD, _EOS, _BOS = 0, 1, 3  # their places above


def _t5(width: int, layers: int, heads: int, feed_forward: int, **other: Any) -> dict[str, Any]:
    sizes = {"d_model": width, "num_layers": layers, "num_heads": heads, "d_ff": feed_forward}
    return {"model_type": "t5", "decoder_start_token_id": _PAD, **sizes, **other}


def _bart(width: int, layers: int, heads: int, feed_forward: int, **other: Any) -> dict[str, Any]:
    per_stack = {"layers": layers, "attention_heads": heads, "ffn_dim": feed_forward}
    sizes = {f"{stack}_{name}": size for stack in ("encoder", "decoder") for name, size in per_stack.items()}
    tokens = {"decoder_start_token_id": _EOS, "bos_token_id": _BOS}
    return {"model_type": "bart", "d_model": width, **sizes, **tokens, **other}


def _llama(width: int, layers: int, heads: int, feed_forward: int, **other: Any) -> dict[str, Any]:
    sizes = {"hidden_size": width, "num_hidden_layers": layers, "intermediate_size": feed_forward}
    attention = {"num_attention_heads": heads, "num_key_value_heads": heads // 3}
    return {"model_type": "llama", **sizes, **attention, **other}


_BART_DROPOUT = {"attention_dropout": 0.1, "activation_dropout": 0.1}
_FLAN = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
_LED = {
    "model_type": "led",
    "vocab_size": 50_265,
    "attention_window": 1024,
    "max_encoder_position_embeddings": 16_384,
    "max_decoder_position_embeddings": 1024,
}
_SMOLLM = {"vocab_size": 49_152, "max_position_embeddings": 8192, "tie_word_embeddings": True}

# Each model's family; its width, layers, heads and feed-forward width; and the rest of its config.
_SHAPES: dict[str, tuple[Any, tuple[int, int, int, int], dict[str, Any]]] = {
    "google-t5/t5-small": (_t5, (512, 6, 8, 2048), {}),
    "google-t5/t5-base": (_t5, (768, 12, 12, 3072), {}),
    "google/flan-t5-small": (_t5, (512, 8, 6, 1024), _FLAN),
    "facebook/bart-base": (_bart, (768, 6, 12, 3072), _BART_DROPOUT),
    "facebook/bart-large": (_bart, (1024, 12, 16, 4096), _BART_DROPOUT),
    "allenai/led-base-16384": (_bart, (768, 6, 12, 3072), _LED),
    "HuggingFaceTB/SmolLM2-135M-Instruct": (_llama, (576, 30, 9, 1536), _SMOLLM),
}
_SHRUNK = (24, 1, 3, 32)


def random_model(name: str, parent: Path, shrunk: bool = False) -> str:
    """A folder under `parent` with that model's shape. A shrunk one keeps its positions, and little else."""
    folder = parent / Path(name).name
    if not folder.exists():
        family, sizes, other = _SHAPES[name]
        tokenizer = _word_tokenizer(adds_bos=family is _bart)
        settings = family(*(_SHRUNK if shrunk else sizes), **other)
        if shrunk:
            settings["vocab_size"] = len(tokenizer)
            if "attention_window" in settings:  # LED pads every source to it
                settings["attention_window"] = 32
        config = AutoConfig.for_model(**settings, pad_token_id=_PAD, eos_token_id=_EOS)
        torch.manual_seed(0)
        auto_model = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
        with replacing(folder) as draft:
            auto_model.from_config(config).save_pretrained(draft)
            tokenizer.save_pretrained(draft)
    return str(folder)


def _word_tokenizer(adds_bos: bool) -> PreTrainedTokenizerFast:
    """A token for each random word, and for each of the demo's commonest. Other words are spelt out."""
    records = demo_corpus(0)["demo_facets"]["train"]
    common = Counter(word for record in records for word in all_text(record).split()).most_common(_DEMO_WORDS)
    letters = [prefix + letter for letter in printable.strip() for prefix in ("", "##")]
    pieces = dict.fromkeys([*_SPECIAL.values(), *RANDOM_WORDS, *dict(common), *letters])
    vocabulary = {piece: token for token, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>" if adds_bos else "$A </s>", special_tokens=[("</s>", _EOS), ("<s>", _BOS)]
    )
    tokenizer.add_tokens(["\n"])
    special = {f"{role}_token": token for role, token in _SPECIAL.items()}
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)
