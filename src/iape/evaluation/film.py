"""Films one episode of a trained agent."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

from iape import streams
from iape.agents.agent import Agent, open_run
from iape.environment import check_level
from iape.envs.player import DevicePlayer, player_of
from iape.errors import InputError, RunError
from iape.evaluation.stage import stage_for, taking_distribution_mode
from iape.games.engine.drawn import MAX_PICTURE
from iape.games.engine.game import Game
from iape.jax_settings import usual_jax
from iape.parts.typed import read_count
from iape.storage.experts import find_run
from iape.storage.files import local_path, replacing, replacing_path, writing

FRAMES_A_SECOND, GIF_FRAME_MILLISECONDS = 15, 70


@usual_jax()
@taking_distribution_mode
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
    size: int | str = 512,
    encoder: Any = None,
    memory: Any = None,
    loss: Any = None,
    images: str | Path | None = None,
) -> Path:
    """Films the agent on one level, as a GIF or an MP4 by the path's suffix, `size` pixels high.

    One of our games is drawn sharp, beside the tiles if the agent sees those. `pixels` leaves
    them out.
    """
    check_level(level)
    folder, side = find_run("the run", run), read_count("--size", size, 16, MAX_PICTURE)
    target = folder.path / f"level-{level}.gif" if path is None else local_path("--film", path)
    if (write := WRITERS.get(target.suffix.lower())) is None:
        raise InputError(f"the film {target} must end in .gif or .mp4")
    agent, config, _ = open_run(folder, encoder, memory, loss)
    *_, settings, game, _ = stage_for(agent, config, env, env_options, mode, images)
    camera = game.in_pixels() if pixels or isinstance(game, Game) else game
    if camera.picture_for_people(np.zeros(camera.spec.shape, camera.spec.dtype)) is None:
        raise InputError(f"a film needs pictures, and --env {settings.env} has none")
    # That game has the network's actions.
    settings = dataclasses.replace(agent.settings, distinct_actions=False)
    agent = dataclasses.replace(agent, settings=settings)
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
    shows_tiles = isinstance(game, Game) and game.observation != "pixels" and not pixels
    write(target, _frames(agent, game, camera, level, greedy, side, shows_tiles))
    return target


def _frames(
    agent: Agent, game: Any, camera: Any, level: int, greedy: bool, side: int, shows_tiles: bool
) -> Iterator[np.ndarray]:
    key = streams.of(jax.random.PRNGKey(agent.settings.seed), streams.FILM)
    is_ours = isinstance(game, Game)
    with closing(DevicePlayer(game.keeping_all()) if is_ours else player_of(game)) as player:
        seen, memory = player.reset(level), agent.start()
        for time in range(agent.settings.max_episode_steps):
            parts = [camera.render(player.episode[0], side)] if is_ours else []  # type: ignore[attr-defined]
            if shows_tiles or not is_ours:
                parts.append(_enlarged(game.picture_for_people(seen), side))
            yield np.hstack(parts)
            memory, action = agent.act(
                memory, seen, None if greedy else jax.random.fold_in(key, time)
            )
            seen, _, done, *_ = player.step(int(action))
            if done:
                return


def _enlarged(picture: np.ndarray, side: int) -> np.ndarray:
    image = Image.fromarray(picture).convert("RGB")
    width = round(image.width * side / image.height)
    return np.asarray(image.resize((width, side), Image.Resampling.NEAREST))


def _write_gif(path: Path, frames: Iterator[np.ndarray]) -> None:
    # Pillow keeps only the part of each frame that changed, in a byte a pixel.
    images = map(_in_256_colours, frames)
    with replacing(path) as file:
        first, timing = next(images), {"duration": GIF_FRAME_MILLISECONDS, "loop": 0}
        first.save(file, "GIF", save_all=True, append_images=images, **timing)


def _in_256_colours(frame: np.ndarray) -> Image.Image:
    """Pillow's usual choice goes by area, and so drops the colours of small sprites."""
    sample = Image.fromarray(frame[::2, ::2] & 0xFC | 2).quantize(method=Image.Quantize.MAXCOVERAGE)
    return Image.fromarray(frame).quantize(palette=sample, dither=Image.Dither.NONE)


def _write_mp4(path: Path, frames: Iterator[np.ndarray]) -> None:
    try:
        import imageio_ffmpeg
    except ImportError as error:
        raise InputError("an MP4 needs an encoder: `pip install imageio-ffmpeg`") from error
    os.environ.setdefault("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")  # Or it forks, and JAX warns.
    first = next(frames)
    with replacing_path(path) as partial:
        options = {"fps": FRAMES_A_SECOND, "macro_block_size": 2, "output_params": ["-f", "mp4"]}
        writer = imageio_ffmpeg.write_frames(
            partial, first.shape[1::-1], quality=7, ffmpeg_log_level="error", **options
        )
        count = -1
        with closing(writer):
            for frame in itertools.chain([None, first], frames):
                writer.send(frame)
                count += 1
        # The encoder's last writes can fail without a word.
        try:
            is_whole = imageio_ffmpeg.count_frames_and_secs(partial)[0] == count
        except RuntimeError:
            is_whole = False
        if not is_whole:
            raise RunError(f"{path} could not be written whole; all else is kept")


WRITERS = {".gif": _write_gif, ".mp4": _write_mp4}
