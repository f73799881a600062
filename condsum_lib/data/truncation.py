"""Fitting a prompt into a token limit. Only documents are ever shortened."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

from condsum_lib.config.training import Truncation
from condsum_lib.data.prompts import Prompt
from condsum_lib.data.retrieval import Scorer, bm25_scores, hybrid_scores, ranked, semantic_scores
from condsum_lib.data.sentences import language_of, split_sentences
from condsum_lib.data.tokens import Frame, Tokenizer, own_frame, to_tokens

_Encode = Callable[[Sequence[str]], list[list[Any]]]
_ROUGH_TOKEN = re.compile(r"\s*(?:[A-Za-z]{1,6}|\S)")  # six ASCII letters, or any other character
_BART_POSITIONS = 1024
_SCORERS: dict[str, Scorer] = {"nearest": bm25_scores, "semantic": semantic_scores, "hybrid": hybrid_scores}


def encode_source(
    tokenizer: Tokenizer,
    prompt: Prompt,
    record: Mapping[str, Any],
    max_tokens: int,
    truncation: Truncation = "right",
    frame: Frame | None = None,
) -> list[int]:
    """The token ids of a record's prompt, special tokens included, with its documents cut to fit.

    `right` keeps the start, as the paper does; `fair` gives each document an equal share; `nearest`,
    `semantic` and `hybrid` keep the sentences most like the condition (see `retrieval.py`). The condition and
    choices stay whole: if they alone exceed `max_tokens`, so does the result, and it holds no document.
    Only past 1,024 tokens are they cut too. A `frame` replaces the tokenizer's own.
    """

    def encode(texts: Sequence[str]) -> list[list[int]]:
        # With a space in front, a piece gets the tokens that it has inside the whole prompt.
        return [to_tokens(tokenizer, f" {text}") for text in texts]

    frame = frame or own_frame(tokenizer)
    if whole := whole_source(tokenizer, prompt, record, max_tokens, frame):
        return whole

    before, documents, after = prompt.around_documents(record)
    head = [*frame.before, *to_tokens(tokenizer, before)]
    tail = [*(encode([after])[0] if after else []), *frame.after]
    budget = max_tokens - len(head) - len(tail)
    if len(head) + len(tail) > max(max_tokens, _BART_POSITIONS):  # no model could hold it, so all give way
        shares = fair_shares([len(head), max_tokens if documents else 0, len(tail)], max_tokens)
        head, budget, tail = head[: shares[0]], shares[1], tail[len(tail) - shares[2] :]
    if budget <= 0 or not documents:
        return [*head, *tail]
    return [*head, *chain.from_iterable(_kept(record, documents, budget, truncation, encode)), *tail]


def whole_source(
    tokenizer: Tokenizer, prompt: Prompt, record: Mapping[str, Any], max_tokens: int, frame: Frame
) -> list[int] | None:
    """The token ids of a record's prompt, or None if they do not fit uncut."""
    tokens = frame.around(to_tokens(tokenizer, text_start(prompt.render(record), max_tokens)))
    return tokens if len(tokens) <= max_tokens else None


def prompt_tokens(tokenizer: Tokenizer, prompt: Prompt, record: Mapping[str, Any], frame: Frame) -> int:
    """How many tokens of a record's source are not its documents'."""
    before, _, after = prompt.around_documents(record)
    return len(frame.around(to_tokens(tokenizer, f"{before} {after}".strip())))


def shortened_prompt(
    prompt: Prompt, record: Mapping[str, Any], max_tokens: int, truncation: Truncation
) -> str:
    """A prompt for a model whose tokenizer is unknown. Its documents are cut to about `max_tokens`."""

    before, documents, after = prompt.around_documents(record)
    kept = chain.from_iterable(_kept(record, documents, max_tokens, truncation, rough_tokens))
    return f"{before}{''.join(kept)} {after}".strip()


def rough_tokens(texts: Sequence[str]) -> list[list[str]]:
    return [_ROUGH_TOKEN.findall(f" {text}") for text in texts]


def needs_encoder(truncation: str) -> bool:
    return _SCORERS.get(truncation) in (semantic_scores, hybrid_scores)


def _kept(
    record: Mapping[str, Any], documents: list[str], budget: int, truncation: Truncation, encode: _Encode
) -> list[list[Any]]:
    """The tokens of each piece of the documents that stays."""
    query = " ".join([record.get("condition") or "", *(record.get("choices") or ())])
    if truncation not in _SCORERS or not query:
        return _equal_shares(documents if truncation == "fair" else [" ".join(documents)], budget, encode)
    language = language_of(record)
    sentences = [split_sentences(document, language) for document in documents]
    scores = _SCORERS[truncation](sentences, query, language)
    return _best_sentences(list(chain.from_iterable(sentences)), scores, budget, encode)


def text_start(text: str, count: int) -> str:
    """A word is a token at least, so the words past `count` need not be tokenized to know they are cut."""
    start = re.match(rf"(?:\W*+\w\S{{0,200}}+){{{count}}}", text)  # some scripts have no spaces
    return start[0] if start else text


def fair_shares(lengths: Sequence[int], budget: int) -> list[int]:
    """Equal shares of a budget. What a short document leaves goes to the longer ones.

    >>> fair_shares([100, 2, 50], 22)
    [10, 2, 10]
    """
    shares = [0] * len(lengths)
    for done, index in enumerate(sorted(range(len(lengths)), key=lengths.__getitem__)):
        shares[index] = min(lengths[index], budget // (len(lengths) - done))
        budget -= shares[index]
    return shares


def _equal_shares(documents: Sequence[str], budget: int, encode: _Encode) -> list[list[int]]:
    encoded = encode([text_start(document, budget) for document in documents])
    shares = fair_shares([len(ids) for ids in encoded], budget)
    return [ids[:share] for ids, share in zip(encoded, shares, strict=True)]


def _best_sentences(
    sentences: list[str], scores: list[float], budget: int, encode: _Encode
) -> list[list[int]]:
    kept = {}
    for index in ranked(scores):
        kept[index] = encode([text_start(sentences[index], budget)])[0][:budget]
        budget -= len(kept[index])
        if not budget:
            break
    return [kept[index] for index in sorted(kept)]
