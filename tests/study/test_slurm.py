"""A study on a real Slurm, which the test starts and stops. Its two nodes are both this machine.

Opt in, as root: `apt-get install slurmctld slurmd slurm-client munge; CONDSUM_TEST_SLURM=1 pytest -k slurm`.
"""

import os
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from condsum_lib.runs import find_runs
from condsum_lib.study.cli import main

pytestmark = pytest.mark.slow

MTFT, COMPARE = "03_train_mtft", "06_compare_runs"
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=3
NodeName=one NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=3
NodeName=two NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} CPUs=3
PartitionName=usual Nodes=one Default=YES PriorityTier=1
PartitionName=urgent Nodes=one PriorityTier=2
PartitionName=both Nodes=ALL
"""
# Seed 1 fails. Seed 0 runs into the time limit, then is pre-empted, and ends at its third start.
TRAIN = """
    import subprocess, time
    from condsum_lib.config import MtftParameters
    from condsum_lib.runs import Manifest, Run

    assert seed != 1, "no luck"
    run = Run(Path(out_dir, "runs/a"))
    parameters = MtftParameters.from_notebook(globals()).result_parameters()
    with run.recording(Manifest(kind="mtft", parameters=parameters)):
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
    with ExitStack() as held:
        ports = [
            held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)
        ]
    host = socket.gethostname().partition(".")[0]
    (tmp_path / "slurm.conf").write_text(CONFIGURATION.format(host=host, ports=ports, folder=tmp_path))
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    subprocess.run(["mungekey", "--create", f"--keyfile={tmp_path}/munge.key"], check=True)
    files = [f"--{name}-file={tmp_path}/munge.{name}" for name in ("key", "pid", "seed")]
    munge = ["munged", "--foreground", "--force", f"--socket={tmp_path}/munge.socket", *files]
    with ExitStack() as running:
        for command in (
            munge,
            ["slurmctld", "-D"],
            ["slurmd", "-D", "-N", "one"],
            ["slurmd", "-D", "-N", "two"],
        ):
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


def test_one_run_trains_on_two_nodes(slurm, tiny_models, tmp_path, monkeypatch):
    main(["init", str(tmp_path / "project")])
    monkeypatch.chdir(tmp_path / "project")
    Path("slurm.yaml").write_text("partition: both")
    model = tiny_models["t5"]
    settings = {
        "model": model,
        "tokenizer": model,
        "epochs": 1,
        "steps_per_epoch": 4,
        "num_processes": 2,
        "num_nodes": 2,
    }
    options = [f"--set={name}={value}" for name, value in settings.items()]

    assert (
        main(["run", "params/demo", "--slurm=slurm.yaml", "--only=01_build_data", f"--only={MTFT}", *options])
        == 0
    )
    wait_until(lambda: not output("squeue", "--noheader"), 300)

    (run,) = find_runs(Path("reports/demo"))
    (second_node,) = Path("reports/demo/slurm").glob("*_1.ipynb")
    assert run.finished
    assert f"in {run.path.name}, keeps step" in second_node.read_text()
