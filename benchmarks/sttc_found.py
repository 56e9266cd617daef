"""The catalogue's own codes beside its published ones. About 5 minutes on one core.

    python benchmarks/sttc_found.py [NAME...]

Each code meets the best published code that has its PSK order and transmit antennas, and no more
states, on the link that it was searched for. The draws are not those of the search.
"""

import sys

import mimo
from mimo.sttc.catalogue import CATALOGUE, PROVENANCE
from mimo.sttc.design.criteria import design_criteria

TARGETS = 1e-2, 1e-5
HERE = {"backend": "inline", "out": None, "seed": 1}


def gain(ours, others, rx, fer):
    """Return the verdict against the other code that needs the least SNR."""

    def compare(other, precision_db):
        return mimo.sttc_compare(ours, other, rx=rx, fer=fer, precision_db=precision_db, **HERE)

    best = min(others, key=lambda other: compare(other, 0.5).second_snr_db)
    return compare(best, 0.15)


if __name__ == "__main__":
    found = {name for name, entry in CATALOGUE.items() if entry.provenance == PROVENANCE["found"]}
    print("| Code | Rank | Against | Gain at FER 1e-2, dB | Gain at FER 1e-5, dB |")
    print("|---|--:|---|---|---|")
    for name in sys.argv[1:] or filter(found.__contains__, CATALOGUE):
        code = CATALOGUE[name].code
        others = [
            other
            for other, entry in CATALOGUE.items()
            if other not in found
            and entry.code.states <= code.states
            and (entry.code.psk, entry.code.tx) == (code.psk, code.tx)
        ]
        verdicts = [gain(name, others, int(name[-3]), fer) for fer in TARGETS]
        against = ", ".join(dict.fromkeys(f"`{each.second}`" for each in verdicts))
        gains = (f"{v.gain_db:+.2f} ({v.gain_low:+.2f} to {v.gain_high:+.2f})" for v in verdicts)
        rank = design_criteria(code).rank
        print(f"| `{name}` | {rank} | {against} |", " | ".join(gains), "|", flush=True)
