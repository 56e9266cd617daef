"""Eight drivers on one folder, for a disk and for S3. Three are killed while others wait."""

from tests.faults.dice import FRAMES, clean_counts, printed_counts
from tests.faults.processes import wait_until

VICTIMS = [(6, 20), (20, 8), (10, 6)]
SURVIVORS = [
    (FRAMES, (4, 6, 8, 10, 12, 20)),
    (FRAMES, (20, 12, 10, 8, 6, 4)),
    (FRAMES, (6, 20)),
    (FRAMES // 2 + 7, (4, 8, 12)),
    (FRAMES // 3, (10, 12, 20)),
]
STORED = clean_counts(FRAMES, (4, 6, 8, 10, 12, 20))


def run(start, start_victim, kill, has_shards):
    victims = [start_victim("--seconds-per-block=1", "--dice", *map(str, each)) for each in VICTIMS]
    wait_until(has_shards, "a victim's shard", victims[0])
    fast = ("--seconds-per-block=0.002", "--task-seconds=0.02")
    survivors = [
        start(*fast, f"--frames={frames}", "--dice", *map(str, dice)) for frames, dice in SURVIVORS
    ]
    wait_until(lambda: "Waiting for another" in survivors[2].stderr, "a wait", survivors[2])
    kill(victims)
    for survivor, (frames, dice) in zip(survivors, SURVIVORS, strict=True):
        assert printed_counts(survivor.finish().stdout) == clean_counts(frames, dice)
