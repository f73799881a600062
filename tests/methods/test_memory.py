"""What a training holds in memory, what it does when that runs out, and torch's global settings."""

import gc
import os
import weakref
from importlib.util import find_spec
from itertools import count

import nbformat
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from torch.distributed.tensor import DTensor
from torch.utils._pytree import tree_leaves

from condsum_lib import CondsumError
from condsum_lib.config import Decoding
from condsum_lib.models import backbones
from condsum_lib.models.mtft import ConditionalSummarizer
from condsum_lib.runs.folder import Run
from condsum_lib.training import checkpoints
from condsum_lib.training.loop import Training
from condsum_lib.training.sharded import DeepSpeedLearner, FsdpLearner
from condsum_lib.training.steps import Learner

BRIEF = {"tasks": ["demo_facets"], "warmup_epochs": 0, "steps_per_epoch": 2}
BRIEF |= {"max_source_tokens": 32, "max_target_tokens": 8}


def run_out(*_):
    raise torch.OutOfMemoryError


def cramped(setup, at_pass):
    """Memory runs out once, late in a backward pass: dropout has been drawn, and gradients are half made."""
    passes, encoder = count(1), setup.objective.backbone.model.get_encoder()
    encoder.final_layer_norm.weight.register_hook(lambda _: run_out() if next(passes) == at_pass else None)
    return setup


def interrupted(setup):
    def after_an_epoch(run):
        if run.history("validation"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        setup.fit(after_an_epoch)


def test_a_run_that_was_split_goes_on_and_resumes_as_one_with_that_accumulation(training):
    expected = training(**BRIEF, accumulation=2, run_name="halves").fit().history("step")

    interrupted(cramped(training(**BRIEF), at_pass=1))

    assert training(**BRIEF).fit().history("step") == expected


@pytest.mark.parametrize("change", ["gradient_checkpointing", "device"])
def test_a_run_that_resumes_with_other_room_tries_whole_batches_again(training, monkeypatch, change):
    interrupted(cramped(training(**BRIEF), at_pass=1))
    if change == "device":
        monkeypatch.setattr("condsum_lib.training.steps.device_name", lambda: "a larger card")
    setup, sizes = training(**BRIEF, gradient_checkpointing=change != "device"), []
    setup.objective.register_forward_pre_hook(lambda _, given: sizes.append(len(given[0])))

    setup.fit()

    assert sizes == [4, 4, 4]  # two steps, and the validation


def test_a_failed_pass_is_freed_before_the_next_and_leaves_no_gradient(training):
    roomy, setup = (training(batch_size=8, accumulation=2, dropout=0) for _ in range(2))
    losses, held = [], []
    cramped(setup, at_pass=2)
    setup.objective.register_forward_hook(lambda _, __, sums: losses.append(weakref.ref(sums["summary"])))
    setup.objective.register_forward_pre_hook(lambda *_: held.append([loss() is not None for loss in losses]))

    gc.disable()
    try:
        found = setup.gradients()
    finally:
        gc.enable()

    assert held[2] == [False, False]
    torch.testing.assert_close(found, roomy.gradients(), atol=1e-5, rtol=1e-4)


def test_an_optimizer_or_a_model_that_does_not_fit_is_named(training, monkeypatch):
    setup = training(**BRIEF)
    learner = Learner(setup.objective, setup.params)
    learner.optimizer.register_step_pre_hook(run_out)

    with pytest.raises(CondsumError, match=r"optimizer.*lora_rank"):
        learner.step(setup.examples(4)[2])
    monkeypatch.setattr("transformers.PreTrainedModel.to", run_out)
    with pytest.raises(CondsumError, match=r"does not fit.*load_in_4bit"):
        training()


@pytest.fixture
def on_two_workers(tmp_path):
    """Forked, which is quicker than a training's own workers, and takes a function of the test's."""
    if torch.cuda.is_available():
        pytest.skip("a process that has touched CUDA cannot fork")

    def worker(rank, work):
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
        torch.distributed.init_process_group("gloo", (tmp_path / "ranks").as_uri(), world_size=2, rank=rank)
        AcceleratorState._reset_state(reset_partial_state=True)
        Accelerator(cpu=True)
        work(rank)

    return lambda work: torch.multiprocessing.start_processes(worker, [work], 2, start_method="fork")


def test_one_worker_splits_its_share_alone_and_resumes_with_that_split(training, on_two_workers):
    alone, setup = (training(**BRIEF, batch_size=8, dropout=0) for _ in range(2))
    expected, run = alone.gradients(), Run(setup.params.out_path / "run")
    run.checkpoint_dir.mkdir(parents=True)

    def work(rank):
        learner, resumed = (Learner(setup.objective, setup.params) for _ in range(2))
        if rank == 1:
            cramped(setup, at_pass=1)
        learner.gradients(setup.examples(8)[2])
        found = {name: weight.grad for name, weight in setup.objective.named_parameters()}
        torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)
        Training(run, learner, setup.tasks, setup.sampler)._save()
        torch.distributed.barrier()
        Training(run, resumed, setup.tasks, setup.sampler)
        assert resumed.micro_batch_size == (4, 2)[rank]

    on_two_workers(work)


@pytest.mark.parametrize("sharding", ["fsdp", "deepspeed"])
def test_only_the_first_worker_holds_a_whole_state_and_none_splits(training, on_two_workers, sharding):
    if sharding == "deepspeed" and not find_spec("deepspeed"):
        pytest.skip("deepspeed is not installed")
    setup = training(**BRIEF)
    objective, examples = setup.objective, setup.examples(4)[2]
    size = sum(weight.numel() for weight in objective.parameters())

    def numbers(state):
        tensors = [leaf for leaf in tree_leaves(state) if isinstance(leaf, torch.Tensor) and leaf.dim()]
        return sum((each.to_local() if isinstance(each, DTensor) else each).numel() for each in tensors)

    def work(rank):
        if sharding == "fsdp":
            learner = FsdpLearner(objective, setup.params, {}, lambda: None)
        else:
            learner = DeepSpeedLearner(objective, setup.params, {"stage": 2})
        learner.step(examples)
        state, loaded = [learner.state_dict()], []
        assert numbers(state[0]["optimizer"]) >= 2 * size if rank == 0 else not numbers(state[0]["optimizer"])
        torch.distributed.broadcast_object_list(state)
        learner.optimizer.register_load_state_dict_pre_hook(lambda _, given: loaded.append(numbers(given)))
        learner.load_state_dict(state[0])
        assert sum(loaded) < 1.1 * size  # half of two moments
        objective.register_forward_pre_hook(run_out)
        with pytest.raises(CondsumError, match="Raise accumulation"):
            learner.step(examples)

    on_two_workers(work)


@pytest.mark.parametrize(
    ("notebook", "settings"),
    [
        ("03_train_mtft", BRIEF | {"lora_rank": 2, "load_in_4bit": True, "precision": "fp32"}),
        ("04_train_modabs", {"steps_per_epoch": 1, "max_summary_tokens": 4}),
    ],
    ids=["03", "04"],
)
def test_a_notebooks_examples_have_one_model_at_a_time(
    root, tiny_models, out_dir, monkeypatch, notebook, settings
):
    settings = settings | {"model": tiny_models["t5"], "out_dir": str(out_dir), "validation_examples": 1}
    models, loads, load = weakref.WeakSet(), [], backbones._load_model

    def counted(*given, **named):
        models.add(model := load(*given, **named))
        loads.append((len(models), getattr(model, "is_quantized", False)))
        return model

    monkeypatch.setattr(backbones, "_load_model", counted)
    monkeypatch.setattr("condsum_lib.lab.training._ITEMS", 1)
    variables = {}
    for cell in nbformat.read(root / f"notebooks/{notebook}.ipynb", 4).cells:
        if cell.cell_type == "code":
            if "params.include_text" in cell.source:
                loads.clear()
            exec(cell.source, variables)
        if "parameters" in cell.metadata.get("tags", []):
            variables |= settings | {"epochs": 1}

    assert loads == ([(1, True)] * 2 if notebook == "03_train_mtft" else [(1, False)])


def test_a_slow_disk_does_not_make_every_step_a_checkpoint(training, monkeypatch):
    saved, save = [], checkpoints._save
    monkeypatch.setattr(checkpoints, "_save", lambda state, to: saved.append(to.name) or save(state, to))
    monkeypatch.setattr(checkpoints, "monotonic", lambda: 1000.0 * len(saved))  # only writing takes time

    run = training(**BRIEF | {"steps_per_epoch": 3}).fit()

    assert saved == ["best-3.pt", "state.pt", "best-6.pt", "state.pt"]
    assert run.manifest.result["seconds"] == 2000


def test_only_our_own_passes_go_without_cudnns_attention(training):
    setup, seen = training(**BRIEF, gradient_checkpointing=True, precision="bf16"), []
    backbone = setup.objective.backbone
    task, records, examples = setup.examples(2)
    layer = backbone.model.get_encoder().block[0].layer[0]
    layer.register_forward_pre_hook(lambda *_: seen.append(torch.backends.cuda.cudnn_sdp_enabled()))

    Learner(setup.objective, setup.params).step(examples)
    assert seen == [False, False]  # the backward pass must recompute with the same kernel
    with backbone.eval().autocast():
        ConditionalSummarizer(backbone).summarize(records[:1], task.prompt, Decoding(max_new_tokens=2))

    assert seen == [False, False, False]
    assert torch.backends.cuda.cudnn_sdp_enabled()
    assert torch.get_float32_matmul_precision() == "highest"
