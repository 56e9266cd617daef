"""The guide's own commands, typed on the laptop, and then the failures of whole machines.

The tests share one cluster. Those that break it come last, so that it is seldom rebuilt.
"""

import json
import re
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import mimo
from cluster.rehearsal.lab import Lab
from cluster.rehearsal.store import BUCKET
from tests.faults.dice import clean_counts, printed_counts, stored_counts
from tests.faults.processes import wait_until

STUDY = """
[[step]]
command = "sttc simulate"
codes = ["tarokh-4", "2013/2201"]
snr = "0:6:24"
frames = 20000
"""
DETECTOR = """
import numpy as np
from receiver import LOADING

def detect(y, h, noise_variance, constellation):
    gram = h.conj().mT @ h + LOADING * np.eye(h.shape[-1])
    return np.linalg.solve(gram, h.conj().mT @ y[..., None])[..., 0]
"""
NETWORK = """
import torch
from layers import LAYERS

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = torch.nn.Parameter(torch.full([LAYERS], 0.01))

    def forward(self, y, h, noise_variance):
        x = torch.zeros_like(h[:, 0])
        for step in self.steps:
            x = x + step * (h.mH @ (y[..., None] - h @ x[..., None]))[..., 0]
        return x
"""
SCRIPT = """
import json, mimo, dice
print("counts:", json.dumps(dice.counts(mimo.collect(dice.Dice(), frames=dice.FRAMES))))
"""


@pytest.fixture(scope="module")
def launched(disks, switch, laptop, store):
    with closing(Lab(disks, switch, laptop)) as lab:
        lab.ray("up --yes").finish()
        yield lab


@pytest.fixture
def lab(launched):
    """The cluster with both workers, whatever the last test did to them."""
    for worker in launched.workers:
        launched.restore(worker)
    for worker in launched.workers:
        launched.wait_for(worker)
    yield launched
    for worker in launched.workers:
        worker.release_tasks()


def tasks_run(host):
    """As Ray's own logs on that host tell."""
    logs = host.disk.glob("tmp/ray/session_2*/logs/worker-*.out")
    return sum(log.read_text().count(":task_name:_work") for log in logs)


def summed(folder, table):
    rows = pd.read_parquet(folder / table)
    return rows.groupby(["curve_id", "snr_db"])[["frames", "frame_errors", "bit_errors"]].sum()


def roll_dice(lab, name):
    return lab.submit(f"--out={BUCKET}/{name} --seconds-per-block=0.001", "jobs/dice.py")


def test_the_hosts_share_no_disk_and_have_no_route_out(launched):
    launched.head.run("touch /tmp/mark ~/mark /dev/shm/mark; ! touch /var/tmp/mark")
    for host in [launched.laptop, *launched.workers]:
        assert not host.run("ls /tmp/mark ~/mark /dev/shm/mark", expect=2).stdout
    for host in [launched.laptop, launched.head, *launched.workers]:
        (route,) = host.run("ip route").stdout.splitlines()
        assert route.startswith("10.77.0.0/24 ")


def test_the_full_microsimulation_dataset_equals_the_inline_one(lab, store, tmp_path):
    before = [tasks_run(worker) for worker in lab.workers]
    lab.submit("microsim dataset").finish()  # No --out: the nodes' MIMO_OUT is on S3.
    assert all(tasks_run(worker) > old for worker, old in zip(lab.workers, before, strict=True))
    assert tasks_run(lab.head) == 0

    def features(folder):
        rows = pd.read_parquet(folder / "microsim_features").drop(columns="seconds")
        return rows.sort_values(["pair_id", "start"], ignore_index=True)

    def baseline_errors(folder):
        rows = pd.read_parquet(folder / "microsim_baselines")
        return {
            curve: sum(errors).tolist() for curve, errors in rows.groupby("curve_id").bit_errors
        }

    mimo.microsim_dataset(out=tmp_path, backend="inline")
    fetched = store.fetch("results")
    assert len(features(fetched)) >= 2 * 100 * 100
    pd.testing.assert_frame_equal(features(fetched), features(tmp_path), check_exact=True)
    assert baseline_errors(fetched) == baseline_errors(tmp_path)


def test_ray_job_submit_runs_a_study_file_that_the_laptop_then_resumes(lab, store, tmp_path):
    out = f"{BUCKET}/simulation"
    (lab.laptop.home / "jobs/mine.toml").write_text(STUDY)
    lab.ray("rsync-up", "jobs/ jobs/").finish()
    tunnel = lab.ray("dashboard")
    wait_until(lambda: lab.laptop.run("ss -Hltn sport = 8265").stdout, "the tunnel", tunnel)
    lab.laptop.run(
        "ray job submit --address http://127.0.0.1:8265"
        f" -- python jobs/run.py run jobs/mine.toml --out {out}"
    )

    (tmp_path / "mine.toml").write_text(STUDY)
    mimo.run(tmp_path / "mine.toml", out=tmp_path, backend="inline")
    fetched = store.fetch("simulation")
    pd.testing.assert_frame_equal(summed(fetched, "sttc"), summed(tmp_path, "sttc"))

    shards = {path.name for path in fetched.glob("sttc/*")}
    lab.laptop.run(f"mimo run jobs/mine.toml --out {out} --backend inline")
    assert {path.name for path in store.fetch("simulation").glob("sttc/*")} == shards
    assert "Nothing is left to do" in lab.laptop.run(f"mimo status --out {out}").stdout


def test_one_rsync_brings_a_users_inputs_detector_and_job(lab, store, tmp_path, monkeypatch):
    mine = lab.laptop.home / "mine"
    mine.mkdir()
    channels = np.random.default_rng(0).normal(size=(50, 4, 4, 2)).view(complex)[..., 0]
    np.save(mine / "office.npy", channels / np.sqrt(2))
    (mine / "loaded.py").write_text(DETECTOR)
    (mine / "receiver.py").write_text("LOADING = 0.1\n")
    (mine / "roll.py").write_text(SCRIPT)
    (mine / "dice.py").write_text((lab.laptop.home / "jobs/dice.py").read_text())
    lab.ray("rsync-up", "mine/ mine/").finish()

    inputs = "mine/loaded.py:detect --channels mine/office.npy --axes batch,rx,tx"
    lab.submit(f"detect {inputs} --out {BUCKET}/own").finish()
    monkeypatch.chdir(lab.laptop.home)
    link = {"channels": "mine/office.npy", "axes": "batch,rx,tx"}
    mimo.detect("mine/loaded.py:detect", **link, out=tmp_path, backend="inline")
    pd.testing.assert_frame_equal(
        summed(store.fetch("own"), "detection"), summed(tmp_path, "detection")
    )

    assert (
        printed_counts(lab.ray("exec", "'python mine/roll.py'").finish().stdout) == clean_counts()
    )
    assert not any((worker.home / "mine").exists() for worker in lab.workers)


def test_checkpoints_on_a_disk_that_is_not_shared_are_refused(lab):
    refused = lab.submit("detnet train --workers 2 --out on-the-head").finish(expect=1)
    assert re.search(r"worker at 10\.77\.0\.\d cannot see on-the-head.*s3://", refused.stdout)


def test_an_address_that_cannot_be_joined_is_refused(lab):
    simulate, head = "mimo sttc simulate tarokh-4 --out unused --address", lab.head.address
    assert "is in no cluster" in lab.laptop.run(f"{simulate} {head}:6379", expect=2).stderr
    dashboard = lab.head.run(f"{simulate} 127.0.0.1:8265", expect=2)
    assert f"is in the Ray cluster at {head}:6379" in dashboard.stderr


def test_a_gpu_that_cannot_come_is_refused(lab):
    refused = lab.ray("exec", "'MIMO_WAIT_SECONDS=3 mimo detnet train --gpu'").finish(expect=1)
    assert "lacks 1 of the 1 GPUs needed" in refused.stdout


def test_networks_train_on_two_hosts_and_are_tested_and_reported_from_s3(lab):
    """Each worker has one CPU and the head has none, so two training workers are two hosts."""
    out = f"{BUCKET}/detnet"
    lab.submit(f"detnet train --workers 2 --steps 200 --out {out}").finish()

    tested = lab.laptop.run(f"mimo detect detnet-shared zf --snr 12 --out {out} --json")
    detnet, zero_forcing = json.loads(tested.stdout)
    assert detnet["ber_high"] < zero_forcing["ber_low"]
    assert "detnet-shared" in lab.laptop.run(f"mimo show --out {out}").stdout

    (nets := lab.laptop.home / "nets").mkdir()
    (nets / "net.py").write_text(NETWORK)
    (nets / "layers.py").write_text("LAYERS = 4\n")
    lab.ray("rsync-up", "nets/ nets/").finish()
    lab.submit(f"train nets/net.py:Net --tx 4 --rx 16 --workers 2 --steps 200 --out {out}").finish()

    assert not any((worker.home / "nets").exists() for worker in lab.workers)
    tested = lab.laptop.run(f"mimo detect Net mf --snr 10 --out {out} --json")
    own, matched_filter = json.loads(tested.stdout)
    assert own["ber_high"] < matched_filter["ber_low"]
    lab.laptop.run(f"mimo report --out {out}")


def test_a_worker_with_other_code_is_refused(lab):
    sources = [next(w.home.glob(".mimo/venv/lib/*/*/mimo/errors.py")) for w in lab.workers]
    original = sources[0].read_text()
    try:
        for source in sources:
            source.write_text(original + "# Edited.\n")
        refused = roll_dice(lab, "mismatch").finish(expect=1)
    finally:
        for source in sources:
            source.write_text(original)
    assert "Install the same version on every node" in refused.stdout


def test_a_host_killed_mid_run_and_joining_again_changes_no_count(lab, store):
    lost, survivor = lab.workers
    lost.hold_tasks()
    survivor.hold_tasks()
    driver = roll_dice(lab, "killed")
    lost.wait_for_tasks(driver)
    survivor.wait_for_tasks(driver)

    lost.kill()
    lost.hold_tasks()  # Forget the task that died with it.
    lab.restore(lost)
    lost.wait_for_tasks(driver)
    lost.release_tasks()
    survivor.release_tasks()

    assert printed_counts(driver.finish().stdout) == clean_counts()
    fetched = store.fetch("killed")
    assert stored_counts(fetched) == clean_counts()
    assert set(pd.read_parquet(fetched / "dice").host) == {lost.name, survivor.name}


def test_a_host_cut_off_by_the_network_changes_no_count(lab, store):
    lost, survivor = lab.workers
    lost.hold_tasks()
    survivor.hold_tasks()
    driver = roll_dice(lab, "cut")
    lost.wait_for_tasks(driver)

    lost.unplug()
    lost.release_tasks()  # It finishes its task, but nobody hears.
    survivor.release_tasks()

    assert printed_counts(driver.finish().stdout) == clean_counts()
    fetched = store.fetch("cut")
    assert stored_counts(fetched) == clean_counts()
    assert set(pd.read_parquet(fetched / "dice").host) == {survivor.name}


def test_results_come_back_from_the_head_and_ray_down_stops_it(launched):
    launched.submit("--out=results --seconds-per-block=0", "jobs/dice.py").finish()
    launched.ray("rsync-down", "results/ results/").finish()
    assert stored_counts(launched.laptop.home / "results") == clean_counts()

    launched.ray("down --yes").finish()
    launched.head.run("pgrep -x gcs_server", expect=1)
