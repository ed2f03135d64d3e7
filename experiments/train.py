"""Trains one agent, or resumes it, and prints its return on training and on test levels."""

from collections.abc import Sequence
from dataclasses import dataclass

from iape.runs import cli, machine, results
from iape.runs.presets import make_settings
from iape.runs.settings import read_count
from iape.runs.train import train


@dataclass(frozen=True, kw_only=True)
class Flags(cli.RunFlags):
    """Trains one agent. Running the same command again resumes it.

    The defaults shown are those of --preset quick with --method iape.
    """

    coordinator: str | None = None
    """For several hosts: process 0's HOST:PORT, or auto on SLURM and TPU pods."""
    num_processes: int | None = None
    """For several hosts: how many there are."""
    process_id: int | None = None
    """For several hosts: this one's number, from 0."""


def main(arguments: Sequence[str] | None = None) -> None:
    flags, given = cli.parse_run(Flags(**cli.shown_defaults()), arguments)
    settings = make_settings(**given)
    processes, own = (
        None if getattr(flags, name) is None else read_count(name, getattr(flags, name), least)
        for name, least in (("num_processes", 1), ("process_id", 0))
    )
    machine.join_hosts(flags.coordinator, processes, own)
    summary = train(settings, flags.out, platform=flags.platform, images=flags.images)
    if summary:
        print(results.describe(summary))


if __name__ == "__main__":
    cli.run(main)
