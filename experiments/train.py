"""Trains one agent, or resumes it, and prints its return on training and on test levels."""

from collections.abc import Sequence
from dataclasses import dataclass

from iape.config import cli
from iape.config.fields import nested
from iape.config.settings import make_settings
from iape.evaluation import scoring
from iape.hardware import machine
from iape.hardware.cores import split_pixels_over_cores
from iape.parts.typed import flag, read_count
from iape.runs.train import train


@dataclass(frozen=True, kw_only=True)
class Flags(cli.RunFlags):
    """Trains one agent. Running the same command again resumes it.

    The defaults shown are those of --preset quick with --method iape.
    """

    coordinator: str | None = None
    """For several hosts: process 0's HOST:PORT, or auto on SLURM and TPU pods."""
    num_processes: cli.Number | None = None
    """For several hosts: how many there are."""
    process_id: cli.Number | None = None
    """For several hosts: this one's number, from 0."""
    bind_address: str | None = None
    """The HOST:PORT that process 0 listens on, where the others dial another, as behind NAT."""
    local_devices: tuple[cli.Number, ...] = ()
    """The GPUs of its host that this process takes, from 0; by default, all of them."""


def main(arguments: Sequence[str] | None = None) -> None:
    flags, typed = cli.parse_run(Flags, arguments)
    settings = make_settings(**nested(cli.single(typed)))
    processes, own = (
        None
        if getattr(flags, name) is None
        else read_count(flag(name), getattr(flags, name), least)
        for name, least in (("num_processes", 1), ("process_id", 0))
    )
    devices = [read_count("--local-devices", number, 0) for number in flags.local_devices]
    if arguments is None:  # A program that calls this may want its accelerator later.
        machine.keep_to(flags.platform)
        if flags.coordinator is None:
            split_pixels_over_cores(settings)
    machine.join_hosts(flags.coordinator, processes, own, flags.bind_address, devices or None)
    summary = train(settings, flags.out, platform=flags.platform, images=flags.images)
    if summary:
        print(scoring.describe(summary))


if __name__ == "__main__":
    cli.run(main)
