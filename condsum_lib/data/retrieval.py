"""Finding the sentences that bear on a query, by their words or by a sentence encoder.

A scorer takes documents, each a list of sentences, a query and their language. It gives one flat list, with a
score for every sentence.
"""

import math
import os
import sqlite3
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from condsum_lib.data.sentences import Passage, split_words, terms
from condsum_lib.errors import CondsumError
from condsum_lib.support.files import digest, resolve
from condsum_lib.support.pretrained import load_pretrained

if TYPE_CHECKING:
    import numpy as np
    from sentence_transformers import SentenceTransformer

Documents = Sequence[Sequence[str]]
Scorer = Callable[[Documents, str, str], list[float]]

SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_STORED_DOCUMENTS = 100_000
_HUB_SECONDS = 5
# Chosen on validation sets; docs/results.md has the scores.
_LONG_DOCUMENT = 100  # sentences
_NEIGHBOURS = 2  # on each side
_LEAD_BONUS = 0.4
_PASSAGE_REACH, _PASSAGE_SHARE = 30, 0.85  # sentences on each side, and their share of a sentence's score
_FULL_SENTENCE = 20  # words


def ranked(scores: Sequence[float]) -> list[int]:
    """Rows from the best score down. Of two that tie, the earlier comes first."""
    return sorted(range(len(scores)), key=lambda row: -scores[row])


def nearest_extract(
    documents: Documents, query: str, length: int, scorer: Scorer, language: str = "en"
) -> list[str]:
    """The best sentences until they hold `length` words, in their own order.

    >>> nearest_extract([["It rains.", "The ferry is late."], ["A ferry sank."]], "ferry", 5, bm25_scores)
    ['The ferry is late.', 'A ferry sank.']
    """
    sentences, kept = list(chain.from_iterable(documents)), []
    for row in ranked(scorer(documents, query, language)):
        kept.append(row)
        length -= len(split_words(sentences[row], language))
        if length <= 0:
            break
    return [sentences[row] for row in sorted(kept)]


def bm25_scores(documents: Documents, query: str, language: str = "en") -> list[float]:
    """BM25 on word presence: a query word counts for more the fewer sentences hold it."""
    asked = set(terms(query, language))
    sentences = list(chain.from_iterable(documents))
    bags = [terms(sentence, language) for sentence in sentences]
    shared = [asked.intersection(bag) for bag in bags]
    holders = Counter(chain.from_iterable(shared))
    weight = {word: math.log(1 + (len(bags) - n + 0.5) / (n + 0.5)) for word, n in holders.items()}
    mean_length = max(1, sum(map(len, bags))) / max(1, len(bags))
    scores = [
        math.fsum(weight[word] for word in found) / (1.3 + 0.9 * len(bag) / mean_length)  # k1 = 1.2, b = 0.75
        for found, bag in zip(shared, bags, strict=True)
    ]
    # The answer is as often in the passage next to the one that has the question's words.
    return [
        (score + sum(scores[max(0, row - 1) : row + 2])) / 4 if isinstance(sentence, Passage) else score
        for row, (sentence, score) in enumerate(zip(sentences, scores, strict=True))
    ]


def tfidf_scores(documents: Documents, query: str, language: str = "en") -> list[float]:
    """The cosine of TF-IDF vectors, without English stop words."""
    from rouge_score_rs.tokenizers import UnicodeTokenizer
    from sklearn.feature_extraction.text import TfidfVectorizer

    sentences = list(chain.from_iterable(documents))
    if language == "en" and split_words(query) == query.split():  # its words stand between spaces
        vectorizer = TfidfVectorizer(stop_words="english")
    else:
        vectorizer = TfidfVectorizer(analyzer=UnicodeTokenizer().tokenize)
    try:
        vectors = vectorizer.fit_transform([query, *sentences])
    except ValueError:  # nothing but stop words
        return [0.0] * len(sentences)
    return (vectors[1:] @ vectors[0].T).toarray().ravel().tolist()


def semantic_scores(documents: Documents, query: str, language: str = "en") -> list[float]:
    """The cosine of sentence embeddings, in context. Without a query, the earlier sentence is the better.

    In a long text the answer is a passage, so neighbours count. A short one tends to open with its main
    point, so position counts. One rule serves all the documents, so that their scores compare.
    """
    if not query.strip():
        return [0.0] * sum(map(len, documents))
    in_context = _with_neighbours if _has_long_document(documents) else _with_position
    asked = embeddings([query], language)[0]
    cosines = [embeddings(sentences, language) @ asked for sentences in documents if sentences]
    return [score for document in cosines for score in in_context(document.tolist())]


def hybrid_scores(documents: Documents, query: str, language: str = "en") -> list[float]:
    """`semantic_scores` in short texts. In long ones, the BM25 of the passage around each sentence.

    A question about a meeting or a story names its people and things, so words find the passage better than
    the encoder does, and hundreds of sentences need no embedding.
    """
    from scipy.ndimage import convolve1d
    from scipy.signal.windows import triang

    if not _has_long_document(documents):
        return semantic_scores(documents, query, language)
    own, window = bm25_scores(documents, query, language), triang(2 * _PASSAGE_REACH + 1)
    around = convolve1d(own, window / window.sum(), mode="constant")
    lengths = [len(split_words(sentence, language)) for sentence in chain.from_iterable(documents)]
    return [  # a remark such as "Yes." says little, even in the right passage
        ((1 - _PASSAGE_SHARE) * alone + _PASSAGE_SHARE * passage) * math.sqrt(min(1, length / _FULL_SENTENCE))
        for alone, passage, length in zip(own, around, lengths, strict=True)
    ]


def _has_long_document(documents: Documents) -> bool:
    return any(len(sentences) >= _LONG_DOCUMENT for sentences in documents)


def _with_neighbours(cosines: list[float]) -> list[float]:
    windows = (cosines[max(0, row - _NEIGHBOURS) : row + _NEIGHBOURS + 1] for row in range(len(cosines)))
    return [(cosine + sum(near) / len(near)) / 2 for cosine, near in zip(cosines, windows, strict=True)]


def _with_position(cosines: list[float]) -> list[float]:
    return [cosine + _LEAD_BONUS / math.sqrt(place) for place, cosine in enumerate(cosines, 1)]


def embeddings(sentences: Sequence[str], language: str = "en") -> "np.ndarray":
    """A unit vector for each sentence of one document, kept for the next question about it.

    A document is embedded by itself, since other batches would round differently and so could change a
    resumed training's input.
    """
    import numpy as np

    encoder = encoder_for(language)
    store, key = _embedding_store(), digest([encoder, list(sentences)])
    if found := store.execute("SELECT vectors FROM documents WHERE key = ?", [key]).fetchone():
        return np.frombuffer(found[0], np.float32).reshape(len(sentences), -1)
    vectors = _embed(encoder, sentences)
    row = store.execute("REPLACE INTO documents VALUES (?, ?)", [key, vectors.tobytes()]).lastrowid
    store.execute("DELETE FROM documents WHERE rowid <= ? - ?", [row, _STORED_DOCUMENTS])
    return vectors


@cache
def _embedding_store() -> sqlite3.Connection:
    """With no name, SQLite uses a temporary file that ends with the process, so memory stays flat."""
    store = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    store.execute("CREATE TABLE documents (key TEXT UNIQUE, vectors BLOB)")
    return store


def encoder_for(language: str) -> str:
    return SENTENCE_ENCODER if language == "en" else MULTILINGUAL_ENCODER


def encoder_is_available(language: str = "en") -> bool:
    """Whether the language's encoder is here, after downloading it if it was not and can be."""
    return _can_be_had(encoder_for(language))


@cache  # one answer for a whole process, and one wait for the network
def _can_be_had(name: str) -> bool:
    if resolve(name).is_dir() or downloaded_weights(name):
        return True
    try:
        return _can_download(name) and _shared_encoder(name) is not None
    except CondsumError:
        return False


def downloaded_weights(name: str) -> str | None:
    """The file in which an encoder from the Hub lies, if it does."""
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(name, "model.safetensors", _download_folder())
    return found if isinstance(found, str) else None


def _download_folder() -> str:
    from huggingface_hub import constants

    return os.environ.get("SENTENCE_TRANSFORMERS_HOME") or constants.HF_HUB_CACHE


def _can_download(name: str) -> bool:
    """One short request, since without a network the loader would retry each of its files for minutes."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        Path(_download_folder()).mkdir(parents=True, exist_ok=True)
        get_hf_file_metadata(hf_hub_url(name, "config.json"), timeout=_HUB_SECONDS)
    except Exception:  # the errors depend on which HTTP client the Hub's library uses
        return False
    return True


def load_sentence_encoder(name: str | Path) -> "SentenceTransformer":
    import torch
    from sentence_transformers import SentenceTransformer

    def load(source: str | Path) -> SentenceTransformer:
        is_offline = isinstance(source, str) and downloaded_weights(source) and not _can_download(source)
        return SentenceTransformer(str(source), local_files_only=bool(is_offline))

    # Loading draws weights that a checkpoint lacks, and may happen between two steps of a training.
    with torch.random.fork_rng(devices=[]):
        return load_pretrained(load, name)


_shared_encoder = cache(load_sentence_encoder)


def _embed(encoder: str, texts: Sequence[str]) -> "np.ndarray":
    return _shared_encoder(encoder).encode(list(texts), normalize_embeddings=True, show_progress_bar=False)
