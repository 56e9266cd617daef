import itertools
import json

import pytest

from mimo.batch.storage.folder import Folder
from mimo.batch.storage.shards import write_shard
from mimo.stats.draws import fingerprint
from mimo.stats.weighted import POWERS
from mimo.tables.detection import DETECTION
from mimo.tables.sttc import STTC, STTC_FADE

SHARED = {"snr_convention": "receive", "seed": 0, "link_settings": "{}"}
CODE = {"generator": "[0 0 2 1; 2 1 0 0]", "psk": 4, "tx": 2, "rx": 1, "channel": "rayleigh"}
CODE |= {"fading": "quasi-static", "length": 130, "purpose": "test", **SHARED}
CODE |= {"modulation": "qpsk", "bits_per_use": 2.0}
DETECTOR = {
    "detector": "zf",
    "settings": {},
    "version": "",
    "source_hash": "",
    "modulation": "qpsk",
}
DETECTOR |= {"tx": 4, "rx": 4, "channel": "iid", **SHARED}
DETNET_LINK = {"tx": 30, "rx": 60, "modulation": "bpsk", "channel": "detnet"}
DETNET_LINK |= {"snr_convention": "detnet"}


class Results:
    """Fills `results` with made-up curves. Each failed frame has exactly two wrong bits."""

    def __init__(self):
        self.folder = Folder("results")
        self._numbers = itertools.count()

    def code(self, label="tarokh-4", errors=None, frames=1000, start=0, **traits):
        points = self._counts(errors, frames, bits=260)
        return self._write(STTC, label, CODE | traits, points, frames, start)

    def fade(self, label, weights, frames=1000, carriers=1000, **traits):
        """Each SNR's FER is spread evenly over `carriers` frames; BER is a hundredth of it."""
        points = {
            snr_db: {
                f"{rate}_{name}": carriers * (share * fer * frames / carriers) ** power
                for rate, share in (("fer", 1), ("ber", 0.01))
                for power, name in enumerate(POWERS, 1)
            }
            for snr_db, fer in weights.items()
        }
        traits = CODE | {"full_rank": True, "left_out_weight": 0.0} | traits
        return self._write(STTC_FADE, label, traits, points, frames, 0)

    def detector(
        self, label="zf", errors=None, frames=1000, bounded_frames=0, seconds=0.5, **traits
    ):
        traits = DETECTOR | traits
        bits = traits["tx"] * {"bpsk": 1, "qpsk": 2}[traits["modulation"]]
        points = self._counts(errors, frames, bits)
        for point in points.values():
            point["symbol_errors"] = point["symbol_errors_squared"] = point["frame_errors"]
            point.update(bounded_frames=bounded_frames, detector_seconds=seconds)
        traits["settings"] = json.dumps(traits["settings"])
        return self._write(DETECTION, label, traits, points, frames, 0)

    def detnet(self, label, errors, frames, model_id="0123456789abcdef", preset="shared"):
        model = {"settings": {"preset": preset, "model_id": model_id}, "version": model_id}
        return self.detector(label, errors, frames, detector="detnet", **model, **DETNET_LINK)

    def _counts(self, errors, frames, bits):
        return {
            snr_db: {"frame_errors": failed, "bits": bits * frames}
            | {"bit_errors": 2 * failed, "bit_errors_squared": 4 * failed}
            for snr_db, failed in (errors or {0: 500, 10: 50, 20: 5}).items()
        }

    def _write(self, table, label, traits, points, frames, start):
        if isinstance(traits["link_settings"], dict):
            traits["link_settings"] = json.dumps(traits["link_settings"])
        curve_id = fingerprint(table.name, traits)
        shared = {"curve_id": curve_id, "label": label, **traits, "device": "cpu"}
        shared |= {"start": start, "frames": frames, "seconds": 1.0}
        rows = [
            shared | {"snr_db": float(snr_db), "ebn0_db": snr_db - 3.0} | point
            for snr_db, point in points.items()
        ]
        write_shard(self.folder, table, f"{next(self._numbers):06}.parquet", table.conform(rows))
        return curve_id


@pytest.fixture
def results():
    return Results()
