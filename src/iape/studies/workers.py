"""Runs cells side by side, in processes that each have their own cores or GPU."""

import os
import subprocess
import sys
import tempfile
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from typing import Any, NamedTuple

import psutil

from iape.errors import InputError, Interrupted, warn
from iape.runs import machine
from iape.storage import manifest
from iape.studies import worker
from iape.studies.cells import Cell

MAX_WORKERS, TRIES = 1024, 3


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


class Process:
    """A worker. It takes job after job, so that it need not compile again."""

    def __init__(self, slot: Slot, options: dict[str, Any]) -> None:
        self.slot, self._shown = slot, 0
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self.line, its_end = Pipe()
        with its_end:
            self.process = subprocess.Popen(
                [sys.executable, "-m", worker.__name__],
                stdin=its_end.fileno(),
                stdout=self._output,
                env=os.environ | ({"CUDA_VISIBLE_DEVICES": slot.gpu} if slot.gpu else {}),
            )
        with suppress(psutil.NoSuchProcess):
            if slot.cores:
                psutil.Process(self.process.pid).cpu_affinity(slot.cores)
        self.send({**options, "progress": False})

    def send(self, message: Any) -> None:
        with suppress(OSError):  # Its death shows in `answer`.
            self.line.send(message)

    def answer(self) -> worker.Causes | None:
        """None if it has died."""
        with suppress(EOFError, OSError):
            return self.line.recv()
        self.process.wait()
        return None

    def new_output(self) -> str:
        number = self._output.fileno()
        new = os.pread(number, os.fstat(number).st_size, self._shown)
        self._shown += len(new)
        return new.decode(errors="replace")

    def kill(self) -> None:
        self.process.kill()
        self.line.close()
        self._output.close()


def run_side_by_side(
    jobs: Mapping[str, list[Cell]], slots: list[Slot], options: dict[str, Any]
) -> worker.Causes:
    """`jobs` are by heading, and `options` are those of `Worker`."""
    waiting, tries, causes = deque(jobs), Counter[str](), worker.Causes()
    processes: list[Process] = []
    busy: dict[Process, str] = {}
    unused = deque(slots)
    try:
        while waiting or busy:
            while unused and len(processes) < len(busy) + len(waiting):
                processes.append(Process(unused.popleft(), options))
            for process in [process for process in processes if process not in busy]:
                if waiting:
                    heading = busy[process] = waiting.popleft()
                    process.send(jobs[heading])
                    tries[heading] += 1
                    print(f"{heading}: started", flush=True)
            ready = wait([process.line for process in busy])
            for process in [process for process in busy if process.line in ready]:
                heading, answer = busy.pop(process), process.answer()
                print(heading, process.new_output(), sep="\n", end="", flush=True)
                if answer is None:
                    processes.remove(process)
                    unused.append(process.slot)
                    cause = _cause_of_death(process)
                    answer = {cell.name: cause for cell in jobs[heading]}
                    manifest.record(options["out"], outcomes=answer)
                    if tries[heading] < TRIES:
                        warn(
                            f"{', '.join(answer)}: {cause}, so it resumes from its last checkpoint"
                        )
                        waiting.appendleft(heading)
                causes |= answer
    except KeyboardInterrupt:
        raise Interrupted("interrupted: run the same command to resume") from None
    finally:
        _stop(processes, busy)
    return causes


def _cause_of_death(process: Process) -> str:
    status = process.process.returncode
    process.kill()
    how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    return f"its worker {how}"


def _stop(processes: list[Process], busy: Iterable[Process]) -> None:
    """Waits for the checkpoints of the busy ones, unless a second signal comes."""
    try:
        for process in busy:
            process.line.close()
        for process in busy:
            process.process.wait()
    finally:
        for process in processes:
            process.kill()
            process.process.wait()
