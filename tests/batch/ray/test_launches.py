"""Waiting on a cloud that refuses machines. Ray's own classes put the refusal into words."""

import json
import logging
from dataclasses import asdict
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

import mimo

QUOTA = "VcpuLimitExceeded", "You have requested more vCPU capacity than your limit of 0 allows"
CAPACITY = "InsufficientInstanceCapacity", "There is no Spot capacity available"


class Cloud:
    """A clock, and the status of an autoscaler that tries to launch every 5 s."""

    def __init__(self, version, log_file):
        self.version, self.log_file = version, log_file
        self.now, self.refusal, self.failures, self.booting = 1000.0, None, [], False

    def sleep(self, seconds):
        self.now += seconds
        if self.refusal and self.now % 5 == 0:
            self.refuse(self.refusal)

    def refuse(self, reason):
        from ray.autoscaler.node_launch_exception import NodeLaunchException
        from ray.autoscaler.v2.instance_manager import node_provider

        error = NodeLaunchException(*reason, None)
        adapter, logger = Mock(), node_provider.logger
        adapter._v1_provider.create_node_with_resources_and_labels.side_effect = error
        config = adapter._config_reader.get_cached_autoscaling_config()
        config.get_cloud_node_config.return_value = config.get_config.return_value = {}
        with pytest.MonkeyPatch.context() as patch, self.log_file.open("a") as file:
            patch.setattr(logger, "info", lambda line: print(line, file=file))
            node_provider.NodeProviderAdapter._launch_nodes_by_type(
                adapter, "gpu", 1, f"id-{self.now:.0f}"
            )
        (wrapped,) = adapter._errors_queue.put.call_args.args
        self.failures.append((int(self.now), error, f"launch failed with {wrapped}"))
        if self.version == 1:
            self.log_file.unlink()

    def status_v1(self, key):
        from ray.autoscaler._private import node_provider_availability_tracker as availability

        tracker = availability.NodeProviderAvailabilityTracker(lambda: self.now)
        tracker.update_node_availability("cpu", self.now, None)
        for when, error, _ in self.failures[-1:]:
            tracker.update_node_availability("gpu", when, error)
        report = {
            "pending_launches": {"gpu": 1} if self.refusal else {},
            "pending_nodes": ["one"] * self.booting,
            "node_availability_summary": asdict(tracker.summary()),
        }
        return json.dumps({"autoscaler_report": report})

    def status_v2(self, address):
        from ray.autoscaler.v2.schema import ClusterStatus, LaunchRequest

        failed = [
            LaunchRequest("g6.xlarge", "gpu", 1, LaunchRequest.Status.FAILED, when, when, details)
            for when, _, details in self.failures
        ]
        return ClusterStatus(
            pending_launches=["one"] * bool(self.refusal),
            pending_nodes=["one"] * self.booting,
            failed_launches=failed,
        )

    def wait(self, match):
        """Return the seconds until the run gives up."""
        from mimo.batch.ray.resources import wait_for

        began = self.now
        with pytest.raises(mimo.RunError, match=match):
            wait_for(0, 1)
        return self.now - began


@pytest.fixture(params=[1, 2])
def cloud(request, monkeypatch, tmp_path):
    from mimo.batch.ray import internals, resources

    cloud = Cloud(request.param, tmp_path / "monitor.log")
    monkeypatch.delenv("MIMO_WAIT_SECONDS", raising=False)
    monkeypatch.setattr(resources, "BOOT_SECONDS", 120)
    monkeypatch.setattr("ray.autoscaler.v2.utils.is_autoscaler_v2", lambda: cloud.version == 2)
    monkeypatch.setattr("ray.autoscaler.v2.sdk.get_cluster_status", cloud.status_v2)
    monkeypatch.setattr("ray.get_runtime_context", Mock())
    monkeypatch.setattr("ray.cluster_resources", dict)
    monkeypatch.setattr(internals, "get_value", cloud.status_v1)
    monkeypatch.setattr(internals, "logs_folder", lambda: tmp_path)
    clock = SimpleNamespace(monotonic=lambda: cloud.now, sleep=cloud.sleep)
    monkeypatch.setattr(resources, "time", clock)
    for name in "placement_group", "remove_placement_group":
        monkeypatch.setattr(resources, name, Mock())
    return cloud


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_quota_is_named_once_and_ends_the_wait_early(cloud, caplog):
    cloud.refusal = QUOTA
    assert cloud.wait(match="VcpuLimitExceeded.*quota raised") < 40
    (warning,) = warnings(caplog)
    assert "'gpu'" in warning
    assert QUOTA[1] in warning


def test_a_lack_of_capacity_is_named_and_waited_out(cloud, caplog):
    cloud.refusal = CAPACITY
    assert cloud.wait(match="still lacks.*no Spot capacity") > 120
    assert len(warnings(caplog)) == 1


def test_a_machine_within_the_quota_is_waited_for(cloud):
    cloud.refusal, cloud.booting = QUOTA, True
    assert cloud.wait(match="still lacks") > 120


@pytest.mark.parametrize("old", [QUOTA, CAPACITY])
def test_failures_from_before_the_run_are_ignored(cloud, caplog, old):
    cloud.refuse(old)
    assert cloud.wait(match="for 30 s. Ask for less") < 31
    assert not warnings(caplog)
