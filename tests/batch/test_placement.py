import os
from functools import partial
from pathlib import Path

import pytest

from mimo.batch import placement

V1 = "5:memory:/other\n4:cpu,cpuacct:/pod/box\n0::/"


@pytest.mark.parametrize(
    ("listing", "files", "cores"),
    [
        (None, {}, 64),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "400000 100000"}, 4),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/a", {"b/cpu.max": "100000 100000"}, 64),
        (V1, {"cpu/pod/cpu.cfs_quota_us": "100000", "cpu/pod/cpu.cfs_period_us": "50000"}, 2),
        # Docker lists the host's path, but mounts the container's own group as the root.
        (V1, {"cpu/cpu.cfs_quota_us": "600000", "cpu/cpu.cfs_period_us": "100000"}, 6),
        (V1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_cores_are_limited_by_every_enclosing_cgroup(monkeypatch, listing, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": listing} if listing else {})).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(placement, "cpu_quotas", partial(placement.cpu_quotas, Path.cwd()))
    assert placement.local_cores() == cores
