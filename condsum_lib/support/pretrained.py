"""Loading from a folder or the Hugging Face Hub, with errors that a user can act on.

A PEFT adapter stands for its base model in whatever it does not hold itself.
"""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from logging import LogRecord, getLogger
from pathlib import Path
from typing import Any

from condsum_lib.errors import CondsumError
from condsum_lib.support.files import resolve

ADAPTER_CONFIG = "adapter_config.json"
WEIGHTS = [
    f"{file}{index}" for file in ("model.safetensors", "pytorch_model.bin") for index in ("", ".index.json")
]
VOCABULARIES = ("tokenizer.json", "vocab.json", "vocab.txt", "spiece.model", "tokenizer.model")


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
    getLogger("bitsandbytes.backends.cpu.ops").setLevel("ERROR")  # it misses a kernel that we do not use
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
    return "shared.weight to lm_head.weight, but both are present" not in record.getMessage()


def local_file(name: str | Path, files: Sequence[str]) -> Path | None:
    """The first of these files that a model's folder holds, or the Hub's cache for its id."""
    from huggingface_hub import try_to_load_from_cache

    if (folder := resolve(name)).is_dir():
        return next(filter(Path.is_file, map(folder.joinpath, files)), None)
    with suppress(ValueError):  # a folder that is not there
        for file in files:
            if isinstance(found := try_to_load_from_cache(str(name), file), str):
                return Path(found)
    return None


def adapter_base(name: str | Path) -> str | None:
    """The model that an adapter on this machine adapts. A folder with whole weights needs none."""
    if not (file := local_file(name, [ADAPTER_CONFIG])) or local_file(name, WEIGHTS):
        return None
    try:
        base = json.loads(file.read_bytes())["base_model_name_or_path"].strip()
    except (ValueError, TypeError, KeyError, AttributeError):
        base = ""
    if not base or (local_file(base, [ADAPTER_CONFIG]) and not local_file(base, WEIGHTS)):
        raise CondsumError(f"{file} must name a whole model, not an adapter, as base_model_name_or_path.")
    return base


def has_file(name: str | Path, files: Sequence[str]) -> bool:
    """Whether a model has one of these files without a download."""
    base = adapter_base(name)
    return bool(local_file(name, files) or (base and local_file(base, files)))


def base_of(name: str | Path) -> str | Path:
    """An adapter's base model, or else the model itself. It asks the Hub about an id that is not here."""
    from transformers.utils import find_adapter_config_file

    if not local_file(name, WEIGHTS):
        load_pretrained(find_adapter_config_file, name)
    if not (base := adapter_base(name)):
        return name
    try:
        load_pretrained(find_adapter_config_file, base)
    except CondsumError as error:
        raise CondsumError(f"{name} is an adapter, whose {ADAPTER_CONFIG} names its base. {error}") from error
    return base


def load_config(name: str | Path) -> Any:
    from transformers import AutoConfig

    return load_pretrained(AutoConfig.from_pretrained, base_of(name))


def load_tokenizer(name: str | Path) -> Any:
    from transformers import AutoTokenizer
    from transformers.models.auto.tokenization_auto import get_tokenizer_config

    if (base := base_of(name)) != name and not load_pretrained(get_tokenizer_config, name):
        name = base
    # The clean-up would turn "a .5 dose" into "a.5 dose".
    tokenizer = load_pretrained(AutoTokenizer.from_pretrained, name, clean_up_tokenization_spaces=False)
    # With no files to read, transformers makes a tokenizer of the special tokens and, for T5, a space.
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise CondsumError(
            f"The model {str(name)!r} has no tokenizer files. Copy tokenizer.json and tokenizer_config.json "
            "into its folder, from the model that it was trained from."
        )
    return tokenizer
