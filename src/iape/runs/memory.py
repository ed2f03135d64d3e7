"""Whether a run fits in the memory that it may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import psutil

from iape.environment import Environment
from iape.envs.batching import size_in_bytes
from iape.errors import InputError
from iape.runs.build import Experiment
from iape.runs.machine import local_device
from iape.training.sharding import Layout

USERS_ACTIVATION_BYTES = (
    8  # For each entry of an observation. All else in their encoder is unknown.
)
BYTES_A_UNIT, BYTES_A_STEP, BYTES_A_GAME, BYTES_AN_EPISODE = 64, 48, 8192, 600
# The weights, their gradient and update, two moments, and a checkpoint's copy of three of those.
WEIGHT_COPIES = 8
BYTES_A_PROCESS = 1.5e9  # JAX and its compiler.
SMALL_RUN_BYTES = 1e9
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


def check_memory(experiment: Experiment, room: Room) -> float:
    """Returns how many such runs would fit, each in a process of its own."""
    needs = _needs(experiment, room)
    _refuse("this run", needs, room.size)
    return room.size / (sum(needs.values()) + BYTES_A_PROCESS)


def check_side_by_side(experiment: Experiment, room: Room, workers: int, together: int) -> None:
    """For that many processes in one room, each with that many seeds of the run."""
    each = together * sum(_needs(experiment, room).values()) + BYTES_A_PROCESS * (workers > 1)
    what = f"{workers} workers with {together} seeds each", "lower --workers or --seeds-together"
    _refuse("this study", {what: workers * each}, room.size)


def check_evaluation(episodes: int, num_actions: int, layout: Layout) -> None:
    _refuse("this evaluation", _for_evaluation(episodes, num_actions), Room.of(layout).size)


def _refuse(subject: str, needs: Needs, available: float) -> None:
    if sum(needs.values()) > available:
        (what, advice), largest = max(needs.items(), key=lambda need: need[1])
        share = f", {largest / 1e9:,.1f} of them" if len(needs) > 1 else ""
        raise InputError(
            f"{subject} takes about {sum(needs.values()) / 1e9:,.1f} GB{share} for {what}, "
            f"but there is {available / 1e9:,.1f} GB of memory: {advice}"
        )


def _for_evaluation(episodes: int, num_actions: int) -> Needs:
    size = episodes * (BYTES_AN_EPISODE + 16 * num_actions)
    return {("the episodes' results", "evaluate fewer levels or --episodes"): size}


def is_small(experiment: Experiment, room: Room) -> bool:
    """Whether it would leave an accelerator mostly idle."""
    return sum(_needs(experiment, room).values()) <= SMALL_RUN_BYTES * room.devices


def _needs(experiment: Experiment, room: Room) -> Needs:
    devices = room.devices
    settings, env, plan = experiment.settings, experiment.env, experiment.plan
    spec, sizes = env.spec, "lower --num-envs, --rollout or --minibatch"
    units = settings.encoder_units * settings.encoder_layers + settings.heads * env.num_actions
    units += plan.network.memory_units or 0
    a_step = spec.size * getattr(plan.network.encoder, "activation_bytes", USERS_ACTIVATION_BYTES)
    a_step *= settings.encoder_width
    a_step += BYTES_A_UNIT * units + 16 * min(settings.n, settings.rollout)
    frames = spec.size * np.dtype(spec.dtype).itemsize * (2 + plan.cutout if plan.bonus else 1)
    a_game = BYTES_A_GAME + 3 * size_in_bytes(plan.bonus and plan.bonus.blank_carry(1))
    tables = 0
    if isinstance(env, Environment):
        a_game += 3 * size_in_bytes(jax.eval_shape(env.reset, np.int32(0)))
        batch = experiment.loop(room.platform).batch
        kept = batch.kept_bytes()
        a_game += 0 if kept else batch.stock_bytes(settings.rollout) // settings.num_envs
        tables = size_in_bytes(env.tables()) + kept
    weights = size_in_bytes(experiment.variable_shapes())
    repeats = settings.episodes + settings.heads * settings.evaluate_heads * (settings.heads > 1)
    episodes = repeats * sum(levels.size for levels in settings.ranges.values())
    return {
        ("a rollout", sizes): settings.rollout_steps * (frames + BYTES_A_STEP)
        + settings.num_envs * a_game,
        ("an update", sizes): settings.minibatch * (settings.rollout + 1) * a_step,
        ("the weights", "lower --memory-units, --encoder-units or --heads"): WEIGHT_COPIES
        * weights
        * devices,
        ("the game's images and levels", "choose another --mode or --observation"): tables
        * (1 + devices),
        **_for_evaluation(episodes, env.num_actions),
    }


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
