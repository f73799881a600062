"""Giving a pretrained model the characters that its training data needs."""

from typing import Any

import torch

from condsum_lib.config.training import TrainingParameters
from condsum_lib.data.records import each
from condsum_lib.data.vocabulary import add_characters, unknown_characters
from condsum_lib.systems import system_of

_NOISE = 0.5  # as a share of the embeddings' spread


def learn_characters(model: Any, tokenizer: Any, params: TrainingParameters) -> bool:
    """Change both in place, and say whether any character was missing."""
    tasks = system_of(params).tasks(params).values()
    records = (row for task in tasks for split in ("train", "validation") for row in each(task.split(split)))
    missing = unknown_characters(tokenizer, records).counts
    if not missing:
        return False
    new_tokens = add_characters(tokenizer, missing)
    if len(tokenizer) > model.get_input_embeddings().num_embeddings:
        _resize(model, len(tokenizer))
    # In pretraining, the unknown token stood where these characters did. The noise tells them apart.
    generator = torch.Generator().manual_seed(params.seed)
    for table in (model.get_input_embeddings().weight.data, model.get_output_embeddings().weight.data):
        noise = torch.randn(len(new_tokens), table.shape[1], generator=generator).to(table)
        table[new_tokens] = table[tokenizer.unk_token_id] + _NOISE * table[: new_tokens.start].std(0) * noise
    return True


def _resize(model: Any, size: int) -> None:
    """Flan-T5's config says that its output layer is tied. It is not, and resizing would overwrite it."""
    declared = model.config.tie_word_embeddings
    is_tied = model.get_output_embeddings().weight is model.get_input_embeddings().weight
    model.config.tie_word_embeddings = is_tied
    model.resize_token_embeddings(size, mean_resizing=False)
    model.config.tie_word_embeddings = declared
