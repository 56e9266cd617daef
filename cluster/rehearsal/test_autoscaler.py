"""The node types of cluster.yaml, shrunk to one core, under Ray's fake cloud."""

import json

import pytest
import yaml

from cluster.rehearsal.hosts import REPOSITORY, Host
from tests.faults.dice import clean_counts, printed_counts

DICE = "RAY_ADDRESS=auto python jobs/dice.py --seconds-per-block=0.001"
FAKE_HEAD = "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"  # Fixed by the provider.
LIST_NODES = """
import json, ray
ray.init(address="auto")
print("nodes:", json.dumps([node["Resources"] for node in ray.nodes() if node["Alive"]]))
"""


def fake_config():
    config = yaml.safe_load((REPOSITORY / "cluster.yaml").read_text())
    kinds = {
        name: {
            "resources": {key: min(count, 1) for key, count in kind["resources"].items()},
            "max_workers": {"head": 0, "cpu": 2, "gpu": 1}[name],
            "node_config": {},
        }
        for name, kind in config["available_node_types"].items()
    }
    kinds["ray.head.default"] = kinds.pop("head")
    return config | {
        "idle_timeout_minutes": 60,
        "file_mounts": {},
        "cluster_synced_files": [],
        "initialization_commands": [],
        "provider": {
            # Ray's wheel lacks the defaults that the type fake_multinode would load.
            "type": "external",
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": kinds,
    }


@pytest.fixture(scope="module")
def cloud(disks, switch):
    host = Host("cloud", disks, switch)
    host.check_out()
    (host.home / "ray_bootstrap_config.yaml").write_text(json.dumps(fake_config()))
    (host.home / "list_nodes.py").write_text(LIST_NODES)
    host.run(
        "ray get-auth-token --generate >/dev/null;"
        "RAY_FAKE_CLUSTER=1 RAY_enable_autoscaler_v2=1 AUTOSCALER_UPDATE_INTERVAL_S=1"
        f" RAY_CLOUD_INSTANCE_ID={FAKE_HEAD} RAY_OVERRIDE_NODE_ID_FOR_TESTING={FAKE_HEAD}"
        " ray start --head --num-cpus=0 --include-dashboard=false"
        " --autoscaling-config=~/ray_bootstrap_config.yaml"
    )
    yield host
    host.kill()


def machines(host):
    """(CPUs, GPUs) of each node."""
    listed = json.loads(host.run("python list_nodes.py").stdout.partition("nodes:")[2])
    return sorted((node.get("CPU", 0), node.get("GPU", 0)) for node in listed)


def test_a_job_brings_up_workers_of_the_kind_it_needs_from_zero(cloud):
    assert machines(cloud) == [(0, 0)]

    cloud.hold_tasks()
    driver = cloud.start(f"{DICE} --out=on-cpus")
    cloud.wait_for_tasks(driver, count=2)  # The second worker comes only for work that is waiting.
    cloud.release_tasks()
    assert printed_counts(driver.finish().stdout) == clean_counts()
    assert machines(cloud) == [(0, 0), (1, 0), (1, 0)]

    assert printed_counts(cloud.run(f"{DICE} --out=on-gpus --gpus=1").stdout) == clean_counts()
    assert machines(cloud) == [(0, 0), (0, 1), (1, 0), (1, 0)]


def test_more_gpus_than_the_config_allows_are_refused(cloud):
    refused = cloud.run(f"MIMO_WAIT_SECONDS=3 {DICE} --out=too-many --gpus=2", expect=1)
    assert "of the 2 GPUs needed, and has started no machine for 3 s" in refused.stderr
