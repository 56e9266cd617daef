"""Faults of Ray's workers, on one machine. Those of whole machines are in cluster/rehearsal."""

import os
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import pytest

import mimo
from tests.faults.dice import FRAMES, Dice, clean_counts, counts
from tests.faults.processes import Process, wait_until

pytestmark = pytest.mark.usefixtures("ray_cluster")


def test_inline_one_worker_two_workers_and_a_killed_run_count_alike():
    def error_counts(**options):
        rows = mimo.sttc_simulate(["tarokh-4", "tarokh-8"], snr="6,12", frames=20_000, **options)
        return [
            (row["curve"], row["snr_db"], row["frames"], row["fer"], row["ber"]) for row in rows
        ]

    inline = error_counts(out=None, backend="inline")
    assert error_counts(out=None, backend="ray", workers=1) == inline
    assert error_counts(out=None, backend="ray", workers=2) == inline

    program = """
import os, mimo
from mimo.batch import engine
from mimo.batch.storage import store

def flush_and_die(self, confirm, flush=store.Store.flush):
    flush(self, confirm)
    if len(self.folder.names("sttc")) == 2:
        os.kill(os.getpid(), 9)

engine.FLUSH_SECONDS, store.Store.flush = 0, flush_and_die
mimo.sttc_simulate(["tarokh-4", "tarokh-8"], snr="6,12", frames=20_000, backend="inline")
"""
    Process([sys.executable, "-c", program], Path("killed")).finish(expect=-9)
    (run,) = mimo.status().runs
    assert 0 < run["frames_stored"] < 4 * 20_000
    assert error_counts(backend="ray") == inline


def test_a_killed_worker_changes_no_count(traps):
    (traps / "hold").touch()
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(mimo.collect, Dice(str(traps), 0.001), frames=FRAMES, backend="ray")
        try:
            held = wait_until(lambda: list(traps.glob("held-*")), "a worker")[0]
            os.kill(int(held.name.rpartition("-")[2]), signal.SIGKILL)
        finally:
            (traps / "hold").unlink()
    assert counts(run.result()) == clean_counts()


def test_a_task_that_kills_every_worker_is_given_up_with_its_range():
    class Fatal(Dice):
        def run(self, points, trials):
            os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(mimo.RunError, match=r"4 workers died on trials \[0, 100\)"):
        mimo.collect(Fatal(), frames=100, backend="ray")


def test_a_job_from_a_script_may_cache_a_property_but_not_hold_a_lock():
    class Caching(Dice):
        @cached_property
        def lock(self):
            return threading.Lock()

        def run(self, points, trials):
            with self.lock:
                return super().run(points, trials)

    job = Caching(seconds_per_block=0)
    assert counts(mimo.collect(job, frames=100, backend="ray")) == clean_counts(100)
    with job.lock, pytest.raises(mimo.SpecError, match="Caching cannot be sent"):
        mimo.collect(job, frames=200, backend="ray")


def test_a_task_that_raises_is_reported_with_its_range_and_a_rerun_recovers(traps):
    job = Dice(str(traps), 0.001)
    (traps / "raise").touch()
    with pytest.raises(
        mimo.RunError, match=r"(?s)Dice failed on trials \[\d+, \d+\).*off the table"
    ):
        mimo.collect(job, frames=FRAMES, backend="ray")

    (traps / "raise").unlink()
    assert counts(mimo.collect(job, frames=FRAMES, backend="ray")) == clean_counts()


def test_an_address_is_not_ignored_in_favour_of_the_programs_own_ray():
    import ray

    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        with pytest.raises(mimo.SpecError, match=f"not at {address}"):
            mimo.sttc_simulate("tarokh-4", address=address)
    assert mimo.sttc_simulate("tarokh-4", address=ray.get_runtime_context().gcs_address)
