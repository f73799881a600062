"""Everything that we change in a model, and in its process, to suit a CPU. None of it is saved."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.models.t5.modeling_t5 import T5DenseActDense

from condsum_lib.models.backbones.fast.dropout import FastDropout
from condsum_lib.models.backbones.fast.feed_forward import ReluFeedForward
from condsum_lib.models.backbones.fast.memory import reuse_freed_memory


def tune_for_cpu(model: Any) -> None:
    reuse_freed_memory()
    for name, module in list(model.named_modules()):
        if isinstance(module, T5DenseActDense) and isinstance(module.act, nn.ReLU):
            model.set_submodule(name, ReluFeedForward(module).train(module.training))
    for name, module in list(model.named_modules()):
        if type(module) is nn.Dropout:
            model.set_submodule(name, FastDropout(module.p).train(module.training))
    for stack in (model.get_encoder(), model.get_decoder()):
        # A tied output layer already makes this gradient dense. Each lookup need only add its own rows.
        stack.embed_tokens.sparse = stack.embed_tokens.weight is model.lm_head.weight
    for name, module in model.named_modules():
        if model.config.model_type == "t5" and name.endswith(".layer_norm"):
            module.register_forward_hook(_cast_once)


def transpose_weights(model: Any) -> None:
    """Store fp32 weights by input, as products with few rows read them fastest. For inference alone."""
    for module in model.modules():
        if isinstance(module, nn.Linear) and module.weight.is_cpu and module.weight.dtype == torch.float32:
            module.weight.data = module.weight.data.T.contiguous().T


def keep_gradients_dense(model: Any) -> None:
    """For a training that never uses the output layer, and so would be left with a sparse gradient."""
    for module in model.modules():
        if isinstance(module, nn.Embedding):
            module.sparse = False


def _cast_once(module: nn.Module, inputs: object, normed: Tensor) -> Tensor:
    """Only projections read T5's normed states, and autocast would make a copy for each of them."""
    return normed.to(torch.get_autocast_dtype("cpu")) if torch.is_autocast_enabled("cpu") else normed
