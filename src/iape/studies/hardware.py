"""What a study may run on. Only a process that computes should hold an accelerator."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import psutil

from iape.config.settings import Settings
from iape.errors import InputError
from iape.hardware import machine
from iape.hardware.limits import Room, cpu_quota
from iape.hardware.sharding import Layout


class Slot(NamedTuple):
    """What one worker may use."""

    cores: list[int] | None
    gpu: str | None


class Hardware(NamedTuple):
    platform: str
    ids: list[int]
    size: float  # The bytes of one accelerator, or of the host.
    asked: int | None = None  # How many workers.

    @property
    def splits_gpus(self) -> bool:
        """Whether there are several workers, each with one GPU."""
        return self.platform == "gpu" and (self.asked or len(self.ids)) > 1

    def room(self, settings: Settings) -> Room:
        count = 1 if self.splits_gpus else machine.devices_used(settings, len(self.ids))
        return Room(self.platform, count, self.size * (1 if self.platform == "cpu" else count))

    def in_one_room(self, workers: int) -> int:
        return -(-workers // len(self.ids)) if self.splits_gpus else workers

    def slots(self, runs_that_fit: float) -> list[Slot]:
        """By default one for each GPU, or for each core that there is time and memory for."""
        if self.platform == "tpu":
            if (self.asked or 1) > 1:
                raise InputError(
                    f"--workers {self.asked} cannot be used here: one process holds a TPU"
                )
            return [Slot(None, None)]
        if self.platform == "gpu":
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            gpus = visible.split(",") if visible else [*map(str, self.ids)]
            return [Slot(None, gpus[index % len(gpus)]) for index in range(self.asked or len(gpus))]
        can_pin = hasattr(psutil.Process, "cpu_affinity")  # macOS cannot.
        cores = psutil.Process().cpu_affinity() if can_pin else list(range(os.cpu_count() or 1))
        count = self.asked or max(1, int(min(len(cores), cpu_quota(), runs_that_fit)))
        shares = (cores[index % len(cores) :: count] for index in range(count))
        return [Slot(share if can_pin else None, None) for share in shares]


def survey(platform: str, asked: int | None = None) -> Hardware:
    devices = machine.find_devices(platform)
    size = Room.of(Layout([machine.local_device(devices)])).size
    return Hardware(devices[0].platform, [device.id for device in devices], size, asked)


def survey_from_afar(platform: str, asked: int | None) -> Hardware:
    """For the command's own process, which keeps to the CPU unless it is to compute itself."""
    machine.keep_to(platform)
    if asked == 1 or not machine.may_open_accelerator(platform):
        return survey(platform, asked)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        hardware = process.submit(survey, platform, asked).result()
    if hardware.splits_gpus:
        machine.keep_to("cpu")
    return hardware
