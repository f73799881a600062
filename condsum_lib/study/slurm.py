"""Running a study on Slurm: a job for each stage that is due, which waits for the jobs that it depends on."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from condsum_lib.config import NOTEBOOKS
from condsum_lib.errors import CondsumError
from condsum_lib.study import due
from condsum_lib.study.dry_run import check_stages, resources
from condsum_lib.study.kernel import Failure, execute
from condsum_lib.study.runner import (
    blocker,
    lock_study,
    preview,
    run_stages,
    states,
    write_plan,
    write_study_report,
)
from condsum_lib.study.stage import SEARCH, Stage, read_mapping
from condsum_lib.study.study import Study
from condsum_lib.support.files import require_replaceable
from condsum_lib.support.stamp import read_json, write_versioned

_MAX_TIMEOUTS = 100
_DEFAULTS = {"time": 240, "signal_delay_s": 120, "stderr_to_stdout": True}


def queued_jobs(study: Study) -> dict[str, str]:
    """The state of each of the study's jobs that is waiting or running, by job id."""
    if not (ours := set(_job_ids(study).values())) or not shutil.which("squeue"):
        return {}
    listing = subprocess.run(
        ["squeue", "--noheader", "--all", "--format=%i %T"], capture_output=True, text=True
    )
    if listing.returncode:
        raise CondsumError(f"Cannot tell whether this study's jobs have ended. {listing.stderr.strip()}")
    return {job: state.lower() for job, state in map(str.split, listing.stdout.splitlines()) if job in ours}


def status_lines(study: Study, queued: Mapping[str, str]) -> Iterator[str]:
    ids = _job_ids(study)
    for stage, (status, error) in states(study).items():
        job = ids.get(stage.label, "")
        state = queued.get(job) or ("not run" if status == "pending" else status)
        cause = f": {error}" if state == "failed" and error else ""
        number = f" (job {job})" if job else ""
        yield f"{state:9} {stage.label}{number}{cause}"


def submit(study: Study, selected: Sequence[Stage], settings_file: Path) -> int:
    """Submit the stages that are due, and return how many. Whatever can be checked is checked first."""
    settings = read_mapping(settings_file)
    if not (find_spec("submitit") and shutil.which("sbatch")):
        raise CondsumError("--slurm needs Slurm's commands on the PATH, and `pip install submitit`.")
    from submitit.core.utils import FailedJobError

    with lock_study(study):
        pending = [stage for stage, reason in preview(study, selected).items() if reason]
        if missing := [resource.name for resource in resources(pending) if not resource.is_here]:
            raise CondsumError(
                "Nothing was submitted. Try `condsum fetch`. The study lacks:\n" + "\n".join(missing)
            )
        check_stages(pending)
        require_replaceable(_jobs_file(study))
        executors = {stage: _executor(study, stage, settings, settings_file) for stage in pending}
        ids = _job_ids(study)
        for number, stage in enumerate(pending):
            is_last = stage is pending[-1]  # it writes the report, so it waits for all the others
            earlier = [s for s in pending[:number] if is_last or s in due.upstream(stage, study.stages)]
            if earlier:
                executors[stage].update_parameters(
                    dependency=":".join(["afterany", *(ids[s.label] for s in earlier)])
                )
            seconds_to_save = executors[stage].parameters["signal_delay_s"] / 2
            try:
                ids[stage.label] = (
                    executors[stage].submit(_Job(study, stage, is_last, seconds_to_save)).job_id
                )
            except FailedJobError as error:
                raise CondsumError(f"Slurm refused {stage.label}. {error}") from None
            write_versioned(_jobs_file(study), {"jobs": ids})
        write_plan(study)
    return len(pending)


@dataclass
class _Job:
    study: Study
    stage: Stage
    writes_report: bool
    seconds_to_save: float

    def __call__(self) -> None:
        failed_earlier = {}
        for stage in due.upstream(self.stage, self.study.stages):
            if (stamp := due.read_stamp(stage)) and stamp.error:
                failed_earlier[stage] = Failure(stamp.error)
        if _nodes(self.stage) > 1 and _join_nodes() > 0:
            return self._run_on_other_node(failed_earlier)
        failures = run_stages(self.study, [self.stage], failed=failed_earlier)
        if self.writes_report:
            write_study_report(self.study)
        if self.stage in failures:
            raise CondsumError(failures[self.stage].message)  # so that Slurm too calls the job failed

    def _run_on_other_node(self, failed: Mapping[Stage, Failure]) -> None:
        """Every other node runs the same notebook, and its workers join the training on node 0."""
        if blocker(self.stage, self.study, failed) or not due.why_run(self.stage, self.study.stages):
            return
        copy = _jobs_file(self.study).with_name(
            f"{os.environ['SLURM_JOB_ID']}_{os.environ['NODE_RANK']}.ipynb"
        )
        if failure := execute(self.stage, copy):
            raise CondsumError(failure.message)

    def checkpoint(self) -> Any:
        """Submitit calls this shortly before the time limit, and requeues what it returns."""
        from submitit.helpers import DelayedSubmission

        requests = [run.save_request for run in due.runs_of(self.stage) if not run.finished]
        for request in requests:
            request.touch()
        deadline = time.monotonic() + self.seconds_to_save
        while any(map(Path.exists, requests)) and time.monotonic() < deadline:
            time.sleep(0.2)
        return DelayedSubmission(self)


def _nodes(stage: Stage) -> int:
    return getattr(stage.params, "num_nodes", 1)


def _join_nodes() -> int:
    """Tell this node's workers where to meet the others, and return its rank."""
    port = 20_000 + int(os.environ["SLURM_JOB_ID"]) % 10_000
    os.environ["MASTER_ADDR"], os.environ["MASTER_PORT"] = os.environ["SLURM_LAUNCH_NODE_IPADDR"], str(port)
    os.environ["NODE_RANK"] = os.environ["SLURM_NODEID"]
    return int(os.environ["NODE_RANK"])


def _executor(study: Study, stage: Stage, settings: dict[str, Any], file: Path) -> Any:
    from submitit import SlurmExecutor

    shared = {name: value for name, value in settings.items() if name not in (*NOTEBOOKS, SEARCH)}
    executor = SlurmExecutor(_jobs_file(study).parent, max_num_timeout=_MAX_TIMEOUTS)
    try:
        chosen = {**_DEFAULTS, "job_name": stage.executed.stem, **shared, **settings.get(stage.notebook, {})}
        if not isinstance(chosen["time"], int):
            raise ValueError("time is a whole number of minutes.")
        if chosen.get("nodes", 1) != 1 or chosen.get("ntasks_per_node", 1) != 1:
            raise ValueError("Set the study's num_nodes and num_processes, not nodes or ntasks_per_node.")
        if _nodes(stage) > 1:
            srun_args = [*chosen.get("srun_args", ()), "--kill-on-bad-exit"]
            chosen |= {"nodes": _nodes(stage), "ntasks_per_node": 1, "srun_args": srun_args}
        executor.update_parameters(**chosen)
    except (NameError, TypeError, ValueError) as error:
        raise CondsumError(f"{file}: {error}") from None
    return executor


def _jobs_file(study: Study) -> Path:
    return study.out_path / "slurm" / "jobs.json"


def _job_ids(study: Study) -> dict[str, str]:
    """The latest job of each stage, by the stage's label."""
    try:
        return read_json(_jobs_file(study), "", lambda content: dict(content["jobs"]))
    except CondsumError:
        return _job_ids_in_scripts(study)


def _job_ids_in_scripts(study: Study) -> dict[str, str]:
    """Submitit keeps each job's script under its id, so a lost `jobs.json` cannot hide a queued job."""
    labels = {stage.executed.stem: stage.label for stage in study.stages}
    scripts = _jobs_file(study).parent.glob("*_submission.sh")
    ids = {}
    for script in sorted(scripts, key=lambda script: script.stat().st_mtime_ns):
        job = script.name.removesuffix("_submission.sh")
        named = re.search(r"--job-name=(\S+)", script.read_text(encoding="utf-8", errors="replace"))
        ids[labels.get(named[1] if named else "", f"job {job}")] = job  # the settings may have renamed it
    return ids
