"""`make gpu-check`, rehearsed on the CPU so that it cannot rot between GPUs."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


def gpu_check(root, *arguments, **environment):
    command = [sys.executable, root / "scripts/gpu_check.py", *arguments]
    return subprocess.run(command, cwd=root, env=os.environ | environment, capture_output=True, text=True)


def test_the_rehearsal_passes_and_reports_every_figure(root, tmp_path):
    done = gpu_check(root, "--rehearse", "--report", tmp_path / "gpu.json")

    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads((tmp_path / "gpu.json").read_text())
    assert report["tests"]["passed"] > 20
    assert report["tests"]["failed"] == 0
    assert report["study"]["trained_on"] == {"mtft": report["device"], "modabs": report["device"]}
    trainings = "train_t5_base", "train_t5", "train_bart", "train_modabs", "train_lora"
    for key in (*trainings, "decode", "decode_beams", "rouge"):
        assert report[key]["ratio"] == pytest.approx(report[key]["ours"] / report[key]["peer"])
    for key, target in {"train_t5_base": 3, "train_t5": 3, "train_lora": 2, "decode": 3}.items():
        ratio = report[key]["ratio"]
        assert report["targets"][key] == {"target": target, "ratio": ratio, "met": ratio >= target}
        assert f"{key}: {ratio:.2f}× its peer's speed" in done.stderr
    assert report["paper_steps"].keys() == {folder.name for folder in root.glob("params/paper-*")}
    assert report["paper_steps"]["paper-modabs-table4"]["allenai/led-base-16384 on oasum"]["seconds"] > 0


def test_without_a_gpu_it_fails_and_writes_nothing(root, tmp_path):
    done = gpu_check(root, "--report", tmp_path / "gpu.json", CUDA_VISIBLE_DEVICES="")

    assert done.returncode == 1
    assert "GPU 0 is not among the 0" in done.stderr
    assert not (tmp_path / "gpu.json").exists()
