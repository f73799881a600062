"""ROUGE-1, -2 and -L with stemming: ours against the rouge-score package, each on one thread."""

from collections.abc import Callable, Sequence
from itertools import cycle, islice
from time import perf_counter
from typing import Any

from rouge_score.rouge_scorer import RougeScorer

from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.metrics.rouge import rouge

_VARIANTS = ("rouge1", "rouge2", "rougeL")
_WORDS = 100


def measure_rouge(texts: Sequence[str], pairs: int = 2000) -> dict[str, Any]:
    """Pairs per second, on 100-word pieces cut from English `texts`. Both must give the same scores."""
    words = cycle(word for text in texts for word in text.split())
    pieces = [" ".join(islice(words, _WORDS)) for _ in range(2 * pairs)]
    if not any(pieces):
        raise CondsumError("The ROUGE benchmark needs some text, and at least one pair.")
    scorer = RougeScorer(_VARIANTS, use_stemmer=True)

    def timed(score: Callable[[str, str], list[float]]) -> tuple[float, list[list[float]]]:
        start = perf_counter()
        scores = list(map(score, pieces[::2], pieces[1::2]))
        return pairs / (perf_counter() - start), scores

    ours, our_scores = timed(lambda prediction, reference: rouge(prediction, [reference], _VARIANTS, "en"))
    peer, peer_scores = timed(
        lambda prediction, reference: [s.fmeasure for s in scorer.score(reference, prediction).values()]
    )
    if our_scores != peer_scores:
        raise CondsumError(
            "The scores differ from rouge-score's, which reads only Latin script. Use English."
        )
    return {"ours": ours, "peer": peer, "ratio": ours / peer, "unit": "pairs/s"}
