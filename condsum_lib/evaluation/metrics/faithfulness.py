"""Faithfulness: the share of a summary's sentences that an entailment model finds supported by the source.

Also copying, which needs no model: a word is copied if it lies in a two-word sequence of the source.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from condsum_lib.config.evaluation import FAITHFULNESS_MODEL
from condsum_lib.data.readers.summary_files import parts
from condsum_lib.data.records import Record, Summary, one_line, without_typography
from condsum_lib.data.retrieval import bm25_scores, nearest_extract
from condsum_lib.data.sentences import SPLITTER, language_of, split_sentences
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.metrics.base import Metric
from condsum_lib.support.files import resolve
from condsum_lib.support.pretrained import load_pretrained, load_tokenizer
from condsum_lib.support.progress import ProgressLog

# A sentence is checked against its nearest passage alone, and if that fails, against as many as hold 50
# words. This was chosen on half of QAGS's articles, with scripts/validate_faithfulness.py.
PREMISE_WORDS: tuple[int, ...] = (1, 50)
THRESHOLD = 0.5
_MAX_TOKENS = 512
_BATCH = 8

Claim = tuple[str, str]  # a premise from the source, and a sentence of the summary

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")  # CJK: one per character


@dataclass
class _Check:
    sentence: str
    premises: list[str]  # none if it needs no model
    probability: float = 0


class Faithfulness(Metric):
    name, label = "faithfulness", "Faithfulness"
    needs_references = False
    needs_source = True

    def __init__(
        self, model: str = FAITHFULNESS_MODEL, sample_size: int | None = None, seed: int = 0
    ) -> None:
        self.model, self.sample_size, self.sample_seed = model, sample_size, seed
        self.premise_words = PREMISE_WORDS
        self.probabilities: dict[Claim, float] = {}  # systems often write the same sentence

    def prepare(self) -> None:
        load_entailment_model(self.model)

    def files(self) -> list[Path]:
        return [resolve(self.model)]

    def definition(self) -> str:
        return (
            f"share of sentences ({SPLITTER}) that consist of whole source sentences, or that {self.model} "
            f"finds entailed (p >= {THRESHOLD}) by the nearest passage (BM25) or the nearest "
            f"{self.premise_words[-1]} words"
        )

    def score_batch(self, predictions: Sequence[str], records: Sequence[Record]) -> list[float]:
        """An empty summary scores zero, or else saying nothing would be the best strategy."""
        sentences = [
            split_sentences(text, language_of(r)) for text, r in zip(predictions, records, strict=True)
        ]
        return [
            sum(probability >= THRESHOLD for probability in item) / max(1, len(item))
            for item in self.support(sentences, records)
        ]

    def unsupported(self, summary: Summary, record: Record) -> list[str]:
        sentences = split_sentences("\n\n".join(parts(summary)), language_of(record))
        (support,) = self.support([sentences], [record])
        return [sentence for sentence, p in zip(sentences, support, strict=True) if p < THRESHOLD]

    def support(self, sentences: Sequence[Sequence[str]], records: Sequence[Record]) -> list[list[float]]:
        """For each item's sentences, the probability that its source entails them."""
        checks = [self._checks(own, record) for own, record in zip(sentences, records, strict=True)]
        for attempt in range(len(self.premise_words)):
            doubtful = [check for check in chain(*checks) if check.premises and check.probability < THRESHOLD]
            claims = [(check.premises[attempt], check.sentence) for check in doubtful]
            self._classify(claims)
            for check, claim in zip(doubtful, claims, strict=True):
                check.probability = max(check.probability, self.probabilities[claim])
        return [[check.probability for check in item] for item in checks]

    def _checks(self, sentences: Sequence[str], record: Record) -> list[_Check]:
        source, language = "\n\n".join(record.get("sentences") or record["documents"]), language_of(record)
        source = without_typography(source)
        passages = split_sentences(source, language)
        # A system that copies drops the line breaks, and the text may then split in other places.
        copies = {text.casefold() for text in [*passages, *split_sentences(one_line(source), language)]}

        def check(sentence: str) -> _Check:
            if (is_copied := _consists_of(without_typography(sentence).casefold(), copies)) or not passages:
                return _Check(sentence, [], float(is_copied))
            nearest = partial(nearest_extract, [passages], sentence, scorer=bm25_scores, language=language)
            return _Check(sentence, [" ".join(nearest(words)) for words in self.premise_words])

        return list(map(check, sentences))

    def _classify(self, claims: Sequence[Claim]) -> None:
        new = dict.fromkeys(claim for claim in claims if claim not in self.probabilities)
        waiting = sorted(new, key=lambda claim: len("".join(claim)))  # like lengths share a batch
        progress = ProgressLog("Checking sentences", len(waiting))
        for start in range(0, len(waiting), _BATCH):
            batch = waiting[start : start + _BATCH]
            self.probabilities.update(zip(batch, _entailment(self.model, batch), strict=True))
            progress.update(start + len(batch))


def unsupported_sentences(
    summary: str, source: str, model: str = FAITHFULNESS_MODEL, language: str = "en"
) -> list[str]:
    """The summary's sentences that the source does not support. Copied ones need no model.

    >>> unsupported_sentences("It rained.", "We set out. It rained.")
    []
    """
    return Faithfulness(model).unsupported(summary, {"documents": [source], "language": language})


def entailment_model_at_hand(named: str | None) -> str | None:
    """The model that the user named, or else the default one if it needs no download."""
    from huggingface_hub import try_to_load_from_cache

    is_downloaded = isinstance(try_to_load_from_cache(FAITHFULNESS_MODEL, "model.safetensors"), str)
    return named or (FAITHFULNESS_MODEL if is_downloaded else None)


@lru_cache(maxsize=1)
def load_entailment_model(name: str) -> tuple[Any, Any, int]:
    """The tokenizer, the classifier, and which of its outputs means entailment."""
    from transformers import AutoConfig, AutoModelForSequenceClassification

    from condsum_lib.support.devices import default_device

    labels = load_pretrained(AutoConfig.from_pretrained, name).id2label
    outputs = [output for output, label in labels.items() if label.lower().startswith("entail")]
    if len(outputs) != 1:
        raise CondsumError(
            f"{name} is not an entailment model: its config.json has no label named 'entailment'. Set "
            f"`faithfulness_model` to a classifier that was trained on NLI, such as {FAITHFULNESS_MODEL}."
        )
    # In fp32 everywhere, so that a verdict does not depend on the machine.
    classifier = load_pretrained(AutoModelForSequenceClassification.from_pretrained, name, dtype="float32")
    return load_tokenizer(name), classifier.to(default_device()), outputs[0]


def _consists_of(text: str, sentences: set[str]) -> bool:
    """Whether the text is one or more of these sentences. Those with no full stop run together in extracts.

    >>> _consists_of("side effects it may itch.", {"side effects", "dosage", "it may itch."})
    True
    """
    remainders = {text}
    while remainders and remainders.isdisjoint(sentences):
        remainders = {
            remainder.removeprefix(f"{sentence} ")
            for remainder in remainders
            for sentence in sentences
            if remainder.startswith(f"{sentence} ")
        }
    return bool(remainders)


def _entailment(model: str, claims: Sequence[Claim]) -> list[float]:
    import torch

    tokenizer, classifier, output = load_entailment_model(model)
    inputs = tokenizer(
        list(claims),
        padding=True,
        truncation=True,
        max_length=min(_MAX_TOKENS, tokenizer.model_max_length),
        split_special_tokens=True,  # a "</s>" in the text is text
        return_tensors="pt",
    )
    with torch.inference_mode():
        return classifier(**inputs.to(classifier.device)).logits.softmax(dim=-1)[:, output].tolist()


def copied_share(summary: str, source: str) -> float:
    """The share of the summary's words that are copied.

    >>> copied_share("The cat sat, happily", "the cat sat down")
    0.75
    """
    summary = without_typography(summary)
    copied = [piece for piece, is_copied in copied_pieces(summary, source) if is_copied]
    return len(_WORD.findall(" ".join(copied))) / max(1, len(_WORD.findall(summary)))


def copied_pieces(summary: str, source: str) -> list[tuple[str, bool]]:
    """The summary in pieces, each marked as copied or not.

    >>> copied_pieces("The cat sat, happily", "the cat sat down")
    [('The cat sat', True), (', happily', False)]
    """
    known = set(_bigrams(without_typography(source)))
    edges = [0]  # where each piece begins; every second piece is copied
    for pair, (first, second) in zip(_bigrams(summary), pairwise(_WORD.finditer(summary)), strict=True):
        if pair in known and first.start() < edges[-1]:  # it overlaps the last copied piece
            edges[-1] = second.end()
        elif pair in known:
            edges += [first.start(), second.end()]
    spans = enumerate(pairwise([*edges, len(summary)]))
    return [(summary[start:end], place % 2 == 1) for place, (start, end) in spans if start < end]


def _bigrams(text: str) -> list[tuple[str, str]]:
    return list(pairwise(without_typography(word).casefold() for word in _WORD.findall(text)))
