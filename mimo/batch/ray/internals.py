"""Every name that we use and Ray does not promise to keep. Check these when Ray is upgraded."""

import json
from pathlib import Path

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


def is_starting_machines() -> bool:
    """Read what `ray status` reads. Ray has two autoscalers, which report in different places."""
    from ray.autoscaler.v2.sdk import get_cluster_status
    from ray.autoscaler.v2.utils import is_autoscaler_v2

    if is_autoscaler_v2():
        status = get_cluster_status(ray.get_runtime_context().gcs_address)
        # A failed launch, for want of spot capacity say, is tried again.
        return bool(status.pending_launches or status.pending_nodes or status.failed_launches)
    status = json.loads(get_value(ray_constants.DEBUG_AUTOSCALING_STATUS) or "{}")
    report = status.get("autoscaler_report") or {}
    return bool(report.get("pending_launches") or report.get("pending_nodes"))
