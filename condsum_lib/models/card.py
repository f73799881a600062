"""What makes `model/` explain itself: a model card, and a generation config for transformers."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import ModelCard, ModelCardData
from transformers import GenerationConfig

from condsum_lib.config import Decoding
from condsum_lib.methods import ASPECT_SETTINGS
from condsum_lib.models.aspects import AspectSettings
from condsum_lib.models.loading import choose_prompt
from condsum_lib.resolution import Defaults, pretrained
from condsum_lib.runs.folder import Manifest, Run
from condsum_lib.support.files import is_ours, write_text
from condsum_lib.support.paths import without_paths
from condsum_lib.support.stamp import MODEL_CARD, is_model_card

_TEMPLATE = Path(__file__).with_name("card.md.jinja")


class CardScores(NamedTuple):
    """A run's result on one test set, under one decoding setting."""

    dataset: str
    items: int
    values: dict[str, str]  # by the metric's label
    notes: str


def save_generation_config(model: Path, manifest: Manifest) -> None:
    """Give `generate` the decoding that `load` would use."""
    config, decoding = GenerationConfig.from_pretrained(model), _decoding(model, manifest)
    forced = 0 if config.forced_bos_token_id is None else 1  # `generate` counts BART's <s>, and we do not
    config.max_new_tokens, config.num_beams = forced + decoding.max_new_tokens, decoding.num_beams
    config.early_stopping = decoding.num_beams > 1
    if pretrained(str(model)).config.is_encoder_decoder:  # or `generate` would bar words of the prompt too
        config.no_repeat_ngram_size = decoding.no_repeat_ngram_size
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
        library_name="transformers" if generates(run.model_dir, manifest) else "condsum",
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
        decoding=_decoding(run.model_dir, manifest) if generates(run.model_dir, manifest) else None,
        scores=scores,
        metrics=list(dict.fromkeys(metric for row in scores for metric in row.values)),
    )
    write_text(file, without_paths(f"{card}\n", manifest.paths))


def generates(model: Path, manifest: Manifest) -> bool:
    """Whether it is a plain checkpoint. MODABS and extractive models have their own heads."""
    return "task" in manifest.method.accepts and (model / "generation_config.json").exists()


def _decoding(model: Path, manifest: Manifest) -> Decoding:
    defaults = Defaults(str(model), manifest)
    chosen = choose_prompt(None, defaults)
    return defaults.decoding(chosen.lengths, chosen.max_summary_tokens)
