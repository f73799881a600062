"""Greedy decoding, sampling, beam search and quoting, on token ids and in batches that fit the device.

Settings mean what they do in `generate`, except that nothing in a prompt counts as a repeat.
"""

import math
from collections.abc import Callable, Sequence
from heapq import nlargest
from itertools import product
from operator import attrgetter
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor
from transformers import RepetitionPenaltyLogitsProcessor, TopPLogitsWarper

from condsum_lib.config import Decoding
from condsum_lib.data.records import Record
from condsum_lib.data.sentences import document_sentences
from condsum_lib.data.tokens import to_tokens
from condsum_lib.errors import CondsumError
from condsum_lib.models.backbones.base import Backbone, Sequences, without_cudnn_attention
from condsum_lib.models.backbones.lora import is_plain
from condsum_lib.models.backbones.seq2seq import T5OrBart
from condsum_lib.support.devices import long_tensor
from condsum_lib.support.progress import say

# (the unfinished rows, what each has written, their logits) -> each one's next token
Choose = Callable[[Sequence[int], Sequences, Tensor], list[int]]
Score = Callable[[Sequence[int], Sequences, Tensor], Tensor]  # likewise, to each one's scores

_Tokens = tuple[int, ...]
_T = TypeVar("_T")

_CPU_BYTES, _CPU_ROWS = 2**30, 128
_GPU_SHARE, _GPU_ROWS = 1 / 8, 512  # a pass takes several times what `Backbone.bytes_per_row` counts
_PLAUSIBLE, _MOST_PLAUSIBLE = 0.1, 50  # a share of the best token's probability, and a number of tokens


def decode(
    backbone: Backbone,
    sources: Sequences,
    settings: Decoding,
    minimums: Sequence[int] = (),
    blanks: Sequences = (),
    process: Score = lambda rows, written, scores: scores,
) -> list[list[int]]:
    """The tokens written for each source, without the start and end tokens. Beams give `candidates` each.

    `minimums` gives each source its own `min_new_tokens`. `blanks` are the same prompts without their
    documents, which `source_contrast` compares with.
    """
    _require_room(backbone, sources, settings)
    minimums = minimums or [settings.min_new_tokens] * len(sources)

    def scored(rows: Sequence[int], written: Sequences, logits: Tensor) -> Tensor:
        own, *prior = logits.split(len(rows))
        scores = process(rows, written, own.log_softmax(-1) if settings.num_beams > 1 else own)
        return constrain(backbone, settings, [minimums[row] for row in rows], written, scores, *prior)

    def likeliest(rows: Sequence[int], written: Sequences, logits: Tensor) -> list[int]:
        ranks = _ranks(settings, scored(rows, written, logits), rows, len(written[0]))
        return ranks.max(-1).indices.tolist()  # on a CPU, this is quicker than argmax

    if settings.num_beams > 1:
        return _beam_search(backbone, sources, settings, scored, blanks)
    if settings.backend == "torch":
        return greedy(backbone, sources, settings.max_new_tokens, likeliest, blanks)
    if not (isinstance(backbone, T5OrBart) and is_plain(backbone.model)):
        raise CondsumError(
            "CTranslate2 needs T5 or BART, not quantized. Decode this model with the torch back end."
        )
    return backbone.converted(settings.backend).decode(sources, backbone.opening, settings, minimums)


def _require_room(backbone: Backbone, sources: Sequences, settings: Decoding) -> None:
    longest = max(map(len, sources), default=0)
    backbone.require_positions(longest, settings.max_new_tokens + len(backbone.opening), "max_new_tokens")


class _Steppers:
    """The decoder on a batch's sources and, in step with it, on their blanks if they have any."""

    def __init__(
        self, backbone: Backbone, readings: Sequence[Sequences], batch: list[int], length: int, beams: int = 1
    ) -> None:
        *forced, self.last_forced = backbone.start_token, *backbone.opening
        self.backbone = backbone
        self.each = [
            backbone.stepper([sources[row] for row in batch], len(forced) + length)
            for sources in filter(None, readings)
        ]
        if beams > 1:
            self.branch([[0] * beams] * len(batch))
        for stepper, token in product(self.each, forced):
            stepper.step([token] * beams * len(batch))

    @property
    def rows(self) -> list[int]:
        return self.each[0].rows

    def logits(self, written: Sequences) -> Tensor:
        """Of each beam's next token: [row × beam, vocabulary] for the sources, followed by the blanks'."""
        last = [tokens[-1] if tokens else self.last_forced for tokens in written]
        return self.backbone.logits(torch.cat([stepper.step(last) for stepper in self.each]))

    def branch(self, parents: Sequences) -> None:
        for stepper in self.each:
            stepper.branch(parents)

    def drop(self, finished: set[int]) -> None:
        for stepper in self.each:
            stepper.drop(finished)


@torch.inference_mode()
def greedy(
    backbone: Backbone, sources: Sequences, max_tokens: int, choose: Choose, blanks: Sequences = ()
) -> list[list[int]]:
    def decode_batch(batch: list[int]) -> list[list[int]]:
        written: list[list[int]] = [[] for _ in batch]
        stepper = _Steppers(backbone, [sources, blanks], batch, max_tokens)
        for _ in range(max_tokens):
            unfinished = [written[place] for place in stepper.rows]
            chosen = choose([batch[place] for place in stepper.rows], unfinished, stepper.logits(unfinished))
            finished = set()
            for place, token in zip(stepper.rows, chosen, strict=True):
                if token in backbone.end_tokens:
                    finished.add(place)
                else:
                    written[place].append(token)
            stepper.drop(finished)
            if not stepper.rows:
                break
        return written

    return in_batches(backbone, sources, decode_batch, max_tokens)


def constrain(
    backbone: Backbone,
    settings: Decoding,
    minimums: Sequence[int],
    written: Sequences,
    scores: Tensor,
    prior: Tensor | None = None,
) -> Tensor:
    """Penalize repeated tokens, forbid an early end and any repeated n-gram, and contrast with any `prior`.

    For sampling, then keep the nucleus. It may change `scores`.
    """
    start = [backbone.start_token, *backbone.opening] if backbone.model.config.is_encoder_decoder else []
    if settings.repetition_penalty != 1:
        seen = long_tensor([[*start, *tokens] for tokens in written], scores.device)
        scores = RepetitionPenaltyLogitsProcessor(settings.repetition_penalty)(seen, scores)
    too_short = [row for row, least in enumerate(minimums) if len(written[0]) < least]
    forbidden = [*product(too_short, backbone.end_tokens)]
    size = settings.no_repeat_ngram_size
    for row, tokens in enumerate(written if size else ()):
        so_far = [*start, *tokens]
        prefix = so_far[len(so_far) - size + 1 :]
        ends = range(size - 1, len(so_far))
        forbidden += [(row, so_far[end]) for end in ends if so_far[end - size + 1 : end] == prefix]
    if forbidden:
        scores[long_tensor(forbidden, scores.device).unbind(1)] = -torch.inf
    if prior is not None:
        scores = contrasted(scores, prior, settings.source_contrast)
    if settings.do_sample:
        scores = TopPLogitsWarper(settings.top_p)(None, scores / settings.sampling_temperature)
    return scores


def _ranks(settings: Decoding, scores: Tensor, rows: Sequence[int], position: int) -> Tensor:
    """With Gumbel noise added, the highest scores are draws without replacement.

    The noise follows from torch's seed, the row and the position, so it is the same in any batch.
    """
    if not settings.do_sample:
        return scores
    noise, generator = torch.empty_like(scores), torch.Generator(scores.device)
    for own, row in zip(noise, rows, strict=True):
        own.exponential_(generator=generator.manual_seed(hash((torch.initial_seed(), row, position))))
    return scores - noise.log()


def contrasted(scores: Tensor, prior: Tensor, weight: float) -> Tensor:
    """Context-aware decoding (Shi et al., 2023): favour the tokens that the source has made likelier.

    Only the plausible tokens share their probability anew, so nonsense gains nothing by being even less
    likely without the source, and beams still compare.

    >>> contrasted(torch.tensor([[0.6, 0.39, 0.01]]).log(), torch.tensor([[0.9, 0.1, 1e-9]]).log(), 1).exp()
    tensor([[0.2061, 0.7839, 0.0100]])
    """
    count = min(_MOST_PLAUSIBLE, scores.shape[1])
    best, tokens = scores.topk(count)
    plausible = best.masked_fill(best < best[:, :1] + math.log(_PLAUSIBLE), -torch.inf)
    shares = ((1 + weight) * plausible - weight * prior.gather(1, tokens)).log_softmax(-1)
    shared = shares + plausible.logsumexp(-1, keepdim=True)
    return scores.scatter_(1, tokens, shared.where(plausible.isfinite(), best))


class _Hypothesis(NamedTuple):
    tokens: list[int]
    score: float  # its log-probability, which is divided by the length penalty once it has ended
    parent: int = 0  # the beam that it continues


class _Beams:
    """One source's search. It stops early, once `num_beams` hypotheses have ended."""

    def __init__(self, settings: Decoding, end_tokens: list[int]) -> None:
        self.settings, self.end_tokens = settings, end_tokens
        # All beams start alike, so only the first may be continued.
        self.running = [_Hypothesis([], 0.0), *[_Hypothesis([], -torch.inf)] * (settings.num_beams - 1)]
        self.ended: list[_Hypothesis] = []

    def advance(self, scores: list[float], parents: list[int], tokens: list[int]) -> None:
        """Take the likeliest continuations, which come best first."""
        settings, length, running = self.settings, len(self.running[0].tokens) + 1, []
        for rank, (score, parent, token) in enumerate(zip(scores, parents, tokens, strict=True)):
            is_end = token in self.end_tokens
            written = self.running[parent].tokens + ([] if is_end else [token])
            if not is_end and length < settings.max_new_tokens:
                running.append(_Hypothesis(written, score, parent))
            elif rank < settings.num_beams and score > -math.inf:
                self.ended.append(_Hypothesis(written, score / length**settings.length_penalty))
        self.running = running[: settings.num_beams] if len(self.ended) < settings.num_beams else []

    def best(self) -> list[list[int]]:
        """The `candidates`, best first. If every token was forbidden, nothing was written."""
        best = nlargest(self.settings.candidates, self.ended, attrgetter("score"))
        return [hypothesis.tokens for hypothesis in best] or [[]]


@torch.inference_mode()
def _beam_search(
    backbone: Backbone, sources: Sequences, settings: Decoding, scored: Score, blanks: Sequences
) -> list[list[int]]:
    width = settings.num_beams

    def search_batch(batch: list[int]) -> list[_Beams]:
        searches = [_Beams(settings, backbone.end_tokens) for _ in batch]
        stepper = _Steppers(backbone, [sources, blanks], batch, settings.max_new_tokens, width)
        while stepper.rows:
            beams = [beam for place in stepper.rows for beam in searches[place].running]
            written = [beam.tokens for beam in beams]
            rows = [batch[place] for place in stepper.rows for _ in range(width)]
            scores = scored(rows, written, stepper.logits(written))
            scores += scores.new_tensor([[beam.score] for beam in beams])
            totals = scores.reshape(len(stepper.rows), -1)
            # Spare continuations are kept, since every beam's best ones may be its ends.
            ranks = _ranks(settings, totals, rows[::width], len(written[0]))
            indices = ranks.topk((1 + len(backbone.end_tokens)) * width).indices
            best = totals.gather(1, indices), indices // scores.shape[1], indices % scores.shape[1]
            for place, *found in zip(stepper.rows, *map(Tensor.tolist, best), strict=True):
                searches[place].advance(*found)
            stepper.drop({place for place in stepper.rows if not searches[place].running})
            if stepper.rows:
                stepper.branch([[beam.parent for beam in searches[place].running] for place in stepper.rows])
        return searches

    searches = in_batches(backbone, sources, search_batch, settings.max_new_tokens, width)
    return [tokens for search in searches for tokens in search.best()]


def quote(
    backbone: Backbone,
    records: Sequence[Record],
    sources: Sequences,
    settings: Decoding,
    minimums: Sequence[int],
) -> list[str]:
    """The sentences that the model picks from each record, each once, in the source's order and spelling.

    A small model that is made to copy at length loops, or misspells a word to get round
    `no_repeat_ngram_size`. Here it cannot, and it ends when the sentences run out.
    """
    _require_room(backbone, sources, settings)
    offered = [_sentences_read(backbone, *pair) for pair in zip(records, sources, strict=True)]
    quotations: dict[int, _Quotation] = {}

    def choose(rows: Sequence[int], written: Sequences, logits: Tensor) -> list[int]:
        if not written[0]:  # a batch starts again if memory runs out
            for row in rows:
                quotations[row] = _Quotation(list(offered[row]), minimums[row], settings.max_new_tokens)
        chosen = []
        for row, scores in zip(rows, logits, strict=True):
            allowed = quotations[row].allowed_tokens(backbone.end_token)
            chosen.append(allowed[int(scores[allowed].argmax())])
            quotations[row].append(chosen[-1])
        return chosen

    greedy(backbone, sources, settings.max_new_tokens, choose)
    return [
        " ".join(text for tokens, text in sentences.items() if tokens not in quotations[row].unused)
        for row, sentences in enumerate(offered)
    ]


class _Quotation:
    """One summary as it is written."""

    def __init__(self, sentences: list[_Tokens], least: int, most: int) -> None:
        self.unused, self.least, self.most = sentences, least, most
        self.length = 0  # of the finished sentences, in tokens
        self.begun: _Tokens = ()

    def allowed_tokens(self, end_token: int) -> list[int]:
        room, place = self.most - self.length, len(self.begun)
        fitting = [tokens for tokens in self.unused if len(tokens) <= room and tokens[:place] == self.begun]
        allowed = sorted({tokens[place] for tokens in fitting})
        may_end = not self.begun and self.length >= max(1, self.least)
        return [*allowed, end_token] if may_end or not allowed else allowed

    def append(self, token: int) -> None:
        self.begun += (token,)
        if self.begun in self.unused:
            self.unused.remove(self.begun)
            self.length, self.begun = self.length + len(self.begun), ()


def _sentences_read(backbone: Backbone, record: Record, source: Sequence[int]) -> dict[_Tokens, str]:
    """The record's sentences that truncation has left whole, by their tokens."""

    def characters(tokens: Sequence[int]) -> str:  # a sentence may have other tokens in context than alone
        return "".join(backbone.text(tokens).split())

    read = characters(source)
    by_tokens = {
        tuple(to_tokens(backbone.tokenizer, f" {text}")): text for text in document_sentences(record)
    }
    return {tokens: text for tokens, text in by_tokens.items() if tokens and characters(tokens) in read}


@without_cudnn_attention()
def in_batches(
    backbone: Backbone,
    sources: Sequences,
    compute: Callable[[list[int]], Sequence[_T]],
    new_tokens: int = 0,
    beams: int = 1,
) -> list[_T]:
    """Call `compute` on the row numbers of each batch, and return a result per source, in their order.

    A batch holds sources of similar length, so that little of it is padding. One that runs out of memory is
    tried again at half the size.
    """
    room, most_rows = _limits(backbone.device)
    waiting = sorted(range(len(sources)), key=lambda row: -len(sources[row]))
    results: dict[int, _T] = {}
    while waiting:
        longest = len(sources[waiting[0]])
        row_bytes = backbone.bytes_per_row(longest, new_tokens, beams)
        # LongRoPE would rotate every row as it does the longest.
        is_alone = backbone.rope_switch and longest + new_tokens >= backbone.rope_switch
        batch = waiting[: 1 if is_alone else max(1, min(most_rows, room // row_bytes))]
        try:
            results.update(zip(batch, compute(batch), strict=True))
            waiting = waiting[len(batch) :]
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise CondsumError(
                    f"One source of {longest:,} tokens does not fit in memory. Lower max_source_tokens or "
                    "num_beams, or choose a smaller model."
                ) from None
            room = len(batch) // 2 * row_bytes
            say(f"Out of memory: going on with {len(batch) // 2} sources at a time.")
    return [results[row] for row in range(len(sources))]


def _limits(device: torch.device) -> tuple[int, int]:
    """The most bytes, and the most rows, that a batch may hold."""
    if device.type != "cuda":
        return _CPU_BYTES, _CPU_ROWS
    return int(_GPU_SHARE * torch.cuda.get_device_properties(device).total_memory), _GPU_ROWS
