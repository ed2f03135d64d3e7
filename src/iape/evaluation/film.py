"""Films one episode of a trained agent."""

import dataclasses
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

from iape import streams
from iape.agents.agent import Agent, open_run
from iape.environment import check_level
from iape.envs.player import player_of
from iape.errors import InputError
from iape.evaluation.revisit import stage_for
from iape.jax_settings import usual_jax
from iape.storage.files import local_path, replacing, writing
from iape.storage.run_dir import RunDir

GIF_SIDE = 256
GIF_FRAME_MILLISECONDS = 70


@usual_jax()
def save_gif(
    run: str | Path,
    level: int,
    path: str | Path | None = None,
    *,
    env: Any = None,
    env_options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    pixels: bool = False,
    greedy: bool = False,
    encoder: Any = None,
    memory: Any = None,
    loss: Any = None,
    images: str | Path | None = None,
) -> Path:
    """Films the agent on one level, as it sees it. `pixels` shows the game's real picture."""
    check_level(level)
    folder = local_path("the run", run)
    target = folder / f"level-{level}.gif" if path is None else local_path("--gif", path)
    if target.suffix.lower() != ".gif":
        raise InputError(f"--gif {target} must end in .gif")
    agent, config, _ = open_run(RunDir(folder), encoder, memory, loss)
    *_, settings, game, _ = stage_for(agent, config, env, env_options, mode, images)
    # That game has the network's actions.
    agent = dataclasses.replace(
        agent, settings=dataclasses.replace(agent.settings, distinct_actions=False)
    )
    camera = game.in_pixels() if pixels else game
    if camera.picture_for_people(np.zeros(camera.spec.shape, camera.spec.dtype)) is None:
        raise InputError(f"--gif needs pictures, and --env {settings.env} has none")
    # Enlarged one by one: Pillow keeps only the part of each that changed, in a byte a pixel.
    rest = (
        _enlarged(camera.picture_for_people(f)) for f in _film(agent, game, camera, level, greedy)
    )
    first = next(rest)
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as file:
        first.save(
            file,
            "GIF",
            save_all=True,
            append_images=rest,
            duration=GIF_FRAME_MILLISECONDS,
            loop=0,
        )
    return target


def _film(agent: Agent, game: Any, camera: Any, level: int, greedy: bool) -> list[np.ndarray]:
    """The frames of one episode. `camera` is the same game, perhaps with another observation."""
    key = streams.of(jax.random.PRNGKey(agent.settings.seed), streams.FILM)
    with ExitStack() as stack:
        envs = [game] if camera is game else [game, camera]
        players = [stack.enter_context(closing(player_of(env))) for env in envs]
        views = [player.reset(level) for player in players]
        frames, state = [views[-1]], agent.start()
        for time in range(agent.settings.max_episode_steps):
            state, action = agent.act(
                state, views[0], None if greedy else jax.random.fold_in(key, time)
            )
            steps = [player.step(int(action)) for player in players]
            if steps[0].done:
                break
            views = [step.observation for step in steps]
            frames.append(views[-1])
    return frames


def _enlarged(picture: Any) -> Image.Image:
    # Pillow's own choice of 256 colours goes by area, and so drops those of small sprites.
    image = Image.fromarray(picture).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    scale = max(1, GIF_SIDE // max(image.size))
    return image.resize((image.width * scale, image.height * scale), Image.Resampling.NEAREST)
