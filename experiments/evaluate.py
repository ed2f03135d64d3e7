"""Evaluates a run again from its saved weights, or films one of its episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tyro

from iape.config import cli
from iape.config.fields import nested
from iape.errors import InputError
from iape.evaluation import scoring
from iape.evaluation.film import save_gif
from iape.evaluation.revisit import evaluate
from iape.hardware import machine
from iape.parts.typed import read_integer, split_words


@dataclass(frozen=True)
class Flags:
    """Plays a run's levels again, with its newest checkpoint. --env.NAME VALUE changes an option.

    The run's own results are replaced only if it is evaluated just as it was trained.
    """

    run: tyro.conf.Positional[Path]
    """The run's folder, or expert:GAME."""
    env: str | None = None
    """One with the same observations, such as procgen:coinrun; or your own, named again."""
    mode: str | None = None
    """Another mode of the game."""
    levels: tuple[cli.Number, ...] | None = None
    """Play these levels alone."""
    test_start: cli.Number | None = None
    """Play another range of test levels alone, from this one."""
    test_levels: cli.Number | None = None
    """How many levels that range has."""
    greedy: bool = False
    """Take the likeliest action at each step."""
    episodes: cli.Number | None = None
    """How many times to play each level; by default, as the run did."""
    heads: bool = False
    """Also let each head of an ensemble play every level alone."""
    probe: bool = False
    """Also measure how well a linear probe tells the level from the belief."""
    looks: bool = False
    """Also split the gap in two: that from new looks, and that from new layouts."""
    record: Path | None = None
    """Also save every step of the episodes, with the agent's beliefs, in this .npz file."""
    out: Path | None = None
    """Where the results go; by default, within the run's folder."""
    film: Path | None = None
    """In place of evaluating, film one episode into this .gif or .mp4 file. Also --gif."""
    size: cli.Number = "512"
    """The film's height, in pixels."""
    level: cli.Number | None = None
    """The level to film; by default 0."""
    pixels: bool = False
    """Film the game alone, without the tiles that the agent sees."""
    encoder: str | None = None
    """The run's encoder, needed only if it is your own."""
    memory: str | None = None
    """The run's memory, needed only if it is your own."""
    loss: str | None = None
    """The run's loss, needed only if it has its own `evaluate` hook."""
    platform: str = "auto"
    """cpu, gpu or tpu, which is an error if there is none; auto takes the best there is."""
    images: Path | None = None
    """A copy of Procgen's `assets` folder, for pixels without envpool-assets."""


def main(arguments: Sequence[str] | None = None) -> None:
    flags, options = cli.parse_with_options(Flags, arguments, ["env"], {"--gif": "--film"})
    if arguments is None:  # A program that calls this may want its accelerator later.
        machine.keep_to(flags.platform)
    machine.use_compile_cache()
    names = ("env", "mode", "greedy", "encoder", "memory", "loss", "images")
    shared: dict[str, Any] = {name: getattr(flags, name) for name in names}
    shared |= nested(cli.single(options))
    if flags.film is not None or flags.level is not None:
        if flags.levels is not None or flags.test_start or flags.test_levels:
            raise InputError("a film shows one level: give it as --level N")
        if flags.record or flags.probe or flags.looks:
            raise InputError(
                "--film and --level make a film, so --record, --probe and --looks do not apply"
            )
        level = read_integer("--level", flags.level or 0)
        shared |= {"pixels": flags.pixels, "size": flags.size}
        print(f"Film: {save_gif(flags.run, level, flags.film, **shared)}")
        return
    if flags.pixels:
        raise InputError("--pixels is for filming, and needs --film FILE or --level N")
    levels = None if flags.levels is None else split_words("--levels", flags.levels)
    for name in (
        "test_start",
        "test_levels",
        "episodes",
        "heads",
        "probe",
        "looks",
        "record",
        "out",
    ):
        shared[name] = getattr(flags, name)
    print(scoring.describe(evaluate(flags.run, levels=levels, platform=flags.platform, **shared)))


if __name__ == "__main__":
    cli.run(main)
