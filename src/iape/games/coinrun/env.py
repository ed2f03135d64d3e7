"""CoinRun behind the environment interface."""

import math
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.coinrun import dynamics, images, levels, pixels, tiles, world
from iape.games.coinrun.enemy_pixels import TRAIL_AGES
from iape.games.engine import grid, views
from iape.games.engine.game import Game, Mode

JUMP_RIGHT = {8: 1}


class State(NamedTuple):
    game: dynamics.Scene
    trails: Array | None  # Only pixels show them.


class CoinRun(Game):
    modes: ClassVar = {
        "easy": Mode(world.SIZE, world.VIEW, levels.OUTPUTS, JUMP_RIGHT, (5, 10)),
        "hard": Mode(world.SIZE, world.VIEW, levels.OUTPUTS, JUMP_RIGHT, (5, 10)),
    }
    observations = ("tiles", "centred", "pixels")
    distinct_actions = grid.PUSHES
    plane_colours = tiles.PLANE_COLOURS
    option_defaults: ClassVar = {"window": world.VIEW}
    success_return = dynamics.COIN_REWARD
    quick: ClassVar = {**Game.quick, "observation": "centred"}

    def start(self, level: Array) -> State:
        game = dynamics.start(*levels.generate(level, hard=self.mode_name == "hard")[:2])
        if self.observation != "pixels":
            return State(game, None)
        return State(game, jnp.zeros((TRAIL_AGES, *game.enemies.x.shape), jnp.float32))

    def advance(self, state: State, action: Array) -> tuple[State, Array, Array]:
        game, reward, done = dynamics.step(state.game, action)
        if state.trails is None:
            return State(game, None), reward, done
        return State(game, jnp.concatenate([game.enemies.x[None], state.trails[:-1]])), reward, done

    def is_wrong(self, state: State) -> bool:
        return False  # No pick is ever made again, so its bound on outputs is certain.

    def tiles(self, state: State) -> tuple[Array, Array]:
        view = tiles.centred if self.observation == "centred" else tiles.on_grid
        planes, motion = view(state.game, self.window)
        look = tiles.look_parts(state.game.level.look) if self.look else []
        return planes, views.as_vector(motion + look)

    def drawn_player(self, observation: np.ndarray) -> tuple[float, float, float, float]:
        assert self.spec.picture is not None
        middle, half_height = self.window // 2, world.PLAYER_HALF_HEIGHT
        x, y = middle - tiles.columns_left_out(self.window) + 0.5, middle - 0.5
        if self.observation == "tiles":
            across, up = observation[math.prod(self.spec.picture) :][:2] / 255
            x, y = middle + across, middle + 1 - up
        return x - world.PLAYER_HALF_WIDTH, y - half_height, 1, 2 * half_height

    def load_painter(self, folder: Path) -> tuple[Any, Any]:
        return images.load(folder, self.mode_name == "hard")

    def pixels(self, painter: images.Images, tables: Any, state: State) -> Array:
        assert state.trails is not None
        return pixels.render(painter, tables, state.game, state.trails, self.paint_vel_info)

    def layout(self, state: State) -> Any:
        """The look, the objects' themes and the enemies' first directions do not count."""
        level, enemies = state.game.level, state.game.enemies
        present = world.enemies_present(level.patrols)
        return level.columns, jnp.where(present, enemies.x, 0).astype(jnp.int8)

    def player_tile(self, state: State) -> tuple[Array, Array]:
        return tiles.tile_of(state.game.player)
