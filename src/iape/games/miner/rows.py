"""A row of up to 64 flags as two words [..., 2]: its even columns, and its odd ones.

A row's stones then move in a few operations on words, whatever its width.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import grid


def pack(flags: Array) -> Array:
    return jnp.stack([grid.pack(flags[..., 0::2]), grid.pack(flags[..., 1::2])], axis=-1)


def read(rows: Array, xs: Array, ys: Array) -> Array:
    """The flags of rows [side, 2] at xs and ys, which broadcast. Outside they are false."""
    side = len(rows)
    pairs, columns = rows[jnp.clip(ys, 0, side - 1)], jnp.clip(xs, 0, side - 1).astype(jnp.uint32)
    bits = jnp.where(columns & 1, pairs[..., 1], pairs[..., 0]) >> (columns >> 1)
    return (bits & 1 == 1) & grid.is_inside(side, xs, ys)


def single(side: int, x: Array, y: Array) -> Array:
    """Rows in which that tile alone is set, or none if it lies outside."""
    here = (np.arange(side)[:, None] == y) & (np.arange(2) == x & 1) & grid.is_inside(side, x, y)
    return jnp.where(here, 1 << (jnp.maximum(x, 0) >> 1).astype(jnp.uint32), 0)


def whole(side: int) -> np.ndarray:
    return np.array([(1 << (side + 1) // 2) - 1, (1 << side // 2) - 1], np.uint32)


def any_set(rows: Array) -> Array:
    # XLA's CPU backend is slow to reduce an axis longer than 32.
    middle = len(rows) // 2
    return jnp.any(rows[: len(rows) - middle] | rows[middle:])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Row:
    """The two words apart, so that under vmap the games are the last axis, which is vectorised."""

    even: Array
    odd: Array

    @staticmethod
    def of(rows: Any) -> "Row":
        return Row(rows[..., 0], rows[..., 1])

    def joined(self) -> Array:
        return jnp.stack([self.even, self.odd], axis=-1)

    def __and__(self, other: "Row") -> "Row":
        return Row(self.even & other.even, self.odd & other.odd)

    def __or__(self, other: "Row") -> "Row":
        return Row(self.even | other.even, self.odd | other.odd)

    def __invert__(self) -> "Row":
        return Row(~self.even, ~self.odd)


def moved_right(row: Row) -> Row:
    return Row(row.odd << 1, row.even)


def moved_left(row: Row) -> Row:
    return Row(row.odd, row.even >> 1)


def chained(starts: Row, links: Row) -> Row:
    """The solution of found[x] = starts[x] or (links[x] and found[x - 2]), with starts in links.

    Columns x - 2 and x are neighbouring bits of a word, so that is the carry of an addition.
    """
    return starts | (links & jax.tree.map(lambda a, b: (a + b) ^ a ^ b, links, starts))
