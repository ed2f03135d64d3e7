"""Builds a level from its number. The order of the picks is Procgen's, and must not change.

Until it is placed in the world, a tile is its number in row order within the maze's own grid.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import grid
from iape.games.engine.carving import NEVER, carve
from iape.games.engine.images import TOP_DOWN_BACKGROUNDS
from iape.games.engine.mersenne import first_outputs
from iape.games.engine.mode import Mode
from iape.games.engine.rng import Rng

COLOURS = 3
MIN_ROOMS = 3
NO_DOOR = COLOURS
UNREACHED = 2**12
ITEM_MARGIN, ITEM_FREEDOM = 0.375, 0.25  # Where in its tile a key's or the gem's centre may lie.


class Level(NamedTuple):
    """Places are [..., 2]: x and y. Only the first `colours` keys and doors exist."""

    floor: Array  # Packed rows.
    corner: Array  # The maze's bottom left tile.
    start: Array
    colours: Array
    keys: Array
    doors: Array
    gem: Array
    background: Array
    outputs: Array


@partial(jax.jit, static_argnums=1)
def generate(number: Array, mode: Mode) -> Level:
    side = mode.side
    rng = Rng(first_outputs(number, mode.outputs), 1)  # The background's offset has no effect.
    background = rng.pick(len(TOP_DOWN_BACKGROUNDS))
    rng.cursor += 2
    difficulty = rng.pick((side - 3) // 2)
    rooms = difficulty + MIN_ROOMS
    in_memory_mode = mode.view < side
    wanted = rng.pick(4) if in_memory_mode else jnp.minimum(difficulty + rng.pick(2), COLOURS)
    floor = carve(rng, rooms, side) < NEVER
    doors, colours = _pick_doors(rng, floor, wanted)
    start = _pick_start(rng, floor, doors)
    items, doors = _pick_items(rng, floor, doors, colours, start)

    corner = rng.picks(jnp.full(2, side - 2 * rooms + 2), 2)

    def in_world(tiles: Array) -> Array:
        return corner + jnp.stack([tiles % side, tiles // side], axis=-1)

    places = _scatter_items(rng, in_world(items), colours, side)
    centres = in_world(start) + jnp.float32(0.5), in_world(doors) + jnp.float32(0.5)
    floor = grid.placed(floor, corner[0], corner[1])
    return Level(
        floor,
        corner,
        centres[0],
        colours,
        places[:-1],
        centres[1],
        places[-1],
        background,
        rng.cursor,
    )


def _neighbours(values: Array, outside: int) -> list[Array]:
    padded = jnp.pad(values, 1, constant_values=outside)
    return [padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]]


def _marked(tiles: Array, like: Array) -> Array:
    """[n] -> a mask [n, side, side] for each."""
    return np.arange(like.size).reshape(like.shape) == tiles[:, None, None]


def _pick_doors(rng: Rng, floor: Array, wanted: Array) -> tuple[Array, Array]:
    """The doors' tiles, with -1 for those that do not exist, and their number."""
    forks = (floor & (sum(_neighbours(floor.astype(jnp.int8), 0)) >= 3)).ravel()
    enough, count = forks.sum() >= wanted, jnp.minimum(forks.sum(), wanted)
    doors = []
    for index in range(COLOURS):
        # With too few forks, all become doors, and it does not matter in which order.
        doors.append(jnp.where(index < count, rng.pick_from(forks, enough & (index < count)), -1))
        forks &= np.arange(len(forks)) != doors[-1]
    return jnp.array(doors), count


def _pick_start(rng: Rng, floor: Array, doors: Array) -> Array:
    is_door = _marked(doors, floor).any(axis=0)
    listed, by_door = (
        (floor & ~is_door).ravel(),
        jnp.any(jnp.array(_neighbours(is_door, 0)), axis=0),
    )
    places = jnp.where(listed, jnp.cumsum(listed) - 1, len(listed))
    tiles = jnp.zeros(len(listed), jnp.int32).at[places].set(np.arange(len(listed)), mode="drop")
    return tiles[rng.pick_until(listed.sum(), lambda picks: ~by_door.ravel()[tiles[picks]])]


def _flood(floor: Array, doors: Array, start: Array) -> tuple[Array, Array]:
    """For each tile, the walk to it from the start, and the last door on the way or NO_DOOR."""
    span = COLOURS + 1  # Both are held in one number, walk * span + door, so that one `min` serves.
    door_here = jnp.where(_marked(doors, floor), np.arange(COLOURS)[:, None, None], NO_DOOR).min(0)

    def spread(state: tuple[Array, Array]) -> tuple[Array, Array]:
        known = state[0]
        nearest = jnp.array(_neighbours(known, UNREACHED)).min(axis=0)
        offered = span + jnp.where(
            door_here == NO_DOOR, nearest, nearest // span * span + door_here
        )
        reached = floor & (known == UNREACHED) & (nearest < UNREACHED)
        return jnp.where(reached, offered, known), reached.any()

    first = jnp.where(_marked(start[None], floor)[0], NO_DOOR, UNREACHED).astype(jnp.int32)
    known, _ = jax.lax.while_loop(lambda state: state[1], spread, (first, jnp.bool_(True)))
    return jnp.divmod(known.ravel(), span)


def _pick_items(
    rng: Rng, floor: Array, doors: Array, colours: Array, start: Array
) -> tuple[Array, Array]:
    """The tiles of the keys and then of the gem, and the doors' tiles in order of colour."""
    walks, behind = _flood(floor, doors, start)
    marks = _marked(doors, floor)
    beside = jax.vmap(lambda mark: jnp.array(_neighbours(mark, 0)).any(axis=0).ravel())(marks)
    approaches = jnp.argmax(beside & (walks == walks[doors, None] - 1), axis=1)
    free = (floor & ~marks.any(axis=0)).ravel() & (np.arange(floor.size) != start)

    zone = jnp.int32(NO_DOOR)  # A zone goes by the door that it lies behind.
    earlier, waiting = jnp.zeros(COLOURS, bool), doors >= 0
    keys, coloured = [], []
    for colour in range(COLOURS):
        keys.append(rng.pick_from(free & (behind == zone), colour < colours))
        current = behind[approaches] == zone
        # A door in an earlier zone comes first. Of those in this zone, the nearest does.
        rank = jnp.where(earlier, 0, walks[doors]) * floor.size + approaches
        chosen = jnp.where(waiting & (earlier | current), rank, NEVER).argmin()
        coloured.append(doors[chosen])
        earlier, waiting = earlier | current, waiting & (np.arange(COLOURS) != chosen)
        zone = jnp.where(colour < colours, chosen, zone)
    return jnp.array([*keys, rng.pick_from(free & (behind == zone))]), jnp.array(coloured)


def _scatter_items(rng: Rng, tiles: Array, colours: Array, side: int) -> Array:
    """Each key and the gem lies somewhere within its tile. They are placed by x, and then by y."""
    present = jnp.append(np.arange(COLOURS) < colours, True)
    order = tiles[:, 0] * side + tiles[:, 1]
    turns = jnp.sum(present & (order < order[:, None]), axis=1)
    fractions = rng.fractions(2 * len(tiles), 2 * (colours + 1)).reshape(-1, 2)[turns]
    return (ITEM_FREEDOM * fractions + ITEM_MARGIN) + tiles
