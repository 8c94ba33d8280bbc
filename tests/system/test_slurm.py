"""The Slurm recipe on a real one-machine Slurm, in namespaces of its own."""

import os
import shutil
import socket
import subprocess

import servers
from footage import copy_to
from helpers import BIN, ROOT, need, table, write_workflow

CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
JobCompType=jobcomp/filetxt
JobCompLoc={folder}/jobs.txt
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=all Nodes=ALL Default=YES State=UP
"""
# One minute is Slurm's shortest walltime. On any machine, this file then outlasts the first job.
SLOW_READING = """
import os, sys, time
if "keyreel.video.helper" in sys.orig_argv and os.environ.get("SLURM_JOB_ID") == "1":
    import av
    def slowly(path, *arguments, open=av.open, **options):
        time.sleep(600 * path.endswith("slow.mp4"))
        return open(path, *arguments, **options)
    av.open = slowly
"""


def run_on_slurm(workflow, workers):
    """With a walltime of one minute. Returns the folder of Slurm's logs."""
    need(
        os.geteuid() == 0 and all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "ip"))),
        "root, iproute2 and Slurm",
    )
    (folder := workflow.with_name("slurm")).mkdir()
    host = socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, folder=folder))
    (folder / "sitecustomize.py").write_text(SLOW_READING)
    script = f"""
        ip link set lo up; ip link add here type veth peer name there
        ip address add 10.77.0.1/24 dev here; ip link set here up; ip link set there up
        ip route add default dev here
        slurmctld -D & slurmd -D &
        until sinfo --noheader | grep idle; do sleep 0.2; done
        {BIN}/python {ROOT}/cluster/slurm.py {workflow} {workers} 1 > said 2>&1
    """
    path = os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))
    slurm = servers.start(
        ["unshare", "--net", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", script],
        folder,
        {"SLURM_CONF": str(folder / "slurm.conf"), "PYTHONPATH": path},
    )
    try:
        status = slurm.wait(300)
    except subprocess.TimeoutExpired:
        status = "still running"
    finally:
        servers.stop(slurm)
    assert status == 0, "".join(each.read_text() for each in (folder / "log", *folder.glob("said")))
    return folder


def test_a_worker_is_replaced_at_its_walltime(clip, tmp_path):
    copy_to(clip, *(tmp_path / f"footage/{name}.mp4" for name in ("a", "b", "slow")))
    folder = run_on_slurm(write_workflow(tmp_path, "\n[cluster]\ntimeout_s = 300"), 1)
    assert [row["keyframes"] for row in table(tmp_path / "review/videos.csv")] == ["2"] * 3
    assert "Traceback" not in (folder / "said").read_text()
    assert len(list(folder.glob("slurm-*.out"))) >= 2
    assert "TIMEOUT" not in (folder / "jobs.txt").read_text()
