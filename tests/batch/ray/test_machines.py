"""A private Ray on a machine with no /tmp and two cards, which are only numbers to Ray."""

import json
import os
import subprocess
import sys

PROGRAM = """
import json, os, sys, tempfile
import mimo
from mimo.batch.ray import local


class Cards(mimo.Job):
    columns = {"curve_id": "string", "snr_db": "float64", "card": "int64"}
    table = mimo.Table("cards", columns, sums=("card",))
    gpus = 1

    def points(self):
        return [("a", 0.0)]

    def run(self, points, trials):
        # As CUDA does, keep to what the process's first task could see.
        card = vars(sys).setdefault("card", int(os.environ["CUDA_VISIBLE_DEVICES"]))
        return [{"curve_id": "a", "snr_db": 0.0, "card": card}]


class Occupant:
    def card(self):
        return int(os.environ["CUDA_VISIBLE_DEVICES"])


local.SHORT_FOLDER = "/no/such/folder"
with local.private_ray(cpus=2):
    import ray
    from mimo.batch.ray import internals, tasks

    tasks.ATTEMPTS = 1  # A worker that makes way has not died.
    # An environment of their own keeps the occupants from taking over our worker.
    own = {"env_vars": {"OTHER": "1"}}
    Occupant = ray.remote(num_cpus=0, num_gpus=1, runtime_env=own)(Occupant)
    pairs, occupants = [], [Occupant.remote() for _ in range(2)]
    cards = ray.get([each.card.remote() for each in occupants])
    for free in 0, 1:
        ray.kill(occupants[free])
        (row,) = mimo.collect(Cards(), frames=1, out=None, backend="ray")
        pairs.append([cards[free], row["card"]])
        if free == 0:
            ray.get((successor := Occupant.remote()).card.remote())
    print(json.dumps([pairs, str(internals.logs_folder()).startswith(tempfile.gettempdir())]))
"""


def test_a_reused_worker_uses_the_card_that_it_was_given(tmp_path):
    (tmp_path / "cards.py").write_text(PROGRAM)
    variables = {name: os.environ[name] for name in os.environ.keys() - {"CUDA_VISIBLE_DEVICES"}}
    variables |= {"RAY_OVERRIDE_RESOURCES": '{"GPU": 2}', "RAY_kill_idle_workers_interval_ms": "0"}
    ended = subprocess.run(
        [sys.executable, "cards.py"], env=variables, capture_output=True, text=True, timeout=180
    )
    assert ended.returncode == 0, ended.stderr
    pairs, is_in_the_systems_folder = json.loads(ended.stdout.splitlines()[-1])
    assert sorted(pairs) == [[0, 0], [1, 1]]
    assert is_in_the_systems_folder
