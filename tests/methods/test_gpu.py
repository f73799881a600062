"""`pytest -m gpu`. These need no network: the models are random weights in the real shapes.

They need a GPU with nothing else on it.
"""

import pytest
import torch

from condsum_lib.benchmark import workload_for
from condsum_lib.config import BenchmarkParameters, Decoding
from condsum_lib.errors import CondsumError
from condsum_lib.models import ModabsObjective, MtftObjective
from condsum_lib.models.backbones import inference_backbone
from condsum_lib.models.decoding import decode
from condsum_lib.training.steps import Learner

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    return workload_for(BenchmarkParameters(offline=True, out_dir=str(tmp_path_factory.mktemp("gpu"))))


@pytest.fixture(params=["google-t5/t5-small", "facebook/bart-base"])
def model(request, workload):
    return workload.model(request.param)


@pytest.fixture(params=["mtft", "modabs"])
def prepare(request, workload, model):
    def learner_and_batch(**settings):
        params = getattr(workload, request.param).model_copy(
            update={"model": model, "dropout": 0, "cuda_graphs": True, **settings}
        )
        items = workload.conditional(1) if request.param == "mtft" else workload.aspects(1)
        objective = MtftObjective(params) if request.param == "mtft" else ModabsObjective(params, items[0][0])
        return Learner(objective, params), [objective.encode(*item) for item in items]

    return learner_and_batch


def gradient(learner):
    return torch.cat([w.grad.flatten() for w in learner.objective.parameters() if w.grad is not None])


@pytest.mark.parametrize("option", [None, "cuda_graphs", "gradient_checkpointing", "compile_model"])
def test_bf16_steps_lower_the_loss_and_keep_fp32_weights(prepare, option):
    learner, batch = prepare(
        precision="bf16", learning_rate=1e-4, **{"cuda_graphs": False, **({option: True} if option else {})}
    )

    losses = [learner.step(batch)["loss"] for _ in range(15)]

    assert losses[-1] < losses[0]
    assert {(w.dtype, w.device.type) for w in learner.objective.parameters()} == {(torch.float32, "cuda")}


def test_graphs_give_the_plain_gradients_whatever_the_order_of_shapes(prepare):
    torch.set_float32_matmul_precision("highest")
    (graphed, batch), (plain, _) = (prepare(precision="fp32", cuda_graphs=on) for on in (True, False))
    plain.objective.load_state_dict(graphed.objective.state_dict())
    graphed.part_size = 3

    for examples in (batch[:2], batch, batch[1:3], batch[:2]):
        assert graphed.gradients(examples)["summary"].item() == pytest.approx(
            plain.gradients(examples)["summary"].item(), rel=1e-5
        )
        assert (gradient(graphed) - gradient(plain)).norm() < 1e-3 * gradient(plain).norm()
    assert any(
        getattr(module, "_graphed", None) and module._graphed.calls for module in graphed.objective.modules()
    )


def test_a_replay_draws_its_dropout_from_the_seed(prepare):
    learner, batch = prepare(dropout=0.1)

    def loss(seed):
        torch.manual_seed(seed)
        return learner.gradients(batch)["summary"].item()

    assert loss(1) == loss(1) != loss(2)  # the first call also records


def test_a_second_pass_before_the_backward_one_is_refused(prepare):
    learner, batch = prepare()
    learner.objective.train()
    first, _ = learner.objective(batch), learner.objective(batch)

    with pytest.raises(CondsumError, match="cuda_graphs"):
        first["summary"].backward()


def test_a_step_never_makes_the_host_wait(prepare):
    learner, batch = prepare()
    learner.step(batch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = learner.step(batch)["loss"]
    finally:
        torch.cuda.set_sync_debug_mode("default")

    assert loss.isfinite()


def test_a_full_gpu_halves_the_parts_and_keeps_the_loss(prepare):
    learner, batch = prepare(precision="fp32", cuda_graphs=False)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    expected = learner.gradients(batch)["summary"].item()
    room = (torch.cuda.memory_allocated() + torch.cuda.max_memory_allocated()) / 2
    learner.optimizer.zero_grad()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1.15 * room / torch.cuda.mem_get_info()[1])
    try:
        actual = learner.gradients(batch)["summary"].item()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)

    assert learner.part_size < len(batch)
    assert actual == pytest.approx(expected, rel=1e-3)


def test_greedy_decoding_equals_generate_in_fp32(workload, model):
    torch.set_float32_matmul_precision("highest")
    backbone = inference_backbone(model, "fp32")
    texts = [record["documents"][0] for _, record in workload.questions(6)]
    inputs = backbone.tokenizer(texts, truncation=True, max_length=512, padding=True, return_tensors="pt")
    sources = [
        ids[mask.bool()].tolist() for ids, mask in zip(inputs.input_ids, inputs.attention_mask, strict=True)
    ]

    expected = backbone.model.generate(**inputs.to("cuda"), min_new_tokens=8, max_new_tokens=8)[:, 1:]

    assert decode(backbone, sources, Decoding(min_new_tokens=8, max_new_tokens=8)) == expected.tolist()
