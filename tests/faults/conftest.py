import pytest


@pytest.fixture
def traps(tmp_path):
    """The folder through which a test orders faults of `Dice`."""
    folder = tmp_path / "traps"
    folder.mkdir()
    yield folder
    (folder / "hold").unlink(missing_ok=True)  # A failed test must not block the shared Ray.
