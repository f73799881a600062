"""The two readings of how N summaries pass through one decoder, and what keeps those summaries distinct."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, zip_longest
from operator import mul
from typing import Any

import torch
from torch import Tensor

from condsum_lib.data.records import one_line
from condsum_lib.data.tokens import to_text, to_tokens
from condsum_lib.models.aspects import AspectSettings, wording
from condsum_lib.models.backbones.base import Backbone, Sequences, slice_masks
from condsum_lib.models.decoding import greedy, in_batches
from condsum_lib.support.devices import long_tensor
from condsum_lib.support.progress import say

Summaries = list[list[int]]  # one text's, as tokens

# Subtracted from the logit of any token that would continue another summary's prefix.
_REPEAT_PENALTY = 2.0


class Layout(ABC):
    opening: list[int]  # target tokens before the first slot

    def __init__(self, backbone: Backbone, settings: AspectSettings) -> None:
        self.backbone, self.settings = backbone, settings
        self.end = backbone.end_token
        self.guard = RepetitionGuard(
            backbone.tokenizer, settings.max_summary_tokens, [backbone.separator, *backbone.end_tokens]
        )

    def slots(self, summaries: Sequence[str]) -> Summaries:
        """Each summary's tokens, cut to the limit, and the token that closes it."""
        encoded = [to_tokens(self.backbone.tokenizer, one_line(summary)) for summary in summaries]
        bodies = [[token for token in tokens if token not in self.guard.closers] for tokens in encoded]
        return [
            [*body[: self.settings.max_summary_tokens], closer]
            for body, closer in zip(bodies, self._closers(len(bodies)), strict=True)
        ]

    @abstractmethod
    def _closers(self, count: int) -> list[int]: ...

    @abstractmethod
    def sequences(self, slots: Summaries) -> list[list[int]]:
        """The sequences that the decoder writes side by side."""

    def target(self, slots: Summaries) -> list[int]:
        """Every token that the model must predict. There is no padding, and unused slots are absent."""
        return [*chain(*self.sequences(slots))]

    @abstractmethod
    def teacher_forced(self, sources: Sequences, texts: Sequence[Summaries]) -> tuple[Tensor, Tensor]:
        """The state that predicts each target token, text after text; and each text's first state."""

    @abstractmethod
    def decode(self, sources: Sequences, counts: Sequence[int] | None) -> list[Summaries]:
        """With no counts, the model's end token decides how many summaries there are."""


class SlotsLayout(Layout):
    """The summaries follow each other in one sequence: `first <sep> second <sep> last </s>`."""

    def __init__(self, backbone: Backbone, settings: AspectSettings) -> None:
        super().__init__(backbone, settings)
        self.opening, self.separator = backbone.opening, backbone.separator
        self._max_tokens = settings.max_aspects * (settings.max_summary_tokens + 1)
        setting = f"max_summary_tokens, for {settings.max_aspects} aspects,"
        backbone.require_positions(settings.max_source_tokens, len(self.opening) + self._max_tokens, setting)

    def _closers(self, count: int) -> list[int]:
        return [self.separator] * (count - 1) + [self.end]

    def sequences(self, slots: Summaries) -> list[list[int]]:
        return [[*self.opening, *chain(*slots)]]

    def teacher_forced(self, sources: Sequences, texts: Sequence[Summaries]) -> tuple[Tensor, Tensor]:
        targets = [self.target(slots) for slots in texts]
        states = self.backbone.teacher_forced(sources, targets)
        return states, torch.stack([own[0] for own in states.split([*map(len, targets)])])

    def decode(self, sources: Sequences, counts: Sequence[int] | None) -> list[Summaries]:
        end_probabilities: list[list[float]] = [[] for _ in sources]

        def choose(rows: Sequence[int], written: Sequences, logits: Tensor) -> list[int]:
            return [
                self._next_token(scores, tokens, counts[row] if counts else None, end_probabilities[row])
                for row, tokens, scores in zip(rows, written, logits.cpu(), strict=True)
            ]  # on the CPU, since many small edits follow

        return [
            self._split_at_separators(tokens)
            for tokens in greedy(self.backbone, sources, self._max_tokens, choose)
        ]

    def _next_token(
        self, scores: Tensor, written: Sequence[int], count: int | None, end_probabilities: list[float]
    ) -> int:
        """As each summary closes, `end_probabilities` gains the probability that it was the last."""
        *earlier, current = self._split_at_separators(written)
        if (token := self.guard.next_token(scores, current, earlier)) is not None:
            return token
        end_probabilities[len(earlier) :] = [(scores[self.end] - scores[self.separator]).sigmoid().item()]
        count = count or min(median_count(end_probabilities), self.settings.max_aspects)
        return self.end if len(earlier) + 1 == count else self.separator

    def _split_at_separators(self, tokens: Sequence[int]) -> Summaries:
        summaries: Summaries = [[]]
        for token in tokens:
            if token == self.separator:
                summaries.append([])
            else:
                summaries[-1].append(token)
        return summaries


class SplitLayout(Layout):
    """The paper's literal D = N × Dn: the summaries are written at once, each in a slice of the vector.

    The paper gives this neither an input nor an output layer. Here a summary's token goes in, and comes
    out, through its own slice of the pretrained embeddings, so there are no new weights.
    """

    def __init__(self, backbone: Backbone, settings: AspectSettings) -> None:
        super().__init__(backbone, settings)
        self.opening, self._slices = [], settings.max_aspects
        masks = slice_masks(self._slices, backbone.config.hidden_size, backbone.device)
        self._masks = masks * self._slices**0.5  # which gives a slice the norm of the whole state
        self._start = (backbone.start_token,) * self._slices
        backbone.require_positions(
            settings.max_source_tokens, settings.max_summary_tokens + 1, "max_summary_tokens"
        )

    def _closers(self, count: int) -> list[int]:
        return [self.end] * count

    def sequences(self, slots: Summaries) -> list[list[int]]:
        """With no count head, the first unused slot learns to end at once."""
        needs_stop = not self.settings.counts_aspects and len(slots) < self._slices
        return [*slots, [self.end]] if needs_stop else slots

    def teacher_forced(self, sources: Sequences, texts: Sequence[Summaries]) -> tuple[Tensor, Tensor]:
        inputs = [[self._start, *self._columns(slots)[:-1]] for slots in texts]
        by_text = self.backbone.decoder_states(sources, inputs).split([*map(len, inputs)])
        sliced = [
            states[: len(slot)] * mask
            for states, slots in zip(by_text, texts, strict=True)
            for slot, mask in zip(self.sequences(slots), self._masks, strict=False)
        ]
        return torch.cat(sliced), torch.stack([states[0] for states in by_text])

    @torch.inference_mode()
    def decode(self, sources: Sequences, counts: Sequence[int] | None) -> list[Summaries]:
        def decode_batch(rows: list[int]) -> list[Summaries]:
            wanted = [counts[row] for row in rows] if counts else None
            return self._decode_batch([sources[row] for row in rows], wanted)

        return in_batches(self.backbone, sources, decode_batch, self.settings.max_summary_tokens)

    def _decode_batch(self, sources: Sequences, counts: Sequence[int] | None) -> list[Summaries]:
        steps = self.settings.max_summary_tokens
        stepper = self.backbone.stepper(sources, steps)
        states = stepper.step([self._start] * len(sources))
        counts = counts or [self._count(state) for state in states]
        written: list[Summaries] = [[[] for _ in range(count)] for count in counts]
        for position in range(steps):
            for row, state in zip(stepper.rows, states, strict=True):
                self._extend(written[row], state, position)
            stepper.drop({row for row in stepper.rows if max(map(len, written[row])) <= position})
            if not stepper.rows or position + 1 == steps:
                break
            states = stepper.step([self._columns(written[row])[position] for row in stepper.rows])
        return written

    def _extend(self, summaries: Summaries, state: Tensor, position: int) -> None:
        """Give each of a text's open summaries its next token, or close it."""
        open_slices = [i for i, summary in enumerate(summaries) if len(summary) == position]
        finished = [summary for summary in summaries if len(summary) < position]
        unfinished: Summaries = []
        for i, scores in zip(open_slices, self._logits(state, open_slices).cpu(), strict=True):
            token = self.guard.next_token(scores, summaries[i], finished, unfinished)
            if token is not None:
                summaries[i].append(token)
            if token is not None and position + 1 < self.settings.max_summary_tokens:
                unfinished.append(summaries[i])
            else:
                finished.append(summaries[i])

    def _count(self, first_state: Tensor) -> int:
        blank_probabilities = self._logits(first_state, range(self._slices)).softmax(-1)[1:, self.end]
        return median_count(blank_probabilities.tolist())

    def _logits(self, state: Tensor, slices: Sequence[int]) -> Tensor:
        return self.backbone.logits((state * self._masks[long_tensor(slices, state.device)]).to(state.dtype))

    def _columns(self, slots: Summaries) -> list[tuple[int, ...]]:
        """The slices' tokens at each position. One that is unused or has ended gets the end token."""
        return list(zip_longest(*slots, *[[]] * (self._slices - len(slots)), fillvalue=self.end))


def median_count(end_probabilities: Sequence[float]) -> int:
    """The median number of summaries, from the probability of ending after each one that is reached.

    Waiting for a single probability above one half would never stop at a steady 0.3.

    >>> median_count([0.3] * 15), median_count([0.6]), median_count([0.1, 0.1])
    (2, 1, 3)
    """
    survival = accumulate((1 - probability for probability in end_probabilities), mul)
    return 1 + sum(probability > 0.5 for probability in survival)


def within_positions(settings: AspectSettings, backbone: Backbone) -> AspectSettings:
    """These settings, with summaries short enough for all of a text's to fit the decoder."""
    if backbone.target_positions is None:
        return settings
    slots_per_sequence = settings.max_aspects if settings.layout == "slots" else 1
    positions_per_slot = (backbone.target_positions - len(backbone.opening)) // slots_per_sequence
    longest = positions_per_slot - 1  # one token closes the slot
    if not 0 < longest < settings.max_summary_tokens:
        return settings
    say(
        f"Summaries are cut at {longest} tokens, not the dataset's {settings.max_summary_tokens}, to fit the "
        f"decoder's {backbone.target_positions:,} positions."
    )
    return settings.model_copy(update={"max_summary_tokens": longest})


def layout_for(backbone: Backbone, settings: AspectSettings) -> Layout:
    return (SlotsLayout if settings.layout == "slots" else SplitLayout)(backbone, settings)


@dataclass(frozen=True)
class RepetitionGuard:
    """Greedy decoding repeats itself. This keeps every summary of a text different, and none blank."""

    tokenizer: Any
    max_tokens: int
    closers: list[int]

    def next_token(
        self,
        logits: Tensor,
        current: list[int],
        finished: Sequence[list[int]],
        unfinished: Sequence[list[int]] = (),
    ) -> int | None:
        """The `current` summary's next token, or None to close it. The others are of the same text."""
        if len(current) == self.max_tokens:
            return None
        scores = logits.clone()
        for other in (*finished, *unfinished):
            if len(other) > len(current) and other[: len(current)] == current:
                scores[other[len(current)]] -= _REPEAT_PENALTY
        closing = scores[self.closers].logsumexp(0)
        scores[self.closers] = -torch.inf
        if closing > scores.max() and self._is_new(current, finished):
            return None
        is_last_token = len(current) + 1 == self.max_tokens  # and so the last chance to differ
        while is_last_token and scores.max() > -torch.inf:
            if self._is_new([*current, int(scores.argmax())], finished):
                break
            scores[scores.argmax()] = -torch.inf
        return int(scores.argmax())

    def text(self, tokens: list[int]) -> str:
        return one_line(to_text(self.tokenizer, tokens))

    def _is_new(self, tokens: list[int], others: Sequence[list[int]]) -> bool:
        own = wording(self.text(tokens))
        return bool(own) and all(own != wording(self.text(other)) for other in others)
