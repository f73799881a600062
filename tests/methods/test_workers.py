"""Training and decoding on two CPU processes."""

import multiprocessing
import shutil
import socket
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch
from safetensors.torch import load_file

from condsum_lib import CondsumError
from condsum_lib.config import EvaluateParameters
from condsum_lib.evaluation import Evaluation
from condsum_lib.mixing import Mixer
from condsum_lib.runs import find_runs
from condsum_lib.support.workers import Workers
from condsum_lib.training import fit

pytestmark = pytest.mark.skipif(torch.cuda.device_count() == 1, reason="two workers cannot share one GPU")

# An odd batch, and one validation example, which leaves the second worker none.
UNEVEN = {"batch_size": 3, "validation_examples": 1, "dropout": 0}
RULE = """
import os
from pathlib import Path
from condsum_lib import Metric
from condsum_lib.mixing import Mixer

class Letters(Metric):  # unlike ROUGE, it tells an untrained model's summaries apart
    def score(self, prediction, references, record):
        return (1 + len(set(prediction) & set(references[0]))) / (1 + len(references[0]))

class ByLoss(Mixer):
    def next_rates(self, feedback):
        fuse = Path(__file__).with_name("fuse")
        if feedback.earlier and os.getenv("RANK") == "1" and fuse.exists():
            fuse.unlink()
            os.kill(os.getpid(), 9)
        losses = feedback.validation_losses
        return {task: loss * feedback.training_losses.get(task, 1) for task, loss in losses.items()}
"""
TERM = """
import os
from pathlib import Path
from condsum_lib.losses import LossTerm

class Fused(LossTerm):
    calls = 0

    def __call__(self, slots):
        self.calls += 1
        fuse = Path(__file__).with_name("fuse")
        if self.calls == 14 and os.getenv("RANK") == "1" and fuse.exists():  # in the second epoch
            fuse.unlink()
            os.kill(os.getpid(), 9)
        return slots.states.square().mean()
"""


def outcome(run):
    steps = [
        {key: value for key, value in step.items() if key not in ("event", "task")}
        for step in run.history("step")
    ]
    rates = [update["rates"] for update in run.history("rates")]
    weights = [load_file(file) for file in sorted(run.model_dir.glob("*.safetensors"))]
    scores = [line.get("score", 0) for line in run.history("validation")]
    return steps, rates, scores, weights


def alone(training, *kind, **settings):
    run = training(*kind, **settings).fit()
    expected = outcome(run)
    shutil.rmtree(run.path)
    return expected


@pytest.mark.slow
def test_two_workers_train_mtft_as_one_does_though_one_is_killed_on_the_way(training, out_dir, tmp_path):
    (tmp_path / "rules.py").write_text(RULE)
    settings = {
        **UNEVEN,
        "mixing": f"{tmp_path / 'rules.py'}:ByLoss",
        "select_by": f"{tmp_path}/rules.py:Letters",
    }
    expected = alone(training, **settings)
    (tmp_path / "fuse").touch()

    with pytest.raises(CondsumError, match="A worker process died"):
        training(**settings, num_processes=2).fit()
    assert multiprocessing.active_children() == []
    assert find_runs(out_dir)[0].manifest.status == "failed"
    watched = []
    run = training(**settings, num_processes=2).fit(watched.append)

    torch.testing.assert_close(outcome(run), expected, atol=1e-4, rtol=1e-4)
    assert watched


@pytest.mark.slow
def test_two_workers_train_modabs_as_one_does_with_empty_slots_and_a_zero_weight(training):
    settings = {**UNEVEN, "divergence_weight": 0}
    expected, setup = alone(training, "modabs", **settings), training("modabs", **settings, num_processes=2)
    assert min(len(example.slots) for example in setup.examples(8)[2]) < 4

    torch.testing.assert_close(outcome(setup.fit()), expected, atol=1e-4, rtol=1e-4)


FSDP = "distributed_type: FSDP\nfsdp_config: {fsdp_version: 2, fsdp_reshard_after_forward: true}"
DEEPSPEED = "distributed_type: DEEPSPEED\ndeepspeed_config: {zero_stage: %d, offload_optimizer_device: none}"
needs_deepspeed = pytest.mark.skipif(not find_spec("deepspeed"), reason="deepspeed is not installed")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "kind"),
    [
        (FSDP, "modabs"),
        pytest.param(DEEPSPEED % 1, "modabs", marks=needs_deepspeed),
        pytest.param(DEEPSPEED % 2, "mtft", marks=needs_deepspeed),
    ],
    ids=["fsdp", "zero-1", "zero-2"],
)
def test_sharded_workers_train_and_resume_as_one_process_does(training, tmp_path, config, kind):
    (tmp_path / "accelerate.yaml").write_text(config)
    (tmp_path / "rules.py").write_text(RULE)
    (tmp_path / "terms.py").write_text(TERM)
    own = {
        "mtft": {"mixing": f"{tmp_path}/rules.py:ByLoss"},
        "modabs": {"extra_terms": {f"{tmp_path}/terms.py:Fused": 1}},
    }
    settings = {**UNEVEN, **own[kind], "max_grad_norm": 0.5, "validation_examples": 3}
    settings["select_by"] = f"{tmp_path}/rules.py:Letters"
    expected = alone(training, kind, **settings)
    settings |= {"num_processes": 2, "accelerate_config": str(tmp_path / "accelerate.yaml")}
    (tmp_path / "fuse").touch()

    with pytest.raises(CondsumError, match="A worker process died"):
        training(kind, **settings).fit()
    run = training(kind, **settings).fit()

    torch.testing.assert_close(outcome(run), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_fsdp_shards_led_though_each_worker_has_its_own_number_of_sources(
    training, narrow_bart, sentence_encoder, tmp_path
):
    (tmp_path / "accelerate.yaml").write_text(FSDP)
    grid = {"n_neighbors": [2], "n_components": [2], "min_dist": [0], "min_topic_size": [50]}
    settings = {
        "model": narrow_bart,
        "as_led": True,
        "sentence_encoder": sentence_encoder,
        "cluster_grid": grid,
    }
    settings |= {**UNEVEN, "epochs": 1}
    expected = alone(training, "cluster", **settings)

    sharded = {"num_processes": 2, "accelerate_config": str(tmp_path / "accelerate.yaml")}
    run = training("cluster", **settings, **sharded).fit()

    torch.testing.assert_close(outcome(run)[0], expected[0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("config", "advice"),
    [
        ("[", "Cannot read"),
        ("{distributed_type: DEEPSPEED, deepspeed_config: null}", "Cannot read"),
        ("{distributed_type: FSDP, fsdp_config: [a]}", "Cannot read"),
        ("distributed_type: XLA", "has no XLA"),
        (DEEPSPEED % 3, "stage 1 or 2"),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused(training, tmp_path, config, advice):
    (tmp_path / "accelerate.yaml").write_text(config)

    with pytest.raises(CondsumError, match=advice):
        training(accelerate_config=str(tmp_path / "accelerate.yaml")).fit()


@pytest.mark.slow
def test_two_nodes_train_as_one_process_does(training, monkeypatch):
    expected = alone(training, **UNEVEN)
    setup = training(**UNEVEN, num_processes=2, num_nodes=2)
    with pytest.raises(CondsumError, match="NODE_RANK"):
        setup.fit()
    with socket.create_server(("127.0.0.1", 0)) as free:
        monkeypatch.setenv("MASTER_PORT", str(free.getsockname()[1]))
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("NODE_RANK", "0")

    with Workers() as nodes:
        second = nodes.start({"NODE_RANK": "1"}).submit(
            fit, setup.objective, setup.tasks, setup.sampler, setup.params
        )
        run = setup.fit()
        assert second.result(timeout=120) == run

    torch.testing.assert_close(outcome(run), expected, atol=1e-4, rtol=1e-4)


def test_a_rule_from_a_cell_is_refused(training, monkeypatch):
    rule = type("Mine", (Mixer,), {"__module__": "__main__", "first_rates": lambda self, sizes: sizes})
    monkeypatch.setattr("__main__.Mine", rule, raising=False)

    with pytest.raises(CondsumError, match=r"Mine is defined in a cell.*file\.py:Mine"):
        training(mixing="Mine", num_processes=2).fit()


def test_workers_end_with_a_parent_that_is_killed():
    script = (
        "import os, time; from condsum_lib.support.workers import Workers; workers = Workers()\n"
        "worker = workers.start({}); print(worker.submit(os.getpid).result() != os.getpid(), flush=True)\n"
        "worker.submit(time.sleep, 600); os.kill(os.getpid(), 9)"
    )

    # The output ends only once the worker, which shares the pipe, has gone too.
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120).stdout == b"True\n"
    )


def test_idle_workers_leave_no_semaphore_behind():
    script = (
        "from tqdm import tqdm; from condsum_lib.support.workers import Workers\n"
        "with Workers() as workers:\n"  # a progress bar, as loading a model shows, takes a semaphore
        "    [workers.start({}).submit(tqdm.write, 'loaded').result() for _ in range(2)]"
    )

    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)

    assert (ended.stdout.split(), ended.stderr) == (["loaded"] * 2, "")


def test_each_decoding_worker_takes_a_shard_and_the_order_is_kept(out_dir, tiny_models):
    settings = {"out_dir": str(out_dir), "test_sets": ["demo_questions"], "num_processes": 2}
    evaluation = Evaluation(EvaluateParameters.check({**settings, "systems": {"mine": tiny_models["t5"]}}))
    (system,) = [system for system in evaluation.work[0][1] if system.name == "mine"]
    system.decode = sorted  # which shows what each worker was given
    try:
        assert system._decode_in_workers([5, 4, 3, 2, 1]) == [1, 2, 3, 4, 5]
        assert system._decode_in_workers([2, 1]) == [2, 1]
        assert system._decode_in_workers([7]) == [7]
    finally:
        system.release()
    assert multiprocessing.active_children() == []
