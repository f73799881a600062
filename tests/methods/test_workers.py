"""Training and decoding on two CPU processes."""

import multiprocessing
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from condsum_lib.errors import CondsumError
from condsum_lib.evaluation.sharding import sharded, stop_workers
from condsum_lib.mixers import Mixer
from condsum_lib.runs import find_runs

pytestmark = pytest.mark.skipif(torch.cuda.device_count() == 1, reason="two workers cannot share one GPU")

# An odd batch, and one validation example, which leaves the second worker none.
UNEVEN = {"batch_size": 3, "validation_examples": 1, "dropout": 0}
RULE = """
import os
from pathlib import Path
from condsum_lib.mixers import Mixer

class ByLoss(Mixer):
    def next_rates(self, feedback):
        fuse = Path(__file__).with_name("fuse")
        if feedback.earlier and os.getenv("RANK") == "1" and fuse.exists():
            fuse.unlink()
            os.kill(os.getpid(), 9)
        losses = feedback.validation_losses
        return {task: loss * feedback.training_losses.get(task, 1) for task, loss in losses.items()}
"""


def outcome(run):
    steps = [
        {key: value for key, value in step.items() if key not in ("event", "task")}
        for step in run.history("step")
    ]
    rates = [update["rates"] for update in run.history("rates")]
    weights = [load_file(file) for file in sorted(run.model_dir.glob("*.safetensors"))]
    return steps, rates, weights


def alone(training, *kind, **settings):
    run = training(*kind, **settings).fit()
    expected = outcome(run)
    shutil.rmtree(run.path)
    return expected


def test_two_workers_train_mtft_as_one_does_though_one_is_killed_on_the_way(training, out_dir, tmp_path):
    (tmp_path / "rules.py").write_text(RULE)
    settings = {**UNEVEN, "mixing": f"{tmp_path / 'rules.py'}:ByLoss"}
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


def test_two_workers_train_modabs_as_one_does_with_empty_slots_and_a_zero_weight(training):
    settings = {**UNEVEN, "divergence_weight": 0}
    expected, setup = alone(training, "modabs", **settings), training("modabs", **settings, num_processes=2)
    assert min(len(example.slots) for example in setup.examples(8)[2]) < 4

    torch.testing.assert_close(outcome(setup.fit()), expected, atol=1e-4, rtol=1e-4)


def test_a_rule_from_a_cell_is_refused(training, monkeypatch):
    monkeypatch.setattr("__main__.Mine", type("Mine", (Mixer,), {"__module__": "__main__"}), raising=False)

    with pytest.raises(CondsumError, match=r"Mine is defined in a cell.*file\.py:Mine"):
        training(mixing="Mine", num_processes=2).fit()


def test_workers_end_with_a_parent_that_is_killed():
    script = (
        "import os, time; from condsum_lib.workers import Workers; workers = Workers()\n"
        "worker = workers.start({}); print(worker.submit(os.getpid).result() != os.getpid(), flush=True)\n"
        "worker.submit(time.sleep, 600); os.kill(os.getpid(), 9)"
    )

    # The output ends only once the worker, which shares the pipe, has gone too.
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120).stdout == b"True\n"
    )


def test_each_decoding_worker_takes_a_shard_and_the_order_is_kept():
    sort_a_shard = sharded(sorted, 2)
    try:
        assert sort_a_shard([5, 4, 3, 2, 1]) == [1, 2, 3, 4, 5]
        assert sort_a_shard([2, 1]) == [2, 1]
        assert sort_a_shard([7]) == [7]
    finally:
        stop_workers()
    assert multiprocessing.active_children() == []
