"""Evaluates a run again from its saved weights, or films one of its episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tyro

from iape.errors import InputError
from iape.runs import cli, results
from iape.runs.evaluate import evaluate, save_gif
from iape.runs.settings import read_integer


@dataclass(frozen=True)
class Flags:
    """Plays every training and test level of a run again, with its newest checkpoint."""

    run: tyro.conf.Positional[Path]
    """The run's folder."""
    env: str | None = None
    """Another environment with the same observations, such as procgen:coinrun."""
    episodes: int | None = None
    """How many times to play each level; by default, as the run did."""
    heads: bool = False
    """Also let each head of an ensemble play every level alone."""
    out: Path | None = None
    """Where the results go; by default, in the run's folder."""
    gif: Path | None = None
    """In place of evaluating, film one episode into this file."""
    level: int | None = None
    """The level to film; by default 0."""
    pixels: bool = False
    """Film an agent that sees tiles in the game's real picture."""
    loss: str | None = None
    """The run's loss, needed only if it has its own `evaluate` hook."""
    platform: str = "auto"
    """cpu, gpu or tpu, which is an error if there is none; auto takes the best there is."""
    images: Path | None = None
    """A copy of Procgen's `assets` folder, for coinrun's pixels without envpool-assets."""


def main(arguments: Sequence[str] | None = None) -> None:
    flags = cli.parse(Flags, arguments)
    shared: dict[str, Any] = {"env": flags.env, "loss": flags.loss, "images": flags.images}
    if flags.gif is not None or flags.level is not None:
        level = read_integer("level", flags.level or 0)
        print(f"GIF: {save_gif(flags.run, level, flags.gif, pixels=flags.pixels, **shared)}")
        return
    if flags.pixels:
        raise InputError("--pixels is for filming, and needs --gif FILE or --level N")
    summary = evaluate(
        flags.run,
        episodes=flags.episodes,
        heads=flags.heads,
        out=flags.out,
        platform=flags.platform,
        **shared,
    )
    print(results.describe(summary))


if __name__ == "__main__":
    cli.run(main)
