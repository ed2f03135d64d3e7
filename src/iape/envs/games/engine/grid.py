"""A square of flags as one uint32 a row, and the actions. x runs right, and y runs up."""

import jax.numpy as jnp
import numpy as np
from jax import Array

PUSHES = tuple(range(9))
MOVES = (1, 7, 3, 5)  # Left, right, down and up.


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


def is_inside(side: int, xs: Array, ys: Array) -> Array:
    return (xs >= 0) & (xs < side) & (ys >= 0) & (ys < side)


def read(rows: Array, xs: Array, ys: Array) -> Array:
    """The flags at xs and ys, which broadcast. Outside the square they are false."""
    bits = rows[jnp.clip(ys, 0, len(rows) - 1)] >> jnp.clip(xs, 0, 31).astype(jnp.uint32)
    return (bits & 1 == 1) & is_inside(len(rows), xs, ys)
