"""Text to tokens and back. A user's text never acts as a control token, and no character vanishes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Tokenizer: TypeAlias = "PreTrainedTokenizerBase"

UNKNOWN_MARK = "⁇"  # as SentencePiece writes a token that is outside its vocabulary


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
