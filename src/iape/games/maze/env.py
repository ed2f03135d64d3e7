"""Maze: a mouse looks for the cheese."""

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
from iape.games.maze.levels import Level, generate

MAX_STEPS = 500
CHEESE_REWARD = 10.0
BLIND = {1: 22, 3: 22, 5: 28, 7: 28}


class State(NamedTuple):
    level: Level
    x: Array
    y: Array
    mirrored: Array
    time: Array


class Painter(NamedTuple):
    camera: Camera
    backdrop: Backdrop
    tiles: TileLayer
    player: TileLayer


class Maze(Game):
    modes: ClassVar = {
        "easy": Mode(15, 15, 124, BLIND, (5, 10), time_limit=MAX_STEPS),
        "hard": Mode(25, 25, 324, BLIND, (4, 10), time_limit=MAX_STEPS),
        "memory": Mode(31, 8, 492, BLIND, time_limit=MAX_STEPS),
    }
    distinct_actions = grid.MOVES
    plane_colours: ClassVar = {"wall": views.WALL_COLOUR, "cheese": views.GOAL_COLOUR}
    success_return = CHEESE_REWARD
    option_defaults: ClassVar = {"window": 5}

    def start(self, level: Array) -> State:
        built = generate(level, self.mode)
        return State(built, built.corner, built.corner, jnp.bool_(False), jnp.int32(0))

    def advance(self, state: State, action: Array) -> tuple[State, Array, Array]:
        dx, dy = grid.move_of(action)
        free = grid.read(state.level.floor, state.x + dx, state.y + dy)
        x, y, time = state.x + free * dx, state.y + free * dy, state.time + 1
        state = State(state.level, x, y, jnp.where(dx == 0, state.mirrored, dx > 0), time)
        _, won = _planes(state.level, x, y)
        return state, won.astype(jnp.float32) * CHEESE_REWARD, won | (time >= MAX_STEPS)

    def tiles(self, state: State) -> tuple[Array, Array]:
        planes = _planes(state.level, *views.around(state.x, state.y, self.window))
        look = np.arange(len(images.TOP_DOWN_BACKGROUNDS)) == state.level.background
        return views.as_planes(planes), views.as_vector([look] if self.look else [])

    def load_painter(self, folder: Path) -> tuple[Any, Any]:
        painter = _painter(folder, Camera(self.mode.side, self.mode.view))
        return painter, painter.backdrop.strips

    def pixels(self, painter: Painter, backgrounds: Any, state: State) -> Array:
        level, x, y = state[:3]
        xs, ys = painter.camera.shown(x, y)
        wall, cheese = _planes(level, xs, ys)
        canvas = painter.backdrop.paint(backgrounds, level.background, jnp.float32(0), x, y)
        canvas = painter.tiles.paint(canvas, wall + 2 * cheese)
        return to_rgb(painter.player.paint_one(canvas, 1 + state.mirrored, x - xs[0], y - ys[0, 0]))

    def layout(self, state: State) -> Any:
        return state.level.floor, state.level.cheese

    def player_tile(self, state: State) -> tuple[Array, Array]:
        return state.x, state.y


def _planes(level: Level, xs: Array, ys: Array) -> list[Array]:
    return [~grid.read(level.floor, xs, ys), (xs == level.cheese[0]) & (ys == level.cheese[1])]


@functools.lru_cache(maxsize=3)
def _painter(folder: Path, camera: Camera) -> Painter:
    read = functools.partial(images.read, folder)
    tiles = [read("kenney/Ground/Sand/sandCenter"), read("misc_assets/cheese")]
    mouse = read("kenney/Enemies/mouse_move")
    return Painter(
        camera,
        Backdrop(camera, [read(name, opaque=True) for name in images.TOP_DOWN_BACKGROUNDS]),
        TileLayer(camera, tiles, bleeds=True),
        TileLayer(camera, [mouse, mouse[:, ::-1]], bleeds=False),
    )
