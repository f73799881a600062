"""How a chat model is asked, which tokens end its reply, and what part of that reply is the answer."""

import re
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from condsum_lib.data.tokens import Frame, Tokenizer, own_frame
from condsum_lib.errors import CondsumError
from condsum_lib.support.pretrained import base_of, load_config, load_pretrained

_REQUEST, _REPLY = "REQUEST", "REPLY"  # they mark where a chat template puts each turn
_TODAY = date(2024, 7, 26)  # as Llama's templates have it when there is no clock
_CLOCK = re.compile(r"""strftime_now\(\s*["'](.*?)["']\s*\)""")
_TUNED = re.compile(r"instruct|chat|-it\b", re.IGNORECASE)

# Qwen's and DeepSeek's marks, Mistral's, Gemma's, and gpt-oss's with and without its control tokens.
_OPENS = r"<think>|\[THINK\]|<\|channel>|<\|channel\|>analysis|\Aanalysis(?=[A-Z])"
_CLOSES = r"</think>|\[/THINK\]|<channel\|>|<\|channel\|>final<\|message\|>|assistantfinal"
# Thoughts come first. Marks later in a reply are its subject, as in a summary of a paper on reasoning.
_THOUGHTS = re.compile(
    rf"\A(?:\s*(?:{_OPENS}).*?(?:{_CLOSES}|\Z)|(?:(?!{_OPENS}).)*?(?:{_CLOSES}))", re.DOTALL
)


def without_thoughts(reply: str) -> str:
    """A reasoning model's answer. Its template may have opened the thoughts, and they may not have ended.

    >>> [without_thoughts(reply) for reply in ("<think>Hm.</think>Yes.", "Hm.</think>Yes.", "<think>Hm.")]
    ['Yes.', 'Yes.', '']
    >>> without_thoughts("analysisHm.assistantfinalYes."), without_thoughts("analysis of rain")
    ('Yes.', 'analysis of rain')
    >>> without_thoughts("<think>Hm.</think>R1 reasons between <think> and </think>.")
    'R1 reasons between <think> and </think>.'
    """
    return _THOUGHTS.sub("", reply)


def end_tokens(tokenizer: Tokenizer, generation_config: Any) -> list[int]:
    """The tokenizer's end token, and then the others that the checkpoint declares."""
    declared = generation_config.eos_token_id
    tokens = [tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])]
    return [token for token in dict.fromkeys(tokens) if token is not None and token < len(tokenizer)]


class ChatFormat(NamedTuple):
    frame: Frame  # around a source
    start: list[int]  # for a decoder-only model, the prompt's last token, which predicts the reply's first
    ends: list[int]  # the first one closes a reply in the template


def chat_for(tokenizer: Tokenizer, ends: list[int], is_encoder_decoder: bool) -> ChatFormat | None:
    """None if the model has no template that it can end. Qwen's base models ship one that they never saw."""
    if not tokenizer.chat_template:
        return None
    request, reply = {"role": "user", "content": _REQUEST}, {"role": "assistant", "content": _REPLY}
    before, _, asking = _rendered(tokenizer, [request], add_generation_prompt=True).rpartition(_REQUEST)
    answering, _, closing = _rendered(tokenizer, [request, reply]).rpartition(_REQUEST)[2].partition(_REPLY)
    # A reference holds no thoughts, and a summary's limit has no room for them. So the prompt skips them.
    if answering.strip() != asking.strip() and answering.startswith(asking):
        asking = answering.rstrip(" ")
    elif asking.rstrip().endswith("<think>"):
        asking += "\n</think>\n\n"
    head, tail, after = tokenizer([before.rstrip(" "), asking, closing], add_special_tokens=False).input_ids
    special = {token for token, piece in tokenizer.added_tokens_decoder.items() if piece.special}
    closers = [token for token in after if token in special or token in ends]
    # Some tuned models do not declare their template's end.
    if closers and set(closers).isdisjoint(ends) and not _TUNED.search(Path(tokenizer.name_or_path).name):
        return None
    start = [] if is_encoder_decoder else tail[-1:]
    return ChatFormat(
        Frame(head, tail[: len(tail) - len(start)]), start, [*dict.fromkeys(closers[:1] + ends)]
    )


def _rendered(tokenizer: Tokenizer, messages: list[dict[str, str]], **options: Any) -> str:
    """With a fixed date, so that a prompt is the same in training, on resuming and in decoding."""
    template = _CLOCK.sub(lambda call: repr(_TODAY.strftime(call[1])), tokenizer.get_chat_template())
    options |= {"chat_template": template, "enable_thinking": False}
    return str(tokenizer.apply_chat_template(messages, tokenize=False, **options))


def source_frame(name: str, tokenizer: Tokenizer) -> Frame:
    """What MTFT puts around this model's sources, found without its weights."""
    from transformers import GenerationConfig  # slow to import

    if not tokenizer.chat_template:
        return own_frame(tokenizer)
    config = load_config(name)
    try:
        declared = load_pretrained(GenerationConfig.from_pretrained, base_of(name))
    except CondsumError:  # the file is optional
        declared = GenerationConfig.from_model_config(config)
    chat = chat_for(tokenizer, end_tokens(tokenizer, declared), config.is_encoder_decoder)
    return chat.frame if chat else own_frame(tokenizer)
