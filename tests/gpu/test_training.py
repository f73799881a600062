import pytest
import torch

from condsum_lib import CondsumError
from condsum_lib.config import ModabsParameters
from condsum_lib.models import ModabsObjective, MtftObjective, load_summarizer
from condsum_lib.samplers import TaskSampler
from condsum_lib.training import fit, modabs_task
from condsum_lib.training.steps import Learner

pytestmark = pytest.mark.gpu


def on(*models):
    return pytest.mark.parametrize("model", models, indirect=True)


@pytest.fixture
def prepare(workload, model):
    """Makes a learner, and the same batch each time."""
    batches = {"mtft": workload.conditional(1), "modabs": workload.aspects(1)}

    def learner_and_batch(method="mtft", **settings):
        params = getattr(workload, method).model_copy(update={"model": model, "dropout": 0, **settings})
        items = batches[method]
        objective = MtftObjective(params) if method == "mtft" else ModabsObjective(params, items[0][0])
        return Learner(objective, params), [objective.encode(*item) for item in items]

    return learner_and_batch


def gradient(learner):
    """On the host, since the GPU's memory may be capped."""
    return torch.cat([w.grad.flatten().cpu() for w in learner.objective.parameters() if w.grad is not None])


def test_bf16_steps_lower_the_loss_and_keep_fp32_weights(prepare):
    learner, batch = prepare("modabs", precision="bf16", learning_rate=3e-4, cuda_graphs=True)

    losses = [learner.step(batch[:2])["summary"] for _ in range(6)]

    assert losses[-1] < losses[0]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    assert {(w.dtype, w.device.type) for w in learner.objective.parameters()} == {(torch.float32, device)}


@on("flan", "led", "llama")
def test_gradient_checkpointing_gives_the_plain_gradients(prepare):
    found = []
    for checkpointing in (False, True):
        learner, batch = prepare("modabs", precision="fp32", gradient_checkpointing=checkpointing)
        learner.gradients(batch[:2])
        found.append(gradient(learner))

    assert (found[0] - found[1]).norm() < 1e-3 * found[0].norm()


@pytest.mark.shrunk  # checkpoints of the real shapes take minutes to write
def test_an_interrupted_run_resumes_to_the_same_losses(model, out_dir):
    def train(name, watch=None):
        short = {"epochs": 2, "steps_per_epoch": 2, "batch_size": 2, "validation_examples": 2}
        params = ModabsParameters(
            model=model, out_dir=str(out_dir), run_name=name, learning_rate=1e-4, precision="fp32", **short
        ).model_copy(update={"cuda_graphs": True, "patience": None})
        task = modabs_task(params)
        sampler = TaskSampler({task.name: task.sizes["train"]}, batch_size=2, seed=0)
        return fit(ModabsObjective(params, task), {task.name: task}, sampler, params, watch)

    def interrupt_after_an_epoch(run):
        if len(run.history("step")) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("resumed", interrupt_after_an_epoch)
    resumed, whole = train("resumed"), train("whole")

    expected = [step["loss"] for step in whole.history("step")]
    assert [step["loss"] for step in resumed.history("step")] == pytest.approx(expected, rel=1e-3)
    (summaries,) = load_summarizer(resumed.model_dir).summarize([{"sentences": ["w1 w2.", "w3."]}], count=1)
    assert len(summaries) == 1


@pytest.mark.cuda
@on("t5", "flan", "bart")
@pytest.mark.parametrize("method", ["mtft", "modabs"])
def test_graphs_give_the_plain_gradients_whatever_the_order_of_shapes(prepare, method):
    (graphed, batch), (plain, _) = (prepare(method, precision="fp32", cuda_graphs=on) for on in (True, False))
    graphed.micro_batch_size = 3

    for examples in (batch[:2], batch, batch[1:3], batch[:2]):
        assert graphed.gradients(examples)["summary"].item() == pytest.approx(
            plain.gradients(examples)["summary"].item(), rel=1e-5
        )
        assert (gradient(graphed) - gradient(plain)).norm() < 1e-3 * gradient(plain).norm()
    assert any(
        getattr(module, "_graphed", None) and module._graphed.calls for module in graphed.objective.modules()
    )


@pytest.mark.cuda
@on("t5", "bart")
def test_a_replay_draws_its_dropout_from_the_seed(prepare):
    learner, batch = prepare(dropout=0.1, cuda_graphs=True)

    def loss(seed):
        torch.manual_seed(seed)
        return learner.gradients(batch)["summary"].item()

    assert loss(1) == loss(1) != loss(2)  # the first call also records


@pytest.mark.cuda
@on("t5")
def test_a_second_pass_before_the_backward_one_is_refused(prepare):
    learner, batch = prepare(cuda_graphs=True)
    learner.objective.train()
    first, _ = learner.objective(batch), learner.objective(batch)

    with pytest.raises(CondsumError, match="cuda_graphs"):
        first["summary"].backward()


@pytest.mark.cuda
@on("t5", "bart")
@pytest.mark.parametrize("method", ["mtft", "modabs"])
def test_a_step_never_makes_the_host_wait(prepare, method):
    learner, batch = prepare(method, cuda_graphs=True)
    learner.step(batch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = learner.step(batch)["loss"]
    finally:
        torch.cuda.set_sync_debug_mode("default")

    assert loss.isfinite()


@pytest.mark.cuda
@on("t5")
def test_a_full_gpu_halves_the_micro_batches_and_keeps_the_gradient(prepare, cap_memory):
    learner, batch = prepare(precision="fp32")

    expected = cap_memory(lambda: learner.gradients(batch)["summary"].item())
    whole = gradient(learner)

    assert learner.gradients(batch)["summary"].item() == pytest.approx(expected, rel=1e-3)
    assert learner.micro_batch_size < len(batch)
    assert (gradient(learner) - whole).norm() < 1e-3 * whole.norm()


@pytest.mark.cuda
@pytest.mark.shrunk  # t5-small takes two minutes to compile
@on("t5")
def test_a_compiled_model_gives_the_plain_gradients(prepare):
    (compiled, batch), (plain, _) = (prepare(precision="bf16", compile_model=on) for on in (True, False))

    compiled.gradients(batch)
    plain.gradients(batch)

    assert torch.cosine_similarity(gradient(compiled), gradient(plain), dim=0) > 0.99
