"""Golden counts and ids for every channel, fading, detector and estimator.

A stored curve is extended by later releases, so its id must go on meaning the same draws and the
same decisions. A change that moves counts raises the algorithm version of what it moves, and then
replaces those entries of `golden.json` alone. All are those of release 0.1.0 but for `ml`'s ids and
the rare-event estimator's entries, whose versions have been raised, as have those of `lmmse` and
`ep` on complex channels that are not i.i.d., and of codes under fast fading with several receive
antennas. Links that 0.1.0 lacks are pinned as they were added.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mimo

HERE = Path(__file__).parent
MODEL = str(next(HERE.glob("version-1/results/models/*.npz")))
MEASURED = np.exp(1j * np.arange(480.0) ** 2).reshape(40, 4, 3) * np.linspace(0.2, 3, 3)
FILE = {"channels": MEASURED, "axes": "batch,rx,tx"}
BASELINES = ["mf", "lmmse", "sic", "amp", "ep", "kbest:k=4", "ml"]
LINKS = {
    "iid": {"tx": 3, "rx": 4, "modulation": "16qam"},
    "iid-bpsk": {"tx": 4, "rx": 4, "modulation": "bpsk"},
    "iid-overloaded": {"tx": 4, "rx": 3},
    "kronecker": {"tx": 3, "rx": 5, "tx_correlation": 0.5, "rx_correlation": 0.3},
    "fixed": {"tx": 3, "rx": 4, "channel": "fixed", "modulation": "64qam"},
    "file": FILE,
    "file-each": FILE | {"normalize": "each"},
    "file-none": FILE | {"normalize": "none"},
    "file-held-out": FILE | {"held_out": True},
    "detnet": {"link": "detnet", "tx": 6, "rx": 9},
    "detnet-fixed": {"link": "detnet-fixed", "tx": 6, "rx": 9},
}
SOFT_BASELINES = ["zf", "lmmse", "amp", "oamp", "ep", "kbest:k=4", "ml"]
CODED_LINKS = {
    "fast": {"tx": 3, "rx": 4, "modulation": "16qam"},
    "quasi-static": {"tx": 2, "rx": 2, "fading": "quasi-static", "pilots": 4},
    "doppler": {"tx": 2, "rx": 2, "doppler": 0.02, "rx_correlation": 0.5},
    "tdl": {"tx": 2, "rx": 2, "channel": "tdl-a", "csi_error": 0.05},
    "awgn": {"tx": 1, "rx": 1, "channel": "awgn", "modulation": "16qam"},
}
CODES = ["tarokh-4", "tarokh-8", "2100/2100", "chen-trace-4-3tx", "tarokh-8-8psk"]
FAST = {"fading": "fast", "length": 20}
COUNTS = ["snr_db", "ebn0_db", "frame_errors", "bit_errors", "bit_errors_squared"]


def least_squares(y, h, noise_variance):
    return (np.linalg.pinv(h) @ y[..., None])[..., 0]


def stored(table, key, *columns):
    """Each id's values, summed over the tasks that happened to compute them."""
    found = {}
    for (name, *point), rows in pd.read_parquet(f"results/{table}").groupby(key):
        totals = [float(sum(np.sum(value) for value in rows[column])) for column in columns]
        found.setdefault(name, []).extend([*point, *totals])
    return found


def counted(table):
    return stored(table, ["curve_id", *COUNTS[:2]], *COUNTS[2:])


def detection(link):
    zf = ["zf"] if link.get("rx", 4) >= link.get("tx", 3) else []
    mimo.detect([*BASELINES, *zf], snr="3,12", frames=300, seed=1, gpu=False, **link)
    plugin = mimo.detect(least_squares, snr="3,12", frames=300, out=None, **link)
    return counted("detection") | {"plug-in": [row["bit_errors"] for row in plugin]}


def coded(link):
    """Only block errors are pinned: which bits a failed block gets wrong rests on any rounding."""
    run = {"code": "ldpc:k=50,n=120", "snr": "2,7", "frames": 200, "seed": 1, "gpu": False}
    mimo.detect(SOFT_BASELINES, **run, **link)
    mimo.detect(["pic", "ep"], passes=3, **run, **link)
    return stored("detection", ["curve_id", *COUNTS[:2]], "frame_errors")


def trained():
    mimo.detect(MODEL, snr="0,6", frames=300, gpu=False)
    return counted("detection")


def model_ids():
    small = {"layers": 2, "steps": 1, "batch": 4, "gpu": False}
    links = {name: LINKS[name] for name in ("iid", "kronecker", "file", "detnet-fixed")}
    models = [mimo.detnet_train(**small, **link) for link in links.values()]
    models.append(mimo.detnet_train(preset="lecture", tx=2, rx=2, **small))
    return {model.model_id: list(model.snr_db) for model in models}


def counting(**link):
    mimo.sttc_simulate(CODES, snr="4,14", frames=200, seed=2, **link)
    return counted("sttc")


def fade():
    mimo.sttc_simulate(CODES, snr="10,30", frames=200, estimator="fade", rx=2)
    return stored("sttc_fade", ["curve_id", "snr_db"], "fer_weight", "ber_weight")


def comparison(**flags):
    mimo.sttc_compare("tarokh-4", "2100/2100", frames=512, precision_db=1e-3, **flags)
    return stored("sttc_targets", ["curve_id"], "sums", "powers")


def search():
    mimo.sttc_search(states=2, psk=2, finalists=2, length=10)
    return stored("sttc_search", ["search_id", "generator", "label"], "snr_db", "frames")


def microsimulation():
    mimo.microsim_dataset(opponents=3, channels=20, frames=64)
    columns = "first_ber", "second_ber", "first_noise", "first_spectrum", "agrees"
    baselines = stored("microsim_baselines", ["curve_id"], "bit_errors")
    return baselines | stored("microsim_features", ["pair_id"], *columns)


CASES = {
    **{f"detect {name}": lambda link=link: detection(link) for name, link in LINKS.items()},
    **{f"coded {name}": lambda link=link: coded(link) for name, link in CODED_LINKS.items()},
    "detect model": trained,
    "model ids": model_ids,
    "count quasi-static": counting,
    "count 2 rx": lambda: counting(rx=2),
    "count fast": lambda: counting(**FAST),
    "count fast 2 rx": lambda: counting(rx=2, **FAST),
    "count estimated": lambda: counting(pilots=4, doppler=0.02, length=20),
    "fade": fade,
    "compare fer": comparison,
    "compare ber": lambda: comparison(ber=1e-3),
    "compare fast fer": lambda: comparison(**FAST),
    "compare fast ber": lambda: comparison(ber=1e-2, **FAST),
    "search": search,
    "microsim": microsimulation,
}


@pytest.mark.parametrize("case", CASES)
def test_counts_and_ids_are_those_released(case, monkeypatch):
    monkeypatch.setattr("mimo.batch.ray.runtime.Runtime.is_worth_ray", lambda *_: False)
    golden = json.loads((HERE / "golden.json").read_text())[case]
    # The tolerance is for weights, which float32 decides. It is far below one error of a count.
    assert CASES[case]() == {
        name: [v if isinstance(v, str) else pytest.approx(v, rel=1e-7, abs=0) for v in values]
        for name, values in golden.items()
    }
