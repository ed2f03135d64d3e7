"""Miner: a robot digs for diamonds among falling stones, and then leaves by the exit."""

import functools
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import grid, images, views
from iape.games.engine.board import Backdrop, Camera, TileLayer
from iape.games.engine.game import Game, Mode
from iape.games.engine.painting import to_rgb
from iape.games.miner import dynamics, levels, rows
from iape.games.miner.dynamics import State

TILE_SPRITES = ("tile_bricksGrey", "dirt", "elementStone007", "gemBlue")  # As the first planes.


class Painter(NamedTuple):
    camera: Camera
    backdrop: Backdrop
    exit: TileLayer
    tiles: TileLayer
    player: TileLayer


class Miner(Game):
    modes: ClassVar = {
        "easy": Mode(10, 10, 70, {1: 44, 7: 43, 3: 7, 5: 5, 4: 1}, (1.5, 13)),
        "hard": Mode(20, 20, 165, {1: 43, 7: 40, 3: 6, 5: 11}, (1.5, 20)),
        "memory": Mode(35, 8, 405, {1: 44, 7: 41, 3: 5, 5: 9, 4: 1}),
    }
    distinct_actions = grid.MOVES
    plane_colours: ClassVar = {
        "brick": (60, 60, 70),
        "dirt": (190, 150, 105),
        "boulder": (130, 130, 130),
        "diamond": (0, 200, 230),
        "falling": (213, 94, 0),
        "exit": views.GOAL_COLOUR,
    }
    option_defaults: ClassVar = {"window": 9}

    def start(self, level: Array) -> State:
        return dynamics.start(*levels.generate(level, self.mode))

    def advance(self, state: State, action: Array) -> tuple[State, Array, Array]:
        return dynamics.step(state, action)

    def succeeded(self, state: State, total_reward: Any) -> Array:
        return state.won

    def tiles(self, state: State) -> tuple[Array, Array]:
        level, (xs, ys) = state.level, views.around(state.x, state.y, self.window)
        planes = [*self._planes(state, xs, ys), (xs == level.exit[0]) & (ys == level.exit[1])]
        background = np.arange(len(images.PLATFORM_BACKGROUNDS)) == level.background
        look = [background, level.background_offset] if self.look else []
        return views.as_planes(planes), views.as_vector([dynamics.all_collected(state), *look])

    def load_painter(self, folder: Path) -> tuple[Any, Any]:
        painter = _painter(folder, Camera(self.mode.side, self.mode.view))
        return painter, painter.backdrop.strips

    def pixels(self, painter: Painter, backgrounds: Any, state: State) -> Array:
        level, x, y = state.level, state.x, state.y
        xs, ys = painter.camera.shown(x, y)
        left, bottom, planes = xs[0], ys[0, 0], self._planes(state, xs, ys)[: len(TILE_SPRITES)]
        kinds = jnp.asarray(sum(kind * plane for kind, plane in enumerate(planes, 1)))
        canvas = painter.backdrop.paint(
            backgrounds, level.background, level.background_offset, x, y
        )
        canvas = painter.exit.paint_one(canvas, 1, level.exit[0] - left, level.exit[1] - bottom)
        canvas = painter.tiles.paint(canvas, kinds)
        return to_rgb(painter.player.paint_one(canvas, 1 + state.mirrored, x - left, y - bottom))

    def layout(self, state: State) -> Any:
        return state.ground, state.level.start, state.level.exit

    def player_tile(self, state: State) -> tuple[Array, Array]:
        return state.x, state.y

    def _planes(self, state: State, xs: Array, ys: Array) -> list[Array]:
        brick = ~grid.is_inside(self.mode.side, xs, ys)
        return [brick, *(rows.read(flags, xs, ys) for flags in state.ground)]


@functools.lru_cache(maxsize=3)
def _painter(folder: Path, camera: Camera) -> Painter:
    def sprite(name: str) -> np.ndarray:
        return images.read(folder, f"misc_assets/{name}")

    backgrounds = [images.read(folder, name, opaque=True) for name in images.PLATFORM_BACKGROUNDS]
    robot = sprite("robot_greenDrive1")
    return Painter(
        camera,
        Backdrop(camera, backgrounds),
        TileLayer(camera, [sprite("window")], bleeds=False),
        TileLayer(camera, [sprite(name) for name in TILE_SPRITES], bleeds=True),
        TileLayer(camera, [robot, robot[:, ::-1]], bleeds=False),
    )
