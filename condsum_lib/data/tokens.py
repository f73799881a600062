"""Text to tokens and back, and the characters that a tokenizer cannot spell.

A user's text never acts as a control token.
"""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from condsum_lib.data.records import Record
from condsum_lib.errors import CondsumError
from condsum_lib.support.progress import say

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


Tokenizer: TypeAlias = "PreTrainedTokenizerBase"

UNKNOWN_MARK = "⁇"  # as SentencePiece writes a token that is outside its vocabulary

_TEXT_FIELDS = ("condition", "topic", "documents", "sentences", "choices", "references")
_MOST_UNKNOWN = 0.5
_LISTED = 8


class Frame(NamedTuple):
    """The tokens around every input: BART's <s> and </s>, say, or a chat template."""

    before: list[int]
    after: list[int]

    def around(self, tokens: Sequence[int], limit: int | None = None) -> list[int]:
        """The framed tokens. They are cut so that the whole fits `limit`, and the frame never is.

        >>> Frame([0], [2]).around([7, 8, 9], limit=4)
        [0, 7, 8, 2]
        """
        room = None if limit is None else max(0, limit - len(self.before) - len(self.after))
        return [*self.before, *tokens[:room], *self.after]


def own_frame(tokenizer: Tokenizer) -> Frame:
    """What the tokenizer itself puts around a text."""
    encoded = tokenizer("a", return_special_tokens_mask=True)
    positions = [i for i, is_added in enumerate(encoded.special_tokens_mask) if not is_added]
    return Frame(encoded.input_ids[: positions[0]], encoded.input_ids[positions[-1] + 1 :])


def to_tokens(tokenizer: Tokenizer, text: str) -> list[int]:
    """A text's tokens, with none added. A literal `</s>` is four characters like any others."""
    tokens = tokenizer(text, add_special_tokens=False, split_special_tokens=True, verbose=False).input_ids
    controls = _control_tokens(tokenizer)
    spelled: list[Any] = []
    for token in tokens:
        if token in controls:  # T5 has them among its ordinary pieces too, which the option above spares
            spelled += map(tokenizer.convert_tokens_to_ids, controls[token])
        else:
            spelled.append(token)
    return spelled


def to_text(tokenizer: Tokenizer, tokens: Sequence[int]) -> str:
    """What a model wrote, without control tokens, and with a mark for each unknown one."""
    controls = _control_tokens(tokenizer)
    text = str(tokenizer.decode([token for token in tokens if token not in controls])).strip()
    return text.replace(tokenizer.unk_token, UNKNOWN_MARK) if tokenizer.unk_token_id in tokens else text


@lru_cache(maxsize=8)
def _control_tokens(tokenizer: Tokenizer) -> dict[int, str]:
    added = tokenizer.added_tokens_decoder.items()
    return {
        token: piece.content for token, piece in added if piece.special and token != tokenizer.unk_token_id
    }


class Unknown(NamedTuple):
    """The characters that a tokenizer cannot spell."""

    counts: Counter[str]
    share: float  # of all characters but white space

    @property
    def commonest(self) -> str:
        characters = [character for character, _ in self.counts.most_common(_LISTED)]
        return " ".join(
            character if character.isprintable() else ascii(character) for character in characters
        )


def all_text(record: Record) -> str:
    values = filter(None, map(record.get, _TEXT_FIELDS))
    texts = chain.from_iterable([value] if isinstance(value, str) else value for value in values)
    return unicodedata.normalize("NFC", " ".join(texts))


def unknown_characters(tokenizer: Tokenizer, records: Iterable[Record]) -> Unknown:
    words = Counter(word for record in records for word in all_text(record).split())

    def is_unknown(text: str) -> bool:
        return tokenizer.unk_token_id in to_tokens(tokenizer, text)

    suspects = set(filter(is_unknown, set("".join(words))))
    counts: Counter[str] = Counter()
    for word, occurrences in words.items():
        # A vocabulary may lack a character and yet hold a word that has it.
        if not suspects.isdisjoint(word) and is_unknown(word):
            counts.update([character for character in word if character in suspects] * occurrences)
    total = sum(len(word) * occurrences for word, occurrences in words.items())
    return Unknown(counts, counts.total() / max(1, total))


def refuse_unreadable(tokenizer: Tokenizer, records: Iterable[Record], what: str) -> Unknown:
    """Refuse a text that is mostly lost on the model."""
    unknown = unknown_characters(tokenizer, records)
    if unknown.share > _MOST_UNKNOWN:
        raise CondsumError(
            f"{unknown.share:.0%} of the characters of {what} are outside this model's vocabulary, such as "
            f"{unknown.commonest}. Choose a model that can read them, such as google/mt5-base."
        )
    return unknown


def require_readable(tokenizer: Tokenizer, records: Iterable[Record], what: str = "the input") -> None:
    """Also say how much is lost of a text that passes."""
    unknown = refuse_unreadable(tokenizer, records, what)
    if unknown.counts:
        say(
            f"The model cannot read {unknown.counts.total():,} of the characters of {what} "
            f"({unknown.commonest}), and writes them as {UNKNOWN_MARK}. To teach it them, train with "
            "add_characters."
        )


def add_characters(tokenizer: Tokenizer, characters: Iterable[str]) -> range:
    """Make each character a piece of the vocabulary, and return the new token ids.

    `add_tokens` would not do: it ends the word, so that "25 µg" comes back as "25µ g".
    """
    from tokenizers import Tokenizer as Backend

    backend, known = tokenizer.backend_tokenizer, tokenizer.get_vocab()
    if backend.normalizer:
        characters = map(backend.normalizer.normalize_str, characters)
    new = {character for character in "".join(characters) if not character.isspace()} - known.keys()
    pieces = sorted(known, key=lambda piece: known[piece]) + sorted(new)
    state = json.loads(backend.to_str())
    model = state["model"]
    if model["type"] == "Unigram":  # its entries are (piece, log probability), in the order of their ids
        rarest = min(score for _, score in model["vocab"])
        model["vocab"] += [[piece, rarest] for piece in pieces[len(model["vocab"]) :]]
    else:
        model["vocab"] = {piece: token for token, piece in enumerate(pieces)}
    backend.model = Backend.from_str(json.dumps(state)).model
    return range(len(known), len(pieces))
