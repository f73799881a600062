"""LoRA (Hu et al., 2022), by peft: the model is frozen, and each linear layer gains a low-rank update."""

import warnings
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from condsum_lib.errors import CondsumError
from condsum_lib.support.pretrained import load_pretrained


def lora_config(rank: int) -> Any:
    from peft import LoraConfig

    return LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")


def add_adapters(model: Any, rank: int, seed: int, train_embeddings: bool) -> None:
    """Change the model in place. Its state, and so a checkpoint, then holds only what trains."""
    from peft import inject_adapter_in_model

    with torch.random.fork_rng():
        torch.manual_seed(seed)  # so that workers start alike
        try:
            inject_adapter_in_model(lora_config(rank), model)
        except ValueError as error:
            raise CondsumError(f"peft cannot adapt this model. Leave out lora_rank. {error}") from error
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data = weight.data.float()  # small updates would round away in bf16
    if train_embeddings:
        for table in (model.get_input_embeddings(), model.get_output_embeddings()):
            table.requires_grad_()


def with_saved_adapter(model: Any, name: str) -> Any:
    """A plain model that computes what this one does with the adapter, and so takes every fast path."""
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


def merged_copy(model: Any) -> Any:
    """A copy in fp32 with each update added to its layer, which transformers loads without peft."""
    from peft.tuners.lora import LoraLayer

    device = model.device
    plain = deepcopy(model.cpu()).float()  # a GPU may have no room for two
    model.to(device)
    # Inner layers go first, since a mixture of experts has adapters within adapters.
    for name, layer in reversed(list(plain.named_modules())):
        if isinstance(layer, LoraLayer):
            layer.merge()
            plain.set_submodule(name, layer.get_base_layer())
    return plain


def store_only_trained_weights(module: nn.Module) -> None:
    def frozen(prefix: str) -> dict[str, Tensor]:
        weights = module.named_parameters(remove_duplicate=False)
        return {prefix + name: weight.detach() for name, weight in weights if not weight.requires_grad}

    def leave_out(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: object) -> None:
        for name in frozen(prefix):
            del state[name]

    def fill_in(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: object) -> None:
        state.update(frozen(prefix))

    module.register_state_dict_post_hook(leave_out)
    module.register_load_state_dict_pre_hook(fill_in)
