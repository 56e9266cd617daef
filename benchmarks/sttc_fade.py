"""How much sooner does the fade estimator reach +-10% than counting? About 3 minutes on one core.

    python benchmarks/sttc_fade.py

Both run `tarokh-4` at FER 1e-5 through the Python API, until the intervals of both FER and BER
are that narrow. The kernels are warm.
"""

import time

from mimo.studies.sttc_curves import sttc_simulate


def timed(estimator, **budget):
    start = time.perf_counter()
    (row,) = sttc_simulate(
        "tarokh-4", snr=35.9, estimator=estimator, backend="inline", out=None, **budget
    )
    return row, time.perf_counter() - start


if __name__ == "__main__":
    seconds = {}
    for estimator in "fade", "count":
        timed(estimator, frames=100)
        row, seconds[estimator] = timed(estimator, precision=0.1, frames=10**9)
        rates = (
            f"{rate.upper()} {row[rate]:.2e} ({row[f'{rate}_low']:.2e} to {row[f'{rate}_high']:.2e})"
            for rate in ("fer", "ber")
        )
        print(f"{estimator}: {row['frames']:,} frames, {seconds[estimator]:.3g} s,", *rates)
    print(f"The fade estimator is {seconds['count'] / seconds['fade']:,.0f} times sooner.")
