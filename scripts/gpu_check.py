"""Prove that full runs work on this machine's first GPU: `make gpu-check`.

It needs no network, since the models are random weights in the real shapes. Each check runs alone, and the
figures are saved after each one. `--rehearse` runs the same checks on a CPU, with shrunk models.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import traceback
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree import ElementTree

from benchmarks.comparisons import COMPARISONS
from benchmarks.limits import measure_longest_step
from benchmarks.parameters import BenchmarkParameters
from benchmarks.shapes import random_model
from benchmarks.workloads import RandomWorkload
from condsum_lib.config import DataParameters, ModabsParameters, MtftParameters
from condsum_lib.data import build_tasks
from condsum_lib.errors import CondsumError
from condsum_lib.runs import find_runs
from condsum_lib.runs.folder import provenance
from condsum_lib.study.runner import usable_gpus
from condsum_lib.support.files import write_json
from condsum_lib.support.progress import say

ROOT = Path(__file__).resolve().parent.parent
PARTS = {
    "correctness": ["tests", "study"],
    "speed": [*COMPARISONS, "paper_steps"],
}
# How many times as fast as its peer each should be.
TARGETS = {"train_t5_base": 3, "train_t5": 3, "train_lora": 2, "decode": 3}
# Tests of the ordinary suite that pass on any device. Here they run on the GPU, with their tiny models.
ALSO_ON_A_GPU = {
    "test_open_models": [],  # all: end tokens, templates, LongRoPE, and text-and-vision checkpoints
    "test_adapters": [
        "test_a_lora_run_holds_its_adapter_beside_the_merged_weights",
        "test_a_model_in_4_bits_trains_and_its_run_loads_and_trains_on",
    ],
    "test_memory": [
        "test_a_notebooks_examples_have_one_model_at_a_time",
        "test_only_our_own_passes_go_without_cudnns_attention",
    ],
    "test_select_by": ["test_the_kept_score_is_that_of_the_saved_model"],
    "test_decoding_methods": [
        "test_a_sample_depends_on_its_item_and_the_seed_alone",
        "test_an_item_alone_and_a_batch_read_the_settings_alike",
        "test_context_aware_decoding_is_the_same_in_a_batch_as_alone",
    ],
    "test_quoting": ["test_even_random_weights_write_only_sentences_of_the_source_in_its_order"],
}
SIZES = {"rounds": 2, "steps": 10, "decode_items": 128}
REHEARSAL_SIZES = {"rounds": 1, "steps": 1, "decode_items": 2, "precision": "fp32"}
TINY_STUDY = {"epochs": 2, "steps_per_epoch": 5, "test_items": 4, "validation_items": 4, "max_new_tokens": 8}


@dataclass
class Checks:
    """The checks beside the benchmark's. Each method returns what the report holds under its name."""

    workload: RandomWorkload
    scratch: Path
    rehearse: bool

    def tests(self) -> dict[str, Any]:
        junit = self.scratch / "tests.xml"
        command = [sys.executable, "-m", "pytest", "-q", "--durations=5", f"--junitxml={junit}", "tests/gpu"]
        for module, names in ALSO_ON_A_GPU.items():
            file = f"tests/methods/{module}.py"
            command += [f"{file}::{name}" for name in names] or [file]
        if self.rehearse:  # the others run on a CPU anyway, so they are only looked up
            command += ["--rehearse-gpu", "-m", "gpu"]
        if (status := subprocess.run(command, cwd=ROOT).returncode) not in (0, 1):  # 1: some failed
            raise CondsumError(f"pytest could not run the tests, and ended with status {status}.")
        (suite,) = ElementTree.parse(junit).getroot()
        count = {name: int(suite.attrib[name]) for name in ("tests", "failures", "errors", "skipped")}
        failed = count["failures"] + count["errors"]
        passed = count["tests"] - failed - count["skipped"]
        return {"passed": passed, "failed": failed, "skipped": count["skipped"]}

    def study(self) -> dict[str, Any]:
        """Both trainings and the scoring on the demo's data, as a user would start them."""
        out = self.scratch / "study"
        model = random_model("google/flan-t5-small", self.scratch / "shrunk", shrunk=True)
        build_tasks(DataParameters(out_dir=str(out), tokenizer=model))
        command = [sys.executable, "-m", "condsum_lib", "run", "params/demo", "--out", str(out)]
        for notebook in ("03_train_mtft", "04_train_modabs", "05_evaluate"):
            command += ["--only", notebook]
        for name, value in {**TINY_STUDY, "model": model, "tokenizer": model}.items():
            command += ["--set", f"{name}={value}"]
        subprocess.run(command if self.rehearse else [*command, "--gpus", "0"], cwd=ROOT, check=True)
        trained_on = {run.manifest.kind: run.manifest.provenance["device"] for run in find_runs(out)}
        if trained_on != dict.fromkeys(["mtft", "modabs"], provenance()["device"]):
            raise CondsumError(f"The study trained on other devices: {trained_on}")
        return {"trained_on": trained_on}

    def paper_steps(self) -> dict[str, dict[str, Any]]:
        """For each paper study, the longest step of each model and dataset that it trains."""
        measured: dict[str, Any] = {}
        by_study = {}
        for folder in sorted(ROOT.glob("params/paper-*")):
            trainings = {_case(p): p for p in _method_trainings(folder)}
            for case in sorted(trainings.keys() - measured.keys()):
                changes: dict[str, Any] = {"model": self.workload.model(trainings[case].model)}
                if self.rehearse:
                    changes |= {"batch_size": 1, "accumulation": 1, "max_source_tokens": 16}
                measured[case] = measure_longest_step(trainings[case].model_copy(update=changes))
            by_study[folder.name] = {case: measured[case] for case in trainings}
        return by_study


def _method_trainings(study: Path) -> list[MtftParameters | ModabsParameters]:
    """A study's MTFT and MODABS runs, without the baselines."""
    # Every timed worker imports this file anew, and Jupyter's packages would cost each of them seconds.
    from condsum_lib.study.study import load_study

    stages = [stage.given for stage in load_study(study, {"missing": "fail"}).stages]
    trainings = [params for params in stages if isinstance(params, MtftParameters | ModabsParameters)]
    return [params for params in trainings if params.kind in ("mtft", "modabs")]


def _case(params: MtftParameters | ModabsParameters) -> str:
    return f"{params.model} on {params.dataset}" if isinstance(params, ModabsParameters) else params.model


def run_checks(checks: Checks, names: list[str], report_file: Path) -> list[str]:
    """Add these checks' figures to the report, and return the names of those that failed."""
    machine = provenance()
    earlier = json.loads(report_file.read_bytes()) if report_file.exists() else {}
    # The other part's figures stay, if this commit made them here. Writing them made the tree dirty.
    is_same = str(earlier.get("machine")).replace("-dirty", "") == str(machine).replace("-dirty", "")
    report: dict[str, Any] = earlier if is_same else {"format_version": 1, "seconds": {}}
    report = {name: figures for name, figures in report.items() if name not in names}
    settings = checks.workload.params.model_dump(include={"precision", *SIZES})
    report |= {"device": machine["device"], "machine": machine, "settings": settings}
    failed = []
    for name in names:
        say(f"Checking {name}")
        started = time.monotonic()
        try:
            report[name] = (
                COMPARISONS[name](checks.workload) if name in COMPARISONS else getattr(checks, name)()
            )
        except Exception as error:  # the later checks can still tell something
            traceback.print_exc()
            report[name] = {"error": f"{type(error).__name__}: {error}"}
        if report[name].get("error") or report[name].get("failed"):
            failed.append(name)
        report["seconds"][name] = round(time.monotonic() - started)
        report["targets"] = targets(report)
        write_json(report_file, report)
    for name, found in report["targets"].items():
        verdict = "met" if found["met"] else "missed"
        say(f"{name}: {found['ratio']:.2f}× its peer's speed. The target of {found['target']}× is {verdict}.")
    return failed


def targets(report: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each target that has been measured. Missing one is no failure: full runs work, but more slowly."""
    return {
        name: {"target": target, "ratio": ratio, "met": ratio >= target}
        for name, target in TARGETS.items()
        if (ratio := report.get(name, {}).get("ratio"))
    }


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=PARTS, help="both, if this is left out")
    parser.add_argument("--rehearse", action="store_true", help="on a CPU, with shrunk models")
    parser.add_argument("--report", type=Path, help="reports/gpu.json, which a rehearsal never writes")
    arguments = parser.parse_args()
    if arguments.rehearse and not arguments.report:
        parser.error("--rehearse needs --report")
    if missing := [name for name in ("bitsandbytes", "hypothesis", "pytest", "trl") if not find_spec(name)]:
        return f"The check needs {', '.join(missing)}. In the checkout, run: pip install -e '.[gpu-check]'"
    try:
        gpus = [] if arguments.rehearse else usable_gpus(["0"])
    except CondsumError as error:
        return str(error)
    os.environ.update(HF_HUB_OFFLINE="1", CUDA_VISIBLE_DEVICES=",".join(gpus))
    names = [name for part, checks in PARTS.items() if arguments.part in (None, part) for name in checks]
    report_file = arguments.report or ROOT / "reports" / "gpu.json"
    with TemporaryDirectory() as scratch:
        os.environ["HF_HUB_CACHE"] = scratch  # so that no check passes by a model that was fetched earlier
        sizes = REHEARSAL_SIZES if arguments.rehearse else SIZES
        params = BenchmarkParameters.check({"offline": True, "out_dir": scratch, **sizes})
        checks = Checks(RandomWorkload(params, arguments.rehearse), Path(scratch), arguments.rehearse)
        failed = run_checks(checks, names, report_file)
    say(f"The figures are in {report_file}.")
    return f"These checks failed: {', '.join(failed)}." if failed else None


if __name__ == "__main__":
    sys.exit(main())
