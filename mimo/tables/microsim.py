"""The tables of the microsimulation study. A verdict is stored as "first" or "second"."""

import pyarrow as pa

from mimo.batch.job import Table
from mimo.microsim.features import MEASURES

SIDES = ("first", "second")
MEASURED = [f"{side}_{measure}" for measure in MEASURES for side in SIDES]

_NUMBERS = pa.list_(pa.float64())

# A row is a range of frames of one code, at all SNRs. These hundreds of random codes are kept
# apart from the curves that users asked for.
BASELINES = Table(
    "microsim_baselines",
    {
        "curve_id": "string",
        "generator": "string",
        "psk": "int64",
        "rx": "int64",
        "seed": "int64",
        "purpose": "string",
        "snr_db": _NUMBERS,
        "bits": "int64",
        "bit_errors": pa.list_(pa.int64()),
    },
    key=("curve_id",),
    sums=("bits", "bit_errors"),
)

# A row is one voted competition; `start` numbers the pair's channels.
FEATURES = Table(
    "microsim_features",
    {
        "pair_id": "string",
        "first": "string",
        "second": "string",
        "psk": "int64",
        "rx": "int64",
        "snr": "string",
        "seed": "int64",
        "reference_frames": "int64",
        "channel_real": _NUMBERS,
        "channel_imag": _NUMBERS,
        **dict.fromkeys(MEASURED, "float64"),
        "first_spectrum": _NUMBERS,
        "second_spectrum": _NUMBERS,
        "vote": "string",
        "reference": "string",
        "agrees": "bool",
    },
    key=("pair_id",),
)

# A row is one fitted gate.
GATES = Table(
    "microsim_gates",
    {
        "gate_id": "string",
        "gate": "string",
        "scope": "string",
        "champions": "string",
        "seed": "int64",
        "rows": "int64",
        "pairs": "int64",
        "agreement": "float64",
        "split_by_row": "float64",
        "split_by_pair": "float64",
        "iterations": "int64",
    },
    key=(),
)

# A row is a range of pairs of random codes: on how many a gate gave a verdict, and a right one.
ACCURACY = Table(
    "microsim_accuracy",
    {
        "accuracy_id": "string",
        "gate_id": "string",
        "max_trials": "int64",
        "verdicts": "int64",
        "right": "int64",
    },
    key=("accuracy_id",),
    sums=("verdicts", "right"),
)

# A row is one pair judged by one method; `start` numbers the case's pairs, and `seconds` is the
# CPU time of judging it once. Both verdicts name a code by its column here, and are null where a
# gate accepted no vote.
VERDICTS = Table(
    "microsim_verdicts",
    {
        "case_id": "string",
        "method": "string",
        "evaluation_id": "string",
        "gate_id": "string",
        "case": "string",
        "scope": "string",
        "rx": "int64",
        "snr": "string",
        "seed": "int64",
        "reference_frames": "int64",
        "long_frames": "int64",
        "max_trials": "int64",
        "first": "string",
        "second": "string",
        "verdict": "string",
        "verdict_swapped": "string",
        "reference": "string",
        "reference_long": "string",
        "trials": "int64",
    },
    key=("case_id", "method"),
)

# A row is one competition, on a channel that is "random" or was accepted by the gate named.
EXAMPLES = Table(
    "microsim_examples",
    {
        "evaluation_id": "string",
        "channel": "string",
        "first": "string",
        "second": "string",
        "trials": "int64",
        "vote": "string",
        "reference": "string",
        "snr_db": _NUMBERS,
        "first_ber": _NUMBERS,
        "second_ber": _NUMBERS,
    },
    key=(),
)


def verdict_name(first_wins: bool | None) -> str | None:
    """Spell a verdict as these tables do."""
    return None if first_wins is None else "first" if first_wins else "second"
