import importlib
import pickle
import subprocess
import sys
from pathlib import Path

import mimo

JOB = """
import threading
import mimo

LOCK, UNSET, SCALE = threading.Lock(), object(), 1

class Scaled(mimo.Job):
    table = mimo.Table("scaled", {"x": "int64", "total": "int64"}, key=("x",), sums=("total",))

    def points(self):
        return [(0,)]

    def run(self, points, trials, unset=UNSET):
        from job_parts.step import STEP
        with LOCK:
            return [{"x": 0, "total": len(trials) * SCALE * STEP * (unset is UNSET)}]
"""


def own_job(monkeypatch):
    Path("mine/job_parts").mkdir(parents=True)
    Path("mine/job_parts/step.py").write_text("STEP = 3")
    Path("mine/scaled_job.py").write_text(JOB)
    monkeypatch.syspath_prepend(Path("mine").absolute())
    for name in "scaled_job", "job_parts", "job_parts.step":
        sys.modules.pop(name, None)
    module = importlib.import_module("scaled_job")
    module.SCALE = 7
    return module.Scaled()


def test_workers_get_a_jobs_modules_with_the_values_that_the_program_set(ray_cluster, monkeypatch):
    assert mimo.collect(own_job(monkeypatch), frames=10, backend="ray")[0]["total"] == 210


def test_a_job_runs_where_none_of_its_files_are(ray_cluster, monkeypatch):
    from mimo.batch.ray.pickling import pickle_job

    sent = pickle.dumps(pickle_job(own_job(monkeypatch)))
    Path("mine").rename("moved")
    script = """
import pickle, sys
from mimo.batch.ray.pickling import unpickle_job
modules, pickled = pickle.load(sys.stdin.buffer)
with modules.running():
    rows = unpickle_job(pickled).run([(0,)], range(10))
print(rows[0]["total"])
"""
    assert subprocess.check_output([sys.executable, "-c", script], input=sent) == b"210\n"
