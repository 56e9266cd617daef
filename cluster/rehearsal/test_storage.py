"""Faults of the disk and of S3. The driver runs on the laptop, with no Ray."""

import pytest

from cluster.rehearsal.hosts import Host
from cluster.rehearsal.store import BUCKET, CREDENTIALS
from tests.faults import crowd
from tests.faults.dice import FRAMES, clean_counts, printed_counts, stored_counts
from tests.faults.processes import PATIENCE, wait_until

DICE = "exec python jobs/dice.py --backend=inline --seconds-per-block=0.001 --task-seconds=0.02"


@pytest.fixture(autouse=True)
def _leave_no_task_held(laptop):
    yield
    laptop.release_tasks()


def test_a_full_disk_is_named_and_a_rerun_with_room_recovers(laptop):
    laptop.run("mkdir small; mount -t tmpfs -o size=24k none small")
    failed = laptop.run(f"{DICE} --out=small/results --task-seconds=0", expect=1)
    assert "Cannot write small/results/" in failed.stderr
    assert "No space left on device" in failed.stderr
    kept = laptop.run("ls small/results/dice").stdout.split()

    laptop.run("mount -o remount,size=10m small")
    rerun = laptop.run(f"{DICE} --out=small/results")
    laptop.run("cp -r small/results grown")
    assert printed_counts(rerun.stdout) == stored_counts(laptop.home / "grown") == clean_counts()
    assert kept
    assert all((laptop.home / "grown/dice" / name).exists() for name in kept)


def test_a_restart_of_the_s3_server_is_waited_out_or_reported(laptop, store):
    laptop.run(f"{DICE} --out={BUCKET}/patient --frames={FRAMES // 2}")
    laptop.hold_tasks()
    patient = laptop.start(f"{DICE} --out={BUCKET}/patient --outage-seconds={PATIENCE}")
    impatient = laptop.start(f"{DICE} --out={BUCKET}/impatient --outage-seconds=1")
    laptop.wait_for_tasks(patient, count=2)

    store.crash()
    try:
        laptop.release_tasks()
        late = laptop.start(f"{DICE} --out={BUCKET}/late")
        wait_until(lambda: "Trying again" in patient.stderr, "the driver's notice", patient)
        assert f"error: Cannot look for {BUCKET}/late/" in late.finish(expect=1).stderr
        assert "error: Cannot" in impatient.finish(expect=1).stderr
    finally:
        store.start()

    rerun = laptop.start(f"{DICE} --out={BUCKET}/impatient")
    for driver, name in [(patient, "patient"), (rerun, "impatient")]:
        assert printed_counts(driver.finish().stdout) == clean_counts()
        assert stored_counts(store.fetch(name)) == clean_counts()


def test_eight_drivers_share_a_folder_on_s3_and_outlive_a_machine(laptop, store, disks, switch):
    colleague = Host("colleague", disks, switch, environment=CREDENTIALS)
    colleague.check_out()

    def on(host):
        return lambda *words: host.start(f"{DICE} --out={BUCKET}/shared {' '.join(words)}")

    def has_shards():
        return any(name.endswith(".parquet") for name in store.names("shared/dice"))

    try:
        laptop.run(f"mimo sttc simulate tarokh-4 --snr 10 --frames 100 --out {BUCKET}/shared")
        crowd.run(on(laptop), on(colleague), lambda _: colleague.kill(), has_shards)
    finally:
        colleague.kill()
    assert stored_counts(store.fetch("shared")) == crowd.STORED

    laptop.run(f"{DICE} --out=apart --frames={2 * FRAMES} --dice 6")
    laptop.run(f"mimo merge apart --out {BUCKET}/shared; mimo merge {BUCKET}/shared --out joined")
    merged = [crowd.STORED[0], *clean_counts(2 * FRAMES, [6]), *crowd.STORED[2:]]
    assert stored_counts(store.fetch("shared")) == stored_counts(laptop.home / "joined") == merged


@pytest.mark.usefixtures("store")
@pytest.mark.parametrize(
    ("setting", "out"),
    [("", "s3://no-such-bucket/results"), ("AWS_SECRET_ACCESS_KEY=wrong", f"{BUCKET}/results")],
)
def test_a_wrong_bucket_or_key_is_refused_before_any_work(laptop, setting, out):
    refused = laptop.run(f"{setting} mimo sttc simulate tarokh-4 --out {out}", expect=2)
    assert f"Cannot write to {out}" in refused.stderr
