"""MODABS: one model counts a text's aspects and writes a summary for each.

The summaries follow each other in one decoder sequence, `first <sep> second <sep> last </s>`, on the
pretrained output layer. Slots are not padded, and unused ones are not there at all.
"""

import math
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from pydantic import BaseModel
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from condsum_lib import losses
from condsum_lib.config import ModabsParameters
from condsum_lib.config.training import Precision
from condsum_lib.data import Task
from condsum_lib.data.prompts import aspect_source
from condsum_lib.devices import long_tensor
from condsum_lib.errors import CondsumError
from condsum_lib.files import write_json
from condsum_lib.models.backbones import Backbone
from condsum_lib.models.objective import Objective, Record

LAYOUT_FILE = "modabs.json"
_HEAD_FILE = "count_head.safetensors"
_FORMAT_VERSION = 1


class Layout(BaseModel):
    """What decoding must know of how the model was trained."""

    format_version: int = _FORMAT_VERSION
    max_aspects: int
    max_source_tokens: int
    max_summary_tokens: int
    counts_aspects: bool  # false if λ3 was 0, which leaves the count head untrained


class Source(NamedTuple):
    tokens: list[int]
    sentences: int


class CountHead(nn.Module):
    """Logits for 1 to N aspects, from the decoder's first state and the source's length.

    The paper reads the first state of every summary. Under teacher forcing, later ones have seen the
    earlier summaries, which gives the count away; the very first has seen only the source.

    N unrelated logits learn slowly, so they share one bell curve over log(count), whose centre is predicted.
    It starts at the square root of the number of sentences.
    """

    def __init__(self, hidden: int, max_aspects: int) -> None:
        super().__init__()
        self.from_state = nn.Parameter(torch.zeros(hidden))
        self.from_lengths = nn.Parameter(torch.tensor([0.0, 0.5]))  # log tokens, log sentences
        self.offset = nn.Parameter(torch.zeros(()))
        self.log_sharpness = nn.Parameter(torch.ones(()))
        self.prior = nn.Parameter(torch.zeros(max_aspects))

    def forward(self, first_states: Tensor, lengths: Tensor) -> Tensor:
        states = nn.functional.normalize(first_states.float(), dim=-1)
        centre = states @ self.from_state + lengths.log() @ self.from_lengths + self.offset
        log_counts = torch.arange(1, len(self.prior) + 1, device=states.device).log()
        return self.prior - self.log_sharpness.exp() * (log_counts - centre[:, None]) ** 2


class Modabs(nn.Module):
    """A backbone and a count head."""

    def __init__(self, backbone: Backbone, layout: Layout) -> None:
        super().__init__()
        self.backbone, self.layout = backbone, layout
        self.count_head = CountHead(backbone.model.config.d_model, layout.max_aspects).to(backbone.device)
        tokenizer = backbone.tokenizer
        # A token from pretraining that no text holds, so the vocabulary stays as it is.
        self.separator: int = tokenizer.convert_tokens_to_ids(tokenizer.mask_token or "<extra_id_0>")
        self.max_target_tokens = layout.max_aspects * (layout.max_summary_tokens + 1)
        backbone.require_positions(layout.max_source_tokens, "max_source_tokens")
        backbone.require_positions(self.max_target_tokens + 1, "max_summary_tokens, for every aspect,")

    @classmethod
    def load(cls, folder: Path, precision: Precision) -> Self:
        if not (folder / LAYOUT_FILE).is_file():
            raise CondsumError(f"{folder} holds no MODABS model. Give the model folder of a notebook 04 run.")
        layout = Layout.model_validate_json((folder / LAYOUT_FILE).read_bytes())
        if layout.format_version > _FORMAT_VERSION:
            raise CondsumError(f"{folder} was written by a newer condsum. Upgrade to open it.")
        model = cls(Backbone.for_inference(folder, precision), layout)
        model.count_head.load_state_dict(load_file(folder / _HEAD_FILE))
        return model.eval()

    def save(self, folder: Path) -> None:
        self.backbone.save(folder)
        save_file(self.count_head.state_dict(), folder / _HEAD_FILE)
        write_json(folder / LAYOUT_FILE, self.layout.model_dump())

    def encode_source(self, sentences: Sequence[str]) -> Source:
        text = aspect_source(sentences)
        tokens = self.backbone.tokenizer(text, truncation=True, max_length=self.layout.max_source_tokens)
        return Source(tokens.input_ids, max(1, len(sentences)))

    def encode_slots(self, summaries: Sequence[str]) -> list[list[int]]:
        """Each summary's tokens, closed by the separator or, for the last, by the end token."""
        tokenizer = self.backbone.tokenizer
        closers = [self.separator] * (len(summaries) - 1) + [tokenizer.eos_token_id]
        encoded = tokenizer(list(summaries), add_special_tokens=False).input_ids
        bodies = [[t for t in tokens if t not in (self.separator, closers[-1])] for tokens in encoded]
        limit = self.layout.max_summary_tokens
        return [[*body[:limit], closer] for body, closer in zip(bodies, closers, strict=True)]

    def count_logits(self, first_states: Tensor, sources: Sequence[Source]) -> Tensor:
        lengths = long_tensor([[len(s.tokens), s.sentences] for s in sources], first_states.device)
        return self.count_head(first_states, lengths.float())


class Sample(NamedTuple):
    source: Source
    slots: list[list[int]]


class ModabsObjective(Objective[Sample]):
    """λ1 × summary cross-entropy − λ2 × bounded divergence + λ3 × count cross-entropy (equations 1 to 3)."""

    def __init__(self, params: ModabsParameters, task: Task) -> None:
        super().__init__()
        self.params = params
        self.weights = {
            "summary": params.summary_weight,
            "divergence": -params.divergence_weight,
            "count": params.count_weight,
        }
        limits = {
            "max_aspects": task.max_aspects,
            "max_source_tokens": params.max_source_tokens or task.max_source_tokens,
            "max_summary_tokens": params.max_summary_tokens or task.max_summary_tokens,
        }
        layout = Layout.model_validate({**limits, "counts_aspects": params.count_weight > 0})
        self.model = Modabs(Backbone.for_training(params), layout)

    def encode(self, task: Task, record: Record) -> Sample:
        return Sample(
            self.model.encode_source(record["sentences"]), self.model.encode_slots(record["references"])
        )

    def counts(self, examples: Sequence[Sample]) -> dict[str, int]:
        tokens = sum(len(self._target(example)) for example in examples)
        pairs = sum(math.perm(len(example.slots), 2) for example in examples)
        per_pair = dict.fromkeys(["divergence", "raw_divergence", "saturated"], pairs)
        return {"summary": tokens, "count": len(examples), **per_pair}

    def forward(self, examples: Sequence[Sample]) -> dict[str, Tensor]:
        backbone, params = self.model.backbone, self.params
        sources, targets = [e.source for e in examples], [self._target(e) for e in examples]
        lengths = [len(target) for target in targets]

        states = backbone.teacher_forced([source.tokens for source in sources], targets)  # [token, hidden]
        log_probs = backbone.logits(states).log_softmax(-1)  # [token, vocabulary]
        count_logits = self.model.count_logits(torch.stack([s[0] for s in states.split(lengths)]), sources)

        # With λ2 = 0 the divergence is still logged, but needs no gradient.
        compared = log_probs if params.divergence_weight else log_probs.detach()
        divergence = torch.cat([
            losses.pairwise_divergence(rows[len(backbone.opening) :], [len(slot) for slot in example.slots])
            for rows, example in zip(compared.split(lengths), examples, strict=True)
        ])  # fmt: skip
        bounded = losses.bounded(divergence, params.divergence_limit, params.divergence_scale)

        labels = long_tensor([*chain(*targets)], states.device)
        true_counts = long_tensor([len(example.slots) for example in examples], states.device)
        return {
            "summary": losses.token_cross_entropy(log_probs, labels),
            "divergence": bounded.sum(),
            "count": losses.count_cross_entropy(count_logits, true_counts),
            "raw_divergence": divergence.sum(),
            "saturated": losses.is_saturated(bounded).float().sum(),
        }

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        head_rate = learning_rate * self.params.head_rate_factor
        return [
            {"params": list(self.model.backbone.parameters()), "lr": learning_rate},
            {"params": list(self.model.count_head.parameters()), "lr": head_rate},
        ]

    def save(self, folder: Path) -> None:
        self.model.save(folder)

    def _target(self, example: Sample) -> list[int]:
        return [*self.model.backbone.opening, *chain(*example.slots)]
