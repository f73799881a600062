"""Cluster and Keywords: BERTopic finds the aspects, then a fine-tuned model summarizes one at a time."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch
from pydantic import TypeAdapter
from torch import Tensor

from condsum_lib.baselines import topics
from condsum_lib.baselines.topics import Trial, search_grid
from condsum_lib.config import Decoding, ModabsParameters
from condsum_lib.config.training import Precision
from condsum_lib.data import Task
from condsum_lib.data.aspects import sentence_aspects
from condsum_lib.data.prompts import aspect_source
from condsum_lib.data.records import Record
from condsum_lib.data.tokens import require_readable, restored
from condsum_lib.losses import token_cross_entropy
from condsum_lib.models.aspects import AspectSettings, AspectSummarizer
from condsum_lib.models.backbones import inference_backbone, training_backbone
from condsum_lib.models.backbones.base import Backbone
from condsum_lib.models.decoding import decode
from condsum_lib.models.mtft import Pair
from condsum_lib.models.objective import Objective
from condsum_lib.runs import Run
from condsum_lib.support.devices import long_tensor
from condsum_lib.support.files import write_json

_SEARCH_FILE, _ENCODER_FOLDER = "grid_search.json", "sentence_encoder"


class TwoStepSummarizer(AspectSummarizer):
    @staticmethod
    @abstractmethod
    def inputs(sentences: Sequence[str], groups: Sequence[Sequence[str]]) -> list[str]:
        """What the model reads for each group of a text's sentences."""

    def __init__(self, settings: AspectSettings, backbone: Backbone, encoder: Any, best: Trial) -> None:
        super().__init__(settings, backbone.tokenizer)
        self.backbone, self.encoder, self.clustering = backbone, encoder, best.settings

    @classmethod
    def load(cls, folder: Path, precision: Precision) -> Self:
        encoder, best = topics.load_encoder(folder / _ENCODER_FOLDER), _trials(folder)[0]
        return cls(AspectSettings.load(folder), inference_backbone(folder, precision), encoder, best)

    def _summarize(self, texts: Sequence[Sequence[str]], count: int | None) -> list[list[str]]:
        records = [{"sentences": sentences} for sentences in texts]
        require_readable(self.tokenizer, records)
        inputs = [self.inputs(text, self._groups(text)) for text in texts]
        sources = [self.backbone.framed(text, self.settings.max_source_tokens) for text in chain(*inputs)]
        decoding = Decoding.check({"max_new_tokens": self.settings.max_summary_tokens, "min_new_tokens": 1})
        summaries = map(self.backbone.text, decode(self.backbone, sources, decoding))
        return [
            self._within_limits(
                restored(self.tokenizer, each, record) for each in islice(summaries, len(own))
            )
            for own, record in zip(inputs, records, strict=True)
        ]

    def _groups(self, sentences: Sequence[str]) -> list[list[str]]:
        text = topics.EmbeddedText(sentences, self.encoder)
        return text.topics(self.clustering, self.settings.max_aspects).groups


class ClusterSummarizer(TwoStepSummarizer):
    picks_sentences = True

    @staticmethod
    def inputs(sentences: Sequence[str], groups: Sequence[Sequence[str]]) -> list[str]:
        return [aspect_source(group) for group in groups]


class KeywordsSummarizer(TwoStepSummarizer):
    @staticmethod
    def inputs(sentences: Sequence[str], groups: Sequence[Sequence[str]]) -> list[str]:
        return [
            f"keywords: {', '.join(words)} {aspect_source(sentences)}" for words in topics.keywords(groups)
        ]


class TwoStepObjective(Objective[list[Pair]]):
    """The single-aspect summarizer learns from the true aspects. Saving it runs BERTopic's grid search."""

    summarizer_class: type[TwoStepSummarizer]

    def __init__(self, params: ModabsParameters, task: Task) -> None:
        super().__init__()
        self.params, self.task, self.weights = params, task, {"summary": 1.0}
        self.settings = settings = AspectSettings.of(params, task)
        self._encoder = [topics.load_encoder(params.sentence_encoder)]  # in a list, so as not to be trained
        self.backbone = training_backbone(params, params.as_led)
        self._longest_target = len(self.backbone.opening) + settings.max_summary_tokens + 1
        self.backbone.require_positions(
            settings.max_source_tokens, self._longest_target, "max_summary_tokens"
        )

    def encode(self, task: Task, record: Record) -> list[Pair]:
        backbone, sentences, references = self.backbone, record["sentences"], record["references"]
        labels = sentence_aspects(record)
        groups = dict(zip(dict.fromkeys(labels), topics.grouped(sentences, labels), strict=True))
        groups.pop(-1, None)  # sentences of no aspect
        inputs = self.summarizer_class.inputs(sentences, list(groups.values()))
        return [
            Pair(
                backbone.framed(text, self.settings.max_source_tokens),
                backbone.target(references[aspect], self._longest_target),
            )
            for text, aspect in zip(inputs, groups, strict=True)
        ]

    def target_text(self, example: list[Pair]) -> list[str]:
        return self.backbone.tokenizer.batch_decode([pair.target for pair in example])

    def counts(self, examples: Sequence[list[Pair]]) -> dict[str, int]:
        return {"summary": len(examples)}

    def forward(self, examples: Sequence[list[Pair]]) -> dict[str, Tensor]:
        sources, targets = zip(*chain(*examples), strict=True)
        log_probs = self.backbone.logits(self.backbone.teacher_forced(sources, targets)).log_softmax(-1)
        labels = long_tensor([*chain(*targets)], log_probs.device)
        lengths = [sum(len(pair.target) for pair in pairs) for pairs in examples]
        by_text = map(token_cross_entropy, log_probs.split(lengths), labels.split(lengths))
        return {"summary": torch.stack([total / n for total, n in zip(by_text, lengths, strict=True)]).sum()}

    def save(self, folder: Path) -> None:
        params, (encoder,) = self.params, self._encoder
        records = self.task.spread("validation", params.validation_examples)
        trials = search_grid(records, encoder, params, self.settings.max_aspects)
        self.backbone.save(folder)
        self.settings.save(folder)
        encoder.save(str(folder / _ENCODER_FOLDER), create_model_card=False)
        write_json(folder / _SEARCH_FILE, [trial.model_dump() for trial in trials])


class ClusterObjective(TwoStepObjective):
    """A step learns all of a text's aspects. Their inputs add up to the text, so it is read once."""

    summarizer_class = ClusterSummarizer


class KeywordsObjective(TwoStepObjective):
    """Each aspect's input holds the whole text. So that a step reads it once, it learns one at random."""

    summarizer_class = KeywordsSummarizer

    def forward(self, examples: Sequence[list[Pair]]) -> dict[str, Tensor]:
        chosen = [pairs[torch.randint(len(pairs), ()) if self.training else 0] for pairs in examples]
        return super().forward([[pair] for pair in chosen])


def grid_search(run: Run) -> pd.DataFrame:
    """How each of BERTopic's settings did on validation texts, best first. Empty for other methods' runs."""
    if not (run.model_dir / _SEARCH_FILE).is_file():
        return pd.DataFrame()
    return pd.DataFrame(
        trial.settings.model_dump(exclude={"seed"}) | trial.model_dump(exclude={"settings"})
        for trial in _trials(run.model_dir)
    )


def _trials(folder: Path) -> list[Trial]:
    return TypeAdapter(list[Trial]).validate_json((folder / _SEARCH_FILE).read_bytes())
