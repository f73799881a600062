"""LoRA (Hu et al., 2022), by peft: the model is frozen, and each linear layer gains a low-rank update."""

import warnings
from copy import copy, deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from condsum_lib.errors import CondsumError
from condsum_lib.support.paths import without_paths
from condsum_lib.support.pretrained import load_pretrained

ADAPTER_FOLDER = "adapter"  # beside a merged model


def lora_config(rank: int) -> Any:
    from peft import LoraConfig

    return LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")


def add_adapters(model: Any, rank: int, seed: int, train_embeddings: bool) -> None:
    """Change the model in place. Its state, and so a checkpoint, then holds only what trains."""
    from peft import inject_adapter_in_model

    if has_adapters(model):  # they could not be merged, so they go on training
        own = model.peft_config["default"]
        if own.peft_type != "LORA" or own.modules_to_save or own.trainable_token_indices:
            raise CondsumError(
                "Only a plain LoRA adapter can train on a quantized base. Merge this one first."
            )
        if own.r != rank:
            raise CondsumError(f"This model's adapter goes on training, so lora_rank must be {own.r}.")
        for name, weight in model.named_parameters():
            weight.requires_grad_(".lora_" in name)
    else:
        config = lora_config(rank)
        if not model.config.is_encoder_decoder and "vision_config" in model.config.sub_configs:
            (language,) = (name for name, part in model.named_modules() if part is model.get_decoder())
            config.exclude_modules = f"(?!{language}).*"
        with torch.random.fork_rng():
            torch.manual_seed(seed)  # so that workers start alike
            try:
                inject_adapter_in_model(config, model)
            except ValueError as error:
                raise CondsumError(f"peft cannot adapt this model. Leave out lora_rank. {error}") from error
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data = weight.data.float()  # small updates would round away in bf16
    if train_embeddings:
        for table in (model.get_input_embeddings(), model.get_output_embeddings()):
            table.requires_grad_()


def with_saved_adapter(model: Any, name: str) -> Any:
    """A plain model that computes what this one does with the adapter, and so takes every fast path.

    A quantized model keeps the adapter apart, since merging would round it away.
    """
    from peft import PeftModel

    embeddings, output = model.get_input_embeddings(), model.get_output_embeddings()
    declares_ties = getattr(model.config, "tie_word_embeddings", False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(tie_word_embeddings|no longer tied)")
        warnings.filterwarnings("error", ".*missing adapter keys")  # peft would leave those layers unadapted
        try:
            adapted = load_pretrained(partial(PeftModel.from_pretrained, model), name, torch_device="cpu")
            if adapted.active_peft_config.is_prompt_learning:
                raise NotImplementedError("It learns a prompt, and not a change of the weights.")
            if _is_quantized(model):
                return model
            for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
                if hasattr(layer, "base_layer") and embeddings.weight is output.weight:
                    output.weight = deepcopy(output.weight)  # or merging into one would change both
            model = adapted.merge_and_unload()
        except (UserWarning, RuntimeError) as error:
            cause = " ".join(str(error).split())[:300]
            raise CondsumError(f"The adapter {name} cannot be merged into its base model. {cause}") from error
    if model.config.is_encoder_decoder:  # this also ties both stacks' embeddings, which are saved once
        model.config.tie_word_embeddings = declares_ties
    model.name_or_path = ""  # no checkpoint holds these weights
    return model.requires_grad_()


def has_adapters(model: Any) -> bool:
    return hasattr(model, "peft_config")


def is_plain(model: Any) -> bool:
    """Whether each layer's `.weight` is all that it computes with."""
    return not (has_adapters(model) or _is_quantized(model))


def _is_quantized(model: Any) -> bool:
    return getattr(model, "is_quantized", False)


def save(model: Any, tokenizer: Any, folder: Path) -> None:
    """A folder that transformers loads alone: merged weights, or quantized ones with their adapter."""
    # Once transformers has loaded an adapter, the "original format" that it remembers is the adapter's.
    _without_adapters(model).save_pretrained(folder, save_original_format=not model._hf_peft_config_loaded)
    if _is_quantized(model):
        _save_adapter(model, folder)
    elif model.name_or_path:  # or else no checkpoint holds its base
        _save_adapter(model, folder / ADAPTER_FOLDER)
        tokenizer.save_pretrained(folder / ADAPTER_FOLDER)


def _save_adapter(model: Any, folder: Path) -> None:
    """As a `PeftModel` would. The model is not wrapped in one, so that its parts keep their names."""
    from peft import get_peft_model_state_dict

    config, base = copy(model.peft_config["default"]), str(model.name_or_path)
    config.base_model_name_or_path, config.inference_mode = without_paths(base, [base]), True
    config.task_type = "SEQ_2_SEQ_LM" if model.config.is_encoder_decoder else "CAUSAL_LM"
    if isinstance(config.target_modules, set):  # so that the same training gives the same file
        config.target_modules = sorted(config.target_modules)
    config.save_pretrained(folder)
    has_embeddings = model.get_input_embeddings().weight.requires_grad
    weights = get_peft_model_state_dict(model, save_embedding_layers=has_embeddings)
    named = {f"base_model.model.{name}": weight.cpu().clone() for name, weight in weights.items()}
    save_file(named, folder / "adapter_model.safetensors", {"format": "pt"})


def _without_adapters(model: Any) -> Any:
    """A copy that shares all weights but the merged ones. Those are on the CPU, and of their former type."""
    from peft.tuners.tuners_utils import BaseTunerLayer

    is_merged = not _is_quantized(model)
    shared = {id(w): nn.Parameter(w.data, False) if is_merged else w for w in model.parameters()}
    plain = deepcopy(model, shared)
    # Inner layers go first, since a mixture of experts has adapters within adapters.
    for name, layer in reversed(list(plain.named_modules())):
        if isinstance(layer, BaseTunerLayer) and isinstance(layer, nn.Module):
            if is_merged:
                dtype = next(layer.get_base_layer().parameters()).dtype
                for weight in layer.parameters():
                    weight.data = weight.data.to("cpu", torch.float32, copy=True)
                layer.merge()
                layer.to(dtype)
            plain.set_submodule(name, layer.get_base_layer())
    plain._hf_peft_config_loaded = False  # or transformers would save only an adapter that it had loaded
    return plain


def store_only_trained_weights(module: nn.Module) -> None:
    def frozen(prefix: str) -> dict[str, Tensor]:
        weights = module.named_parameters(remove_duplicate=False)
        return {prefix + name: weight.detach() for name, weight in weights if not weight.requires_grad}

    def leave_out(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: object) -> None:
        names = frozen(prefix)
        for key in [*state]:
            if key in names or f"{key.rpartition('.weight.')[0]}.weight" in names:  # a quantized one's scales
                del state[key]

    def fill_in(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: object) -> None:
        state.update(frozen(prefix))

    module.register_state_dict_post_hook(leave_out)
    module.register_load_state_dict_pre_hook(fill_in)
