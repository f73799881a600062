"""A chat model at any OpenAI-compatible endpoint, asked until it gives a whole reply, which is then kept.

The endpoint and its key come from the environment alone. So no notebook, run or report holds the key, and
a run from someone else cannot send it anywhere.
"""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from time import sleep
from typing import Any, NamedTuple

from condsum_lib.data.records import Record
from condsum_lib.errors import CondsumError
from condsum_lib.models.chat import without_thoughts
from condsum_lib.models.system import cached
from condsum_lib.support import migrate
from condsum_lib.support.files import digest, resolve
from condsum_lib.support.progress import say

Message = dict[str, str]

_OPENAI = "https://api.openai.com/v1"  # the client's default
_CHECK_THE_SETUP = "Check that name, OPENAI_BASE_URL and OPENAI_API_KEY."
_PAUSES = (1, 2, 4, 8, 16, 32, 64, 128, 256)  # seconds before each retry
_RETRIES_IF_NEVER_REACHED = 2  # the address is then more likely wrong than the server busy
_LONGEST_PAUSE = 600  # a server that asks for more has run out for the day
_REASONING_TOKENS = 25_000  # the room that OpenAI's guide to reasoning models advises
_MOST_TOKENS = 64_000
_PROBE_TOKENS = 2048  # enough to see the end of most thoughts, and within most contexts
_SHORTEST_SOURCE = 128  # tokens; if so few do not fit, the source is not the cause
_OVER_THE_CONTEXT = re.compile(
    r"context[ _](length|size|window)|maximum model length|(prompt|input) is too long|input token count"
    r"|`inputs` tokens"
)
_PLACEHOLDER_LENGTH = 8  # a key as short as "none" may also be a word of a summary


class TooLong(CondsumError):
    """The messages do not fit the model's context."""


class _Completion(NamedTuple):
    text: str
    is_whole: bool
    is_cut: bool
    has_reasoned: bool


class Endpoint:
    def __init__(self, model: str, keeps_cut_replies: bool = False) -> None:
        """With `keeps_cut_replies`, an answer that ends at the limit counts, as a local model's does."""
        self.model, self._keeps_cut_replies, self._client = model, keeps_cut_replies, _connect()
        # Names do not tell which models reason, so each setting is sent until the model refuses it.
        self._refused: set[str] = set()
        self._most_tokens = _MOST_TOKENS  # until the server names its own limit for a reply
        self._was_reached = False
        self._reasons: bool | None = None  # until a reply shows it

    def reply(self, messages: Sequence[Message], answer_tokens: int) -> str:
        """The model's whole reply, or "" if it is cut off, blank or filtered even when asked again."""
        from openai import OpenAIError

        failure = CondsumError
        try:
            text = self._whole_reply(messages, answer_tokens)
            return _without_key(text) if len(_key()) > _PLACEHOLDER_LENGTH else text
        except OpenAIError as error:
            cause = _without_key(str(error))
            if _OVER_THE_CONTEXT.search(cause.lower()):
                failure = TooLong
        except TooLong:
            raise
        except (AttributeError, IndexError, TypeError, ValueError):
            cause = "What came back is not a chat completion."
        # Out here, so that no traceback chains to an error that quotes the key.
        advice = "The prompt is too long." if failure is TooLong else _CHECK_THE_SETUP
        raise failure(f"{self.model} gave no reply. {advice} {cause}")

    def reply_within(
        self, messages_for: Callable[[int], Sequence[Message]], source_tokens: int, answer_tokens: int
    ) -> str:
        """The reply to the messages for a source of so many tokens, which are halved until they fit."""
        while True:
            try:
                return self.reply(messages_for(source_tokens), answer_tokens)
            except TooLong:
                if (source_tokens := source_tokens // 2) < _SHORTEST_SOURCE:
                    raise
            say(f"A text overflows {self.model}'s context, and is cut to about {source_tokens:,} tokens.")

    def answer(self, messages: Sequence[Message], answer_tokens: int) -> str:
        """The reply, without a reasoning model's thoughts."""
        return without_thoughts(self.reply(messages, answer_tokens)).strip()

    def _whole_reply(self, messages: Sequence[Message], answer_tokens: int) -> str:
        """Any model gets a second try, with four times the room. One that is still reasoning gets more."""
        from openai import BadRequestError, UnprocessableEntityError

        tokens = answer_tokens
        completion = self._complete(messages, tokens)
        if self._keeps_cut_replies and completion.is_cut and not completion.has_reasoned:
            # Thoughts that a template opened have no mark until they end. Only a longer reply tells.
            if self._reasons is None:
                self._reasons = False
                with suppress(BadRequestError, UnprocessableEntityError):
                    self._reasons = self._complete(messages, tokens + _PROBE_TOKENS).has_reasoned
            if not self._reasons:
                return completion.text
        while not completion.is_whole:
            is_reasoning = completion.is_cut and (completion.has_reasoned or self._reasons)
            may_grow = is_reasoning and self._limit(tokens) < self._most_tokens
            if tokens > answer_tokens and not may_grow:
                return ""
            tokens = 4 * self._limit(tokens)
            try:
                completion = self._complete(messages, tokens)
            except (
                BadRequestError,
                UnprocessableEntityError,
            ):  # only the limit has changed: it has no such room
                return ""
        return completion.text

    def _limit(self, tokens: int) -> int:
        """A reasoning model's limit also counts the tokens that it does not show."""
        reasoning = _REASONING_TOKENS if "max_tokens" in self._refused else 0
        return min(tokens + reasoning, self._most_tokens)

    def _complete(self, messages: Sequence[Message], tokens: int) -> _Completion:
        from openai import BadRequestError

        # Some servers know only `max_tokens`, and would ignore its successor without a word.
        limit_name = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
        settings = {limit_name: self._limit(tokens)}
        if "temperature" not in self._refused:
            settings["temperature"] = 0
        try:
            response = self._send({"model": self.model, "messages": messages, **settings})
        except BadRequestError as error:
            refused = _unsupported_settings(error) & settings.keys()
            if ceiling := _reply_ceiling(error, settings[limit_name]):
                self._most_tokens = ceiling
            elif not refused:
                raise
        else:
            if _was_cut(response, messages):
                raise TooLong(
                    f"The server gave {self.model} only {response.usage.prompt_tokens:,} tokens of a longer "
                    "prompt. Give it a larger context: for Ollama, set OLLAMA_CONTEXT_LENGTH."
                )
            completion = _read(response)
            if completion.is_whole:
                self._reasons = self._reasons or completion.has_reasoned
            return completion
        if "temperature" in refused:
            say(f"{self.model} does not take temperature 0, so its replies are sampled.")
        self._refused |= refused
        return self._complete(messages, tokens)

    def _send(self, request: dict[str, Any]) -> Any:
        """The client's own retries are silent, and would also wait on a spent quota or a wrong address."""
        from openai import APIError

        retries = 0
        while True:
            try:
                response = self._client.chat.completions.create(**request)
            except APIError as error:
                if (seconds := self._pause(error, retries)) is None:
                    raise
                status = getattr(error, "status_code", "no connection")
                say(f"{self.model} is not answering ({status}). Trying again in {seconds:g} s.")
                sleep(seconds)
                retries += 1
            else:
                self._was_reached = True
                return response

    def _pause(self, error: Any, retries: int) -> float | None:
        """How long to wait before trying again, or None if waiting cannot help."""
        from openai import APIConnectionError, APIStatusError

        if isinstance(error, APIConnectionError):
            allowed = len(_PAUSES) if self._was_reached else _RETRIES_IF_NEVER_REACHED
            return _PAUSES[retries] if retries < allowed else None
        if not isinstance(error, APIStatusError) or error.code == "insufficient_quota":
            return None
        self._was_reached = True
        is_temporary = error.status_code in (408, 409, 429) or error.status_code >= 500
        if not is_temporary or retries == len(_PAUSES):
            return None
        retry_after = error.response.headers.get("retry-after", "")
        asked = float(retry_after) if re.fullmatch(r"\d+(\.\d+)?", retry_after) else 0
        return max(asked, _PAUSES[retries]) if asked <= _LONGEST_PAUSE else None


def cached_replies(
    ask: Callable[[Record], Any], requests: Sequence[Record], folder: str | Path, key: object, label: str
) -> list[Any]:
    """What `ask` makes of each request. A reply may cost money, so each is saved under `folder` as it comes.

    They are kept by server and by `key`, which is all else that they depend on, such as the model. With no
    server configured nothing can be asked, so those of the last one are used.
    """
    folder, server = resolve(folder), os.getenv("OPENAI_BASE_URL", "").strip().rstrip("/") or _OPENAI
    store = folder / "decoded" / f"{digest(key)}-{digest(server)[:8]}"
    if not _is_configured() and (saved := list(store.parent.glob(f"{digest(key)}-*/*.json"))):
        store = max(saved, key=lambda file: file.stat().st_mtime).parent
    store = migrate.replies(folder, key, store, is_server_known=_is_configured())
    return cached(lambda one: [ask(*one)], requests, store, label, save_every=1, retry_blank=True)


def _is_configured() -> bool:
    return bool(os.getenv("OPENAI_API_KEY") or os.getenv("OPENAI_BASE_URL"))


def _connect() -> Any:
    if not find_spec("openai"):
        raise CondsumError("A chat model needs the OpenAI client: pip install openai")
    if not _is_configured():
        raise CondsumError("A chat model needs OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own.")
    if not _key().isascii():
        raise CondsumError("OPENAI_API_KEY holds a character that no key has, such as a curly quote.")
    from openai import OpenAI

    try:
        # The client insists on a key; a local server does not.
        return OpenAI(api_key=_key() or "none", max_retries=0)
    except Exception as error:  # its HTTP library's own class, for an address that does not parse
        raise CondsumError(f"Check OPENAI_BASE_URL. {error}") from None


def _read(response: Any) -> _Completion:
    choice = response.choices[0]
    text, is_cut = (choice.message.content or "").strip(), choice.finish_reason == "length"
    answer = without_thoughts(text).strip()
    # A server may hide the thoughts and count them, or hand them over in a field of their own.
    counted = getattr(getattr(response.usage, "completion_tokens_details", None), "reasoning_tokens", None)
    apart = any(getattr(choice.message, field, None) for field in ("reasoning", "reasoning_content"))
    is_whole = bool(answer) and not is_cut and choice.finish_reason != "content_filter"
    return _Completion(
        text, is_whole, is_cut, has_reasoned=bool(not answer or answer != text or counted or apart)
    )


def _unsupported_settings(error: Any) -> set[str]:
    """Read from the message, since a proxy may pass that on and drop the error's `param`."""
    said = str(error).lower()
    is_refusal = re.search(r"unsupported|(not|n't) support|only .{0,30}supported|deprecated", said)
    return {name for name in ("max_tokens", "temperature") if is_refusal and name in said}


def _reply_ceiling(error: Any, asked: int) -> int:
    """The limit in "max_tokens is too large: 9000. This model supports at most 4096", or else 0."""
    said = str(error).lower().partition(" - ")[2]  # what precedes is the status code
    if not re.search(r"max_(completion_)?tokens", said) or _OVER_THE_CONTEXT.search(said):
        return 0
    return max((n for n in map(int, re.findall(r"(?<![\w-])\d{4,6}(?![\w-])", said)) if n < asked), default=0)


def _was_cut(response: Any, messages: Sequence[Message]) -> bool:
    """Ollama reports no overflow. It counts what it kept: its context or half of it, within two tokens."""
    read = getattr(response.usage, "prompt_tokens", None) or 0
    words = sum(len(str(message["content"]).split()) for message in messages)  # each is a token at least
    is_at_the_limit = getattr(response, "system_fingerprint", "") == "fp_ollama" and (read + 1) % 1024 <= 3
    return read >= _SHORTEST_SOURCE and (read < words or is_at_the_limit)


def _key() -> str:
    return os.getenv("OPENAI_API_KEY", "").strip()


def _without_key(text: str) -> str:
    """A server may quote the key that it refuses."""
    return text.replace(_key(), "[key]") if _key() else text
