"""Heist: a thief fetches the keys, in order, to reach the gem."""

from pathlib import Path
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import grid, images, views
from iape.games.engine.board import Camera
from iape.games.engine.game import Game, Mode
from iape.games.heist import dynamics, levels, pixels
from iape.games.heist.dynamics import MAX_SPEED, State

MOTION_BINS = 5
DIAGONALS = {0: 1, 2: 1, 6: 1, 8: 1}


class Heist(Game):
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
    option_defaults: ClassVar = {"window": 5}
    quick: ClassVar = {**Game.quick, "observation": "centred"}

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
        look = np.arange(len(images.TOP_DOWN_BACKGROUNDS)) == state.level.background
        rest = [jnp.array(motion), state.held, *([look] if self.look else [])]
        return views.to_bytes(planes), views.as_vector(rest)

    def load_painter(self, folder: Path) -> tuple[Any, Any]:
        camera = Camera(self.mode.side, self.mode.view)
        return pixels.load(folder, camera, ties_go_up=self.mode_name == "hard")

    def pixels(self, painter: Any, backgrounds: Any, state: State) -> Array:
        return pixels.render(painter, backgrounds, state)

    def layout(self, state: State) -> Any:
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
