"""Writes an agent's episodes, or random play's, as a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import tyro

from iape.agents.agent import open_run
from iape.config import cli
from iape.config.fields import MAX_STEPS, nested
from iape.environment import MAX_LEVEL, Levels
from iape.errors import InputError
from iape.evaluation import datasets, minari_export, recording
from iape.evaluation.stage import random_stage, stage_for
from iape.games.engine.game import NUM_ACTIONS, Game
from iape.hardware import machine
from iape.jax_settings import usual_jax
from iape.parts.typed import read_count, read_number
from iape.storage.checkpoints import digest_of
from iape.storage.experts import find_run
from iape.storage.files import local_path


@dataclass(frozen=True)
class Flags:
    """Writes whole episodes as .npz shards. Run it again to resume, or to add more.

    --env.NAME VALUE changes an option of the environment.
    """

    agent: tyro.conf.Positional[str]
    """A run's folder, expert:GAME, or random."""
    out: Path
    """The dataset's folder."""
    steps: cli.Number = "100k"
    """It stops with the episode that passes so many steps."""
    env: str | None = None
    """For random play, the environment. For an agent, another with the same observations."""
    mode: str | None = None
    """The game's mode."""
    start_level: cli.Number = "0"
    """The first episode's level. Each later one has the next."""
    num_levels: cli.Number = "0"
    """After so many levels it starts again from the first; 0 is never."""
    random_share: cli.Number = "0"
    """The chance that an action is random, from 0 to 1."""
    greedy: bool = False
    """Otherwise take the likeliest action."""
    seed: cli.Number = "0"
    """Decides the actions."""
    pixels: bool = True
    """For an agent that plays on tiles, add the game's real frames."""
    minari: str | None = None
    """Also write a Minari dataset of this name, such as procgen/maze/expert-v0."""
    encoder: str | None = None
    """The run's encoder, needed only if it is your own."""
    memory: str | None = None
    """The run's memory, needed only if it is your own."""
    loss: str | None = None
    """The run's loss, needed only if it has its own `evaluate` hook."""
    platform: str = "auto"
    """cpu, gpu or tpu, which is an error if there is none; auto takes the best there is."""
    images: Path | None = None
    """A copy of Procgen's `assets` folder."""


@usual_jax()
def main(arguments: Sequence[str] | None = None) -> None:
    flags, typed = cli.parse_with_options(Flags, arguments, ["env"])
    out, steps = local_path("--out", flags.out), read_count("--steps", flags.steps, most=MAX_STEPS)
    start = read_count("--start-level", flags.start_level, 0, MAX_LEVEL)
    left = MAX_LEVEL + 1 - start
    levels = Levels(start, read_count("--num-levels", flags.num_levels, 0, left) or left)
    seed, share = (
        read_count("--seed", flags.seed, 0),
        read_number("--random-share", flags.random_share),
    )
    if not 0 <= share <= 1:
        raise InputError(f"--random-share {flags.random_share} must be from 0 to 1")
    if arguments is None:  # A program that calls this may want its accelerator later.
        machine.keep_to(flags.platform)
    device = machine.find_devices(flags.platform)[0]
    machine.use_compile_cache()
    where = flags.env, nested(cli.single(typed)).get("env_options"), flags.mode, flags.images
    with jax.default_device(device):
        if is_random := flags.agent.strip().lower() == "random":
            stage, name, keeps = random_stage(*where), "random", recording.OF_PLAY
        else:
            run, keeps = find_run("the agent", flags.agent), recording.RECORDED
            agent, config, _ = open_run(run, flags.encoder, flags.memory, flags.loss)
            stage, name = stage_for(agent, config, *where), str(run)
        settings = stage.settings
        has_frames = flags.pixels and isinstance(stage.env, Game)
        keeps = recording.with_last(
            keeps + ("pixels",) * (has_frames and settings.observation != "pixels")
        )
        how: dict[str, Any] = {"seed": seed, "greedy": flags.greedy}
        how["random_share"] = 1.0 if is_random else float(share)
        about = {
            "agent": name,
            "weights": None if is_random else digest_of(stage.agent.variables),
            **{n: getattr(settings, n) for n in ("env", "mode", "paint_vel_info", "env_options")},
            "env_version": stage.env.version,
            "num_actions": NUM_ACTIONS if settings.agents_actions else int(stage.env.num_actions),
            "levels": list(levels),
            "arrays": list(keeps),
            **how,
        }
        if flags.minari:
            minari_export.check_minari(flags.minari, about)
        play = partial(stage.play, device.platform, **how)
        done = datasets.write_dataset(out, about, play, keeps, levels, steps)
    print(f"Dataset: {out}, with {done.steps:,} steps of {done.episodes:,} episodes")
    if flags.minari:
        minari_export.write_minari(out, flags.minari)
        print(f"Minari: {flags.minari}")


if __name__ == "__main__":
    cli.run(main)
