"""A CPU's cores as devices. XLA by itself gains little from a second core."""

import os

import jax
import psutil

from iape.config.settings import Settings
from iape.hardware.limits import cpu_quota
from iape.hardware.machine import largest_divisor
from iape.jax_settings import jax_has_started

MOST_DEVICES = 8  # Each makes the optimiser's whole step, and they meet at every layer.


def usable_cores() -> int:
    can_pin = hasattr(psutil.Process, "cpu_affinity")  # macOS cannot.
    cores = len(psutil.Process().cpu_affinity()) if can_pin else os.cpu_count() or 1
    return max(1, int(min(cores, cpu_quota())))


def split_pixels_over_cores(settings: Settings) -> None:
    """For a process of our own, on one host. A number of devices that the user has set stays."""
    is_set = jax.config.values["jax_num_cpu_devices"] > 0
    is_set |= "host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    sees_pixels = settings.observation == "pixels" and not settings.env.startswith("procgen:")
    if sees_pixels and not is_set and not jax_has_started():
        most = min(usable_cores(), MOST_DEVICES)
        jax.config.update("jax_num_cpu_devices", largest_divisor(settings.minibatch, most))
