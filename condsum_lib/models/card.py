"""What makes `model/` usable without condsum: a model card, and a generation config with our defaults."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import ModelCard, ModelCardData
from transformers import AutoConfig, GenerationConfig

from condsum_lib.config.decoding import DecodingSettings
from condsum_lib.data import Prompt
from condsum_lib.methods import ASPECT_SETTINGS
from condsum_lib.models.aspects import AspectSettings
from condsum_lib.models.loading import choose_prompt
from condsum_lib.runs.folder import Manifest, Run
from condsum_lib.support.files import is_ours, write_text
from condsum_lib.support.stamp import MODEL_CARD, is_model_card

_TEMPLATE = Path(__file__).with_name("card.md.jinja")


class CardScores(NamedTuple):
    """A run's result on one test set, under one decoding setting."""

    dataset: str
    items: int
    values: dict[str, str]  # by the metric's label
    notes: str


def set_generation_length(model: Path, manifest: Manifest) -> None:
    """A backbone saves a greedy generation config. This adds the length that `load` would use."""
    if _generates(model, manifest):
        config = GenerationConfig.from_pretrained(model)
        forced = 0 if config.forced_bos_token_id is None else 1  # `generate` counts BART's <s>, and we do not
        config.max_new_tokens = forced + _summary_tokens(manifest)
        config.save_pretrained(model)


def write_card(run: Run, scores: Sequence[CardScores] = ()) -> None:
    """A card that the user has edited is theirs, and stays."""
    file, manifest = run.model_dir / MODEL_CARD, run.manifest
    if not is_model_card(file) or (file.exists() and not is_ours(file)):
        return
    is_from_hub = "model" not in manifest.lineage[-1].inputs
    metadata = ModelCardData(
        base_model=manifest.base_model if is_from_hub and manifest.method.fine_tunes else None,
        language=sorted({task.language for task in manifest.tasks.values()}),
        library_name="transformers" if _generates(run.model_dir, manifest) else "condsum",
        tags=["summarization", "condsum", manifest.kind],
    )
    card = ModelCard.from_template(
        metadata,
        str(_TEMPLATE),
        manifest=manifest,
        system=manifest.method,
        # A folder's path would tell of the author's machine.
        base=manifest.base_model if is_from_hub else Path(manifest.base_model).name,
        aspects=AspectSettings.load(run.model_dir) if (run.model_dir / ASPECT_SETTINGS).exists() else None,
        plain=_plain_use(run.model_dir, manifest) if _generates(run.model_dir, manifest) else None,
        scores=scores,
        metrics=list(dict.fromkeys(metric for row in scores for metric in row.values)),
    )
    write_text(file, f"{card}\n")


def _generates(model: Path, manifest: Manifest) -> bool:
    """Whether `generate` alone gives its summaries. MODABS and extractive models have their own heads."""
    return "task" in manifest.method.accepts and (model / "generation_config.json").exists()


def _summary_tokens(manifest: Manifest) -> int:
    return DecodingSettings().decoding(choose_prompt(None, manifest, None).max_summary_tokens).max_new_tokens


def _plain_use(model: Path, manifest: Manifest) -> dict[str, Any]:
    """What the card's snippet for plain transformers must know."""
    prompt = choose_prompt(None, manifest, None).prompt
    return {
        "config": AutoConfig.from_pretrained(model),
        "is_chat": (model / "chat_template.jinja").exists(),
        "with_question": _as_format_string(prompt, "{question}"),
        "without_question": _as_format_string(prompt, ""),
        "summary_tokens": _summary_tokens(manifest),
    }


def _as_format_string(prompt: Prompt, question: str) -> str:
    """A prompt as a Python literal for `str.format`. Its own braces are doubled, and so stay text.

    >>> print(_as_format_string(Prompt(name="{news}"), "{question}"))
    '{{news}} question: {question} summarize: {document}'
    """
    text = prompt.render({"condition": question, "documents": ["{document}"]})
    escaped = text.replace("{", "{{").replace("}", "}}")
    return repr(escaped.replace("{{question}}", "{question}").replace("{{document}}", "{document}"))
