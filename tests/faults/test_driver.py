"""Faults of the driver and of the results folder."""

import random
import socket
import sys
import time
from pathlib import Path

import pytest

import mimo
from tests.faults import dice
from tests.faults.dice import FRAMES, Dice, clean_counts, counts, stored_counts
from tests.faults.processes import Process, wait_until


@pytest.fixture
def start_driver():
    started = []

    def start(*arguments):
        command = [sys.executable, dice.__file__, "--out=results", "--backend=inline", *arguments]
        started.append(Process(command, Path(f"driver-{len(started)}")))
        return started[-1]

    yield start
    for driver in started:
        driver.popen.kill()
        driver.wait()


def shards():
    return sorted(Path("results/dice").glob("*"))


def test_a_driver_killed_at_twenty_random_moments_ends_with_the_clean_counts(start_driver):
    moments = random.Random(0)
    for _ in range(20):
        before = len(shards())
        # Tasks of a millisecond: most of this driver's time goes into writing.
        driver = start_driver(f"--frames={10**12}", "--seconds-per-block=0", "--task-seconds=0.001")
        wait_until(lambda before=before: len(shards()) > before, "a shard", driver, pause=0.005)
        time.sleep(moments.uniform(0, 0.05))
        driver.popen.kill()
        driver.finish(expect=-9)

    frames = stored_counts("results")[0][1] + FRAMES
    rows = mimo.collect(Dice(seconds_per_block=0), frames=frames, backend="inline")
    assert counts(rows) == stored_counts("results") == clean_counts(frames)


def test_a_second_driver_is_refused_and_the_first_is_unharmed(start_driver, traps):
    (traps / "hold").touch()
    first = start_driver(f"--traps={traps}", "--seconds-per-block=0")
    wait_until(lambda: list(traps.glob("held-*")), "the first driver's task", first)

    with pytest.raises(mimo.RunError, match="Another run is writing to results/dice"):
        mimo.collect(Dice(seconds_per_block=0), frames=FRAMES)

    (traps / "hold").unlink()
    first.finish()
    rows = mimo.collect(Dice(seconds_per_block=0), frames=FRAMES)
    assert counts(rows) == stored_counts("results") == clean_counts()


@pytest.mark.parametrize("kept", [0, 0.5, 0.999])
def test_a_truncated_shard_is_named_and_recomputed(kept, caplog):
    for frames in (5000, 10_000, FRAMES):
        mimo.collect(Dice(seconds_per_block=0), frames=frames)
    shard = shards()[1]
    content = shard.read_bytes()
    shard.write_bytes(content[: int(kept * len(content))])

    rows = mimo.collect(Dice(seconds_per_block=0), frames=FRAMES)
    assert f"{shard.name} is damaged" in caplog.text
    assert Path("results/_damaged/dice", shard.name).exists()
    assert counts(rows) == stored_counts("results") == clean_counts()


def test_an_unreachable_address_is_refused_and_a_rerun_without_it_works(cli):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # Bound but not listening, so nobody else can answer.
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        refused = cli("sttc", "simulate", "tarokh-4", "--address", address)
    assert refused.exit_code == 2
    assert f"Nothing answers at {address}" in refused.stderr
    assert cli("sttc", "simulate", "tarokh-4").exit_code == 0
