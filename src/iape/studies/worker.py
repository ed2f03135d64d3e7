"""Runs one cell: in the study's own process, or as a worker that the study has started."""

import os
import pickle
import select
import signal
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

from iape.config import cli
from iape.errors import InputError, Interrupted, RunError
from iape.runs import scoring
from iape.runs.train import train
from iape.storage import manifest
from iape.storage.locks import FolderInUse
from iape.studies.cells import Cell

IN_USE = "another process is running it"
FAILED_STATUS, IN_USE_STATUS = 10, 11


def run_cell(cell: Cell, out: Path, options: dict[str, Any]) -> str | None:
    """Why it is unfinished, if it is."""
    cause = None
    try:
        print(scoring.describe(train(cell.settings(), out / cell.name, **options)))
    except FolderInUse:
        print("Another process is running it, so it is skipped")
        return IN_USE
    except Interrupted:
        raise
    except Exception as error:  # Whatever a user's loss or environment raises.
        if not isinstance(error, InputError | RunError):
            traceback.print_exc()
        cause = str(error).partition("\n")[0] or type(error).__name__
        print(f"error: {cell.name} failed: {cause}", file=sys.stderr)
    manifest.record(out, outcomes={cell.name: cause})
    return cause


def main() -> int:
    """The study sends the job on standard input, and closes that when it stops or dies."""
    signalled, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    job = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_stop_with_the_study, args=[signalled], daemon=True).start()
    return {None: 0, IN_USE: IN_USE_STATUS}.get(run_cell(*job), FAILED_STATUS)


def _stop_with_the_study(signalled: int) -> None:
    # Ctrl-C and SLURM signal the workers too, and a second signal would skip the checkpoint.
    if signalled not in select.select([signalled, sys.stdin.fileno()], [], [])[0]:
        os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    cli.run(main)
