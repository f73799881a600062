"""Constrained decoding, in which a generative model may write only whole sentences of its input, each once.

A small model that is made to copy at length loops, or misspells a word to get round `no_repeat_ngram_size`.
This one cannot, and it ends when the sentences run out, so a short source gets a short summary.
"""

from collections.abc import Sequence

from torch import Tensor

from condsum_lib.config import Decoding
from condsum_lib.data.languages import language_of
from condsum_lib.data.records import Record
from condsum_lib.data.sentences import short_sentences
from condsum_lib.data.tokens import to_tokens
from condsum_lib.models.backbones.base import Backbone, Sequences
from condsum_lib.models.decoding import greedy, require_room

_Tokens = tuple[int, ...]


def quote(backbone: Backbone, records: Sequence[Record], sources: Sequences, settings: Decoding) -> list[str]:
    """The sentences that the model picks from each record, in the source's order and spelling."""
    require_room(backbone, sources, settings)
    offered = [_sentences_read(backbone, *pair) for pair in zip(records, sources, strict=True)]
    quotations: dict[int, _Quotation] = {}

    def choose(rows: Sequence[int], written: Sequences, logits: Tensor) -> list[int]:
        if not written[0]:  # a batch starts again if memory runs out
            quotations.update({row: _Quotation(list(offered[row]), settings) for row in rows})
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

    def __init__(self, sentences: list[_Tokens], settings: Decoding) -> None:
        self.unused, self.settings = sentences, settings
        self.length = 0  # of the finished sentences, in tokens
        self.begun: _Tokens = ()

    def allowed_tokens(self, end_token: int) -> list[int]:
        room, place = self.settings.max_new_tokens - self.length, len(self.begun)
        fitting = [tokens for tokens in self.unused if len(tokens) <= room and tokens[:place] == self.begun]
        allowed = sorted({tokens[place] for tokens in fitting})
        may_end = not self.begun and self.length >= max(1, self.settings.min_new_tokens)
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

    read, language = characters(source), language_of(record)
    sentences = [text for document in record["documents"] for text in short_sentences(document, language)]
    by_tokens = {tuple(to_tokens(backbone.tokenizer, f" {text}")): text for text in sentences}
    return {tokens: text for tokens, text in by_tokens.items() if tokens and characters(tokens) in read}
