"""cluster/slurm.sbatch under Debian's Slurm: a login host and two nodes, with one home folder."""

import secrets

import pandas as pd
import pytest

from cluster.rehearsal.hosts import HOME, Host
from tests.faults.dice import clean_counts, printed_counts
from tests.faults.processes import wait_until

CONFIG = """
ClusterName=rehearsal
SlurmctldHost=login
AuthInfo=socket=/run/munge.socket
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
StateSaveLocation=/tmp/state
SlurmdSpoolDir=/tmp/spool
MailProg=/bin/true
MessageTimeout=60
NodeName=node[1-2] CPUs=1 RealMemory=4000
PartitionName=all Nodes=ALL Default=YES State=UP
"""


@pytest.fixture(scope="module")
def login(disks, switch):
    environment = {"SLURM_CONF": f"{HOME}/slurm.conf"}
    login = Host("login", disks, switch, environment=environment)
    login.check_out()
    (login.home / ".venv").symlink_to(".mimo/venv")
    (login.home / "slurm.conf").write_text(CONFIG)
    (login.home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (login.home / "munge.key").write_bytes(secrets.token_bytes(64))
    nodes = [
        Host(name, disks, switch, home=login.home, environment=environment)
        for name in ["node1", "node2"]
    ]
    for host in [login, *nodes]:
        host.run(
            "munged --force --key-file=$HOME/munge.key --socket=/run/munge.socket"
            " --pid-file=/run/munge.pid --log-file=/tmp/munge.log --seed-file=/tmp/munge.seed"
        )
        host.start("slurmctld -D" if host is login else "slurmd -D")
    idle = "sinfo --noheader --responding --states=idle --format=%D || true"
    wait_until(lambda: login.run(idle).stdout.strip() == "2", "two idle nodes", pause=1)
    yield login
    for host in [login, *nodes]:
        host.kill()


def test_a_job_runs_on_both_nodes_of_its_allocation(login):
    login.hold_tasks()
    job = login.start("sbatch --wait --output=job.log cluster/slurm.sbatch jobs/dice.py --out=out")
    log = login.home / "job.log"
    try:
        login.wait_for_tasks(job, count=2)
        login.release_tasks()
        job.finish()
    finally:
        print(log.exists() and log.read_text())
    assert printed_counts(log.read_text()) == clean_counts()
    assert set(pd.read_parquet(login.home / "out/dice").host) == {"node1", "node2"}
    wait_until(lambda: not login.run("squeue --noheader").stdout, "the nodes to be free")
