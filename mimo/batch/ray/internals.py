"""Every name that we use and Ray does not promise to keep. Check these when Ray is upgraded."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import ray
from ray._private import ray_constants, services
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.experimental import internal_kv

TEMP_DIR_OPTION = "_temp_dir"  # Of `ray.init`.

heads_of_this_machine = services.find_gcs_addresses
resolve_address = services.canonicalize_bootstrap_address
# The head's key-value store.
put_value, get_value = internal_kv._internal_kv_put, internal_kv._internal_kv_get
delete_value = internal_kv._internal_kv_del


def logs_folder() -> Path:
    """Where this node's Ray keeps its logs."""
    return Path(ray._private.worker._global_node.get_logs_dir_path())


def reread_settings() -> None:
    """Ray reads these once, and the user's program may use it before us or after."""
    ray_constants.ENABLE_RAY_CLUSTER = ray_constants.env_bool(
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, not ray_constants.IS_WINDOWS_OR_OSX
    )
    AuthenticationTokenLoader.instance().reset_cache()


class Launches(NamedTuple):
    """What the autoscaler is doing.

    Attributes:
        requested: Whether it is asking the cloud for machines.
        booting: Whether machines have been granted and are starting.
        failures: The reason for each failure that it remembers, by node type and time.
    """

    requested: bool
    booting: bool
    failures: dict[tuple[str, float], str]


def launches() -> Launches:
    """Read what `ray status` reads. Ray has two autoscalers, which report in different places."""
    from ray.autoscaler.v2.sdk import get_cluster_status
    from ray.autoscaler.v2.utils import is_autoscaler_v2

    if is_autoscaler_v2():
        status = get_cluster_status(ray.get_runtime_context().gcs_address)
        failures = {
            (each.ray_node_type_name, each.failed_ts_s): each.details
            for each in status.failed_launches
        }
        return Launches(bool(status.pending_launches), bool(status.pending_nodes), failures)
    status = json.loads(get_value(ray_constants.DEBUG_AUTOSCALING_STATUS) or "{}")
    report = status.get("autoscaler_report") or {}
    records = report.get("node_availability_summary", {}).get("node_availabilities", {})
    failures = {
        (kind, record["last_checked_timestamp"]): "{category}: {description}".format(**why)
        for kind, record in records.items()
        if (why := record["unavailable_node_information"])
    }
    requested, booting = (bool(report.get(key)) for key in ("pending_launches", "pending_nodes"))
    return Launches(requested, booting, failures)


def logged_launch_failure(node_type: str) -> str:
    """The newer autoscaler's status leaves out the cloud's reason, which only the head logs."""
    file = logs_folder() / ray_constants.MONITOR_LOG_FILE_NAME
    text = file.read_text("utf-8", "replace") if file.exists() else ""
    found = re.findall(rf"Failed to launch \d+ nodes of type {re.escape(node_type)}: (.+)", text)
    return found[-1] if found else ""
