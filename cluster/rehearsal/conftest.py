import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from cluster.rehearsal.hosts import Host, Switch
from cluster.rehearsal.store import CREDENTIALS, Store


@pytest.fixture(scope="session")
def disks(request):
    """The folder that holds every host's disk and logs. A failed rehearsal leaves it behind."""
    folder = Path(tempfile.mkdtemp(prefix="mimo-rehearsal-", dir="/tmp"))
    yield folder
    if not request.session.testsfailed:
        shutil.rmtree(folder)


@pytest.fixture(scope="session")
def switch():
    with closing(Switch()) as switch:
        yield switch


@pytest.fixture(scope="session")
def store(disks, switch):
    store = Store(disks, switch)
    yield store
    store.host.kill()


@pytest.fixture(scope="session")
def laptop(disks, switch):
    """The user's own machine, with a clone of the project."""
    host = Host("laptop", disks, switch, environment=CREDENTIALS)
    host.check_out()
    yield host
    host.kill()
