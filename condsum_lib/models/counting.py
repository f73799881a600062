"""A backbone that reads a source, and a head that counts its aspects."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from condsum_lib.config import ModabsParameters
from condsum_lib.config.training import Precision
from condsum_lib.data import Task
from condsum_lib.data.aspects import fitting_records
from condsum_lib.data.prompts import aspect_source
from condsum_lib.data.records import Record
from condsum_lib.errors import CondsumError
from condsum_lib.losses import count_cross_entropy
from condsum_lib.models.aspects import AspectSettings
from condsum_lib.models.backbones import inference_backbone, training_backbone
from condsum_lib.models.backbones.base import Backbone
from condsum_lib.models.decoding import in_batches
from condsum_lib.support.devices import long_tensor

_HEAD_FILE = "count_head.safetensors"
_SHARPEST_START = 2.0  # on a sharper curve, the first steps' noise would swamp the other terms' gradients


class EncodedSource(NamedTuple):
    tokens: list[int]
    sentences: int


class CountHead(nn.Module):
    """Logits for 1 to N aspects, from the decoder's first state and the source's length.

    The paper reads the first state of every summary. Under teacher forcing, later ones have seen the
    earlier summaries, which gives the count away; the very first has seen only the source.

    N unrelated logits learn slowly, so they share one bell curve over log(count), whose centre is predicted.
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

    @torch.enable_grad()
    def start_from(self, records: Sequence[Record]) -> None:
        """Fit the count to the number of sentences alone, which a short training has too few steps for."""
        device, fitted = self.prior.device, [self.from_lengths, self.offset, self.log_sharpness, self.prior]
        counts = long_tensor([len(record["references"]) for record in records], device)
        lengths = long_tensor([[1, len(record["sentences"])] for record in records], device).float()
        no_states = torch.zeros(len(records), len(self.from_state), device=device)
        optimizer = torch.optim.LBFGS(fitted, max_iter=50, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            self.zero_grad()
            l2_penalty = self.prior.square().sum() + self.log_sharpness.square()  # for a small dataset
            value = (count_cross_entropy(self(no_states, lengths), counts) + l2_penalty) / len(records)
            value.backward()
            return value

        optimizer.step(loss)
        self.log_sharpness.data.clamp_(max=_SHARPEST_START)
        self.zero_grad()


class CountingModel(nn.Module):
    """All the weights of MODABS, and of the count classifier."""

    def __init__(self, backbone: Backbone, settings: AspectSettings) -> None:
        super().__init__()
        if not backbone.has_states:
            raise CondsumError(
                "The count head needs T5, BART, LED or a decoder-only model, and this is a "
                f"{backbone.model.config.model_type} model."
            )
        self.backbone, self.settings = backbone, settings
        hidden = backbone.config.hidden_size
        self.count_head = CountHead(hidden, settings.max_aspects).to(backbone.device)
        backbone.require_positions(settings.max_source_tokens)

    @classmethod
    def untrained(cls, params: ModabsParameters, task: Task) -> Self:
        model = cls(training_backbone(params, params.as_led), AspectSettings.of(params, task))
        if model.settings.counts_aspects and (records := fitting_records(task)):
            model.count_head.start_from(records)
        return model

    @classmethod
    def load(cls, folder: Path, precision: Precision) -> Self:
        model = cls(inference_backbone(folder, precision), AspectSettings.load(folder))
        model.count_head.load_state_dict(load_file(folder / _HEAD_FILE))
        return model.eval()

    def save(self, folder: Path) -> None:
        self.backbone.save(folder)
        save_file(self.count_head.state_dict(), folder / _HEAD_FILE)
        self.settings.save(folder)

    def parameter_groups(self, learning_rate: float, head_factor: float) -> list[dict[str, Any]]:
        return [
            {"params": list(self.backbone.parameters()), "lr": learning_rate},
            {"params": list(self.count_head.parameters()), "lr": learning_rate * head_factor},
        ]

    def encode_source(self, sentences: Sequence[str]) -> EncodedSource:
        tokens = self.backbone.framed(aspect_source(sentences), self.settings.max_source_tokens)
        return EncodedSource(tokens, len(sentences))

    def first_states(self, sources: Sequence[EncodedSource]) -> Tensor:
        starts = [[self.backbone.start_token]] * len(sources)
        return self.backbone.decoder_states([source.tokens for source in sources], starts)

    def count_logits(self, first_states: Tensor, sources: Sequence[EncodedSource]) -> Tensor:
        lengths = long_tensor([[len(s.tokens), s.sentences] for s in sources], first_states.device)
        return self.count_head(first_states, lengths.float())

    @torch.inference_mode()
    def counts(self, sources: Sequence[EncodedSource]) -> list[int]:
        """The median of each predicted distribution, which minimises the absolute count error."""

        def count_batch(rows: list[int]) -> list[int]:
            batch = [sources[row] for row in rows]
            stepper = self.backbone.stepper([source.tokens for source in batch], max_steps=1)
            first_states = stepper.step([self.backbone.start_token] * len(batch))
            below_half = self.count_logits(first_states, batch).softmax(-1).cumsum(-1) < 0.5
            return (below_half.sum(-1) + 1).tolist()

        return in_batches(self.backbone, [source.tokens for source in sources], count_batch)
