"""BERTScore F1 from the bert-score package, rescaled with its English baselines."""

import math
import warnings
from collections.abc import Sequence
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from condsum_lib.data.records import Record, one_line
from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.metrics.base import ReferenceMetric
from condsum_lib.support.files import resolve
from condsum_lib.support.pretrained import load_pretrained

_PAIRS_AT_ONCE = 256  # bert-score keeps every embedding of a call in memory


class BertScore(ReferenceMetric):
    name, label = "bertscore", "BERTScore"
    lowest = -math.inf  # rescaling puts unrelated texts near zero, on either side
    length_limit = "texts cut at 512 tokens"

    def __init__(self, model: str) -> None:
        self.model = model

    def prepare(self) -> None:
        load_bertscorer(self.model)

    def files(self) -> list[Path]:
        return [resolve(self.model)]

    def definition(self) -> str:
        layer, _ = layer_and_baseline(self.model)
        return f"bert-score F1; {self.model} layer {layer}; no idf; rescaled with the baseline; single spaces"

    def score_batch(self, predictions: Sequence[str], records: Sequence[Record]) -> list[float]:
        # RoBERTa has tokens for line breaks and for extra spaces.
        candidates = [one_line(prediction) for prediction in predictions]
        references = [[one_line(text) for text in record["references"]] for record in records]
        scores: list[float] = []
        for start in range(0, len(predictions), _PAIRS_AT_ONCE):
            batch = slice(start, start + _PAIRS_AT_ONCE)
            _, _, f1 = load_bertscorer(self.model).score(candidates[batch], references[batch])
            scores += f1.tolist()
        return scores


def layer_and_baseline(model: str) -> tuple[int, str]:
    """bert-score knows `roberta-large`, but not as `FacebookAI/roberta-large` or as a folder."""
    from bert_score.utils import model2layers

    for name in (model, Path(model).name):
        baseline = files("bert_score") / f"rescale_baseline/en/{name}.tsv"
        if name in model2layers and baseline.is_file():
            return model2layers[name], str(baseline)
    raise CondsumError(
        f"bert-score has no rescaling baseline for {model!r}. Set `bertscore_model` to one that it has, "
        "such as FacebookAI/roberta-large, FacebookAI/roberta-base or distilbert/distilbert-base-uncased."
    )


@lru_cache(maxsize=1)
def load_bertscorer(model: str) -> Any:
    from bert_score import BERTScorer
    from transformers import AutoTokenizer
    from transformers.utils import logging

    layer, baseline = layer_and_baseline(model)
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # it would list the checkpoint's heads, which BERTScore does not use
    options = {"num_layers": layer, "lang": "en", "rescale_with_baseline": True, "baseline_path": baseline}
    try:
        scorer = load_pretrained(lambda name: BERTScorer(str(name), **options), model)
    except CondsumError as error:
        raise CondsumError(
            f"bertscore could not load {model!r}. Download it where the Hub can be reached (hf download "
            f"{model}) and set `bertscore_model` to a folder of the same name, or choose another model."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
    with warnings.catch_warnings():
        # torch objects to pandas 3's read-only arrays, but nothing writes to this one.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        _ = scorer.baseline_vals
    # Under transformers 5, bert-score's own request for a leading space is ignored, which shifts every
    # RoBERTa score, and a tokenizer that declares no maximum length overflows.
    scorer._tokenizer = load_pretrained(
        AutoTokenizer.from_pretrained, model, add_prefix_space=True, model_max_length=512
    )
    return scorer
