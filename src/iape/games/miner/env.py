"""Miner: a robot digs for diamonds among falling stones, and then leaves by the exit."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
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
from iape.games.miner import dynamics, layouts, levels, rows
from iape.games.miner.dynamics import State

TILE_SPRITES = ("tile_bricksGrey", "dirt", "elementStone007", "gemBlue")  # As the first planes.


class Painter(NamedTuple):
    camera: Camera
    backdrop: Backdrop
    exit: TileLayer
    tiles: TileLayer
    player: TileLayer


class Miner(LayoutGame):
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
    option_defaults: ClassVar = {"window": 9, "layouts": ""}
    backgrounds = images.PLATFORM_BACKGROUNDS
    sprites: ClassVar = {
        "brick": themed(10, TILE_SPRITES[0]),
        "dirt": themed(9, TILE_SPRITES[1]),
        "boulder": themed(1, TILE_SPRITES[2]),
        "diamond": themed(2, TILE_SPRITES[3]),
        "exit": themed(6, "window"),
        "player": themed(0, "robot_greenDrive1"),
    }
    faults, write_layout = staticmethod(layouts.faults), staticmethod(layouts.write)  # type: ignore[assignment]

    def start(self, level: Array) -> State:
        return dynamics.start(*levels.generate(level, self.mode))

    def advance(self, state: State, action: Array) -> tuple[State, Array, Array]:
        return dynamics.step(state, action)

    def succeeded(self, state: State, total_reward: Any) -> Array:
        return state.won

    def tiles(self, state: State) -> tuple[Array, Array]:
        level, (xs, ys) = state.level, views.around(state.x, state.y, self.window)
        planes = [*self._planes(state, xs, ys), (xs == level.exit[0]) & (ys == level.exit[1])]
        offset = level.background_offset * self.use_backgrounds
        look = [*self.look_vector(self.backdrop(state)), offset] if self.look else []
        return views.as_planes(planes), views.as_vector([dynamics.all_collected(state), *look])

    def view(self, state: State) -> View:
        return Camera(self.mode.side, self.mode.view).around(state.x + 0.5, state.y + 0.5)

    def layers(self, state: State, view: View) -> Sequence[Layer]:
        tilings = [
            Tiling(lambda xs, ys, plane=plane: self._planes(state, xs, ys)[plane], role)  # type: ignore[misc]
            for plane, role in enumerate([*self.sprites][: len(TILE_SPRITES)])
        ]
        door = Sprites(
            bodies.make(state.level.exit[0] + 0.5, state.level.exit[1] + 0.5, 0.5), "exit", 0.5
        )
        robot = bodies.make(state.x + 0.5, state.y + 0.5, 0.5, mirrored=state.mirrored)
        return (
            Background(),
            Pile([door], 1),
            Grid(tilings),
            Pile([Sprites(robot, "player", 0.5)], 1),
        )

    def backdrop(self, state: State) -> Look:
        return Look(state.level.background, state.level.background_offset)

    def with_look(self, state: State, other: State) -> State:
        background, offset = self.backdrop(other)
        return state._replace(
            level=state.level._replace(background=background, background_offset=offset)
        )

    def carried_over(self, state: State, ended: State | None) -> State:
        is_open = jnp.bool_(True) if ended is None else dynamics.all_collected(ended)
        return state._replace(starts_open=is_open)

    def read_layout(self, state: State, look: Array) -> layouts.MinerLayout:
        _, dirt, boulders, diamonds, _ = self._planes(state, *grid.every_tile(self.mode.side))
        return layouts.MinerLayout(
            dirt, boulders, diamonds, state.level.start, state.level.exit, look
        )

    def laid_out(self, layout: layouts.MinerLayout, state: State, is_sound: Array) -> State:
        dirt, boulders, diamonds = map(rows.pack, layout[:3])
        player, door = (rows.single(self.mode.side, *own) for own in (layout.player, layout.exit))
        dirt &= ~(boulders | diamonds | player | door)
        level = self.marked(state.level._replace(start=layout.player, exit=layout.exit), is_sound)
        return dynamics.start(level, levels.Ground(dirt, boulders, diamonds, state.ground.falling))

    def parse_layout(self, sheet: Sheet) -> Any:
        return layouts.parse(sheet, self.mode.side)

    def own_painter(self, folder: Path) -> tuple[Any, Any]:
        painter = _painter(folder, Camera(self.mode.side, self.mode.view))
        return functools.partial(self._pixels, painter), painter.backdrop.strips

    def _pixels(self, painter: Painter, backgrounds: Any, state: State) -> Array:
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

    def identity(self, state: State) -> Any:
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
