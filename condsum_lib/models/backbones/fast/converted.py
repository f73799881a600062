"""Greedy decoding by CTranslate2, an optional back end. The model is converted in a temporary folder."""

import ctypes
from collections.abc import Sequence
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from typing import Any

import torch

from condsum_lib.config import Decoding
from condsum_lib.config.decoding import Backend
from condsum_lib.errors import CondsumError
from condsum_lib.support.progress import say

_COMPUTE_TYPES = {"ctranslate2": "float32", "ctranslate2-int8": "int8"}
_BATCH_ROWS = 32


class ConvertedModel:
    def __init__(self, checkpoint: str, model: Any, tokenizer: Any, backend: Backend) -> None:
        if not find_spec("ctranslate2"):
            raise CondsumError(f"The {backend} back end needs CTranslate2: pip install ctranslate2")
        import ctranslate2

        class Converter(ctranslate2.converters.TransformersConverter):
            def load_model(self, *args: Any, **options: Any) -> Any:
                loaded = super().load_model(*args, **options)
                loaded.config.normalize_before = False  # it reads this of BART, whose newer configs lack it
                return loaded

        self.tokenizer = tokenizer
        with TemporaryDirectory() as folder:
            Converter(checkpoint).convert(folder, force=True)
            options = {"compute_type": _COMPUTE_TYPES[backend], "intra_threads": torch.get_num_threads()}
            self.translator = ctranslate2.Translator(folder, _device_for(model), **options)

    def decode(
        self,
        sources: Sequence[Sequence[int]],
        opening: Sequence[int],
        settings: Decoding,
        minimums: Sequence[int],
    ) -> list[list[int]]:
        """The tokens written after `opening`. CTranslate2 counts that prefix in its lengths."""
        pieces, written = self.tokenizer.convert_ids_to_tokens, {}
        for minimum in set(minimums):  # it takes one for a whole batch
            rows = [row for row, least in enumerate(minimums) if least == minimum]
            results = self.translator.translate_batch(
                [pieces(sources[row]) for row in rows],
                target_prefix=[pieces(opening)] * len(rows) if opening else None,
                beam_size=1,
                max_batch_size=_BATCH_ROWS,
                max_input_length=0,  # the default cuts sources at 1,024 tokens
                min_decoding_length=len(opening) + minimum,
                max_decoding_length=len(opening) + settings.max_new_tokens,
                no_repeat_ngram_size=settings.no_repeat_ngram_size,
            )
            for row, result in zip(rows, results, strict=True):
                written[row] = self.tokenizer.convert_tokens_to_ids(result.hypotheses[0][len(opening) :])
        return [written[row] for row in range(len(sources))]


def _device_for(model: Any) -> str:
    """CTranslate2's wheels look for cuBLAS 12 at their first product, and a recent torch brings 13."""
    if model.device.type != "cuda":
        return "cpu"
    try:
        ctypes.CDLL("libcublas.so.12")
    except OSError:
        say("CTranslate2 decodes on the CPU, since it finds no cuBLAS 12. The torch back end uses the GPU.")
        return "cpu"
    return "cuda"
