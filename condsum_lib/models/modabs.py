"""MODABS: one model counts a text's aspects and writes a summary for each. Here are its loss and its use."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from condsum_lib import losses
from condsum_lib.config import ModabsParameters
from condsum_lib.config.training import Precision
from condsum_lib.data import Task
from condsum_lib.data.records import Record
from condsum_lib.data.tokens import require_readable, restored
from condsum_lib.losses import Slots, term_counts, term_sums
from condsum_lib.models.aspects import AspectSummarizer
from condsum_lib.models.counting import CountingModel, EncodedSource
from condsum_lib.models.layouts import Summaries, layout_for, within_positions
from condsum_lib.models.objective import Objective
from condsum_lib.support.devices import long_tensor

_TERMS = ("summary", "divergence", "count")
_WIDEST_LOG_SCALE = 3.0  # a term that nears zero would otherwise gain weight without end


class AspectExample(NamedTuple):
    source: EncodedSource
    slots: Summaries


class ModabsObjective(Objective[AspectExample]):
    """λ1 × summary cross-entropy − λ2 × bounded divergence + λ3 × count cross-entropy (equations 1 to 3)."""

    def __init__(self, params: ModabsParameters, task: Task) -> None:
        super().__init__()
        self.params = params
        self.weights = {
            "summary": params.summary_weight,
            "divergence": -params.divergence_weight,
            "count": params.count_weight,
        }
        self.add_extra_terms(params)
        self.model = CountingModel.untrained(params, task)
        if params.max_summary_tokens is None:
            self.model.settings = within_positions(self.model.settings, self.model.backbone)
        self.layout = layout_for(self.model.backbone, self.model.settings)
        zeros = torch.zeros(len(_TERMS), device=self.model.backbone.device)
        self.log_scales = nn.Parameter(zeros, requires_grad=params.learn_weights)

    def encode(self, task: Task, record: Record) -> AspectExample:
        return AspectExample(
            self.model.encode_source(record["sentences"]), self.layout.slots(record["references"])
        )

    def target_text(self, example: AspectExample) -> list[str]:
        return self.model.backbone.tokenizer.batch_decode(self.layout.sequences(example.slots))

    def counts(self, examples: Sequence[AspectExample]) -> dict[str, int]:
        tokens = sum(len(self.layout.target(example.slots)) for example in examples)
        pairs = sum(math.perm(len(example.slots), 2) for example in examples)
        per_pair = dict.fromkeys(["divergence", "raw_divergence", "saturated"], pairs)
        per_text = dict.fromkeys(["count", *self._learned_weights()], len(examples))
        own = term_counts(self.plugins, len(examples), sum(len(slot) for e in examples for slot in e.slots))
        return {"summary": tokens, **per_pair, **per_text, **own}

    def forward(self, examples: Sequence[AspectExample]) -> dict[str, Tensor]:
        sources, texts = [e.source for e in examples], [e.slots for e in examples]
        by_token, first_states = self._teacher_forced(examples)
        states, logits, labels = by_token
        log_probs = logits.log_softmax(-1)
        true_counts = long_tensor([len(slots) for slots in texts], states.device)
        return {
            "summary": losses.token_cross_entropy(log_probs, labels),
            "count": losses.count_cross_entropy(self.model.count_logits(first_states, sources), true_counts),
            **self._divergence(log_probs, texts),
            **self._own_terms(by_token, examples),
            **{name: len(texts) * weight.detach() for name, weight in self._learned_weights().items()},
        }

    def minimised(self, shares: Mapping[str, Tensor], part: float) -> Tensor:
        """A learned weight is λ exp(−s), at a cost of λ s (Kendall, Gal and Cipolla, 2018).

        That needs a positive loss, so the divergence enters as its distance from the limit of 1.
        """
        if not self.params.learn_weights:
            return self.total(shares)
        positive = {**shares, "divergence": part - shares["divergence"]}
        learned = [
            abs(self.weights[term]) * ((-scale).exp() * positive[term] + part * scale)
            for term, scale in self._scales().items()
        ]
        return torch.stack([*learned, *(self.weights[term] * shares[term] for term in self.plugins)]).sum()

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        pretrained, new = self.model.parameter_groups(learning_rate, self.params.head_rate_factor)
        new["params"].append(self.log_scales)
        return [pretrained, new]

    def save(self, folder: Path) -> None:
        self.model.save(folder)

    def _teacher_forced(self, examples: Sequence[AspectExample]) -> tuple[list[Tensor], Tensor]:
        """Each target token's state, logits and label; and each text's first state."""
        texts = [example.slots for example in examples]
        states, first_states = self.layout.teacher_forced([e.source.tokens for e in examples], texts)
        labels = long_tensor([*chain(*map(self.layout.target, texts))], states.device)
        return [states, self.model.backbone.logits(states), labels], first_states

    def _divergence(self, log_probs: Tensor, texts: Sequence[Summaries]) -> dict[str, Tensor]:
        params = self.params
        # With λ2 = 0 the divergence is still logged, but needs no gradient.
        compared = self._by_text(log_probs if params.divergence_weight else log_probs.detach(), texts)
        lengths = ([len(slot) for slot in slots] for slots in texts)
        raw = torch.cat(list(map(losses.pairwise_divergence, compared, lengths)))
        bounded = losses.bounded(raw, params.divergence_limit, params.divergence_scale)
        saturated = losses.is_saturated(bounded).float()
        return {"divergence": bounded.sum(), "raw_divergence": raw.sum(), "saturated": saturated.sum()}

    def _own_terms(self, by_token: Sequence[Tensor], examples: Sequence[AspectExample]) -> dict[str, Tensor]:
        if not self.plugins:
            return {}
        texts = [example.slots for example in examples]

        def slots(by_token: Sequence[Tensor]) -> list[Slots]:
            parts = zip(texts, *(self._by_text(values, texts) for values in by_token), strict=True)
            return [Slots.padded([len(slot) for slot in own], *values) for own, *values in parts]

        return term_sums(self.plugins, slots(by_token), lambda: slots(self._teacher_forced(examples)[0]))

    def _by_text(self, by_token: Tensor, texts: Sequence[Summaries]) -> list[Tensor]:
        """The rows of each text's slots, without any other target token."""
        start = len(self.layout.opening)
        rows = by_token.split([len(self.layout.target(slots)) for slots in texts])
        return [own[start : start + sum(map(len, slots))] for own, slots in zip(rows, texts, strict=True)]

    def _scales(self) -> dict[str, Tensor]:
        return dict(zip(_TERMS, self.log_scales.clamp(-_WIDEST_LOG_SCALE, _WIDEST_LOG_SCALE), strict=True))

    def _learned_weights(self) -> dict[str, Tensor]:
        scales = self._scales() if self.params.learn_weights else {}
        return {f"{term}_weight": abs(self.weights[term]) * (-scale).exp() for term, scale in scales.items()}


class ModabsSummarizer(AspectSummarizer):
    takes_count = True

    def __init__(self, model: CountingModel) -> None:
        super().__init__(model.settings, model.backbone.tokenizer)
        self.model, self.layout = model, layout_for(model.backbone, model.settings)

    @classmethod
    def load(cls, folder: Path, precision: Precision) -> Self:
        return cls(CountingModel.load(folder, precision))

    def _summarize(self, texts: Sequence[Sequence[str]], count: int | None) -> list[list[str]]:
        records = [{"sentences": sentences} for sentences in texts]
        require_readable(self.tokenizer, records)
        sources = list(map(self.model.encode_source, texts))
        counts = [count] * len(sources) if count else None
        if not count and self.settings.counts_aspects:
            counts = self.model.counts(sources)
        written = self.layout.decode([source.tokens for source in sources], counts)
        return [
            [restored(self.tokenizer, self.layout.guard.text(tokens), record) for tokens in summaries]
            for summaries, record in zip(written, records, strict=True)
        ]
