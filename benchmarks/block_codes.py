"""The speed of block codes' whole chain on one core, beside a 4-state trellis code's.

    python benchmarks/block_codes.py

Each figure is frames a second of CPU time, at 14 dB with two receive antennas: the best of 3 runs.
"""

import time
import timeit
from functools import partial

from mimo.link.spec import Link
from mimo.sttc.chain import count_errors
from mimo.sttc.link import trellis_link
from mimo.studies.sttc.code_lists import resolve_any_code

CODES = (
    *("tarokh-4", "alamouti", "alamouti:modulation=16qam", "ostbc-4"),
    *("golden", "golden:modulation=8psk", "golden:modulation=16qam"),
)
LINKS = {
    "Quasi-static": trellis_link(2),
    "Fast fading": trellis_link(2, fading="fast"),
    "Doppler 0.01, 4 pilots": trellis_link(2, doppler=0.01, pilots=4),
}


def frames_a_second(name: str, link: Link) -> float:
    count = partial(count_errors, [resolve_any_code(name)[1]], link, [14])

    def seconds(frames: int, runs: int) -> float:
        return min(timeit.repeat(lambda: count(range(frames)), "", time.process_time, runs, 1))

    frames = int(0.1 * 128 / seconds(128, 2))
    return float(f"{frames / seconds(frames, 3):.2g}")


if __name__ == "__main__":
    print(f"| Code | {' | '.join(LINKS)} |\n|---|{'--:|' * len(LINKS)}")
    for name in CODES:
        speeds = (f"{frames_a_second(name, link):,.0f}" for link in LINKS.values())
        print(f"| `{name}` | {' | '.join(speeds)} |")
