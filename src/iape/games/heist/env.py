"""Heist: a thief fetches the keys, in order, to reach the gem."""

from collections.abc import Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import bodies, grid, images, views
from iape.games.engine.board import Camera
from iape.games.engine.camera import View
from iape.games.engine.game import Game
from iape.games.engine.images import themed
from iape.games.engine.layout_game import LayoutGame
from iape.games.engine.mode import Mode
from iape.games.engine.scene import (
    SCREEN,
    TURNED,
    Background,
    Grid,
    Layer,
    Look,
    Pile,
    Sprites,
    Tiling,
)
from iape.games.engine.sheet import Sheet
from iape.games.heist import dynamics, layouts, levels
from iape.games.heist.dynamics import MAX_SPEED, State

MOTION_BINS = 5
# The keys that are held, in pixels from the top left.
HELD_SIZE, HELD_RIGHT, HELD_DOWN = np.array([3.84, 2.377], np.float32), 61.6, 3.817
DIAGONALS = {0: 1, 2: 1, 6: 1, 8: 1}


class Heist(LayoutGame):
    modes: ClassVar = {
        "easy": Mode(9, 9, 96, DIAGONALS, (3.5, 10)),
        "hard": Mode(13, 13, 128, DIAGONALS, (2, 10)),
        "memory": Mode(23, 8, 304, DIAGONALS),
    }
    observations = ("tiles", "centred", "pixels")
    distinct_actions = grid.PUSHES
    plane_colours: ClassVar = {
        "wall": views.WALL_COLOUR,
        "gem": views.GOAL_COLOUR,
        "blue key": (86, 180, 233),
        "green key": (90, 220, 120),
        "red key": (255, 130, 110),
        "blue door": (20, 50, 140),
        "green door": (0, 110, 60),
        "red door": (160, 20, 20),
    }
    success_return = dynamics.GEM_REWARD
    option_defaults: ClassVar = {"window": 5, "layouts": ""}
    quick: ClassVar = {**Game.quick, "observation": "centred"}
    backgrounds = images.TOP_DOWN_BACKGROUNDS
    sprites: ClassVar = {
        "wall": themed(51, "kenney/Ground/Dirt/dirtCenter"),
        "key": themed(2, "keyBlue", "keyGreen", "keyRed", kept=True),
        "door": themed(1, "lock_blue", "lock_green", "lock_red", kept=True),
        "gem": themed(9, "gemYellow"),
        "player": themed(0, "spaceAstronauts_008"),
    }
    faults, write_layout = staticmethod(layouts.faults), staticmethod(layouts.write)  # type: ignore[assignment]

    def start(self, level: Array) -> State:
        return dynamics.start(levels.generate(level, self.mode))

    def advance(self, state: State, action: Array) -> tuple[State, Array, Array]:
        return dynamics.step(state, action)

    def tiles(self, state: State) -> tuple[Array, Array]:
        x, y, vx, vy = state.player
        motion = [x % 1, y % 1, (vx / MAX_SPEED + 1) / 2, (vy / MAX_SPEED + 1) / 2]
        if self.observation == "centred":
            planes = _planes(state, *views.around_point(x, y, self.window))
            planes = views.blend(planes.astype(jnp.float32), x, y)
            motion = [views.bins(share, MOTION_BINS) for share in motion]
        else:
            planes = _planes(state, *views.around(*self.player_tile(state), self.window))
        look = self.look_vector(self.backdrop(state)) if self.look else []
        rest = [jnp.array(motion), state.held, *look]
        return views.to_bytes(planes), views.as_vector(rest)

    def view(self, state: State) -> View:
        return Camera(self.mode.side, self.mode.view).around(state.player.x, state.player.y)

    def layers(self, state: State, view: View) -> Sequence[Layer]:
        level, colours = state.level, np.arange(levels.COLOURS)
        keys = bodies.make(
            level.keys[:, 0],
            level.keys[:, 1],
            dynamics.KEY_HALVES,
            dynamics.keys_lying(state),
            theme=colours,
        )
        doors = bodies.make(
            level.doors[:, 0], level.doors[:, 1], dynamics.DOOR_HALF, state.standing, theme=colours
        )
        angle = bodies.facing(*grid.push_of(state.facing))
        thief = bodies.make(*state.player[:2], dynamics.PLAYER_HALF, angle=angle)
        groups = [
            Sprites(keys, "key", dynamics.KEY_HALVES),
            Sprites(doors, "door", dynamics.DOOR_HALF),
            Sprites(
                bodies.make(level.gem[0], level.gem[1], dynamics.GEM_HALVES),
                "gem",
                dynamics.GEM_HALVES,
            ),
            Sprites(thief, "player", dynamics.PLAYER_HALF * TURNED),
        ]
        place = HELD_RIGHT - HELD_SIZE[0] * colours, SCREEN.tiles - HELD_DOWN
        halves = tuple(HELD_SIZE / 2)
        held = bodies.make(*place, halves, state.held, theme=colours, angle=np.pi / 2)
        return (
            Background(),
            Grid([Tiling(lambda xs, ys: ~grid.read(level.floor, xs, ys), "wall")]),
            Pile(groups, depth=2),
            Pile([Sprites(held, "key", max(halves))], depth=1, view=SCREEN),
        )

    def backdrop(self, state: State) -> Look:
        return Look(state.level.background, jnp.float32(0))

    def with_look(self, state: State, other: State) -> State:
        return state._replace(level=state.level._replace(background=other.level.background))

    def read_layout(self, state: State, look: Array) -> layouts.HeistLayout:
        level, present = state.level, state.standing[:, None]
        keys, doors = jnp.where(present, level.keys, 0.5), jnp.where(present, level.doors, 0.5)
        player, gem, key_tiles, doors = (
            jnp.floor(own).astype(jnp.int32) for own in (level.start, level.gem, keys, doors)
        )
        walls = ~grid.read(level.floor, *grid.every_tile(self.mode.side))
        offsets = jnp.concatenate([keys, level.gem[None]]) % 1
        return layouts.HeistLayout(
            walls, player, gem, level.colours, key_tiles, doors, offsets, look
        )

    def laid_out(self, layout: layouts.HeistLayout, state: State, is_sound: Array) -> State:
        present = (np.arange(levels.COLOURS) < layout.colours)[:, None]
        level = state.level._replace(
            floor=grid.pack(~layout.walls),
            start=layout.player + jnp.float32(0.5),
            colours=layout.colours,
            keys=jnp.where(present, layout.keys + layout.offsets[:-1], state.level.keys),
            doors=jnp.where(present, layout.doors + 0.5, state.level.doors),
            gem=layout.gem + layout.offsets[-1],
        )
        return dynamics.start(self.marked(level, is_sound))

    def parse_layout(self, sheet: Sheet) -> Any:
        return layouts.parse(sheet, self.mode.side)

    def identity(self, state: State) -> Any:
        """Where the maze sits in the world, and an object within its tile, does not count."""
        level = state.level
        places, present = _objects(state)
        tiles = jnp.floor(jnp.concatenate([places, level.start[None]])) - level.corner
        floor = jnp.roll(level.floor, -level.corner[1]) >> level.corner[0].astype(jnp.uint32)
        return floor, jnp.where(jnp.append(present, True)[:, None], tiles, -1).astype(jnp.int32)

    def player_tile(self, state: State) -> tuple[Array, Array]:
        return dynamics.tile_of(state.player)


def _objects(state: State) -> tuple[Array, Array]:
    """The places of the gem, the keys and the doors, and which of them are there."""
    level = state.level
    present = jnp.concatenate([np.ones(1, bool), dynamics.keys_lying(state), state.standing])
    return jnp.concatenate([level.gem[None], level.keys, level.doors]), present


def _planes(state: State, xs: Array, ys: Array) -> Array:
    places, present = _objects(state)
    columns, rows = jnp.floor(places).astype(jnp.int32).T
    objects = present & (xs[:, None] == columns) & (ys[..., None] == rows)
    return jnp.concatenate([~grid.read(state.level.floor, xs, ys)[..., None], objects], axis=-1)
