"""Waiting for a cluster to gain CPUs or GPUs, for as long as it may."""

import logging
import math
import os
import time

import ray
from ray.util.placement_group import placement_group, remove_placement_group

from mimo.batch.ray.internals import is_starting_machines
from mimo.errors import RunError, SpecError

IDLE_SECONDS = 30.0  # Several turns of an autoscaler's loop, or a Slurm node's start.
BOOT_SECONDS = 1200.0  # A cloud machine boots and installs the package in a few minutes.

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
    # Unlike `request_resources`, this demand dies with the driver, and so does its bill.
    demand = placement_group([{"CPU": 1}] * math.ceil(cpus) + [{"GPU": 1}] * math.ceil(gpus))
    began = hopeful = time.monotonic()
    try:
        while missing := lacking(cpus, gpus):
            now = time.monotonic()
            if is_starting_machines():
                hopeful = now
            if now - hopeful > idle_seconds:
                raise RunError(
                    f"The cluster lacks {missing}, and has started no machine for "
                    f"{idle_seconds:g} s. Ask for less, add machines, or set MIMO_WAIT_SECONDS to "
                    "wait longer."
                )
            if now - began > max(BOOT_SECONDS, idle_seconds):
                raise RunError(
                    f"After {now - began:.0f} s the cluster still lacks {missing}. `ray status` "
                    "tells why its machines do not start."
                )
            time.sleep(0.5)
    finally:
        remove_placement_group(demand)


def _idle_seconds() -> float:
    text = os.environ.get("MIMO_WAIT_SECONDS")
    if text and not text.isdecimal():
        raise SpecError(f"MIMO_WAIT_SECONDS is {text!r}. Give a whole number of seconds.")
    return float(text or IDLE_SECONDS)
