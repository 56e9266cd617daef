"""Faults of the driver and of the results folder."""

import random
import signal
import socket
import sys
import time
from pathlib import Path

import pytest

import mimo
from mimo.batch.storage import claims
from tests.faults import crowd, dice
from tests.faults.dice import FRAMES, Dice, clean_counts, counts, printed_counts, stored_counts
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


def test_a_second_driver_waits_only_for_the_points_in_progress(start_driver, traps):
    (traps / "hold").touch()
    first = start_driver(f"--traps={traps}", "--seconds-per-block=0")
    wait_until(lambda: list(traps.glob("held-*")), "the first driver's task", first)

    second = start_driver("--seconds-per-block=0", "--dice", "6", "8")
    wait_until(lambda: "Waiting for another command" in second.stderr, "the notice", second)
    assert stored_counts("results") == clean_counts(dice=[8])

    (traps / "hold").unlink()
    assert printed_counts(first.finish().stdout) == clean_counts()
    assert printed_counts(second.finish().stdout) == clean_counts(dice=[6, 8])
    assert stored_counts("results") == clean_counts(dice=[6, 8, 20])
    assert not list(Path("results/.claims").glob("*.*"))


def test_eight_drivers_of_which_three_are_killed_end_with_the_clean_counts(start_driver):
    def kill(victims):
        for victim in victims:
            victim.popen.kill()
            victim.finish(expect=-9)

    crowd.run(start_driver, start_driver, kill, has_shards=shards)
    assert stored_counts("results") == crowd.STORED


def test_a_paused_driver_is_taken_over_and_stores_nothing_twice(start_driver, traps, monkeypatch):
    (traps / "hold").touch()
    paused = start_driver(f"--traps={traps}", "--seconds-per-block=0")
    wait_until(lambda: list(traps.glob("held-*")), "the driver's task", paused)
    paused.popen.send_signal(signal.SIGSTOP)

    monkeypatch.setattr(claims, "HEARTBEAT_SECONDS", 0.05)
    rows = mimo.collect(Dice(seconds_per_block=0), frames=FRAMES // 2)
    assert counts(rows) == clean_counts(FRAMES // 2)

    (traps / "hold").unlink()
    paused.popen.send_signal(signal.SIGCONT)
    assert printed_counts(paused.finish().stdout) == stored_counts("results") == clean_counts()
    assert "Another command took over" in paused.stderr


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
