"""How Procgen moves a body that is not tied to the grid: in parts, one axis at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.loops import fused_scan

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

    half_width: Any
    half_height: Any
    in_wall: Callable[[Array, Array], Array]  # Whether a probe is, with the centre at x and y.
    # After a move by dx and dy: the body as objects leave it, and whether one stopped it.
    meet: Callable[[Body, Array, Array], tuple[Body, Any]] | None = None
    in_mirror: Callable[[Array, Array], Array] | None = None  # Likewise, for what reflects it.
    sticky: bool = False  # Whether a wall takes its whole velocity.


class Motion(NamedTuple):
    """A body part-way through a step."""

    body: Body
    met: Array
    stopped: Array
    x_moves: Array
    y_moves: Array


def move_in_parts(
    body: Body,
    push: tuple[Any, Any],
    around: Surroundings,
    parts: Array | int,
    most: int,
    x_wins_ties: Array | bool = False,
) -> tuple[Body, Array]:
    """The body after a step of at most `most` parts, and whether an object stopped it."""
    share = _quotient(1, parts, most)
    across, up = jnp.abs(body.vx), jnp.abs(body.vy)
    x_first = (push[1] == 0) & ((push[0] != 0) | (across > up) | ((across == up) & x_wins_ties))

    def move(motion: Motion, along_x: Array) -> tuple[Motion, Array]:
        dx = jnp.where(along_x, motion.body.vx * share, 0.0)
        dy = jnp.where(along_x, 0.0, motion.body.vy * share)
        slid, blocked = _slide(motion.body, dx, dy, around)
        moved, met = around.meet(slid, dx, dy) if around.meet else (slid, False)
        blocked |= met
        x_moves, y_moves = (
            motion.x_moves + (along_x & ~blocked),
            motion.y_moves + (~along_x & ~blocked),
        )
        return Motion(moved, motion.met | met, motion.stopped, x_moves, y_moves), blocked

    def part(motion: Motion, index: Array) -> tuple[Motion, None]:
        moved, first_blocked = move(motion, x_first)
        moved, second_blocked = move(moved, ~x_first)
        moved = moved._replace(stopped=first_blocked & second_blocked)
        return jax.tree.map(
            partial(jnp.where, motion.stopped | (index >= parts)), motion, moved
        ), None

    no, zero = jnp.bool_(False), jnp.int32(0)
    start = Motion(body, no, no, zero, zero)
    (body, met, _, x_moves, y_moves), _ = fused_scan(part, start, jnp.arange(most), most)
    vx, vy = body.vx * _quotient(x_moves, parts, most), body.vy * _quotient(y_moves, parts, most)
    return body._replace(vx=vx, vy=vy), met


def parts_of(vx: Array, vy: Array, most: int) -> Array:
    """4 times the speed, rounded down. Squares are compared, since XLA's root may be inexact."""
    limits = np.arange(MIN_PARTS + 1, most + 1, dtype=np.float32) / MIN_PARTS
    return MIN_PARTS + jnp.sum(vx * vx + vy * vy >= limits**2)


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

    def mirrored(centre: Array, change: Array, half: float) -> Array:
        edge = jnp.where(change < 0, centre - half, centre + half)
        return centre + 2 * (jnp.where(change < 0, jnp.ceil(edge), jnp.floor(edge)) - edge)

    ahead = body._replace(x=body.x + dx, y=body.y + dy)
    blocked, along_x = around.in_wall(ahead.x, ahead.y), dx != 0
    x = jnp.where(blocked & along_x, flush(ahead.x, dx, around.half_width), ahead.x)
    y = jnp.where(blocked & ~along_x, flush(ahead.y, dy, around.half_height), ahead.y)
    vx, vy = body.vx, body.vy
    if around.in_mirror:
        turns = around.in_mirror(ahead.x, ahead.y)
        x = jnp.where(turns & along_x, mirrored(ahead.x, dx, around.half_width), x)
        y = jnp.where(turns & ~along_x, mirrored(ahead.y, dy, around.half_height), y)
        vx, vy = jnp.where(turns & along_x, -vx, vx), jnp.where(turns & ~along_x, -vy, vy)
    if around.sticky:
        vx, vy = jnp.where(blocked, 0.0, vx), jnp.where(blocked, 0.0, vy)
    return Body(x, y, vx, vy), blocked
