"""The first sentences, one per aspect. Their count comes from a straight line, or from a classifier."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from condsum_lib.config import ModabsParameters
from condsum_lib.config.training import Precision
from condsum_lib.data import Task
from condsum_lib.data.aspects import CountLine
from condsum_lib.data.records import Record
from condsum_lib.losses import count_cross_entropy
from condsum_lib.models.aspects import AspectSettings, AspectSummarizer
from condsum_lib.models.backbones.fast.cpu import keep_gradients_dense
from condsum_lib.models.counting import CountingModel, EncodedSource
from condsum_lib.models.objective import Objective
from condsum_lib.support.devices import long_tensor
from condsum_lib.support.files import write_json
from condsum_lib.support.pretrained import load_tokenizer

_LINE_FILE = "count_line.json"

CountExample = tuple[EncodedSource, int]  # a source and its number of aspects


class LeadSummarizer(AspectSummarizer):
    picks_sentences = True

    def __init__(self, settings: AspectSettings, tokenizer: Any, line: CountLine) -> None:
        super().__init__(settings, tokenizer)
        self.line = line

    @classmethod
    def fitted(cls, params: ModabsParameters, task: Task) -> Self:
        return cls(AspectSettings.of(params, task), load_tokenizer(params.model), CountLine.fit(task))

    @classmethod
    def load(cls, folder: Path, precision: Precision) -> Self:
        line = CountLine.model_validate_json((folder / _LINE_FILE).read_bytes())
        return cls(AspectSettings.load(folder), load_tokenizer(folder), line)

    def save(self, folder: Path) -> None:
        self.tokenizer.save_pretrained(folder)
        self.settings.save(folder)
        write_json(folder / _LINE_FILE, self.line.model_dump())

    def _summarize(self, texts: Sequence[Sequence[str]], count: int | None) -> list[list[str]]:
        return [self._within_limits(sentences)[: self.line.count(sentences)] for sentences in texts]


class ClassifierSummarizer(AspectSummarizer):
    """The paper's classifier only counts. The first sentences stand in for its summaries."""

    picks_sentences = True

    def __init__(self, model: CountingModel) -> None:
        super().__init__(model.settings, model.backbone.tokenizer)
        self.model = model

    @classmethod
    def load(cls, folder: Path, precision: Precision) -> Self:
        return cls(CountingModel.load(folder, precision))

    def _summarize(self, texts: Sequence[Sequence[str]], count: int | None) -> list[list[str]]:
        counts = self.model.counts(list(map(self.model.encode_source, texts)))
        return [self._within_limits(sentences)[:n] for sentences, n in zip(texts, counts, strict=True)]


class ClassifierObjective(Objective[CountExample]):
    """MODABS's backbone and count head, trained on the count alone."""

    def __init__(self, params: ModabsParameters, task: Task) -> None:
        super().__init__()
        self.params, self.weights = params, {"count": 1.0}
        self.model = CountingModel.untrained(params, task)
        keep_gradients_dense(self.model)

    def encode(self, task: Task, record: Record) -> CountExample:
        return self.model.encode_source(record["sentences"]), len(record["references"])

    def target_text(self, example: CountExample) -> list[str]:
        return [f"{example[1]} aspects"]

    def counts(self, examples: Sequence[CountExample]) -> dict[str, int]:
        return {"count": len(examples)}

    def forward(self, examples: Sequence[CountExample]) -> dict[str, Tensor]:
        sources, counts = zip(*examples, strict=True)
        logits = self.model.count_logits(self.model.first_states(sources), sources)
        return {"count": count_cross_entropy(logits, long_tensor(counts, logits.device))}

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        return self.model.parameter_groups(learning_rate, self.params.head_rate_factor)

    def save(self, folder: Path) -> None:
        self.model.save(folder)
