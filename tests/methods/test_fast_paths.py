"""Every fast path gives the stock model's result, in fp32 and without dropout."""

import os
import random
from unittest.mock import Mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    GenerationConfig,
)

from benchmarks.limits import without_data
from condsum_lib import CondsumError
from condsum_lib.config import Decoding, MtftParameters
from condsum_lib.models import MtftObjective, decoding
from condsum_lib.models.backbones import inference_backbone, training_backbone
from condsum_lib.models.backbones.fast import converted
from condsum_lib.models.backbones.fast.cpu import FastDropout, ReluFeedForward
from condsum_lib.models.mtft import Pair
from condsum_lib.support.devices import padded
from condsum_lib.training.steps import Learner

CPU = torch.device("cpu")


def random_rows(lengths, seed=0):
    rng = random.Random(seed)
    return [[rng.randrange(6, 300) for _ in range(length)] for length in lengths]


PAIRS = [
    Pair(*pair) for pair in zip(random_rows([150, 3, 40, 17]), random_rows([5, 33, 1, 9], 1), strict=True)
]


def learner_for(model, **changes):
    params = without_data(MtftParameters(**{"model": model, "dropout": 0, "precision": "fp32", **changes}))
    return Learner(MtftObjective(params), params)


def gradients(model):
    return {name: weight.grad.cpu() for name, weight in model.named_parameters()}


def stock_inputs(sources, pad=0):
    mask = padded([[1] * len(source) for source in sources], 0, CPU)
    return {"input_ids": padded(sources, pad, CPU), "attention_mask": mask}


@pytest.mark.parametrize("path", ["packed", "padded", "padded as for a graph"])
@pytest.mark.parametrize("checkpointing", [False, True])
def test_loss_and_gradients_equal_the_stock_models(tiny_model, path, checkpointing):
    stock = AutoModelForSeq2SeqLM.from_pretrained(tiny_model)
    sources, targets = zip(*PAIRS, strict=True)
    expected = stock(**stock_inputs(sources), labels=padded(targets, -100, CPU)).loss
    expected.backward()

    learner = learner_for(tiny_model, gradient_checkpointing=checkpointing)
    backbone = learner.objective.backbone
    backbone.packs &= path == "packed"
    backbone._graphed = backbone._both_stacks if "graph" in path else None

    assert learner.gradients(PAIRS)["summary"].item() == pytest.approx(expected.item(), abs=1e-5)
    torch.testing.assert_close(
        gradients(learner.objective.backbone.model), gradients(stock), atol=1e-5, rtol=1e-4
    )


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen2", "qwen3", "granite"])
def test_a_packed_decoder_only_batch_has_the_stock_models_loss_and_gradients(family, tiny_llama, tmp_path):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "vocab_size": 320}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8, "sliding_window": None}
    stock = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(family, **sizes, **heads, initializer_range=0.2)
    )
    stock.save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(tiny_llama).save_pretrained(tmp_path)
    learner = learner_for(str(tmp_path), gradient_checkpointing=family == "llama")
    backbone = learner.objective.backbone
    assert backbone.packs

    # The sources share nothing, then all of the shortest, and then there is only one.
    for pairs in (PAIRS, [Pair(PAIRS[1].source + s[3:], t) for s, t in PAIRS], PAIRS[:1]):
        ids = padded([[*s, backbone.start_token, *t] for s, t in pairs], 0, CPU)
        labels = padded([[-100] * (len(s) + 1) + t for s, t in pairs], -100, CPU)
        stock.zero_grad()
        (expected := stock(ids, labels=labels).loss).backward()

        assert learner.gradients(pairs)["summary"].item() == pytest.approx(expected.item(), abs=1e-5)
        torch.testing.assert_close(gradients(backbone.model), gradients(stock), atol=1e-5, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small", "facebook/bart-base"])
def test_real_checkpoints_keep_their_logits_through_save_and_reload(name, tmp_path):
    training_backbone(without_data(MtftParameters(model=name))).save(tmp_path)
    ours, stock = inference_backbone(tmp_path, "fp32"), AutoModelForSeq2SeqLM.from_pretrained(name)
    sources = ours.tokenizer(["summarize: The ferry leaves at noon, unless it rains.", "Why?"]).input_ids
    targets = ours.tokenizer(["Noon.", "Because the river is high."]).input_ids
    labels = padded(targets, -100, CPU)

    with torch.no_grad():
        expected = stock(**stock_inputs(sources, ours.tokenizer.pad_token_id), labels=labels).logits
        actual = ours.logits(ours.teacher_forced(sources, targets)).cpu()

    torch.testing.assert_close(actual, expected[labels != -100], atol=1e-3, rtol=1e-4)


def test_bf16_gradients_point_the_way_of_fp32_ones(tiny_model):
    flat = []
    for precision in ("bf16", "fp32"):
        learner = learner_for(tiny_model, precision=precision)
        learner.gradients(PAIRS)
        flat.append(torch.cat([gradient.flatten() for gradient in gradients(learner.objective).values()]))

    assert not torch.equal(*flat)
    assert torch.cosine_similarity(*flat, dim=0) > 0.99


def test_fast_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    ones = torch.ones(999, 1001, requires_grad=True)
    dropped = FastDropout(0.1)(ones)
    dropped.sum().backward()

    assert (dropped == 0).float().mean().item() == pytest.approx(0.1, abs=1e-3)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert torch.equal(ones.grad, dropped)
    assert not torch.equal(FastDropout(0.1)(ones), dropped)
    assert FastDropout(0.1).eval()(ones) is ones


def test_the_fused_feed_forward_equals_the_stock_one_under_the_same_dropout_mask(tiny_models):
    stock = AutoModelForSeq2SeqLM.from_pretrained(tiny_models["t5"]).encoder.block[0].layer[1].DenseReluDense
    fused, states = ReluFeedForward(stock), torch.randn(9, 64, requires_grad=True)
    stock.dropout = FastDropout(stock.dropout.p)
    results = []
    for layer in (fused, stock):
        torch.manual_seed(0)
        output = layer.train()(states)
        results.append([output, *torch.autograd.grad(output.square().sum(), [states, *layer.parameters()])])

    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-5)
    assert not torch.allclose(results[0][0], fused.eval()(states))


@pytest.mark.parametrize("tokens", [slice(None), slice(1)], ids=["some active", "none active"])
def test_sparse_products_equal_dense_ones_and_drop_the_same_share(tiny_models, tokens):
    stock = AutoModelForSeq2SeqLM.from_pretrained(tiny_models["t5"]).encoder.block[0].layer[1].DenseReluDense
    torch.manual_seed(0)
    states = torch.randn(400, 1, 64)
    states[..., 0], states[0, :, 0], stock.wi.weight.data[:, 0] = (
        1,
        100,
        -1.6,
    )  # as in training, few stay active
    fused, states = ReluFeedForward(stock), states[tokens].requires_grad_()
    results = []
    for layer in (fused, stock):
        output = layer.eval()(states)
        results.append([output, *torch.autograd.grad(output.square().sum(), [states, *layer.parameters()])])

    assert fused._few_active(stock.wi(states)) is not None
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    stock.wo.weight.data = torch.eye(64, 128)  # so that the output shows the hidden units
    whole, dropped = fused(states), fused.train()(states)
    torch.testing.assert_close(dropped, whole * (dropped > 0) / 0.9)
    assert (dropped > 0).sum().item() == pytest.approx(0.9 * (whole > 0).sum().item(), rel=0.03)


def test_gradient_checkpointing_replays_the_same_dropout(tiny_model):
    results = []
    for checkpointing in (False, True):
        learner = learner_for(tiny_model, dropout=0.2, gradient_checkpointing=checkpointing)
        torch.manual_seed(0)
        learner.gradients(PAIRS)
        results.append(gradients(learner.objective))

    torch.testing.assert_close(*results, atol=1e-6, rtol=1e-4)


def test_a_step_on_the_padded_path_never_reads_a_value_back(tiny_model):
    """On a GPU, each such read would make the host wait."""
    reads = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero.default):
                reads.append(op)
            return op(*args, **(kwargs or {}))

    learner = learner_for(tiny_model)
    learner.objective.backbone.packs = False
    with Watch():
        measures = learner.step(PAIRS)
        during_step = len(reads)
        measures["loss"].item()

    assert (during_step, len(reads)) == (0, 1)


@torch.no_grad()
def test_stepping_gives_the_stock_decoders_states_as_rows_leave(tiny_model):
    backbone, stock = (
        inference_backbone(tiny_model, "fp32"),
        AutoModelForSeq2SeqLM.from_pretrained(tiny_model),
    )
    for name, weight in stock.named_parameters():
        if name.endswith("_proj.bias"):  # BART's start at zero, which would hide their loss
            weight.copy_(torch.linspace(-1, 1, len(weight)))
    backbone.model.load_state_dict(stock.state_dict())
    sources, inputs = random_rows([40, 3, 17]), random_rows([3, 3, 3], 1)
    expected = stock(
        **stock_inputs(sources), decoder_input_ids=torch.tensor(inputs), output_hidden_states=True
    ).decoder_hidden_states[-1]

    stepper = backbone.stepper(sources, 3)
    for position in range(3):
        states = stepper.step([inputs[row][position] for row in stepper.rows])
        torch.testing.assert_close(states.cpu(), expected[stepper.rows, position], atol=1e-5, rtol=1e-4)
        stepper.drop({position})


SOURCES = random_rows(range(2, 50, 2))


@pytest.fixture(scope="module", params=["t5", "bart"])
def half_trained(request, tiny_models, tmp_path_factory):
    """Random weights write one token for ever. These write varied ones, and stop at different lengths."""
    learner = learner_for(tiny_models[request.param], learning_rate=5e-3, epochs=1, steps_per_epoch=40)
    backbone = learner.objective.backbone
    targets = [
        [*backbone.opening, *source[: 1 + n % 14], backbone.end_token] for n, source in enumerate(SOURCES)
    ]
    for _ in range(40):
        learner.step([Pair(*pair) for pair in zip(SOURCES, targets, strict=True)])
    folder = tmp_path_factory.mktemp("half-trained")
    backbone.model.generation_config = GenerationConfig.from_pretrained(tiny_models[request.param])
    backbone.save(folder)
    return folder


@pytest.fixture
def talkative(half_trained):
    return inference_backbone(half_trained, "fp32"), AutoModelForSeq2SeqLM.from_pretrained(half_trained)


@pytest.mark.slow
@pytest.mark.parametrize("packs", [True, False], ids=["packed", "padded"])
def test_greedy_equals_an_argmax_loop_though_the_checkpoint_asks_for_beams(talkative, packs, monkeypatch):
    backbone, stock = talkative
    backbone.packs &= packs
    monkeypatch.setattr("condsum_lib.models.decoding._CPU_ROWS", 10)

    def argmax_loop(source):
        start, written = [backbone.start_token, *backbone.opening], []
        while len(written) < 16:
            logits = stock(torch.tensor([source]), decoder_input_ids=torch.tensor([start + written])).logits
            if (token := logits[0, -1].argmax().item()) == backbone.end_token:
                break
            written.append(token)
        return written

    expected = [argmax_loop(source) for source in SOURCES]

    assert stock.generation_config.num_beams == 4
    assert len({len(tokens) for tokens in expected}) > 2, "rows must finish at different steps"
    assert decoding.decode(backbone, SOURCES, Decoding(max_new_tokens=16)) == expected


@pytest.mark.parametrize("num_beams", [1, 2])
def test_decoding_halves_a_batch_that_runs_out_of_memory(talkative, num_beams):
    backbone, settings = talkative[0], Decoding(max_new_tokens=6, num_beams=num_beams)
    expected, room = decoding.decode(backbone, SOURCES, settings), 7

    def refuse_many_rows(module, arguments):
        if len(arguments[0]) > room:
            raise torch.OutOfMemoryError

    backbone.model.lm_head.register_forward_pre_hook(refuse_many_rows)

    assert decoding.decode(backbone, SOURCES, settings) == expected
    room = 0
    with pytest.raises(CondsumError, match="One source of 48 tokens does not fit"):
        decoding.decode(backbone, SOURCES, settings)


def test_a_padded_t5_row_costs_the_square_of_its_length(tiny_models):
    backbone = inference_backbone(tiny_models["t5"], "fp32")
    backbone.packs = False

    assert backbone.bytes_per_row(8192, 0) > 3.5 * backbone.bytes_per_row(4096, 0)


def test_loading_a_model_turns_the_hubs_kernels_off(tiny_models, monkeypatch):
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)

    inference_backbone(tiny_models["bart"], "fp32")

    assert os.environ["USE_HUB_KERNELS"] == "NO"  # tests/gpu trains offline, where they would fail to load


AS_IN_GENERATE = {
    "max_new_tokens", "min_new_tokens", "num_beams", "length_penalty", "no_repeat_ngram_size",
    "repetition_penalty",
}  # fmt: skip


def generated(stock, backbone, sources, settings):
    """What `generate` writes for each source alone."""
    written = []
    for source in sources:
        start = [backbone.start_token, *backbone.opening]
        if stock.config.is_encoder_decoder:
            inputs = {"input_ids": [source], "decoder_input_ids": [start]}
        else:
            inputs = {"input_ids": [start := source + start]}
        if stock.config.model_type == "led":
            inputs["global_attention_mask"] = [[1] + [0] * (len(source) - 1)]
        (tokens,) = stock.generate(
            **{name: torch.tensor(ids) for name, ids in inputs.items()},
            **settings.model_dump(include=AS_IN_GENERATE),
            min_length=0,
            early_stopping=True,
            forced_eos_token_id=None,
        )[:, len(start) :].tolist()
        written.append(tokens[: [*tokens, backbone.end_token].index(backbone.end_token)])
    return written


SETTINGS = [
    Decoding(max_new_tokens=12, min_new_tokens=3, no_repeat_ngram_size=3),
    Decoding(max_new_tokens=12, min_new_tokens=3, no_repeat_ngram_size=1, num_beams=3),
    Decoding(max_new_tokens=12, no_repeat_ngram_size=2, num_beams=4, length_penalty=2),
    Decoding(max_new_tokens=12, num_beams=2, length_penalty=0),
    Decoding(max_new_tokens=12, repetition_penalty=1.5),
    Decoding(max_new_tokens=12, repetition_penalty=1.5, num_beams=2),
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_decoding_settings_mean_what_they_do_in_generate(talkative, settings):
    backbone, stock = talkative

    assert decoding.decode(backbone, SOURCES, settings)[::3] == generated(
        stock, backbone, SOURCES[::3], settings
    )


@pytest.mark.parametrize("family", ["led", "llama"])
def test_models_without_a_fast_path_write_generates_tokens_too(family, narrow_bart, tiny_llama):
    params = MtftParameters(model=narrow_bart if family == "led" else tiny_llama, precision="fp32")
    backbone, sources, lengths = (
        training_backbone(without_data(params), as_led=family == "led").eval(),
        SOURCES[::4],
        set(),
    )
    # Random weights would seldom end, or write a token of the source.
    boost = torch.zeros(backbone.model.config.vocab_size)
    boost[[backbone.end_token, *SOURCES[4][:3]]] = 2 if family == "led" else 0.35
    backbone.model.lm_head.register_forward_hook(lambda module, inputs, logits: logits + boost)

    for settings in SETTINGS:
        if family == "llama":  # `generate` would also bar the prompt's n-grams
            settings = settings.model_copy(update={"no_repeat_ngram_size": 0, "repetition_penalty": 1.0})
        expected = generated(backbone.model, backbone, sources, settings)
        assert decoding.decode(backbone, sources, settings) == expected
        lengths.add(len(set(map(len, expected))))

    assert max(lengths) > 2, "rows must finish at different steps"


@pytest.mark.parametrize("settings", [{}, {"min_new_tokens": 5}, {"no_repeat_ngram_size": 2}], ids=str)
def test_ctranslate2_writes_our_tokens(talkative, settings):
    backbone, _ = talkative
    ours, theirs = (
        decoding.decode(backbone, SOURCES, Decoding(max_new_tokens=9, backend=backend, **settings))
        for backend in ("torch", "ctranslate2")
    )

    assert theirs == ours
    assert max(map(len, ours)) == 9


@pytest.mark.parametrize(("has_cublas_12", "device"), [(True, "cuda"), (False, "cpu")])
def test_ctranslate2_takes_the_gpu_only_with_cublas_12(has_cublas_12, device, monkeypatch, capsys):
    monkeypatch.setattr("ctypes.CDLL", Mock(side_effect=None if has_cublas_12 else OSError))

    assert converted._device_for(Mock(device=torch.device("cuda"))) == device
    assert ("decodes on the CPU" in capsys.readouterr().err) == (device == "cpu")
