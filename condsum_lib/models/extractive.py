"""Extractive MTFT: the encoder scores each sentence, and the summary is the best set of them.

This is not in the paper. Each training task's targets are the sentences that best match its references.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, layer_norm

from condsum_lib.config import Decoding, MtftParameters
from condsum_lib.config.training import Precision, Truncation
from condsum_lib.data import Prompt, Task
from condsum_lib.data.oracle import oracle_rows
from condsum_lib.data.records import Record
from condsum_lib.data.sentences import document_sentences, language_of, split_words, terms
from condsum_lib.data.tokens import require_readable, to_tokens
from condsum_lib.errors import CondsumError
from condsum_lib.methods import SENTENCE_HEAD
from condsum_lib.models.backbones import inference_backbone, training_backbone
from condsum_lib.models.backbones.base import Backbone
from condsum_lib.models.backbones.fast.cpu import keep_gradients_dense
from condsum_lib.models.backbones.seq2seq import EncoderDecoder
from condsum_lib.models.decoding import in_batches
from condsum_lib.models.mtft import ConditionalSummarizer
from condsum_lib.models.objective import Objective
from condsum_lib.support.devices import long_tensor, padded

_TRAINING_WINDOWS = 3  # of one text, so that a long one cannot fill the memory
_HEAD_RATE_FACTOR = 10


class Window(NamedTuple):
    """The condition, and as many of a text's sentences as fit after it."""

    tokens: list[int]
    sentence_numbers: list[int]  # per token: its sentence in this window, from 1, or else 0
    rows: list[int]  # the sentences' numbers in the text
    total: int  # the text's number of sentences


class SentenceScorer(nn.Module):
    """A logit per sentence, from its mean state, its product with the condition's, and its position."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        if not isinstance(backbone, EncoderDecoder):
            raise CondsumError(
                f"An extractive model needs an encoder, and {backbone.model.config.name_or_path} has none."
            )
        self.backbone = backbone
        width = backbone.model.get_encoder().get_input_embeddings().embedding_dim
        self.head = nn.Linear(2 * width + 2, 1, device=backbone.device)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def windows(self, condition: str, sentences: Sequence[str], limit: int) -> list[Window]:
        """The condition takes half of `limit` at most, and a sentence is cut to the rest."""
        prompt = f"question: {condition} summarize:" if condition else "summarize:"
        *prefix, end = self.backbone.framed(prompt, limit // 2)
        windows = [Window([*prefix], [0] * len(prefix), [], len(sentences))]
        for row, sentence in enumerate(sentences):
            tokens = to_tokens(self.backbone.tokenizer, f" {sentence}")[: limit - len(prefix) - 1]
            if len(windows[-1].tokens) + len(tokens) >= limit:
                windows.append(Window([*prefix], [0] * len(prefix), [], len(sentences)))
            windows[-1].rows.append(row)
            windows[-1].tokens.extend(tokens)
            windows[-1].sentence_numbers.extend([len(windows[-1].rows)] * len(tokens))
        return [window._replace(tokens=[*window.tokens, end]) for window in windows]

    def forward(self, windows: Sequence[Window]) -> Tensor:
        """The logits of each window's sentences, one window after another."""
        device, most = self.backbone.device, max(len(window.rows) for window in windows)
        with self.backbone.autocast():
            states = self.backbone.encode([window.tokens for window in windows]).float()
        # Row 0 of each window's means is the condition's, and padding belongs to no row.
        numbers = padded([[*window.sentence_numbers, -1] for window in windows], -1, device)
        member = (numbers[:, None] == torch.arange(most + 1, device=device)[:, None]).float()
        means = member @ states / member.sum(-1, keepdim=True).clamp(min=1)  # [window, sentence, hidden]
        means = layer_norm(means, states.shape[-1:])
        condition, sentences = means[:, :1], means[:, 1:]
        real = [i * most + place for i, window in enumerate(windows) for place in range(len(window.rows))]
        content = torch.cat([sentences, sentences * condition], -1).flatten(0, 1)[long_tensor(real, device)]
        positions = long_tensor([[row + 1, w.total] for w in windows for row in w.rows], device).view(-1, 2)
        # Scaled so that the head's many weights together move no faster than its two for the position.
        features = torch.cat([content * states.shape[-1] ** -0.5, positions.log()], -1)
        return self.head(features).squeeze(-1)


class LabelledText(NamedTuple):
    windows: list[Window]
    labels: list[int]  # 1 for each of their sentences that the oracle takes


class ExtractiveObjective(Objective[LabelledText]):
    """Binary cross-entropy per sentence, averaged within each text, so that long texts count no more."""

    def __init__(self, params: MtftParameters) -> None:
        super().__init__()
        self.params, self.weights = params, {"summary": 1.0}
        self.marker = SentenceScorer(training_backbone(params))  # stored checkpoints know it by this name
        self.marker.backbone.require_positions(params.max_source_tokens)
        keep_gradients_dense(self.marker)

    def encode(self, task: Task, record: Record) -> LabelledText:
        sentences, terms_of = document_sentences(record), partial(terms, language=language_of(record))
        taken = oracle_rows([*map(terms_of, sentences)], [*map(terms_of, record["references"])])
        windows = self.marker.windows(record["condition"], sentences, self.params.max_source_tokens)
        read = windows[:_TRAINING_WINDOWS]
        return LabelledText(read, [int(row in taken) for window in read for row in window.rows])

    def counts(self, examples: Sequence[LabelledText]) -> dict[str, int]:
        return {"summary": len(examples)}

    def forward(self, examples: Sequence[LabelledText]) -> dict[str, Tensor]:
        logits = self.marker([window for example in examples for window in example.windows])
        labels = long_tensor([label for example in examples for label in example.labels], logits.device)
        sizes = long_tensor([len(e.labels) for e in examples for _ in e.labels], logits.device)
        losses = binary_cross_entropy_with_logits(logits, labels.float(), reduction="none")
        return {"summary": (losses / sizes).sum()}

    def parameter_groups(self, learning_rate: float) -> list[dict[str, object]]:
        return [
            {"params": list(self.marker.backbone.parameters()), "lr": learning_rate},
            {"params": list(self.marker.head.parameters()), "lr": learning_rate * _HEAD_RATE_FACTOR},
        ]

    def save(self, folder: Path) -> None:
        self.marker.backbone.save(folder)
        save_file(self.marker.head.state_dict(), folder / SENTENCE_HEAD)


class ExtractiveSummarizer(ConditionalSummarizer):
    """Reads the whole source, a window at a time. Of the decoding settings, it uses only `recall_weight`."""

    def __init__(self, scorer: SentenceScorer) -> None:
        # It trained with no chat template, and so gets none.
        self.scorer, self.backbone, self.tokenizer = scorer, scorer.backbone, scorer.backbone.tokenizer

    @classmethod
    def load(cls, model: str | Path, precision: Precision = "auto") -> Self:
        scorer = SentenceScorer(inference_backbone(model, precision))
        scorer.head.load_state_dict(load_file(Path(model, SENTENCE_HEAD)))
        return cls(scorer.eval())

    def summarize(
        self,
        records: Iterable[Record],
        prompt: Prompt,
        decoding: Decoding,
        max_source_tokens: int = 512,
        truncation: Truncation = "right",
        sources: Sequence[list[int]] = (),
    ) -> list[str]:
        records = list(records)
        documents = [document_sentences(record) for record in records]  # this refuses a malformed record
        require_readable(self.tokenizer, records)
        conditions = [record.get("condition") or "" for record in records]
        by_document = self.probabilities(list(zip(conditions, documents, strict=True)), max_source_tokens)
        extracts = [
            best_extract(sentences, _smoothed(probabilities), decoding.recall_weight, language_of(record))
            for record, sentences, probabilities in zip(records, documents, by_document, strict=True)
        ]
        return [" ".join(extract) for extract in extracts]

    @torch.inference_mode()
    def probabilities(self, texts: Sequence[tuple[str, Sequence[str]]], limit: int) -> list[list[float]]:
        """For each (condition, sentences), each sentence's probability of being in the summary."""
        self.backbone.require_positions(limit)
        windows = [window for text in texts for window in self.scorer.windows(*text, limit)]

        def by_window(batch: list[int]) -> list[list[float]]:
            values = iter(self.scorer([windows[i] for i in batch]).sigmoid().tolist())
            return [[*islice(values, len(windows[i].rows))] for i in batch]

        in_order = chain(*in_batches(self.backbone, [window.tokens for window in windows], by_window))
        return [[*islice(in_order, len(sentences))] for _, sentences in texts]


def _smoothed(probabilities: Sequence[float]) -> list[float]:
    """People extract runs of sentences, so each shares its probability with its neighbours."""
    padded_ends = [*probabilities[:1], *probabilities, *probabilities[-1:]]
    return [
        0.6 * own + 0.2 * (padded_ends[row] + padded_ends[row + 2]) for row, own in enumerate(probabilities)
    ]


def best_extract(
    sentences: Sequence[str], probabilities: Sequence[float], recall_weight: float, language: str = "en"
) -> list[str]:
    """The likeliest sentences, in source order, as many as give the best expected F over words.

    >>> [best_extract(["A b.", "C d.", "E f."], [0.3, 0.1, 0.9], weight) for weight in (1, 2)]
    [['E f.'], ['A b.', 'E f.']]
    """
    if not sentences:
        return []
    order = np.argsort(-np.array(probabilities), kind="stable")
    lengths = np.array([len(split_words(sentence, language)) for sentence in sentences])[order]
    matches = np.cumsum(lengths * np.array(probabilities)[order])
    count = 1 + np.argmax(matches / (np.cumsum(lengths) + recall_weight**2 * matches[-1]))
    return [sentences[row] for row in sorted(order[:count])]
