"""Builds a level from its number. The order of the picks is Procgen's, and must not change."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine.images import PLATFORM_BACKGROUNDS
from iape.games.engine.mersenne import first_outputs
from iape.games.engine.mode import Mode
from iape.games.engine.rng import Rng, first_true, modulo
from iape.games.miner import rows

STONES_BY_SIDE = {10: (3, 20), 20: (12, 80), 35: (36, 245)}  # Diamonds, and boulders.
LOOK_OUTPUTS = 4


class Level(NamedTuple):
    start: Array  # [2]: x and y.
    exit: Array
    background: Array
    background_offset: Array
    outputs: Array


class Ground(NamedTuple):
    """Packed rows, from the bottom up."""

    dirt: Array
    boulders: Array
    diamonds: Array
    falling: Array  # Which of those stones are.


@partial(jax.jit, static_argnums=1)
def generate(number: Array, mode: Mode) -> tuple[Level, Ground]:
    side, (diamond_count, boulder_count) = mode.side, STONES_BY_SIDE[mode.side]
    rng = Rng(first_outputs(number, mode.outputs))
    (offset,) = rng.fractions(1, 1)
    background = rng.pick(len(PLATFORM_BACKGROUNDS))

    # Tiles are picked until enough different ones have come up. Their order gives their roles.
    picks = modulo(rng.outputs[LOOK_OUTPUTS:], side * side)
    turns, stones = np.arange(len(picks)), diamond_count + boulder_count
    first_turns = jnp.full(side * side, len(picks)).at[picks].min(turns)
    roles = jnp.cumsum(first_turns[picks] == turns) - 1
    rng.cursor = LOOK_OUTPUTS + first_true(roles == stones) + 1
    roles = jnp.append(roles, stones + 1)[first_turns].reshape(side, side)
    has_stone = (roles >= 1) & (roles <= stones)

    y, x = jnp.divmod(picks[0], side)
    by_start = (jnp.abs(np.arange(side) - x) <= 1) & (jnp.abs(np.arange(side) - y) <= 1)[:, None]
    diamonds = has_stone & (roles <= diamond_count)
    boulders = has_stone & ~diamonds & ~by_start
    dirt = ~diamonds & ~boulders & (roles != 0)
    sheltered = jnp.concatenate([dirt[1:], np.ones((1, side), bool)])
    exit_y, exit_x = jnp.divmod(rng.pick_from((~has_stone & sheltered).ravel()), side)

    dirt = rows.pack(dirt) & ~rows.single(side, exit_x, exit_y)
    level = Level(jnp.array([x, y]), jnp.array([exit_x, exit_y]), background, offset, rng.cursor)
    return level, Ground(dirt, rows.pack(boulders), rows.pack(diamonds), jnp.zeros_like(dirt))
