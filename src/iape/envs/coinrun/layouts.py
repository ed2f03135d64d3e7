"""Tells which levels are the same to play. Different numbers often give the same layout."""

import hashlib
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.envs.coinrun import levels, world

BATCH = 512


def fingerprints(numbers: np.ndarray, mode: str) -> list[bytes]:
    """Equal for levels with the same tiles and the same objects in the same places.

    The look, the objects' themes and the enemies' first directions do not count.
    """
    found = []
    for start in range(0, len(numbers), BATCH):
        batch = numbers[start : start + BATCH]
        rows = np.asarray(_layouts(np.resize(batch, BATCH).astype(np.int32), mode == "hard"))
        found += [hashlib.blake2b(row, digest_size=16).digest() for row in rows[: len(batch)]]
    return found


@partial(jax.jit, static_argnums=1)
def _layouts(numbers: Array, hard: bool) -> Array:
    def layout(number: Array) -> Array:
        level, enemies = levels.generate(number, hard=hard)
        columns = jnp.where(world.enemies_present(level.patrols), enemies.x, 0).astype(jnp.int8)
        return jnp.concatenate([*level.columns, columns.ravel()])

    return jax.vmap(layout)(numbers)
