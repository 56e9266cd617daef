from pathlib import Path

import pytest

from mimo.microsim.gate import Gate
from mimo.studies.microsim.cases import microsim_evaluate
from mimo.studies.microsim.gates import microsim_fit


@pytest.fixture(scope="session")
def small():
    """A small training set."""
    return {"opponents": 12, "channels": 20, "frames": 200, "backend": "inline"}


@pytest.fixture(scope="session")
def evaluated(small, tmp_path_factory):
    """A small evaluation and its folder. Tests that write work on a copy."""
    out = tmp_path_factory.mktemp("microsim")
    return microsim_evaluate(pairs=8, long_frames=400, out=out, **small), out


@pytest.fixture(scope="session")
def gate_files(small, evaluated):
    kinds = ("paper", "symmetric")
    return {kind: Path(microsim_fit(gate=kind, out=evaluated[1], **small).model) for kind in kinds}


@pytest.fixture(scope="session")
def gates(gate_files):
    return {kind: Gate.from_bytes(file.read_bytes(), kind) for kind, file in gate_files.items()}
