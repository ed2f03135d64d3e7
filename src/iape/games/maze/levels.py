"""Builds a level from its number. The order of the picks is Procgen's, and must not change."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from iape.games.engine import grid
from iape.games.engine.carving import NEVER, carve
from iape.games.engine.images import TOP_DOWN_BACKGROUNDS
from iape.games.engine.mersenne import first_outputs
from iape.games.engine.mode import Mode
from iape.games.engine.rng import Rng, first_true

MIN_ROOMS = 2


class Level(NamedTuple):
    floor: Array  # Packed rows.
    corner: Array  # The x and the y of the maze's bottom left tile, where the player starts.
    cheese: Array  # [2]: x and y.
    background: Array
    outputs: Array


@partial(jax.jit, static_argnums=1)
def generate(number: Array, mode: Mode) -> Level:
    rng = Rng(first_outputs(number, mode.outputs), 1)  # The background's offset has no effect.
    background = rng.pick(len(TOP_DOWN_BACKGROUNDS))
    rooms = rng.pick(mode.side // 2) + MIN_ROOMS
    order = carve(rng, rooms, mode.side)
    # A floor tile's place in the floor list is the number of tiles that became floor before it.
    taken = jnp.zeros(3 * mode.side**2 // 2, jnp.int32).at[order.ravel()].set(1, mode="drop")
    places = jnp.cumsum(taken) - 1
    place = rng.pick_until(2 * rooms**2 - 1, lambda picks: picks != places[order[0, 0]])
    y, x = jnp.divmod(first_true(order.ravel() == first_true(places == place)), mode.side)
    corner = mode.side // 2 + 1 - rooms
    floor = grid.placed(order < NEVER, corner, corner)
    return Level(floor, corner, corner + jnp.array([x, y]), background, rng.cursor)
