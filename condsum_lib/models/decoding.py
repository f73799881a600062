"""From source tokens to output tokens. Greedy is our own loop or CTranslate2; beam search is `generate`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import takewhile

import torch
from torch import Tensor
from transformers import NoRepeatNGramLogitsProcessor

from condsum_lib.config import Decoding
from condsum_lib.devices import long_tensor, padded
from condsum_lib.errors import CondsumError
from condsum_lib.models.backbones.base import Backbone, Sequences
from condsum_lib.models.backbones.seq2seq import T5OrBart

# (the unfinished rows, what each has written, their logits) -> each one's next token
Choose = Callable[[Sequence[int], Sequences, Tensor], list[int]]

_CPU_CACHE_BYTES = 2**30  # of keys and values per batch; greedy T5 and BART store none for the source
_GPU_CACHE_SHARE = 1 / 16  # of its memory; the encoder's pass takes several times more
_MAX_ROWS = 128


def decode(backbone: Backbone, sources: Sequences, settings: Decoding) -> list[list[int]]:
    """The tokens written for each source, without the start and end tokens."""
    longest, limit = max(map(len, sources), default=0), settings.max_new_tokens
    backbone.require_positions(longest, limit + len(backbone.opening), "max_new_tokens")
    if (settings.backend, settings.num_beams) == ("torch", 1):
        return greedy(backbone, sources, limit, partial(_likeliest_allowed, backbone, settings))
    if not isinstance(backbone, T5OrBart):
        raise CondsumError(
            "Beam search and CTranslate2 need T5 or BART. Decode this model greedily, with torch."
        )
    if settings.num_beams > 1:
        return _beam_search(backbone, sources, settings)
    return backbone.converted(settings.backend).decode(sources, backbone.opening, settings)


@torch.inference_mode()
def greedy(backbone: Backbone, sources: Sequences, max_tokens: int, choose: Choose) -> list[list[int]]:
    written: list[list[int]] = [[] for _ in sources]
    *forced, last_forced = backbone.start_token, *backbone.opening
    for batch in length_sorted_batches(sources, token_budget(backbone), extra_tokens=max_tokens):
        stepper = backbone.stepper([sources[row] for row in batch], len(forced) + max_tokens)
        for token in forced:
            stepper.step([token] * len(batch))
        for _ in range(max_tokens):
            rows = [batch[place] for place in stepper.rows]
            states = stepper.step([written[row][-1] if written[row] else last_forced for row in rows])
            chosen = choose(rows, [written[row] for row in rows], backbone.logits(states))
            finished = set()
            for place, token in zip(stepper.rows, chosen, strict=True):
                if token == backbone.end_token:
                    finished.add(place)
                else:
                    written[batch[place]].append(token)
            stepper.drop(finished)
            if not stepper.rows:
                break
    return written


def length_sorted_batches(sources: Sequences, max_tokens: int, extra_tokens: int = 0) -> Iterator[list[int]]:
    """Row numbers in batches of similar length, so that little of a batch is padding."""
    rows = sorted(range(len(sources)), key=lambda row: -len(sources[row]))
    while rows:
        size = max(1, min(_MAX_ROWS, max_tokens // (len(sources[rows[0]]) + extra_tokens)))
        yield rows[:size]
        rows = rows[size:]


def token_budget(backbone: Backbone) -> int:
    """How many tokens' keys and values a batch may hold."""
    config, room = backbone.model.config, _CPU_CACHE_BYTES
    if backbone.device.type == "cuda":
        room = int(_GPU_CACHE_SHARE * torch.cuda.mem_get_info(backbone.device)[1])
    return room // (2 * config.num_hidden_layers * config.hidden_size * backbone.dtype.itemsize)


def _likeliest_allowed(
    backbone: Backbone, settings: Decoding, rows: Sequence[int], written: Sequences, logits: Tensor
) -> list[int]:
    if len(written[0]) < settings.min_new_tokens:
        logits[:, backbone.end_token] = -torch.inf
    if settings.no_repeat_ngram_size:
        so_far = long_tensor([[backbone.start_token, *backbone.opening, *w] for w in written], logits.device)
        logits = NoRepeatNGramLogitsProcessor(settings.no_repeat_ngram_size)(so_far, logits)
    return logits.argmax(-1).tolist()


@torch.inference_mode()
def _beam_search(backbone: Backbone, sources: Sequences, settings: Decoding) -> list[list[int]]:
    written: dict[int, list[int]] = {}
    start, device = [backbone.start_token, *backbone.opening], backbone.device
    budget = token_budget(backbone) // settings.num_beams
    for batch in length_sorted_batches(sources, budget, extra_tokens=settings.max_new_tokens):
        outputs = backbone.model.generate(
            input_ids=padded([sources[row] for row in batch], backbone.tokenizer.pad_token_id, device),
            attention_mask=padded([[1] * len(sources[row]) for row in batch], 0, device),
            decoder_input_ids=long_tensor([start] * len(batch), device),
            do_sample=False,
            early_stopping=True,
            **settings.model_dump(exclude={"backend"}),
        )
        for row, tokens in zip(batch, outputs[:, len(start) :].tolist(), strict=True):
            written[row] = list(takewhile(lambda token: token != backbone.end_token, tokens))
    return [written[row] for row in range(len(sources))]
