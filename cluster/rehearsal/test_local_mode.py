"""A private Ray, on a host that has nothing but loopback."""

import ipaddress
import re

import pytest

from cluster.rehearsal.hosts import HOME, Host
from tests.faults.dice import clean_counts, printed_counts, stored_counts
from tests.faults.processes import wait_until

ADDRESS = re.compile(r'inet_addr\("(.*?)"\)|inet_pton\(AF_INET6, "(.*?)"')
HOMES = """
import os
import mimo
from dice import Dice

class Homes(Dice):
    def run(self, points, trials):
        return [row | {"host": os.environ["HOME"]} for row in super().run(points, trials)]

rows = mimo.collect(Homes(), frames=1000, out="/tmp/homes", backend="ray")
print("homes:", os.environ["HOME"], rows[0]["host"])
mimo.detnet_train(steps=2, layers=2, workers=2, out="/tmp/homes")
"""


@pytest.fixture(scope="module")
def alone(disks):
    host = Host("alone", disks)
    host.check_out()
    # The product must make itself quiet: the rehearsal's own settings would hide a failure to.
    host.environment = {
        name: value for name, value in host.environment.items() if "USAGE_STATS" not in name
    } | {"PYTHONDONTWRITEBYTECODE": "1"}
    yield host
    host.kill()


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def files(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def test_it_names_no_other_address_and_leaves_the_home_folder_alone(alone):
    (alone.home / "jobs/homes.py").write_text(HOMES)
    before = files(alone.home)
    trace = (
        "strace -f --seccomp-bpf -e trace=bind,connect,sendto,sendmsg,sendmmsg -s 0 -o /tmp/trace"
    )
    assert f"homes: {HOME} {HOME}" in alone.run(f"{trace} python jobs/homes.py").stdout
    assert files(alone.home) == before

    calls = (alone.disk / "tmp/trace").read_text().splitlines()
    named = [(call, v4 or v6) for call in calls for v4, v6 in ADDRESS.findall(call)]
    assert sum("bind(" in call for call, _ in named) > 3
    assert [call for call, address in named if not is_loopback(address)] == []
    assert [call for call, _ in named if "htons(53)" in call] == []  # No name was looked up.


def test_it_dies_with_a_killed_driver_and_a_rerun_goes_on(alone):
    command = "exec python jobs/dice.py --out=killed --frames=100000"
    driver = alone.start(f"echo $$ >/tmp/driver; {command} --backend=ray --seconds-per-block=0.5")
    wait_until(lambda: list(alone.home.glob("killed/dice/*")), "a shard", driver)
    listeners = [line.split()[3] for line in alone.run("ss -Hltun | cut -c 5-").stdout.splitlines()]
    assert listeners
    assert all(is_loopback(each.rpartition(":")[0].strip("[]")) for each in listeners), listeners

    alone.run("kill -KILL $(cat /tmp/driver)")
    # Ray's idle helper for runtime environments stays another minute, and is not waited for.
    survivors = "pgrep -f '[r]aylet/raylet|[g]cs_server|[r]ay::(_work|IDLE)'"
    wait_until(lambda: alone.start(survivors).wait() == 1, "Ray's processes to end", pause=1)
    rerun = alone.run(f"{command} --backend=inline --seconds-per-block=0")
    assert printed_counts(rerun.stdout) == clean_counts(100_000)
    assert stored_counts(alone.home / "killed") == clean_counts(100_000)


@pytest.mark.parametrize("script", ["run.py sttc simulate tarokh-4", "reproduce.py"])
def test_the_job_scripts_never_start_one(alone, script):
    refused = alone.run(f"python jobs/{script}", expect=2)
    assert "Cannot join the Ray cluster at 'auto'" in refused.stderr
