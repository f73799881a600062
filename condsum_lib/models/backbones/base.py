"""What the methods ask of a pretrained model: token ids in, decoder states and logits out."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from inspect import signature
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from condsum_lib.config.training import Truncation
from condsum_lib.data import Prompt, encode_source
from condsum_lib.data.records import Record
from condsum_lib.data.tokens import own_frame, to_text, to_tokens
from condsum_lib.data.truncation import text_start
from condsum_lib.errors import CondsumError
from condsum_lib.models.backbones import lora
from condsum_lib.models.chat import chat_for, end_tokens, without_thoughts
from condsum_lib.support.devices import long_tensor, padded

Sequences = Sequence[Sequence[int]]
Token = int | tuple[int, ...]  # a decoder's input at one position: a token, or one for each slice
Inputs = Sequence[Sequence[Token]]

# How far our logits may be from the model's own, as a share of their norm. Rounding stays well below this.
_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.1}


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """An H100 prefers it, but it builds a plan for each new shape, and ours vary.

    A backward pass belongs inside too, since gradient checkpointing must recompute with the same kernel.
    """
    was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(was_enabled)


class Steps(Protocol):
    """A decoder that is fed one position at a time."""

    rows: list[int]  # which of the original rows stands in each place

    def step(self, tokens: Sequence[Token]) -> Tensor:
        """Feed each remaining row its next input, and return the states: [row, hidden]."""

    def branch(self, parents: Sequences) -> None:
        """Say, for each remaining row, which of its present beams each new one continues.

        A row has one beam, unless this gives it more before the first step. `step` then takes and returns
        an entry per beam.
        """

    def drop(self, finished: set[int]) -> None:
        """Remove these original rows."""


class Backbone(nn.Module, ABC):
    """A pretrained model with its tokenizer."""

    start_token: int  # the decoder's first input
    opening: list[int]  # what every target starts with: <s> for BART, nothing for T5
    separator: int  # between MODABS's summaries: a known token, so the vocabulary stays as it is
    target_positions: int | None = None  # where the decoder has a limit of its own
    has_states = True  # whether `decoder_states` are hidden states, which MODABS builds on
    rope_switch: int | None = None  # past so many positions, LongRoPE rotates every one of them differently

    def __init__(self, model: Any, tokenizer: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self.tokenizer, self.dtype = model, tokenizer, dtype
        self.config = model.config.get_text_config(decoder=True)  # of the part that writes
        self.end_tokens = end_tokens(tokenizer, model.generation_config)
        self.frame, self._chats = own_frame(tokenizer), False
        self._mixes_precision = dtype != torch.float32 and (dtype != model.dtype or lora.has_adapters(model))
        if lora.has_adapters(model):
            lora.store_only_trained_weights(self)

    @property
    def end_token(self) -> int:
        """What a target ends with. Any of `end_tokens` ends a summary."""
        return self.end_tokens[0]

    def use_chat_template(self) -> None:
        """If the model has one, each source is from now on a user's turn, and each target the reply."""
        if chat := chat_for(self.tokenizer, self.end_tokens, self.model.config.is_encoder_decoder):
            self.frame, self.end_tokens, self._chats = chat.frame, chat.ends, True
            (self.start_token,) = chat.start or [self.start_token]
            self.model.generation_config.eos_token_id = self.end_tokens
        else:
            self.tokenizer.chat_template = None  # so that what is saved is not served with it either

    def source(self, prompt: Prompt, record: Record, limit: int, truncation: Truncation) -> list[int]:
        return encode_source(self.tokenizer, prompt, record, limit, truncation, self.frame)

    def framed(self, text: str, limit: int) -> list[int]:
        """A plain text as a source, cut from the right."""
        return self.frame.around(to_tokens(self.tokenizer, text_start(text, limit)), limit)

    def target(self, text: str, limit: int) -> list[int]:
        """One that is cut loses its end token too, which would teach the model to stop mid-sentence."""
        return [*self.opening, *to_tokens(self.tokenizer, text), self.end_token][:limit]

    def text(self, tokens: Sequence[int]) -> str:
        return to_text(self.tokenizer, tokens)

    def answer(self, tokens: Sequence[int]) -> str:
        """The text of a reply, without a reasoning model's thoughts. Control tokens may be their marks."""
        if self._chats and (answer := without_thoughts(whole := self.tokenizer.decode(tokens))) != whole:
            tokens = self.tokenizer(answer, add_special_tokens=False).input_ids
        return self.text(tokens)

    @abstractmethod
    def require_positions(self, source: int = 0, target: int = 0, setting: str = "max_target_tokens") -> None:
        """Refuse lengths that the model has no positions for. `setting` is what sets the target's."""

    @abstractmethod
    def decoder_states(self, sources: Sequences, inputs: Inputs) -> Tensor:
        """The state after each input: [position, hidden], one example after another."""

    @abstractmethod
    def stepper(self, sources: Sequences, max_steps: int) -> Steps: ...

    @abstractmethod
    def own_logits(self, source: Sequence[int], inputs: Sequence[int]) -> Tensor:
        """What the model's own `forward` makes of one example: [position, vocabulary]."""

    @torch.no_grad()
    @without_cudnn_attention()
    def require_own_logits(self) -> None:
        """Training and decoding call the model's parts, and would miss an unforeseen step between them."""
        source, inputs = self.framed("The pool opens at nine.", 12), [self.start_token, self.end_token]
        with self.autocast():
            theirs, stepper = self.own_logits(source, inputs).float(), self.stepper([source], len(inputs))
            stepped = torch.cat([stepper.step([token]) for token in inputs])
        ours = map(self.logits, [self.decoder_states([source], [inputs]), stepped])
        if any((logits - theirs).norm() > _TOLERANCE[self.dtype] * theirs.norm() for logits in ours):
            raise CondsumError(
                f"condsum cannot run {self.model.config.model_type} models: its logits for "
                f"{self.model.config.name_or_path} differ from the model's own. Choose another model."
            )

    def bytes_per_row(self, source_tokens: int, new_tokens: int, beams: int = 1) -> int:
        """What decoding one source holds in memory: every layer's keys and values."""
        per_token = 2 * self.config.num_hidden_layers * self.config.hidden_size * self.dtype.itemsize
        return beams * per_token * (source_tokens + new_tokens)

    def compile_stacks(self) -> None:
        self.model.get_decoder().compile(dynamic=True)

    def drop_graphs(self) -> bool:
        """Free the memory of any CUDA graphs, and say whether there were some."""
        return False

    def drop_fast_paths(self) -> None:
        """From here on, run each layer once a pass, through its own `forward`, as sharding needs."""

    @property
    def device(self) -> torch.device:
        return self.model.device

    def teacher_forced(self, sources: Sequences, targets: Sequences) -> Tensor:
        """The decoder state that predicts each target token: [token, hidden], one example after another."""
        return self.decoder_states(sources, [[self.start_token, *target[:-1]] for target in targets])

    def logits(self, states: Tensor) -> Tensor:
        """Project states onto the vocabulary, as the model's own forward does. The result is fp32."""
        with self.autocast():
            return self.model.get_output_embeddings()(states).float()

    def embedded(self, *parts: Inputs) -> list[Tensor]:
        """Each row's input vectors, [position, hidden], from its parts joined."""
        table = self.model.get_decoder().get_input_embeddings()
        vectors = [
            embedded(table, long_tensor([*chain(*part)], self.device)).split([*map(len, part)])
            for part in parts
        ]
        return [torch.cat(row) for row in zip(*vectors, strict=True)]

    def decoder_inputs(self, *parts: Inputs, padding_side: str = "right") -> dict[str, Tensor]:
        """A padded batch, whose rows are their parts joined. Gemma 4 needs ids, to look up in each layer."""
        if isinstance(parts[-1][0][0], int):
            rows = [[*chain(*row)] for row in zip(*parts, strict=True)]
            ids = long_tensor([*chain(*rows)], self.device).split([*map(len, rows)])
            return {"input_ids": pad_sequence(list(ids), True, padding_side=padding_side)}
        if getattr(self.config, "hidden_size_per_layer_input", None):
            raise CondsumError("This model reads whole tokens only, so it needs the layout `slots`.")
        return {"inputs_embeds": pad_sequence(self.embedded(*parts), True, padding_side=padding_side)}

    def line_break(self) -> int:
        return self.tokenizer("\n", add_special_tokens=False).input_ids[-1]

    def save(self, folder: Path) -> None:
        for weight in self.model.parameters():
            if not weight.is_contiguous():  # decoding stores it transposed, which transformers cannot save
                weight.data = weight.data.contiguous()
        if lora.has_adapters(self.model):
            lora.save(self.model, self.tokenizer, folder)
        else:
            self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self._mixes_precision)


def padding_mask(sequences: Sequences, device: torch.device, width: int = 0) -> Tensor:
    """[row, token]: 1 on real tokens, and 0 on the padding after them."""
    return padded([[1] * len(tokens) for tokens in sequences], 0, device, width)


def picked(states: Tensor, positions: Sequence[range]) -> Tensor:
    """Some positions of each row of a padded batch, one row after another."""
    flat = [row * states.shape[1] + place for row, places in enumerate(positions) for place in places]
    return states.flatten(0, 1)[long_tensor(flat, states.device)]


def refuse_past_positions(tokens: int, limit: int | None, setting: str) -> None:
    if limit is not None and tokens > limit:
        raise CondsumError(
            f"{setting} needs {tokens:,} positions, but this model has {limit:,}. Lower it, or choose a "
            "model with more."
        )


# MODABS's literal reshape: a vector of width D carries N summaries, in slices of D / N each.


def slice_masks(count: int, width: int, device: torch.device) -> Tensor:
    """[slice, width]: true on each slice's own dimensions.

    >>> slice_masks(2, 5, torch.device("cpu")).int().tolist()
    [[1, 1, 1, 0, 0], [0, 0, 0, 1, 1]]
    """
    return torch.arange(width, device=device) * count // width == torch.arange(count, device=device)[:, None]


def embedded(table: nn.Module, ids: Tensor) -> Tensor:
    """[position, width]. Where `ids` is [position, slice], each token fills its own slice."""
    vectors = table(ids)
    if ids.dim() == 1:
        return vectors
    _, count, width = vectors.shape
    return (vectors * slice_masks(count, width, ids.device)).sum(1)


class CachedStepper:
    """Steps a decoder on transformers' own cache, for the models that have no fast path."""

    def __init__(self, backbone: Backbone, cache: Any, **inputs: Tensor) -> None:
        """`inputs` go to the decoder at every step. Each has an entry per row."""
        self.backbone, self.cache, self.inputs = backbone, cache, inputs
        self.rows = list(range(len(next(iter(inputs.values())))))
        self._beams = 1
        self._decoder = backbone.model.get_decoder()
        # Transformers renamed this within the range of versions that we support.
        is_renamed = "cache" in signature(self._decoder.forward).parameters
        self._cache_keyword = "cache" if is_renamed else "past_key_values"

    def step(self, tokens: Sequence[Token]) -> Tensor:
        column = {name: row.transpose(0, 1) for name, row in self.backbone.decoder_inputs([tokens]).items()}
        return self.feed(column)[:, 0]

    def feed(self, tokens: dict[str, Tensor]) -> Tensor:
        return self._decoder(**tokens, **self.inputs, **self.caching).last_hidden_state

    @property
    def caching(self) -> dict[str, Any]:
        return {self._cache_keyword: self.cache, "use_cache": True}

    def branch(self, parents: Sequences) -> None:
        places = [place * self._beams + beam for place, beams in enumerate(parents) for beam in beams]
        kept = long_tensor(places, self.backbone.device)
        # A row's beams differ only in their self-attention, so nothing else needs to be reordered.
        getattr(self.cache, "self_attention_cache", self.cache).reorder_cache(kept)
        if len(parents[0]) != self._beams:
            self._beams = len(parents[0])
            self.inputs = {name: values[kept] for name, values in self.inputs.items()}

    def drop(self, finished: set[int]) -> None:
        if not finished:
            return
        places = [place for place, row in enumerate(self.rows) if row not in finished]
        beams = [place * self._beams + beam for place in places for beam in range(self._beams)]
        kept = long_tensor(beams, self.backbone.device)
        self.cache.reorder_cache(kept)
        self.inputs = {name: values[kept] for name, values in self.inputs.items()}
        self.rows = [self.rows[place] for place in places]
