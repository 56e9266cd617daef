import os

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from mimo.batch.ray.local import private_ray
from mimo.cli.app import build_app

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

os.environ.pop("RAY_ADDRESS", None)
os.environ.pop("MIMO_OUT", None)
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.update(RAY_worker_niceness="0")  # Or on a busy machine the workers would crawl.


@pytest.fixture(autouse=True)
def _work_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def ray_cluster():
    """One private Ray, which every study called with backend="ray" then uses."""
    with private_ray(cpus=2):
        yield


@pytest.fixture
def cli():
    """Run the command line in this process."""

    def invoke(*arguments):
        words = [str(argument) for argument in arguments]
        return CliRunner().invoke(build_app(words), words, catch_exceptions=False)

    return invoke
