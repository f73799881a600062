"""One optimizer step, and one pass over validation examples."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor
from transformers import get_linear_schedule_with_warmup

from condsum_lib.config.training import TrainingParameters
from condsum_lib.errors import CondsumError
from condsum_lib.models.backbones.base import without_cudnn_attention
from condsum_lib.models.objective import Objective
from condsum_lib.runs.folder import device_name
from condsum_lib.support.plugins import blaming
from condsum_lib.support.progress import say


class Learner:
    """An objective with its optimizer and schedule."""

    is_sharded = False

    def __init__(self, objective: Objective[Any], params: TrainingParameters) -> None:
        self.objective, self.params = objective, params
        self.accelerator = Accelerator()
        self.optimizer = torch.optim.AdamW(
            objective.parameter_groups(params.learning_rate), weight_decay=params.weight_decay, fused=True
        )
        ramp_steps = round(params.ramp_share * params.total_steps)
        self.schedule = get_linear_schedule_with_warmup(self.optimizer, ramp_steps, params.total_steps)
        passes = params.accumulation * self.accelerator.num_processes
        self.micro_batch_size = math.ceil(params.batch_size / passes)

    @property
    def room(self) -> str:
        """Names what decides how large a micro-batch fits on this worker."""
        own = f"worker {self.accelerator.process_index} of {self.accelerator.num_processes}"
        return str((own, device_name(), self.params.accumulation, self.params.gradient_checkpointing))

    def step(self, examples: Sequence[Any]) -> dict[str, Tensor]:
        """Learn from one batch. The measures stay on the device, since reading them makes the host wait."""
        means = self.gradients(examples)
        rate = torch.tensor(self.schedule.get_last_lr()[0], dtype=torch.float64)
        self.objective.is_fresh = False
        try:
            norm = self._update()
        except torch.OutOfMemoryError:
            raise CondsumError(
                "The optimizer's state does not fit in memory, whatever the batch. Set lora_rank, or choose "
                "a smaller model."
            ) from None
        self.schedule.step()
        return {"loss": self.objective.total(means), **means, "gradient_norm": norm, "learning_rate": rate}

    def gradients(self, examples: Sequence[Any], dropout: bool = True) -> dict[str, Tensor]:
        """Fill each weight's gradient, and return each term's mean."""
        self.objective.train(dropout)
        means = self._means_within_memory(examples)
        if self.accelerator.num_processes > 1:
            self._exchange_gradients()
        return self._summed_over_workers(means, examples)

    @torch.no_grad()
    def validate(self, examples: Sequence[Any]) -> dict[str, float]:
        self.objective.eval()
        shares = self._means_within_memory(examples)
        means = {term: mean.item() for term, mean in self._summed_over_workers(shares, examples).items()}
        return {"loss": self.objective.total(means), **means}

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name).state_dict() for name in ("objective", "optimizer", "schedule")}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if isinstance(state["optimizer"], list):
            raise CondsumError("This run began under DeepSpeed. Give it the same accelerate_config again.")
        for name in ("objective", "optimizer", "schedule"):
            getattr(self, name).load_state_dict(state[name])

    @without_cudnn_attention()
    def _means_within_memory(self, examples: Sequence[Any]) -> dict[str, Tensor]:
        """Out of memory, start again with smaller micro-batches, as if they had been that size all along."""
        while True:
            self.optimizer.zero_grad()
            try:
                return self._means(examples)
            except torch.OutOfMemoryError:
                pass  # leaving the handler frees the failed pass's tensors
            self._reduce_memory_use()
            torch.manual_seed(torch.initial_seed())  # or dropout would depend on where the pass failed

    def _means(self, examples: Sequence[Any]) -> dict[str, Tensor]:
        """This worker's share of each term's mean over the whole batch."""
        counts, micro_batches = self.objective.counts(examples), list(self._micro_batches(examples))
        means: dict[str, Any] = Counter()
        own = self.params.objective  # a slip in the user's code is shown by its line
        for number, (micro_batch, is_counted) in enumerate(micro_batches, start=1):
            with blaming(f"The objective {own} failed", torch.OutOfMemoryError) if own else nullcontext():
                sums = self._forward(micro_batch)
            for term in sorted((sums.keys() - counts.keys()) | (self.objective.weights.keys() - sums.keys())):
                raise CondsumError(
                    f"The objective's `counts` and `forward` must both give the term {term!r}."
                )
            shares = {term: total * (is_counted / max(1, counts[term])) for term, total in sums.items()}
            if torch.is_grad_enabled():
                loss = self.objective.minimised(shares, is_counted * len(micro_batch) / len(examples))
                self._backward(loss, is_last=number == len(micro_batches))
            means.update({term: share.detach() for term, share in shares.items()})
        return dict(means)

    def _summed_over_workers(self, shares: dict[str, Tensor], examples: Sequence[Any]) -> dict[str, Tensor]:
        if self.accelerator.num_processes == 1:
            return shares
        terms, zero = self.objective.counts(examples), torch.zeros((), device=self.accelerator.device)
        totals = self.accelerator.reduce(torch.stack([shares.get(term, zero) for term in terms]), "sum")
        return dict(zip(terms, totals, strict=True))

    # Sharded training replaces the steps below.

    def whole_objective(self) -> Objective[Any]:
        """The objective with all its present weights on this worker, as decoding needs."""
        return self.objective

    def _micro_batches(self, examples: Sequence[Any]) -> Iterator[tuple[Sequence[Any], bool]]:
        """This worker's micro-batches, each with whether it counts towards the loss."""
        own = examples[self.accelerator.process_index :: self.accelerator.num_processes]
        for start in range(0, len(own), self.micro_batch_size):
            yield own[start : start + self.micro_batch_size], True

    def _forward(self, micro_batch: Sequence[Any]) -> dict[str, Tensor]:
        return self.objective(micro_batch)

    def _backward(self, loss: Tensor, is_last: bool) -> None:
        self.accelerator.backward(loss)

    def _exchange_gradients(self) -> None:
        """Once, after the last micro-batch. DDP would stall if a worker had no example, or no memory."""
        add_up_gradients(self.objective.parameters())

    def _update(self) -> Tensor:
        """Clip and apply the gradient, and return the norm that it had."""
        norm = self.accelerator.clip_grad_norm_(self.objective.parameters(), self.params.max_grad_norm)
        self.optimizer.step()
        return norm

    def _reduce_memory_use(self) -> None:
        if any(backbone.drop_graphs() for backbone in self.objective.backbones()):
            say("Out of memory: going on without CUDA graphs.")
            return
        if self.micro_batch_size == 1:
            raise CondsumError(
                "One example does not fit in memory. Set gradient_checkpointing, lower max_source_tokens, "
                "set lora_rank with load_in_4bit, or choose a smaller model."
            )
        self.micro_batch_size = math.ceil(self.micro_batch_size / 2)
        say(f"Out of memory: each batch now runs in micro-batches of {self.micro_batch_size}.")


def add_up_gradients(weights: Iterable[Tensor]) -> list[Tensor]:
    """Sum each weight's gradient over the workers, in place."""
    gradients = []
    for weight in weights:
        if weight.requires_grad:
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
            gradients.append(weight.grad)
    for exchange in [torch.distributed.all_reduce(gradient, async_op=True) for gradient in gradients]:
        exchange.wait()
    return gradients
