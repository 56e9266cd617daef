"""Time every command that computes, from the shell and from Python, on a small and a large input.

All figures are wall time with the default backend. Give words on the command line to run only the
cases that contain one of them.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import chdir

from mimo.report.result import Rows
from mimo.studies.commands import COMMANDS
from mimo.studies.framework.arguments import SEVERAL, is_marked, parameters

SMALL = [
    "sttc codes",
    "sttc info 0212/2320",
    "sttc simulate 0212/2320",
    "sttc simulate 0212/2320 --estimator fade",
    "sttc compare 0212/2320 2013/2201",
    "sttc search --states 2",
    "microsim dataset --opponents 10 --channels 20",
    "microsim fit --opponents 10 --channels 20",
    "microsim compare 0212/2320 2013/2201 --opponents 10 --channels 20",
    "microsim evaluate hong-4 --opponents 10 --channels 20 --pairs 10",
    "detect lmmse ep ml --tx 3 --rx 5",
    "detect lmmse ep --tx 2 --rx 3 --code ldpc:k=100,n=300",
    "detnet train --tx 3 --rx 5 --steps 50",
    "train gepnet --tx 3 --rx 5 --steps 20",
]
LARGE = [
    "sttc info 0232303211/2212302013",
    "sttc simulate 0232303211/2212302013 --rx 3 --length 1000 --snr 0:12 --frames 5000",
    "sttc simulate tarokh-16-8psk --snr 0:40 --estimator fade --frames 30000",
    "sttc compare 021123/210220 --against catalogue --ber 1e-4 --rx 2",
    "sttc search --states 8 --tx 3 --candidates 500",
    "microsim dataset tarokh-16 --gate paper --rx 2 --opponents 50",
    "microsim fit tarokh-8 --opponents 50",
    "detect lmmse sic ep kbest --tx 24 --rx 40 --modulation 64qam --snr 16:2:24 --frames 3000",
    "detect lmmse pic --tx 10 --rx 16 --code ldpc:k=6000,n=8000 --passes 2 --snr 2:6",
    "detnet train --tx 12 --rx 20 --modulation 16qam --steps 300",
]


def shell(*words: str, **environment: str) -> float:
    started = time.perf_counter()
    variables = os.environ | environment
    subprocess.run([sys.executable, *words], check=True, capture_output=True, env=variables)
    return time.perf_counter() - started


def python(case: str) -> float:
    """Call a command's twin in this process."""
    name = next(name for name in COMMANDS if f"{case} ".startswith(f"{name} "))
    twin = COMMANDS[name].load()
    arguments, *flags = case.removeprefix(name).split(" --")
    values = arguments.split()
    if values and is_marked(next(iter(parameters(twin).values())).annotation, SEVERAL):
        values = [values]
    options = dict(flag.split() for flag in flags)
    started = time.perf_counter()
    twin(*values, **options)
    return time.perf_counter() - started


def measure(case: str, is_small: bool) -> dict[str, float | str | None]:
    def in_new_folder(action):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            return action()

    command = ["-m", "mimo", *shlex.split(case)]
    first = None
    if is_small:
        first = in_new_folder(lambda: shell(*command, NUMBA_CACHE_DIR="empty-cache"))
        in_new_folder(lambda: python(case))  # Loads the libraries and kernels.
    fresh, again = in_new_folder(lambda: (shell(*command), shell(*command)))
    warm, warm_again = in_new_folder(lambda: (python(case), python(case)))
    times = {"shell": fresh, "shell again": again, "python": warm, "python again": warm_again}
    return {"command": case, "first ever": first, **times}


def main() -> None:
    peer, ours = (
        min(shell(*words) for _ in range(10))
        for words in (["-c", "import typer, rich.console"], ["-m", "mimo", "--help"])
    )
    print(f"mimo --help: {ours:.3f} s, {ours / peer:.2f} times the import of typer and rich")
    chosen = [case for case in SMALL + LARGE if any(word in case for word in sys.argv[1:] or [""])]
    print(Rows(measure(case, case in SMALL) for case in chosen))


if __name__ == "__main__":
    main()
