"""Jumper's compass, which points to the carrot and shows how far it is."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine.brush import plain
from iape.games.engine.camera import Span
from iape.games.engine.sprites import ALL

DIAL_COLOUR, NEEDLE_COLOUR = (168, 166, 158), (252, 186, 3)


class Compass(NamedTuple):
    """In pixels, from the top left."""

    dial: tuple[tuple[int, int], ...]  # The first and the last column of each row, from row 1.
    centre: tuple[float, float]
    needle: float
    bar_rows: tuple[int, ...]
    bar: Span  # At the greatest distance.

    def reading(self, dx: Array, dy: Array, side: int) -> Array:
        """As coarse as the picture: the needle's way across and up, and the bar's share."""
        (column, row), (first, end) = self._tip(dx, dy), self._bar(dx, dy, side).covered()
        across, up = column + 0.5 - self.centre[0], self.centre[1] - row - 0.5
        return jnp.array([across / self.needle, up / self.needle, (end - first) / self.bar.size])

    def paint(self, canvas: Array, dx: Array, dy: Array, side: int) -> Array:
        first, last = np.array([(1, 0), *self.dial] + [(1, 0)] * (63 - len(self.dial))).T[..., None]
        canvas = plain(canvas, (first <= ALL) & (last >= ALL), DIAL_COLOUR)
        needle = _line(jnp.array(self.centre).astype(jnp.int32), self._tip(dx, dy))
        bar = self._bar(dx, dy, side).covers(ALL) & np.isin(ALL[:, None], self.bar_rows)
        return plain(canvas, needle | bar, NEEDLE_COLOUR)

    def _tip(self, dx: Array, dy: Array) -> Array:
        hub, within = np.divmod(self.centre, 1)
        # The engine's cosine of a quarter turn is a hair below 0.
        way = self.needle / jnp.hypot(dx, dy) * jnp.array([jnp.where(dx == 0, -1e-6, dx), -dy])
        return (jnp.floor(within + way) + hub).astype(jnp.int32)

    def _bar(self, dx: Array, dy: Array, side: int) -> Span:
        return Span(self.bar.start, self.bar.size * jnp.hypot(dx, dy) / (side * np.sqrt(2)))


def _line(one: Array, other: Array) -> Array:
    """The pixels that the engine sets for a line between two of them."""
    steep = jnp.abs(one[1] - other[1]) > jnp.abs(one[0] - other[0])
    one, other = (jnp.where(steep, end[::-1], end) for end in (one, other))
    start, end = jnp.where(one[0] <= other[0], jnp.array([one, other]), jnp.array([other, one]))
    length, rise = end - start
    slope, along = jax.lax.div(rise << 16, jnp.maximum(length, 1)), ALL - start[0]
    across = start[1] + ((along * slope + jnp.maximum(slope + 1, 0) // 2) >> 16)
    across = jnp.where((along >= 0) & (along <= length), across, -1)
    return jnp.where(steep, across[:, None] == ALL, across == ALL[:, None])


LARGE = Compass(
    (
        *((52, 57), (50, 58), (49, 59), (48, 60), (48, 61), (47, 62), (47, 62), (46, 62), (46, 62)),
        *((46, 62), (47, 62), (47, 62), (47, 61), (48, 60), (49, 59), (51, 58), (53, 56)),
    ),
    (164 / 3, 28 / 3),
    7.6,
    (17, 18),
    Span(140 / 3, 16),
)
SMALL = Compass(
    ((58, 60), (57, 61), (56, 62), (55, 63), (55, 63), (55, 63), (56, 62), (57, 61), (58, 60)),
    (59, 5),
    3.8,
    (9,),
    Span(55.0, 8),
)
