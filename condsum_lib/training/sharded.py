"""Learners that divide the model's memory among the workers, as an Accelerate config asks.

Accelerate applies such a config only on GPUs. Calling FSDP and DeepSpeed ourselves runs the same code on a
CPU, where it can be tested.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor
from transformers import GradientCheckpointingLayer

from condsum_lib.config.base import load_yaml
from condsum_lib.config.training import TrainingParameters
from condsum_lib.errors import CondsumError
from condsum_lib.models.backbones.base import Backbone
from condsum_lib.models.objective import Objective
from condsum_lib.support.devices import default_device
from condsum_lib.support.files import resolve
from condsum_lib.training.steps import Learner, add_up_gradients

_SHARDED = ("FSDP", "DEEPSPEED")
_UNSHARDED = ("MULTI_GPU", "MULTI_CPU", "NO", False)  # YAML reads a bare NO as false


def learner_for(
    objective: Objective[Any], params: TrainingParameters, make_another: Callable[[], Objective[Any]]
) -> Learner:
    kind, settings = read_sharding(params)
    if kind == "FSDP":
        return FsdpLearner(objective, params, settings, make_another)
    if kind == "DEEPSPEED":
        return DeepSpeedLearner(objective, params, settings)
    return Learner(objective, params)


def read_sharding(params: TrainingParameters) -> tuple[str | None, dict[str, Any]]:
    """The config's `distributed_type`, and FSDP's settings or DeepSpeed's `zero_optimization`."""
    if not params.accelerate_config:
        return None, {}
    file = resolve(params.accelerate_config)
    try:
        config = load_yaml(file.read_bytes(), file.name)
        kind = config["distributed_type"]
        if kind == "DEEPSPEED":
            settings = _zero_optimization(config["deepspeed_config"])
        else:
            settings = dict(config.get("fsdp_config") or {})
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise CondsumError(f"Cannot read {file} as a file from `accelerate config`: {error!r}") from None
    if advice := _refusal(kind, settings, params):
        raise CondsumError(f"{file}: {advice}.")
    return kind, settings


def _refusal(kind: str, settings: Mapping[str, Any], params: TrainingParameters) -> str | None:
    """What the user must change, if this config cannot be followed."""
    if kind not in (*_SHARDED, *_UNSHARDED):
        return f"condsum has no {kind}. Use FSDP or DEEPSPEED"
    if kind == "DEEPSPEED" and settings.get("stage") not in (1, 2):
        return "use ZeRO stage 1 or 2, or FSDP to shard the weights too"
    if kind == "DEEPSPEED" and not find_spec("deepspeed"):
        return "pip install deepspeed"
    if settings.get("fsdp_offload_params"):
        return "set fsdp_offload_params to false"
    if kind in _SHARDED and getattr(params, "target_task", None):
        return "target_task needs whole gradients, so it cannot be sharded"
    return None


def _zero_optimization(settings: Mapping[str, Any]) -> dict[str, Any]:
    if file := settings.get("deepspeed_config_file"):
        given = json.loads(resolve(file).read_bytes())["zero_optimization"]
        return {name: value for name, value in given.items() if value != "auto"}
    offload = {"device": settings.get("offload_optimizer_device", "none")}
    return {"stage": settings.get("zero_stage", 2), "offload_optimizer": offload}


class _InLockstep(Learner):
    """The workers exchange data within every pass, so all must make the same passes.

    Only the first worker's `state_dict` is whole. A loaded state maps a file, so none of it is kept.
    """

    is_sharded = True

    def _micro_batches(self, examples: Sequence[Any]) -> Iterator[tuple[Sequence[Any], bool]]:
        rank, workers = self.accelerator.process_index, self.accelerator.num_processes
        even = len(examples) // workers * workers
        yield from super()._micro_batches(examples[:even])
        if rest := examples[even:]:  # a worker with none of these repeats one, which does not count
            yield [rest[rank % len(rest)]], rank < len(rest)

    def _reduce_memory_use(self) -> None:
        raise CondsumError("A worker is out of memory. Raise accumulation, or set gradient_checkpointing.")


class FsdpLearner(_InLockstep):
    """Shards the backbone's weights, gradients and moments. The small heads stay whole.

    Its checkpoints are whole too, so a run can go on with other workers, or without FSDP.
    """

    def __init__(
        self,
        objective: Objective[Any],
        params: TrainingParameters,
        settings: Mapping[str, Any],
        make_another: Callable[[], Objective[Any]],
    ) -> None:
        self._make_another = make_another
        model = _plain_backbone(objective).model
        sharded = set(model.parameters())
        self.unsharded = [weight for weight in objective.parameters() if weight not in sharded]
        mesh = init_device_mesh(default_device().type, (torch.distributed.get_world_size(),))
        layers = layers_to_shard(model, str(settings.get("fsdp_transformer_layer_cls_to_wrap") or ""))
        reshards = str(settings.get("fsdp_reshard_after_forward")).upper() not in ("FALSE", "SHARD_GRAD_OP")
        for layer in layers:
            fully_shard(layer, mesh=mesh, reshard_after_forward=reshards)
        fully_shard(objective, mesh=mesh, reshard_after_forward=True, ignored_params=set(self.unsharded))
        super().__init__(objective, params)

    def whole_objective(self) -> Objective[Any]:
        """A copy, since workers that decode make different numbers of passes, and shards need lockstep."""
        whole, shards = self._make_another(), self.objective.state_dict()
        for name, weight in whole.state_dict().items():
            weight.copy_(_gathered(shards[name]))
        return whole

    def _backward(self, loss: Tensor, is_last: bool) -> None:
        (loss * self.accelerator.num_processes).backward()  # FSDP averages over the workers

    def _exchange_gradients(self) -> None:
        for gradient in add_up_gradients(self.unsharded):
            gradient /= self.accelerator.num_processes

    def _update(self) -> Tensor:
        shards = [weight for weight in self.objective.parameters() if isinstance(weight, DTensor)]
        groups = [[w.grad for w in group if w.grad is not None] for group in (shards, self.unsharded)]
        norms = [_gathered(torch.nn.utils.get_total_norm(group)) for group in groups if group]
        norm = torch.stack(norms).norm().to(self.accelerator.device)
        for gradient in (*groups[0], *groups[1]):
            gradient *= (self.params.max_grad_norm / (norm + 1e-6)).clamp(max=1)
        self.optimizer.step()
        return norm

    def state_dict(self) -> dict[str, Any]:
        return _gathered(super().state_dict(), keep=self.accelerator.is_main_process)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        own = self.objective.state_dict()
        weights = {name: _shard_like(own[name], whole) for name, whole in state["objective"].items()}
        if isinstance(optimizer := state["optimizer"], dict):  # torch would move each whole to the device
            optimized = [weight for group in self.optimizer.param_groups for weight in group["params"]]
            for number, moments in optimizer["state"].items():
                moments.update({name: _shard_like(optimized[number], moments[name]) for name in moments})
        super().load_state_dict({**state, "objective": weights})


class DeepSpeedLearner(_InLockstep):
    """ZeRO shards the moments, and at stage 2 the gradients. A checkpoint holds each worker's shard."""

    def __init__(
        self, objective: Objective[Any], params: TrainingParameters, zero: Mapping[str, Any]
    ) -> None:
        import deepspeed

        _plain_backbone(objective)
        super().__init__(objective, params)
        config = {
            "zero_optimization": zero,
            "train_micro_batch_size_per_gpu": 1,  # it only counts with this
            "gradient_clipping": params.max_grad_norm,
            "zero_force_ds_cpu_optimizer": False,
        }
        self.engine, *_ = deepspeed.initialize(model=objective, optimizer=self.optimizer, config=config)
        self._hosts = torch.distributed.new_group(backend="gloo")  # NCCL would gather the shards on a GPU

    def _forward(self, micro_batch: Sequence[Any]) -> dict[str, Tensor]:
        return self.engine(micro_batch)

    def _backward(self, loss: Tensor, is_last: bool) -> None:
        self.engine.set_gradient_accumulation_boundary(is_last)
        self.engine.backward(loss * self.accelerator.num_processes)  # it averages over the workers

    def _exchange_gradients(self) -> None:
        """The last backward pass has done it."""

    def _update(self) -> Tensor:
        self.engine.step()
        return torch.as_tensor(self.engine.get_global_grad_norm())

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        shards = [None] * self.accelerator.num_processes if self.accelerator.is_main_process else None
        torch.distributed.gather_object(_gathered(state["optimizer"]), shards, dst=0, group=self._hosts)
        return {**state, "optimizer": shards}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        shards = state["optimizer"]
        if not isinstance(shards, list) or len(shards) != self.accelerator.num_processes:
            raise CondsumError("This run began with other num_processes or accelerate_config. Use those.")
        super().load_state_dict({**state, "optimizer": deepcopy(shards[self.accelerator.process_index])})
        self.engine.optimizer.refresh_fp32_params()


def layers_to_shard(model: Any, class_names: str) -> list[nn.Module]:
    """The modules of the named classes, or else the model's transformer layers."""
    named = class_names.replace(",", " ").split()
    if not named:  # not `_no_split_modules`, which Accelerate reads: LED has none
        return [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]
    layers = [module for module in model.modules() if type(module).__name__ in named]
    if not layers:
        raise CondsumError(f"fsdp_transformer_layer_cls_to_wrap names no layer of {model.name_or_path}.")
    return layers


def _plain_backbone(objective: Objective[Any]) -> Backbone:
    (backbone,) = objective.backbones()
    backbone.drop_fast_paths()
    return backbone


def _gathered(state: Any, keep: bool = True) -> Any:
    """Whole and on the CPU, one tensor at a time. Every worker must take part, but need not keep them."""
    if isinstance(state, dict):
        return {name: _gathered(value, keep) for name, value in state.items()}
    if not isinstance(state, Tensor):
        return state
    whole = state.full_tensor() if isinstance(state, DTensor) else state
    return whole.cpu() if keep else None


def _shard_like(own: Tensor, whole: Tensor) -> Tensor:
    if isinstance(own, DTensor) and whole.dim():  # AdamW's count of steps has no dimension to shard
        return distribute_tensor(whole, own.device_mesh, own.placements)
    return whole.clone()
