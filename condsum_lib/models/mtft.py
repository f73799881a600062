"""MTFT: every task is text in, text out, told apart only by its prompt."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

from torch import Tensor

from condsum_lib.config import Decoding, MtftParameters
from condsum_lib.config.training import Precision, Truncation
from condsum_lib.data import Prompt, Task
from condsum_lib.data.records import Record
from condsum_lib.data.tokens import require_readable, restored
from condsum_lib.data.truncation import prompt_tokens
from condsum_lib.errors import CondsumError
from condsum_lib.losses import Slots, term_counts, term_sums, token_cross_entropy
from condsum_lib.models.backbones import inference_backbone, training_backbone
from condsum_lib.models.backbones.base import Backbone
from condsum_lib.models.decoding import decode, quote
from condsum_lib.models.generating import best_candidates, generate
from condsum_lib.models.objective import Objective
from condsum_lib.models.system import Unfinished
from condsum_lib.support.devices import long_tensor


class Pair(NamedTuple):
    source: list[int]
    target: list[int]


class MtftObjective(Objective[Pair]):
    """Cross-entropy per target token. Padding is outside the loss, unlike in the authors' code."""

    def __init__(self, params: MtftParameters) -> None:
        super().__init__()
        self.params = params
        self.weights = {"summary": 1.0}
        self.add_extra_terms(params)
        if params.extractive:
            raise CondsumError(
                "An extractive run needs another objective. Use `objective_for(params, tasks)`."
            )
        self.backbone = training_backbone(params)
        self.backbone.use_chat_template()
        self.backbone.require_positions(params.max_source_tokens, params.max_target_tokens)

    def encode(self, task: Task, record: Record) -> Pair:
        backbone, params = self.backbone, self.params
        prompt = task.prompt_in(params.prompt_style)
        source = backbone.source(prompt, record, params.max_source_tokens, params.truncation)
        return Pair(source, backbone.target(record["references"][0], params.max_target_tokens))

    def counts(self, examples: Sequence[Pair]) -> dict[str, int]:
        tokens = sum(len(example.target) for example in examples)
        return {"summary": tokens, **term_counts(self.plugins, len(examples), tokens)}

    def forward(self, examples: Sequence[Pair]) -> dict[str, Tensor]:
        _, logits, labels = by_token = self.teacher_forced(examples)
        sums = {"summary": token_cross_entropy(logits.log_softmax(-1), labels)}
        if not self.plugins:
            return sums

        def slots(by_token: Sequence[Tensor]) -> list[Slots]:
            by_text = (values.split([len(example.target) for example in examples]) for values in by_token)
            return [Slots.padded([len(own[0])], *own) for own in zip(*by_text, strict=True)]

        return sums | term_sums(self.plugins, slots(by_token), lambda: slots(self.teacher_forced(examples)))

    def teacher_forced(self, examples: Sequence[Pair]) -> tuple[Tensor, Tensor, Tensor]:
        """The decoder's state, the logits and the label of each target token, one example after another."""
        sources, targets = zip(*examples, strict=True)
        states = self.backbone.teacher_forced(sources, targets)
        return states, self.backbone.logits(states), long_tensor([*chain(*targets)], states.device)

    def save(self, folder: Path) -> None:
        self.backbone.save(folder)


class ConditionalSummarizer:
    """Summarizes documents for a condition, with a trained or an untuned model."""

    def __init__(self, backbone: Backbone) -> None:
        self.backbone, self.tokenizer = backbone, backbone.tokenizer
        backbone.use_chat_template()

    @classmethod
    def load(cls, model: str | Path, precision: Precision = "auto") -> Self:
        return cls(inference_backbone(model, precision))

    def summarize(
        self,
        records: Iterable[Record],
        prompt: Prompt,
        decoding: Decoding,
        max_source_tokens: int = 512,
        truncation: Truncation = "right",
        sources: Sequence[list[int]] = (),
    ) -> list[str]:
        """One summary per record, in the records' order. Many records at once decode faster.

        A caller that decodes them again and again may give their `sources`, as the backbone has cut them.
        """
        backbone, records = self.backbone, list(records)
        backbone.require_positions(max_source_tokens)
        source_of = partial(backbone.source, prompt, limit=max_source_tokens, truncation=truncation)
        sources = sources or list(map(source_of, records))
        require_readable(self.tokenizer, records)
        minimums = [
            decoding.minimum_for(len(source) - prompt_tokens(self.tokenizer, prompt, record, backbone.frame))
            for record, source in zip(records, sources, strict=True)
        ]
        if decoding.quote:
            return quote(backbone, records, sources, decoding, minimums)
        blanks = [  # a prompt that is only its documents would leave a decoder-only model nothing to read
            source_of(record | {"documents": []}) or [backbone.start_token]
            for record in (records if decoding.source_contrast else ())
        ]
        if decoding.goes_item_by_item:
            written = generate(backbone, records, sources, source_of, decoding, minimums, blanks)
        else:
            written = [[tokens] for tokens in decode(backbone, sources, decoding, minimums, blanks)]

        def text(tokens: list[int], record: Record) -> str:
            summary = restored(self.tokenizer, backbone.answer(tokens), record)
            return Unfinished(summary) if len(tokens) == decoding.max_new_tokens else summary

        texts = [
            [text(tokens, record) for tokens in own] for own, record in zip(written, records, strict=True)
        ]
        return best_candidates(texts, records, decoding)
