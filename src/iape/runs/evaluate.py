"""Evaluates a run again from its saved weights, or films one episode."""

import dataclasses
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

from iape.envs import canonical_name
from iape.envs.coinrun import tiles
from iape.envs.interface import Environment, HostEnvironment, check_level
from iape.envs.player import DevicePlayer
from iape.errors import InputError, RunError
from iape.runs import folder, machine, results
from iape.runs.agent import Agent, load_agent
from iape.runs.experiment import make_env
from iape.runs.settings import Settings, read_value

GIF_SIDE = 256
GIF_FRAME_MILLISECONDS = 70


def evaluate(
    run: str | Path,
    *,
    env: str | None = None,
    episodes: int | str | None = None,
    heads: bool = False,
    out: str | Path | None = None,
    loss: Any = None,
    platform: str = "auto",
    images: str | Path | None = None,
) -> dict[str, Any]:
    """Plays each of the run's training and test levels `episodes` times, and returns the summary.

    A finished run's own results are replaced. Results on another `env`, or of an unfinished run,
    go to a folder under `evaluations/`. `heads` also plays each head of an ensemble alone.
    """
    path = Path(run).expanduser()
    devices = machine.find_devices(platform)
    machine.use_compile_cache()
    with jax.default_device(devices[0]):
        agent = load_agent(path, loss=loss)
        settings, environment = _environment(agent, env, images)
        repeats = read_value("episodes", settings.episodes if episodes is None else episodes)
        settings = dataclasses.replace(settings, episodes=repeats, evaluate_heads=heads)
        if out is not None:
            target = Path(out).expanduser()
            if (target / folder.CONFIG).exists():
                raise InputError(f"--out {target} holds a run, whose results would be replaced")
        elif settings.env == agent.settings.env and agent.steps == settings.total_steps:
            target = path
        else:
            target = path / "evaluations" / folder.safe_name(f"{settings.env}-step{agent.steps}")
        print(machine.describe(devices, len(devices)), flush=True)
        examiner = results.Examiner(
            settings, environment, agent.network, agent.policy, devices[0].platform
        )
        with folder.locked(target):
            try:
                summary = examiner.examine(agent.variables, agent.steps, target)
            except OSError as error:
                raise RunError(f"{target} cannot be written to ({error})") from error
    print(f"Results: {target}", file=sys.stderr)
    return summary


def save_gif(
    run: str | Path,
    level: int,
    path: str | Path | None = None,
    *,
    env: str | None = None,
    pixels: bool = False,
    loss: Any = None,
    images: str | Path | None = None,
) -> Path:
    """Films the agent on one level, as it sees it. `pixels` shows the game's real picture."""
    check_level(level)
    agent = load_agent(run, loss=loss)
    settings, environment = _environment(agent, env, images)
    if environment.spec.picture is None or environment.spec.dtype != "uint8":
        raise InputError(f"--gif needs pictures, and --env {settings.env} has none")
    camera = environment
    if pixels and settings.env == "coinrun":
        camera = make_env(dataclasses.replace(settings, observation="pixels", look=True), images)
    frames = [_picture(frame) for frame in _film(agent, environment, camera, level)]
    target = Path(path) if path is not None else Path(run) / f"level-{level}.gif"
    target = target.expanduser()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        frames[0].save(
            target,
            "GIF",
            save_all=True,
            append_images=frames[1:],
            duration=GIF_FRAME_MILLISECONDS,
            loop=0,
        )
    except OSError as error:
        raise RunError(f"{target} cannot be written ({error})") from error
    return target


def _environment(
    agent: Agent, name: str | None, images: str | Path | None
) -> tuple[Settings, Environment | HostEnvironment]:
    settings = agent.settings
    if name is not None:
        settings = dataclasses.replace(settings, env=canonical_name(name))
    elif settings.env.count(":") > 1:
        raise InputError(
            f"this run's environment {settings.env!r} imports a module, and code that a folder "
            "names is never run unasked: if you trust it, name it with --env"
        )
    env, network = make_env(settings, images), agent.network
    if (env.spec, env.num_actions) != (network.spec, network.num_actions):
        raise InputError(
            f"--env {settings.env} has observations of shape {list(env.spec.shape)} and "
            f"{env.num_actions} actions, but the agent was trained on {list(network.spec.shape)} "
            f"and {network.num_actions}"
        )
    return settings, env


def _film(agent: Agent, env: Any, camera: Any, level: int) -> list[np.ndarray]:
    """The frames of one episode. `camera` is the same game, perhaps with another observation."""
    players = [_player(game) for game in dict.fromkeys((env, camera))]
    views = [player.reset(level) for player in players]
    frames, state = [views[-1]], agent.start()
    for time in range(agent.settings.max_episode_steps):
        key = jax.random.fold_in(jax.random.PRNGKey(agent.settings.seed), time)
        state, action = agent.act(state, views[0], key)
        steps = [player.step(int(action)) for player in players]
        if steps[0].done:
            break
        views = [step.observation for step in steps]
        frames.append(views[-1])
    for player in players:
        player.close()
    return frames


def _player(env: Environment | HostEnvironment) -> Any:
    return env.player() if isinstance(env, HostEnvironment) else DevicePlayer(env)


def _picture(observation: np.ndarray) -> Image.Image:
    if observation.ndim == 1:
        return Image.fromarray(tiles.draw(observation))
    image = Image.fromarray(observation.squeeze())
    scale = max(1, GIF_SIDE // max(image.size))
    return image.resize((image.width * scale, image.height * scale), Image.Resampling.NEAREST)
