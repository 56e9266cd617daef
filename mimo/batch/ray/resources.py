"""Waiting for a cluster to gain CPUs or GPUs, for as long as it may."""

import logging
import math
import os
import re
import time

import ray
from ray.util.placement_group import placement_group, remove_placement_group

from mimo.batch.ray import internals
from mimo.errors import RunError, SpecError

IDLE_SECONDS = 30.0  # Several turns of an autoscaler's loop, or a Slurm node's start.
BOOT_SECONDS = 1200.0  # A cloud machine boots and installs the package in a few minutes.
OVER_QUOTA = re.compile(r"(Vcpu|Instance)LimitExceeded|MaxSpotInstanceCountExceeded|(?i:quota)")
REQUEST_ID = re.compile(r" with request id [\w-]+")  # It would make each attempt's message new.

log = logging.getLogger(__name__)


def lacking(cpus: float, gpus: float) -> str:
    """What the cluster does not have, in words. Empty if it has all."""
    present = ray.cluster_resources()
    return " and ".join(
        f"{wanted - present.get(name, 0):g} of the {wanted:g} {name}s needed"
        for name, wanted in (("CPU", cpus), ("GPU", gpus))
        if present.get(name, 0) < wanted
    )


def wait_for(cpus: float, gpus: float) -> None:
    """Ask for these resources, and wait while there is a sign that they are coming."""
    idle_seconds = _idle_seconds()
    log.info("Waiting for the cluster to gain %s.", lacking(cpus, gpus))
    seen, reasons = set(internals.launches().failures), list[str]()  # Those are of earlier runs.
    # Unlike `request_resources`, this demand dies with the driver, and so does its bill.
    demand = placement_group([{"CPU": 1}] * math.ceil(cpus) + [{"GPU": 1}] * math.ceil(gpus))
    began = hopeful = time.monotonic()
    try:
        while missing := lacking(cpus, gpus):
            now, launches = time.monotonic(), internals.launches()
            failed = launches.failures.keys() - seen
            seen |= failed
            for kind, when in sorted(failed):
                reason = internals.logged_launch_failure(kind) or launches.failures[kind, when]
                text = f"Ray could not start a '{kind}' machine: {reason.rstrip('.')}."
                text = REQUEST_ID.sub("", text)
                if text not in reasons:
                    log.warning(text)
                    reasons.append(text)
            # Ray tries again, which may help against a lack of capacity but not against a quota.
            over_quota = any(map(OVER_QUOTA.search, reasons))
            if launches.booting or ((launches.requested or failed) and not over_quota):
                hopeful = now
            if now - hopeful > idle_seconds:
                advice = "Have that quota raised" if over_quota else "Ask for less, add machines"
                raise RunError(
                    f"The cluster lacks {missing}, and has started no machine for "
                    f"{idle_seconds:g} s. {' '.join([*reasons, advice])}, or set "
                    "MIMO_WAIT_SECONDS to wait longer."
                )
            if now - began > max(BOOT_SECONDS, idle_seconds):
                why = " ".join(reasons) or "`ray status` tells why its machines do not start."
                raise RunError(
                    f"After {now - began:.0f} s the cluster still lacks {missing}. {why}"
                )
            time.sleep(0.5)
    finally:
        remove_placement_group(demand)


def _idle_seconds() -> float:
    text = os.environ.get("MIMO_WAIT_SECONDS")
    if text and not text.isdecimal():
        raise SpecError(f"MIMO_WAIT_SECONDS is {text!r}. Give a whole number of seconds.")
    return float(text or IDLE_SECONDS)
