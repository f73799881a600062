"""A GPU that torch cannot use stops the work, with a stand-in for nvidia-smi."""

import pytest
import torch

from condsum_lib import CondsumError
from condsum_lib.support import devices

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def device(card="", is_available=False, built=CUDA_13, **environment):
        smi = tmp_path / "nvidia-smi"
        smi.write_text(f"#!/bin/sh\necho '{card or 'No devices were found'}'\n")
        smi.chmod(0o755)
        for name in ("CUDA_VISIBLE_DEVICES", "SLURM_GPUS_ON_NODE"):
            monkeypatch.delenv(name, raising=False)
        for name, value in {"PATH": str(tmp_path), **environment}.items():
            monkeypatch.setenv(name, value)
        capability = tuple(map(int, card.split(", ")[1].split("."))) if card else None
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: is_available)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
        devices._card.cache_clear()
        return devices.default_device().type

    yield device
    devices._card.cache_clear()


@pytest.mark.parametrize(
    ("card", "is_available", "remedy"),
    [
        ("NVIDIA A100, 8.0, 535.104.05", False, r"A100 with driver 535.*\+cu126 --index-url \S+/cu126$"),
        ("Tesla V100, 7.0, 580.65.06", True, r"pip install torch==[\d.]+\+cu126"),
        ("NVIDIA B200, 10.0, 570.86.10", False, "driver updated to 580"),
        ("Tesla T4, 7.5, 510.47.03", False, "driver updated to 525"),
        ("NVIDIA H100, 9.0, 580.65.06", False, "This build suits it"),
    ],
)
def test_a_card_that_torch_cannot_use_is_refused_with_what_fits_it(machine, card, is_available, remedy):
    with pytest.raises(CondsumError, match=remedy):
        machine(card, is_available)
    assert machine(card, is_available, CUDA_VISIBLE_DEVICES="") == "cpu"


def test_a_card_that_slurm_allotted_counts_though_nothing_shows_it(machine):
    assert machine() == "cpu"
    with pytest.raises(CondsumError, match="nvidia-smi shows none"):
        machine(SLURM_GPUS_ON_NODE="1")


@pytest.mark.parametrize(
    ("card", "built"),
    [("L4, 8.9, 580.1", CUDA_13), ("Next, 13.0, 600.1", ["compute_120"]), ("MI300X, 9.4, 0", ["gfx942"])],
)
def test_a_card_runs_the_kernels_of_its_family_or_of_older_portable_code(machine, card, built):
    assert machine(card, True, built) == "cuda"
