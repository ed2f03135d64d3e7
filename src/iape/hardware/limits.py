"""How much memory and processor time this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import jax
import psutil

from iape.errors import InputError
from iape.hardware.machine import local_device
from iape.hardware.sharding import Layout

BYTES_AN_EPISODE = 600
CONTROL_GROUPS, OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
Needs = dict[tuple[str, str], float]  # Bytes, by what they are for and how to need fewer.


class Room(NamedTuple):
    """What one run may use."""

    platform: str
    devices: int
    size: float  # In bytes.

    @staticmethod
    def of(layout: Layout) -> "Room":
        device, count = local_device(layout.devices), len(layout.devices)
        if device.platform == "cpu":
            return Room("cpu", count, host_bytes() * jax.process_count())
        each = (device.memory_stats() or {}).get("bytes_limit", math.inf)
        return Room(device.platform, count, each * count)


def check_evaluation(episodes: int, num_actions: int, layout: Layout) -> None:
    refuse_beyond("this evaluation", for_evaluation(episodes, num_actions), Room.of(layout).size)


def refuse_beyond(subject: str, needs: Needs, available: float) -> None:
    if sum(needs.values()) > available:
        (what, advice), largest = max(needs.items(), key=lambda need: need[1])
        share = f", {largest / 1e9:,.1f} of them" if len(needs) > 1 else ""
        raise InputError(
            f"{subject} takes about {sum(needs.values()) / 1e9:,.1f} GB{share} for {what}, "
            f"but there is {available / 1e9:,.1f} GB of memory: {advice}"
        )


def for_evaluation(episodes: int, num_actions: int) -> Needs:
    size = episodes * (BYTES_AN_EPISODE + 16 * num_actions)
    return {("the episodes' results", "evaluate fewer levels or --episodes"): size}


def host_bytes() -> float:
    """Within the limits of `ulimit`, of a container and of a SLURM job."""
    limits = [psutil.virtual_memory().total]
    if hasattr(psutil, "RLIMIT_AS"):
        soft = (psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA))
        limits += [limit for limit in soft if limit != psutil.RLIM_INFINITY]
    if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE") or 0):
        limits.append(megabytes * 2**20)
    limits += [size for size, *_ in _limits("memory", "memory.max", "memory.limit_in_bytes")]
    return min(limits)


def cpu_quota() -> float:
    """How many cores' worth of time a container allows, however many it shows."""
    found = _limits("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min((quota / period for quota, period in found if quota > 0), default=math.inf)


def _limits(controller: str, name: str, *old_names: str) -> Iterator[list[int]]:
    """The numbers in that file of each control group that holds us, in version 2 or version 1."""
    lines = OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []
    for own in (Path(line.split(":", 2)[2].lstrip("/")) for line in lines):
        for group in (own, *own.parents):
            for paths in ([group / name], [controller / group / old for old in old_names]):
                with suppress(OSError, ValueError):  # No such file, or "max".
                    yield [int(n) for p in paths for n in (CONTROL_GROUPS / p).read_text().split()]
