"""Faithfulness: the share of a summary's sentences that a checker model finds supported by the source.

Also copying, which needs no model: a word is copied if it lies in a two-word sequence of the source.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path

from condsum_lib.baselines.chat import Endpoint, cached_replies
from condsum_lib.config.evaluation import FAITHFULNESS_MODEL
from condsum_lib.data.readers.summary_files import parts
from condsum_lib.data.records import Record, Summary, one_line, without_typography
from condsum_lib.data.retrieval import bm25_scores, nearest_extract
from condsum_lib.data.sentences import SPLITTER, language_of, split_sentences
from condsum_lib.data.tokens import Frame, to_tokens
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.metrics.base import Metric
from condsum_lib.support.files import resolve
from condsum_lib.support.pretrained import WEIGHTS, has_file, load_config, load_pretrained, load_tokenizer
from condsum_lib.support.progress import ProgressLog

CHAT = "chat:"  # before the name of a model at OPENAI_BASE_URL
QUESTION = '\n\nBased on the paragraph above can we conclude that "{}"? Yes or No?'
PREMISE_WORDS = 350
# Chosen on half of the meetings and of QAGS's articles; scripts/validate_faithfulness.py reports the rest.
OVERLAP_WEIGHT, NEUTRAL_OVERLAP = 3, 0.55
THRESHOLD = 0.5
_MEASURED_AS_UNFIT = dict.fromkeys(["squality", "squality_train"], "SQuALITY's long stories")
_MAX_TOKENS = 1024
_REPLIES = "reports/faithfulness"

Checker = Callable[[str, str], float]  # the probability that a premise supports a sentence

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")  # CJK: one per character


class Faithfulness(Metric):
    name, label = "faithfulness", "Faithfulness"
    needs_references = False
    needs_source = True

    def __init__(
        self, model: str = FAITHFULNESS_MODEL, sample_size: int | None = None, seed: int = 0
    ) -> None:
        self.model, self.sample_size, self.sample_seed = model, sample_size, seed
        self.probabilities: dict[tuple[str, str], float] = {}  # systems often write the same sentence

    def prepare(self) -> None:
        load_checker(self.model)

    def files(self) -> list[Path]:
        return [resolve(self.model)]

    def definition(self) -> str:
        return (
            f"share of sentences ({SPLITTER}) that consist of whole source sentences, or that {self.model} "
            f"finds supported (p >= {THRESHOLD}) by the nearest {PREMISE_WORDS} words (BM25), with "
            f"{OVERLAP_WEIGHT} x (bigram overlap - {NEUTRAL_OVERLAP}) added to its log-odds"
        )

    def refusal(self, language: str, dataset: str = "") -> str:
        unfit = f"the language {language!r}" if language != "en" else _MEASURED_AS_UNFIT.get(dataset)
        is_refused = unfit and self.model == FAITHFULNESS_MODEL
        return f"The default checker is not reliable on {unfit}. Name another model." if is_refused else ""

    def score_batch(self, predictions: Sequence[str], records: Sequence[Record]) -> list[float]:
        """An empty summary scores zero, or else saying nothing would be the best strategy."""
        shares, progress = [], ProgressLog("Checking summaries", len(records))
        for text, record in zip(predictions, records, strict=True):
            support = self.support(split_sentences(text, language_of(record)), record)
            shares.append(sum(probability >= THRESHOLD for probability in support) / max(1, len(support)))
            progress.update(len(shares))
        return shares

    def unsupported(self, summary: Summary, record: Record) -> list[str]:
        sentences = split_sentences("\n\n".join(parts(summary)), language_of(record))
        return [s for s, p in zip(sentences, self.support(sentences, record), strict=True) if p < THRESHOLD]

    def support(self, sentences: Sequence[str], record: Record) -> list[float]:
        """How likely the source is to support each sentence. Each is read alone, so none affects another."""
        if refusal := self.refusal(language := language_of(record)):
            raise CondsumError(refusal)
        source = without_typography("\n\n".join(record.get("sentences") or record["documents"]))
        passages = split_sentences(source, language)
        # A system that copies drops the line breaks, and the text may then split in other places.
        copies = {text.casefold() for text in [*passages, *split_sentences(one_line(source), language)]}

        def check(sentence: str) -> float:
            if (is_copied := _consists_of(sentence.casefold(), copies)) or not passages:
                return float(is_copied)
            premise = " ".join(nearest_extract([passages], sentence, PREMISE_WORDS, bm25_scores, language))
            if (premise, sentence) not in self.probabilities:
                self.probabilities[premise, sentence] = load_checker(self.model)(premise, sentence)
            return _with_overlap(self.probabilities[premise, sentence], bigram_overlap(sentence, premise))

        return [check(without_typography(sentence)) for sentence in sentences]


def _with_overlap(probability: float, overlap: float) -> float:
    """Overlap shifts the checker's log-odds, so it decides doubtful cases and never overrules a certain one.

    >>> [round(_with_overlap(p, overlap), 2) for p, overlap in [(0.5, 0.55), (0.5, 1), (0.5, 0), (0, 1)]]
    [0.5, 0.79, 0.16, 0.0]
    """
    weighted = probability * math.exp(OVERLAP_WEIGHT * (overlap - NEUTRAL_OVERLAP))
    return weighted / (weighted + (1 - probability))


def unsupported_sentences(
    summary: str, source: str, model: str = FAITHFULNESS_MODEL, language: str = "en"
) -> list[str]:
    """The summary's sentences that the source does not support. Copied ones need no model.

    >>> unsupported_sentences("It rained.", "We set out. It rained.")
    []
    """
    return Faithfulness(model).unsupported(summary, {"documents": [source], "language": language})


def checker_at_hand(named: str | None) -> str | None:
    """The model that the user named, or else the default one if it needs no download."""
    return named or (FAITHFULNESS_MODEL if has_file(FAITHFULNESS_MODEL, WEIGHTS) else None)


@lru_cache(maxsize=1)
def load_checker(name: str) -> Checker:
    if name.startswith(CHAT):
        return partial(_ask_endpoint, Endpoint(name.removeprefix(CHAT)))
    is_classifier = any(kind.endswith("Classification") for kind in load_config(name).architectures or ())
    return _classifier(name) if is_classifier else _language_model(name)


def _language_model(name: str) -> Checker:
    from condsum_lib.models.backbones import inference_backbone  # slow to import

    model = inference_backbone(name, "auto").requires_grad_(False)
    model.use_chat_template()
    yes, no = (model.target(answer, _MAX_TOKENS) for answer in ("Yes", "No"))
    fork = next(place for place, token in enumerate(yes) if token != no[place])
    limit = min(_MAX_TOKENS, getattr(model.config, "max_position_embeddings", _MAX_TOKENS)) - fork - 1

    def check(premise: str, sentence: str) -> float:
        question = to_tokens(model.tokenizer, QUESTION.format(sentence))[: limit // 2]
        frame = Frame(model.frame.before, [*question, *model.frame.after])  # so that only the premise is cut
        source = frame.around(to_tokens(model.tokenizer, premise), limit)
        logits = model.logits(model.teacher_forced([source], [yes[: fork + 1]]))
        return logits[fork, [yes[fork], no[fork]]].softmax(0)[0].item()

    return check


def _classifier(name: str) -> Checker:
    from transformers import AutoModelForSequenceClassification

    from condsum_lib.support.devices import default_device

    model = load_pretrained(AutoModelForSequenceClassification.from_pretrained, name, dtype="float32")
    outputs = [row for row, label in model.config.id2label.items() if label.lower().startswith("entail")]
    if len(outputs) != 1:
        raise CondsumError(f"{name} is not an entailment model: its config.json has no label 'entailment'.")
    model, tokenizer = model.requires_grad_(False).to(default_device()), load_tokenizer(name)
    cut = {"truncation": True, "max_length": min(512, tokenizer.model_max_length)}

    def check(premise: str, sentence: str) -> float:
        inputs = tokenizer(premise, sentence, split_special_tokens=True, return_tensors="pt", **cut)
        return model(**inputs.to(model.device)).logits[0].softmax(0)[outputs[0]].item()

    return check


def _ask_endpoint(endpoint: Endpoint, premise: str, sentence: str) -> float:
    def ask(message: Record) -> str:
        reply = endpoint.answer([message], answer_tokens=100)
        if not (answer := re.match(r"\W*(yes|no)\b", reply.lower())):
            raise CondsumError(f"{endpoint.model} answered neither Yes nor No. It wrote {reply!r:.200}")
        return answer[1]

    message = {"role": "user", "content": f"{premise}{QUESTION.format(sentence)} Answer with one word."}
    return float("yes" in cached_replies(ask, [message], _REPLIES, [endpoint.model, message], endpoint.model))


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


def bigram_overlap(sentence: str, source: str) -> float:
    """The share of the sentence's two-word sequences that the source holds."""
    own, known = _bigrams(sentence), set(_bigrams(source))
    return sum(pair in known for pair in own) / max(1, len(own))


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
