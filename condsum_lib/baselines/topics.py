"""BERTopic on the sentences of one text, and the search for its settings (MODABS, appendix C.4)."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel
from sklearn.feature_extraction.text import CountVectorizer

from condsum_lib.config import ModabsParameters
from condsum_lib.config.training import ClusterGrid
from condsum_lib.data.records import Record
from condsum_lib.data.retrieval import load_sentence_encoder
from condsum_lib.errors import CondsumError
from condsum_lib.models.system import cached
from condsum_lib.support.files import digest, resolve
from condsum_lib.support.stamp import content_hash

_FEWEST_SENTENCES = 4  # two topics of two; UMAP also needs two more points than dimensions
_KEYWORDS = 10  # BERTopic's default
_OUTLIER = -1
_SAVE_EVERY = 25  # fits


class TopicSettings(BaseModel):
    n_neighbors: int
    n_components: int
    min_dist: float
    min_topic_size: int
    seed: int


class Topics(NamedTuple):
    groups: list[list[str]]  # in the order of their first sentences
    outlier_share: float


def load_encoder(name: Any) -> Any:
    if not find_spec("bertopic"):
        raise CondsumError("The cluster and keywords systems need BERTopic: pip install bertopic")
    return load_sentence_encoder(name)


class EmbeddedText:
    """A text's distinct sentences, embedded once for any number of clusterings."""

    def __init__(self, sentences: Sequence[str], encoder: Any) -> None:
        self.sentences, self._encoder = list(dict.fromkeys(sentences)), encoder

    @cached_property
    def vectors(self) -> np.ndarray:
        return self._encoder.encode(self.sentences, normalize_embeddings=True, show_progress_bar=False)

    def topics(self, settings: TopicSettings, most: int) -> Topics:
        """At most `most` groups. An outlier joins the nearest; if all are outliers, they are one group."""
        labels = self._labels(settings, most)
        is_outlier = labels == _OUTLIER
        if not is_outlier.all():
            centres = np.stack([self.vectors[labels == topic].mean(0) for topic in range(labels.max() + 1)])
            cosines = self.vectors @ centres.T / np.linalg.norm(centres, axis=1)
            labels = np.where(is_outlier, cosines.argmax(1), labels)
        return Topics(grouped(self.sentences, labels.tolist()), float(is_outlier.mean()))

    def _labels(self, settings: TopicSettings, most: int) -> np.ndarray:
        from bertopic import BERTopic
        from umap import UMAP

        size = len(self.sentences)
        if size < max(_FEWEST_SENTENCES, 2 * settings.min_topic_size):
            return np.full(size, _OUTLIER)
        reducer = UMAP(
            n_neighbors=min(settings.n_neighbors, size - 1),
            n_components=min(settings.n_components, size - 2),
            min_dist=settings.min_dist,
            metric="cosine",
            random_state=settings.seed,
            n_jobs=1,
            compatibility_layout=True,  # UMAP as it was when the paper used it
        )
        model = BERTopic(
            language="multilingual",  # "english" would erase other scripts
            umap_model=reducer,
            min_topic_size=settings.min_topic_size,
            vectorizer_model=CountVectorizer(token_pattern=r"\S+"),  # which never finds no word
        )
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of small or parted graphs
            labels = np.array(model.fit_transform(self.sentences, self.vectors)[0])
        return np.where(labels < most, labels, _OUTLIER)  # topics are numbered from the largest


def grouped(sentences: Sequence[str], labels: Sequence[int]) -> list[list[str]]:
    groups: dict[int, list[str]] = {}
    for sentence, label in zip(sentences, labels, strict=True):
        groups.setdefault(label, []).append(sentence)
    return list(groups.values())


def keywords(groups: Sequence[Sequence[str]]) -> list[list[str]]:
    """Each group's most telling words, by BERTopic's class-based TF-IDF."""
    from bertopic.vectorizers import ClassTfidfTransformer

    vectorizer, texts = CountVectorizer(stop_words="english"), [" ".join(group) for group in groups]
    if not any(map(vectorizer.build_analyzer(), texts)):
        return [[] for _ in groups]
    scores = ClassTfidfTransformer().fit_transform(vectorizer.fit_transform(texts)).toarray()
    words = vectorizer.get_feature_names_out()
    return [[words[i] for i in np.argsort(-row, kind="stable")[:_KEYWORDS] if row[i]] for row in scores]


class Trial(BaseModel):
    """How one point of the grid did on validation texts."""

    settings: TopicSettings
    count_error: float
    outlier_share: float


def search_grid(records: Sequence[Record], encoder: Any, params: ModabsParameters, most: int) -> list[Trial]:
    """Every point of the grid, the lowest count error first. It can take hours, so it keeps a checkpoint."""
    axes = (params.cluster_grid or ClusterGrid.check({})).model_dump()
    points = [
        TopicSettings(**dict(zip(axes, values, strict=True)), seed=params.seed)
        for values in product(*axes.values())
    ]
    texts = [EmbeddedText(record["sentences"], encoder) for record in records]

    def fit(requests: Sequence[Record]) -> list[Any]:
        found = (texts[each["text"]].topics(TopicSettings(**each["settings"]), most) for each in requests)
        return [(len(topics.groups), topics.outlier_share) for topics in found]

    requests = [
        {"settings": point.model_dump(), "text": row} for point in points for row in range(len(texts))
    ]
    fits = cached(fit, requests, _store(texts, params, most), "BERTopic's grid", _SAVE_EVERY)
    counts, outlier_shares = np.reshape(fits, (len(points), len(texts), 2)).transpose(2, 0, 1)
    errors = abs(counts - [len(record["references"]) for record in records])
    trials = (
        Trial(settings=point, count_error=fmean(error), outlier_share=fmean(share))
        for point, error, share in zip(points, errors, outlier_shares, strict=True)
    )
    return sorted(trials, key=lambda trial: trial.count_error)


def _store(texts: Sequence[EmbeddedText], params: ModabsParameters, most: int) -> Path:
    """Named after all that a fit depends on. The summarizer plays no part, so several runs can share it."""
    folder = resolve(params.sentence_encoder)
    encoder = content_hash(folder) if folder.is_dir() else params.sentence_encoder
    libraries = [version(name) for name in ("bertopic", "umap-learn")]
    name = digest([[text.sentences for text in texts], encoder, most, libraries])
    return params.out_path / "bertopic" / name
