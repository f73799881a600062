"""A study on a real one-node Slurm, which the test starts and stops.

Opt in, as root: `apt-get install slurmctld slurmd slurm-client munge; CONDSUM_TEST_SLURM=1 pytest -k slurm`.
"""

import os
import socket
import subprocess
import time
from contextlib import ExitStack

import pytest

MTFT, COMPARE = "03_train_mtft", "06_compare_runs"
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=3
NodeName={host} NodeAddr=127.0.0.1 CPUs=3
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
"""
# Seed 1 fails. Seed 0 runs into the time limit, then is pre-empted, and ends at its third start.
TRAIN = """
    import subprocess, time
    from condsum_lib.config import MtftParameters
    from condsum_lib.runs import Manifest, Run

    assert seed != 1, "no luck"
    run = Run(Path(out_dir, "runs/a"))
    parameters = MtftParameters.from_notebook(globals()).result_parameters()
    with run.recording(Manifest(kind="mtft", parameters=parameters, data={}, provenance={})):
        if not Path("saved").exists():
            while not run.save_request.exists():
                time.sleep(0.5)
            Path("saved").touch()
            run.save_request.unlink()
            time.sleep(600)
        if not Path("pre-empted").exists():
            subprocess.run(["sbatch", "--partition=urgent", "--exclusive", "--wrap=touch pre-empted"])
            time.sleep(600)
"""


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(1)


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    if not os.getenv("CONDSUM_TEST_SLURM"):
        pytest.skip("set CONDSUM_TEST_SLURM=1 to start a real Slurm")
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        ports = one.getsockname()[1], other.getsockname()[1]
    host = socket.gethostname().partition(".")[0]
    (tmp_path / "slurm.conf").write_text(CONFIGURATION.format(host=host, ports=ports, folder=tmp_path))
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    subprocess.run(["mungekey", "--create", f"--keyfile={tmp_path}/munge.key"], check=True)
    files = [f"--{name}-file={tmp_path}/munge.{name}" for name in ("key", "pid", "seed")]
    munge = ["munged", "--foreground", "--force", f"--socket={tmp_path}/munge.socket", *files]
    with ExitStack() as running:
        for command in (munge, ["slurmctld", "-D"], ["slurmd", "-D"]):
            running.callback(running.enter_context(subprocess.Popen(command)).terminate)
            wait_until((tmp_path / "munge.socket").exists, 30)
        running.callback(wait_until, lambda: not output("squeue", "--noheader"), 60)
        running.callback(subprocess.run, ["scancel", "--me"])
        wait_until(lambda: output("sinfo", "--noheader", "--format=%t") == "idle", 60)
        yield


def test_a_study_outlasts_a_time_limit_a_failure_and_a_preemption(slurm, project, capsys):
    project.stage(MTFT, "model: ./model", TRAIN)
    project.stage(COMPARE)
    project.grid("seeds: [0, 1]")
    settings = project.root / "slurm.yaml"

    def run(text):
        settings.write_text(text)
        status = project.run("--slurm", "slurm.yaml")
        return status, "".join(capsys.readouterr())

    status, said = run("")
    assert (status, "lacks:\nthe tokenizer of ./model" in said) == (2, True)
    (project.root / "model").mkdir()
    for file in ("tokenizer.json", "model.safetensors"):
        (project.root / "model" / file).touch()
    for text, cause in [(f"{COMPARE}: {{partiton: a}}", "partiton"), ("partition: a", "Slurm refused")]:
        status, said = run(text)
        assert (status, cause in said, output("squeue", "--noheader")) == (2, True, "")

    limits = "time: 2\nsignal_delay_s: 45"
    assert "Submitted 3 jobs" in run(limits)[1]
    assert f"pending   {COMPARE}" in run(limits)[1]
    assert project.run() == 0
    assert "nothing was started" in capsys.readouterr().err
    wait_until(lambda: not output("squeue", "--noheader"), 480)

    assert project.executions() == [MTFT] * 4 + [COMPARE]
    assert project.statuses() == ["finished", "failed", "finished"]
    assert "no luck" in (project.out / "report.html").read_text(encoding="utf-8")
