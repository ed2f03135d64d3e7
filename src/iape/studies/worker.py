"""Runs cells, in the study's own process or in one that it has started, and keeps the programs."""

import json
import os
import pickle
import queue
import select
import signal
import socket
import sys
import threading
import traceback
from collections import defaultdict
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

from iape.config import cli
from iape.errors import InputError, Interrupted, RunError, warn
from iape.evaluation import scoring
from iape.hardware import machine
from iape.jax_settings import usual_jax
from iape.runs.opening import Opened, open_for_training
from iape.runs.programs import Programs
from iape.runs.train import finish_run, train_together
from iape.storage import manifest
from iape.storage.locks import FolderInUse
from iape.studies.cells import Cell

ANSWER = "\0answer "  # Among what a worker prints, it begins the line that ends a job.
IN_USE = "another process is running it"
Causes = dict[str, str | None]  # For each cell, why it is unfinished, if it is.


class Worker:
    def __init__(self, out: Path, progress: bool, **options: Any) -> None:
        self._out, self._progress, self._options = out, progress, options
        self._programs = Programs()

    @usual_jax()
    def run(self, cells: list[Cell]) -> Causes:
        """Several cells are seeds that train as one program. Each is then finished alone."""
        if len(cells) > 1:
            try:
                self._train_together(cells)
            except Interrupted:
                raise
            except Exception as error:  # Alone, the seed that it came from will say more.
                warn(f"these seeds go on one by one, since together they failed: {_cause(error)}")
        return {cell.name: self._finish(cell) for cell in cells}

    def _open(self, cell: Cell) -> AbstractContextManager[Opened]:
        folder = self._out / cell.name
        return open_for_training(cell.settings(), folder, self._programs, **self._options)

    def _train_together(self, cells: list[Cell]) -> None:
        with ExitStack() as stack:
            alike = defaultdict(list)
            for cell in cells:
                with suppress(FolderInUse):
                    run = stack.enter_context(self._open(cell))
                    alike[run.chunks.driver, run.step, run.chunks.rates].append(run)
            for runs in alike.values():
                if len(runs) > 1:
                    print(f"Training {len(runs)} seeds as one program", flush=True)
                    train_together(runs, self._progress)

    def _finish(self, cell: Cell) -> str | None:
        cause = None
        try:
            with self._open(cell) as run:
                print(scoring.describe(finish_run(run, self._progress)), flush=True)
        except FolderInUse:
            print("Another process is running it, so it is skipped", flush=True)
            return IN_USE
        except Interrupted:
            raise
        except Exception as error:  # Whatever a user's loss or environment raises.
            if not isinstance(error, InputError | RunError):
                traceback.print_exc()
            cause = _cause(error)
            print(f"error: {cell.name} failed: {cause}", file=sys.stderr)
        manifest.record(self._out, outcomes={cell.name: cause})
        return cause


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__


def main() -> None:
    """Jobs come on standard input, which the study closes when it stops or dies."""
    signalled, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.detach())
    study, jobs = os.fdopen(os.dup(sys.stdin.fileno()), "rb"), queue.SimpleQueue[Any]()
    threading.Thread(target=_listen, args=[study, jobs, signalled], daemon=True).start()
    options = jobs.get()
    machine.keep_to(options["platform"])
    worker = Worker(**options)
    while cells := jobs.get():
        print(ANSWER + json.dumps(worker.run(cells)), flush=True)


def _listen(study: BinaryIO, jobs: queue.SimpleQueue[Any], signalled: socket.socket) -> None:
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            jobs.put(pickle.load(study))
    # Ctrl-C and SLURM signal the workers too, and a second signal would skip the checkpoint.
    if not select.select([signalled], [], [], 0)[0]:
        signal.raise_signal(signal.SIGTERM)
    jobs.put(None)


if __name__ == "__main__":
    cli.run(main)
