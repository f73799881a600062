"""Text to tokens and back, and the characters that a tokenizer cannot spell, which come from the source.

A user's text never acts as a control token.
"""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache, partial
from itertools import chain, compress, takewhile
from operator import eq, ge
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from condsum_lib.data.records import LIGATURES, Record, one_line
from condsum_lib.errors import CondsumError

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


Tokenizer: TypeAlias = "PreTrainedTokenizerBase"

UNKNOWN_MARK = "⁇"  # as SentencePiece writes a token that is outside its vocabulary

_TEXT_FIELDS = ("condition", "topic", "documents", "sentences", "choices", "references")
_MOST_UNKNOWN = 0.5
_REACH = 60  # characters on each side of a word that may tell where it was copied from
_PIECE = re.compile(r"\w+|\S")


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


def require_readable(tokenizer: Tokenizer, records: Iterable[Record], what: str = "the input") -> None:
    """Refuse a text that is mostly lost on the model. The message may be shared, so it quotes none of it."""
    if (share := unknown_characters(tokenizer, records).share) > _MOST_UNKNOWN:
        raise CondsumError(
            f"{share:.0%} of the characters of {what} are outside this model's vocabulary. Choose a model "
            "that can read them, such as google/mt5-base."
        )


def restored(tokenizer: Tokenizer, summary: str, record: Record) -> str:
    """The summary, with what the tokenizer cannot write put back from the record that it was made from.

    A model can copy "50 µg" only as "50 ⁇g" or "50 g", and "10⁶" as "106". Each such form takes the spelling
    of the places in the source whose neighbouring words agree with its own, if they all have the same.
    """
    source = one_line(all_text({**record, "references": []})).translate(LIGATURES)
    written = {ord(each): to_text(tokenizer, to_tokens(tokenizer, each)) for each in set(source) - {" "}}
    unknown = UNKNOWN_MARK + "".join(chr(code) for code in written if written[code] == UNKNOWN_MARK)
    dropping = written | str.maketrans("", "", unknown)

    run = f"[{re.escape(unknown)}]"
    places = defaultdict(list, {UNKNOWN_MARK: [*re.finditer(f"{run}+", source)]})  # by the form of a copy
    as_it_is = defaultdict(list)
    for place in re.finditer(rf"(?:{run}+ )?(?:\w|{run})+", source):  # a lone sign goes with the next word
        word = place[0]
        as_it_is[word].append(place)
        is_normalized = any(written.get(ord(each), each) not in (each, UNKNOWN_MARK) for each in word)
        for form in {word.translate(dropping).strip(), word.translate(written) if is_normalized else word}:
            if form not in ("", word) and form in summary and word.isprintable():
                places[form].append(place)

    @cache
    def sides(place: re.Match[str]) -> list[_Side]:
        start, end = place.span()
        texts = place.string[max(0, start - _REACH) : start], place.string[end : end + _REACH]
        left, right = (text.translate(dropping).casefold() for text in texts)
        return [_Side.of(left[::-1], r"-?\w+"), _Side.of(right, r"-?\w+| \d+")]

    def agreement(copy: re.Match[str], place: re.Match[str]) -> tuple[int, ...]:
        return tuple(map(_Side.shared, sides(copy), sides(place)))

    def is_copy(copy: re.Match[str], place: re.Match[str]) -> bool:
        form, lengths = copy[0], agreement(copy, place)
        if UNKNOWN_MARK in form:
            needed = [max(own.bound, its.bound) for own, its in zip(sides(copy), sides(place), strict=True)]
        else:  # a dropped character leaves no mark, so the words on both of its sides must show it
            lost = [place[0][end] in unknown for end in (0, -1)]
            beside = summary[: copy.start()].rstrip()[-1:], summary[copy.end() :].lstrip()[:1]
            if UNKNOWN_MARK in compress(beside, lost):
                return False
            needed = [is_lost and bool(each) for is_lost, each in zip(lost, beside, strict=True)]
        is_telling = form == summary or (len(form) > 1 and set(place[0]).isdisjoint(unknown))
        return all(map(ge, lengths, needed)) and (any(lengths) or is_telling)

    def original(copy: re.Match[str]) -> str:
        rivals = [*filter(partial(is_copy, copy), places[copy[0]]), *as_it_is[copy[0]]]
        found = {(agreement(copy, place), place[0]) for place in rivals}
        # A place is ruled out only by one that agrees further on one side, and as far on the other.
        best = {
            spelling
            for lengths, spelling in found
            if not any(other != lengths and all(map(ge, other, lengths)) for other, _ in found)
        }
        return best.pop() if len(best) == 1 else copy[0]

    return re.sub("|".join(map(_whole, sorted(places, key=len, reverse=True))), original, summary)


class _Side(NamedTuple):
    """The words and signs on one side of a place in a text, the nearest first."""

    pieces: list[str]
    bound: int  # how many of them belong with the place: the rest of its word, or the number after a sign

    @classmethod
    def of(cls, text: str, binding: str) -> "_Side":
        bound = re.match(binding, text)
        return cls(_PIECE.findall(text), len(_PIECE.findall(bound[0])) if bound else 0)

    def shared(self, other: "_Side") -> int:
        return sum(takewhile(bool, map(eq, self.pieces, other.pieces)))


def _whole(form: str) -> str:
    """A pattern for a mark anywhere, or for a word that is not a part of another."""
    return (
        form if form == UNKNOWN_MARK else rf"(?<![\w{UNKNOWN_MARK}]){re.escape(form)}(?![\w{UNKNOWN_MARK}])"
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
