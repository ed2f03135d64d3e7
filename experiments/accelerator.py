"""All that is worth measuring on a GPU or a TPU, fitted to the minutes that it is given."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from iape.config import cli
from iape.errors import InputError, RunError, choose
from iape.experiments.speed.jobs import make_jobs
from iape.experiments.speed.turns import Result, Turns
from iape.hardware.cores import usable_cores
from iape.hardware.limits import host_bytes
from iape.parts.typed import read_count
from iape.storage.files import local_path, read_json, write_json

BYTES_A_JOB, SECONDS_TO_LEAVE = 4e9, 10


@dataclass(frozen=True)
class Flags:
    """Trains on the accelerator, checks it and times it. Run it again to do the jobs it left."""

    minutes: cli.Number = "600"
    """How long the accelerator is yours. Each run takes as many steps as fit."""
    platform: str = "gpu"
    """gpu or tpu; or cpu, for a rehearsal with tiny runs."""
    only: tuple[str, ...] = ()
    """The jobs to do, by their names in results.json; by default, all."""
    out: Path = Path("runs/accelerator")
    """The folder of results.json, which each result is added to as it comes."""


def main(arguments: Sequence[str] | None = None) -> None:
    flags, started = cli.parse(Flags, arguments), time.monotonic()
    end = started + 60 * read_count("--minutes", flags.minutes) - SECONDS_TO_LEAVE
    platform = choose("--platform", flags.platform, ("gpu", "tpu", "cpu"))
    jobs = make_jobs(platform)
    names = [choose("--only", name, jobs) for name in flags.only] or list(jobs)
    path = local_path("--out", flags.out) / "results.json"
    cores = usable_cores()
    machine = {"platform": platform, "cores": cores, "jax": version("jax")}
    results: dict[str, Any] = read_json(path) if path.exists() else {"machine": machine}
    if results.get("machine") != machine:
        raise InputError(f"{path} is from another machine or release: choose another --out")
    due = {n: job for n, job in jobs.items() if n in names and "done" not in results.get(n, {})}
    results = {name: found for name, found in results.items() if name not in due}

    def save(name: str, result: Result) -> None:
        results.setdefault(name, {}).update(result)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, results)
        if shown := _in_words(result):
            print(f"{time.monotonic() - started:5.0f} s  {name}: {shown}", flush=True)

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The jobs share a GPU.
    # Only one process can hold a TPU.
    alive = 1 if platform == "tpu" else max(1, min(2 * cores, int(host_bytes() // BYTES_A_JOB)))
    Turns(due, end, save).run(alive, preparing=cores)
    print(f"Saved: {path}")
    found = {name: results.get(name, {}) for name in names}
    if left := [name for name, own in found.items() if not own.keys() & {"done", "error"}]:
        print(f"The time ran out before {', '.join(left)}: run the same command to go on")
    faults = [f"{name} failed: {own['error']}" for name, own in found.items() if "error" in own]
    faults += [f"{name} differs" for name, own in found.items() if not own.get("agrees", True)]
    if faults:
        raise RunError("; ".join(faults))


def _in_words(result: Result) -> str:
    figures = {k: v for k, v in result.items() if k not in ("curve", "profile", "settings", "done")}
    return ", ".join(
        f"{name} {value:,.2f}" if isinstance(value, float) else f"{name} {value}"
        for name, value in figures.items()
        if value is not None
    )


if __name__ == "__main__":
    cli.run(main)
