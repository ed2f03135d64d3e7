"""Jumper's compass, which points to the carrot and shows how far it is."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine.brush import plain
from iape.games.engine.camera import Span
from iape.games.engine.painting import ALL
from iape.games.engine.scene import Overlay, Shape

DIAL_COLOUR, NEEDLE_COLOUR = (168, 166, 158), (252, 186, 3)


class Compass(NamedTuple):
    """In pixels, from the top left."""

    dial: tuple[tuple[int, int], ...]  # The first and the last column of each row.
    centre: tuple[float, float]
    needle: float
    bar_rows: tuple[int, ...]
    bar: Span  # At the greatest distance. It is as wide as the dial.
    first_row: int = 1  # Of the dial.

    def reading(self, dx: Array, dy: Array, side: int) -> Array:
        """As coarse as the picture: the needle's way across and up, and the bar's share."""
        (column, row), (first, end) = self._tip(dx, dy), self._bar(dx, dy, side).covered()
        across, up = column + 0.5 - self.centre[0], self.centre[1] - row - 0.5
        return jnp.array([across / self.needle, up / self.needle, (end - first) / self.bar.size])

    def overlay(self, dx: Array, dy: Array, side: int) -> Overlay:
        return Overlay(partial(self._paint, dx, dy, side), partial(self._shapes, dx, dy, side))

    def _shapes(self, dx: Array, dy: Array, side: int) -> list[Shape]:
        (x, y), width, angle = self.centre, self.bar.size, -jnp.arctan2(dy, dx)
        across, down = self.needle / 2 * jnp.cos(angle), self.needle / 2 * jnp.sin(angle)
        top, thick = self.centre[1] - width / 2, max(0.3, width / 20)
        return [
            Shape(self.bar, Span(top, width), DIAL_COLOUR, is_round=True),
            Shape(
                Span(x + across - self.needle / 2, self.needle),
                Span(y + down - thick / 2, thick),
                NEEDLE_COLOUR,
                angle,
            ),
            Shape(self._bar(dx, dy, side), Span(top + width, 0.15 * width), NEEDLE_COLOUR),
        ]

    def _paint(self, dx: Array, dy: Array, side: int, canvas: Array) -> Array:
        rows = np.roll([*self.dial, *[(1, 0)] * (len(ALL) - len(self.dial))], self.first_row, 0)
        first, last = rows.T[..., None]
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
# With a fixed camera.
UNCENTRED = {
    LARGE: Compass(
        (
            *((58, 58), (56, 60), (55, 61), (54, 62), (53, 62), (53, 63), (53, 63), (54, 63)),
            *((54, 62), (55, 61), (57, 60)),
        ),
        (58.4, 5.6),
        4.56,
        (10, 11),
        Span(53.6, 9.6),
        first_row=0,
    ),
    SMALL: Compass(((61, 62), (60, 63), (60, 63), (61, 62)), (62, 2), 1.52, (), Span(60.4, 3.2), 0),
}
