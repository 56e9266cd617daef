"""How much sooner does the fade estimator reach +-10% than counting? About 3 minutes on one core.

    python benchmarks/sttc_fade.py

Both run `tarokh-4` at FER 1e-5 through the Python API, until the intervals of both FER and BER
are that narrow. The kernels are warm, and the times are CPU times.
"""

import time

from mimo.report.result import Rows
from mimo.studies.curves import COLUMNS
from mimo.studies.sttc.curves import sttc_simulate


def timed(estimator, **budget):
    start = time.process_time()
    (row,) = sttc_simulate(
        "tarokh-4", snr=35.9, estimator=estimator, backend="inline", out=None, **budget
    )
    return row, time.process_time() - start


if __name__ == "__main__":
    seconds = {}
    for estimator in "fade", "count":
        timed(estimator, frames=100)
        row, seconds[estimator] = timed(estimator, precision=0.1, frames=10**9)
        print(f"{estimator}: {seconds[estimator]:.3g} s", Rows([row], COLUMNS), sep="\n")
    print(f"The fade estimator is {seconds['count'] / seconds['fade']:,.0f} times sooner.")
    share = 1.96**2 / 0.1**2 / row["fer"] / row["frames"]
    print(
        f"For FER alone, counting would need {share:.0%} of those frames, "
        f"which leaves {share * seconds['count'] / seconds['fade']:,.0f} times."
    )
