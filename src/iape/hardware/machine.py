"""Which devices and hosts a run uses."""

import importlib.util
import os
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import jax

from iape.config.settings import Settings
from iape.errors import InputError, choose, warn
from iape.hardware.sharding import Layout
from iape.jax_settings import jax_has_started

PLATFORMS = ("auto", "cpu", "gpu", "tpu")


def _platform(typed: str) -> str:
    return choose("--platform", "gpu" if typed.lower() == "cuda" else typed, PLATFORMS)


def keep_to(platform: str) -> None:
    """For a process of our own: with `cpu`, it opens no accelerator, which another may need."""
    if _platform(platform) == "cpu" and not jax_has_started():
        jax.config.update("jax_platforms", "cpu")


def may_open_accelerator(platform: str) -> bool:
    """Whether asking for devices could make this process hold one that it does not hold yet."""
    return _platform(platform) != "cpu" and not jax_has_started() and bool(_plugins())


def find_devices(platform: str = "auto") -> list[Any]:
    """Every process's devices of that platform. Asking for one that is absent is an error."""
    platform = _platform(platform)
    try:
        devices = list(jax.devices(None if platform == "auto" else platform))
    except RuntimeError as error:
        if platform == "cpu" and jax.config.values["jax_platforms"] != "cpu":
            jax.config.update("jax_platforms", "cpu")  # An accelerator failed, and is not needed.
            return find_devices(platform)
        raise InputError(
            f"--platform {platform} was asked for, but JAX finds no such device on this machine: "
            f"{error}"
        ) from error
    fell_back = platform == "auto" and devices[0].platform == "cpu"
    if fell_back and not jax.config.values["jax_platforms"] and (plugins := _plugins()):
        warn(
            f"JAX's accelerator plugin ({', '.join(plugins)}) is installed but did not start, so "
            f"this runs on the CPU. Its version must match jax {jax.__version__}; "
            "--platform cpu silences this"
        )
    return devices


def _plugins() -> list[str]:
    named = [plugin.name for plugin in entry_points(group="jax_plugins")]
    packages = ("libtpu",) if named else ("libtpu", "jax_plugins")
    return named + [name for name in packages if importlib.util.find_spec(name)]


def local_device(devices: list[Any]) -> Any:
    return next(device for device in devices if device.process_index == jax.process_index())


def make_layout(settings: Settings, devices: list[Any]) -> Layout:
    return Layout(devices[: devices_used(settings, len(devices))])


def devices_used(settings: Settings, count: int) -> int:
    """On one host, as many devices as divide a minibatch. Several hosts must use them all."""
    if jax.process_count() > 1 and settings.minibatch % count:
        raise InputError(
            f"--minibatch {settings.minibatch} must be a multiple of the {count} devices"
        )
    return largest_divisor(settings.minibatch, count)


def largest_divisor(number: int, most: int) -> int:
    return max(divisor for divisor in range(1, most + 1) if number % divisor == 0)


def describe(devices: list[Any], used: int) -> str:
    text = f"Devices: {len(devices)} x {devices[0].device_kind} ({devices[0].platform})"
    if jax.process_count() > 1:
        text += f" on {jax.process_count()} hosts"
    if used < len(devices):
        text += f", of which {used} in use (--minibatch must be a multiple of the number used)"
    return text


def join_hosts(
    coordinator: str | None,
    num_processes: int | None,
    process_id: int | None,
    bind_address: str | None = None,
    local_devices: list[int] | None = None,
) -> None:
    """`coordinator` is process 0's HOST:PORT, or `auto` on SLURM or a TPU pod."""
    bind_address = bind_address or os.environ.get("JAX_COORDINATOR_BIND_ADDRESS")
    if coordinator is None:
        if num_processes is not None or process_id is not None or local_devices:
            raise InputError(
                "--num-processes, --process-id and --local-devices need --coordinator HOST:PORT"
            )
    elif coordinator == "auto":
        jax.distributed.initialize(
            local_device_ids=local_devices, coordinator_bind_address=bind_address
        )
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
            local_devices,
            cluster_detection_method="deactivate",
            coordinator_bind_address=bind_address or coordinator,
        )


def use_compile_cache() -> None:
    """JAX's own JAX_COMPILATION_CACHE_DIR and JAX_ENABLE_COMPILATION_CACHE take precedence.

    Only process 0 writes a cache, and hosts that do not share it could wait for each other.
    """
    if jax.config.values["jax_compilation_cache_dir"] is None and jax.process_count() == 1:
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(root / "iape" / "jax"))
