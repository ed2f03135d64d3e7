"""Maze: a mouse looks for the cheese."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from iape.games.engine import bodies, grid, images, views
from iape.games.engine.board import Backdrop, Camera, TileLayer
from iape.games.engine.camera import View
from iape.games.engine.images import themed
from iape.games.engine.layout_game import LayoutGame
from iape.games.engine.mode import Mode
from iape.games.engine.painting import to_rgb
from iape.games.engine.scene import (
    Background,
    Grid,
    Layer,
    Look,
    Pile,
    Sprites,
    Tiling,
)
from iape.games.engine.sheet import Sheet
from iape.games.maze import layouts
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


class Maze(LayoutGame):
    modes: ClassVar = {
        "easy": Mode(15, 15, 124, BLIND, (5, 10), time_limit=MAX_STEPS),
        "hard": Mode(25, 25, 324, BLIND, (4, 10), time_limit=MAX_STEPS),
        "memory": Mode(31, 8, 492, BLIND, time_limit=MAX_STEPS),
    }
    distinct_actions = grid.MOVES
    plane_colours: ClassVar = {"wall": views.WALL_COLOUR, "cheese": views.GOAL_COLOUR}
    success_return = CHEESE_REWARD
    option_defaults: ClassVar = {"window": 5, "layouts": ""}
    backgrounds = images.TOP_DOWN_BACKGROUNDS
    sprites: ClassVar = {
        "wall": themed(51, "kenney/Ground/Sand/sandCenter"),
        "cheese": themed(2, "cheese"),
        "player": themed(0, "kenney/Enemies/mouse_move"),
    }
    faults, write_layout = staticmethod(layouts.faults), staticmethod(layouts.write)  # type: ignore[assignment]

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
        look = self.look_vector(self.backdrop(state)) if self.look else []
        return views.as_planes(planes), views.as_vector(look)

    def view(self, state: State) -> View:
        return Camera(self.mode.side, self.mode.view).around(state.x + 0.5, state.y + 0.5)

    def layers(self, state: State, view: View) -> Sequence[Layer]:
        tilings = [
            Tiling(lambda xs, ys, plane=plane: _planes(state.level, xs, ys)[plane], role)  # type: ignore[misc]
            for plane, role in enumerate(self.plane_colours)
        ]
        mouse = bodies.make(state.x + 0.5, state.y + 0.5, 0.5, mirrored=state.mirrored)
        return Background(), Grid(tilings), Pile([Sprites(mouse, "player", 0.5)], depth=1)

    def backdrop(self, state: State) -> Look:
        return Look(state.level.background, jnp.float32(0))

    def with_look(self, state: State, other: State) -> State:
        return state._replace(level=state.level._replace(background=other.level.background))

    def own_painter(self, folder: Path) -> tuple[Any, Any]:
        painter = _painter(folder, Camera(self.mode.side, self.mode.view))
        return functools.partial(_pixels, painter), painter.backdrop.strips

    def read_layout(self, state: State, look: Array) -> layouts.MazeLayout:
        walls = ~grid.read(state.level.floor, *grid.every_tile(self.mode.side))
        return layouts.MazeLayout(walls, jnp.array([state.x, state.y]), state.level.cheese, look)

    def laid_out(self, layout: layouts.MazeLayout, state: State, is_sound: Array) -> State:
        level = state.level._replace(floor=grid.pack(~layout.walls), cheese=layout.cheese)
        return state._replace(
            level=self.marked(level, is_sound), x=layout.player[0], y=layout.player[1]
        )

    def parse_layout(self, sheet: Sheet) -> Any:
        return layouts.parse(sheet, self.mode.side)

    def identity(self, state: State) -> Any:
        return state.level.floor, state.level.cheese

    def player_tile(self, state: State) -> tuple[Array, Array]:
        return state.x, state.y


def _planes(level: Level, xs: Array, ys: Array) -> list[Array]:
    return [~grid.read(level.floor, xs, ys), (xs == level.cheese[0]) & (ys == level.cheese[1])]


def _pixels(painter: Painter, backgrounds: Any, state: State) -> Array:
    level, x, y = state[:3]
    xs, ys = painter.camera.shown(x, y)
    wall, cheese = _planes(level, xs, ys)
    canvas = painter.backdrop.paint(backgrounds, level.background, jnp.float32(0), x, y)
    canvas = painter.tiles.paint(canvas, wall + 2 * cheese)
    return to_rgb(painter.player.paint_one(canvas, 1 + state.mirrored, x - xs[0], y - ys[0, 0]))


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
