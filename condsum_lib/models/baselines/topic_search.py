"""The search for BERTopic's settings (MODABS, appendix C.4). It can take hours, so it keeps a checkpoint."""

import time
from collections.abc import Sequence
from importlib.metadata import version
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from filelock import FileLock
from pydantic import BaseModel

from condsum_lib.config import ModabsParameters
from condsum_lib.config.aspects import ClusterGrid
from condsum_lib.data.records import Record
from condsum_lib.models.baselines.topics import EmbeddedText, TopicSettings
from condsum_lib.runs.folder import model_digest
from condsum_lib.support.files import digest, resolve, write_json
from condsum_lib.support.progress import ProgressLog, say

_SAVE_SECONDS = 10

_Fit = tuple[int, float]  # a text's number of groups, and its share of outliers


class Trial(BaseModel):
    """How one point of the grid did on validation texts."""

    settings: TopicSettings
    count_error: float
    outlier_share: float


class _Checkpoint(BaseModel):
    fits: dict[str, list[_Fit]] = {}  # by point of the grid, then by text


def search_grid(records: Sequence[Record], encoder: Any, params: ModabsParameters, most: int) -> list[Trial]:
    """Every point of the grid, the one with the lowest count error first."""
    axes = (params.cluster_grid or ClusterGrid.check({})).model_dump()
    points = [
        TopicSettings(**dict(zip(axes, values, strict=True)), seed=params.seed)
        for values in product(*axes.values())
    ]
    texts = [EmbeddedText(record["sentences"], encoder) for record in records]
    file = _checkpoint_file(texts, params, most)
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_suffix(".lock")):  # a second run waits, then finds the work done
        fits = _fit_all(texts, points, most, file)
    trials = []
    for settings, by_text in zip(points, fits, strict=True):
        counts, outlier_shares = zip(*by_text, strict=True)
        errors = [
            abs(count - len(record["references"])) for count, record in zip(counts, records, strict=True)
        ]
        trials.append(
            Trial(settings=settings, count_error=fmean(errors), outlier_share=fmean(outlier_shares))
        )
    return sorted(trials, key=lambda trial: trial.count_error)


def _checkpoint_file(texts: Sequence[EmbeddedText], params: ModabsParameters, most: int) -> Path:
    """Named after all that a fit depends on. The summarizer plays no part, so several runs can share it."""
    folder = resolve(params.sentence_encoder)
    encoder = model_digest(folder) if folder.is_dir() else params.sentence_encoder
    libraries = [version(name) for name in ("bertopic", "umap-learn")]
    name = digest([[text.sentences for text in texts], encoder, most, params.seed, libraries])
    return params.out_path / "bertopic" / f"{name}.json"


def _fit_all(
    texts: Sequence[EmbeddedText], points: Sequence[TopicSettings], most: int, file: Path
) -> list[list[_Fit]]:
    checkpoint = _restore(file)
    fits = [checkpoint.fits.setdefault(digest(settings.model_dump()), []) for settings in points]
    done, total = sum(map(len, fits)), len(points) * len(texts)
    if done:
        say(f"BERTopic's grid: {done:,} of {total:,} fits are done already.")
    progress, saved_at = ProgressLog("BERTopic's grid", total, done), time.monotonic()
    try:
        for settings, by_text in zip(points, fits, strict=True):
            for text in texts[len(by_text) :]:
                found = text.topics(settings, most)
                by_text.append((len(found.groups), found.outlier_share))
                done += 1
                progress.update(done)
                if time.monotonic() - saved_at >= _SAVE_SECONDS:
                    write_json(file, checkpoint.model_dump())
                    saved_at = time.monotonic()
    finally:
        write_json(file, checkpoint.model_dump())
    return fits


def _restore(file: Path) -> _Checkpoint:
    try:
        return _Checkpoint.model_validate_json(file.read_bytes()) if file.exists() else _Checkpoint()
    except ValueError:
        say(f"{file} is damaged, so BERTopic's search starts again.")
        return _Checkpoint()
