"""How Procgen moves a body that is not tied to the grid: in parts, one axis at a time."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

PROBE_SHARE = 0.98  # A body's probes are its corners, pulled in to this share of its half-sizes.
TOUCH_MARGIN = 0.001
MIN_PARTS = 4


class Body(NamedTuple):
    x: Array
    y: Array
    vx: Array
    vy: Array


class Surroundings(NamedTuple):
    """What a body of this size can meet."""

    half_width: float
    half_height: float
    in_wall: Callable[[Array, Array], Array]  # Whether a probe is, with the centre at x and y.
    # After a move by dx and dy: the body as objects leave it, and whether one stopped it.
    meet: Callable[[Body, Array, Array], tuple[Body, Array]]


class Motion(NamedTuple):
    """A body part-way through a step."""

    body: Body
    met: Array
    stopped: Array
    x_moves: Array
    y_moves: Array


def move_in_parts(
    body: Body, push: tuple[Array, Array], around: Surroundings, parts: Array | int, most: int
) -> tuple[Body, Array]:
    """The body after a step of at most `most` parts, and whether an object stopped it."""
    share = _quotient(1, parts, most)
    x_first = (push[1] == 0) & ((push[0] != 0) | (jnp.abs(body.vx) > jnp.abs(body.vy)))

    def move(motion: Motion, along_x: Array) -> tuple[Motion, Array]:
        dx = jnp.where(along_x, motion.body.vx * share, 0.0)
        dy = jnp.where(along_x, 0.0, motion.body.vy * share)
        slid, blocked = _slide(motion.body, dx, dy, around)
        moved, met = around.meet(slid, dx, dy)
        blocked |= met
        x_moves, y_moves = (
            motion.x_moves + (along_x & ~blocked),
            motion.y_moves + (~along_x & ~blocked),
        )
        return Motion(moved, motion.met | met, motion.stopped, x_moves, y_moves), blocked

    def part(index: Array, motion: Motion) -> Motion:
        moved, first_blocked = move(motion, x_first)
        moved, second_blocked = move(moved, ~x_first)
        moved = moved._replace(stopped=first_blocked & second_blocked)
        return jax.tree.map(partial(jnp.where, motion.stopped | (index >= parts)), motion, moved)

    no, zero = jnp.bool_(False), jnp.int32(0)
    body, met, _, x_moves, y_moves = jax.lax.fori_loop(
        0, most, part, Motion(body, no, no, zero, zero)
    )
    vx, vy = body.vx * _quotient(x_moves, parts, most), body.vy * _quotient(y_moves, parts, most)
    return body._replace(vx=vx, vy=vy), met


def spans(tiles: Array, centre: Array, half: float) -> Array:
    """Which of the tiles, along one axis, a body reaches."""
    return (tiles >= jnp.floor(centre - half)) & (tiles <= jnp.floor(centre + half))


def _quotient(count: Array | int, parts: Array | int, most: int) -> Array:
    # From constants: a GPU's division is approximate, and the last bit changes episodes.
    counts = np.arange(most + 1, dtype=np.float32)
    return jnp.asarray(counts[:, None] / np.maximum(counts, 1))[count, parts]


def _slide(body: Body, dx: Array, dy: Array, around: Surroundings) -> tuple[Body, Array]:
    """Moves along one axis. A wall leaves the leading edge flush with the line it crossed."""

    def flush(centre: Array, change: Array, half: float) -> Array:
        return jnp.where(
            change > 0, jnp.floor(centre + half) - half, jnp.ceil(centre - half) + half
        )

    x, y = body.x + dx, body.y + dy
    blocked = around.in_wall(x, y)
    x = jnp.where(blocked & (dx != 0), flush(x, dx, around.half_width), x)
    y = jnp.where(blocked & (dx == 0), flush(y, dy, around.half_height), y)
    return body._replace(x=x, y=y), blocked
