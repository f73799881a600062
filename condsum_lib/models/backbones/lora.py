"""LoRA (Hu et al., 2022), by peft: the model is frozen, and each linear layer gains a low-rank update."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from condsum_lib.errors import CondsumError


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
