"""The caves of CaveFlyer and Jumper. A grid is bool [height, width], and true where it is open."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine.grid import shifted, sides

FAR = np.int16(2**14)
TRIM_REACH = 4


def smoothed(tiles: Array) -> Array:
    return _count_around(tiles) >= 5


def cavern(tiles: Array) -> Array:
    """The largest piece. Of equal ones, that whose first tile in row order comes first."""

    def spread(labels: Array) -> Array:
        for beside in sides(labels, FAR):
            labels = jnp.minimum(labels, beside)
        return jnp.where(tiles, labels, FAR)

    own = jnp.where(tiles, np.arange(tiles.size, dtype=np.int16).reshape(tiles.shape), FAR)
    labels = _settled(spread, own)
    return labels == jnp.zeros(tiles.size, jnp.int32).at[labels].add(1, mode="drop").argmax()


def route(tiles: Array, start: Array, goal: Array) -> Array:
    """The tiles of a shortest walk, which takes the first of left, down, up and right."""
    numbers, width = np.arange(tiles.size).reshape(tiles.shape), tiles.shape[1]

    def flood(steps: Array) -> Array:
        further = steps
        for beside in sides(steps, FAR):
            further = jnp.minimum(further, beside + 1)
        return jnp.where(tiles & (steps.ravel()[start] == FAR), further, steps)

    steps = _settled(flood, jnp.where(numbers == goal, np.int16(0), FAR))
    onward = jnp.asarray(numbers)
    for beside, offset in reversed(
        list(zip(sides(steps, FAR), (-1, -width, width, 1), strict=True))
    ):
        onward = jnp.where(beside == steps - 1, numbers + offset, onward)

    def step(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        here = onward.ravel()[carry[0]]
        return here, carry[1] | (numbers == here)

    walked = jax.lax.while_loop(
        lambda c: onward.ravel()[c[0]] != c[0], step, (start, numbers == start)
    )
    return walked[1]


def trimmed(tiles: Array, kept: Array) -> Array:
    return jax.lax.fori_loop(0, TRIM_REACH, lambda _, kept: tiles & (_count_around(kept) > 0), kept)


def centre_of(tile: Array, width: int) -> tuple[Array, Array]:
    """From its number in row order."""
    return tile % width + 0.5, tile // width + 0.5


def _count_around(flags: Array) -> Array:
    """In the 3 x 3 square."""
    count = flags.astype(jnp.int8)
    count = shifted(count, -1, 0, 0) + count + shifted(count, 1, 0, 0)
    return shifted(count, 0, -1, 0) + count + shifted(count, 0, 1, 0)


def _settled(change: Any, tiles: Array) -> Array:
    def turn(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        changed = change(carry[0])
        return changed, jnp.any(changed != carry[0])

    return jax.lax.while_loop(lambda carry: carry[1], turn, (tiles, jnp.bool_(True)))[0]
