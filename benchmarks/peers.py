"""What a researcher would write with transformers, or with TRL."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from tempfile import TemporaryDirectory
from typing import Any

import torch
from datasets import Dataset
from huggingface_hub import constants
from torch import Tensor
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    DataCollatorForSeq2Seq,
    GenerationConfig,
    PrinterCallback,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    TrainerCallback,
)

from benchmarks.timing import now, timed
from condsum_lib import losses
from condsum_lib.config import Decoding, ModabsParameters, MtftParameters
from condsum_lib.config.training import Precision
from condsum_lib.data import Task
from condsum_lib.models.backbones.base import Sequences, padding_mask, without_cudnn_attention
from condsum_lib.models.backbones.fast.cpu import reuse_freed_memory
from condsum_lib.models.backbones.lora import lora_config
from condsum_lib.models.modabs import AspectExample, ModabsObjective
from condsum_lib.models.mtft import Pair
from condsum_lib.support.devices import compute_dtype, default_device, long_tensor, padded
from condsum_lib.support.pretrained import load_pretrained, load_tokenizer


def _stock_model(name: str, dtype: torch.dtype, attention: str | None = None) -> Any:
    model = load_pretrained(
        AutoModelForSeq2SeqLM.from_pretrained, name, dtype=dtype, attn_implementation=attention
    )
    return model.to(default_device())


def _padded_inputs(sources: Sequences, pad: int) -> dict[str, Tensor]:
    mask = padding_mask(sources, default_device())
    return {"input_ids": padded(sources, pad, default_device()), "attention_mask": mask}


class _StepEnds(TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        self.times.append(now())


class _PeerTrainer(ABC):
    """One of transformers' trainers, with dynamic padding and fused AdamW. Only its steps are timed."""

    params: MtftParameters

    @abstractmethod
    def _trainer(self, pairs: Sequence[Pair], **arguments: Any) -> Any: ...

    def __call__(self, pairs: Sequence[Pair]) -> tuple[float, None]:
        params, ends = self.params, _StepEnds()
        # An untimed first step absorbs the Trainer's setting up.
        untimed = [Pair(pairs[0].source[:8], pairs[0].target[:2])] * params.batch_size
        with TemporaryDirectory() as scratch:
            trainer = self._trainer(
                [*untimed, *pairs],
                output_dir=scratch,
                per_device_train_batch_size=params.batch_size,
                learning_rate=params.learning_rate,
                num_train_epochs=1,
                train_sampling_strategy="sequential",
                optim="adamw_torch_fused",
                bf16=compute_dtype(params.precision) == torch.bfloat16,
                use_cpu=not torch.cuda.is_available(),
                save_strategy="no",
                disable_tqdm=True,
            )
            trainer.add_callback(ends)
            trainer.remove_callback(PrinterCallback)
            trainer.train()
        return ends.times[-1] - ends.times[0], None


class StockTrainer(_PeerTrainer):
    """`Seq2SeqTrainer`.

    At its best it has each round's examples sorted by length across tasks, which is at least as tight as its
    own length grouping; no cuDNN attention; and, on a CPU, eager attention and our allocator setting.
    """

    def __init__(self, params: MtftParameters, at_its_best: bool) -> None:
        self.params, self.sorts = params, at_its_best
        attention = None
        if at_its_best and torch.cuda.is_available():
            torch.backends.cuda.enable_cudnn_sdp(False)  # in a process of its own
        elif at_its_best:
            attention = "eager"
            reuse_freed_memory()
        self.model = _stock_model(params.model, torch.float32, attention)
        self.collator = DataCollatorForSeq2Seq(load_tokenizer(params.model), self.model)

    def __call__(self, pairs: Sequence[Pair]) -> tuple[float, None]:
        return super().__call__(sorted(pairs, key=lambda pair: len(pair.source)) if self.sorts else pairs)

    def _trainer(self, pairs: Sequence[Pair], **arguments: Any) -> Any:
        rows = [{"input_ids": source, "labels": target} for source, target in pairs]
        return Seq2SeqTrainer(self.model, Seq2SeqTrainingArguments(**arguments), self.collator, rows)


class TrlTrainer(_PeerTrainer):
    """TRL's `SFTTrainer`, with our LoRA settings and the loss on the answer alone.

    Its gradient checkpointing, which is on by default and slows it, is off, as ours is.
    """

    def __init__(self, params: MtftParameters, rank: int, start_token: int) -> None:
        from peft import get_peft_model

        constants.HF_HUB_DISABLE_TELEMETRY = True  # or TRL would report each round as a training
        self.params, self.start_token, self.tokenizer = params, start_token, load_tokenizer(params.model)
        dtype = compute_dtype(params.precision)
        model = load_pretrained(AutoModelForCausalLM.from_pretrained, params.model, dtype=dtype)
        self.model = get_peft_model(model, lora_config(rank)).to(default_device())

    def _trainer(self, pairs: Sequence[Pair], **arguments: Any) -> Any:
        from trl import SFTConfig, SFTTrainer

        rows = [
            {"input_ids": [*source, self.start_token, *target], "labels": [-100] * (len(source) + 1) + target}
            for source, target in pairs
        ]
        config = SFTConfig(
            **arguments,
            max_length=None,
            dataset_kwargs={"skip_prepare_dataset": True},
            gradient_checkpointing=False,
        )
        return SFTTrainer(
            self.model, config, train_dataset=Dataset.from_list(rows), processing_class=self.tokenizer
        )


class PaddedModabs(ModabsObjective):
    """The same three terms, with the stock model run on N slots of L tokens for every example."""

    def __init__(self, params: ModabsParameters, task: Task) -> None:
        super().__init__(params, task)
        attention = None if torch.cuda.is_available() else "eager"  # the faster one, on each device
        self.model.backbone.model = _stock_model(params.model, torch.float32, attention)

    def forward(self, examples: Sequence[AspectExample]) -> dict[str, Tensor]:
        backbone, settings, params = self.model.backbone, self.model.settings, self.params
        slots, width = settings.max_aspects, settings.max_summary_tokens + 1
        rows = [slot for e in examples for slot in [*e.slots, *[[]] * (slots - len(e.slots))]]
        labels = long_tensor([[*row, *[-100] * (width - len(row))] for row in rows], backbone.device)
        labels = labels.view(len(examples), slots, width)
        sources = [example.source for example in examples]
        with backbone.autocast():
            output = backbone.model(
                **_padded_inputs([source.tokens for source in sources], backbone.tokenizer.pad_token_id),
                decoder_input_ids=backbone.model.prepare_decoder_input_ids_from_labels(labels.flatten(1)),
                output_hidden_states=True,
                use_cache=False,
            )
        log_probs = output.logits.float().log_softmax(-1).unflatten(1, (slots, width))
        divergence = padded_divergence(log_probs, labels != -100)
        count_logits = self.model.count_logits(output.decoder_hidden_states[-1][:, 0], sources)
        counts = long_tensor([len(example.slots) for example in examples], backbone.device)
        return {
            "summary": losses.token_cross_entropy(log_probs.flatten(0, 2), labels.flatten()),
            "divergence": losses.bounded(divergence, params.divergence_limit, params.divergence_scale).sum(),
            "count": losses.count_cross_entropy(count_logits, counts),
        }


def padded_divergence(log_probs: Tensor, is_real: Tensor) -> Tensor:
    """`losses.pairwise_divergence`, for a batch of padded slots: [example, slot, token, vocabulary]."""
    cross = torch.einsum("bitv,bjtv->btij", log_probs.exp(), log_probs)
    compared = torch.einsum("bit,bjt->btij", is_real.float(), is_real.float())
    total = ((cross.diagonal(dim1=2, dim2=3)[..., None] - cross) * compared).sum(1)
    tokens = compared.sum(1)
    is_pair = (tokens > 0) & ~torch.eye(is_real.shape[1], dtype=torch.bool, device=is_real.device)
    return total[is_pair] / tokens[is_pair]


class Generate:
    """`generate`, on the items in their own order."""

    def __init__(self, name: str, precision: Precision, settings: Decoding, batch_size: int = 16) -> None:
        self.model, self.batch_size = _stock_model(name, compute_dtype(precision)), batch_size
        self.settings = settings.model_dump(include=set(GenerationConfig().to_dict()))

    def __call__(self, sources: Sequences) -> tuple[float, list[list[int]]]:
        batches = [sources[i : i + self.batch_size] for i in range(0, len(sources), self.batch_size)]
        return timed(lambda: [row for batch in batches for row in self._batch(batch)])

    @without_cudnn_attention()
    def _batch(self, sources: Sequences) -> list[list[int]]:
        config = self.model.config
        inputs = _padded_inputs(sources, config.pad_token_id)
        stops_early = self.settings["num_beams"] > 1
        rows = self.model.generate(**inputs, **self.settings, early_stopping=stops_early)
        end = config.eos_token_id
        return [row[: row.index(end)] if end in row else row for row in rows[:, 1:].tolist()]
