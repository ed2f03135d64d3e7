"""Programs of iape 0.1.0 give a `quick` agent the game's default observation."""

import warnings
from typing import Any

import jax
from jax import Array

from iape.envs.games import GAMES
from iape.errors import InputError


def converted(observation: Array, shape: tuple[int, ...], settings: Any) -> Array:
    """An observation of another shape than the agent's, if it can be converted."""
    advice = ""
    if game := GAMES.get(settings.env):
        options = {"observation": settings.observation, "look": settings.look}
        options |= settings.env_options
        advice = f": make the game with {', '.join(f'{k}={v!r}' for k, v in options.items())}"
        found = jax.jit(game.as_quick_sees)(observation)
        if settings.observation == "centred" and found.shape == shape:
            warnings.warn(
                f"these tiles are converted for the agent, and guessed at two edges{advice}",
                stacklevel=4,
            )
            return found
    raise InputError(
        f"the agent takes observations of shape {shape}, not {observation.shape}{advice}"
    )
