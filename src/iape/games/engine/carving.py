"""Procgen's maze, carved by Kruskal's algorithm.

A room is a tile whose x and y are both even, and a gate lies between two rooms. Tiles are numbered
in row order on the grid of the largest maze.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import grid
from iape.games.engine.rng import Rng

NEVER = 2**30  # In place of a wall's turn.


def carve(rng: Rng, rooms: Array, side: int) -> Array:
    """A maze of `rooms` a side, in the corner of a grid [side, side].

    For each tile, a number that rises in the order in which tiles became floor, or NEVER.
    """
    all_gates = _gates(side)
    inside = (np.maximum(*np.divmod(all_gates[:, 2], side)) < 2 * rooms - 1).astype(jnp.int32)
    count, turns = 2 * rooms * (rooms - 1), np.arange(len(all_gates))
    places = _original_places(rng.picks(count - turns, count))
    listed = jnp.zeros(len(turns), jnp.int32).at[jnp.where(inside, jnp.cumsum(inside) - 1, NEVER)]
    gates = jnp.asarray(all_gates)[listed.set(turns, mode="drop")[places]]

    def join(regions: Array, ends: Array) -> tuple[Array, Array]:
        one, other = regions[ends]
        return jnp.where(regions == one, other, regions), one != other

    rows, columns = jnp.divmod(gates[:, ::2], side)
    ends = rows // 2 * (side // 2 + 1) + columns // 2
    _, opened = jax.lax.scan(join, jnp.arange((side // 2 + 1) ** 2, dtype=jnp.int16), ends)
    order = jnp.where((opened & (turns < count))[:, None], 3 * turns[:, None] + np.arange(3), NEVER)
    return jnp.full(side * side, NEVER).at[gates].min(order).reshape(side, side)


def maze_with_loops(rng: Rng, rooms: int, side: int) -> Array:
    """The floor of a maze in the corner of a grid [side, side], with its dead ends opened."""
    carved = 2 * rooms - 1
    floor = jnp.pad(carve(rng, jnp.int32(rooms), carved) < NEVER, (0, side - carved))
    numbers = np.arange(side * side).reshape(side, side)

    def dead_ends(floor: Array) -> Array:
        return floor & (sum(beside.astype(jnp.int8) for beside in grid.sides(floor, False)) == 1)

    def open_one(rng: Rng, floor: Array, tile: Array) -> Array:
        xs, ys = tile % side + grid.SIDES[:, 0], tile // side + grid.SIDES[:, 1]
        chosen = rng.pick_from(grid.is_inside(side, xs, ys) & ~floor[ys, xs])
        return floor | (numbers == (ys * side + xs)[chosen])

    return rng.sweep(dead_ends, open_one, floor)


def _gates(side: int) -> np.ndarray:
    """[gates, 3]: the room to the left or below, the gate, and the other, in Procgen's order."""
    odd, even = range(1, side, 2), range(0, side, 2)
    across = [y * side + x + np.array([-1, 0, 1]) for x in odd for y in even]
    upward = [y * side + x + np.array([-side, 0, side]) for x in even for y in odd]
    return np.array(across + upward, np.int32)


def _original_places(picks: Array) -> Array:
    """Picks from a list that loses each entry picked -> places in the whole list."""
    turns = jnp.arange(len(picks), dtype=jnp.int16)

    def put_back(places: Array, pick: tuple[Array, Array]) -> tuple[Array, None]:
        return places + ((turns > pick[0]) & (places >= pick[1])), None

    picks = picks.astype(jnp.int16)
    return jax.lax.scan(put_back, picks, (turns, picks), reverse=True)[0]
