"""Using a trained MODABS model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from condsum_lib.config.training import Precision
from condsum_lib.data.vocabulary import require_readable
from condsum_lib.models.aspects import AspectSummarizer
from condsum_lib.models.modabs.counting import CountingModel
from condsum_lib.models.modabs.layouts import layout_for


class ModabsSummarizer(AspectSummarizer):
    takes_count = True

    def __init__(self, model: CountingModel) -> None:
        super().__init__(model.settings, model.backbone.tokenizer)
        self.model, self.layout = model, layout_for(model.backbone, model.settings)

    @classmethod
    def load(cls, folder: Path, precision: Precision) -> Self:
        return cls(CountingModel.load(folder, precision))

    def _summarize(self, texts: Sequence[Sequence[str]], count: int | None) -> list[list[str]]:
        require_readable(self.tokenizer, [{"sentences": sentences} for sentences in texts])
        sources = list(map(self.model.encode_source, texts))
        counts = [count] * len(sources) if count else None
        if not count and self.settings.counts_aspects:
            counts = self.model.counts(sources)
        written = self.layout.decode([source.tokens for source in sources], counts)
        return [list(map(self.layout.guard.text, summaries)) for summaries in written]
