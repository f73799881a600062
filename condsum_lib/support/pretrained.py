"""Loading from a folder or the Hugging Face Hub, with errors that a user can act on."""

import os
from collections.abc import Callable
from logging import LogRecord, getLogger
from pathlib import Path
from typing import Any

from condsum_lib.errors import CondsumError
from condsum_lib.support.files import resolve


def model_folder(name: str) -> str:
    """A run's folder stands for its `model/`. Any other name stays as it is."""
    try:
        is_run = (resolve(name) / "manifest.json").is_file() and not (resolve(name) / "config.json").exists()
    except (OSError, ValueError, RuntimeError):  # no path at all, which loading it will report
        return name
    return (Path(name) / "model").as_posix() if is_run else name


def missing_model(run: Path) -> CondsumError:
    return CondsumError(
        f"{run} holds no model. If the run is unfinished, repeat its training command. If its model/ was "
        "deleted, restore that, or delete the run's folder and train it again."
    )


def load_pretrained(loader: Callable[..., Any], name: str | Path, **options: Any) -> Any:
    """Call a loader on a Hub id or a folder (relative ones start at the project root)."""
    from safetensors import SafetensorError
    from transformers.utils import logging

    logging.disable_progress_bar()  # under papermill a bar is a stuck widget
    getLogger("transformers.modeling_utils").addFilter(_is_not_about_untied_weights)
    # On a GPU, transformers would swap layers for unpinned binaries from the Hub, and crash when offline.
    # Not every loader passes `use_kernels` on, but all of them honour this.
    os.environ.setdefault("USE_HUB_KERNELS", "NO")
    folder = resolve(name)
    if not folder.is_dir() and folder.name == "model" and folder.with_name("manifest.json").is_file():
        raise missing_model(folder.parent)
    try:
        return loader(folder if folder.is_dir() else name, **options)
    except (OSError, ValueError, SafetensorError) as error:
        raise CondsumError(
            f"Cannot load the model {str(name)!r}. Check the name and the network, or give a folder that "
            f"holds it. The cause: {str(error).strip().splitlines()[0]}"
        ) from error


def _is_not_about_untied_weights(record: LogRecord) -> bool:
    """Every Flan-T5 loads correctly, with a warning whose advice `T5Config` itself overrides."""
    return "tie shared.weight to lm_head.weight, but both are present" not in record.getMessage()


def load_tokenizer(name: str | Path) -> Any:
    from transformers import AutoTokenizer

    # The clean-up would turn "a .5 dose" into "a.5 dose".
    tokenizer = load_pretrained(AutoTokenizer.from_pretrained, name, clean_up_tokenization_spaces=False)
    # With no files to read, transformers makes a tokenizer of the special tokens and, for T5, a space.
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise CondsumError(
            f"The model {str(name)!r} has no tokenizer files. Copy tokenizer.json and tokenizer_config.json "
            "into its folder, from the model that it was trained from."
        )
    return tokenizer
