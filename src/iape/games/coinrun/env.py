"""CoinRun behind the environment interface."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.coinrun import dynamics, images, layouts, levels, pixels, scene, text, tiles, world
from iape.games.coinrun.enemy_pixels import TRAIL_AGES
from iape.games.engine import grid, views
from iape.games.engine.camera import View
from iape.games.engine.game import Game
from iape.games.engine.images import PLATFORM_BACKGROUNDS
from iape.games.engine.layout_game import LayoutGame
from iape.games.engine.mode import Mode
from iape.games.engine.scene import (
    Layer,
    Look,
)

JUMP_RIGHT = {8: 1}


class State(NamedTuple):
    game: dynamics.Scene
    trails: Array | None  # Only pixels show them.


class CoinRun(LayoutGame):
    modes: ClassVar = {
        "easy": Mode(world.SIZE, world.VIEW, levels.OUTPUTS, JUMP_RIGHT, (5, 10)),
        "hard": Mode(world.SIZE, world.VIEW, levels.OUTPUTS, JUMP_RIGHT, (5, 10)),
    }
    observations = ("tiles", "centred", "pixels")
    distinct_actions = grid.PUSHES
    plane_colours = tiles.PLANE_COLOURS
    option_defaults: ClassVar = {"window": world.VIEW, "layouts": ""}
    success_return = dynamics.COIN_REWARD
    quick: ClassVar = {**Game.quick, "observation": "centred"}
    backgrounds, sprites, may_be_uncentred = PLATFORM_BACKGROUNDS, scene.SPRITES, True
    faults, write_layout = staticmethod(layouts.faults), staticmethod(text.write)  # type: ignore[assignment]
    parse_layout = staticmethod(text.parse)  # type: ignore[assignment]

    def start(self, level: Array) -> State:
        game = dynamics.start(*levels.generate(level, hard=self.mode_name == "hard")[:2])
        if not self.keeps_decor:
            return State(game, None)
        return State(game, jnp.zeros((TRAIL_AGES, *game.enemies.x.shape), jnp.float32))

    def advance(self, state: State, action: Array) -> tuple[State, Array, Array]:
        game, reward, done = dynamics.step(state.game, action)
        if state.trails is None:
            return State(game, None), reward, done
        return State(game, jnp.concatenate([game.enemies.x[None], state.trails[:-1]])), reward, done

    def is_wrong(self, state: State) -> Array:
        """No pick is ever made again, so its bound on outputs is certain. Only a layout fails."""
        return state.game.time < 0

    def tiles(self, state: State) -> tuple[Array, Array]:
        view = tiles.centred if self.observation == "centred" else tiles.on_grid
        planes, motion = view(state.game, self.window)
        own = state.game.level.look
        themes = (own.player_theme, world.PLAYER_THEMES), (own.ground_theme, world.GROUND_THEMES)
        offset = own.background_offset * self.use_backgrounds
        look = [*self.look_vector(self.backdrop(state), themes), offset] if self.look else []
        return planes, views.as_vector(motion + look)

    def drawn_player(self, observation: np.ndarray) -> tuple[float, float, float, float]:
        assert self.spec.picture is not None
        middle, half_height = self.window // 2, world.PLAYER_HALF_HEIGHT
        x, y = middle - tiles.columns_left_out(self.window) + 0.5, middle - 0.5
        if self.observation == "tiles":
            across, up = observation[math.prod(self.spec.picture) :][:2] / 255
            x, y = middle + across, middle + 1 - up
        return x - world.PLAYER_HALF_WIDTH, y - half_height, 1, 2 * half_height

    def view(self, state: State) -> View:
        return View(state.game.player.x, state.game.player.y, world.VIEW)

    def layers(self, state: State, view: View) -> Sequence[Layer]:
        return scene.layers(*state, stretched=not self.use_monochrome_assets)

    def backdrop(self, state: State) -> Look:
        return Look(*state.game.level.look[:2])

    def with_look(self, state: State, other: State) -> State:
        return state._replace(game=layouts.with_look(state.game, other.game))

    def velocity(self, state: State) -> tuple[Array, Array]:
        return state.game.player.vx / dynamics.MAX_VX, state.game.player.vy / dynamics.MAX_VY

    def own_painter(self, folder: Path) -> tuple[Any, Any]:
        painter, tables = images.load(folder, self.mode_name == "hard")
        return lambda own, state: pixels.render(painter, own, *state, self.paint_vel_info), tables  # type: ignore[call-arg]

    def read_layout(self, state: State, look: Array) -> layouts.CoinRunLayout:
        return layouts.read(state.game, look)

    def laid_out(self, layout: layouts.CoinRunLayout, state: State, is_sound: Array) -> State:
        time = jnp.where(is_sound, jnp.int32(0), -(2**30))
        return state._replace(game=layouts.lay_out(layout, state.game)._replace(time=time))

    def identity(self, state: State) -> Any:
        """The look, the objects' themes and the enemies' first directions do not count."""
        level, enemies = state.game.level, state.game.enemies
        present = world.enemies_present(level.patrols)
        return level.columns, jnp.where(present, enemies.x, 0).astype(jnp.int8)

    def player_tile(self, state: State) -> tuple[Array, Array]:
        return tiles.tile_of(state.game.player)
