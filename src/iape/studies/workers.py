"""Runs cells side by side, in processes that each have their own cores or GPU."""

import io
import json
import os
import pickle
import subprocess
import sys
import threading
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import psutil

from iape import signals
from iape.errors import Interrupted, warn
from iape.storage import manifest
from iape.studies import worker
from iape.studies.cells import Cell
from iape.studies.hardware import Slot

MAX_WORKERS, TRIES = 1024, 3


class Process:
    """A worker. It takes job after job, so that it need not compile again.

    A library's pool would neither let it save a checkpoint when the study dies, nor survive its
    death.
    """

    def __init__(self, slot: Slot, options: dict[str, Any], answers: SimpleQueue[Any]) -> None:
        self.slot = slot
        self.process: Any = subprocess.Popen(
            [sys.executable, "-m", worker.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ({"CUDA_VISIBLE_DEVICES": slot.gpu} if slot.gpu else {}),
        )
        with suppress(psutil.NoSuchProcess):
            if slot.cores:
                psutil.Process(self.process.pid).cpu_affinity(slot.cores)
        threading.Thread(target=self._listen, args=[answers], daemon=True).start()
        self.send({**options, "progress": False})

    def send(self, message: Any) -> None:
        with suppress(OSError):  # Its death shows among the answers.
            pickle.dump(message, self.process.stdin)
            self.process.stdin.flush()

    def hang_up(self) -> None:
        with suppress(OSError):
            self.process.stdin.close()

    def _listen(self, answers: SimpleQueue[Any]) -> None:
        """Gives this worker, what it printed, and its answer, which is None once it has died."""
        printed = ""
        with io.TextIOWrapper(self.process.stdout, errors="replace") as lines:
            for text, is_answer, answer in (line.partition(worker.ANSWER) for line in lines):
                printed += text
                if is_answer:
                    answers.put((self, printed, json.loads(answer)))
                    printed = ""
        self.process.wait()
        answers.put((self, printed, None))


def run_side_by_side(
    jobs: Mapping[str, list[Cell]], slots: list[Slot], options: dict[str, Any]
) -> worker.Causes:
    """`jobs` are by heading, and `options` are those of `Worker`."""
    waiting, tries, causes = deque(jobs), Counter[str](), worker.Causes()
    processes: list[Process] = []
    busy: dict[Process, str] = {}
    unused, answers = deque(slots), SimpleQueue[Any]()
    try:
        while waiting or busy:
            signals.raise_if_swallowed()
            while unused and len(processes) < len(busy) + len(waiting):
                processes.append(Process(unused.popleft(), options, answers))
            for process in [process for process in processes if process not in busy]:
                if waiting:
                    heading = busy[process] = waiting.popleft()
                    process.send(jobs[heading])
                    tries[heading] += 1
                    print(f"{heading}: started", flush=True)
            process, printed, answer = answers.get()
            if answer is None:
                processes.remove(process)
                unused.append(process.slot)
                process.hang_up()
            if process not in busy:
                continue
            heading = busy.pop(process)
            print(heading, printed, sep="\n", end="", flush=True)
            if answer is None:
                cause = _cause_of_death(process)
                answer = {cell.name: cause for cell in jobs[heading]}
                manifest.record(options["out"], outcomes=answer)
                if tries[heading] < TRIES:
                    warn(f"{', '.join(answer)}: {cause}, so it resumes from its last checkpoint")
                    waiting.appendleft(heading)
            causes |= answer
    except KeyboardInterrupt:
        raise Interrupted("interrupted: run the same command to resume") from None
    finally:
        _stop(processes, busy)
    return causes


def _cause_of_death(process: Process) -> str:
    status = process.process.returncode
    how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    return f"its worker {how}"


def _stop(processes: list[Process], busy: Iterable[Process]) -> None:
    """Waits for the checkpoints of the busy ones, unless a second signal comes."""
    try:
        for process in busy:
            process.hang_up()
        for process in busy:
            process.process.wait()
    finally:
        for process in processes:
            process.process.kill()
            process.hang_up()
            process.process.wait()
