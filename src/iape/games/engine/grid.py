"""Flags on a grid as bits, and the actions. x runs right, and y runs up."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

PUSHES = tuple(range(9))
MOVES = (1, 7, 3, 5)  # Left, right, down and up.
SIDES = np.array([(-1, 0), (0, -1), (0, 1), (1, 0)])  # The order in which neighbours are listed.


def push_of(action: Array) -> tuple[Array, Array]:
    """Each of -1, 0 or 1. Only the first nine actions push."""
    return jnp.where(action < 9, action // 3 - 1, 0), jnp.where(action < 9, action % 3 - 1, 0)


def move_of(action: Array) -> tuple[Array, Array]:
    """In a game with no diagonals, a push to the side wins."""
    dx, dy = push_of(action)
    return dx, jnp.where(dx == 0, dy, 0)


def pack(flags: Array) -> Array:
    """[..., at most 32] -> [...], with the first flag in the lowest bit."""
    return jnp.sum(flags.astype(jnp.uint32) << np.arange(flags.shape[-1], dtype=np.uint32), axis=-1)


def placed(flags: Array, x: Array, y: Array) -> Array:
    """The packed rows of flags [side, side], with the corner moved to (x, y)."""
    return jnp.roll(pack(flags), y) << x.astype(jnp.uint32)


def every_tile(side: int) -> tuple[Any, Any]:
    """The xs [side] and the ys [side, 1] of a square."""
    return np.arange(side), np.arange(side)[:, None]


def is_inside(side: int, xs: Array, ys: Array) -> Array:
    return (xs >= 0) & (xs < side) & (ys >= 0) & (ys < side)


def read(rows: Array, xs: Array, ys: Array) -> Array:
    """The flags at xs and ys, which broadcast. Outside the square they are false."""
    bits = rows[jnp.clip(ys, 0, len(rows) - 1)] >> jnp.clip(xs, 0, 31).astype(jnp.uint32)
    return (bits & 1 == 1) & is_inside(len(rows), xs, ys)


def pack_words(flags: Any) -> Any:
    """[..., any number] -> [..., words]. NumPy's arrays stay NumPy's."""
    numbers = np if isinstance(flags, np.ndarray) else jnp
    flags = numbers.pad(flags, [(0, 0)] * (flags.ndim - 1) + [(0, -flags.shape[-1] % 32)])
    bits = flags.reshape(*flags.shape[:-1], -1, 32).astype(np.uint32)
    return (bits << np.arange(32, dtype=np.uint32)).sum(axis=-1, dtype=np.uint32)


def read_words(words: Array, size: tuple[int, int], xs: Any, ys: Any, outside: bool) -> Array:
    """From `pack_words` of a grid [height, width] that is at most 64 wide."""
    inside = (xs >= 0) & (xs < size[0]) & (ys >= 0) & (ys < size[1])
    row = jnp.take(words, ys, axis=0, mode="clip")
    word = jnp.where(xs < 32, row[..., 0], row[..., -1])
    bits = word >> jnp.asarray(xs & 31, jnp.uint32)
    return jnp.where(inside, bits & 1 == 1, outside)


def shifted(tiles: Array, dx: int, dy: int, outside: Any) -> Array:
    """For each tile of a grid [height, width], the one at that offset from it."""
    return jax.lax.pad(tiles, jnp.asarray(outside, tiles.dtype), [(-dy, dy, 0), (-dx, dx, 0)])


def sides(tiles: Array, outside: Any) -> list[Array]:
    return [shifted(tiles, dx, dy, outside) for dx, dy in SIDES.tolist()]
