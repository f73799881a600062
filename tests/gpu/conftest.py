"""What `make gpu-check` runs, on a GPU with nothing else on it. The models are random weights."""

import gc

import pytest
import torch

from benchmarks.parameters import BenchmarkParameters
from benchmarks.workloads import RandomWorkload

MODELS = {
    "t5": "google-t5/t5-small",
    "flan": "google/flan-t5-small",
    "bart": "facebook/bart-base",
    "led": "allenai/led-base-16384",
    "llama": "HuggingFaceTB/SmolLM2-135M-Instruct",
}


@pytest.fixture(scope="session")
def weights_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("gpu")


@pytest.fixture
def workload(weights_folder, request):
    shrunk = request.config.getoption("rehearse_gpu") or bool(request.node.get_closest_marker("shrunk"))
    out_dir = weights_folder / ("shrunk" if shrunk else "real")
    return RandomWorkload(BenchmarkParameters(offline=True, out_dir=str(out_dir)), shrunk)


@pytest.fixture(params=MODELS)
def model(request, workload):
    return workload.model(MODELS[request.param])


@pytest.fixture
def cap_memory():
    """Do some work, then leave the GPU too little memory to repeat it in one piece."""

    def after(work):
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        result = work()
        torch.cuda.empty_cache()
        held, peak = torch.cuda.memory_reserved(), torch.cuda.max_memory_allocated()
        torch.cuda.set_per_process_memory_fraction(
            (held + 0.7 * (peak - held)) / torch.cuda.mem_get_info()[1]
        )
        return result

    yield after
    torch.cuda.set_per_process_memory_fraction(1.0)
