"""Each comparison: which implementations, on which examples, and the figures that come of it."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import chain
from operator import eq
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from benchmarks.parameters import BenchmarkParameters
from benchmarks.peers import Generate, PaddedModabs, StockTrainer, TrlTrainer
from benchmarks.rouge import measure_rouge
from benchmarks.timing import Implementation, Timings, time_in_rounds, timed
from benchmarks.workloads import Workload
from condsum_lib.config import Decoding
from condsum_lib.config.training import Precision, TrainingParameters
from condsum_lib.errors import CondsumError
from condsum_lib.models import ModabsObjective, MtftObjective
from condsum_lib.models.backbones import inference_backbone
from condsum_lib.models.backbones.base import Backbone
from condsum_lib.models.decoding import decode
from condsum_lib.models.objective import Objective
from condsum_lib.runs.folder import provenance
from condsum_lib.support.devices import compute_dtype
from condsum_lib.support.files import is_ours, resolve, write_json
from condsum_lib.training.steps import Learner

_T5 = "google-t5/t5-small"
_SMOLLM, _LORA_RANK = "HuggingFaceTB/SmolLM2-135M-Instruct", 16
_FP32_ITEMS = 32
_ROUGE_PAIRS_PER_ITEM = 16  # so that a short benchmark is short here too


def benchmark_mtft(workload: Workload, model: str) -> dict[str, Any]:
    """MTFT steps, against `Seq2SeqTrainer` as it comes and at its best."""
    params = workload.mtft.model_copy(update={"model": workload.model(model), "cuda_graphs": True})
    objective = MtftObjective(params)
    warm_up, timed_pairs = _pairs(workload, objective)
    lengths = [(len(source), len(target)) for source, target in timed_pairs]

    def compare(at_its_best: bool) -> dict[str, Any]:  # in pairs, since three BARTs can fill the memory
        factories: dict[str, Callable[[], Implementation]] = {
            "ours": partial(_trainer, partial(MtftObjective, params), params),
            "peer": partial(StockTrainer, params, at_its_best),
        }
        timings = time_in_rounds(factories, warm_up, _in_rounds(timed_pairs, workload.params.rounds))
        return _figures(timings, lengths, 3 * _forward_flops(objective.backbone, lengths))

    stock, best = compare(at_its_best=False), compare(at_its_best=True)
    return stock | {"peer_at_its_best": best["peer"], "ratio_at_its_best": best["ratio"]}


def benchmark_lora(workload: Workload) -> dict[str, Any]:
    """MTFT steps with LoRA on a decoder-only model, against TRL's `SFTTrainer`."""
    if not find_spec("trl"):
        raise CondsumError("train_lora is timed against TRL. Run pip install trl, or leave it out of works.")
    params = workload.mtft.model_copy(update={"model": workload.model(_SMOLLM), "lora_rank": _LORA_RANK})
    objective = MtftObjective(params)
    warm_up, timed_pairs = _pairs(workload, objective)
    factories: dict[str, Callable[[], Implementation]] = {
        "ours": partial(_trainer, partial(MtftObjective, params), params),
        "peer": partial(TrlTrainer, params, _LORA_RANK, objective.backbone.start_token),
    }
    rounds = _in_rounds(timed_pairs, workload.params.rounds)
    timings: dict[str, Timings] = {}
    for name, make in factories.items():  # one after the other, since together they need over 23 GB
        timings |= time_in_rounds({name: make}, warm_up, rounds)
    return _figures(timings, [(len(source), len(target)) for source, target in timed_pairs])


def benchmark_modabs(workload: Workload) -> dict[str, Any]:
    """MODABS steps with all three terms, against fully padded slots."""
    params = workload.modabs.model_copy(update={"model": workload.model(_T5), "cuda_graphs": True})
    items = workload.aspects(_batches(workload))
    task = items[0][0]
    objective = ModabsObjective(params, task)
    samples = [objective.encode(*item) for item in items]
    warm_up, timed_samples = _warm_up_and_timed(samples, params.batch_size * _warm_batches(workload))
    factories = {
        "ours": partial(_trainer, partial(ModabsObjective, params, task), params),
        "peer": partial(_trainer, partial(PaddedModabs, params, task), params),
    }
    timings = time_in_rounds(factories, warm_up, _in_rounds(timed_samples, workload.params.rounds))
    lengths = [(len(source.tokens), sum(map(len, slots))) for source, slots in timed_samples]
    figures = _figures(timings, lengths, 3 * _forward_flops(objective.model.backbone, lengths))
    return figures | {"memory_ratio": timings["ours"].peak_gb / timings["peer"].peak_gb}


def benchmark_decoding(workload: Workload, num_beams: int = 1) -> dict[str, Any]:
    """Decoding, against `generate`. On a CPU where CTranslate2 is installed, it decodes greedily too."""
    params, name, settings = workload.params, workload.model(_T5), Decoding(num_beams=num_beams)
    objective = MtftObjective(workload.mtft.model_copy(update={"model": name}))
    sources = [
        objective.encode(*item).source for item in workload.questions(params.rounds * params.decode_items)
    ]
    factories: dict[str, Callable[[], Implementation]] = {
        "ours": partial(_decoder, name, params.precision, settings),
        "peer": partial(Generate, name, params.precision, settings),
    }
    if torch.cuda.is_available():  # where a large batch costs little more than a small one
        factories["peer_at_its_best"] = partial(
            Generate, name, params.precision, settings, params.decode_items
        )
    elif find_spec("ctranslate2") and not params.offline and num_beams == 1:
        factories["ctranslate2_float32"] = partial(_decoder, name, "fp32", Decoding(backend="ctranslate2"))
        factories["ctranslate2_int8"] = partial(_decoder, name, "fp32", Decoding(backend="ctranslate2-int8"))
    timings = time_in_rounds(factories, sources[:2], _in_rounds(sources, params.rounds))
    ours, peer = ([*chain(*timings[side].outputs)] for side in ("ours", "peer"))
    lengths = [(len(source), len(tokens) + 1) for source, tokens in zip(sources, ours, strict=True)]
    flops = _forward_flops(objective.backbone, lengths) if num_beams == 1 else None

    if compute_dtype(params.precision) != torch.float32:
        sample = sources[:: max(1, len(sources) // _FP32_ITEMS)]
        ours, peer = (make(name, "fp32", settings)(sample)[1] for make in (_decoder, Generate))
    same = sum(map(eq, ours, peer))
    return _figures(timings, lengths, flops) | {"fp32_items": len(ours), "fp32_same_tokens": same}


def _benchmark_rouge(workload: Workload) -> dict[str, Any]:
    texts = [record["documents"][0] for _, record in workload.questions(500)]
    return measure_rouge(texts, pairs=_ROUGE_PAIRS_PER_ITEM * workload.params.decode_items)


# By their keys in a report.
COMPARISONS: dict[str, Callable[[Workload], dict[str, Any]]] = {
    "train_t5_base": partial(benchmark_mtft, model="google-t5/t5-base"),
    "train_t5": partial(benchmark_mtft, model=_T5),
    "train_bart": partial(benchmark_mtft, model="facebook/bart-base"),
    "train_modabs": benchmark_modabs,
    "train_lora": benchmark_lora,
    "decode": benchmark_decoding,
    "decode_beams": partial(benchmark_decoding, num_beams=4),
    "rouge": _benchmark_rouge,
}


def save_results(results: Mapping[str, Any], params: BenchmarkParameters) -> Path:
    """Add to the report. Figures that those of another precision replace stay, as in `decode_bfloat16`."""
    file, precision = resolve(params.result_file), str(compute_dtype(params.precision))
    settings = params.model_dump(exclude={"data_dir", "out_dir", "result_file", "works"})
    origin = {"settings": settings | {"precision": precision}, "machine": provenance()}
    report = json.loads(file.read_bytes()) if is_ours(file) else {}
    for work, figures in results.items():
        if isinstance(figures, dict):
            if earlier := report.get(work, {}).get("settings"):
                report[f"{work}_{earlier['precision'].removeprefix('torch.')}"] = report[work]
            report.pop(f"{work}_{precision.removeprefix('torch.')}", None)
            figures = figures | origin
        report[work] = figures
    write_json(file, report | origin)
    return file


def _trainer(make_objective: Callable[[], Objective[Any]], params: TrainingParameters) -> Implementation:
    learner, size = Learner(make_objective(), params), params.batch_size

    def train(examples: Sequence[Any]) -> None:
        for start in range(0, len(examples), size):
            learner.step(examples[start : start + size])

    return lambda examples: timed(partial(train, examples))


def _decoder(name: str, precision: Precision, settings: Decoding) -> Implementation:
    backbone = inference_backbone(name, precision)
    return lambda sources: timed(partial(decode, backbone, sources, settings))


def _pairs(workload: Workload, objective: MtftObjective) -> tuple[Sequence[Any], Sequence[Any]]:
    pairs = [objective.encode(*item) for item in workload.conditional(_batches(workload))]
    return _warm_up_and_timed(pairs, objective.params.batch_size * _warm_batches(workload))


def _batches(workload: Workload) -> int:
    return _warm_batches(workload) + workload.params.rounds * workload.params.steps


def _warm_batches(workload: Workload) -> int:
    return max(1, workload.params.steps // 3)


def _warm_up_and_timed(examples: Sequence[Any], untimed: int) -> tuple[Sequence[Any], Sequence[Any]]:
    """On a GPU, each new shape costs something once, which a long run never notices. So all are met first."""
    warm_up = examples if torch.cuda.is_available() else examples[:untimed]
    return warm_up, examples[untimed:]


def _in_rounds(examples: Sequence[Any], rounds: int) -> list[Sequence[Any]]:
    size = len(examples) // rounds
    return [examples[start : start + size] for start in range(0, len(examples), size)]


def _figures(
    timings: Mapping[str, Timings], lengths: Sequence[tuple[int, int]], flops: float | None = None
) -> dict[str, Any]:
    speeds = {name: len(lengths) / sum(timing.seconds) for name, timing in timings.items()}
    return {
        **speeds,
        "ratio": speeds["ours"] / speeds["peer"],
        "unit": "examples/s",
        "round_ratios": [
            peer / ours for ours, peer in zip(timings["ours"].seconds, timings["peer"].seconds, strict=True)
        ],
        "peak_gb": {name: timing.peak_gb for name, timing in timings.items()},
        **({"useful_flops": flops / sum(timings["ours"].seconds)} if flops else {}),
        "examples": len(lengths),
        "mean_source_tokens": fmean(source for source, _ in lengths),
        "mean_target_tokens": fmean(target for _, target in lengths),
    }


def _forward_flops(backbone: Backbone, lengths: Sequence[tuple[int, int]]) -> float:
    """Twice the multiply-adds of the matrix products on real tokens. Padding is not useful work."""
    model, config = backbone.model, backbone.model.config

    def weights(stack: Any) -> int:
        return sum(module.weight.numel() for module in stack.modules() if hasattr(module, "in_features"))

    layers, width = config.num_hidden_layers, config.d_model
    cross_keys_and_values = 2 * layers * width**2  # the decoder's weights that read source tokens
    per_source = weights(model.get_encoder()) + cross_keys_and_values
    per_target = weights(model.get_decoder()) - cross_keys_and_values + model.lm_head.weight.numel()

    def multiply_adds(source: int, target: int) -> float:
        attended_pairs = source * source + source * target + target * target / 2  # encoder, cross, causal
        return source * per_source + target * per_target + 2 * layers * width * attended_pairs

    return 2 * sum(multiply_adds(source, target) for source, target in lengths)
