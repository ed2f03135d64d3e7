"""CoinRun behind the environment interface."""

import copy
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from iape.envs.coinrun import dynamics, levels, pixels, tiles
from iape.envs.coinrun.images import load
from iape.envs.interface import Environment, check_level
from iape.errors import InputError, choose

MODES = ("easy", "hard")
OBSERVATIONS = ("tiles", "pixels")


class State(NamedTuple):
    game: dynamics.Game
    trails: Array | None  # Only pixels show them.


class CoinRun(Environment):
    """`look=False` hides the level's look from tiles. `images` is a folder of Procgen's assets."""

    num_actions = dynamics.NUM_ACTIONS
    success_return = dynamics.COIN_REWARD

    def __init__(
        self,
        mode: str = "easy",
        observation: str = "tiles",
        look: bool = True,
        paint_vel_info: bool = False,
        images: str | Path | None = None,
    ) -> None:
        self._hard = choose("for coinrun, --mode", mode, MODES) == "hard"
        shows_pixels = choose("--observation", observation, OBSERVATIONS) == "pixels"
        if paint_vel_info and not shows_pixels:
            raise InputError("--paint-vel-info needs --observation pixels; tiles hold the velocity")
        if shows_pixels and not look:
            raise InputError("--no-look needs --observation tiles; pixels always show the look")
        self._look, self._paint_vel_info = look, paint_vel_info
        self._images = load(images, self._hard) if shows_pixels else None
        self.spec = pixels.SPEC if shows_pixels else tiles.spec(look)

    def reset(self, level: Any) -> State:
        check_level(level)
        game = dynamics.start(*levels.generate(jnp.asarray(level, jnp.int32), hard=self._hard))
        if self._images is None:
            return State(game, None)
        return State(game, jnp.zeros((pixels.TRAIL_AGES, *game.enemies.x.shape), jnp.float32))

    def step(self, state: State, action: Any) -> tuple[State, Array, Array]:
        game, reward, done = dynamics.step(state.game, jnp.asarray(action, jnp.int32))
        if state.trails is None:
            return State(game, None), reward, done
        return State(game, jnp.concatenate([game.enemies.x[None], state.trails[:-1]])), reward, done

    def observe(self, state: State) -> Array:
        if self._images is None or state.trails is None:
            return tiles.observe(state.game, self._look)
        return pixels.render(self._images, state.game, state.trails, self._paint_vel_info)

    def tables(self) -> Any:
        return None if self._images is None else self._images.backgrounds

    def with_tables(self, tables: Any) -> "CoinRun":
        twin = copy.copy(self)
        if self._images is not None:
            twin._images = self._images._replace(backgrounds=tables)
        return twin
