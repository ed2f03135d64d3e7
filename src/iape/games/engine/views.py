"""The parts of a tile observation."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine.fusion import apart

FLOOR_COLOUR = (205, 232, 250)
PLAYER_COLOUR = (0, 114, 178)
WALL_COLOUR = (110, 84, 60)
GOAL_COLOUR = (240, 228, 66)
DANGER_COLOUR = (213, 94, 0)
PRIZE_COLOUR = (0, 158, 115)
SHOT_COLOUR = (86, 180, 233)
OTHER_COLOUR = (204, 121, 167)
DANGER_AHEAD_COLOUR = (245, 190, 150)
PRIZE_AHEAD_COLOUR = (150, 220, 200)
DRAWN_TILE = 20


def around(x: Array, y: Array, size: int) -> tuple[Array, Array]:
    """The xs [size] and ys [size, 1] of a window centred on a tile, top row first."""
    offsets = np.arange(size, dtype=np.int32) - size // 2
    return x + offsets, (y - offsets)[:, None]


def around_point(x: Array, y: Array, size: int) -> tuple[Array, Array]:
    """The same for the size + 1 tiles that a window centred on a point overlaps."""
    return around(
        jnp.floor(x + 0.5).astype(jnp.int32), jnp.floor(y - 0.5).astype(jnp.int32), size + 1
    )


def blend(planes: Array, x: Array, y: Array) -> Array:
    """Planes read at `around_point` -> the share of each cell of the window that they cover."""
    right, up = (x + 0.5) % 1, (y + 0.5) % 1
    rows, columns, *cell = planes.shape
    lines, step = planes.reshape(rows, -1), math.prod(cell)

    def blend_lines() -> Array:  # A CPU vectorises a whole line, but not the few planes of a cell.
        across = lines[:, :-step] * (1 - right) + lines[:, step:] * right
        return across[:-1] * up + across[1:] * (1 - up)

    return apart(blend_lines).reshape(rows - 1, columns - 1, *cell)


def bins(share: Array, count: int) -> Array:
    """A number from 0 to 1 as overlapping triangles, which a small network reads more easily."""
    return jnp.maximum(0, 1 - jnp.abs(share * (count - 1) - np.arange(count)))


def to_bytes(shares: Any) -> Array:
    if jnp.result_type(shares) == jnp.bool_:
        return shares * np.uint8(255)
    return (jnp.clip(shares, 0, 1) * 255 + 0.5).astype(jnp.uint8)


def as_planes(planes: Sequence[Array]) -> Array:
    return jnp.stack([to_bytes(plane) for plane in planes], axis=-1)


def as_vector(parts: Sequence[Any]) -> Array:
    return jnp.concatenate([jnp.zeros(0, jnp.uint8), *(to_bytes(jnp.ravel(p)) for p in parts)])


def draw(planes: np.ndarray, colours: Iterable[Any], player: Sequence[float]) -> np.ndarray:
    """The planes in flat colours, for people. `player` is its left, top, width and height."""
    picture = np.full((*planes.shape[:2], 3), FLOOR_COLOUR, float)
    for plane, colour in zip(np.moveaxis(planes / 255, -1, 0)[..., None], colours, strict=True):
        picture += plane * (colour - picture)
    picture = picture.repeat(DRAWN_TILE, axis=0).repeat(DRAWN_TILE, axis=1)
    left, top, width, height = (round(length * DRAWN_TILE) for length in player)
    picture[top : top + height, left : left + width] = PLAYER_COLOUR
    return picture.round().astype(np.uint8)
