"""Which devices a run uses, and whether it fits in their memory."""

import math
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
import psutil

from iape.errors import InputError, choose
from iape.observations import ObservationSpec
from iape.runs.settings import Settings
from iape.training.sharding import Layout

PLATFORMS = ("auto", "cpu", "gpu", "tpu")
# Rough bytes kept for the backward pass, for each entry of an observation.
ACTIVATION_BYTES = {"impala": 130, "small": 20, "dense": 8}
BYTES_A_UNIT = 64
BYTES_A_STEP = 48
BYTES_A_GAME = 8192


def find_devices(platform: str = "auto") -> list[Any]:
    """Every process's devices of that platform. Asking for one that is absent is an error."""
    platform = choose("--platform", "gpu" if platform.lower() == "cuda" else platform, PLATFORMS)
    try:
        return list(jax.devices(None if platform == "auto" else platform))
    except RuntimeError as error:
        raise InputError(
            f"--platform {platform} was asked for, but JAX finds no such device on this machine"
        ) from error


def local_device(devices: list[Any]) -> Any:
    return next(device for device in devices if device.process_index == jax.process_index())


def make_layout(settings: Settings, devices: list[Any]) -> Layout:
    """On one host, as many devices as divide a minibatch. Several hosts must use them all."""
    if jax.process_count() > 1 and settings.minibatch % len(devices):
        raise InputError(
            f"--minibatch {settings.minibatch} must be a multiple of the {len(devices)} devices"
        )
    used = max(count for count in range(1, len(devices) + 1) if settings.minibatch % count == 0)
    return Layout(devices[:used])


def describe(devices: list[Any], used: int) -> str:
    text = f"Devices: {len(devices)} x {devices[0].device_kind} ({devices[0].platform})"
    if jax.process_count() > 1:
        text += f" on {jax.process_count()} hosts"
    if used < len(devices):
        text += f", of which {used} in use (--minibatch must be a multiple of the number used)"
    return text


def join_hosts(coordinator: str | None, num_processes: int | None, process_id: int | None) -> None:
    """`coordinator` is process 0's HOST:PORT, or `auto` on SLURM or a TPU pod."""
    if coordinator is None:
        if num_processes is not None or process_id is not None:
            raise InputError("--num-processes and --process-id need --coordinator HOST:PORT")
    elif coordinator == "auto":
        jax.distributed.initialize()
    elif num_processes is None or process_id is None or not 0 <= process_id < num_processes:
        raise InputError(
            f"--coordinator {coordinator} needs --num-processes N "
            "and a --process-id from 0 to N - 1"
        )
    else:
        jax.distributed.initialize(
            coordinator,
            num_processes,
            process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator,
        )


def use_compile_cache() -> None:
    """JAX's own JAX_COMPILATION_CACHE_DIR and JAX_ENABLE_COMPILATION_CACHE take precedence."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(root / "iape" / "jax"))


def check_memory(
    settings: Settings, spec: ObservationSpec, num_actions: int, layout: Layout
) -> None:
    frame = spec.size * np.dtype(spec.dtype).itemsize
    rollout = settings.rollout_steps * (frame + BYTES_A_STEP) + settings.num_envs * BYTES_A_GAME
    units = settings.memory_units + settings.encoder_units + settings.heads * num_actions
    a_step = spec.size * ACTIVATION_BYTES[settings.encoder] + BYTES_A_UNIT * units
    a_step += 16 * min(settings.n, settings.rollout)
    update = settings.minibatch * (settings.rollout + 1) * a_step
    available = _memory(layout)
    if rollout + update > available:
        raise InputError(
            f"--num-envs {settings.num_envs} and --rollout {settings.rollout} make a rollout of "
            f"{rollout / 1e9:,.1f} GB, and an update on --minibatch {settings.minibatch} takes "
            f"about {update / 1e9:,.1f} GB more, but there is {available / 1e9:,.1f} GB of memory: "
            "lower --num-envs, --rollout or --minibatch"
        )


def _memory(layout: Layout) -> float:
    device = local_device(layout.devices)
    if device.platform == "cpu":
        return psutil.virtual_memory().total * jax.process_count()
    return (device.memory_stats() or {}).get("bytes_limit", math.inf) * len(layout.devices)
