"""Runs cells side by side, each in a process of its own, with its own cores or GPU."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from iape.errors import InputError, Interrupted, warn
from iape.runs import machine
from iape.storage import manifest
from iape.studies import worker
from iape.studies.cells import Cell

MAX_WORKERS, TRIES, POLL_SECONDS = 1024, 3, 0.05


class Slot(NamedTuple):
    """What one worker may use."""

    cores: list[int] | None
    gpu: str | None


def make_slots(asked: int | None, platform: str, runs_that_fit: float) -> list[Slot]:
    """By default one for each GPU, or for each core that there is memory for."""
    devices = machine.find_devices(platform)
    if devices[0].platform == "tpu":
        if (asked or 1) > 1:
            raise InputError(f"--workers {asked} cannot be used here: one process holds a TPU")
        return [Slot(None, None)]
    if devices[0].platform == "gpu":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",") if visible else [str(device.id) for device in devices]
        return [Slot(None, gpus[index % len(gpus)]) for index in range(asked or len(gpus))]
    can_pin = hasattr(psutil.Process, "cpu_affinity")  # macOS cannot.
    cores = psutil.Process().cpu_affinity() if can_pin else list(range(os.cpu_count() or 1))
    count = asked or max(1, int(min(len(cores), runs_that_fit)))
    shares = (cores[index % len(cores) :: count] for index in range(count))
    return [Slot(share if can_pin else None, None) for share in shares]


class Job:
    def __init__(self, heading: str, cell: Cell, slot: Slot) -> None:
        self.heading, self.cell, self.slot = heading, cell, slot
        self._output = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-m", worker.__name__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=self._output,
            env=os.environ | ({"CUDA_VISIBLE_DEVICES": slot.gpu} if slot.gpu else {}),
        )

    def begin(self, out: Path, options: dict[str, Any]) -> None:
        assert self.process.stdin
        with suppress(psutil.NoSuchProcess, BrokenPipeError):  # Its death shows in its status.
            if self.slot.cores:
                psutil.Process(self.process.pid).cpu_affinity(self.slot.cores)
            pickle.dump((self.cell, out, {**options, "progress": False}), self.process.stdin)

    def ask_to_stop(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def output(self) -> str:
        self.ask_to_stop()
        with self._output:
            self._output.seek(0)
            return self._output.read()


def run_side_by_side(
    cells: Mapping[str, Cell], out: Path, slots: list[Slot], options: dict[str, Any]
) -> dict[str, str | None]:
    """`cells` are by heading. Returns why each is unfinished, if it is."""
    waiting, free, tries = deque(cells.items()), deque(slots), Counter[str]()
    jobs: list[Job] = []
    causes = {}
    try:
        while waiting or jobs:
            while waiting and free:
                jobs.append(Job(*waiting.popleft(), free.popleft()))
                jobs[-1].begin(out, options)
                tries[jobs[-1].heading] += 1
                print(f"{jobs[-1].heading}: started", flush=True)
            time.sleep(POLL_SECONDS)
            for job in [job for job in jobs if job.process.poll() is not None]:
                jobs.remove(job)
                free.append(job.slot)
                print(job.heading, job.output(), sep="\n", end="", flush=True)
                cause, died = _outcome(job, out)
                causes[job.cell.name] = cause
                if died and tries[job.heading] < TRIES:
                    warn(f"{job.cell.name}: {cause}, so it resumes from its last checkpoint")
                    waiting.appendleft((job.heading, job.cell))
    except KeyboardInterrupt:
        raise Interrupted("interrupted: run the same command to resume") from None
    finally:
        _stop(jobs)
    return causes


def _outcome(job: Job, out: Path) -> tuple[str | None, bool]:
    """Why the cell is unfinished, and whether that is because its worker died."""
    status, name = job.process.returncode, job.cell.name
    if status == worker.IN_USE_STATUS:
        return worker.IN_USE, False
    if status in (0, worker.FAILED_STATUS):
        return manifest.read_manifest(out)[name], False
    how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    manifest.record(out, outcomes={name: f"its worker {how}"})
    return f"its worker {how}", True


def _stop(jobs: list[Job]) -> None:
    """Waits for their checkpoints, unless a second signal comes."""
    try:
        for job in jobs:
            job.ask_to_stop()
        for job in jobs:
            job.process.wait()
    finally:
        for job in jobs:
            job.process.kill()
            job.output()
