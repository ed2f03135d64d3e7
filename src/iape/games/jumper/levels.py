"""Builds a cave of Jumper. The order of the picks is Procgen's, and must not change."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import carving, caves, grid
from iape.games.engine.rng import Rng

CELL = 3  # Tiles a side, for each cell of the plan.
SPIKE_CHANCE = 0.2


class Cave(NamedTuple):
    tiles: Array  # True where it is open.
    spikes: Array
    start: Array  # Its number in row order.
    carrot: Array


def make_cave(rng: Rng, side: int, narrow: bool) -> Cave:
    """One that is not `narrow` is not trimmed, and has no spikes."""
    cells = side // CELL
    plan = carving.maze_with_loops(rng, (cells + 1) // 2, cells)
    plan = jnp.pad(plan.repeat(CELL, 0).repeat(CELL, 1), (0, side % CELL))
    tiles = rng.fractions(side**2, side**2).reshape(side, side) >= jnp.where(plan, 0.2, 0.8)
    tiles = jax.lax.fori_loop(0, 2, lambda _, tiles: caves.smoothed(tiles), tiles)
    tiles = caves.cavern(jnp.pad(tiles[1:-1, 1:-1], 1))
    carrot, start = rng.pick_from(tiles), rng.pick_from(_footholds(tiles))
    tiles = caves.trimmed(tiles, caves.route(tiles, start, carrot)) if narrow else tiles

    footholds, numbers = _footholds(tiles), np.arange(side**2).reshape(side, side)
    spots = footholds & grid.shifted(footholds, -1, 0, False) & grid.shifted(footholds, 1, 0, False)
    spikes = jnp.zeros_like(spots)
    if narrow:
        spikes = rng.sweep(
            lambda spikes: spots & ~grid.shifted(spikes, -1, 0, False),
            lambda rng, spikes, tile: (
                spikes | ((numbers == tile) & (rng.fraction() < SPIKE_CHANCE))
            ),
            spikes,
        )
    else:
        rng.skip(spots.sum())

    def tall_faces(tiles: Array) -> Array:
        """[y, x, 2]: right faces, and left ones."""
        faces = [~tiles & grid.shifted(tiles & ~spikes, dx, 0, False) for dx in (1, -1)]
        tall = [f & grid.shifted(f, 0, 1, False) & grid.shifted(f, 0, 2, False) for f in faces]
        return jnp.stack(tall, axis=-1)

    def notch(rng: Rng, tiles: Array, face: Array) -> Array:
        return tiles | (numbers == face // 2 + side * rng.pick(3))

    return Cave(rng.sweep(tall_faces, notch, tiles), spikes, start, carrot)


def _footholds(tiles: Array) -> Array:
    return tiles & grid.shifted(tiles, 0, 1, False) & ~grid.shifted(tiles, 0, -1, False)
