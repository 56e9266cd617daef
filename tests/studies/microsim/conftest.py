from tests.microsim.conftest import evaluated, gate_files, gates, small  # noqa: F401
